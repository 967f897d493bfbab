"""Replace one answer of the solution by each listed mistake, and by invalid values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from grader.authoring.solution import list_automatic_names
from grader.authoring.verify.context import (
    VerificationContext,
    is_seeded,
    locate_function,
    loses_points,
    select_checks,
    try_check,
)
from grader.authoring.verify.findings import Section
from grader.course.rubric_loader import describe_rubric_error
from grader.feedback.mistakes import MAX_PROBE_COUNT, evaluate_mistake
from grader.grading.check_runner import CheckRunner
from grader.reports.common import format_count
from grader.result import CheckResult
from grader.rubric import Check, Exercise
from grader.rubric.exercise import Mistake
from grader.rubric.handle import AnswerSource, CallRecord
from grader.runner.protocol import serialization
from grader.runner.protocol.requests import CallRequest, Request, Response, get_target

# A mistake's function that raises one of these on every call has a bug of its own.
PROGRAMMING_ERRORS = {
    "NameError", "UnboundLocalError", "AttributeError", "TypeError", "CourseError",
}  # fmt: skip
KEEPS_FULL_MARKS = "It keeps full marks. Add a case on which it differs from the solution."
INVALID_VALUES: dict[str, Any] = {
    "None": None,
    "a string": "?",
    "an empty list": [],
    "NaN": float("nan"),
    "an array of another shape": np.arange(2.0, 32.0).reshape(2, 3, 5),
}


@dataclass
class _ReplacedSource:
    """Answers as `reference` does, except that `respond` answers the requests for `name`."""

    reference: AnswerSource
    name: str
    respond: Callable[[Request], Response]
    responses: list[Response] = field(default_factory=list)

    def ask(self, request: Request) -> Response:
        target = get_target(request)
        if target.name != self.name or target.object_id is not None:
            return self.reference.ask(request)
        self.responses.append(response := self.respond(request))
        # Asking the reference as well would run the check's callbacks twice.
        if isinstance(request, CallRequest) and request.arguments.has_references:
            return response
        return replace(response, used_labels=self.reference.ask(request).used_labels)


def _find_checks(context: VerificationContext, exercise: Exercise, name: str) -> list[Check]:
    checks = (check for owner, check in context.checks if owner is exercise)
    return [check for check in checks if name in context.get_requested_names(exercise, check)]


def verify_mistakes(context: VerificationContext) -> Section:
    mistakes = [(e, mistake) for e in context.assignment.exercises for mistake in e.mistakes]
    faults = list(filter(None, context.pool.map(lambda m: _try_mistake(context, *m), mistakes)))
    summary = f"{len(mistakes) - len(faults)} of {len(mistakes)} lose points and get their own hint"
    return Section("mistakes", summary if mistakes else "none is listed", faults)


def _respond_as_mistake(mistake: Mistake, runner: CheckRunner, request: Request) -> Response:
    handles = runner.create_handle(runner.reference), runner.create_reference_handle()
    return evaluate_mistake(mistake, CallRecord(mistake.of, request, Response()), *handles)


def _try_mistake(context: VerificationContext, exercise: Exercise, mistake: Mistake) -> str:
    """Return the first fault of `mistake` on any seed, or an empty string."""
    checks = _find_checks(context, exercise, mistake.of)
    selection = select_checks(exercise, checks)
    for runner in context.runners if is_seeded(*checks) else context.runners[:1]:
        respond = partial(_respond_as_mistake, mistake, runner)
        student = _ReplacedSource(context.reference, mistake.of, respond)
        errors = (try_check(runner, exercise, c, runner.create_handle(student, c)) for c in checks)
        if runner not in context.mutation_runners and any(
            map(loses_points, checks, errors, strict=True)
        ):
            continue
        results = context.run_checks(runner, selection, student)
        if reason := _explain_fault(exercise, mistake, results, student.responses):
            location = locate_function(mistake.function)
            return f"{location}{mistake.id} of `{mistake.of}` (seed {runner.seed})\n{reason}"
    return ""


def _explain_fault(
    exercise: Exercise, mistake: Mistake, results: list[CheckResult], responses: list[Response]
) -> str:
    errors = [response.error for response in responses if response.error]
    if errors and len(errors) == len(responses) and errors[0].name in PROGRAMMING_ERRORS:
        return f"The wrong version itself raises {errors[0].name}: {errors[0].message}"
    if faulted := next((result for result in results if result.status == "fault"), None):
        return f"The check {faulted.id} raises an error on it: {faulted.detail}"
    if all(result.score == result.max_score for result in results):
        return KEEPS_FULL_MARKS
    reported = [(result.mistake, result.hint) for result in results if result.mistake]
    expected = mistake.id, mistake.hint
    for other in exercise.mistakes:
        if other.of == mistake.of and expected != (other.id, other.hint) in reported:
            return (
                f"It gets the hint of {other.id} ({other.function.__name__}). Add a case that "
                f"tells the two apart, among the check's first {MAX_PROBE_COUNT} calls."
            )
    if expected not in reported:
        actual = f"is reported as {reported[0][0]}" if reported else "is not recognised"
        return f"It loses points but {actual}, so its hint is never shown."
    return ""


def _respond_with(value: object, _: Request) -> Response:
    return Response(serialization.serialize(value))


def verify_invalid_values(context: VerificationContext) -> Section:
    """Verify that each answer is checked, and that invalid values fail without a rubric error."""
    answers = [(e, name) for e in context.assignment.exercises for name in e.names]
    summary = f"tried None, NaN, text and wrong shapes for {format_count(len(answers), 'answer')}"
    section = Section("invalid values", summary)
    runner = context.runners[0]
    error_warnings: dict[Check, str] = {}
    for exercise, name in answers:
        checks = _find_checks(context, exercise, name)
        accepted = []
        for label, value in INVALID_VALUES.items():
            source = _ReplacedSource(context.reference, name, partial(_respond_with, value))
            errors = [try_check(runner, exercise, c, runner.create_handle(source)) for c in checks]
            if not any(errors):
                accepted.append(label)
            for check, error in zip(checks, errors, strict=True):
                if error and not isinstance(error, AssertionError):
                    warning = format_check_error_warning(context, error, f"`{name}` gives {label}")
                    error_warnings.setdefault(check, warning)
        if not checks and name in list_automatic_names(exercise):
            section.faults.append(f"{exercise.location}: no check reads `{name}`")
        elif checks and accepted:
            location = locate_function(checks[0].function)
            section.warnings.append(f"{location}no check fails if `{name}` gives {accepted[0]}")
    section.warnings += error_warnings.values()
    return section


def format_check_error_warning(
    context: VerificationContext, error: BaseException, condition: str
) -> str:
    return (
        f"{describe_rubric_error(context.course.root / 'rubrics', error)}\nThe check raises this "
        f"when {condition}, which would leave that student without a score. Pass the value to an "
        "assertion, or convert it with `as_number` or `as_array`."
    )
