"""The globals of imported tests.

A name resolves to the first of: what a test bound; the student's value, if the test lists the name;
what the trusted setup code bound; a builtin; the student's value.
"""

import builtins
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from grader.rubric.forwarding import UnsupportedArgumentError
from grader.rubric.imported.compilation import Statement
from grader.rubric.imported.copies import MAX_REREAD_BYTES, TrackedCopy
from grader.rubric.imported.handle import TestHandle
from grader.rubric.imported.models import ImportedTest
from grader.rubric.imported.preparation import SUPPORT_MODULE
from grader.rubric.records import MissingAnswer

MODULE_NAME = "_grader_rubrics_imported_test"


class _Builtins(dict[str, Any]):
    """Class bodies skip `__missing__` of the globals, but not that of the builtins."""

    resolve: Callable[[str], Any]

    def __missing__(self, name: str) -> Any:
        return self.resolve(name)


class TestNamespace(dict[str, Any]):
    """`function_globals` are the globals that the student's functions use."""

    def __init__(self, handle: TestHandle, function_globals: set[str], is_shared: bool) -> None:
        super().__init__(__name__=MODULE_NAME)
        self.builtins = self["__builtins__"] = _Builtins()
        self.builtins.resolve = self.__missing__
        self.trusted: dict[str, Any] = {}
        self.setup_errors: dict[str, Exception] = {}
        self.undefined: dict[str, MissingAnswer] = {}
        # The names whose current values come from hidden code.
        self.hidden_names: set[str] = set()
        self._handle = handle
        self._function_globals = function_globals
        self._is_shared = is_shared
        self._defined_names: set[str] = set()
        self._definitions: dict[str, Statement] = {}
        self._student_names: set[str] = set()
        self._unchecked_imports: set[str] = set()
        self._shares: frozenset[str] = frozenset()
        self._read: dict[str, TrackedCopy] = {}
        self._assigned: dict[str, TrackedCopy] = {}
        self._origins: dict[int, tuple[str, Any]] = {}
        self._worker_generation = handle.worker_generation
        handle.find_class_source = self._find_class_source
        handle.before_call.append(self._synchronize)
        handle.after_call += [self._mark_stale, self._rebind_mutated]

    def begin_test(self, test: ImportedTest) -> None:
        self._student_names, self._shares = set(test.names), test.shares
        self._unchecked_imports = set(test.imports)
        for name in self._list_own_names():
            if name in test.names or not self._is_shared:
                self.forget(name)
        self._read, self._origins, self.undefined = {}, {}, {}
        if self._worker_generation != self._handle.worker_generation:
            self._worker_generation, self._assigned = self._handle.worker_generation, {}

    def forget(self, name: str) -> None:
        """Remove a test's own binding of `name`, without affecting the worker."""
        self.pop(name, None)
        self._assigned.pop(name, None)
        self.hidden_names.discard(name)

    def begin_statement(self, statement: Statement, is_hidden: bool) -> None:
        if is_hidden:
            self.hidden_names |= statement.bound_names
        self._defined_names -= statement.bound_names
        for name in statement.bound_names:
            self._definitions.pop(name, None)
            if statement.is_definition:
                self._definitions[name] = statement
        # The worker has run its own copy of a visible definition.
        if statement.is_definition and not is_hidden:
            self._defined_names |= statement.bound_names

    def end_statement(self, statement: Statement, is_hidden: bool) -> None:
        if not is_hidden and self.hidden_names.isdisjoint(statement.read_names):
            self.hidden_names -= statement.bound_names
        with self._handle.bypass_hooks():
            self._handle.write_back_attributes(max_bytes=float("inf"))
            for name, copy in list(self._read.items()):
                self._write_back(name, copy)
                if copy.is_stale:
                    del self._read[name]

    def _find_class_source(self, cls: type) -> str:
        """Return a test's class that has methods, after the definitions that it needs."""
        names = [cls.__name__]
        if cls.__module__ != MODULE_NAME or "def " not in getattr(
            self._definitions.get(names[0]), "text", ""
        ):
            return ""
        for name in names:
            names += (self._definitions[name].read_names & self._definitions.keys()) - {*names}
        if not self.hidden_names.isdisjoint(names):
            raise TypeError(f"the hidden class {names[0]} cannot be sent to the student's code")
        return "\n".join(each.text for name, each in self._definitions.items() if name in names)

    def define_in_worker(self, statement: Statement) -> None:
        """Run a visible definition among the student's globals."""
        self._function_globals |= statement.read_names
        self._handle.get_worker_attribute(SUPPORT_MODULE, "execute")(statement.text)
        for name in statement.bound_names:
            self.forget(name)
            self._read.pop(name, None)

    def end_test(self, student_words: frozenset[str]) -> None:
        """Give later cells the globals that the visible part of the test has bound."""
        with self._handle.bypass_hooks():
            self._assign_globals(student_words, max_bytes=float("inf"))

    def __missing__(self, name: str) -> Any:
        if name in self._student_names:
            with suppress(KeyError):
                return self._read_global(name)
        elif name in self.setup_errors:
            raise self.setup_errors[name]
        elif name in self.trusted:
            if name in self._unchecked_imports:
                self._require_same_import(name)
            return self.trusted[name]
        if name in self.builtins:
            return self.builtins[name]
        if hasattr(builtins, name):
            return getattr(builtins, name)
        return self._read_global(name)

    def _require_same_import(self, name: str) -> None:
        with self._handle.bypass_hooks():
            actual = getattr(self._read_global(name), "__name__", None)
        if type(actual) not in (str, type(None)) or (
            actual != getattr(self.trusted[name], "__name__", None)
        ):
            raise ImportError(f"`{name}` is not the import that the exercise asks for")
        self._unchecked_imports.remove(name)

    def _read_global(self, name: str) -> Any:
        if copy := self._read.get(name):
            is_kept = copy.size > MAX_REREAD_BYTES or callable(copy.value) or not copy.is_stale
            with self._handle.bypass_hooks():
                if is_kept or self._write_back(name, copy):
                    return copy.value
        if name in self.undefined:
            raise KeyError(name)
        try:
            copy = self._read[name] = TrackedCopy(self._handle.value(name))
        except MissingAnswer as missing:
            if missing.record.response.error:
                raise
            self.undefined[name] = missing
            raise KeyError(name) from None
        copy.update_fingerprint()
        self._origins[id(copy.value)] = name, copy.value
        return copy.value

    def get_origin(self, value: Any) -> str | None:
        """Return the name of the worker's global that `value` is a copy of."""
        return self._origins.get(id(value), (None,))[0]

    def _write_back(self, name: str, copy: TrackedCopy) -> bool:
        if is_mutated := copy.update_fingerprint():
            self._handle.write_back(self._handle.import_module("__main__"), name, copy.value)
            copy.is_stale = False
        return is_mutated

    def _mark_stale(self) -> None:
        self.undefined = {}
        for copy in self._read.values():
            copy.is_stale = True

    def _rebind_mutated(self) -> None:
        """Replace a library's object that a call has mutated by the proxy of the worker's copy."""
        for value, proxy in self._handle.take_mutated_objects():
            self.update({name: proxy for name in self._list_own_names() if self[name] is value})

    def _synchronize(self) -> None:
        for name, copy in self._read.items():
            if copy.size <= MAX_REREAD_BYTES:
                self._write_back(name, copy)
        self._assign_globals(self._function_globals, MAX_REREAD_BYTES)

    def _assign_globals(self, used_names: frozenset[str] | set[str], max_bytes: float) -> None:
        """Send the test's globals that the student's code uses, unless they are secret."""
        for name in self._list_own_names() if self._is_shared else ():
            value, copy = self[name], self._assigned.get(name)
            is_public = name in used_names and name not in self.hidden_names
            if name in self._defined_names or isinstance(value, ModuleType):
                continue
            if not is_public and name not in self._shares:
                continue
            if copy and copy.value is value:
                if copy.size > max_bytes or not copy.update_fingerprint():
                    continue
            self._assigned[name] = copy = TrackedCopy(value)
            copy.update_fingerprint()
            self._read.pop(name, None)
            with suppress(UnsupportedArgumentError):
                self._handle.assign(name, self._handle.make_sendable(value))
                if name in self._shares and not callable(value):
                    # The solution's functions use this global, so the student's may change it.
                    self.pop(name)
                    del self._assigned[name]
                    self._student_names.add(name)
                    self._read[name] = copy

    def _list_own_names(self) -> list[str]:
        return [name for name in super().keys() if not name.startswith("__")]  # noqa: SIM118

    def __delitem__(self, name: str) -> None:
        is_own, is_in_worker = super().__contains__(name), name in self._assigned
        self.forget(name)
        self._read.pop(name, None)
        if self._is_shared and (is_in_worker or not is_own) and self._handle.defines(name):
            self._handle.delete(name)
        elif not is_own and name not in self:
            raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        if super().__contains__(name):
            return True
        return isinstance(name, str) and self._handle.defines(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self or name in self.trusted else default

    def keys(self) -> Any:
        worker_names = self._handle.call_support("list_names")
        return dict.fromkeys([*super().keys(), *map(str, worker_names)]).keys()

    def __iter__(self) -> Iterator[str]:
        yield from self.keys()

    def items(self) -> Any:
        return {name: self[name] for name in self if not name.startswith("_")}.items()

    def values(self) -> Any:
        return dict(self.items()).values()
