"""A course and its assignments, whose files are loaded on first use."""

# NumPy should load while the fork server starts, and `grader.check` parses no submission.
__lazy_modules__ = [
    "grader.course.fingerprint",
    "grader.course.recording",
    "grader.course.rubric_loader",
    "grader.course.variants",
    "grader.rubric",
    "grader.submission.files",
    "grader.submission.outline",
    "grader.submission.program",
    "grader.submission.reader",
    "grader.submission.written_answers",
]

import copy
import dataclasses
import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from grader.course.fingerprint import hash_course, list_files
from grader.course.recording import add_recorded_mistakes
from grader.course.rubric_loader import RubricPackage
from grader.course.settings import (
    RECORDING_PATH,
    SETTINGS_PATH,
    AssignmentSettings,
    find_setting_line,
    read_settings,
)
from grader.course.variants import assign_value
from grader.errors import CourseError, GraderError, UnreadableError
from grader.limits import Limits
from grader.rubric import Exercise
from grader.submission.files import is_program, read_file
from grader.submission.outline import Outliner
from grader.submission.program import Program
from grader.submission.reader import Submission, read_program, read_submission
from grader.submission.written_answers import AnswerFinder


class Course:
    def __init__(
        self, root: Path, timeout: float | None = None, limits: Limits | None = None
    ) -> None:
        """`limits` replaces the course's limits, and `timeout` their `cell_seconds`."""
        self.root = root
        self.settings = read_settings(root)
        self.limits = limits or self.settings.limits
        if timeout is not None:
            if not 0 < timeout < 1e6:
                raise GraderError(f"timeout must be between 0 and 1e6 seconds, got {timeout:g}")
            total = max(self.limits.submission_seconds, 2 * timeout)
            self.limits = msgspec.structs.replace(
                self.limits, cell_seconds=timeout, submission_seconds=total
            )
        self.is_kit = (root / RECORDING_PATH).is_file()
        self.assignments = {
            name: Assignment(self, name, settings)
            for name, settings in self.settings.assignments.items()
        }

    @property
    def private_directories(self) -> list[Path]:
        return [self.root / "reference", self.root / "rubrics"]

    @cached_property
    def rubrics(self) -> RubricPackage:

        return RubricPackage(self.root / "rubrics")

    def get_assignment(self, name: str) -> "Assignment":
        if name not in self.assignments:
            raise GraderError(
                f"there is no assignment {name!r}, only {', '.join(self.assignments)}"
            )
        return self.assignments[name]

    def locate_setting(self, value: str) -> str:
        return f"{self.root / SETTINGS_PATH}:{find_setting_line(self.root, value)}"

    def find_assignments(self, exercise_ids: Collection[str]) -> list["Assignment"]:
        """Return the assignments that have all of these exercises."""
        requested = {id.casefold() for id in exercise_ids}
        found = [
            assignment
            for assignment in self.assignments.values()
            if requested <= {id.casefold() for id in assignment.settings.exercises}
        ]
        if not found:
            raise GraderError(f"no assignment has {', '.join(exercise_ids)}; see `grader list`")
        return found


