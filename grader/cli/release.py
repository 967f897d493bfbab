__lazy_modules__ = [
    "grader.authoring.release.gradescope_zip",
    "grader.authoring.release.kit",
    "grader.authoring.release.repository",
    "grader.grading.pipeline",
]

import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from grader.authoring.release.gradescope_zip import write_gradescope_zip
from grader.authoring.release.kit import KitWarning, write_kit
from grader.authoring.release.repository import write_template
from grader.cli.options import course_option
from grader.cli.starters import assignments_option
from grader.errors import GraderError
from grader.grading.pipeline import GradingOptions

TARGETS = ("students", "github", "gitlab", "gradescope")


@click.command("release")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--for", "target", type=click.Choice(TARGETS), default="students", show_default=True)
@assignments_option
@course_option
def command(directory: Path, target: str, names: tuple[str, ...], course: str | None) -> None:
    """Write a student kit, repository template or Gradescope zip."""
    if directory.exists() and any(entry.name != ".git" for entry in directory.iterdir()):
        raise GraderError(f"DIR must be a new or empty directory, got {directory}")
    writers: dict[str, Callable[..., object]] = {
        "students": write_kit,
        "github": partial(write_template, "github"),
        "gitlab": partial(write_template, "gitlab"),
        "gradescope": write_gradescope_zip,
    }
    # A failure must not leave a partial release in `directory`.
    with tempfile.TemporaryDirectory() as staging, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KitWarning)
        writers[target](GradingOptions(course).open_course(), Path(staging), names)
        directory.mkdir(parents=True, exist_ok=True)
        for entry in sorted(Path(staging).iterdir()):
            click.echo(shutil.move(entry, directory))
    if target == "gradescope":
        click.echo("This holds the solutions and hidden checks: keep it from students.", err=True)
    for warning in caught:
        click.echo(f"warning: {warning.message}", err=True)
