"""Run an exercise's checks: decide each outcome, match it with a mistake, and format the result."""

# Most checks pass, and the first call of `grader.check` waits for every import.
__lazy_modules__ = [
    "grader.feedback.attribution",
    "grader.feedback.diagnosis",
    "grader.feedback.matcher",
    "grader.feedback.probes",
    "grader.grading.perturbation",
]

import traceback
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from grader.course.course import Course
from grader.course.rubric_loader import describe_rubric_error
from grader.feedback.attribution import find_failed_record
from grader.feedback.builder import FeedbackBuilder
from grader.feedback.diagnosis import diagnose_failure
from grader.feedback.matcher import MistakeMatcher
from grader.feedback.outcome import CheckOutcome, MistakeMatch, classify_absence
from grader.feedback.probes import FailedAnswer
from grader.grading.perturbation import assert_earned_pass
from grader.limits import MB
from grader.result import CheckResult
from grader.rubric import Check, Exercise, Failure, Work, as_array
from grader.rubric.conversion import create_none_miss
from grader.rubric.earned_pass import EarnedPass
from grader.rubric.errors import UnavailableError
from grader.rubric.handle import AnswerSource, CallRecord, MissingAnswer
from grader.rubric.records import get_missing_answer
from grader.runner.protocol import serialization
from grader.runner.protocol.requests import Request, Response, get_target

FAULT_MESSAGE = "The grader could not run this check. It is not your mistake, and not a zero."


class FollowThroughSource(Struct):
    """Answer from `reference`, except for `names`, which come from `student`."""

    reference: AnswerSource
    student: AnswerSource
    names: Collection[str]

    def ask(self, request: Request) -> Response:
        target = get_target(request)
        if target.name not in self.names:
            return self.reference.ask(request)
        response = self.student.ask(request)
        if response.value is None or _is_trivial(serialization.deserialize(response.value, 8 * MB)):
            raise UnavailableError
        return response


def _is_trivial(value: object) -> bool:
    """Return whether `value` is constant or the identity, which earns no follow-through credit."""
    try:
        array = np.squeeze(as_array(value))
    except Failure:
        return True
    if array.size == 1:
        return not array.any()
    is_identity = array.ndim == 2 and np.array_equal(array, np.eye(*array.shape))
    return is_identity or bool((array == array.flat[0]).all())


