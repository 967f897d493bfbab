# mypy: allow-untyped-calls
"""IPython's compiler and display classes, adapted to write to an `OutputCapture`."""

import functools
import sys
from typing import Any

import numpy as np
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.pylabtools import select_figure_formats

from grader.runner.protocol.tracebacks import format_cell_name
from grader.runner.worker import media
from grader.runner.worker.drawing import RecordedObject

TEXT_TYPES = ["text/plain", "text/html", "text/markdown", "text/latex"]


class Compiler(CachingCompiler):
    filename = format_cell_name(0)

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        # A module's source is on disk; caching one statement of it would hide the rest.
        if not self.filename.startswith("<"):
            return self.filename
        return str(super().cache(transformed_code, number, raw_code))

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.filename


class Formatter(DisplayFormatter):
    parent: Any

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Any:
        """Format `obj`. If outputs are not kept, only text is needed, to find PASS lines."""
        shell = self.parent
        if type(obj) is RecordedObject:
            return {}, {}
        if media.is_media(obj):
            if shell.renderer and shell.capture.keep_outputs:
                return shell.renderer.render(obj, functools.partial(self._render, obj))
            return media.build_placeholder(type(obj).__name__)
        if shell.capture.keep_outputs:
            return super().format(obj, include, exclude)
        if type(obj) is np.ndarray and obj.dtype.kind in "biufc":
            return {}, {}
        return super().format(obj, TEXT_TYPES, exclude)

    def _render(self, obj: Any) -> Any:
        # The inline backend registers this formatter, but student code may have selected another.
        if figure_module := sys.modules.get("matplotlib.figure"):
            if not any(figure_module.Figure in each for each in self.formatters.values()):
                select_figure_formats(self.parent, {"png"})
        error_count = len(self.parent.errors)
        data, metadata = super().format(obj)
        for error in self.parent.errors[error_count:]:
            data["text/plain"] = f"This could not be rendered. {error.name}: {error.message}"
        del self.parent.errors[error_count:]
        return data, metadata


class ResultHook(DisplayHook):
    shell: Any

    def quiet(self) -> bool:
        # IPython tokenises the whole cell to see whether it ends in a semicolon.
        return ";" in self.shell.history_manager.input_hist_parsed[-1] and bool(super().quiet())

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        output = {"output_type": "execute_result", "data": format_dict, "metadata": md_dict or {}}
        self.shell.capture.add_display({**output, "execution_count": self.prompt_count})

    def finish_displayhook(self) -> None:
        self._is_active = False


class CapturingPublisher(DisplayPublisher):
    shell: Any

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        output = {"output_type": "display_data", "data": data, "metadata": metadata or {}}
        output["transient"] = options.get("transient")
        if not options.get("update"):
            self.shell.capture.add_display(output)
            return
        for existing in self.shell.capture.outputs:
            if existing.get("transient") == output["transient"]:
                existing.update(output)
        self.shell.capture.scan_text(str(data.get("text/plain", "")))

    def clear_output(self, wait: bool = False) -> None:
        self.shell.capture.outputs.clear()
