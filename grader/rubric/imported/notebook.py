"""The rubric API for an imported notebook."""

import functools
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from grader.errors import CourseError, UnreadableError
from grader.limits import Limits
from grader.rubric.errors import Failure
from grader.rubric.exercise import STAFF_SUFFIX, Check, Exercise
from grader.rubric.handle import AnswerSource, Work
from grader.rubric.imported import preparation
from grader.rubric.imported.alignment import Alignment, align_cells, get_labels, get_lines
from grader.rubric.imported.compilation import BEGIN_HIDDEN, parse_test
from grader.rubric.imported.messages import HIDDEN_FAILURE_MESSAGE, get_status
from grader.rubric.imported.models import Format, ImportedTest, Outcome, RunMode
from grader.rubric.imported.runner import run_tests
from grader.rubric.imported.suite import TestSuite
from grader.submission.files import DirectoryTree
from grader.submission.notebook import read_notebook
from grader.submission.program import NotebookCell, Program

STAFF_FILES_DIRECTORY = "files_staff"

Outcomes = dict[ImportedTest, Outcome]


class Notebook:
    """The tests of one notebook. `starter` is under exercises/, and `files` are beside it."""

    def __init__(
        self,
        starter: str,
        *,
        format: Format,
        files: Sequence[str] = (),
        seed: int | None = None,
        seed_variable: str | None = None,
        shared_random_state: bool = False,
        worker_modules: Iterable[str] = (),
    ) -> None:
        if format not in get_args(Format):
            raise ValueError(f"`format` must be one of {get_args(Format)}, got {format!r}")
        self._rubric_directory = Path(sys._getframe(1).f_code.co_filename).parent
        self._root = self._rubric_directory.parents[1]
        self.starter_path = self._root / "exercises" / starter
        self.format = format
        self.tests: dict[tuple[str, str], ImportedTest] = {}
        self._files = files
        self._shared_random_state = shared_random_state
        self._worker_modules = frozenset(worker_modules)
        self._seed_code = _build_seed_code(seed, seed_variable)
        self._labels: dict[Exercise, str] = {}
        self._all_or_nothing: set[Exercise] = set()
        self._outcomes = weakref.WeakKeyDictionary[AnswerSource, Outcomes]()
        self._latest_alignment: Alignment | None = None

    def add(self, exercise: Exercise, cell: str = "", all_or_nothing: bool = False) -> Exercise:
        """Attach `exercise` to the grade id or question name `cell`, by default its own id."""
        self._labels[exercise] = cell or exercise.id
        if all_or_nothing:
            self._all_or_nothing.add(exercise)
        exercise.transform, exercise.drive, exercise.match = self.transform, self.drive, self.match
        return exercise

    def manual(self, exercise: Exercise, id: str, title: str, *, points: float) -> None:
        """Have a person mark the exercise's answer cells."""
        select = functools.partial(self._select_cells, self._labels[exercise])
        exercise.manual(id, title, points=points, select=select)

    def test(
        self,
        exercise: Exercise,
        id: str,
        *,
        points: float,
        source: str,
        output: str = "",
        setup: str = "",
        names: Iterable[str] = (),
        imports: Iterable[str] = (),
        shares: Iterable[str] = (),
        allows: Iterable[str] = (),
        success_message: str = "",
        failure_message: str = "",
        manual: str = "",
    ) -> None:
        """Add a test, which is hidden if a staff file adds it. See docs/import.md.

        A staff file may repeat a public test's `id`, with a `source` that has hidden regions too.
        """
        is_staff = sys._getframe(1).f_code.co_filename.endswith(STAFF_SUFFIX)
        public = self.tests.get((exercise.id, id))
        if BEGIN_HIDDEN in source and not is_staff:
            raise ValueError(f"the hidden tests of {id!r} belong in a file named *{STAFF_SUFFIX}")
        if public and not is_staff:
            raise ValueError(f"{exercise.id} already has a test named {id!r}")
        source = source.removeprefix("\n")
        for code in (setup,) if manual else (setup, source):
            parse_test(code)
        test = self.tests[exercise.id, id] = ImportedTest(
            id=id,
            label=self._labels[exercise],
            points=points,
            source=source,
            is_hidden=is_staff and not public,
            output=output,
            setup=setup,
            names=frozenset(names),
            imports=frozenset(imports),
            shares=frozenset(shares),
            allows=frozenset(allows),
            success_message=success_message,
            failure_message=failure_message,
            manual=manual,
        )
        if manual:
            if not (public and public.manual):
                exercise.checks[:] = [check for check in exercise.checks if check.id != id]
                self.manual(exercise, id, "marked by hand in place of a test", points=points)
            return
        if public:
            self._split_check(exercise, id, points)
            return
        title = f"passes {'a hidden test' if is_staff else 'the test'}"
        if number := re.search(r"\d+$", id):
            title = f"passes {'hidden test' if is_staff else 'test'} {number[0]}"
        report = functools.partial(self._report, exercise, id, False)
        exercise._add(Check(id, title, points, report, ("student",), hidden=test.is_hidden))

    def _split_check(self, exercise: Exercise, id: str, points: float) -> None:
        """Move the points of a public test to a hidden check of the whole cell."""
        report_visible = functools.partial(self._report, exercise, id, True)
        exercise.checks[:] = [
            replace(check, title="passes the visible tests", points=0, function=report_visible)
            if check.id == id
            else check
            for check in exercise.checks
        ]
        report = functools.partial(self._report, exercise, id, False)
        title = "passes the hidden tests too"
        exercise._add(Check(f"{id}_hidden", title, points, report, ("student",), hidden=True))

    @functools.cached_property
    def starter(self) -> Program:
        try:
            return read_notebook(self.starter_path.name, self.starter_path.read_bytes(), Limits())
        except (OSError, UnreadableError) as error:
            raise CourseError(f"the starter {self.starter_path} cannot be read: {error}") from None

    @functools.cached_property
    def suite(self) -> TestSuite:
        cells = self.starter.notebook_cells
        order = {label: cell.number for cell in cells for label in get_labels(cell)}

        def get_order(test: ImportedTest) -> tuple[int, int, str]:
            return order.get(test.label, len(cells) + 1), len(test.id), test.id

        course_files = _list_files(self.starter_path.parent, self._files)
        return TestSuite(
            self.format,
            sorted(self.tests.values(), key=get_order),
            course_files,
            _list_files(self._rubric_directory / STAFF_FILES_DIRECTORY, ["."]),
            [self._root / "reference", self._root / "rubrics"],
            "\n".join(cell.source for cell in cells),
            self._shared_random_state,
            self._worker_modules,
        )

    def _get_alignment(self, program: Program) -> Alignment:
        answer_names = {label: exercise.names for exercise, label in self._labels.items()}
        cells = program.notebook_cells
        # Cells compare equal regardless of their metadata, so the cache goes by identity.
        latest = self._latest_alignment
        if latest is None or latest.submitted is not cells:
            latest = align_cells(self.starter.notebook_cells, cells, answer_names)
            self._latest_alignment = latest
        return latest

    def match(self, program: Program) -> float:
        """Rate from 0 to 1 how likely `program` is the student's work on this notebook."""
        expected, actual = (
            get_lines("\n".join([each.code, *(cell.text for cell in each.markdown)]))
            for each in (self.starter, program)
        )
        names = {name for exercise in self._labels for name in exercise.names}
        overlap = len(expected & actual) / (len(expected) or 1)
        defined = len(names & program.filled_names) / (len(names) or 1)
        return overlap * (0.7 if actual == expected else 0.9) + 0.1 * defined

    def transform(self, program: Program) -> Program:
        return preparation.prepare_program(program, self._get_alignment(program), self._seed_code)

    def drive(
        self,
        student: Work,
        program: Program,
        run_until: Callable[[int], object],
        limits: Limits,
        mode: RunMode = "grade",
    ) -> Outcomes:
        """Run all tests at their positions in `program`, and keep the outcomes for the checks."""
        positions = preparation.find_test_positions(program, self._get_alignment(program))
        outcomes = self._outcomes[student.source] = run_tests(
            self.suite, student.source, limits, program, positions, run_until, mode
        )
        return outcomes

    def _select_cells(self, label: str, program: Program) -> list[NotebookCell]:
        return preparation.select_answer_cells(program, self._get_alignment(program), label)

    def _report(self, exercise: Exercise, id: str, is_visible_part: bool, student: Work) -> None:
        test = self.tests[exercise.id, id]
        outcomes = self._outcomes.setdefault(student.source, {})
        if test not in outcomes:
            # `grader.check` in a live kernel has no program to drive.
            outcomes |= run_tests(self.suite, student.source, Limits(), label=test.label)
        outcome = outcomes[test]
        if outcome.fault:
            raise outcome.fault
        if is_visible_part:
            _report_visible_part(outcome)
            return
        if outcome.failure and (outcome.is_secret or BEGIN_HIDDEN in test.source):
            message = HIDDEN_FAILURE_MESSAGE if outcome.is_secret else "A visible test failed."
            raise Failure(message, status=get_status(outcome.failure))
        if outcome.failure:
            outcome.failure.hint = test.failure_message
            raise outcome.failure
        if outcome.credit < 1:
            message = f"The test gave {outcome.credit * test.points:g} of {test.points:g} points."
            raise Failure(message, credit=outcome.credit)
        siblings = (each for each in outcomes if each.label == test.label and not each.manual)
        if exercise in self._all_or_nothing and not all(outcomes[t].is_passed for t in siblings):
            message = "This test passes, but the question gives points only if all its tests do."
            raise Failure(message, status="blocked")
        if test.success_message and not test.is_hidden:
            raise Failure(test.success_message, credit=1, status="passed")


def _report_visible_part(outcome: Outcome) -> None:
    if outcome.failure and not outcome.is_secret:
        raise outcome.failure
    if outcome.failure and outcome.is_visible_part_unfinished:
        raise Failure("The test stopped before the end of its visible part.", status="blocked")


def _build_seed_code(seed: int | None, variable: str | None) -> str:
    """Return the code that Otter runs before every cell."""
    if seed is None:
        return ""
    if variable:
        return f"{variable} = {seed}"
    return f"__import__('numpy').random.seed({seed})\n__import__('random').seed({seed})"


def _list_files(directory: Path, names: Iterable[str]) -> dict[str, Path]:
    paths: list[Path] = []
    for path in (directory / name for name in names):
        if path.is_dir():
            paths += [path / name for name in DirectoryTree(path).sizes]
        elif path.is_file():
            paths.append(path)
    return {path.relative_to(directory).as_posix(): path for path in paths}
