"""Display figures, images and sounds, either as placeholders or rendered in a separate process."""

import functools
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython.display import display

from grader.runner.protocol.media import PLACEHOLDER_MIME_TYPE
from grader.runner.worker.adapters import register_adapter

MEDIA_CLASSES = {
    "matplotlib.figure": ("Figure",),
    "IPython.core.display": ("Image", "Video"),
    "IPython.lib.display": ("Audio",),
    "PIL.Image": ("Image",),
}

# An output's data and metadata.
Bundle = tuple[dict[str, Any], dict[str, Any]]


def is_media(value: object) -> bool:
    # `type` does not trigger the `__class__` of a proxy or a mock.
    return any(
        issubclass(type(value), getattr(sys.modules.get(module), name, ()))
        for module, names in MEDIA_CLASSES.items()
        for name in names
    )


def build_placeholder(class_name: str) -> Bundle:
    return {"text/plain": f"<{class_name}>", PLACEHOLDER_MIME_TYPE: ""}, {}


class SavedFigures:
    """Display each figure that is saved to a file, and then discarded without being displayed."""

    def __init__(self) -> None:
        self.undisplayed: list[Any] = []
        register_adapter(self._wrap_figure, "matplotlib.figure")
        register_adapter(self._wrap_pyplot, "matplotlib.pyplot")

    def discard(self, value: object) -> None:
        self.undisplayed = [figure for figure in self.undisplayed if figure is not value]

    def _wrap_figure(self, module: Any) -> None:
        save, clear = module.Figure.savefig, module.Figure.clear

        @functools.wraps(save)
        def save_and_track(figure: Any, fname: Any, **options: Any) -> None:
            save(figure, fname, **options)
            # An animation saves each of its frames to a buffer.
            if isinstance(fname, str | os.PathLike):
                self.discard(figure)
                self.undisplayed.append(figure)
                self._display_closed()

        @functools.wraps(clear)
        def display_and_clear(figure: Any, *arguments: Any, **options: Any) -> None:
            if figure in self.undisplayed:
                self._display(figure)
            clear(figure, *arguments, **options)

        module.Figure.savefig, module.Figure.clear = save_and_track, display_and_clear

    def _wrap_pyplot(self, pyplot: Any) -> None:
        close = pyplot.close

        @functools.wraps(close)
        def close_and_display(*arguments: Any, **options: Any) -> None:
            close(*arguments, **options)
            self._display_closed()

        pyplot.close = close_and_display

    def _display_closed(self) -> None:
        managers = sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers()
        for figure in self.undisplayed:
            if figure.canvas.manager not in managers:
                self._display(figure)

    def _display(self, figure: Any) -> None:
        self.discard(figure)
        display(figure)


class MediaRenderer:
    """Render in a forked process, so that rendering cannot change a score.

    Drawing a figure changes its layout, can raise or crash, and can take arbitrarily long.
    """

    def __init__(self, seconds_per_step: float) -> None:
        self._seconds_per_step = seconds_per_step
        self._saved_figures = SavedFigures()
        self.start_step()

    def start_step(self) -> None:
        self._remaining_seconds = self._seconds_per_step

    def render(self, value: object, format_value: Callable[[], Bundle]) -> Bundle:
        self._saved_figures.discard(value)
        if sys.platform != "linux":
            return format_value()
        bundle: Bundle = {"text/plain": f"<{type(value).__name__} that could not be rendered>"}, {}
        if self._remaining_seconds > 0:
            start_time = time.monotonic()
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                bundle = self._run_in_child(format_value)
            self._remaining_seconds -= time.monotonic() - start_time
        return bundle

    def _run_in_child(self, format_value: Callable[[], Bundle]) -> Any:
        read_descriptor, write_descriptor = os.pipe()
        with (
            os.fdopen(read_descriptor, "rb") as reader,
            os.fdopen(write_descriptor, "wb") as writer,
        ):
            if not (pid := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.setitimer(signal.ITIMER_REAL, self._remaining_seconds)
                    pickle.dump(format_value(), writer)
                    writer.flush()
                finally:
                    os._exit(0)
            writer.close()
            content = reader.read()
        os.waitpid(pid, 0)
        return pickle.loads(content)
