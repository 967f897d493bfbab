"""The worker's side of imported tests. It runs as the first cell, and imports no grader module.

Student code can replace any of it, so the grader process treats its results as student values.
"""

import os
import sys
import warnings
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

MAX_TRANSFER_BYTES = 32 << 20
MAX_WARNING_COUNT = 100


def list_files(root: Path) -> dict[str, tuple[int, int]]:
    """Return the size and the modification time of each file; a directory's name ends in `/`."""
    versions = {}
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        for path in (directory / name for name in names):
            if path.is_file():
                status = path.stat()
                versions[path.relative_to(root).as_posix()] = status.st_size, status.st_mtime_ns
        if directory != root:
            versions[f"{directory.relative_to(root).as_posix()}/"] = 0, 0
    return versions


def read_changes(root: Path, versions: dict[str, tuple[int, int]]) -> dict[str, bytes | None]:
    """Return the files that differ from `versions`, with None if deleted, and update `versions`."""
    current = list_files(root)
    changes: dict[str, bytes | None] = dict.fromkeys(versions.keys() - current.keys())
    remaining_bytes = MAX_TRANSFER_BYTES
    for name, version in sorted(current.items(), key=lambda item: item[1]):
        if versions.get(name) != version and version[0] <= remaining_bytes:
            remaining_bytes -= version[0]
            changes[name] = b"" if name.endswith("/") else (root / name).read_bytes()
    versions.clear()
    versions.update(current)
    return changes


def write_changes(root: Path, changes: dict[str, bytes | None]) -> None:
    for name, data in sorted(changes.items(), reverse=True):
        path = root / name
        try:
            if data is None:
                (path.rmdir if name.endswith("/") else path.unlink)()
            elif name.endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        except OSError:
            # The code that needs this file will fail with an error that names it.
            continue


def update_attribute(owner: Any, name: str, value: Any) -> None:
    """Make an attribute equal to `value`, in place if possible, so that its aliases change too."""
    current: Any = getattr(owner, name, None)
    is_array = hasattr(current, "flat") and current.shape == getattr(value, "shape", None)
    if type(current).__name__ != type(value).__name__:
        setattr(owner, name, value)
    elif isinstance(current, (dict, set)):
        current.clear()
        current.update(value)
    elif isinstance(current, list) or is_array:
        current[:] = value
    else:
        setattr(owner, name, value)


class SilentClient:
    """Replaces `otter.Notebook`, whose checks and exports have no effect on a grade."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: None


class WarningRecorder:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._caught: list[warnings.WarningMessage] = []

    def start(self) -> None:
        self._stack.close()
        self._caught = self._stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")

    def stop(self) -> list[tuple[str, str]]:
        """Return the nearest built-in category and the message of each warning."""
        self._stack.close()
        caught, self._caught = self._caught, []
        return [
            (
                next(c.__name__ for c in w.category.__mro__ if c.__module__ == "builtins"),
                str(w.message),
            )
            for w in caught[:MAX_WARNING_COUNT]
        ]


def install(module_name: str) -> ModuleType:
    namespace = vars(sys.modules["__main__"])
    recorder = WarningRecorder()

    classes: dict[str, Any] = {}

    def create_instance(source: str, name: str, data: Any, state: dict[str, Any]) -> Any:
        """Return `data` as an instance of the subclass `name`, which `source` defines."""
        if source not in classes:
            exec(source, scope := dict(namespace))
            classes[source] = scope[name]
        base: Any = type(data)
        instance = base.__new__(classes[source], data)
        if base in (list, dict, set):
            base.__init__(instance, data)
        getattr(instance, "__dict__", {}).update(state)
        return instance

    def run_examples(function: Any, *arguments: Any, **keywords: Any) -> None:
        import_module("doctest").run_docstring_examples(function, namespace, *arguments, **keywords)

    functions = {
        "record_warnings": recorder.start,
        "take_warnings": recorder.stop,
        "fingerprint": lambda value: hash(import_module("pickle").dumps(value)),
        "create_instance": create_instance,
        "run_examples": run_examples,
        "list_names": lambda: [name for name in namespace if isinstance(name, str)],
        "update_attribute": update_attribute,
        "resolve_name": lambda name: import_module("pkgutil").resolve_name(name),
        "evaluate": lambda source: eval(source, namespace),
        "execute": lambda source: exec(source, namespace),
    }
    return _add_module(module_name, functions)


def prepare_for_grading(module: ModuleType) -> None:
    root = Path.cwd()
    initial_versions = list_files(root)
    sent_versions: dict[str, tuple[int, int]] = {}

    def exchange_files(
        received: dict[str, bytes | None], course_files: list[str]
    ) -> dict[str, bytes | None]:
        """Write `received`, and return the changes that the grader process has not seen."""
        for name in course_files:
            if name in initial_versions:
                sent_versions[name] = initial_versions.pop(name)
        changes = read_changes(root, sent_versions)
        if received:
            write_changes(root, received)
            sent_versions.update(list_files(root))
        return changes

    vars(module)["exchange_files"] = exchange_files
    _add_module("otter", {"Notebook": SilentClient})
    os.environ["NBGRADER_EXECUTION"] = "autograde"


def install_nose(code: CodeType) -> None:
    tools = _add_module("nose.tools", {})
    exec(code, vars(tools))
    _add_module("nose", {"tools": tools, "__path__": []})


def _add_module(name: str, attributes: dict[str, Any]) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(attributes)
    return module
