# mypy: allow-untyped-calls
"""A real IPython shell that records outputs as a kernel would send them, and never blocks."""

import ast
import os
import re
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import CodeType
from typing import Any

import IPython
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from msgspec.structs import replace
from traitlets.config import Config

from grader.limits import MB
from grader.runner.protocol.bounds import MAX_ITEM_COUNT
from grader.runner.protocol.errors import EXIT_CODES, ExecutionError
from grader.runner.protocol.messages import Step
from grader.runner.protocol.tracebacks import (
    FrameLocator,
    OutputLimitExceeded,
    format_cell_name,
    get_exhausted_limit,
)
from grader.runner.worker.display import CapturingPublisher, Compiler, Formatter, ResultHook
from grader.runner.worker.error_recovery import INSTALL_COMMAND, RecoveryPolicy, split_imports
from grader.runner.worker.media import MediaRenderer, build_placeholder
from grader.runner.worker.monitor import NETWORK_ACCESS, EnvironmentMonitor
from grader.runner.worker.output_capture import OutputCapture
from grader.runner.worker.paths import redirect_command

INSTALL_NOTE = "Nothing is installed while grading."
DOWNLOAD_COMMAND = re.compile(r"\b(wget|curl|gdown|kaggle|git\s+clone)\s")
COMMAND_ASSIGNMENT = re.compile(r"^([\w, \t]+=[ \t]*)!(.*)", re.M)
SHELL_CELL = re.compile(r"\s*%%(bash|sh|script)\b")
MAX_CACHED_STATEMENTS = 1000


