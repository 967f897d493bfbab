"""Verify that the solution earns every point on every seed, with a margin for rounding errors."""

import bisect
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

from grader.authoring.verify.context import (
    VerificationContext,
    locate_function,
    select_checks,
    try_check,
)
from grader.authoring.verify.findings import Section
from grader.authoring.verify.rounding import RoundingErrorHandle
from grader.grading.check_runner import CheckRunner
from grader.reports.common import format_count
from grader.result import CheckResult
from grader.rubric import Check, Exercise

MIN_MARGIN = 10
# Margins are rounded down to one of these.
MARGIN_FACTORS = [step * 10**power for power in range(12) for step in (1, 1.5, 2, 3, 5, 7)]


@dataclass
class _Measurement:
    """One check on every seed. It passes the first `factor_count` of `MARGIN_FACTORS` on each."""

    exercise: Exercise
    check: Check
    factor_count: int = len(MARGIN_FACTORS)
    tightest_seed: int = 0
    fault: str = ""

    @property
    def margin(self) -> float:
        return MARGIN_FACTORS[self.factor_count - 1] if self.factor_count else 0


def verify_solution(context: VerificationContext) -> list[Section]:
    """Return the solution section and, if it has no fault, the margins section."""
    faults = [*_find_missing_libraries(context), *_grade_solution(context)]
    checks = [] if faults else context.checks
    measurements = list(context.pool.map(lambda pair: _measure_margin(context, *pair), checks))
    faults += [measurement.fault for measurement in measurements if measurement.fault]
    if faults:
        return [Section("solution", "does not run cleanly and earn everything", faults)]
    points = sum(c.points for e in context.assignment.exercises for c in e.checks)
    seeds = format_count(len(context.runners), "seed")
    section = Section("solution", f"earns all {points:g} automatic points on {seeds}")
    return [section, _report_margins(measurements)]


def _find_missing_libraries(context: VerificationContext) -> Iterator[str]:
    for name in context.course.settings.preload:
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            yield f"{context.course.locate_setting(name)}: {name} is in `preload` but not installed"


def _grade_solution(context: VerificationContext) -> Iterator[str]:
    """Grade the solution as a submission, and yield its faults."""
    assignment = context.assignment
    result = context.grader.grade(assignment.reference).result
    for notice in result.notices:
        location: object = assignment.reference_path
        if source := notice.place:
            location = context.locate_line(source.file, source.cell, source.line or 1)
        yield f"{location}: {notice.message}"
    if not result.exercises[0].file:
        yield result.reason
        return
    for exercise, graded in zip(assignment.exercises, result.exercises, strict=True):
        for check, check_result in zip(exercise.checks, graded.checks, strict=False):
            if check_result.status not in ("passed", "blocked"):
                yield _describe_failure(exercise, check, check_result, context.grader.seed)
        manual_results = graded.checks[len(exercise.checks) :]
        for item, manual in zip(exercise.manual_items, manual_results, strict=True):
            if manual.status != "pending":
                yield f"{assignment.reference_path}: {item.name} has no model answer"
            elif item.kind == "figure" and not manual.images:
                yield f"{assignment.reference_path}: the solution draws no figure for {item.name}"


def _describe_failure(exercise: Exercise, check: Check, result: CheckResult, seed: int) -> str:
    verb = "raises an error on" if result.status == "fault" else "fails"
    return (
        f"{locate_function(check.function)}{exercise.id} {check.id} {verb} the solution "
        f"(seed {seed})\n{result.detail or result.message}"
    )


def _measure_margin(context: VerificationContext, exercise: Exercise, check: Check) -> _Measurement:
    measurement = _Measurement(exercise, check)
    reference = context.reference
    for runner in context.runners:
        if try_check(runner, exercise, check, runner.create_handle(reference, check)):
            (result,) = context.run_checks(runner, select_checks(exercise, [check]), reference)
            measurement.fault = _describe_failure(exercise, check, result, runner.seed)
            break

        def fails_at(factor: float, runner: CheckRunner = runner) -> bool:
            student = RoundingErrorHandle(reference, factor, runner.seed)
            return try_check(runner, exercise, check, student) is not None

        if measurement.factor_count and fails_at(measurement.margin):
            candidates = MARGIN_FACTORS[: measurement.factor_count - 1]
            measurement.factor_count = bisect.bisect_left(candidates, True, key=fails_at)
            measurement.tightest_seed = runner.seed
    return measurement


def _report_margins(measurements: list[_Measurement]) -> Section:
    limited = [each for each in measurements if each.factor_count < len(MARGIN_FACTORS)]
    if not limited:
        return Section("margins", "no check depends on rounding")
    min_margin = _format_margin(min(measurement.margin for measurement in limited))
    section = Section("margins", f"the tightest check allows {min_margin} the rounding error")
    for measurement in limited:
        name = f"{measurement.exercise.id} {measurement.check.id}"
        margin = _format_margin(measurement.margin)
        section.details.append(f"{margin:>9}  {name}")
        if measurement.margin < MIN_MARGIN:
            section.faults.append(
                f"{locate_function(measurement.check.function)}{name} has a margin of {margin} "
                f"(seed {measurement.tightest_seed}), and needs {MIN_MARGIN}x\n"
                "A right answer that rounds differently could fail. Use smaller or better "
                "conditioned inputs, or a tolerance that suits their size."
            )
    return section


def _format_margin(margin: float) -> str:
    if margin >= 1e5:
        return f"{margin:.2g}x".replace("e+0", "e").replace("e+", "e")
    return f"{margin:g}x" if margin else "under 1x"
