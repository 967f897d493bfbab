"""Translate the paths that student code uses to those that exist in the worker.

`/tmp` is redirected to the worker's private directory, and a file is found although its path has
backslashes, another case or another Unicode normalization. This is a convenience and no
protection: the kernel checks whichever path results.

Libraries bind `open` and its relatives at import, so `install_wrappers` runs before any is
imported. This module must therefore import only the standard library. It is also the
`sitecustomize` module of each Python interpreter that student code starts.
"""

import builtins
import functools
import importlib
import os
import pickle
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterator, MutableMapping
from contextlib import suppress
from typing import Any, Self

TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")
# The working directory on Colab.
COLAB_DIRECTORY = "/content"
# Holds the pickled exceptions that ended child processes, until the worker's monitor reads them.
CHILD_ERRORS_PATH = "/tmp/.child-errors"
PATH_IN_COMMAND = re.compile(r"""(?<![\w./~-])/[^\s'";|&<>():,]+""")

# The parameters of each function, up to its last path. `_` is a parameter that is not a path.
OS_FUNCTIONS = {
    **dict.fromkeys(("open", "stat", "lstat", "access", "statvfs", "readlink"), "path"),
    **dict.fromkeys(("listdir", "scandir", "chdir", "mkdir", "rmdir", "remove"), "path"),
    **dict.fromkeys(("unlink", "truncate", "chmod", "utime"), "path"),
    **dict.fromkeys(("rename", "replace", "link", "symlink"), "src dst"),
    "makedirs": "name",
}
# These pass a path to compiled code, which does not go through the functions above.
LIBRARY_FUNCTIONS = {
    "glob": {"iglob": "pathname"},
    "scipy.io": {"mmread": "source", "mmwrite": "target"},
    "sqlite3": {"connect": "database"},
    "torch": {"save": "_ f", "load": "f", "from_file": "filename"},
    "torch.jit": {"save": "_ f", "load": "f"},
}
CREATING_FUNCTIONS = {
    "mkdir", "makedirs", "rename", "replace", "link", "symlink", "save", "mmwrite",
}  # fmt: skip

_access, _listdir, _lstat = os.access, os.listdir, os.lstat
# Read now, because the sandbox refuses it later.
with open(__file__, encoding="utf-8") as _file:  # noqa: PTH123
    _SOURCE = _file.read()


class PathTranslator:
    """Translate paths for the worker whose files are under `root`."""

    def __init__(
        self, root: str, redirects: dict[str, str], real_paths: Collection[str] | None
    ) -> None:
        """An entry of a redirected directory stays real if it leads to one of `real_paths`.

        With None, for an unconfined worker, every entry that exists stays real.
        """
        self._arguments = root, redirects, real_paths and list(real_paths)
        self.prefix = f"{root}/"
        self._redirects = redirects
        self._real_paths = real_paths and [f"{path}/" for path in real_paths]
        child_errors_path = self.redirect(CHILD_ERRORS_PATH)
        self.child_errors_path = "" if child_errors_path == CHILD_ERRORS_PATH else child_errors_path

    def translate(self, path: str, creates: bool = False) -> str:
        # SQLite also takes a URI, which is how `shelve` opens it.
        if path.startswith("file:/"):
            return f"file:{self.redirect('/' + path.removeprefix('file:').lstrip('/'))}"
        path = self.redirect(path)
        if (path.startswith("/") and not path.startswith(self.prefix)) or _exists(path):
            return path
        return self._find_spelling(path, creates) or path

    def redirect(self, path: str) -> str:
        for source, target in self._redirects.items():
            if path == source or path.startswith(f"{source}/"):
                remainder = path.removeprefix(source)
                name = remainder.lstrip("/").partition("/")[0]
                # Code tests whether /content exists to detect Colab.
                is_real = self._is_real(f"{source}/{name}") if name else source == COLAB_DIRECTORY
                return path if is_real else target + remainder
        return path

    def extend_environment(self, environment: MutableMapping[str, str]) -> None:
        """Make an interpreter that starts with `environment` translate paths in the same way."""
        directory = f"{self._redirects[TEMPORARY_DIRECTORIES[0]]}/.startup"
        if not _exists(directory):
            os.mkdir(directory)  # noqa: PTH102
            with open(f"{directory}/sitecustomize.py", "w", encoding="utf-8") as file:  # noqa: PTH123
                file.write(f"{_SOURCE}\nadapt_interpreter(PathTranslator{self._arguments!r})\n")
        entries = [directory, *environment.get("PYTHONPATH", "").split(os.pathsep)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys(entries)))

    def _is_real(self, entry: str) -> bool:
        if self._real_paths is None:
            return _exists(entry)
        return any(path.startswith(f"{entry}/") for path in self._real_paths)

    def _find_spelling(self, path: str, creates: bool) -> str | None:
        """Return `path` as Windows or macOS would resolve it, or None if that is impossible.

        A new file keeps its name, so that `C.npy` and `c.npy` stay two files.
        """
        path = path.replace("\\", "/")
        if _exists(path):
            return path
        *parents, name = path.removeprefix(self.prefix).split("/")
        directories = [self.prefix if path.startswith(self.prefix) else ""]
        for parent in parents:
            directories = [f"{match}/" for each in directories for match in _match(each, parent)]
        if not directories:
            return None
        matches = [] if creates else [m for each in directories for m in _match(each, name)]
        return matches[0] if len(matches) == 1 else directories[0] + name


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except (OSError, ValueError):
        return False
    return True


