"""The functions that instrumented test code calls. See `compilation`.

They redirect to the worker whatever a test does to the student's interpreter: patching a library,
seeding a generator, inspecting a function or evaluating a string.
"""

import builtins
import functools
import math
import operator
import random
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Collection
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from grader.rubric.forwarding import get_link
from grader.rubric.imported.comparisons import are_containers_equal, is_instance, is_same_definition
from grader.rubric.imported.compilation import NUMPY_ALIASES, compile_statements
from grader.rubric.imported.frameworks import run_unittest_main
from grader.rubric.imported.handle import TestHandle
from grader.rubric.imported.isolation import TestTimeout, get_execution
from grader.rubric.imported.models import COMPARISON_LIBRARIES
from grader.rubric.imported.namespace import TestNamespace
from grader.rubric.imported.patching import PatchTargets
from grader.rubric.imported.preparation import SUPPORT_MODULE
from grader.rubric.imported.regex_guard import RegexGuard, uses_regex

# The interpreter cannot interrupt one operation on a larger integer, sequence or range.
MAX_INTEGER_BITS = 4_000_000
MAX_SEQUENCE_LENGTH = 20_000_000
MAX_FACTORIAL_ARGUMENT = 200_000
ITERATING_FUNCTIONS = (
    all, any, enumerate, filter, frozenset, list, map, max, min, reversed, set, sorted, sum, tuple,
    zip, math.fsum, math.prod, np.array, np.asarray,
)  # fmt: skip
TEMPORARY_FILE_FUNCTION_IDS = frozenset(map(id, (
    tempfile.mkdtemp, tempfile.mkstemp, tempfile.NamedTemporaryFile, tempfile.TemporaryDirectory,
    tempfile.TemporaryFile,
)))  # fmt: skip
# The functions of these modules need the object itself, so for a proxy they run in the worker.
INSPECTION_MODULES = ("copy", "dataclasses", "dis", "inspect")
# These read the student's docstrings, or create an object that only the student's code uses.
WORKER_FUNCTIONS = (("doctest", "testmod"), ("unittest.mock", "mock_open"))


@functools.cache
def _index_random_functions() -> dict[int, tuple[str, str]]:
    """Map the id of each function that uses a global random state to its module and name."""
    return {
        id(function): (module.__name__, name)
        for module, generator in ((random, random.Random), (np.random, np.random.RandomState))
        for name, function in vars(module).items()
        if not name.startswith("_") and hasattr(generator, name)
    }


def _require_at_most(size: float, limit: int) -> None:
    if size > limit:
        get_execution().has_timed_out = True
        raise TestTimeout


def _limit_range(value: Any) -> Any:
    if type(value) is range:
        _require_at_most(len(value[: MAX_SEQUENCE_LENGTH + 1]), MAX_SEQUENCE_LENGTH)
    return value


