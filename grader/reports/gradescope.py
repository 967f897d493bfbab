"""Render Gradescope's results.json. Manually marked items are reported with 0 points."""

import json
from typing import Any

from grader.reports.common import (
    NOT_A_ZERO_MESSAGE,
    PUBLIC_ONLY_MESSAGE,
    escape_unprintable,
    format_feedback,
    format_notice,
    format_points,
)
from grader.result import CheckResult, ExerciseResult, Result

# Gradescope's `hidden` is for tests without points: it leaves the total visible.
HIDDEN_VISIBILITY = "after_published"
MAX_OUTPUT_LENGTH = 20_000


def render(result: Result) -> str:
    tests = [
        _convert_check(exercise, check) | {"number": f"{major}.{minor}"}
        for major, exercise in enumerate(result.exercises, start=1)
        for minor, check in enumerate(exercise.checks, start=1)
    ]
    document: dict[str, Any] = {
        "score": result.score or 0.0,
        # The default for this field renders HTML.
        "output_format": "text",
        "output": escape_unprintable("\n".join(_build_overview(result))),
        "test_output_format": "text",
        "test_name_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",
        "extra_data": {
            "status": result.status,
            "sha256": result.sha256,
            "course_sha256": result.course_sha256,
            "confinement": result.confinement,
            "versions": result.versions,
        },
        "tests": tests,
    }
    if result.status == "fault":
        # Any score would be recorded as the grade. With none, the run counts as a failed one.
        for part in (document, *tests):
            part.pop("score")
    return json.dumps(document, indent=1) + "\n"


def _build_overview(result: Result) -> list[str]:
    """Return the lines that students see immediately. A total would reveal hidden scores."""
    if result.status == "fault":
        return [
            f"The grader failed, so there is no score. {NOT_A_ZERO_MESSAGE}",
            "Please tell your instructor, who can run it again.",
        ]
    if result.score is None:
        return [f"Not graded: {result.reason}.", "Fix that, and submit again."]
    lines = [f"Graded as {result.assignment}; sha256 {result.sha256[:12]}."]
    if result.reason:
        lines.append(f"Note that {result.reason}.")
    if result.public_only:
        lines.append(PUBLIC_ONLY_MESSAGE)
    if any(check.hidden for _, check in result.checks()):
        lines.append("More checks, and your total, are shown once grades are published.")
    return [*lines, *map(format_notice, result.notices)]


def _convert_check(exercise: ExerciseResult, check: CheckResult) -> dict[str, Any]:
    name, output, max_score = (
        f"{exercise.id}: {check.title}",
        format_feedback(check),
        check.max_score,
    )
    if check.written or check.status == "pending":
        name, max_score = f"{name} (marked by staff, out of {format_points(max_score)})", 0.0
    if check.answer:
        output = f"Submitted, and waiting to be marked:\n\n{escape_unprintable(check.answer)}"
    return {
        "name": escape_unprintable(name),
        "score": check.score or 0.0,
        "max_score": max_score,
        "status": "passed" if check.status in ("passed", "pending") else "failed",
        "output": output[:MAX_OUTPUT_LENGTH],
        "tags": list(filter(None, (exercise.id, check.status, check.mistake))),
        "visibility": HIDDEN_VISIBILITY if check.hidden else "visible",
    }
