"""Run an imported assignment's solution, to settle how each of its tests must run."""

import copy
import functools
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import tomli_w

from grader.authoring.importers import autotests
from grader.authoring.importers.analysis import analyze_names
from grader.authoring.importers.course_writer import write_assignment
from grader.authoring.importers.execution import get_solution, list_notebooks, run_notebook
from grader.authoring.importers.models import SourceAssignment, SourceNotebook, SourceTest
from grader.authoring.importers.otter_format import update_client_tests
from grader.course.course import Course
from grader.course.settings import SETTINGS_PATH
from grader.feedback.messages import describe_error
from grader.files import write_tree
from grader.grading.runtime import ProgramRunner
from grader.limits import Limits
from grader.rubric.imported.compilation import compile_statements
from grader.rubric.imported.imports import WORKER_MODULES
from grader.rubric.imported.models import COMPARISON_LIBRARIES, Outcome, RunMode
from grader.rubric.records import MissingAnswer
from grader.submission.static_analysis import find_imported_modules

MAX_REASON_LENGTH = 400
MAX_CELL_ERROR_COUNT = 3
MEMORY_CHECK = re.compile(r"shares?_memory|\.base(?= is\b)|\bowndata|OWNDATA")

# The outcome of each test, by the index of the test in its notebook.
type Outcomes = list[Outcome]
# Changes how the tests at the given indices run, and returns notes; none if it changed nothing.
type Adjustment = Callable[[SourceNotebook, list[int]], list[str]]