class CheckRunner:
    """Run checks against `reference` with `seed`. Thread-safe."""

    def __init__(self, course: Course, reference: AnswerSource, seed: int) -> None:
        self.course = course
        self.reference = reference
        self.seed = seed
        self._max_bytes = course.limits.answer_mb * MB
        self._rubric_directory = course.root / "rubrics"
        self._reference_traces: dict[Check, Sequence[CallRecord]] = {}

    @cached_property
    def _matcher(self) -> MistakeMatcher:
        return MistakeMatcher()

    def create_handle(self, source: AnswerSource, check: Check | None = None) -> Work:
        return Work(source, self._max_bytes, check.forbid if check else ())

    def create_reference_handle(self, source: AnswerSource | None = None) -> Work:
        return Work(source or self.reference, self._max_bytes, is_reference=True)

    def call_check(self, exercise: Exercise, check: Check, student: Work, reference: Work) -> None:
        """Call the check's function. Its random inputs depend only on the seed and the two ids."""
        if isinstance(check.function, EarnedPass):
            assert_earned_pass(check.function, student)
            return
        handles: dict[str, object] = {"student": student, "reference": reference}
        if "rng" in check.parameters:
            key = zlib.crc32(f"{exercise.id}.{check.id}".encode())
            handles["rng"] = np.random.default_rng([self.seed, key])
        try:
            with np.errstate(all="ignore"):
                returned = check.function(**{name: handles[name] for name in check.parameters})
        except KeyboardInterrupt:
            raise
        except Exception as error:
            # An exact handle raises the student's own exception, which is no fault of the check.
            if missing_answer := get_missing_answer(error):
                raise missing_answer from None
            raise
        except BaseException as error:
            # `pytest.fail` and an unmet `pytest.raises` raise a BaseException.
            if type(error).__name__ == "Failed":
                raise Failure(str(error)) from None
            raise RuntimeError(f"{check.id} raised {error!r}") from error
        if returned is not None:
            raise TypeError(f"{check.id} returned a value; a check passes unless it raises")

    def get_reference_trace(self, exercise: Exercise, check: Check) -> Sequence[CallRecord]:
        """Return the reads and calls that the check makes of a correct submission."""
        if check not in self._reference_traces:
            solution = self.create_handle(self.reference)
            with suppress(AssertionError, UnavailableError):
                self.call_check(exercise, check, solution, self.create_reference_handle())
            self._reference_traces.setdefault(check, solution.records)
        return self._reference_traces[check]

    def run_checks(
        self, exercise: Exercise, student: AnswerSource, builder: FeedbackBuilder
    ) -> list[CheckResult]:
        results: dict[Check, CheckResult] = {}
        for check in exercise.checks:
            unmet = [results[need] for need in check.needs if results[need].status != "passed"]
            if any(result.status == "fault" for result in unmet):
                result = create_fault_result(check, "a check that it needs could not be run")
            elif unmet:
                message = f'First get this right: "{unmet[0].title}".'
                result = replace(create_failed_result(check), status="blocked", message=message)
            else:
                try:
                    outcome = self._run_check(exercise, check, student, builder)
                    match = self._match_mistake(exercise, check, outcome, student, builder)
                    result = builder.build_result(check, outcome, match)
                except Exception as error:
                    detail = describe_rubric_error(self._rubric_directory, error)
                    result = create_fault_result(check, detail)
            results[check] = result
        return list(results.values())

    def _run_check(
        self, exercise: Exercise, check: Check, source: AnswerSource, builder: FeedbackBuilder
    ) -> CheckOutcome:
        student, reference = self.create_handle(source, check), self.create_reference_handle()
        try:
            error = self._catch_failure(exercise, check, student, reference)
            if error and check.follows and not isinstance(error, MissingAnswer):
                with suppress(Exception):
                    if not self._follow_through(exercise, check, self.create_handle(source, check)):
                        return CheckOutcome("passed", 1.0, is_follow_through=True)
        except UnavailableError as unavailable:
            if not check.follows:
                return CheckOutcome("pending", unavailable_reason=str(unavailable))
            # A kit has no fixed answers, so the student's own are the only ones to compare with.
            student = self.create_handle(source, check)
            try:
                error = self._follow_through(exercise, check, student)
            except Exception:
                return CheckOutcome("blocked")
        if error is None:
            return CheckOutcome("passed", 1.0)
        is_secret = check.hidden or any(record.arguments is None for record in reference.records)
        failure = self._convert_to_failure(error, is_secret)
        record = self._find_failed_record(exercise, check, failure, student.records)
        absence = None
        if isinstance(failure, MissingAnswer):
            absence = classify_absence(failure.record, builder.program, builder.step_results)
        status = absence.status if absence else failure.status
        credit = min(max(failure.credit, 0.0), 1.0)
        return CheckOutcome(status, credit, failure, record, tuple(student.records), absence)

    def _catch_failure(
        self, exercise: Exercise, check: Check, student: Work, reference: Work
    ) -> AssertionError | None:
        try:
            self.call_check(exercise, check, student, reference)
        except AssertionError as error:
            return error
        except (TypeError, AttributeError):
            # If the student's None caused this (a forgotten `return`), the answer is wrong.
            trace = self.get_reference_trace(exercise, check)
            expected = {record.name: record.value for record in trace}
            if any(r.value is None and expected.get(r.name) is not None for r in student.records):
                return create_none_miss()
            raise
        return None

    def _follow_through(
        self, exercise: Exercise, check: Check, student: Work
    ) -> AssertionError | None:
        source = FollowThroughSource(self.reference, student.source, check.follows)
        return self._catch_failure(exercise, check, student, self.create_reference_handle(source))

    def _convert_to_failure(self, error: BaseException, is_secret: bool) -> Failure:
        """Wrap a plain assertion. If `is_secret`, drop a library's message: it has the answer."""
        if isinstance(error, Failure):
            if error.message or not error.__cause__:
                return error
            failure = self._convert_to_failure(error.__cause__, is_secret)
            failure.credit = error.credit
            return failure
        origin = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if is_secret and not origin.is_relative_to(self._rubric_directory):
            return Failure("")
        return Failure(str(error).strip()[:1000])

    def _find_failed_record(
        self, exercise: Exercise, check: Check, failure: Failure, records: Sequence[CallRecord]
    ) -> CallRecord | None:
        def rerun_check(source: AnswerSource) -> None:
            student = self.create_handle(source, check)
            self.call_check(exercise, check, student, self.create_reference_handle())

        # The verdict is final here. A failure to explain it must not turn it into a fault.
        with suppress(Exception):
            return find_failed_record(
                failure, records, lambda: self.get_reference_trace(exercise, check), rerun_check
            )
        return None

    def _match_mistake(
        self,
        exercise: Exercise,
        check: Check,
        outcome: CheckOutcome,
        source: AnswerSource,
        builder: FeedbackBuilder,
    ) -> MistakeMatch | None:
        failure, record = outcome.failure, outcome.record or next(reversed(outcome.records), None)
        if not failure or not record or failure.mistake:
            return None
        if outcome.status not in ("failed", "error"):
            return None
        with suppress(Exception):
            trace = () if record.arguments is None else self.get_reference_trace(exercise, check)
            handles = self.create_handle(source), self.create_reference_handle()
            answer = FailedAnswer(outcome, record, trace, *handles)
            return diagnose_failure(outcome, answer, exercise, self._matcher, builder.bindings)
        return None


def create_failed_result(check: Check) -> CheckResult:
    return CheckResult(
        id=check.id,
        title=check.title,
        status="failed",
        score=0.0,
        max_score=float(check.points),
        hidden=check.hidden,
    )


def create_fault_result(check: Check, detail: str) -> CheckResult:
    result = create_failed_result(check)
    return replace(result, status="fault", score=None, message=FAULT_MESSAGE, detail=detail)
