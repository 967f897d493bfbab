"""Callbacks: the functions and objects that a check passes, which run in the grader process."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from grader.errors import GraderError
from grader.rubric.callback_limits import CallbackLimits, CallbackTimeout
from grader.rubric.errors import Failure, Miss, UnavailableError, UnrecordedHelperError
from grader.rubric.forwarding import UnsupportedArgumentError, get_link
from grader.rubric.records import MissingAnswer, MissingReferenceAnswer
from grader.runner.protocol import serialization
from grader.runner.protocol.bounds import MAX_ITEM_COUNT, MAX_MESSAGE_LENGTH
from grader.runner.protocol.errors import ProtocolError
from grader.runner.protocol.references import (
    SPECIAL_METHODS,
    ClassDescription,
    ObjectReference,
    ObjectTable,
    describe_class,
    sanitize_text,
)
from grader.runner.protocol.requests import (
    CallbackInvocation,
    CallbackReply,
    CallRequest,
    ExceptionDescription,
    SerializedValue,
)

RUBRIC_MODULE_PREFIX = "_grader_rubrics"
MAX_NESTING_DEPTH = 20
HIDDEN_METHODS = frozenset({"__setattr__", "__delattr__", "__dir__", "__format__"})
ITERABLE_METHODS = ("__iter__", "__next__", "__len__", "__contains__")
# These end the check even if student code catches them: a verdict, or a fault of the rubric.
FATAL_ERRORS = (Failure, UnavailableError, GraderError, NameError, UnsupportedArgumentError)


def _is_rubric_class(cls: type) -> bool:
    return cls.__module__.startswith(RUBRIC_MODULE_PREFIX) or cls.__module__ not in sys.modules


def _list_allowed_methods(value: Any) -> tuple[str, ...]:
    """Return what a worker may do with `value`. A library's methods could reach any file."""
    cls = type(value)
    if link := get_link(value):
        is_callable = link.reference.is_class or _defines_call(link.reference.cls)
        return ("__call__",) if is_callable else ()
    if callable(value):
        return ("__call__",)
    if _is_rubric_class(cls):
        own = {name for base in cls.__mro__ if _is_rubric_class(base) for name in vars(base)}
        return ("__getattr__", *sorted(own & SPECIAL_METHODS.keys() - HIDDEN_METHODS))
    if isinstance(value, Iterator) or (
        isinstance(value, Iterable) and cls.__module__ == "builtins"
    ):
        return tuple(name for name in ITERABLE_METHODS if hasattr(cls, name))
    return ()


def _defines_call(description: ClassDescription) -> bool:
    return "__call__" in description.special_methods or any(map(_defines_call, description.bases))


def _get_public_attribute(value: Any, name: str) -> Any:
    own_classes = filter(_is_rubric_class, type(value).__mro__)
    namespaces = (getattr(value, "__dict__", {}), *map(vars, own_classes))
    if type(name) is not str or name.startswith("_") or not any(name in n for n in namespaces):
        raise AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")
    return getattr(value, name)


def _describe_signature(function: Any) -> tuple[str, ...]:
    """Return the function's name, then its parameters' names if all are required."""
    if link := get_link(function):
        return (link.name,)
    name = sanitize_text(getattr(function, "__name__", type(function).__name__))
    # A built-in signature differs between versions, and a kit must find the same request.
    if inspect.isfunction(function) or inspect.ismethod(function):
        parameters = inspect.signature(function).parameters.values()
        if all(p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters):
            return (name, *(parameter.name for parameter in parameters))[:MAX_ITEM_COUNT]
    return (name,)


