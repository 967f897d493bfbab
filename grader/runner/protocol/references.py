"""References to objects that stay in the process that owns them, and their classes."""

import functools
import operator
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, cast

from msgspec import Meta, Struct

from grader.runner.protocol.bounds import MAX_ITEM_COUNT, MAX_TEXT_LENGTH, Index, Text

Names = Annotated[tuple[Text, ...], Meta(max_length=MAX_ITEM_COUNT)]

BINARY_OPERATORS = (
    "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and",
    "or", "xor",
)  # fmt: skip
COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_PLAIN_OPERATORS = (
    *COMPARISONS, "__neg__", "__pos__", "__abs__", "__invert__", "__index__", "__getitem__",
    "__setitem__", "__delitem__", "__contains__",
)  # fmt: skip


def _reflect(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda right, left: apply(left, right)


def _call_method(name: str) -> Callable[..., Any]:
    return lambda target, *arguments: getattr(type(target), name)(target, *arguments)


# Each special method that a proxy forwards, and how its owner applies it, with Python's fallbacks.
SPECIAL_METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _PLAIN_OPERATORS},
    **{f"__{name}__": getattr(operator, f"__{name}__") for name in BINARY_OPERATORS},
    **{f"__i{name}__": getattr(operator, f"__i{name}__") for name in BINARY_OPERATORS},
    **{f"__r{name}__": _reflect(getattr(operator, f"__{name}__")) for name in BINARY_OPERATORS},
    **{
        f"__{function.__name__}__": function
        for function in (
            len, iter, next, reversed, bool, int, float, complex, hash, round, divmod, str, repr,
            format, dir, setattr, delattr,
        )
    },
    **{name: _call_method(name) for name in ("__enter__", "__exit__", "__floor__", "__ceil__")},
    "__fspath__": _call_method("__fspath__"),
    "__call__": operator.call,
}  # fmt: skip
# Exception classes of these packages are the same class in both processes. Others are mirrored, so
# that submitted code cannot raise one that means something to the grader or to a test framework.
SHARED_EXCEPTION_PACKAGES = frozenset({
    "builtins", "decimal", "io", "json", "numpy", "pandas", "queue", "re", "scipy", "sqlite3",
    "statistics", "dataclasses", "sympy", "sklearn", "torch",
})  # fmt: skip


# Built-in classes that the module `builtins` has no name for.
_UNNAMED_BUILTINS = {
    cls.__name__: cls
    for cls in (*vars(types).values(), *map(type, ({}.keys(), {}.values(), {}.items())))
    if isinstance(cls, type) and cls.__module__ == "builtins"
}


class ClassDescription(Struct, frozen=True, array_like=True):
    """A class of the sender. `bases` omits `object`, and `special_methods` inherited ones."""

    module: Text
    name: Text
    bases: "tuple[ClassDescription, ...]" = ()
    special_methods: Names = ()
    object_id: Index = 0


class ObjectReference(Struct, frozen=True, tag="o", array_like=True):
    """An object without a codec. If it is a class, `cls` describes the object itself."""

    object_id: Index
    cls: ClassDescription
    is_class: bool = False
    # The receiver owns the object, and gets it back.
    is_returned: bool = False
    # For a callback: its name, then the names of its parameters if they are all required.
    signature: Names = ()


class RemoteObject:
    """The base class of proxies, which are always serialized as references."""

    __slots__ = ()


class ObjectTable:
    """The objects that the other process may refer to, numbered in order of first appearance."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._ids: dict[int, int] = {}

    def add(self, value: Any) -> int:
        object_id = self._ids.setdefault(id(value), len(self.objects))
        if object_id == len(self.objects):
            self.objects.append(value)
        return object_id


def sanitize_text(text: object, max_length: int = MAX_TEXT_LENGTH) -> str:
    return str(text)[:max_length].encode(errors="replace").decode()


def describe_class(cls: type, table: ObjectTable | None = None) -> ClassDescription:
    """Describe `cls`. Without a `table` to add it to, give only its name and bases."""
    return ClassDescription(
        sanitize_text(cls.__module__),
        sanitize_text(cls.__name__),
        tuple(describe_class(base, table) for base in cls.__bases__ if base is not object),
        tuple(name for name in vars(cls) if name in SPECIAL_METHODS) if table else (),
        table.add(cls) if table else 0,
    )


def find_loaded_class(description: ClassDescription) -> type | None:
    """Return the class of that module and name, if this process has already imported it."""
    if description.module == "builtins" and description.name in _UNNAMED_BUILTINS:
        return _UNNAMED_BUILTINS[description.name]
    module = sys.modules.get(description.module) if description.module != "__main__" else None
    cls = getattr(module, "__dict__", {}).get(description.name)
    return cls if issubclass(type(cls), type) else None


def get_exception_class(description: ClassDescription) -> type[Exception] | None:
    """Return the local class for a remote one, or None if that is not an `Exception`."""
    if description.module.partition(".")[0] in SHARED_EXCEPTION_PACKAGES:
        if cls := find_loaded_class(description):
            return cls if issubclass(cls, Exception) else None
    bases: Any = tuple(dict.fromkeys(filter(None, map(get_exception_class, description.bases))))
    return _create_mirror(description.module, description.name, bases) if bases else None


@functools.lru_cache(maxsize=1024)
def _create_mirror(module: str, name: str, bases: Any) -> type[Exception]:
    try:
        return type(name, bases, {"__module__": module})
    except (TypeError, ValueError):
        return cast(type[Exception], bases[0])


def create_exception(cls: type[Exception], message: str, arguments: tuple[Any, ...]) -> Exception:
    """Create a `cls` whose `str` is `message`, without running the class's `__init__`."""
    with suppress(Exception):
        error = cls.__new__(cls, *arguments)
        if type(error) is not cls or str(error) != message:
            namespace = {"__module__": cls.__module__, "__str__": lambda _: message}
            subclass: Any = type(cls.__name__, (cls,), namespace)
            error = subclass.__new__(subclass, *arguments)
        error.args = arguments
        return error
    return Exception(message)
