"""Run a notebook's imported tests against one submission."""

import ast
import builtins
import inspect
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from grader.errors import CourseError, GraderError
from grader.limits import MB, Limits
from grader.rubric.errors import Failure
from grader.rubric.forwarding import get_link
from grader.rubric.handle import AnswerSource
from grader.rubric.imported import messages
from grader.rubric.imported.audit import AuditPolicy
from grader.rubric.imported.compilation import (
    HOOKS_NAME,
    DisplayMode,
    Statement,
    compile_statements,
)
from grader.rubric.imported.file_exchange import FileExchange
from grader.rubric.imported.frameworks import forward_warnings
from grader.rubric.imported.handle import TestHandle
from grader.rubric.imported.hooks import Hooks
from grader.rubric.imported.imports import MissingLibraryError, TestImporter
from grader.rubric.imported.isolation import Execution, TestEnvironment, TestTimeout
from grader.rubric.imported.models import ImportedTest, Outcome, RunMode
from grader.rubric.imported.names import find_global_reads, find_words
from grader.rubric.imported.namespace import TestNamespace
from grader.rubric.imported.output import compute_credit, is_expected_output
from grader.rubric.imported.preparation import GENERATED, build_support_source
from grader.rubric.imported.suite import TestSuite
from grader.rubric.records import MissingAnswer, get_missing_answer
from grader.submission.program import Program

# After one timeout, the submission's later tests get this fraction of the limit.
REDUCED_TIMEOUT_FACTOR = 0.1
MIN_TIMEOUT_SECONDS = 2.0


def run_tests(
    suite: TestSuite,
    source: AnswerSource,
    limits: Limits,
    program: Program | None = None,
    positions: Mapping[str, int] | None = None,
    run_until: Callable[[int], object] | None = None,
    mode: RunMode = "grade",
    label: str | None = None,
) -> dict[ImportedTest, Outcome]:
    """Run each test after `positions[test.label]` steps of `program`, or else after all of them.

    Without `program`, the tests see the final state and use the current working directory.
    With `label`, only its tests and those that they depend on run.
    """
    step_count = len(program.cells) if program else 0
    steps = {test: (positions or {}).get(test.label, step_count) for test in suite.tests}
    outcomes: dict[ImportedTest, Outcome] = {}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        closing(
            _TestRun(suite, source, limits, program, Path(directory), mode == "calibrate")
        ) as run,
    ):
        if run_until:
            run_until(1)
        run.prepare_worker()
        started: set[ImportedTest] = set()
        selected = [test for test in suite.tests if label in (None, test.label)]
        for test in sorted(selected, key=steps.__getitem__):
            if run_until:
                run_until(steps[test])
            # A test whose cell was deleted or moved runs later, but this one may need its names.
            for earlier in suite.tests[: suite.tests.index(test)]:
                if earlier not in started and run.depends_on(test, earlier):
                    started.add(earlier)
                    run.run_test(earlier)
            started.add(test)
            outcome = outcomes[test] = run.run_test(test)
            if mode == "screen" and not test.manual and not outcome.is_passed:
                break
    return outcomes


