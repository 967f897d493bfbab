"""`grader verify` for an imported assignment, whose tests depend on their position."""

import dataclasses
import inspect
import os
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from grader.authoring.importers.execution import get_solution, list_notebooks, run_notebook
from grader.authoring.importers.starters import build_imported_starters
from grader.authoring.notebooks import parse_notebook
from grader.authoring.verify.equivalence import (
    call_with_varied_arguments,
    find_differences,
    replay_trace,
)
from grader.authoring.verify.findings import Section
from grader.authoring.verify.mutants import Mutant, generate_mutants
from grader.authoring.verify.slicing import ProgramSlicer
from grader.course.course import Assignment
from grader.feedback.builder import FeedbackBuilder
from grader.feedback.messages import format_call
from grader.grading.assignment_grader import AssignmentGrader
from grader.grading.runtime import GradingRuntime
from grader.limits import MB
from grader.reports.common import format_count
from grader.result import CheckResult
from grader.rubric import Failure, Work
from grader.rubric.handle import CallRecord
from grader.rubric.imported import Notebook
from grader.rubric.imported.alignment import get_lines
from grader.rubric.imported.notebook import Outcomes
from grader.runner.host.session import Session
from grader.submission.program import CodeCell

# Each mutant runs the notebook again, so a larger set is sampled evenly.
MAX_MUTANT_COUNT = 400
MAX_THREAD_COUNT = 8
# A mutant's cell that takes this many times as long as the whole solution is taken to hang.
TIMEOUT_FACTOR = 3
MIN_TIMEOUT_SECONDS = 2.0


def verify_imported(
    runtime: GradingRuntime, assignment: Assignment, mutants: bool = True
) -> Iterator[Section]:
    with AssignmentGrader(runtime, assignment) as grader:
        verifiers = [_NotebookVerifier(grader, each) for each in list_notebooks(assignment)]
        yield from _verify_notebooks(assignment, verifiers, mutants)


def _verify_notebooks(
    assignment: Assignment, verifiers: list[_NotebookVerifier], mutants: bool
) -> Iterator[Section]:
    faults = [fault for verifier in verifiers for fault in verifier.check_solution()]
    points = sum(check.points for exercise in assignment.exercises for check in exercise.checks)
    summary = "does not pass every test" if faults else f"earns all {points:g} automatic points"
    yield Section("solution", summary, faults)
    starter_faults = [*_check_starter_files(assignment)]
    starter_faults += (fault for verifier in verifiers for fault in verifier.check_starter())
    summary = "is outdated or earns points" if starter_faults else "is up to date and earns nothing"
    yield Section("starter", summary, starter_faults)
    if mutants and not faults:
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)) as pool:
            yield from (each.check_mutants(pool) for each in verifiers if each.solution_credits)


def _check_starter_files(assignment: Assignment) -> Iterator[str]:
    for name, data in build_imported_starters(assignment).items():
        path = assignment.course.root / "exercises" / name
        if not path.exists() or parse_notebook(name, path.read_bytes()) != parse_notebook(
            name, data
        ):
            yield f"{path}: it differs from what the solution gives; run `grader starters`"


def _get_credits(outcomes: Outcomes) -> dict[object, float]:
    return {t: o.credit if o.is_passed else 0 for t, o in outcomes.items() if not t.manual}


