"""Options that several commands share."""

__lazy_modules__ = ["grader.course.settings", "grader.course.trust", "grader.grading.pipeline"]

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from grader.course.settings import find_course
from grader.course.trust import trust_course
from grader.errors import GraderError
from grader.grading.pipeline import GradingOptions


def _trust_named_course(
    context: click.Context, option: click.Parameter, value: str | None
) -> str | None:
    if value is not None:
        # The command reports a directory that is not a course, in its own format.
        with suppress(GraderError):
            trust_course(find_course(value))
    return value


course_option = click.option(
    "--course",
    metavar="DIR",
    callback=_trust_named_course,
    help="The course; by default this directory if it is a trusted one, else the bundled course.",
)
moved_course_option = click.option(
    "--course", metavar="DIR", help="Where the batch's course is now, if it has moved."
)
assignment_option = click.option(
    "-a", "--assignment", metavar="NAME", help="By default, the one whose names the work defines."
)
sandbox_option = click.option(
    "--no-sandbox", is_flag=True, help="Run the code unconfined, with your own permissions."
)


def add_grading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that decide a grade, and pass them on as one `options`."""

    @assignment_option
    @click.option("--only", default="", metavar="F2,F3", help="Grade these exercises only.")
    @click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Seed the inputs.")
    @click.option("--timeout", type=float, metavar="S", help="Seconds for one cell or call.")
    @course_option
    @sandbox_option
    @functools.wraps(command)
    def call_with_options(
        assignment: str | None,
        only: str,
        seed: int | None,
        timeout: float | None,
        course: str | None,
        no_sandbox: bool,
        **other_options: Any,
    ) -> Any:
        exercises = tuple(only.replace(",", " ").split())
        options = GradingOptions(
            course, assignment, exercises, seed, timeout, sandbox=not no_sandbox
        )
        return command(options=options, **other_options)

    return call_with_options
