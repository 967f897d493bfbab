__lazy_modules__ = [
    "grader.batch.similarity",
    "grader.gradebook.course_snapshot",
    "grader.gradebook.database",
]

from pathlib import Path

import click

from grader.batch.similarity import pairs, reports
from grader.cli.options import moved_course_option
from grader.gradebook.course_snapshot import load_course_files, refresh_course_snapshot
from grader.gradebook.database import Gradebook

NO_STARTER_NOTE = (
    "Note: the starter was not found, so only code that much of the class shares is ignored; "
    "pass --course if the course has moved"
)


@click.command("similarity")
@click.argument("directory", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "html"]),
    default="text",
    show_default=True,
)
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    metavar="S",
    help="Omit pairs below S (default 0.25).",
)
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="List at most N pairs (default 1000)."
)
@moved_course_option
def command(
    directory: Path,
    output_format: str,
    min_score: float | None,
    limit: int | None,
    course: str | None,
) -> None:
    """Rank pairs of similar submissions. DIR is a batch's --out."""
    with Gradebook(directory) as gradebook:
        # A gradebook from an earlier version has no copy of the starter yet.
        if course or not load_course_files(gradebook).starter:
            refresh_course_snapshot(gradebook, course)
            if not load_course_files(gradebook).starter:
                click.echo(NO_STARTER_NOTE, err=True)
        min_score = pairs.MIN_SCORE if min_score is None else min_score
        report = pairs.build_report(gradebook, min_score, limit or pairs.MAX_PAIR_COUNT)
    renderers = {
        "text": reports.render_text,
        "json": reports.render_json,
        "html": reports.render_html,
    }
    click.echo(renderers[output_format](report))
