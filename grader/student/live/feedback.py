"""Find an exercise, run its checks on the live variables, and display the result."""

__lazy_modules__ = ["click", "grader.grading.reference", "grader.grading.runtime"]

import atexit
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import click
from IPython.core.getipython import get_ipython
from IPython.display import display
from jinja2 import FileSystemBytecodeCache, Template

from grader.course.course import Assignment, Course
from grader.course.recording import get_recording_version, read_recording
from grader.course.settings import SETTINGS_PATH, get_bundled_course
from grader.course.trust import is_trusted
from grader.errors import GraderError
from grader.feedback.builder import FeedbackBuilder
from grader.files import get_cache_directory
from grader.grading.check_runner import CheckRunner
from grader.grading.manual_items import create_manual_result
from grader.grading.reference import Reference
from grader.grading.runtime import GradingRuntime
from grader.reports.html import get_environment
from grader.reports.text import render_plain
from grader.result import CheckResult, ExerciseResult, Result
from grader.rubric.exercise import ManualItem
from grader.rubric.handle import AnswerSource
from grader.student.live.variables import LiveVariables
from grader.submission.program import CodeCell, Program
from grader.submission.saved_outputs import ANSWERED_METADATA_KEY

MANUAL_ITEM_MESSAGE = "A person marks this. `grader grade` tells you whether your answer is found."

# By version, so that an edited rubric or a newly installed kit takes effect at once.
_loaded: dict[tuple[Path, str, object], Assignment] = {}


def display_check(exercise: str) -> None:
    """Display the feedback. A `GraderError` is printed, so that "Run all" continues."""
    namespace = _get_caller_namespace()
    try:
        result, answered = check_variables(exercise, namespace)
    except GraderError as error:
        print(f"grader: {error}", file=sys.stderr)
        return
    text = render_plain(result)
    if get_ipython() is None:
        click.echo(text, nl=False)
        return
    html = _load_template().render(result=result)
    display(
        {"text/plain": text, "text/html": html},
        metadata={ANSWERED_METADATA_KEY: answered},
        raw=True,
    )


@functools.cache
def _load_template() -> Template:
    """Load the template through a bytecode cache, since compiling it is slow."""
    with suppress(OSError):
        directory = get_cache_directory() / "templates"
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            environment = get_environment().overlay(
                bytecode_cache=FileSystemBytecodeCache(str(directory))
            )
            return environment.get_template("live.html")
    return get_environment().get_template("live.html")


def _get_caller_namespace() -> dict[str, Any]:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, __package__, "grader"):
        frame = frame.f_back
    return frame.f_globals


def check_variables(exercise_id: str, namespace: dict[str, Any]) -> tuple[Result, list[str]]:
    """Return the result of one exercise, and those of its names that have a value."""
    if not isinstance(exercise_id, str):
        raise GraderError("give the exercise's id in quotes; `grader list` shows the ids")
    name, _, id = exercise_id.strip().rpartition("/")
    assignment = _find_assignment(name, id, namespace)
    course, (exercise,) = assignment.course, assignment.select_exercises([id])
    history = [text for text in namespace.get("_ih", ()) if isinstance(text, str)]
    cells = tuple(CodeCell(text, None, 1, frozenset(), is_plain=True) for text in history)
    feedback_builder = FeedbackBuilder(Program("", cells, (), is_notebook=True), (), course.limits)
    with (
        _open_reference(assignment, namespace) as reference,
        LiveVariables(namespace, exercise, course.limits) as variables,
    ):
        check_runner = CheckRunner(course, reference, course.settings.seed)
        checks = check_runner.run_checks(exercise, variables, feedback_builder)
    checks += map(_create_pending_result, exercise.manual_items)
    result = Result(
        submission="your variables",
        assignment=assignment.name,
        seed=check_runner.seed,
        public_only=course.is_kit,
    )
    result.set_exercises([ExerciseResult.from_checks(exercise.id, exercise.title, None, checks)])
    if result.score is None:
        result.status, result.reason = "fault", "a check could not be run"
    return result, [name for name in exercise.names if namespace.get(name, ...) is not ...]


def _create_pending_result(item: ManualItem) -> CheckResult:
    """Leave a manually marked item pending: a kernel cannot see the notebook's cells."""
    result = create_manual_result(item)
    result.status, result.message = "pending", MANUAL_ITEM_MESSAGE
    return result


def _find_assignment(name: str, id: str, namespace: dict[str, Any]) -> Assignment:
    # A kernel starts in its notebook's directory, which for an author is inside the course.
    directories = (Path.cwd(), *Path.cwd().parents)
    course = Course(next((f for f in directories if _is_own_course(f)), get_bundled_course()))
    candidates = [
        _loaded.setdefault((course.root, each.name, _get_version(each)), each)
        for each in ([course.get_assignment(name)] if name else course.find_assignments([id]))
    ]
    fits = {
        each: sum(name in namespace for exercise in each.exercises for name in exercise.names)
        for each in candidates
    }
    best, *ties = (each for each in fits if fits[each] == max(fits.values()))
    if ties:
        raise GraderError(
            f'{best.name} and {ties[0].name} both have {id}; say which, as in "{best.name}/{id}"'
        )
    return best


def _get_version(assignment: Assignment) -> object:
    """Return a value that changes with the rubrics. A kit's files only change together."""
    course = assignment.course
    return get_recording_version(course.root) if course.is_kit else assignment.fingerprint


def _is_own_course(directory: Path) -> bool:
    """Return whether `directory` is a course that no other user can have put there."""
    if not (directory / SETTINGS_PATH).is_file():
        return False
    if directory == Path.cwd() or sys.platform == "win32" or is_trusted(directory):
        return True
    return (directory / SETTINGS_PATH).stat().st_uid == os.getuid()


@contextmanager
def _open_reference(assignment: Assignment, namespace: dict[str, Any]) -> Iterator[AnswerSource]:
    if assignment.course.is_kit:
        yield read_recording(assignment.course.root, assignment.name)
        return

    if name := assignment.settings.variant:
        value = namespace.get(name)
        assignment = assignment.with_variant(value if type(value) in (str, int) else ...)
    runtime = _get_runtime(assignment.course.root)
    with closing(Reference(runtime, assignment, persist=not name)) as reference:
        yield reference


@functools.cache
def _get_runtime(root: Path) -> GradingRuntime:
    """Return a runtime for the staff's reference solution, which lasts as long as the kernel."""

    runtime = GradingRuntime(Course(root), confined=False)
    atexit.register(runtime.launcher.close)
    return runtime
