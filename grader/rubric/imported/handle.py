"""The handle through which imported tests reach the worker.

A student's object could decide a verdict if a test gave it the expected value, as in `x == 5` or
`x.equals(expected)`. So the only operators and methods that receive data are those that the test
also applies to the solution's objects, which are listed in `ImportedTest.allows`.
"""

import copy
import io
import operator
import pickle
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from grader.errors import GraderError
from grader.rubric.errors import Failure
from grader.rubric.forwarding import OPERATORS, UnsupportedArgumentError, get_link
from grader.rubric.handle import AnswerSource, Work
from grader.rubric.imported.copies import MAX_REREAD_BYTES, TrackedCopy
from grader.rubric.imported.preparation import SUPPORT_MODULE
from grader.rubric.imported.suspension import SuspendingSource
from grader.rubric.records import MissingAnswer
from grader.runner.protocol.requests import (
    PROGRAM_ID,
    ReadRequest,
)

MAX_RECORDED_CALL_COUNT = 30
MAX_TRACKED_ATTRIBUTE_COUNT = 8
MAX_CONVERTED_ITEM_COUNT = 20
PLAIN_TYPES = (bytes, dict, float, int, list, set, str, tuple)
# The instances of these modules' classes have a codec, or are sent as callbacks.
SENDABLE_MODULES = ("builtins", "functools", "pandas", "unittest.mock")