class Shell(InteractiveShell):
    compile: Compiler
    capture: OutputCapture
    monitor: EnvironmentMonitor
    recovery_policy: RecoveryPolicy
    errors: list[ExecutionError]
    before_statement: Callable[[int], None]
    after_statement: Callable[[int], None]
    # The path of the script being run, or None for a notebook.
    script_path: str | None = None
    # None if figures are displayed as placeholders.
    renderer: MediaRenderer | None = None
    _last_script_step: Step | None = None
    _step: Step | None = None
    _error: BaseException | None = None
    _skipped_lines: tuple[int, ...] = ()
    _depth = 0
    # Plain Python steps are parsed and compiled once, however often they are rerun.
    _parsed_steps: dict[Step, list[ast.stmt]]
    _compiled_statements: dict[ast.stmt, CodeType]
    _outermost_nodes: list[ast.stmt]
    _compiling_node: ast.stmt | None = None

    @classmethod
    def create(cls) -> "Shell":
        config = Config()
        config.HistoryManager.enabled = False
        shell: Shell = cls.instance(
            config=config,
            compiler_class=Compiler,
            displayhook_class=ResultHook,
            display_pub_class=CapturingPublisher,
            xmode="Minimal",
        )
        shell.recovery_policy = RecoveryPolicy()
        shell.monitor = EnvironmentMonitor()
        shell.errors = []
        shell._parsed_steps, shell._compiled_statements = {}, {}
        shell.set_hook("show_in_pager", lambda *_, **__: None)
        for installer in ("pip", "conda", "mamba", "micromamba", "uv"):
            shell.register_magic_function(lambda _: print(INSTALL_NOTE), magic_name=installer)
        # A kernel loads this extension at its start.
        shell.magics_manager.register_lazy("store", "IPython.extensions.storemagic")
        return shell

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)

    def enter_script_mode(self, path: str, last_step: Step | None) -> None:
        """Run steps as the statements of the script at `path`."""
        self.script_path = self.user_ns["__file__"] = path
        self._last_script_step = last_step
        # Without the end-of-cell event, a figure stays open until `plt.show()` or `last_step`.
        vars(self.events).update(trigger=lambda *_, **__: None)

    def run_step(self, step: Step) -> tuple[ExecutionError, ...]:
        self.compile.filename = self.script_path or format_cell_name(step.cell or 0)
        self.errors = []
        if self.renderer:
            self.renderer.start_step()
        if nodes := self._parsed_steps.get(step):
            self._skipped_lines = ()
            with self.builtin_trap, self.display_trap, suppress(StopIteration):
                self.run_ast_nodes(nodes, self.compile.filename, "last_expr").send(None)
            self.events.trigger("post_execute")
        else:
            self._step, self._outermost_nodes = step, []
            source = "\n" * (step.line - 1) + step.source
            self.run_cell(source, store_history=self.script_path is None)
            nodes = self._outermost_nodes
            if step.is_plain_python and all(node in self._compiled_statements for node in nodes):
                self._parsed_steps[step] = nodes
        if step is self._last_script_step:
            self._display_open_figures()
        self.capture.end_statement()
        return tuple(self.errors[:MAX_ITEM_COUNT])

    def _display_open_figures(self) -> None:
        if helpers := sys.modules.get("matplotlib._pylab_helpers"):
            with suppress(Exception, OutputLimitExceeded):
                for _, manager in sorted(helpers.Gcf.figs.items()):
                    display(manager.canvas.figure)

    def display_figure_placeholder(self) -> None:
        self.display_pub.publish(*build_placeholder("Figure"))

    def run_detached(self, source: str) -> None:
        """Run `source` outside any job, as the fork server does, and discard its outputs."""
        self.capture = OutputCapture(FrameLocator(os.devnull), MB, keep_outputs=True)
        self.before_statement = self.after_statement = lambda _: None
        self.run_step(Step(source, 1, 1, is_plain_python=True))
        self.capture.end_step()
        self._parsed_steps.clear()
        self._compiled_statements.clear()

    def transform_cell(self, raw_cell: str) -> str:
        step, self._step = self._step, None
        if step is not None:
            self._skipped_lines = step.skipped_lines
            # Tokenising is most of IPython's cost. A single word may still be a magic: `pwd`.
            if step.is_plain_python and (
                self.script_path or not re.fullmatch(r"\s*[a-z]+( .*)?\s*", raw_cell)
            ):
                return raw_cell
        if SHELL_CELL.match(raw_cell):
            raw_cell = redirect_command(raw_cell)
            if DOWNLOAD_COMMAND.search(raw_cell):
                self.monitor.expect_missing_file(NETWORK_ACCESS)
        if IPython.version_info < (9,):
            # Colab's IPython predates the tokenizer of Python 3.12, in which `!` is an operator.
            raw_cell = COMMAND_ASSIGNMENT.sub(
                lambda match: f"{match[1]}get_ipython().getoutput({match[2]!r})", raw_cell
            )
        # IPython drops leading blank lines, which would shift every line number.
        blank = re.match(r"(?:[ \t]*\n)*", raw_cell)
        padding = "\n" * (blank[0].count("\n") if blank else 0)
        return padding + str(super().transform_cell(raw_cell))

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        return ("await" in raw_cell or "async" in raw_cell) and bool(
            super().should_run_async(raw_cell, **options)
        )

    async def run_ast_nodes(  # type: ignore[override]
        self, nodelist: list[ast.stmt], cell_name: str, interactivity: str, **options: Any
    ) -> bool:
        """Run one statement at a time, to track the current line and to recover from errors."""
        nodes = split_imports(nodelist)
        # A cell magic such as %%capture runs a cell inside the cell.
        is_outermost = not self._depth
        if is_outermost:
            self._outermost_nodes = nodes
        self._depth += 1
        try:
            for node in nodes:
                if is_outermost and node.lineno in self._skipped_lines:
                    self.recovery_policy.mark_unbound(node)
                    continue
                if is_outermost:
                    self.before_statement(node.lineno)
                is_displayed = not self.script_path and (
                    node is nodes[-1] or interactivity == "all"
                )
                self._error = None
                if node in self._compiled_statements:
                    failed = await self.run_code(self._compiled_statements[node])
                else:
                    self._compiling_node = node if is_outermost else None
                    failed = await super().run_ast_nodes(
                        [node], cell_name, interactivity if is_displayed else "none", **options
                    )
                self.capture.end_statement()
                if is_outermost:
                    self.after_statement(node.lineno)
                if failed and not (
                    self._error and self.recovery_policy.try_recover(self._error, node)
                ):
                    return True
        finally:
            self._depth -= 1
            self._error = None
        return False

    async def run_code(self, code_obj: CodeType, *arguments: Any, **options: Any) -> bool:
        node, self._compiling_node = self._compiling_node, None
        has_capacity = len(self._compiled_statements) < MAX_CACHED_STATEMENTS
        if node and has_capacity and not options.get("async_"):
            self._compiled_statements[node] = code_obj
        return bool(await super().run_code(code_obj, *arguments, **options))

    def record_error(self, error: BaseException) -> ExecutionError:
        cause = self.monitor.inspect(error)
        if limit := get_exhausted_limit(error):
            # The resource stays exhausted, so the session reruns the code without this statement.
            os._exit(EXIT_CODES[limit])
        self.capture.reset_budget()
        execution_error = replace(
            self.capture.locator.convert_exception(error), environment_cause=cause
        )
        self.errors.append(execution_error)
        return execution_error

    def try_recover(self, error: BaseException, node: ast.stmt) -> bool:
        is_recoverable = self.recovery_policy.try_recover(error, node)
        if is_recoverable:
            self.record_error(error)
        return is_recoverable

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        error = self._error = (exc_tuple or sys.exc_info())[1]
        if error is None:
            return
        execution_error = self.record_error(error)
        lines = [
            f"{frame.file or f'Cell {frame.cell}'}, line {frame.line}"
            for frame in execution_error.frames
        ]
        self.capture.add_output(
            {
                "output_type": "error",
                "ename": execution_error.name,
                "evalue": execution_error.message,
                "traceback": [*lines, f"{execution_error.name}: {execution_error.message}"],
            }
        )
        traceback.clear_frames(error.__traceback__)

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def _format_exception_for_storage(self, *_: Any, **__: Any) -> dict[str, Any]:
        # Formatting a traceback for the unused history takes longer than most notebooks.
        return {}

    def _tee(self, channel: str) -> AbstractContextManager[None]:  # type: ignore[override]
        # IPython would keep a second, unbounded copy of everything printed.
        return nullcontext()

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        return super().enable_matplotlib("inline")

    def system(self, cmd: str) -> None:
        self.user_ns["_exit_code"] = self._run_command(cmd, None).returncode

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        from IPython.utils.text import LSString, SList

        text = self._run_command(cmd, subprocess.PIPE).stdout or ""
        return SList(text.splitlines()) if split else LSString(text)

    def _run_command(self, command: str, stdout: int | None) -> subprocess.CompletedProcess[str]:
        command = self.var_expand(command, depth=2)
        if INSTALL_COMMAND.match(command):
            print(INSTALL_NOTE)
            return subprocess.CompletedProcess(command, 0)
        self.capture.end_statement()
        process = subprocess.run(
            command, shell=True, stdout=stdout, stderr=subprocess.STDOUT, errors="replace"
        )
        self.capture.end_statement()
        if DOWNLOAD_COMMAND.search(command):
            self.monitor.record_refusal(NETWORK_ACCESS)
        return process
