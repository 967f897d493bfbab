"""The definition of a codec, and type tests that import no library."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

Array = np.ndarray[Any, np.dtype[Any]]
# Every entry counts as at least this many bytes toward a size limit.
BYTES_PER_ENTRY = 8


class UnsupportedValueError(Exception):
    """The type has a codec, but this value is outside what the codec can represent."""


class Codec(Struct, frozen=True):
    """Converts one type to a tuple of simpler values, its parts, and back.

    `decode` receives untrusted parts, after each has been checked against `part_types`.
    """

    part_types: tuple[type | tuple[type, ...], ...]
    encode: Callable[[Any], tuple[Any, ...]]
    decode: Callable[..., Any]
    # Replaces `decode` in the worker, which trusts the sender and may import torch.
    decode_in_worker: Callable[..., Any] | None = None
    # For a value that is larger than its parts: the entry count, computed before decoding.
    count_entries: Callable[..., int] | None = None
    # The parts hold the user's own items, to which lenient conversion applies.
    is_container: bool = False
    # The worker's own values of this type stay in the worker.
    is_argument_only: bool = False


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Test the type of `value` without importing: an unloaded library has no instances."""
    cls = getattr(sys.modules.get(module_name), class_name, None)
    return isinstance(cls, type) and issubclass(type(value), cls)


def is_sparse(value: object) -> bool:
    return any(is_instance(value, "scipy.sparse", name) for name in ("sparray", "spmatrix"))


def is_table(value: object) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def is_symbolic(value: object) -> bool:
    return is_instance(value, "sympy", "Basic") or is_instance(value, "sympy", "MatrixBase")


def validate_shape(shape: tuple[Any, ...]) -> tuple[int, ...]:
    if len(shape) > 64 or not all(type(side) is int and 0 <= side < 2**63 for side in shape):
        raise ValueError("`shape` must be at most 64 non-negative integers")
    return shape
