"""Send a handle's requests, and turn each response into a value or an exception."""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any, Protocol, Self, TextIO

from grader.errors import CourseError
from grader.rubric.callback_limits import is_limited, suspend_limits
from grader.rubric.callbacks import CallbackTable
from grader.rubric.errors import Failure
from grader.rubric.observations import update_in_place
from grader.rubric.proxies import ProxyFactory, get_link
from grader.rubric.records import CallRecord, MissingAnswer, create_missing_error
from grader.runner.protocol import serialization
from grader.runner.protocol.errors import ExecutionError, ProtocolError
from grader.runner.protocol.hooks import Watch
from grader.runner.protocol.references import (
    ClassDescription,
    ObjectReference,
    create_exception,
    get_exception_class,
)
from grader.runner.protocol.requests import (
    SERIALIZATION_ERROR,
    CallRequest,
    ReadRequest,
    Request,
    Response,
    SerializedValue,
)

# An endless generator would otherwise fill the grader process's memory with records.
MAX_ITERATION_COUNT = 100_000
MAX_ITERATION_SIZE_FACTOR = 4
MAX_VIEWED_ITEM_COUNT = 8
SIZE_RESPONSE = Response(error=ExecutionError("limit", "", limit="size"))


class AnswerSource(Protocol):
    def ask(self, request: Request) -> Response: ...


