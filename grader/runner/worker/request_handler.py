"""Answer the grader process's reads and calls from a namespace."""

import difflib
import importlib
import sys
import threading
import types
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from grader.runner.protocol.bounds import MAX_FRAME_COUNT
from grader.runner.protocol.codecs.base import is_instance
from grader.runner.protocol.errors import ExecutionError, Frame
from grader.runner.protocol.references import SPECIAL_METHODS, sanitize_text
from grader.runner.protocol.requests import (
    DELETED_PREFIX,
    PROGRAM_ID,
    SERIALIZATION_ERROR,
    CallbackInvocation,
    CallbackReply,
    CallRequest,
    ReadRequest,
    Request,
    Response,
    SerializedValue,
    get_target,
)
from grader.runner.protocol.serialization import TooLargeError
from grader.runner.worker.call_effects import EffectObserver
from grader.runner.worker.call_hooks import CallInterceptor
from grader.runner.worker.figures import FigureTracker
from grader.runner.worker.remote_objects import WorkerObjects

UNDEFINED = object()
# Python 3.15 binds a lazily imported name to this type until bytecode first loads the name.
LAZY_IMPORT_TYPE: Any = getattr(types, "LazyImportType", ())
SIZE_ERROR = ExecutionError("limit", "", limit="size")


class _SerializationError(Exception):
    """A codec failed on a result, with no student code in the traceback."""


def _intern_identifier(value: Any) -> Any:
    return sys.intern(value) if type(value) is str and value.isidentifier() else value


