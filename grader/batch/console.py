"""Print the outcome of a batch or an export in a terminal."""

import math
from collections.abc import Iterable

lazy from rich.console import Console
lazy from rich.table import Table

from grader.gradebook.statistics import ClassSummary
from grader.lms.models import get_lms_name
from grader.reports.common import escape_unprintable, format_count, format_points
lazy from grader.batch.run import BatchReport
lazy from grader.gradebook.export import ExportReport

BAR_WIDTH = 40
MAX_LISTED_COUNT = 10
HOLD_ADVICE = (
    "To release a held score, remove its cause and run the batch again, or accept the score:\n"
    "in `grader review`, or with `grader export --accept-student ID` or `--accept-cause CAUSE`."
)


def print_batch(report: BatchReport) -> None:
    console, plan, summary = _create_console(), report.plan, report.summary
    run, enrollment, graded_count = plan.run, plan.enrollment, len(plan.outdated)
    total = len(enrollment.entries) + len(enrollment.kept)
    title = f"{run.assignment}: {format_count(total, 'submission')}"
    layout = "" if run.layout == "plain" else f" from {get_lms_name(run.layout)}"
    unchanged = f", {total - graded_count} unchanged" if total > graded_count else ""
    console.print(f"{title}{layout} ({graded_count} graded{unchanged})", style="bold")
    if summary.scores:
        _print_distribution(console, summary)
    unscored = [student for student in summary.unscored if student.status != "absent"]
    holds = sorted(summary.holds, key=lambda hold: -len(hold.students))
    sections: dict[str, Iterable[str]] = {
        "Most common mistakes": [
            f"{len(m.students):4}  {m.exercise}  {m.id}" for m in summary.misconceptions
        ],
        "Held from export": [
            f"{len(h.students):4}  {h.kind}  {h.cause}: {h.message}" for h in holds
        ],
        "Answers that fit another student's variant": summary.copied_answers,
        "No score": [f"{s.label}: {s.status}, {s.note}" for s in unscored],
        "No submission": [s.label for s in summary.unscored if s.status == "absent"],
        "Graded, with a note": [f"{s.label}: {s.note}" for s in summary.noted],
        "Files not graded": [f"{file.path}: {file.reason}" for file in run.skipped],
        "Kept from another download": [
            entry.student for entry in enrollment.kept if entry.student not in enrollment.superseded
        ],
    }
    changes: dict[str, Iterable[str]] = {
        "Earlier attempts, which count only with --replace": _format_explanations(
            enrollment.superseded
        ),
        "Replaced by this download's attempt": _format_explanations(enrollment.replaced),
        "Waiting, because their batch was stopped": _format_explanations(enrollment.unavailable),
        "No longer in the download, so removed from the tables": enrollment.withdrawn,
    }
    for title, lines in sections.items():
        _print_section(console, title, lines, MAX_LISTED_COUNT)
    # No output file lists these changes, so they are printed in full.
    for title, lines in changes.items():
        _print_section(console, title, lines)
    _print_section(console, "Warnings", summary.warnings)
    if holds:
        console.print(f"\n{HOLD_ADVICE}")


def print_export(report: ExportReport) -> None:
    console = _create_console()
    for path in sorted(report.files, key=lambda path: path.suffix == ".zip"):
        console.print(escape_unprintable(f"Wrote {path}: {report.files[path]}"))
    _print_section(console, "No grade exported", report.withheld)
    _print_section(console, "No submission", report.absent)
    _print_section(console, "No feedback page", report.without_feedback)
    _print_section(console, "Warnings", report.warnings)
    if report.has_holds:
        console.print(f"\n{HOLD_ADVICE}")


def _format_explanations(explanations: dict[str, str]) -> list[str]:
    return [f"{student}: {text}" for student, text in explanations.items()]


def _create_console() -> Console:
    """Create a console that prints names and paths literally, and does not wrap them."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def _print_distribution(console: Console, summary: ClassSummary) -> None:
    averages = f"median {format_points(summary.median)}, mean {format_points(summary.mean)}"
    console.print(f"\nScores out of {format_points(summary.max_score)}: {averages}", style="bold")
    max_count = max(count for _, _, count in summary.distribution)
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right")
    for low, high, count in summary.distribution:
        bar = "\u2588" * math.ceil(BAR_WIDTH * count / max_count)
        table.add_row(f"  {format_points(low)} -", format_points(high), f"{bar} {count or ''}")
    console.print(table)


def _print_section(
    console: Console, title: str, lines: Iterable[str], max_count: int | None = None
) -> None:
    lines = [f"  {' '.join(escape_unprintable(line).splitlines())}" for line in lines]
    if lines:
        console.print(f"\n{title} ({len(lines)})", style="bold")
        console.print("\n".join(lines[:max_count]))
    if max_count and len(lines) > max_count:
        console.print(f"  and {len(lines) - max_count} more")
