__lazy_modules__ = [
    "grader.authoring.importers.pipeline",
    "grader.authoring.importers.sources",
    "grader.authoring.verify.findings",
    "rich.console",
]

import shlex
from pathlib import Path

import click
from rich.console import Console

from grader.authoring.importers.pipeline import create_runner, import_assignment, summarize_import
from grader.authoring.importers.sources import find_assignment_sources
from grader.authoring.verify.findings import print_section
from grader.cli.options import sandbox_option
from grader.errors import GraderError


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--course",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The course to add to, which is created if it does not exist.",
)
@click.option(
    "-a",
    "--assignment",
    "name",
    metavar="NAME",
    help="The new assignment's name; for an nbgrader course, the one assignment to import.",
)
@click.option("--force", is_flag=True, help="Replace an assignment of the same name.")
@sandbox_option
def command(source: Path, course: Path, name: str | None, force: bool, no_sandbox: bool) -> None:
    """Add an nbgrader or Otter assignment to a course.

    SOURCE is an nbgrader notebook, assignment or course, or an Otter Assign notebook.
    """
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    sources, root = find_assignment_sources(source, name), course.resolve()
    errors = []
    with create_runner(root, source, confined=not no_sandbox) as runner:
        runner.require_sandbox()
        for assignment_name, path in sources.items():
            try:
                assignment = import_assignment(runner, path, root, assignment_name, force)
            except (GraderError, OSError) as error:
                errors.append(f"{assignment_name} was not imported: {error}")
                continue
            console.print(f"Imported {assignment_name}", style="bold")
            for section in summarize_import(assignment):
                print_section(console, section)
    if errors:
        raise GraderError("; ".join(errors))
    command_line = f"grader verify --course {shlex.quote(str(course))}"
    console.print(f"\nNext: `{command_line}` lists the wrong answers that these tests accept.")
