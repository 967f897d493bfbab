"""Render a result for a terminal. `click.echo` drops the colours for any other output."""

__lazy_modules__ = ["click"]

import textwrap
from collections.abc import Callable, Iterator

import click

from grader.reports.common import (
    PUBLIC_ONLY_MESSAGE,
    STATUS_LABELS,
    escape_unprintable,
    format_feedback,
    format_headline,
    format_hold,
    format_notice,
    format_points,
)
from grader.result import CheckResult, Result

WIDTH = 88
INDENT = " " * 11
COLOURS = {"passed": "green", "pending": "cyan", "blocked": "yellow", "fault": "magenta"}


def render(result: Result) -> str:
    return "\n".join(_render_lines(result, click.style)) + "\n"


def render_plain(result: Result) -> str:
    return "\n".join(_render_lines(result, lambda text, **_: text)) + "\n"


def _render_lines(result: Result, style: Callable[..., str]) -> Iterator[str]:
    digest = f", sha256 {result.sha256[:12]}" if result.sha256 else ""
    name = " ".join(escape_unprintable(result.submission).split())
    yield style(name, bold=True) + f"  ({result.assignment}{digest})"
    for exercise in result.exercises:
        in_other_file = exercise.file and exercise.file != result.submission
        source = (
            f" ({' '.join(escape_unprintable(exercise.file or '').split())})"
            if in_other_file
            else ""
        )
        title = f"{exercise.id}  {exercise.title}{source}"
        yield ""
        yield style(_format_row(title, exercise.score, exercise.max_score, WIDTH), bold=True)
        for check in exercise.checks:
            yield from _render_check(check, style)
    if result.notices:
        yield ""
        yield style("Notes", bold=True)
        for notice in result.notices:
            yield from _wrap_text(format_notice(notice), "  ")
    yield ""
    yield style(f"Total: {escape_unprintable(format_headline(result))}", bold=True)
    for hold in result.holds:
        yield from _wrap_text(format_hold(hold), "")
    if result.public_only:
        yield PUBLIC_ONLY_MESSAGE


def _format_row(title: str, score: float | None, max_score: float, width: int) -> str:
    scores = f"{format_points(score)} / {format_points(max_score)}"
    return f"{title:{width - len(scores) - 1}} {scores}"


def _render_check(check: CheckResult, style: Callable[..., str]) -> Iterator[str]:
    label = style(f"{STATUS_LABELS[check.status]:9}", fg=COLOURS.get(check.status, "red"))
    score = None if check.status == "pending" else check.score
    yield f"  {label}{_format_row(check.title, score, check.max_score, WIDTH - len(INDENT))}"
    yield from _wrap_text(format_feedback(check), INDENT)


def _wrap_text(text: str, indent: str) -> Iterator[str]:
    for line in text.splitlines():
        yield from textwrap.wrap(
            line,
            WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + (INDENT if line.startswith(" ") else ""),
            break_long_words=False,
            break_on_hyphens=False,
        )