class _NotebookVerifier:
    def __init__(self, grader: AssignmentGrader, notebook: Notebook) -> None:
        runtime, assignment = grader.runtime, grader.assignment
        self._check_runner = grader.check_runner
        self.solution_credits: dict[object, float] = {}
        self._context = runtime, assignment, notebook
        self._notebook = notebook
        self._solution = get_solution(assignment, notebook)
        self._limits = assignment.limits
        self._exercises = [e for e in assignment.exercises if e.drive == notebook.drive]
        self._names = {name for exercise in self._exercises for name in exercise.names}
        root = assignment.course.root
        self._path = root / "reference" / notebook.starter_path.relative_to(root / "exercises")

    def check_solution(self) -> Iterator[str]:
        start = time.monotonic()
        with run_notebook(*self._context, self._solution, "grade") as (outcomes, session):
            failed_checks = self._run_ordinary_checks(session)
            seconds = max(TIMEOUT_FACTOR * (time.monotonic() - start), MIN_TIMEOUT_SECONDS)
        self._limits = replace(self._limits, cell_seconds=min(seconds, self._limits.cell_seconds))
        self.solution_credits = _get_credits(outcomes)
        for (exercise_id, id), test in self._notebook.tests.items():
            if not test.manual and not (outcome := outcomes[test]).is_passed:
                yield f"{self._path}: it fails {exercise_id} {id}\n{outcome.description}"
        for check in failed_checks:
            yield f"{self._path}: it fails {check.id}\n{check.detail or check.message}"

    def _run_ordinary_checks(self, session: Session) -> list[CheckResult]:
        """Run the checks that were added to the imported exercises, and return those that fail."""
        failed = []
        for exercise in self._exercises:
            if ids := {check.id for check in exercise.checks if inspect.isfunction(check.function)}:
                session.start()
                program = self._notebook.transform(self._solution)
                builder = FeedbackBuilder(program, session.step_results, self._limits)
                results = self._check_runner.run_checks(exercise, session, builder)
                failed += [each for each in results if each.id in ids and each.status != "passed"]
        return failed

    def check_starter(self) -> Iterator[str]:
        with run_notebook(*self._context, self._notebook.starter, "grade") as (outcomes, _):
            credits = _get_credits(outcomes)
        for (exercise_id, id), test in self._notebook.tests.items():
            if test.points and credits.get(test):
                yield f"{self._notebook.starter_path}: it passes {exercise_id} {id} unchanged"

    def check_mutants(self, pool: ThreadPoolExecutor) -> Section:
        mutants = list(self._generate_mutants())
        sample = mutants[:: -(-len(mutants) // MAX_MUTANT_COUNT) or 1]
        trace, ignored = self._record_solution() if sample else ([], ())
        allowances = [each for exercise in self._exercises for each in exercise.allowances]
        section = Section("mutants", "")
        results = list(pool.map(lambda mutant: self._run_mutant(mutant, trace, ignored), sample))
        allowed_count = 0
        for mutant, differences in zip(sample, results, strict=True):
            number = self._solution.cells[mutant.cell_index].number
            location = f"{self._path}: cell {number}, line {mutant.line}: {mutant.change}"
            if differences == {}:
                section.warnings.append(f"{location}\nPasses every test, and may be equivalent.")
            elif differences and any(
                each.covers(differences, mutant.change) for each in allowances
            ):
                allowed_count += 1
            elif differences:
                call = format_call(next(iter(differences.values())))
                evidence = f"Passes every test, but differs from the solution in {call}."
                section.faults.append(f"{location}\n{evidence}")
        tried = f"{len(sample)} of {len(mutants)}" if sample != mutants else str(len(sample))
        section.summary = (
            f"{tried} tried in {self._path.name}, {results.count(None)} caught, "
            f"{len(section.warnings)} undecided, {allowed_count} allowed, "
            f"{format_count(len(section.faults), 'survivor')}"
        )
        return section

    def _generate_mutants(self) -> Iterator[Mutant]:
        """Mutate the solution's own lines in the cells that tested names depend on."""
        given = {cell.id: get_lines(cell.source) for cell in self._notebook.starter.notebook_cells}
        ids = {cell.number: cell.id for cell in self._solution.notebook_cells}
        tested = {name for t in self._notebook.tests.values() if not t.manual for name in t.names}
        for index in sorted(ProgramSlicer(self._solution).find_dependencies(tested)):
            cell = self._solution.cells[index]
            given_lines = given.get(ids[cell.number or 0], frozenset())
            lines = enumerate(cell.source.split("\n"), start=1)
            numbers = {number for number, line in lines if not get_lines(line) <= given_lines}
            yield from generate_mutants(index, cell, numbers, self._names)

    def _record_solution(self) -> tuple[list[CallRecord], Collection[int]]:
        """Record the final answers and calls like those of the tests, and the indices to ignore."""
        arguments = *self._context, self._solution
        with run_notebook(*arguments, "calibrate", self._limits) as (outcomes, session):
            session.start()
            handle = Work(session, self._limits.answer_mb * MB)
            for name in sorted(self._names):
                with suppress(Failure):
                    handle.value(name)
            for name, values, keywords in (c for o in outcomes.values() for c in o.calls):
                with suppress(Failure):
                    handle.call(name, *values, **keywords)
            call_with_varied_arguments(handle)
        # A value that differs between two runs of the solution is no evidence.
        with run_notebook(*arguments, "calibrate", self._limits) as (_, session):
            session.start()
            return handle.records, set(replay_trace(handle.records, session))

    def _run_mutant(
        self, mutant: Mutant, trace: list[CallRecord], ignored: Collection[int]
    ) -> dict[str, CallRecord] | None:
        """Return how a surviving mutant differs from the solution, or None if it is caught."""
        cells = list(self._solution.cells)
        cells[mutant.cell_index] = CodeCell.from_source(
            mutant.source, cells[mutant.cell_index].number
        )
        program = dataclasses.replace(self._solution, cells=tuple(cells))
        with run_notebook(*self._context, program, "screen", self._limits) as (outcomes, session):
            credits = _get_credits(outcomes)
            if any(credits.get(test, 0) < credit for test, credit in self.solution_credits.items()):
                return None
            if self._run_ordinary_checks(session):
                return None
            session.start()
            return find_differences(trace, session, ignored)
