"""Grade the submission at a path, for `grader grade` and `grader.grade()`."""

# These import NumPy, which should load while the fork server loads torch, not before.
__lazy_modules__ = [
    "grader.grading.assignment_grader",
    "grader.grading.matching",
    "grader.grading.results",
    "grader.result",
    "grader.submission.reader",
]

import os
from dataclasses import dataclass
from pathlib import Path

from grader.course.course import Course
from grader.course.settings import find_course
from grader.errors import GraderError
from grader.grading.assignment_grader import AssignmentGrader
from grader.grading.matching import choose_assignment
from grader.grading.results import mark_ungraded
from grader.grading.runtime import GradingRuntime
from grader.result import Result
from grader.submission.reader import read_submission


@dataclass(frozen=True)
class GradingOptions:
    course: str | None = None
    assignment: str | None = None
    only: tuple[str, ...] = ()
    seed: int | None = None
    timeout: float | None = None
    sandbox: bool = True

    def open_course(self) -> Course:
        return Course(find_course(self.course), self.timeout)

    def open_runtime(self, *private: Path) -> GradingRuntime:
        """Start the fork server. A student kit runs code unconfined, except in CI."""
        course = self.open_course()
        confined = self.sandbox and (not course.is_kit or "CI" in os.environ)
        return GradingRuntime(course, confined, private)


def grade_path(path: str | os.PathLike[str], options: GradingOptions) -> Result:
    with options.open_runtime(Path(path)) as runtime:
        return grade_with_runtime(runtime, Path(path), options)


def grade_with_runtime(runtime: GradingRuntime, path: Path, options: GradingOptions) -> Result:
    course = runtime.course
    submission = read_submission(path, course.limits, course.private_directories)
    runtime.preload_libraries(submission)
    runtime.require_sandbox()

    assignment = choose_assignment(course, options.assignment, options.only, [submission])
    with AssignmentGrader(runtime, assignment, options.only, options.seed) as grader:
        return grader.grade(submission).result


def build_error_result(path: Path, options: GradingOptions, error: GraderError) -> Result:
    """Build a result without a score, which lists every check if the assignment is known."""

    result = Result(submission=path.name, assignment=options.assignment or "", seed=options.seed)
    try:
        course = options.open_course()
        named = [course.get_assignment(options.assignment)] if options.assignment else None
        (assignment,) = named or course.find_assignments(options.only)
        result.assignment, result.public_only = assignment.name, course.is_kit
        return mark_ungraded(result, assignment.select_exercises(options.only), error)
    except (GraderError, ValueError):
        return mark_ungraded(result, [], error)
