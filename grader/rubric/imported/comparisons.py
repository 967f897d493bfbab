"""Comparisons that would hold in one process, between a worker's object and a trusted copy."""

from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from grader.rubric.forwarding import get_link
from grader.rubric.imported.handle import TestHandle


def _get_qualified_name(definition: Any) -> str:
    return f"{getattr(definition, '__module__', None)}:{definition.__qualname__}"


def is_same_definition(handle: TestHandle, left: Any, right: Any) -> bool:
    """Return whether one operand is a module's function, and the other is the worker's copy."""
    proxy, local = (left, right) if get_link(left) else (right, left)
    if not get_link(proxy) or type(local) not in (
        FunctionType,
        BuiltinFunctionType,
        np.ufunc,
        type(np.mean),
    ):
        return False
    try:
        counterpart = handle.call_support("resolve_name", _get_qualified_name(local))
    except (AttributeError, ImportError, ValueError):
        return False
    return counterpart is proxy


def is_instance(value: Any, classes: Any, /) -> bool:
    """Extend `isinstance` to the classes of helper modules, which the proxies do not know."""
    if isinstance(value, classes):
        return True
    candidates = classes if type(classes) is tuple else (classes,)
    names = {(cls.__module__, cls.__name__) for cls in candidates if type(cls) is type}
    mirrors = type(value).__mro__ if get_link(value) else ()
    return any((cls.__module__, cls.__name__) in names for cls in mirrors if get_link(cls))


def are_containers_equal(left: Any, right: Any) -> bool:
    if type(left) is not type(right) or type(left) not in (list, tuple, dict):
        has_array = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
        return bool(np.array_equal(left, right) if has_array else left == right)
    if type(left) is dict:
        return left.keys() == right.keys() and all(
            are_containers_equal(left[k], right[k]) for k in left
        )
    return len(left) == len(right) and all(map(are_containers_equal, left, right))
