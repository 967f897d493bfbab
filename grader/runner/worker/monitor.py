"""Detect the exceptions that the grading environment causes, even if student code catches them."""

import errno
import multiprocessing
import os
import pickle
import re
import shutil
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType

from IPython.core.error import UsageError
from msgspec.structs import replace

from grader.runner.protocol.bounds import MAX_ITEM_COUNT
from grader.runner.protocol.errors import DISK_FULL_EXIT_CODE, MIN_FREE_BYTES, EnvironmentCause
from grader.runner.protocol.tracebacks import FrameLocator, truncate_text
from grader.runner.worker.paths import get_child_errors_path, has_child_errors

MONITORING_TOOL_ID = 4
REFUSAL_ERRNOS = (errno.EACCES, errno.EPERM, errno.ENOSYS)
# Compiled libraries report a refusal as text.
REFUSAL_MESSAGE = re.compile("Permission denied|Operation not permitted")
# pandas reports a missing optional dependency in a message, without the original exception.
MISSING_DEPENDENCY = re.compile(r"(?:optional dependency '|`Import )(\w+)")
# Paths that a student's machine also has and lets them read. Other processes are not among them.
SYSTEM_PATH = re.compile(r"/($|(etc|usr|opt|var|run|sys|dev)(/|$)|proc(/(?!\d)|$))")
NETWORK_ACCESS = EnvironmentCause("sandbox", "network access")
FILE_ACCESS = EnvironmentCause("sandbox", "file access outside the working directory")
SYSTEM_CALL = EnvironmentCause("sandbox", "a restricted system call")


class EnvironmentMonitor:
    """Inspect each exception that reaches a frame of student code."""

    def __init__(self) -> None:
        self._locator = FrameLocator(os.devnull)
        self._root = ""
        self._is_confined = False
        self._causes: list[EnvironmentCause] = []
        self._latest_cause: EnvironmentCause | None = None
        # The latest cause that may have prevented a download or another write to a file.
        self._missing_file_cause: EnvironmentCause | None = None
        # Enabling an event makes all code re-instrument itself, so the fork server does it once.
        sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "grader")
        sys.monitoring.set_events(MONITORING_TOOL_ID, sys.monitoring.events.RAISE)

    def start(self, root: str, work_directory: str, is_confined: bool) -> None:
        self._locator = FrameLocator(work_directory)
        self._root = root
        self._is_confined = is_confined
        event = sys.monitoring.events.RAISE
        sys.monitoring.register_callback(MONITORING_TOOL_ID, event, self._on_raise)

    def take_causes(self) -> tuple[EnvironmentCause, ...]:
        """Return the distinct causes that were recorded since the last call."""
        if has_child_errors():
            path = Path(get_child_errors_path())
            # The file ends with an EOFError.
            with suppress(Exception), path.open("rb") as file:
                path.unlink()
                for _ in range(MAX_ITEM_COUNT):
                    self.inspect(pickle.load(file))
        causes, self._causes = self._causes, []
        return tuple(causes)

    def record_refusal(self, cause: EnvironmentCause) -> None:
        if self._is_confined:
            self._missing_file_cause = self._record(cause)

    def expect_missing_file(self, cause: EnvironmentCause) -> None:
        """Record `cause` only if a file turns out to be missing."""
        if self._is_confined:
            self._missing_file_cause = cause

    def inspect(self, error: BaseException) -> EnvironmentCause | None:
        """Record and return the cause of `error`. Exit if the grader's disk is full."""
        chain = list(_walk_chain(error))
        # A pool's process passes the error on to its parent, which would otherwise wait for it.
        if (
            self._root
            and not multiprocessing.parent_process()
            and (
                any(getattr(each, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for each in chain)
                or shutil.disk_usage(self._root).free < MIN_FREE_BYTES
            )
        ):
            os._exit(DISK_FULL_EXIT_CODE)
        cause = next(filter(None, map(self._classify, chain)), None)
        if cause:
            cause = self._record(cause)
            # A failed import prevents nothing until its name is used.
            if not isinstance(error, ModuleNotFoundError):
                self._missing_file_cause = cause
        elif isinstance(error, NameError):
            self._missing_file_cause = self._latest_cause
        elif isinstance(error, UsageError) and "Cell magic" in str(error) and self._latest_cause:
            # The extension that defines the magic could not be loaded.
            self._record(self._latest_cause)
        elif isinstance(error, FileNotFoundError) and self._missing_file_cause:
            self._record(self._missing_file_cause)
        return cause

    def _on_raise(self, code: CodeType, _: int, error: BaseException) -> None:
        if isinstance(error, (ImportError, OSError, RuntimeError, UsageError)):
            if type(error) is not RecursionError and self._locator.locate_frame(
                code.co_filename, 0, ""
            ):
                self.inspect(error)

    def _record(self, cause: EnvironmentCause) -> EnvironmentCause:
        """Record `cause` once for each location, and not again as its exception propagates."""
        frames = self._locator.get_current_frames()
        located = self._latest_cause = replace(cause, frames=frames)
        for known in reversed(self._causes):
            if known.cause == cause.cause and known.frames[: len(frames)] == frames:
                return known
        if len(self._causes) < MAX_ITEM_COUNT:
            self._causes.append(located)
        return located

    def _classify(self, error: BaseException) -> EnvironmentCause | None:
        if isinstance(error, ModuleNotFoundError):
            name = _get_missing_package(error)
            return EnvironmentCause("missing-module", truncate_text(name)) if name else None
        if type(error) is ImportError and (match := MISSING_DEPENDENCY.search(str(error))):
            return EnvironmentCause("missing-module", truncate_text(match[1]))
        if not self._is_confined:
            return None
        if isinstance(error, socket.gaierror):
            return NETWORK_ACCESS
        if type(error) is RuntimeError and REFUSAL_MESSAGE.search(str(error)):
            return FILE_ACCESS
        if not isinstance(error, OSError) or error.errno not in REFUSAL_ERRNOS:
            return None
        if isinstance(error.filename, str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(error.filename2 or error.filename))
            return FILE_ACCESS if self._is_ordinarily_allowed(path) else None
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        uses_socket = any(frame.f_globals.get("__name__") == "socket" for frame in frames)
        return NETWORK_ACCESS if uses_socket else SYSTEM_CALL

    def _is_ordinarily_allowed(self, path: str) -> bool:
        """Return False for a file that only the grader's machine has, or that is protected."""
        if f"{path}/".startswith(f"{self._root}/") or path.startswith(f"/proc/{os.getpid()}/"):
            return True
        try:
            mode = os.stat(path).st_mode  # noqa: PTH116
        except OSError:
            return True
        return bool(SYSTEM_PATH.match(path) and mode & 0o004)


def _walk_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and the exceptions that led to it. The bound guards against a cycle."""
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _get_missing_package(error: ModuleNotFoundError) -> str:
    """Return the name of the package to install, or "" if an installed one lacks a submodule."""
    name = str(error.name or "")
    parent = sys.modules.get(name.rpartition(".")[0])
    is_namespace = hasattr(parent, "__path__") and not getattr(parent, "__file__", None)
    return name if parent is None or is_namespace else ""