class Calibrator:
    """Adjusts the tests of `assignment` in place. Each trial run uses a temporary course."""

    def __init__(self, runner: ProgramRunner, limits: Limits, assignment: SourceAssignment) -> None:
        self._runner = runner
        self._limits = limits
        self._assignment = assignment
        # The errors that cells raised in the latest run.
        self._cell_errors: list[str] = []

    def calibrate(self, notebook: SourceNotebook) -> None:
        if not notebook.tests:
            return
        autotests.expand_directives(notebook, self._analyze_and_run)
        outcomes = self._analyze_and_run(notebook)
        if self._record_missing_outputs(notebook, outcomes):
            outcomes = self._run(notebook)
        adjustments: list[Adjustment] = [_share_random_state, _use_worker_helpers]
        for module in self._list_replaceable_modules(notebook):
            adjustments.append(functools.partial(_use_worker_module, module))
        for adjust in adjustments:
            outcomes = self._try_adjustment(notebook, outcomes, adjust)
        for test, outcome in zip(notebook.tests, outcomes, strict=True):
            test.allows = sorted(outcome.used_permissions)
            if not outcome.is_passed:
                test.manual_reason = test.manual_reason or self._explain(outcome)
            elif outcome.credit < 1:
                notebook.notes.append(
                    f"cell {test.source_cell_number} ends in a number, so it gives the solution "
                    f"{outcome.credit * test.points:g} of {test.points:g} points"
                )
        notebook.notes += self._cell_errors[:MAX_CELL_ERROR_COUNT]
        starter_outcomes = self._run(notebook, "grade", uses_starter=True)
        notebook.notes += (
            f"the blank starter passes the test in cell {test.source_cell_number}"
            for test, outcome in zip(notebook.tests, starter_outcomes, strict=True)
            if outcome.is_passed and outcome.credit and test.points and not test.manual_reason
        )

    def _analyze_and_run(self, notebook: SourceNotebook) -> Outcomes:
        for test in notebook.tests:
            if match := MEMORY_CHECK.search(test.source):
                test.manual_reason = f"`{match[0]}` cannot tell a view from a copy across processes"
            try:
                statements = compile_statements(test.source, "<test>", "last")
                if statements and all(each.text.startswith("get_ipython()") for each in statements):
                    test.manual_reason = "it has only shell commands or magics, which cannot fail"
                compile_statements(test.public_source or "", "<test>", "last")
            except SyntaxError as error:
                line = (error.text or "").strip()
                test.manual_reason = f"it is not plain Python ({error.msg}): {line}"
        analyze_names(notebook, self._assignment.files | self._assignment.staff_files)
        return self._run(notebook)

    def _list_replaceable_modules(self, notebook: SourceNotebook) -> list[str]:
        """List the modules that tests import, except those that can decide a verdict."""
        texts = (text for test in notebook.tests for text in (test.source, *test.setup))
        roots = {name.partition(".")[0] for text in texts for name in find_imported_modules(text)}
        for name, data in (self._assignment.files | self._assignment.staff_files).items():
            if name.endswith(".py") and re.search(rb"\bassert|AssertionError", data):
                roots -= set(name.removesuffix(".py").split("/"))
        return sorted(roots - COMPARISON_LIBRARIES - WORKER_MODULES)

    def _record_missing_outputs(self, notebook: SourceNotebook, outcomes: Outcomes) -> bool:
        """Take the expected output of an Otter test that was never run from the solution."""
        is_changed = False
        for test, outcome in zip(notebook.tests, outcomes, strict=True):
            output = outcome.output.strip()
            is_unknown = notebook.format == "otter" and test.expected_output is None
            if is_unknown and output and output not in ("False", "np.False_"):
                test.expected_output, is_changed = output, True
                notebook.notes.append(
                    f"cell {test.source_cell_number} has no saved output; the solution's is used"
                )
        if is_changed:
            update_client_tests(notebook)
        return is_changed

    def _try_adjustment(
        self,
        notebook: SourceNotebook,
        outcomes: Outcomes,
        adjust: Adjustment,
    ) -> Outcomes:
        """Adjust the failing tests, and keep the change where more tests then pass."""
        failing = [i for i, each in enumerate(outcomes) if not each.is_passed]
        trial = copy.deepcopy(notebook)
        if not failing or not adjust(trial, failing):
            return outcomes
        cell_errors = self._cell_errors
        passing = {index for index, each in enumerate(self._run(trial)) if each.is_passed}
        fixed = [index for index in failing if index in passing]
        if not fixed or len(passing) - len(fixed) < len(outcomes) - len(failing):
            self._cell_errors = cell_errors
            return outcomes
        notebook.notes += adjust(notebook, fixed)
        return self._run(notebook)

    def _explain(self, outcome: Outcome) -> str:
        reason = outcome.description
        if isinstance(outcome.failure, MissingAnswer):
            error = outcome.failure.record.response.error
            if error and error.limit:
                reason = f"the solution {describe_error(error, self._limits)}"
        if not outcome.fault:
            reason = f"the solution does not pass it. {reason}"
        return " ".join(reason.split())[:MAX_REASON_LENGTH]

    def _run(
        self, notebook: SourceNotebook, mode: RunMode = "calibrate", uses_starter: bool = False
    ) -> Outcomes:
        with self._open_course(notebook) as course:
            assignment = course.get_assignment(self._assignment.name)
            (loaded,) = list_notebooks(assignment)
            program = loaded.starter if uses_starter else get_solution(assignment, loaded)
            with run_notebook(self._runner, assignment, loaded, program, mode) as (
                results,
                session,
            ):
                errors = [error for step in session.step_results for error in step.errors]
        self._cell_errors = [
            f"cell {error.frames[0].cell if error.frames else '?'} of the imported solution "
            + describe_error(error, self._limits)
            for error in errors
        ]
        return [results[loaded.tests[q.id, t.id]] for q in notebook.questions for t in q.tests]

    @contextmanager
    def _open_course(self, notebook: SourceNotebook) -> Iterator[Course]:
        source = self._assignment
        trial = SourceAssignment(source.name, [notebook], source.files, source.staff_files)
        settings = {"title": source.name, "limits": msgspec.to_builtins(self._limits)}
        with tempfile.TemporaryDirectory() as directory:
            root = Path(directory).resolve()
            write_tree(root, {SETTINGS_PATH.as_posix(): tomli_w.dumps(settings).encode()})
            write_assignment(root, trial, has_directory=True)
            yield Course(root)


def _share_random_state(notebook: SourceNotebook, indices: list[int]) -> list[str]:
    if not any("random" in "".join([test.source, *test.setup]) for test in notebook.tests):
        return []
    notebook.shared_random_state = True
    return ["the tests draw random numbers in the worker, because their expected values need that"]


def _use_worker_module(module: str, notebook: SourceNotebook, indices: list[int]) -> list[str]:
    notebook.worker_modules.append(module)
    return [f"the tests use the worker's copy of {module}, because some fail with a trusted copy"]


def _use_worker_helpers(notebook: SourceNotebook, indices: list[int]) -> list[str]:
    notes = []
    tests: list[SourceTest] = [notebook.tests[index] for index in indices]
    for test in tests:
        if names := [name for name in test.replaceable_names if name not in test.names]:
            test.names += names
            notes.append(
                f"the test in cell {test.source_cell_number} uses the student's copy of "
                f"{', '.join(names)}, because it fails with a trusted copy"
            )
    return notes