class Requester(ABC):
    """The part of a handle that deals with messages. `Work` adds the authors' methods."""

    def __init__(
        self,
        source: AnswerSource,
        max_bytes: float,
        forbidden: Collection[Watch] = (),
        *,
        is_reference: bool = False,
    ) -> None:
        self.source = source
        self.records: list[CallRecord] = []
        self.is_exact = False
        # Receives what the calls of an exact handle print.
        self.stdout: TextIO | None = None
        self._max_bytes = max_bytes
        self._forbidden_labels = {watch.label for watch in forbidden}
        self.is_reference = is_reference
        self._overrides: dict[str, Any] = {}
        self._built_classes: list[type] = []
        self._iteration_count = self._iteration_bytes = 0
        self._callbacks: CallbackTable | None = None

    # These two refer back to the handle. They are created on demand, so that the records of an
    # ordinary check are freed without the garbage collector.
    @functools.cached_property
    def _proxies(self) -> ProxyFactory:
        return ProxyFactory(self)

    def _get_callbacks(self) -> CallbackTable:
        self._callbacks = self._callbacks or CallbackTable(
            lambda value: self._serialize(value, True, self._max_bytes)[0],
            lambda value: self.exact._deserialize(value, "an argument"),
            self._call_helper,
        )
        return self._callbacks

    @abstractmethod
    def _call_helper(self, name: str, /, *arguments: Any, **keywords: Any) -> Any: ...

    @functools.cached_property
    def exact(self) -> Self:
        """This handle with no lenient conversion, and with Python's own call semantics.

        Values are current, a mutated argument is updated in place, and an exception keeps its type.
        """
        if self.is_exact:
            return self
        self._get_callbacks()
        handle = copy.copy(self)
        handle.is_exact, handle._proxies = True, ProxyFactory(handle)
        return handle

    @property
    def worker_generation(self) -> int:
        return int(getattr(self.source, "worker_generation", 0))

    def expects_object(self, proxy: Any) -> bool:
        """Return whether the check asked for such an object, and did not just get one."""
        return self.is_exact or any(issubclass(type(proxy), cls) for cls in self._built_classes)

    def send_request(
        self,
        name: str,
        target: ReadRequest,
        arguments: tuple[Any, ...] | None = None,
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        """Read `target`, or with `arguments` call it. `name` is how feedback refers to it."""
        return self._get_result(self._send(name, target, arguments, keywords or {}))

    def _serialize(
        self, value: Any, exact: bool, max_bytes: float = math.inf
    ) -> tuple[SerializedValue, bool]:
        """Serialize arguments. Also return whether they hold objects of this handle's worker."""
        returned = []

        def create_reference(item: Any) -> ObjectReference:
            link = get_link(item)
            if link is None or link.work.source is not self.source:
                return self._get_callbacks().create_reference(item)
            link.validate()
            returned.append(link)
            description = ClassDescription("", "")
            return ObjectReference(link.reference.object_id, description, is_returned=True)

        serialized = serialization.serialize(
            value, max_bytes, create_reference, exact=exact, is_argument=True
        )
        return serialized, bool(returned)

    def _deserialize(
        self, value: SerializedValue, name: str, global_name: str | None = None
    ) -> Any:
        def resolve(reference: ObjectReference) -> Any:
            if reference.is_returned:
                return self._get_callbacks().objects.objects[reference.object_id]
            return self._proxies.get_proxy(reference, name, global_name)

        return serialization.deserialize(value, self._max_bytes, resolve)

    def _send(
        self,
        name: str,
        target: ReadRequest,
        arguments: tuple[Any, ...] | None,
        keywords: dict[str, Any],
        observe: bool = False,
    ) -> CallRecord:
        options: dict[str, Any] = {}
        request: Request = target
        if self._overrides:
            options["overrides"] = self._serialize(self._overrides, self.is_exact)[0]
        if arguments is not None:
            serialized, uses_objects = self._serialize((arguments, keywords), self.is_exact)
        # The worker may have kept a callback from an earlier request.
        callbacks = self._callbacks
        if callbacks and callbacks.objects.objects:
            options["callbacks"] = callbacks
        if arguments is not None:
            request = CallRequest(target, serialized, observe, uses_objects, **options)
        elif options:
            request = ReadRequest(target.name, target.object_id, target.exact, **options)
        if callbacks and not callbacks.depth:
            callbacks.fatal_error = callbacks.last_error = None
        with suspend_limits() if is_limited() else nullcontext():
            record = CallRecord(name, request, self.source.ask(request), arguments, keywords)
        self.records.append(record)
        if callbacks and callbacks.fatal_error:
            if self.is_reference and type(callbacks.fatal_error) is Failure:
                raise CourseError(f"a callback of the reference failed: {callbacks.fatal_error}")
            raise callbacks.fatal_error
        if target.name in ("__next__", "__getitem__"):
            self._count_iteration(record)
        return record

    def _count_iteration(self, record: CallRecord) -> None:
        self._iteration_count += 1
        self._iteration_bytes += record.response.value.size if record.response.value else 0
        is_too_large = self._iteration_bytes > MAX_ITERATION_SIZE_FACTOR * self._max_bytes
        if self._iteration_count > MAX_ITERATION_COUNT or is_too_large:
            record.response = SIZE_RESPONSE

    def _get_result(self, record: CallRecord) -> Any:
        """Return the value of `record`, or raise the exception that stands for its error."""
        value = self._load_value(record)
        effects = record.response.effects if self.is_exact else None
        if effects:
            given: dict[Any, Any] = {**dict(enumerate(record.arguments or ())), **record.keywords}
            for key, mutated in self._load_mutations(record).items():
                update_in_place(given[key], mutated)
            if effects.returned_argument is not None and effects.returned_argument < len(given):
                value = [*given.values()][effects.returned_argument]
            if self.stdout:
                self.stdout.write(effects.stdout)
        if record.response.value is None or (record.is_placeholder and not self.is_exact):
            raise self._create_error(record)
        record.views.append(value)
        if type(value) in (tuple, list) and not get_link(value):
            record.views += value[:MAX_VIEWED_ITEM_COUNT]
        if shortcuts := sorted(self._forbidden_labels.intersection(record.response.used_labels)):
            raise Failure(
                f"`{record.name}` ran {' and '.join(shortcuts)}.",
                hint="The exercise is to build this yourself, so no library may do it for you.",
                mistake="library-shortcut",
            )
        return value

    def _load_value(self, record: CallRecord) -> Any:
        serialized, request = record.response.value, record.request
        if serialized is None:
            return None
        try:
            record.value = serialization.deserialize(serialized, self._max_bytes)
            if not serialized.has_references:
                return record.value
            is_global = isinstance(request, ReadRequest) and request.object_id is None
            is_by_name = is_global and self.is_reference and type(record.value) is ObjectReference
            return self._deserialize(serialized, record.name, record.name if is_by_name else None)
        except ProtocolError:
            record.response, record.value = SIZE_RESPONSE, None
            return None

    def _load_effect(self, record: CallRecord, serialized: SerializedValue) -> Any:
        try:
            return self._deserialize(serialized, record.name)
        except ProtocolError:
            record.response = SIZE_RESPONSE
            raise create_missing_error(record, self.is_reference) from None

    def _load_mutations(self, record: CallRecord) -> dict[Any, Any]:
        """Return the arguments that the call mutated, by position or keyword."""
        keys = [*range(len(record.arguments or ())), *record.keywords]
        mutated = record.response.effects.mutated_arguments if record.response.effects else {}
        return {
            key: self._load_effect(record, mutated[index])
            for index, key in enumerate(keys)
            if index in mutated
        }

    def _create_error(self, record: CallRecord) -> Exception:
        exception, original = (
            record.response.exception,
            self._callbacks and self._callbacks.last_error,
        )
        if record.response.error and record.response.error.name == SERIALIZATION_ERROR:
            return RuntimeError(f"`{record.name}` was not sent: {record.response.error.message}")
        if exception is None:
            return create_missing_error(record, self.is_reference)
        # A callback's own exception, which the function let through, is raised again as it was.
        if (exception.cls.name, exception.message) != (type(original).__name__, str(original)):
            original = None
        cls = type(original) if original else get_exception_class(exception.cls)
        if not self.is_exact or cls is None:
            return create_missing_error(record, self.is_reference, cls)
        arguments, attributes = (exception.message,), {}
        with suppress(ProtocolError, TypeError, ValueError):
            if exception.state:
                state = self._deserialize(exception.state, record.name)
                arguments = tuple.__getitem__(state[0], slice(None))
                attributes = {k: v for k, v in dict.items(state[1]) if k[:1] != "_"}
        error = original or create_exception(cls, exception.message, arguments)
        vars(error).update(attributes, __missing_answer__=MissingAnswer(record))
        return error