class RequestHandler:
    """Create it before student code runs, so that it sees every figure."""

    # Sends a response and returns the next message. Callbacks need it.
    exchange: Callable[[Response], Request | CallbackReply]
    read_program_output: Callable[[], str]

    def __init__(
        self,
        namespace: dict[str, Any],
        names: Collection[str],
        interceptor: CallInterceptor,
        describe_error: Callable[[BaseException], ExecutionError],
        helper_modules: Sequence[types.ModuleType] = (),
    ) -> None:
        self.namespace = namespace
        self.names = names
        self.interceptor = interceptor
        self.describe_error = describe_error
        self.helper_modules = helper_modules
        self.figure_tracker = FigureTracker()
        self._objects = WorkerObjects(self._invoke_callback)
        self._last_values = {name: namespace.get(name, UNDEFINED) for name in names}
        self._binding_frames: dict[str, list[Frame]] = {}
        # The requests in progress, outermost first, each with its size limit.
        self._active: list[tuple[Request, float]] = []
        self._exchange_lock = threading.RLock()
        self._program_operations: dict[str, Callable[..., Any]] = {
            "assign": lambda name, value: self._find_scope(name).update({name: value}),
            "delete": lambda name: self._find_scope(name).__delitem__(name),
            "defines": lambda name: name in self._find_scope(name),
            "read_array_interface": lambda value: (
                np.asarray(value) if hasattr(type(value), "__array_interface__") else None
            ),
            "import_module": importlib.import_module,
            "output": lambda: self.read_program_output(),
            "figures": self.figure_tracker.describe_program_figures,
        }

    def record_bindings(self, frame: Frame) -> None:
        """Record `frame` for each answer that the statement just run has bound."""
        for name, last_value in self._last_values.items():
            value = self.namespace.get(name, UNDEFINED)
            if value is not last_value:
                self._last_values[name] = value
                earlier = [] if last_value is ... else self._binding_frames.get(name, [])
                self._binding_frames[name] = [*earlier[1 - MAX_FRAME_COUNT :], frame]

    def handle_request(self, request: Request, max_bytes: float) -> Response:
        if not self._active:
            self.interceptor.used_labels.clear()
        tracker = self.figure_tracker
        figures = tracker.current_figures
        if figures is tracker.program_figures:
            tracker.current_figures = None
        self._active.append((request, max_bytes))
        try:
            fields = self._run_request(request, max_bytes)
        finally:
            tracker.current_figures = figures
            # A thread that the call left behind may be in the middle of a callback.
            with self._exchange_lock:
                self._active.pop()
        target = get_target(request)
        frames = self._binding_frames.get(target.name, ()) if target.object_id is None else ()
        used_labels = tuple(sorted(self.interceptor.used_labels))
        return Response(**fields, binding_frames=tuple(frames), used_labels=used_labels)

    def _run_request(self, request: Request, max_bytes: float) -> dict[str, Any]:
        """Return the fields of the response."""
        target = get_target(request)
        observer = None
        argument_types: set[type] = set()
        try:
            with ExitStack() as stack:
                if request.overrides:
                    self._override(self._objects.deserialize(request.overrides), stack)
                value = self._find(target, isinstance(request, CallRequest))
                if value is UNDEFINED:
                    return {"similar_name": self._find_similar_name(target.name)}
                if isinstance(request, CallRequest):
                    arguments, keywords = self._objects.deserialize(
                        request.arguments, argument_types
                    )
                    if target.exact:
                        # In one process, `mode is "min"` would hold for a literal argument.
                        arguments = tuple(map(_intern_identifier, arguments))
                        keywords = {key: _intern_identifier(each) for key, each in keywords.items()}
                    if request.observe or target.exact:
                        tracker = self.figure_tracker if request.observe else None
                        observed = [*arguments, *keywords.values()]
                        observer = EffectObserver(observed, self._objects, tracker)
                        stack.enter_context(observer)
                    value = value(*arguments, **keywords)
                kept_types = argument_types | self._get_object_types(target, value)
                serialized = self._serialize_result(value, max_bytes, target.exact, kept_types)
            effects = observer and observer.get_effects(value, max_bytes - len(serialized.data))
            return {"value": serialized, "effects": effects}
        except TooLargeError:
            return {"error": SIZE_ERROR}
        except _SerializationError as error:
            return {"error": ExecutionError(SERIALIZATION_ERROR, sanitize_text(error))}
        except BaseException as error:
            fields: dict[str, Any] = {"error": self.describe_error(error)}
            if isinstance(error, Exception) and not fields["error"].limit:
                fields["exception"] = self._objects.describe_exception(error, target.exact)
                with suppress(Exception):
                    fields["effects"] = observer and observer.get_effects(UNDEFINED, max_bytes)
            return fields

    def _get_object_types(self, target: ReadRequest, result: Any) -> set[type]:
        """Return the class that the check treats as an object's, even if it is a container."""
        if target.expects_object:
            return set() if is_instance(result, "torch", "Tensor") else {type(result)}
        if target.name and target.object_id is not None and target.object_id != PROGRAM_ID:
            owner = self._objects.table.objects[target.object_id]
            owner = owner.__self__ if isinstance(owner, types.MethodType) else owner
            return {owner if isinstance(owner, type) else type(owner)}
        return set()

    def _serialize_result(
        self, value: Any, max_bytes: float, exact: bool, kept_types: set[type]
    ) -> SerializedValue:
        try:
            # A check that passes a type, such as a SymPy matrix, expects that type in the result.
            return self._objects.serialize(value, max_bytes, exact=exact, kept_types=kept_types)
        except TooLargeError:
            if not exact:
                raise
            return self._objects.serialize(self._objects.create_reference(value), max_bytes)
        except Exception as error:
            if isinstance(error, MemoryError) or self.describe_error(error).frames:
                raise
            raise _SerializationError(f"{type(error).__name__}: {error}") from None

    def _find_scope(self, name: str) -> dict[str, Any]:
        scopes = (self.namespace, *map(vars, self.helper_modules))
        return next((scope for scope in scopes if name in scope), self.namespace)

    def _find(self, target: ReadRequest, is_call: bool) -> Any:
        if target.object_id is None:
            value = self._find_scope(target.name).get(target.name, UNDEFINED)
            return value.resolve() if isinstance(value, LAZY_IMPORT_TYPE) else value
        if target.object_id == PROGRAM_ID:
            return self._program_operations[target.name]
        value = self._objects.table.objects[target.object_id]
        if is_call and (apply := SPECIAL_METHODS.get(target.name)):
            return lambda *arguments, **keywords: apply(value, *arguments, **keywords)
        for attribute in filter(None, target.name.split(".")):
            value = getattr(value, attribute)
        return value

    def _override(self, values: dict[str, Any], stack: ExitStack) -> None:
        for key, value in values.items():
            name = key.removeprefix(DELETED_PREFIX)
            scope = self._find_scope(name)
            if name in scope:
                stack.callback(scope.__setitem__, name, scope[name])
            else:
                stack.callback(scope.pop, name, None)
            scope[name] = value
            if name != key:
                del scope[name]

    def _invoke_callback(
        self, object_id: int, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Have the grader process apply `method`, and serve its requests until it replies."""
        with self._exchange_lock:
            if not self._active or not self._active[-1][0].callbacks:
                raise RuntimeError("a function was called after the check that passed it had ended")
            max_bytes = self._active[-1][1]
            pair = self._objects.serialize((arguments, keywords or None), max_bytes, exact=True)
            message = self.exchange(Response(callback=CallbackInvocation(object_id, method, pair)))
            while not isinstance(message, CallbackReply):
                message = self.exchange(self.handle_request(message, max_bytes))
        if message.exception:
            raise self._objects.create_exception(message.exception)
        return message.value and self._objects.deserialize(message.value)

    def _find_similar_name(self, name: str) -> str:
        others = {
            other.lower(): other
            for other in self.namespace
            if isinstance(other, str) and other not in self.names and not other.startswith("_")
        }
        matches = difflib.get_close_matches(name.lower(), others, n=1, cutoff=0.75)
        return sanitize_text(others[matches[0]]) if matches else ""
