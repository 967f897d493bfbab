"""Stop a regular expression that backtracks without end on a student's string.

A match holds the interpreter lock and cannot be interrupted in a thread. So each match runs first
in a subprocess, which can be killed.
"""

import inspect
import marshal
import os
import re
import subprocess
import sys
import threading
import unittest
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from grader.errors import GraderError
from grader.rubric.imported.isolation import WALL_TIME_FACTOR, get_execution

# The index of the string among the arguments of each method of a pattern.
STRING_INDICES = {
    "findall": 0, "finditer": 0, "fullmatch": 0, "match": 0, "prefixmatch": 0, "search": 0,
    "split": 0, "sub": 1, "subn": 1,
}  # fmt: skip
ASSERTIONS = (unittest.TestCase.assertRegex, unittest.TestCase.assertNotRegex)
PANDAS_METHODS = ("contains", "count", "extract", "extractall", "findall", "fullmatch", "match")
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "SYSTEMROOT")
SUBPROCESS_SOURCE = """\
import marshal, re, signal, sys
while sys.stdin.buffer.peek():
    method, pattern, flags, strings, cpu_seconds = marshal.load(sys.stdin.buffer)
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    compiled = re.compile(pattern, flags)
    for string in strings:
        getattr(compiled, method)(string)
    print(flush=True)
"""


def uses_regex(function: Any) -> bool:
    """Return whether `function` is one of those that `RegexGuard.call` understands."""
    if not issubclass(type(function), (BuiltinFunctionType, FunctionType, MethodType)):
        return False
    name, owner = function.__name__, getattr(function, "__self__", None)
    if type(owner) is re.Pattern or function.__module__ == "re":
        return name in STRING_INDICES
    is_pandas = type(owner).__name__ == "StringMethods" and name in PANDAS_METHODS
    return is_pandas or getattr(function, "__func__", None) in ASSERTIONS


def _describe_match(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[re.Pattern[Any], list[Any]]:
    """Return the pattern and the strings of a call."""
    owner = getattr(function, "__self__", None)
    if type(owner) is re.Pattern:
        return owner, [*arguments, *keywords.values()][STRING_INDICES[function.__name__] :][:1]
    values = inspect.signature(function).bind(*arguments, **keywords).arguments
    if owner is None:
        return re.compile(values["pattern"], values.get("flags", 0)), [values["string"]]
    if isinstance(owner, unittest.TestCase):
        text, pattern, *_ = values.values()
        return re.compile(pattern), [text]
    flags = values.get("flags", 0) | (0 if values.get("case", True) else re.I)
    return re.compile(values["pat"], flags), list(owner._data) if values.get("regex", True) else []


def _start_subprocess() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", SUBPROCESS_SOURCE]
    # Other threads change the process's environment, so inheriting it would be a data race.
    environment = {name: os.environ[name] for name in LOADER_VARIABLES if name in os.environ}
    try:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
    except OSError as error:
        raise GraderError(
            f"the subprocess for regular expressions did not start: {error}"
        ) from None


class RegexGuard:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call `function`, unless its match takes longer than the test's timeout."""
        try:
            pattern, strings = _describe_match(function, arguments, keywords)
        except (TypeError, re.error):
            # The call raises the error that the test should see.
            return function(*arguments, **keywords)
        kind: Any = str if isinstance(pattern.pattern, str) else bytes
        strings = [kind(each) for each in strings if issubclass(type(each), kind)]
        method = re.sub(r"^(assert.*|contains|extract)$", "search", function.__name__)
        method = method if method.endswith(("match", "search")) else "findall"
        execution = get_execution()
        seconds = execution.timeout_seconds
        request = marshal.dumps(
            (method, kind(pattern.pattern), int(pattern.flags), strings, seconds)
        )
        with execution.suspend():
            execution.has_timed_out |= not self._run_match(request, WALL_TIME_FACTOR * seconds)
        return function(*arguments, **keywords)

    def _run_match(self, request: bytes, timeout_seconds: float) -> bool:
        """Return whether the subprocess finished the match within `timeout_seconds`."""
        process = self._process = self._process or _start_subprocess()
        assert process.stdin and process.stdout
        timer = threading.Timer(timeout_seconds, process.kill)
        timer.start()
        process.stdin.write(request)
        process.stdin.flush()
        is_finished = bool(process.stdout.readline())
        timer.cancel()
        if not is_finished:
            self.close()
        return is_finished

    def close(self) -> None:
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None