class TestHandle(Work):
    """An exact handle that calls `before_call` and `after_call` around the student's code."""

    def __init__(self, source: AnswerSource, max_bytes: float) -> None:
        super().__init__(SuspendingSource(source), max_bytes)
        self.is_exact = True
        self.before_call: list[Callable[[], None]] = [self.write_back_attributes]
        self.after_call: list[Callable[[], None]] = []
        # Receives each string or path that is sent as an argument.
        self.on_path_argument: Callable[[str], None] = lambda _: None
        # Returns the code that defines a test's class, or "" for any other class.
        self.find_class_source: Callable[[type], str] = lambda _: ""
        # Set once the tests have imported torch.
        self.copies_tensors = False
        self._is_internal = False
        # The owner and the attribute name of each method that was read, by its object id.
        self._methods: dict[int, tuple[int, str]] = {}
        self._worker_attributes: dict[tuple[int, str, str], Any] = {}
        # Absolute paths with this prefix are made relative when they are sent.
        self.directory_prefix = ""
        self.begin_test(frozenset())

    def begin_test(self, permissions: frozenset[str] | None) -> None:
        """Reset the per-test state. With `permissions` None, everything is allowed and recorded."""
        self._permissions = permissions
        self._attribute_copies: dict[tuple[int, str], TrackedCopy] = {}
        self._sent_objects: list[tuple[Any, Any, Any]] = []
        self.used_permissions: set[str] = set()
        self.denied_permissions: set[str] = set()
        self.calls: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        # A crash, a limit or a fault, which fails the test even if the test catches it.
        self.fatal_error: Exception | None = None
        self._iteration_count = self._iteration_bytes = 0

    def request_permission(self, name: str) -> bool:
        is_allowed = self._permissions is None or name in self._permissions
        (self.used_permissions if is_allowed else self.denied_permissions).add(name)
        return is_allowed

    @contextmanager
    def bypass_hooks(self) -> Iterator[None]:
        """Make the runtime's own requests, which need no permission and no synchronization."""
        previous, self._is_internal = self._is_internal, True
        try:
            yield
        finally:
            self._is_internal = previous

    def get_worker_attribute(self, module: str, name: str) -> Any:
        key = self.worker_generation, module, name
        if key not in self._worker_attributes:
            with self.bypass_hooks():
                self._worker_attributes[key] = getattr(self.import_module(module), name)
        return self._worker_attributes[key]

    def call_support(self, function: str, *arguments: Any) -> Any:
        """Call a function of `worker_support`."""
        with self.bypass_hooks():
            return self.get_worker_attribute(SUPPORT_MODULE, function)(*arguments)

    def send_request(
        self,
        name: str,
        target: ReadRequest,
        arguments: tuple[Any, ...] | None = None,
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        keywords, object_id = keywords or {}, target.object_id
        if self._is_internal or object_id is None or object_id == PROGRAM_ID:
            result = self._send_checked(name, target, arguments, keywords)
            return result if self._is_internal else self._replace_proxies(result)
        if arguments is not None and not all(map(get_link, (*arguments, *keywords.values()))):
            owner_id, method = object_id, target.name
            is_method = method == "__call__" and object_id in self._methods
            if is_method:
                owner_id, method = self._methods[object_id]
            is_restricted = is_method or method in OPERATORS or method == "__contains__"
            if is_restricted and not self.request_permission(method):
                return self._apply_locally(name, owner_id, method, arguments, keywords)
        # Feedback then shows `f(1)` for a call of the global `f`.
        if target.name == "__call__" and name.count(".") == 1:
            name = name.removesuffix(".__call__")
        if self._permissions is None and arguments is not None:
            self._record_call(name, arguments, keywords)
        self._run_hooks(self.before_call)
        if arguments is not None:
            arguments = tuple(map(self.make_sendable, arguments))
            keywords = {key: self.make_sendable(value) for key, value in keywords.items()}
        try:
            result = self._send_checked(name, target, arguments, keywords)
        finally:
            if arguments is not None and self.fatal_error is None:
                self._run_hooks(self.after_call)
        result = self._replace_proxies(result)
        if arguments is None:
            self._track_attribute(object_id, target.name, result)
        if target.name == "__eq__" and result is True and arguments and get_link(arguments[0]):
            self._reject_universal_equality(name, target)
        return result

    def _record_call(self, name: str, arguments: Any, keywords: dict[str, Any]) -> None:
        if name.isidentifier() and len(self.calls) < MAX_RECORDED_CALL_COUNT:
            with suppress(TypeError):
                if not self._serialize((arguments, keywords), exact=True)[0].has_references:
                    self.calls.append((name, *copy.deepcopy((arguments, keywords))))

    def _run_hooks(self, hooks: list[Callable[[], None]]) -> None:
        with self.bypass_hooks():
            for hook in hooks:
                hook()

    def _send_checked(
        self, name: str, target: ReadRequest, arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        try:
            return super().send_request(name, target, arguments, keywords)
        except MissingAnswer as missing:
            error = missing.record.response.error
            if error and error.name == "SystemExit":
                raise SystemExit(error.message) from missing
            if error and not missing.record.response.exception:
                self.fatal_error = self.fatal_error or missing
            raise
        except GraderError as error:
            self.fatal_error = error
            raise
        finally:
            self.records.clear()

    def make_sendable(self, value: Any, is_item: bool = False) -> Any:
        """Return what to send for an argument. A library's object without a codec is pickled,
        which is safe in this direction."""
        if get_link(value):
            return value
        cls = type(value)
        if cls in (str, type(Path())):
            self.on_path_argument(str(value))
            is_inside = self.directory_prefix and str(value).startswith(self.directory_prefix)
            return cls(str(value).removeprefix(self.directory_prefix)) if is_inside else value
        if cls in (list, tuple) and len(value) <= MAX_CONVERTED_ITEM_COUNT and not is_item:
            items = [self.make_sendable(item, is_item=True) for item in value]
            return value if all(map(operator.is_, items, value)) else cls(items)
        if cls.__base__ in PLAIN_TYPES and (source := self.find_class_source(cls)):
            # A codec would drop the methods with which a test restricts or counts operations.
            base: Any = cls.__base__
            data = base.copy(value) if base in (dict, list, set) else base.__getnewargs__(value)[0]
            state = getattr(value, "__dict__", {})
            proxy = self.call_support("create_instance", source, cls.__name__, data, state)
            self._sent_objects.append((value, proxy, "always differs"))
            return proxy
        if cls in (io.TextIOWrapper, io.BufferedReader) and value.readable():
            return (io.StringIO if cls is io.TextIOWrapper else io.BytesIO)(value.read())
        is_library_object = cls.__module__ in sys.modules and cls.__module__ not in SENDABLE_MODULES
        if not is_library_object or isinstance(value, (type, np.ndarray, np.generic)):
            return value
        with suppress(UnsupportedArgumentError):
            if not self._serialize(value, exact=True)[0].has_references:
                return value
        try:
            data = pickle.dumps(value)
        except (pickle.PicklingError, TypeError, AttributeError):
            return value
        with self.bypass_hooks():
            proxy = self.get_worker_attribute("pickle", "loads")(data)
        if get_link(proxy):
            self._sent_objects.append((value, proxy, self._get_fingerprint(proxy)))
        return proxy

    def _get_fingerprint(self, proxy: Any) -> Any:
        """Only calibration looks for mutations, so that an answer cannot claim one."""
        with suppress(Exception):
            return self.call_support("fingerprint", proxy) if self._permissions is None else None
        return None

    def take_mutated_objects(self) -> list[tuple[Any, Any]]:
        """Return the pickled arguments that the solution mutates, each with the worker's copy."""
        sent, self._sent_objects = self._sent_objects, []
        mutated = []
        for value, proxy, fingerprint in sent:
            name = f"mutate {type(value).__name__}"
            if name in (self._permissions or ()) or self._get_fingerprint(proxy) != fingerprint:
                self.used_permissions.add(name)
                mutated.append((value, proxy))
        return mutated

    def _replace_proxies(self, value: Any) -> Any:
        """Copy a tensor outside an autograd graph, and a `str` subclass that stands for a `str`."""
        if not (link := get_link(value)):
            has_proxy = type(value) in (list, tuple) and any(
                map(get_link, value[:MAX_CONVERTED_ITEM_COUNT])
            )
            return type(value)(map(self._replace_proxies, value)) if has_proxy else value
        if isinstance(value, str) and not self.request_permission("str subclass"):
            with self.bypass_hooks():
                return link.read("", exact=False)
        class_name = self.copies_tensors and f"{type(value).__module__}.{type(value).__name__}"
        if class_name == "torch.dtype":
            dtype = vars(sys.modules["torch"]).get(repr(value).removeprefix("torch."))
            return dtype if isinstance(dtype, sys.modules["torch"].dtype) else value
        if class_name == "torch.Tensor":
            with self.bypass_hooks():
                array = None if link.read("requires_grad") is True else link.read("", exact=False)
            if isinstance(array, np.ndarray) and array.dtype.kind in "biufc":
                return sys.modules["torch"].tensor(array)
        return value

    def write_back(self, owner: Any, name: str, value: Any) -> None:
        # The attribute may be a read-only property, whose value was a copy in the worker too.
        with suppress(AttributeError, UnsupportedArgumentError):
            self.call_support("update_attribute", owner, name, value)

    def write_back_attributes(self, max_bytes: float = MAX_REREAD_BYTES) -> None:
        """Send the changes that the test has made to its copies of attributes."""
        for (object_id, name), tracked in list(self._attribute_copies.items()):
            if tracked.size <= max_bytes and tracked.update_fingerprint():
                owner = self._send_checked(name, ReadRequest("", object_id, True), None, {})
                self.write_back(owner, name, tracked.value)
            if tracked.size > MAX_REREAD_BYTES and max_bytes > MAX_REREAD_BYTES:
                del self._attribute_copies[object_id, name]

    def _track_attribute(self, object_id: int, name: str, value: Any) -> None:
        if link := get_link(value):
            self._methods[link.reference.object_id] = object_id, name
        elif name and not isinstance(value, (int, float, str, bytes, type(None))):
            tracked = self._attribute_copies[object_id, name] = TrackedCopy(value)
            tracked.update_fingerprint()
            if len(self._attribute_copies) > MAX_TRACKED_ATTRIBUTE_COUNT:
                del self._attribute_copies[next(iter(self._attribute_copies))]

    def _apply_locally(
        self, name: str, object_id: int, method: str, arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        """Apply `method` to the object's plain data, such as the tuple of a named tuple."""
        value = self._send_checked(name, ReadRequest("", object_id, exact=False), None, {})
        if get_link(value) and isinstance(value, (KeysView, ItemsView)):
            value = set(value)
        if not get_link(value):
            return getattr(value, method)(*arguments, **keywords)
        if method == "__contains__":
            return any(item == arguments[0] for item in value)
        if method in ("__eq__", "__ne__"):
            return NotImplemented
        raise Failure(f"An object of class `{type(value).__name__}` is not the expected type here.")

    def _reject_universal_equality(self, name: str, target: ReadRequest) -> None:
        try:
            is_universal = self._send_checked(name, target, ("a different value",), {}) is True
        except Exception:
            return
        if is_universal:
            self.fatal_error = Failure("Your `__eq__` claims that different values are equal.")
            raise self.fatal_error
