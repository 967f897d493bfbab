"""Track the matplotlib figures that student code creates, and describe them as plain data."""

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import wrapt

# A tracked figure is never freed, so only the latest ones are kept.
MAX_FIGURE_COUNT = 32


class FigureTracker:
    """Keeps figures after they are shown or closed, and a description of each cleared one."""

    def __init__(self) -> None:
        self.program_figures: deque[Any] = deque(maxlen=MAX_FIGURE_COUNT)
        # Where new figures go. None while a call that nobody observes is running.
        self.current_figures: deque[Any] | None = self.program_figures
        self.on_program_figures_read: Callable[[], None] = lambda: None
        self._undo: ExitStack | None = ExitStack()
        wrapt.register_post_import_hook(self._install, "matplotlib.figure")

    def _install(self, module: Any) -> None:
        if self._undo is None:
            return
        initialize, clear = module.Figure.__init__, module.Figure.clear

        @functools.wraps(initialize)
        def initialize_and_track(figure: Any, *arguments: Any, **keywords: Any) -> None:
            initialize(figure, *arguments, **keywords)
            if self.current_figures is not None:
                self.current_figures.append(figure)

        @functools.wraps(clear)
        def describe_and_clear(figure: Any, *arguments: Any, **keywords: Any) -> None:
            if self.current_figures and figure in self.current_figures and figure.axes:
                with suppress(Exception):
                    description = describe_figure(figure)
                    self.current_figures.remove(figure)
                    self.current_figures.extend([description, figure])
            clear(figure, *arguments, **keywords)

        module.Figure.__init__, module.Figure.clear = initialize_and_track, describe_and_clear
        self._undo.callback(setattr, module.Figure, "__init__", initialize)
        self._undo.callback(setattr, module.Figure, "clear", clear)

    def describe_program_figures(self) -> list[dict[str, Any]]:
        self.on_program_figures_read()
        return describe_figures(self.program_figures)

    def uninstall(self) -> None:
        if self._undo is not None:
            self._undo.close()
        self._undo = None

    @contextmanager
    def isolate(self) -> Iterator[deque[Any]]:
        """Collect the figures of one call, which starts with no open figure to draw on."""
        open_figures = _get_open_figures()
        hidden, previous = dict(open_figures), self.current_figures
        open_figures.clear()
        self.current_figures = deque(maxlen=MAX_FIGURE_COUNT)
        try:
            yield self.current_figures
        finally:
            self.current_figures = previous
            if _get_open_figures():
                sys.modules["matplotlib.pyplot"].close("all")
            open_figures.update(hidden)


def _get_open_figures() -> dict[int, Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}


def describe_figures(figures: deque[Any]) -> list[dict[str, Any]]:
    described = (item if isinstance(item, dict) else describe_figure(item) for item in figures)
    return [figure for figure in described if figure["has_data"]]


def describe_figure(figure: Any) -> dict[str, Any]:
    axes = [_describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    legend = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
    has_data = any(axes.has_data() for axes in figure.axes)
    return {"title": figure.get_suptitle(), "axes": axes, "legend": legend, "has_data": has_data}


def _describe_points(artist: Any, points: Any, **style: str) -> dict[str, Any]:
    x, y = np.array(np.ma.filled(points, np.nan), dtype=float).reshape(-1, 2).T
    # matplotlib names an unlabelled artist "_child0", and leaves such names out of a legend.
    label = str(artist.get_label() or "")
    return {"x": x, "y": y, "label": "" if label.startswith("_") else label, **style}


def _describe_axes(axes: Any) -> dict[str, Any]:
    matplotlib = sys.modules["matplotlib"]
    legend = axes.get_legend()
    return {
        "title": axes.get_title() or axes.get_title("left") or axes.get_title("right"),
        "xlabel": axes.get_xlabel(),
        "ylabel": axes.get_ylabel(),
        "xscale": axes.get_xscale(),
        "yscale": axes.get_yscale(),
        "xlim": tuple(map(float, axes.get_xlim())),
        "ylim": tuple(map(float, axes.get_ylim())),
        "legend": [text.get_text() for text in legend.get_texts()] if legend else [],
        "lines": [
            _describe_points(
                line,
                line.get_xydata(),
                linestyle=str(line.get_linestyle()),
                marker=str(line.get_marker()),
            )
            for line in axes.get_lines()
        ],
        "scatters": [
            _describe_points(collection, collection.get_offsets())
            for collection in axes.collections
            if isinstance(collection, matplotlib.collections.PathCollection)
        ],
        "bars": [
            _describe_points(bars, [_get_bar_tip(bar, bars.orientation) for bar in bars])
            for bars in axes.containers
            if isinstance(bars, matplotlib.container.BarContainer)
        ],
        "images": [np.array(image.get_array()) for image in axes.get_images()],
    }


def _get_bar_tip(bar: Any, orientation: str) -> tuple[float, float]:
    x, y = bar.get_center()
    return (bar.get_width(), y) if orientation == "horizontal" else (x, bar.get_height())