class _TestRun:
    def __init__(
        self,
        suite: TestSuite,
        source: AnswerSource,
        limits: Limits,
        program: Program | None,
        directory: Path,
        is_calibration: bool,
    ) -> None:
        self._suite = suite
        self._is_calibration = is_calibration
        self._timeout_seconds = max(limits.cell_seconds, MIN_TIMEOUT_SECONDS)
        self._has_timed_out = False
        self._setup_count = 0
        cells = [cell for cell in program.cells if cell.number != GENERATED] if program else []
        self._student_words = find_words("\n".join(cell.source for cell in cells))
        function_globals = {name for c in cells for name in find_global_reads(c.source)[1]}
        self._handle = handle = TestHandle(source, limits.answer_mb * MB)
        policy = AuditPolicy(directory if program else Path.cwd(), suite.private_directories)
        self._environment = TestEnvironment(
            policy.directory if program else None, policy, suite.uses_random
        )
        self._namespace = TestNamespace(handle, function_globals, suite.format == "nbgrader")
        self._hooks = Hooks(handle, self._namespace, suite.shared_random_state)
        self._hooks.scripts = suite.helper_sources
        self._files = program and FileExchange(
            handle, policy, suite.course_files, suite.staff_files
        )
        if suite.checks_warnings:
            forward_warnings(handle)
        importer = TestImporter(handle, self._environment, suite.helper_files)
        importer.worker_modules |= suite.worker_modules
        overrides: dict[str, Any] = {"__import__": importer, "display": lambda *_, **__: None}
        overrides["get_ipython"] = lambda: handle.get_worker_attribute("IPython", "get_ipython")()
        self._namespace.builtins.update(overrides)
        self._namespace[HOOKS_NAME] = self._hooks
        importer.helper_globals = {
            HOOKS_NAME: self._hooks,
            "__builtins__": vars(builtins) | overrides,
        }
        handle.stdout = _CurrentStdout()  # type: ignore[assignment]

    def close(self) -> None:
        self._hooks.regex_guard.close()

    def prepare_worker(self) -> None:
        source = build_support_source()

        def prepare() -> None:
            if self._files:
                self._files.send_staff_files(self._suite.starter_text)
            else:
                self._handle.get_worker_attribute("builtins", "exec")(source, {})

        # If the worker has failed, each test reports that.
        with suppress(Failure, TestTimeout):
            Execution(self._environment, self._timeout_seconds).run(prepare)

    def depends_on(self, test: ImportedTest, earlier: ImportedTest) -> bool:
        with suppress(SyntaxError):
            bound = {name for s in self._compile(earlier) for name in s.bound_names} - test.names
            for statement in self._compile(test) if self._suite.format == "nbgrader" else ():
                if bound & statement.read_names:
                    return True
                bound -= statement.bound_names
        return False

    def _compile(self, test: ImportedTest) -> tuple[Statement, ...]:
        display: DisplayMode = "all" if self._suite.format == "otter" else "last"
        statements = compile_statements(test.source, _get_filename(test), display)
        if self._suite.format == "otter-functions":
            return statements[:1]
        return statements

    def run_test(self, test: ImportedTest) -> Outcome:
        outcome = Outcome(is_secret=test.is_hidden, is_visible_part_unfinished=True)
        timeout_seconds = self._timeout_seconds
        if self._has_timed_out:
            timeout_seconds = max(REDUCED_TIMEOUT_FACTOR * timeout_seconds, MIN_TIMEOUT_SECONDS)
        self._handle.begin_test(None if self._is_calibration else test.allows)
        try:
            Execution(self._environment, timeout_seconds).run(lambda: self._judge(test, outcome))
        except TestTimeout:
            self._has_timed_out = True
            message = "The test ran out of time with your values."
            return Outcome(Failure(message, status="limit"), message, test.is_hidden, True)
        except GraderError:
            raise
        except Exception as error:
            return Outcome(description=repr(error), fault=error)
        outcome.used_permissions, outcome.calls = self._handle.used_permissions, self._handle.calls
        if outcome.failure and (denied := sorted(self._handle.denied_permissions)):
            outcome.description += f"\n`allows` does not list {', '.join(map(repr, denied))}."
        return outcome

    def _judge(self, test: ImportedTest, outcome: Outcome) -> None:
        """Run `test` in the current thread, and fill in `outcome`."""
        statements = self._compile(test)
        error: BaseException | None = None
        try:
            self._execute(test, statements, outcome)
        except TestTimeout:
            raise
        except BaseException as caught:
            error = caught
        error = self._handle.fatal_error or error
        if isinstance(error, GraderError):
            raise error
        if isinstance(error, MissingLibraryError):
            outcome.description = str(error)
            outcome.fault = CourseError(f"the test {test.label} cannot run: {error}")
        elif error:
            outcome.description = messages.describe_exception(
                error, _get_filename(test), test.source
            )
            outcome.failure = self._convert_error(error, outcome.description)
        with suppress(Exception):
            self._namespace.end_test(self._student_words)
            if self._files:
                self._files.send_changes()

    def _convert_error(self, error: BaseException, description: str) -> Failure:
        missing = error if isinstance(error, MissingAnswer) else get_missing_answer(error)
        if isinstance(error, NameError):
            missing = missing or self._namespace.undefined.get(error.name or "")
        if missing:
            # A traceback would keep the frames of the whole run alive.
            return MissingAnswer(missing.record)
        return Failure(description)

    def _execute(
        self, test: ImportedTest, statements: Sequence[Statement], outcome: Outcome
    ) -> None:
        namespace, stdout = self._namespace, self._environment.stdout
        self._prepare(test)
        displayed: list[Any] = []
        self._hooks.display_value = (
            _print_repr if self._suite.format == "otter" else displayed.append
        )
        for index, statement in enumerate(statements):
            is_hidden = test.is_hidden or statement.is_hidden
            outcome.is_secret = is_hidden or bool(namespace.hidden_names & statement.read_names)
            outcome.is_visible_part_unfinished = not all(s.is_hidden for s in statements[index:])
            namespace.begin_statement(statement, is_hidden)
            if not outcome.is_secret and _extends_student_class(statement, namespace):
                namespace.define_in_worker(statement)
            else:
                exec(statement.code, namespace)
            if self._handle.fatal_error:
                return
            namespace.end_statement(statement, is_hidden)
        if self._suite.format == "otter-functions":
            _call_test_function(statements, namespace)
        outcome.output = stdout.take_text()
        if self._suite.format == "otter" and not is_expected_output(test.output, outcome.output):
            last_line = statements[-1].line if statements else 1
            raise Failure(
                f"This test failed: {messages.quote_statement(test.source, last_line)}\n"
                f"Expected: {messages.shorten(test.output.strip(), 500) or 'no output'}\n"
                f"Got: {messages.shorten(outcome.output.strip(), 500) or 'no output'}"
            )
        if self._suite.format == "nbgrader":
            if error_text := self._environment.stderr.take_text().strip():
                outcome.is_secret = test.is_hidden or any(s.is_hidden for s in statements)
                raise Failure(f"The test reported: {error_text}")
            outcome.credit = compute_credit(displayed[-1] if displayed else None, test.points)

    def _prepare(self, test: ImportedTest) -> None:
        self._namespace.begin_test(test)
        self._hooks.test_source = test.source + test.setup
        if files := self._files:
            files.is_enabled = test in self._suite.file_tests
            files.send_changes()
            files.receive_changes()
        count = self._suite.tests.index(test) + 1
        # A test that runs out of order needs the definitions that were current at its position.
        start = self._setup_count if self._setup_count < count else 0
        for earlier in self._suite.tests[start:count]:
            self._run_setup(earlier.setup)
        self._setup_count = count
        self._environment.stdout.take_text()
        self._environment.stderr.take_text()

    def _run_setup(self, source: str) -> None:
        namespace = self._namespace
        for statement in compile_statements(source, "<setup>", "none"):
            for name in statement.bound_names:
                namespace.forget(name)
                namespace.setup_errors.pop(name, None)
            try:
                exec(statement.code, namespace, namespace.trusted)
            except Exception as error:
                if not statement.bound_names and isinstance(error, MissingLibraryError):
                    raise
                namespace.setup_errors |= dict.fromkeys(statement.bound_names, error)


class _CurrentStdout:
    """Write to whatever stream the test has installed."""

    def write(self, text: str) -> None:
        print(text, end="")


def _get_filename(test: ImportedTest) -> str:
    return f"<test {test.label} {test.id}>"


def _print_repr(value: Any) -> None:
    if value is not None:
        print(repr(value))


def _extends_student_class(statement: Statement, namespace: TestNamespace) -> bool:
    """Return whether `statement` subclasses a worker's class, and contains no verdict."""
    header = re.match(r"class \w+\((\w+)", statement.text)
    if not header or "assert" in statement.text:
        return False
    return get_link(namespace.get(header[1])) is not None


def _call_test_function(statements: Sequence[Statement], namespace: TestNamespace) -> None:
    """Call an exception-based Otter test with the globals that its parameters name."""
    definition = ast.parse(statements[0].text).body[0] if statements else None
    if not isinstance(definition, ast.FunctionDef):
        raise TypeError("an exception-based test must start with a function definition")
    function = namespace.pop(definition.name)
    names = inspect.signature(function).parameters
    function(**{name: namespace if name == "env" else namespace.get(name) for name in names})