@dataclass(eq=False)
class Assignment:
    course: Course
    name: str
    settings: AssignmentSettings

    @cached_property
    def exercises(self) -> list[Exercise]:
        """The listed exercises. Raises `CourseError` if one, or some of its points, is missing."""
        directory = self.course.root / "rubrics" / self.name
        found = self.course.rubrics.load_exercises(self.name)
        for id in sorted(found.keys() ^ set(self.settings.exercises)):
            if id in found:
                raise CourseError(f"{found[id].location}: {SETTINGS_PATH.name} does not list {id}")
            listed = self.course.locate_setting(id)
            raise CourseError(f"{listed}: {directory} has no file that defines the exercise {id}")
        for exercise in found.values():
            if not self.course.is_kit and not math.isclose(exercise.listed_points, exercise.points):
                raise CourseError(
                    f"{exercise.location}: the checks of {exercise.id} add up to "
                    f"{exercise.listed_points:g} points, not {exercise.points:g}; "
                    "is a file missing?"
                )
        if self.course.is_kit:
            add_recorded_mistakes(self.course.root, self.name, found)
        return [found[id] for id in self.settings.exercises]

    @property
    def limits(self) -> Limits:
        """The limits with this assignment's `memory_mb`, unless a container lowered them."""
        limits, memory_mb = self.course.limits, self.settings.memory_mb
        if memory_mb is None or limits.memory_mb < self.course.settings.limits.memory_mb:
            return limits
        return msgspec.structs.replace(limits, memory_mb=memory_mb)

    def select_exercises(self, only: Collection[str] = ()) -> list[Exercise]:
        known = {exercise.id.casefold() for exercise in self.exercises}
        if unknown := [id for id in only if id.casefold() not in known]:
            listed = ", ".join(self.settings.exercises)
            raise GraderError(f"{self.name} has no exercise {unknown[0]}, only {listed}")
        requested = {id.casefold() for id in only} or known
        return [exercise for exercise in self.exercises if exercise.id.casefold() in requested]

    @cached_property
    def reference_path(self) -> Path:
        base = self.course.root / "reference" / self.name
        for path in (base, base.with_suffix(".py"), base.with_suffix(".ipynb")):
            if path.exists():
                return path
        raise CourseError(f"{base}.py is missing: every assignment needs a solution")

    @cached_property
    def reference(self) -> Submission:
        try:
            return read_submission(self.reference_path, self.course.limits)
        except UnreadableError as error:
            raise CourseError(f"the solution of {self.name} cannot be read: {error}") from None

    def get_model_answer(self, name: str) -> str:
        """Return the solution's text, code or cells for the manually marked item `name`."""
        finder = AnswerFinder(self.outliner, self.reference)
        items = [item for e in self.exercises for item in e.manual_items if item.name == name]
        answers = (
            item.find_answer(finder, program)
            for item in items
            for program in self.reference.programs.values()
        )
        return next((answer.text for answer in answers if answer.parts), "")

    def with_variant(self, value: object) -> "Assignment":
        """Return a copy whose solution gives the variant variable `value`."""
        name, solution = self.settings.variant or "", self.reference
        programs = {path: assign_value(p, name, value) for path, p in solution.programs.items()}
        if not any(name in program.names for program in programs.values()):
            raise CourseError(f"{self.course.locate_setting(name)}: the solution never sets {name}")
        variant = copy.copy(self)
        variant.reference = dataclasses.replace(solution, programs=programs)
        return variant

    @property
    def starter_path(self) -> Path:
        """exercises/NAME.ipynb or, for a starter of several files, the directory exercises/NAME."""
        directory = self.course.root / "exercises" / self.name
        notebook = directory.with_suffix(".ipynb")
        return directory if directory.is_dir() and not notebook.exists() else notebook

    @cached_property
    def starters(self) -> list[Program]:
        """The starter's notebooks and modules, with paths relative to its directory."""
        path, limits = self.starter_path, self.course.limits
        base = path if path.is_dir() else path.parent
        files = {file.relative_to(base).as_posix(): file for file in list_files([path])}
        try:
            sources = {
                name: read_file(files[name], limits.file_mb) for name in filter(is_program, files)
            }
            return [
                read_program(name, data, limits) for name, data in sources.items() if data.strip()
            ]
        except UnreadableError as error:
            raise CourseError(f"the starter {error}") from None

    @property
    def starter(self) -> Program | None:
        return next(iter(self.starters), None)

    @cached_property
    def outliner(self) -> Outliner:
        names = {e.id: (*e.names, *e.written_names) for e in self.exercises}
        return Outliner(names, self.starters)

    @cached_property
    def data_files(self) -> dict[str, bytes]:
        """The course's data files, by their paths beside the student's notebook."""
        exercises = self.course.root / "exercises"
        directory = Path(os.path.normpath(exercises / self.settings.data_directory))
        files: dict[str, bytes] = {}
        for name in self.settings.data:
            path = Path(os.path.normpath(directory / name))
            if not (
                path.exists() and path.is_relative_to(directory) and path.is_relative_to(exercises)
            ):
                raise CourseError(
                    f"{self.course.locate_setting(name)}: no data {name} in {directory}"
                )
            files |= {
                f.relative_to(directory).as_posix(): f.read_bytes() for f in list_files([path])
            }
        return files

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the course that can change a grade, which a deadline cannot."""
        course = self.course
        extra = (self.limits, course.settings.preload, self.data_files, self.settings.variant)
        return hash_course(course.root, course.settings, self.name, extra)
