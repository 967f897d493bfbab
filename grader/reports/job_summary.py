"""Render a GitHub job summary as Markdown.

Student text appears only in one-line HTML blocks, where no Markdown is parsed, and only
inside `code` or `pre`, where GitHub makes no links, mentions, emoji or formulas.
"""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence

from grader.reports.common import (
    NOT_A_ZERO_MESSAGE,
    PUBLIC_ONLY_MESSAGE,
    STATUS_LABELS,
    escape_unprintable,
    format_feedback,
    format_headline,
    format_notice,
    format_points,
)
from grader.result import CheckResult, ExerciseResult, Result

# GitHub discards a summary larger than 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000
MAX_TEXT_LENGTH = 2000
LINE_WIDTH = 100
STATUS_ICONS = {"passed": "✅", "pending": "⏳", "blocked": "⏸️", "missing": "⬜", "fault": "⚠️"}
HTML_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "\n[]|`*"}


def render_job_summary(results: Sequence[Result]) -> str:
    blocks = [block for result in results for block in _iter_blocks(result)]
    included, size = [], 0
    for block in blocks or ["No submission was added or changed, so nothing was graded."]:
        size += len(block.encode()) + 2
        if size > MAX_SUMMARY_BYTES:
            included.append(
                "The rest does not fit in a job summary; `grader grade` shows all of it."
            )
            break
        included.append(block)
    return "\n" + "\n\n".join(included) + "\n\n"


def _iter_blocks(result: Result) -> Iterator[str]:
    headline = "not graded" if result.score is None else format_headline(result)
    yield "## " + _escape_markdown(f"{result.assignment or 'Submission'}: {headline}")
    digest = f", sha256 <code>{result.sha256[:12]}</code>" if result.sha256 else ""
    yield f"<p><code>{_escape_html(result.submission)}</code>{digest}</p>"
    if result.score is None:
        yield _format_preformatted(result.reason)
        if result.status != "fault":
            return
        yield f"The grader is at fault. {NOT_A_ZERO_MESSAGE}"
    if result.public_only:
        yield PUBLIC_ONLY_MESSAGE
    if result.exercises:
        yield "\n".join(_iter_table_rows(result))
    for exercise, check in result.checks():
        if check.status in ("failed", "error", "limit", "missing"):
            title = _escape_markdown(f"{exercise.id}: {check.title}")
            yield f"**{title}** ({_format_score(check)})"
            yield _format_preformatted(format_feedback(check))
    if result.notices:
        yield "**Notes**"
        yield from (_format_preformatted(format_notice(notice)) for notice in result.notices)


def _iter_table_rows(result: Result) -> Iterator[str]:
    yield "| Exercise | Check | Result | Points |"
    yield "|---|---|---|--:|"
    for exercise in result.exercises:
        id, title = _escape_markdown(exercise.id), _escape_markdown(exercise.title)
        yield f"| **{id}** | **{title}** | | **{_format_score(exercise)}** |"
        for check in exercise.checks:
            status = f"{STATUS_ICONS.get(check.status, '❌')} {STATUS_LABELS[check.status].lower()}"
            yield f"| | {_escape_markdown(check.title)} | {status} | {_format_score(check)} |"


def _format_score(part: CheckResult | ExerciseResult) -> str:
    is_pending = isinstance(part, CheckResult) and part.status == "pending"
    return f"{format_points(None if is_pending else part.score)} / {format_points(part.max_score)}"


def _escape_markdown(text: str) -> str:
    """Escape the Markdown syntax in course text, such as the operators of a formula."""
    line = " ".join(escape_unprintable(text).split())
    return re.sub(r"[\\`*\[\]<>|~&$#]|\b_|_\b", r"\\\g<0>", line)


def _escape_html(text: str) -> str:
    escaped = html.escape(escape_unprintable(text[:MAX_TEXT_LENGTH]), quote=False)
    return escaped.translate(HTML_ENTITIES)


def _format_preformatted(text: str) -> str:
    lines = text[:MAX_TEXT_LENGTH].split("\n")
    wrapped = "\n".join(textwrap.fill(line, LINE_WIDTH, break_on_hyphens=False) for line in lines)
    return f"<pre>{_escape_html(wrapped)}</pre>"
