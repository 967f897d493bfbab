"""Forward what a check does with a proxy to its object, but never let that decide a verdict."""

import numbers
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from grader.errors import CourseError
from grader.rubric.conversion import create_type_miss
from grader.rubric.errors import Failure
from grader.rubric.records import MissingAnswer
from grader.runner.protocol.references import (
    BINARY_OPERATORS,
    COMPARISONS,
    ObjectReference,
    RemoteObject,
)
from grader.runner.protocol.requests import ReadRequest

if TYPE_CHECKING:
    from grader.rubric.requester import Requester

OPERATORS = frozenset({
    *COMPARISONS,
    *(f"__{prefix}{name}__" for name in BINARY_OPERATORS for prefix in ("", "r", "i")),
})  # fmt: skip
# With an expected value as the other operand, these would let student code decide the verdict.
VERDICT_METHODS = frozenset({*COMPARISONS, "__sub__", "__rsub__", "__isub__", "__contains__"})
# Libraries probe for other special attributes, and NumPy would trust a remote memory address.
FORWARDED_ATTRIBUTES = frozenset({
    "__name__", "__qualname__", "__dict__", "__defaults__", "__kwdefaults__", "__code__",
    "__annotations__", "__wrapped__", "__self__", "__func__", "__closure__", "__version__",
    "__file__", "__cause__", "__dataclass_fields__",
})  # fmt: skip


class UnsupportedArgumentError(TypeError):
    """An object of the grader process has no codec, and may not be exposed to a worker."""


class Link(Struct, frozen=True):
    """Connects a proxy to its object. `name` is how feedback refers to the object."""

    work: "Requester"
    name: str
    reference: ObjectReference
    worker_generation: int
    # The global that holds this function of the reference. Calls by name can be recorded.
    global_name: str | None = None

    def read(self, attribute: str, exact: bool | None = None) -> Any:
        name = f"{self.name}.{attribute}" if attribute else self.name
        return self.work.send_request(name, self._create_target(attribute, exact))

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if method == "__call__" and self.global_name:
            return self.work.send_request(
                self.global_name,
                ReadRequest(self.global_name, exact=self.work.is_exact),
                arguments,
                keywords,
            )
        target = self._create_target(method, None)
        return self.work.send_request(f"{self.name}.{method}", target, arguments, keywords)

    def validate(self) -> None:
        if self.worker_generation != self.work.worker_generation:
            if self.work.is_reference:
                raise CourseError(f"the reference's {self.name} was lost with its worker")
            raise Failure(f"`{self.name}` was lost when your program was stopped.", status="error")

    def _create_target(self, name: str, exact: bool | None) -> ReadRequest:
        self.validate()
        exact = self.work.is_exact if exact is None else exact
        return ReadRequest(name, self.reference.object_id, exact)


def get_link(value: Any) -> Link | None:
    """Return the link of a proxy or a mirror class, and None for any other value."""
    if not issubclass(type(value), RemoteObject):
        return None
    is_class = issubclass(type(value), type)
    link: Link | None = vars(value).get("_class_link") if is_class else value._instance_link
    return link


def require_link(value: Any) -> Link:
    link = get_link(value)
    assert link
    return link


def read_attribute(proxy: Any, name: str) -> Any:
    link = get_link(proxy)
    if link is None or (
        name.startswith("__") and name.endswith("__") and name not in FORWARDED_ATTRIBUTES
    ):
        raise AttributeError(name)
    return link.read(name)


def create_forwarder(method: str) -> Callable[..., Any]:
    def call(proxy: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if method == "__exit__":
            arguments = (*arguments[:2], None)
        return require_link(proxy).call(method, *arguments, **keywords)

    def apply_operator(proxy: Any, other: Any) -> Any:
        link, other_link = require_link(proxy), get_link(other)
        is_data = other_link is None or other_link.work.source is not link.work.source
        if is_data and method in VERDICT_METHODS and not link.work.expects_object(proxy):
            if method == "__contains__":
                return any(item == other for item in proxy) if hasattr(proxy, "__iter__") else False
            if method in ("__eq__", "__ne__"):
                return NotImplemented
            raise create_type_miss(proxy)
        try:
            result = link.call(method, other)
        except UnsupportedArgumentError:
            if method == "__contains__":
                raise
            return NotImplemented
        if is_data and method in ("__eq__", "__ne__") and _is_match(method, result):
            _reject_universal_equality(link, method, other)
        return result

    return apply_operator if method in OPERATORS or method == "__contains__" else call


def _is_match(method: str, result: Any) -> bool:
    return isinstance(result, (bool, np.bool_)) and result == (method == "__eq__")


def _reject_universal_equality(link: Link, method: str, other: Any) -> None:
    """Fail if the object, which equals `other`, also equals a different value of that type."""
    decoy: Any = "a value that nothing equals"
    if isinstance(other, (numbers.Number, np.ndarray)):
        with suppress(TypeError):
            decoy = other + abs(other) + 7919  # type: ignore[operator, arg-type]
            decoy = decoy if np.any(decoy != other) else ""
    elif type(other) in (str, list, tuple, set, dict):
        extra = {decoy: 0} if type(other) is dict else type(other)([decoy])
        decoy = other | extra if type(other) in (set, dict) else other + extra
    try:
        is_universal = _is_match(method, link.call(method, decoy))
    except Exception as error:
        if isinstance(error, MissingAnswer) and not error.record.response.exception:
            raise
        return
    if is_universal:
        raise Failure(f"`{link.name}` gives an object that claims to equal different values.")


def format_proxy(proxy: Any) -> str:
    """Return the object's own `repr`. Feedback calls this, so a broken one must not raise."""
    with suppress(Exception):
        return str.__str__(require_link(proxy).call("__repr__"))
    return f"<{type(proxy).__name__}>"