class CallbackTable:
    """The objects that one handle has passed. Calling the table runs a worker's invocation."""

    def __init__(
        self,
        serialize: Callable[[Any], SerializedValue],
        deserialize: Callable[[SerializedValue], Any],
        call_helper: Callable[..., Any],
    ) -> None:
        self.objects = ObjectTable()
        self.fatal_error: BaseException | None = None
        # The latest exception of a callback, which student code may let through to the check.
        self.last_error: Exception | None = None
        self.depth = 0
        self._serialize = serialize
        self._deserialize = deserialize
        self._call_helper = call_helper
        self._methods: dict[int, tuple[str, ...]] = {}

    def create_reference(self, value: Any) -> ObjectReference:
        is_class = issubclass(type(value), type)
        if issubclass(value if is_class else type(value), Exception):
            description = describe_class(value if is_class else type(value))
            message = () if is_class or isinstance(value, Failure) else (sanitize_text(value),)
            return ObjectReference(
                self.objects.add(value), description, is_class, signature=message
            )
        methods = _list_allowed_methods(value)
        if not methods:
            raise UnsupportedArgumentError(
                f"a value of type {type(value).__name__} cannot be passed to submitted code: "
                "pass data, a function, an iterator or an instance of a class of the rubric"
            )
        object_id = self.objects.add(value)
        self._methods[object_id] = methods
        description = ClassDescription("", sanitize_text(type(value).__name__), (), methods)
        signature = _describe_signature(value) if "__call__" in methods else ()
        return ObjectReference(object_id, description, signature=signature)

    def __call__(self, invocation: CallbackInvocation) -> CallbackReply:
        self.depth += 1
        try:
            if self.fatal_error is None:
                return CallbackReply(self._serialize(self._invoke(invocation)))
        except KeyboardInterrupt:
            raise
        except (CallbackTimeout, MemoryError, serialization.TooLargeError) as error:
            self.fatal_error = _create_limit_failure(isinstance(error, CallbackTimeout))
        except BaseException as error:
            if isinstance(error, (MissingAnswer, MissingReferenceAnswer)):
                # A reference function, or one of the student's own, raised as it would locally.
                if exception := error.record.response.exception:
                    return CallbackReply(
                        exception=ExceptionDescription(exception.cls, exception.message)
                    )
            if isinstance(error, MissingReferenceAnswer) and (cause := error.record.response.error):
                if cause.limit or cause.name == "died":
                    error = _create_limit_failure(cause.limit in ("time", "total-time"))
            if isinstance(error, Exception) and not isinstance(error, FATAL_ERRORS):
                self.last_error = error
                return CallbackReply(exception=_describe_exception(error))
            self.fatal_error = error
        finally:
            self.depth -= 1
        # The message of a verdict may hold expected values, so the worker does not get it.
        return CallbackReply(exception=_describe_exception(AssertionError("the check has ended")))

    def _invoke(self, invocation: CallbackInvocation) -> Any:
        if invocation.method not in self._methods.get(invocation.object_id, ()):
            raise RuntimeError(f"the check passed no object that supports {invocation.method}")
        if self.depth > MAX_NESTING_DEPTH:
            raise RecursionError(f"callbacks are nested more than {MAX_NESTING_DEPTH} deep")
        try:
            arguments, keywords = self._deserialize(invocation.arguments)
        except ProtocolError:
            raise ValueError("the arguments are invalid, or past the size limit") from None
        if type(arguments) is not tuple or type(keywords := keywords or {}) is not dict:
            raise TypeError("the arguments are not a tuple and a dictionary")
        value = self.objects.objects[invocation.object_id]
        if invocation.method == "__getattr__":
            return _get_public_attribute(value, *arguments)
        try:
            with CallbackLimits():
                return SPECIAL_METHODS[invocation.method](value, *arguments, **keywords)
        except Miss as miss:
            if not any(miss.value is item for item in (*arguments, *keywords.values())):
                raise
            message = f"An argument that your code passed to the given function {miss.message}"
            hint = miss.hint or "Check the order and the shapes of that function's arguments."
            raise Failure(message, hint=hint, mistake=miss.mistake) from None
        except UnrecordedHelperError:
            if not (link := get_link(value)):
                raise
            return self._call_helper(link.global_name, *arguments, **keywords)


def _create_limit_failure(is_timeout: bool) -> Failure:
    resource = "time" if is_timeout else "memory"
    return Failure(
        f"Your code called the function that it was given with arguments that need too much "
        f"{resource}.",
        hint="Look for an iteration that diverges, or for arrays whose shapes broadcast.",
        status="limit",
    )


def _describe_exception(error: Exception) -> ExceptionDescription:
    state = None
    with suppress(TypeError, serialization.TooLargeError):
        state = serialization.serialize((error.args, {}), MAX_MESSAGE_LENGTH, exact=True)
    message = sanitize_text(error, MAX_MESSAGE_LENGTH)
    return ExceptionDescription(describe_class(type(error)), message, state)


def load_arguments(request: CallRequest) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return fresh copies of a request's arguments, with the check's own functions in place."""

    def resolve(reference: ObjectReference) -> Any:
        if reference.is_returned or not isinstance(request.callbacks, CallbackTable):
            return reference
        return request.callbacks.objects.objects[reference.object_id]

    arguments, keywords = serialization.deserialize(request.arguments, resolve=resolve)
    return arguments, keywords
