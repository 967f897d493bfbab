__lazy_modules__ = ["grader.grading.pipeline", "grader.reports.common", "grader.student.submit"]

from pathlib import Path

import click

from grader import reports
from grader.cli.options import add_grading_options
from grader.grading.pipeline import GradingOptions
from grader.reports.common import escape_unprintable
from grader.student.submit import create_archive

MAX_LISTED_FILES = 8


@click.command("submit")
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="By default NAME-handin.zip, in this directory.",
)
@add_grading_options
def command(path: Path, output: Path | None, options: GradingOptions) -> None:
    """Grade your work, and write the zip to hand in."""
    with options.open_runtime(path) as runtime:
        archive = create_archive(runtime, path, options, output)
    click.echo(reports.render(archive.result, "text"))
    for warning in archive.warnings:
        click.echo(
            f"{click.style('warning:', fg='yellow', bold=True)} {escape_unprintable(warning)}"
        )
    if archive.warnings:
        click.echo()
    names = archive.files[:MAX_LISTED_FILES]
    unlisted_count = len(archive.files) - len(names)
    click.secho(escape_unprintable(f"Hand in {archive.path}"), bold=True)
    click.echo(
        escape_unprintable(
            f"  holds   {', '.join(names)}{f' and {unlisted_count} more' if unlisted_count else ''}"
        )
    )
    click.echo(f"  sha256  {archive.result.sha256}")
    click.echo("Nothing has been sent. Your instructor's feedback will show the same hash.")
