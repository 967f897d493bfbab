"""Record a cell's pyplot calls instead of building its figures, which takes most of a cell's time.

All other code of the cell runs as usual. As soon as anything needs a real figure, the worker
reports it and exits, and the submission is graded again with that cell drawing.
"""

import hashlib
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from grader.runner.protocol.codecs.base import is_instance, is_table

REPLACED_FUNCTIONS = ("figure", "gcf", "subplot", "show", "close")
# These write files or return data. pyplot itself calls the two private methods.
UNRECORDED_PREFIXES = ("_", "get_", "canvas", "savefig", "show", "number")
RECORDED_PRIVATE_METHODS = ("_sci", "_gci")
OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
SPECIAL_METHODS = """
    abs bool complex contains delattr delitem dir enter eq float format ge gt hash index int invert
    iter le len lt ne neg next pos repr reversed round setattr setitem str
"""
# Arrays that agree in this many parts of their largest entry have the same digest.
QUANTIZATION_STEPS = 99_991


class RecordedObject:
    """Stands for a figure, or for anything that is obtained from one."""

    def __init__(self, recording: "Recording", path: str) -> None:
        object.__setattr__(self, "state", (recording, path))

    def __getattribute__(self, name: str) -> Any:
        recording, path = _get_state(self)
        if name.startswith(UNRECORDED_PREFIXES) and name not in RECORDED_PRIVATE_METHODS:
            recording.abort()
        return recording.create_object(f"{path}.{name}")

    def __getitem__(self, key: Any) -> Any:
        recording, path = _get_state(self)
        return recording.record_call(f"{path}[]", (key,), {})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        recording, path = _get_state(self)
        return recording.record_call(path, arguments, keywords)


def _get_state(value: RecordedObject) -> tuple["Recording", str]:
    return object.__getattribute__(value, "state")  # type: ignore[no-any-return]


def _abort_recording(value: RecordedObject, *_: Any) -> NoReturn:
    _get_state(value)[0].abort()


for _name in (*SPECIAL_METHODS.split(), *OPERATORS.split(), *(f"r{o}" for o in OPERATORS.split())):
    setattr(RecordedObject, f"__{_name}__", _abort_recording)


