__lazy_modules__ = ["grader.grading.pipeline"]

import click

from grader.cli.options import course_option
from grader.grading.pipeline import GradingOptions


@click.command("list")
@course_option
def command(course: str | None) -> None:
    """Show the assignments, their points and their answers' names."""
    loaded_course = GradingOptions(course).open_course()
    click.secho(loaded_course.settings.title, bold=True)
    for assignment in loaded_course.assignments.values():
        points = sum(exercise.points for exercise in assignment.exercises)
        click.secho(
            f"\n{assignment.name}: {assignment.settings.title} ({points:g} points)", bold=True
        )
        for exercise in assignment.exercises:
            manual_points = sum(answer.points for answer in exercise.manual_items)
            manual_note = f", {manual_points:g} of them marked by a person" if manual_points else ""
            click.echo(
                f"  {exercise.id}  {exercise.title} ({exercise.points:g} points{manual_note})"
            )
            names = ", ".join((*exercise.names, *exercise.written_names))
            click.echo(click.wrap_text(names, 88, " " * 6, " " * 6))
