__lazy_modules__ = ["grader.batch.console", "grader.gradebook.export"]

from pathlib import Path
from typing import Any

import click

from grader.batch.console import print_export
from grader.cli.options import moved_course_option
from grader.gradebook.export import ExportOptions, export_grades


@click.command("export")
@click.argument(
    "directories", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR..."
)
@click.option("--to", required=True, type=click.Choice(["canvas", "moodle", "csv"]))
@click.option(
    "--roster",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Canvas's gradebook or Moodle's grading worksheet, as downloaded; for csv, any roster.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="By default DIR/export-FORMAT.csv, or term-FORMAT.csv for several directories.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="[NAME=]TITLE",
    help="The title or id in Canvas of the assignment NAME, if it differs from the course's.",
)
@click.option(
    "--accept-student",
    "accepted_students",
    multiple=True,
    metavar="ID",
    help="Accept this student's held score.",
)
@click.option(
    "--accept-cause",
    "accepted_causes",
    multiple=True,
    metavar="CAUSE",
    help="Accept all scores that are held for this cause or kind of hold.",
)
@click.option(
    "--split",
    is_flag=True,
    help="Write a term's Canvas import as several files, so that no cell repeats --roster.",
)
@click.option("--partial", is_flag=True, help="Export a batch that was graded with --only.")
@click.option("--force", is_flag=True, help="Replace an output file that no export wrote.")
@moved_course_option
def command(**options: Any) -> None:
    """Write final grades and feedback for an LMS. Several DIRs make a term."""
    print_export(export_grades(ExportOptions(**options)))