def _fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _match(directory: str, name: str) -> list[str]:
    """Return the entries of `directory` that equal `name` when folded, an exact match first."""
    if name in ("", ".", ".."):
        return [directory + name]
    try:
        matches = [entry for entry in _listdir(directory or ".") if _fold(entry) == _fold(name)]
    except (OSError, ValueError):
        return [directory + name] if _exists(directory + name) else []
    return [directory + entry for entry in sorted(matches, key=lambda each: (each != name, each))]


class _PathWrapper:
    """Call `function` with translated paths. Like a builtin, it does not bind as a method."""

    translator: PathTranslator | None = None

    def __init__(self, module: Any, name: str, parameters: str) -> None:
        self._function = getattr(module, name)
        functools.update_wrapper(self, self._function)
        self.__module__, self._name, self._parameters = module.__name__, name, parameters.split()

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return repr(self._function)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not self.translator or any(keywords[k] for k in keywords if k.endswith("dir_fd")):
            return self._function(*arguments, **keywords)
        positional = list(arguments)
        originals: dict[str, str] = {}
        is_bytes = False
        for index, parameter in enumerate(self._parameters):
            container: Any = positional if index < len(positional) else keywords
            key = index if index < len(positional) else parameter
            value = positional[index] if index < len(positional) else keywords.get(parameter)
            if parameter != "_" and isinstance(value, str | bytes | os.PathLike):
                creates = parameter == self._parameters[-1] and self._creates(arguments, keywords)
                path = os.fsdecode(value)
                spelled = path.replace("\\", "/") if self._name == "makedirs" else path
                translated = self.translator.translate(spelled, creates)
                if translated != path:
                    is_bytes = isinstance(os.fspath(value), bytes)
                    container[key] = os.fsencode(translated) if is_bytes else translated
                    originals[translated] = path
        try:
            result = self._function(*positional, **keywords)
        except OSError as error:
            if self._name in ("chmod", "utime") and positional and self._is_own(positional[0]):
                return None
            # The translated path contains a random name, which must not reach the feedback.
            if error.filename in originals:
                error.filename = originals[error.filename]
            if error.filename2 in originals:
                error.filename2 = originals[error.filename2]
            raise
        if self._name == "scandir" and originals and not is_bytes:
            return _DirectoryScan(result, *originals.values())
        return result

    def _creates(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        if self._name != "open":
            return self._name in CREATING_FUNCTIONS
        mode = arguments[1] if len(arguments) > 1 else keywords.get("mode", "")
        return bool(mode & os.O_CREAT if isinstance(mode, int) else {"w", "x"} & set(str(mode)))

    def _is_own(self, path: Any) -> bool:
        """Return whether `path` is the worker's. The sandbox refuses mode and time changes."""
        assert self.translator
        if isinstance(path, int):
            return False
        path = os.path.realpath(os.fsdecode(path))
        return path.startswith(self.translator.prefix) and _exists(path)


class _DirectoryScan:
    """An `os.scandir` iterator whose entries have paths under the untranslated `directory`."""

    def __init__(self, scan: Any, directory: str) -> None:
        self._scan, self._directory, self.close = scan, directory, scan.close

    def __iter__(self) -> Iterator["_DirectoryEntry"]:
        return self

    def __next__(self) -> "_DirectoryEntry":
        entry = next(self._scan)
        return _DirectoryEntry(entry, os.path.join(self._directory, entry.name))  # noqa: PTH118

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _DirectoryEntry:
    def __init__(self, entry: os.DirEntry[str], path: str) -> None:
        self._entry, self.path = entry, path

    def __fspath__(self) -> str:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


def wrap_functions(module: Any, functions: dict[str, str]) -> None:
    for name in functions.keys() & vars(module).keys():
        setattr(module, name, _PathWrapper(module, name, functions[name]))


def install_wrappers() -> None:
    """Wrap the standard library's path functions. They do nothing more until `activate`."""
    if sys.platform != "linux":
        return
    io = importlib.import_module("io")
    wrap_functions(io, {"open": "file", "open_code": "path"})
    vars(builtins).update(open=io.open)
    wrap_functions(os, OS_FUNCTIONS)
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supported.update({getattr(os, f.__name__) for f in supported if f.__name__ in OS_FUNCTIONS})
    os.system = _wrap_command_runner(os.system, 0)
    popen = importlib.import_module("subprocess").Popen
    popen.__init__ = _wrap_command_runner(popen.__init__, 1)


def redirect_command(command: Any) -> Any:
    """Redirect the paths in a shell command or in a list of arguments."""
    translator = _PathWrapper.translator
    if isinstance(command, list | tuple):
        return [redirect_command(each) for each in command]
    if translator and isinstance(command, str | os.PathLike):
        return PATH_IN_COMMAND.sub(lambda m: translator.redirect(m[0]), os.fsdecode(command))
    return command


def _wrap_command_runner(function: Callable[..., Any], index: int) -> Callable[..., Any]:
    """Wrap `function`, whose argument at `index` is a command, to redirect the paths in it."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        positional = [
            redirect_command(each) if i == index else each for i, each in enumerate(arguments)
        ]
        keywords |= {
            key: redirect_command(keywords[key]) for key in keywords.keys() & {"args", "cwd"}
        }
        if translator := _PathWrapper.translator:
            if keywords.get("env"):
                keywords["env"] = dict(keywords["env"])
            translator.extend_environment(keywords.get("env") or os.environ)
        return function(*positional, **keywords)

    return wrapper


def get_child_errors_path() -> str:
    """Return the worker's own `CHILD_ERRORS_PATH`, or "" where paths are not translated."""
    return _PathWrapper.translator.child_errors_path if _PathWrapper.translator else ""


def has_child_errors() -> bool:
    """Test for the file without raising an exception, since every response does this."""
    return _access(get_child_errors_path(), os.F_OK)


def save_child_error(error: BaseException) -> None:
    if isinstance(error, ImportError | OSError):
        with suppress(Exception), open(get_child_errors_path(), "ab") as file:  # noqa: PTH123
            file.write(pickle.dumps(error))


def adapt_interpreter(translator: PathTranslator) -> None:
    """Set up an interpreter that student code started."""

    def save_and_print_error(*exc_info: Any) -> None:
        save_child_error(exc_info[1])
        sys.__excepthook__(*exc_info)

    install_wrappers()
    activate(translator)
    sys.excepthook = save_and_print_error


def activate(translator: PathTranslator) -> None:
    """Apply `translator` to all wrapped functions, and to the entries of `sys.path`."""

    def create_finder(entry: str) -> Any:
        if (translated := translator.translate(entry)) != entry:
            for hook in other_hooks:
                with suppress(ImportError):
                    return hook(translated)
        raise ImportError(f"{entry!r} needs no translation")

    other_hooks = list(sys.path_hooks)
    sys.path_hooks.insert(0, create_finder)
    _PathWrapper.translator = translator