class Recording:
    """The pyplot calls of one cell. `abort` is called when a real figure is needed."""

    def __init__(
        self, abort: Callable[[], NoReturn], display_figure: Callable[[], None], needs_digest: bool
    ) -> None:
        self._needs_digest = needs_digest
        self.abort = abort
        self._display_figure = display_figure
        self._is_active = False
        self._call_count = 0
        self._hash = hashlib.blake2b(digest_size=16)
        self._open_figures: list[RecordedObject] = []

    @property
    def digest(self) -> bytes:
        """Identifies the calls, their arguments and the settings. Empty if nothing was recorded."""
        return self._hash.digest() if self._call_count else b""

    @contextmanager
    def replace_pyplot(self) -> Iterator[None]:
        """Record within the block, unless a real figure could outlive it."""
        pyplot: Any = sys.modules.get("matplotlib.pyplot")
        if not pyplot or not _closes_figures_after_cell(pyplot):
            yield
            return
        originals = {name: getattr(pyplot, name) for name in REPLACED_FUNCTIONS}
        replacements = {name: getattr(self, f"_replace_{name}") for name in REPLACED_FUNCTIONS}
        vars(pyplot).update(replacements)
        self._is_active = True
        try:
            yield
            self._replace_show()
            if any(getattr(pyplot, name) != each for name, each in replacements.items()):
                self.abort()
            if self._needs_digest:
                # Each of these settings can decide whether a real call raises.
                error_filters = [each for each in warnings.filters if each[0] == "error"]
                settings = dict.values(pyplot.rcParams), error_filters, np.geterr()
                self._hash.update(ascii(settings).encode())
        finally:
            self._is_active = False
            vars(pyplot).update(originals)

    def _require_no_real_figure(self) -> None:
        # Code can bind a replaced function, or its replacement, to a name of its own.
        if not self._is_active or sys.modules["matplotlib.pyplot"].get_fignums():
            self.abort()

    def create_object(self, path: str) -> RecordedObject:
        self._require_no_real_figure()
        return RecordedObject(self, path)

    def record_call(self, path: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._needs_digest:
            self._update_hash((path, arguments, keywords))
        self._call_count += 1
        if not path.endswith(".subplots"):
            return self.create_object(str(self._call_count))
        shape = (
            *arguments,
            *[keywords.get(key, 1) for key in ("nrows", "ncols")][len(arguments) :],
        )
        grid = np.empty(shape, object)
        for index in np.ndindex(shape):
            grid[index] = self.create_object(f"{self._call_count}{index}")
        return grid.squeeze()[()] if keywords.get("squeeze", True) else grid

    def _update_hash(self, value: Any) -> None:
        cls = type(value)
        self._hash.update(f"\0{cls.__name__}\0".encode())
        if cls is RecordedObject:
            recording, path = _get_state(value)
            if recording is not self:
                recording.abort()
            self._update_hash(path)
        elif value is None or cls in (bool, int, str, range):
            self._hash.update(ascii(value).encode())
        elif cls is float:
            self._hash.update(f"{value:.6g}".encode())
        elif cls in (list, tuple, dict):
            for item in (len(value), *(value.items() if cls is dict else value)):
                self._update_hash(item)
        elif cls in (np.ndarray, np.ma.MaskedArray) or issubclass(cls, np.generic):
            self._update_hash_with_array(value)
        elif is_table(value):
            self._update_hash([value.to_numpy(), *(axis.to_numpy() for axis in value.axes)])
        elif is_instance(value, "matplotlib.patches", "Patch"):
            self._update_hash(str(value))
        elif is_instance(value, "matplotlib.colors", "Colormap"):
            self._update_hash(value.name)
        else:
            self.abort()

    def _update_hash_with_array(self, array: Any) -> None:
        self._hash.update(f"{array.dtype.str}{array.shape}".encode())
        self._hash.update(np.asarray(np.ma.getmask(array)).tobytes())
        data = np.asarray(array)
        if data.dtype.kind not in "biuf":
            self._update_hash(data.tolist())
            return
        scale = float(np.abs(data).max(initial=0))
        if data.dtype.kind == "f" and 0 < scale < math.inf:
            self._update_hash(scale)
            # Adding zero turns -0.0 into 0.0.
            data = np.rint(data.astype(float) / scale * QUANTIZATION_STEPS) + 0.0
        self._hash.update(data.tobytes())

    def _replace_figure(self, num: Any = None, **options: Any) -> RecordedObject:
        if num is not None and self._open_figures:
            self.abort()
        self._open_figures.append(self.record_call("figure", (num,), options))
        return self._open_figures[-1]

    def _replace_gcf(self) -> RecordedObject:
        return self._open_figures[-1] if self._open_figures else self._replace_figure()

    def _replace_subplot(self, *arguments: Any, **options: Any) -> Any:
        return self._replace_gcf().subplot(*arguments, **options)

    def _replace_show(self, *, block: Any = None) -> None:
        self._require_no_real_figure()
        for _ in self._open_figures:
            self._display_figure()
        self._open_figures.clear()

    def _replace_close(self, fig: Any = None) -> None:
        self._require_no_real_figure()
        if self._open_figures or fig is not None:
            self.abort()


def _closes_figures_after_cell(pyplot: Any) -> bool:
    """Return whether pyplot is unmodified, has no open figure, and displays figures inline."""
    backend = sys.modules.get("matplotlib_inline.backend_inline")
    functions = (getattr(pyplot, name, None) for name in REPLACED_FUNCTIONS)
    return bool(
        backend
        and all(getattr(each, "__module__", "") == pyplot.__name__ for each in functions)
        and "inline" in pyplot.get_backend()
        and backend.InlineBackend.instance().close_figures
        and pyplot.isinteractive()
        and not pyplot.get_fignums()
    )
