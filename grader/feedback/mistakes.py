"""Evaluate a listed mistake, and compare its output with another."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from grader.rubric import Failure, Work
from grader.rubric.callbacks import load_arguments
from grader.rubric.comparison import is_same_value
from grader.rubric.errors import UnavailableError
from grader.rubric.exercise import Mistake
from grader.rubric.handle import CallRecord
from grader.runner.protocol import serialization
from grader.runner.protocol.codecs import Array
from grader.runner.protocol.errors import ExecutionError, ProtocolError
from grader.runner.protocol.requests import ReadRequest, Response

MATCH_TOLERANCE = 1e-12
# How many of a check's calls are compared between the student's function and a mistake.
MAX_PROBE_COUNT = 24
# A larger output matches no listed mistake, and is not requested again.
MAX_PROBE_BYTES = 4 << 20
# How many numbers must agree before a coincidence is ruled out.
MIN_ENTRY_COUNT = 4
# Python loops, NumPy and torch each raise a different one of these for incompatible shapes.
SHAPE_ERRORS = frozenset({"IndexError", "ValueError", "RuntimeError"})


@dataclass(frozen=True, eq=False)
class Output:
    """A deserialized response: a value, the name of an exception, or neither if it is unknown."""

    value: Any = None
    has_value: bool = False
    error_name: str = ""

    @classmethod
    def from_response(cls, response: Response) -> Self:
        if response.error:
            is_exception = not response.error.limit and response.error.name != "died"
            return cls(error_name=response.error.name if is_exception else "")
        if response.value is None:
            return cls()
        try:
            return cls(serialization.deserialize(response.value, MAX_PROBE_BYTES), has_value=True)
        except ProtocolError:
            return cls()

    @property
    def is_known(self) -> bool:
        return self.has_value or bool(self.error_name)

    @cached_property
    def entries(self) -> Array:
        """The numbers in the value as a vector, which is empty for any other kind of value."""
        return _flatten(self.value)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of a nonempty array or nested list of numbers, and () for any other value."""
        is_array = isinstance(self.value, (list, np.ndarray)) and self.entries.size
        return np.shape(self.value) if is_array else ()

    @property
    def is_empty(self) -> bool:
        return isinstance(self.value, (list, np.ndarray)) and not self.entries.size

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether unrelated code is unlikely to give this value, unlike 3, 1.5 or zeros."""
        finite = np.abs(self.entries[np.isfinite(self.entries)])
        return bool((finite * 12 % 1).any())

    def identifies_mistake(self, expected: "Output") -> bool:
        """Return whether this wrong output is distinctive, and is not just a fragment."""
        min_count = min(MIN_ENTRY_COUNT, expected.entries.size)
        return self.is_distinctive and self.entries.size >= min_count

    def equals(self, other: "Output", tolerance: float = MATCH_TOLERANCE) -> bool:
        """Compare values within a relative `tolerance`, or exceptions by kind."""
        if self.error_name and other.error_name:
            names = {self.error_name, other.error_name}
            return len(names) == 1 or names <= SHAPE_ERRORS
        if not (self.has_value and other.has_value):
            return False
        # `is_same_value` would take a matrix of one row for its transpose.
        if min(len(self.shape), len(other.shape)) > 1 and self.shape[-2:] != other.shape[-2:]:
            return False
        return is_same_value(self.value, other.value, tolerance)


def _flatten(value: Any) -> Array:
    if isinstance(value, tuple) and value:
        return np.concatenate([_flatten(item) for item in value])
    if isinstance(value, (int, float, complex, list, np.ndarray, np.generic)):
        try:
            array = np.ravel(value)
        except ValueError:
            return np.empty(0)
        if array.dtype.kind in "biufc":
            return array.astype(np.result_type(array, np.float64), copy=False)
    return np.empty(0)


def is_same_response(first: Response, second: Response) -> bool:
    return Output.from_response(first).equals(Output.from_response(second))


def call_mistake(
    mistake: Mistake, handles: dict[str, Work], arguments: Any, keywords: dict[str, Any]
) -> Any:
    selected_handles = (handles[name] for name in mistake.handles)
    return mistake.function(*selected_handles, *arguments, **keywords, **mistake.options)


def evaluate_mistake(
    mistake: Mistake, record: CallRecord, student: Work, reference: Work
) -> Response:
    """Return the response of `mistake` to the request of `record`; it is empty if unknown."""
    request = record.request
    arguments, keywords = ((), {}) if isinstance(request, ReadRequest) else load_arguments(request)
    try:
        with np.errstate(all="ignore"):
            handles = {"student": student, "reference": reference}
            value = call_mistake(mistake, handles, arguments, keywords)
    except (Failure, UnavailableError):
        return Response()
    except Exception as error:
        return Response(error=ExecutionError(type(error).__name__, str(error)[:200]))
    return value if isinstance(value, Response) else Response(serialization.serialize(value))
