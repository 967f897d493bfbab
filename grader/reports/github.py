"""Render GitHub Actions annotations, the job summary and the step outputs.

Each line of the document is one workflow command, in which student text is escaped data.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from grader.reports.common import (
    NOT_A_ZERO_MESSAGE,
    PUBLIC_ONLY_MESSAGE,
    escape_unprintable,
    format_feedback,
    format_headline,
    format_notice,
)
from grader.reports.job_summary import render_job_summary
from grader.reports.sources import JobContext, RepositoryLocation, get_check_location
from grader.result import Result, sum_scores

# GitHub's limits on the annotations of one step.
MAX_ANNOTATIONS_PER_LEVEL = 10
MAX_ANNOTATION_LENGTH = 4000
STATUSES_BY_SEVERITY = ("fault", "unreadable", "empty", "graded", "unchanged")

DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
PROPERTY_ESCAPES = DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


class Annotation(NamedTuple):
    title: str
    message: str
    location: RepositoryLocation | None = None


def render(result: Result, context: JobContext) -> str:
    return render_commands([(result, context)])


def append_job_files(results: Sequence[Result]) -> None:
    """Append to the job's summary and output files, if their variables are set."""
    for variable, text in (
        ("GITHUB_STEP_SUMMARY", render_job_summary(results)),
        ("GITHUB_OUTPUT", render_step_outputs(results)),
    ):
        if path := os.environ.get(variable):
            with Path(path).open("a", encoding="utf-8", newline="\n") as file:
                file.write(text)


def render_step_outputs(results: Sequence[Result]) -> str:
    """Render the totals of `results`. An unknown score is an empty string, not 0."""
    totals = {
        "score": sum_scores(result.score for result in results) if results else None,
        "pending": sum_scores(result.pending for result in results),
        "max-score": sum_scores(result.max_score for result in results),
    }
    status = min(
        (result.status for result in results), key=STATUSES_BY_SEVERITY.index, default="none"
    )
    lines = [f"{name}={'' if n is None else f'{n:.12g}'}" for name, n in totals.items()]
    return "\n".join([*lines, f"status={status}", ""])


def render_commands(reports: Sequence[tuple[Result, JobContext]]) -> str:
    errors = [error for report in reports for error in _iter_errors(*report)]
    # Errors beyond GitHub's limit are emitted as warnings, so that they still annotate their lines.
    warnings = errors[MAX_ANNOTATIONS_PER_LEVEL:]
    warnings += [warning for report in reports for warning in _iter_warnings(*report)]
    notices = [_build_score_notice(result) for result, _ in reports if result.score is not None]
    if (omitted_count := len(warnings) - MAX_ANNOTATIONS_PER_LEVEL) > 0:
        message = f"See the job summary for {omitted_count} more."
        notices.append(Annotation("More feedback", message))
    if not reports:
        notices.append(Annotation("Nothing to grade", "No submission was added or changed."))
    return "".join(
        _format_command(level, annotation)
        for level, annotations in (
            ("error", errors[:MAX_ANNOTATIONS_PER_LEVEL]),
            ("warning", warnings[:MAX_ANNOTATIONS_PER_LEVEL]),
            ("notice", notices),
        )
        for annotation in annotations
    )


def _iter_errors(result: Result, context: JobContext) -> Iterator[Annotation]:
    if result.score is None:
        message = f"{format_headline(result)}."
        if result.status == "fault":
            message += f" {NOT_A_ZERO_MESSAGE}"
        yield Annotation(result.submission, message, context.locations[None])
    for exercise, check in result.checks():
        if check.status in ("failed", "error", "limit"):
            location = context.locations[get_check_location(exercise, check)]
            yield Annotation(f"{exercise.id}: {check.title}", format_feedback(check), location)


def _iter_warnings(result: Result, context: JobContext) -> Iterator[Annotation]:
    # One warning per exercise, because incomplete work would otherwise exceed GitHub's limit.
    for exercise in result.exercises:
        if missing := [check for check in exercise.checks if check.status == "missing"]:
            lines = [*dict.fromkeys(check.message for check in missing), missing[0].hint]
            location = context.locations[get_check_location(exercise, missing[0])]
            yield Annotation(f"{exercise.id}: answers missing", "\n".join(lines).strip(), location)
    for notice in result.notices:
        yield Annotation("Note", format_notice(notice), context.locations[notice.place])


def _build_score_notice(result: Result) -> Annotation:
    scope = f"\n{PUBLIC_ONLY_MESSAGE}" if result.public_only else ""
    title = " for ".join(dict.fromkeys((result.submission, result.assignment)))
    return Annotation(f"Score of {title}", format_headline(result) + scope)


def _format_command(level: str, annotation: Annotation) -> str:
    properties = {"title": annotation.title}
    if location := annotation.location:
        properties = {"file": location.file, "line": str(location.line or 1), **properties}
    property_list = ",".join(
        f"{key}={_sanitize_text(v).translate(PROPERTY_ESCAPES)}" for key, v in properties.items()
    )
    return (
        f"::{level} {property_list}::{_sanitize_text(annotation.message).translate(DATA_ESCAPES)}\n"
    )


def _sanitize_text(text: str) -> str:
    """Truncate `text` and neutralize control characters and the legacy `##[command]` syntax."""
    return escape_unprintable(text)[:MAX_ANNOTATION_LENGTH]
