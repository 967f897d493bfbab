__lazy_modules__ = ["grader.gradebook.grades_csv", "grader.review.server"]

from pathlib import Path

import click

from grader.cli.options import moved_course_option
from grader.gradebook.grades_csv import list_edit_warnings
from grader.review.server import ReviewServer, exit_on_signals


def _parse_markers(_: click.Context, __: click.Parameter, value: str | None) -> list[str]:
    names = [] if value is None else [name.strip() for name in value.split(",")]
    if not all(name and name.isprintable() for name in names):
        raise click.BadParameter(f"expected names separated by commas, got {value!r}")
    if len({name.casefold() for name in names}) < len(names):
        raise click.BadParameter(f"each marker needs a different name, got {value!r}")
    return names


@click.command("review")
@click.argument(
    "directories", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR..."
)
@click.option(
    "--markers",
    metavar="NAME,NAME",
    callback=_parse_markers,
    help="Print an address for each marker, and record who makes each change.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="A free one by default."
)
@click.option("--open", "open_browser", is_flag=True, help="Open the first address in a browser.")
@moved_course_option
def command(
    directories: tuple[Path, ...],
    markers: list[str],
    port: int,
    open_browser: bool,
    course: str | None,
) -> None:
    """Mark answers and override results in a local web page. Several DIRs make a term."""
    with ReviewServer(directories, port, course, markers) as server:
        for warning in server.warnings:
            click.echo(f"Note: {warning}", err=True)
        with exit_on_signals():
            for marker, url in server.urls.items():
                click.echo(f"{marker}: {url}" if markers else f"Open {url}")
            click.echo("Marks are saved as you make them. Ctrl-C stops.")
            if open_browser:
                click.launch(next(iter(server.urls.values())))
            server.wait()
    for directory in directories:
        click.echo(f"grades.csv, summary.html and feedback/ in {directory} are up to date.")
        for warning in list_edit_warnings(directory):
            click.echo(f"Note: {warning}", err=True)