class Hooks:
    def __init__(
        self, handle: TestHandle, namespace: TestNamespace, shared_random_state: bool
    ) -> None:
        self.targets = PatchTargets(handle, namespace)
        self.regex_guard = RegexGuard()
        self.test_source = ""
        self.scripts: Collection[str] = ()
        self.display_value: Callable[[Any], None] = lambda _: None
        self._handle = handle
        self._namespace = namespace
        self._shared_random_state = shared_random_state
        self._operands: dict[int, dict[str, Any]] = {}
        self._replacements: dict[int, Callable[..., Any]] = {
            id(eval): functools.partial(self._evaluate, "evaluate"),
            id(exec): functools.partial(self._evaluate, "execute"),
            id(unittest.main): functools.partial(run_unittest_main, namespace),
            id(isinstance): is_instance,
            id(id): self._get_identity,
            id(pow): self._raise_to_power,
            id(time.sleep): _sleep,
            id(setattr): lambda owner, *rest: setattr(self.targets.resolve(owner), *rest),
            id(delattr): lambda owner, name: delattr(self.targets.resolve(owner), name),
            **{id(f): functools.partial(_iterate_bounded, f) for f in ITERATING_FUNCTIONS},
            **{
                id(function): functools.partial(_count_bounded, function)
                for function in (math.factorial, math.comb, math.perm)
            },
        }

    def resolve_function(self, function: Any) -> Any:
        if replacement := self._replacements.get(id(function)):
            return replacement
        if location := _index_random_functions().get(id(function)):
            if self._shared_random_state:
                return functools.partial(self._call_in_worker, *location)
            if location[1] == "seed":
                return functools.partial(self._call_in_both, function, *location)
        if id(function) in TEMPORARY_FILE_FUNCTION_IDS:
            # The worker gets a copy of the files in the working directory.
            return functools.partial(function, dir=".")
        if uses_regex(function):
            return functools.partial(self.regex_guard.call, function)
        if type(function) is BuiltinFunctionType and function.__module__ == "torch":
            return functools.partial(self._call_torch, function)
        if type(function) is not FunctionType:
            return function
        module, name = function.__module__, function.__name__
        if module in INSPECTION_MODULES:
            return functools.partial(self._inspect, function)
        if (module, name) in WORKER_FUNCTIONS:
            return self._handle.get_worker_attribute(module, name)
        if (module, name) == ("doctest", "run_docstring_examples"):
            run = self._handle.get_worker_attribute(SUPPORT_MODULE, "run_examples")
            return lambda target, _, *arguments, **keywords: run(target, *arguments, **keywords)
        if (module, name) == ("importlib", "reload"):
            return lambda each: self._inspect(function, each) if get_link(each) else each
        if module == "unittest.mock" and name in ("patch", "_patch_object"):
            return functools.partial(self.targets.patch, function)
        if (module, name) == ("importlib", "import_module"):
            return lambda name: self._namespace.builtins["__import__"](name, fromlist=["__name__"])
        if (module, name) == ("torch.random", "manual_seed"):
            return functools.partial(self._call_in_both, function, "torch", name)
        if module in sys.modules and module.partition(".")[0] not in COMPARISON_LIBRARIES:
            return functools.partial(self._call_library, function)
        return function

    def _call_library(self, function: FunctionType, /, *arguments: Any, **keywords: Any) -> Any:
        """Call `function` here, or in the worker if it cannot work with a proxy."""
        try:
            return function(*arguments, **keywords)
        except (AttributeError, TypeError):
            location = function.__module__, function.__name__
            has_proxy = any(map(get_link, (*arguments, *keywords.values())))
            if not has_proxy or not self._handle.request_permission(f"call {'.'.join(location)}"):
                raise
        return self._handle.get_worker_attribute(*location)(*arguments, **keywords)

    def _call_torch(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Create a tensor that requires a gradient in the worker, where its graph will be."""
        tensor = function(*arguments, **keywords)
        if keywords.get("requires_grad") is not True:
            return tensor
        return self._call_in_worker("torch", "tensor", tensor.detach().numpy(), requires_grad=True)

    def _call_in_worker(self, module: str, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        function = self._handle.get_worker_attribute(module, name)
        with self._handle.bypass_hooks():
            return function(*arguments, **keywords)

    def _call_in_both(
        self, function: Any, module: str, name: str, /, *arguments: Any, **keywords: Any
    ) -> Any:
        self._call_in_worker(module, name, *arguments, **keywords)
        return function(*arguments, **keywords)

    def _inspect(self, function: FunctionType, /, *arguments: Any, **keywords: Any) -> Any:
        if not any(map(get_link, arguments)):
            return function(*arguments, **keywords)
        return self._call_in_worker(function.__module__, function.__name__, *arguments, **keywords)

    def _evaluate(self, operation: str, source: Any, *namespaces: Any) -> Any:
        """Run a string in the worker, unless it is a name, a course's script or in the test."""
        if type(source) is not str:
            raise PermissionError("an imported test may pass only a string to `eval` or `exec`")
        if operation == "execute" and source in self.scripts:
            for statement in compile_statements(source, "<script>", "last"):
                exec(statement.code, self._namespace)
            return None
        quoted = (f"'{source}'", f'"{source}"', repr(source))
        if not source.isidentifier() and not any(text in self.test_source for text in quoted):
            return self._handle.get_worker_attribute(SUPPORT_MODULE, operation)(source)
        frame = sys._getframe(1)
        function = builtins.eval if operation == "evaluate" else builtins.exec
        return function(source, *namespaces or (frame.f_globals, frame.f_locals))

    def resolve_assignment_target(self, owner: Any) -> Any:
        return self.targets.resolve(owner) if isinstance(owner, (ModuleType, type)) else owner

    def apply_operator(self, name: str, left: Any, right: Any) -> Any:
        if type(left) is int and type(right) is int:
            if name != "mul" and abs(left) > (name == "pow"):
                bit_count = right * left.bit_length() if name == "pow" else right
                _require_at_most(bit_count, MAX_INTEGER_BITS)
            _require_at_most(min(left.bit_length(), right.bit_length()), MAX_INTEGER_BITS)
        elif name == "mul":
            for sequence, count in ((left, right), (right, left)):
                if type(sequence) in (list, tuple, str, bytes) and type(count) is int:
                    _require_at_most(len(sequence) * count, MAX_SEQUENCE_LENGTH)
        return getattr(operator, name)(left, right)

    def _raise_to_power(self, base: Any, exp: Any, mod: Any = None) -> Any:
        return self.apply_operator("pow", base, exp) if mod is None else pow(base, exp, mod)

    def get_special_attribute(self, owner: Any, name: str) -> Any:
        """Read a method such as `__init__` from the worker; a proxy would return its own."""
        value, link = getattr(owner, name, None), get_link(owner)
        is_method = callable(value) and not isinstance(value, type)
        if link and (is_method or value is None or name in ("__dict__", "__bases__", "__mro__")):
            return link.read(name)
        return getattr(owner, name)

    def get_renamed_attribute(self, owner: Any, name: str) -> Any:
        return NUMPY_ALIASES[name] if owner is np else getattr(owner, name)

    def is_member(self, item: Any, container: Any) -> bool:
        return item in (container if type(item) is int else _limit_range(container))

    def is_equal(self, left: Any, right: Any) -> Any:
        if is_same_definition(self._handle, left, right):
            return True
        try:
            return left == right
        except ValueError:
            # Containers compare the arrays in them by identity, which copies do not keep.
            if type(left) not in (list, tuple, dict) or type(left) is not type(right):
                raise
            return are_containers_equal(left, right)

    def _get_identity(self, value: Any) -> Any:
        name = self._namespace.get_origin(value)
        if name is None or get_link(value):
            return id(value)
        return -self._handle.call_support("evaluate", f"id({name})")

    def is_same_object(self, left: Any, right: Any) -> bool:
        if left is right or is_same_definition(self._handle, left, right):
            return True
        if type(left) is type(right) is str and left.isidentifier():
            # The compiler interns such literals, which a copy does not keep.
            return bool(left == right)
        if isinstance(left, type) and isinstance(right, type):
            # The mirror of a library's class equals that class.
            return left == right
        names = self._namespace.get_origin(left), self._namespace.get_origin(right)
        if None in names or type(left) is not type(right):
            return False
        return self._handle.call_support("evaluate", " is ".join(map(str, names))) is True

    def check_timeout(self) -> None:
        get_execution().check_timeout()

    def begin_assertion(self, key: int) -> None:
        self._operands[key] = {}

    def record_operand[T](self, key: int, text: str, value: T) -> T:
        self._operands[key][text] = value
        return value

    def create_assertion_error(self, key: int, *message: Any) -> AssertionError:
        error = AssertionError(*message)
        vars(error)["operands"] = self._operands.pop(key)
        return error


def _iterate_bounded(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    return function(*map(_limit_range, arguments), **keywords)


def _count_bounded(function: Callable[..., Any], /, *arguments: Any) -> Any:
    if arguments and isinstance(arguments[-1], (int, np.integer)):
        _require_at_most(int(arguments[-1]), MAX_FACTORIAL_ARGUMENT)
    return function(*arguments)


def _sleep(seconds: float) -> None:
    execution = get_execution()
    execution.charge_seconds(seconds)
    with execution.suspend():
        time.sleep(seconds)
