"""Run test code in a thread with a timeout, and with its own copy of process-wide state.

One thread at a time executes test code. It holds `_execution_lock`, and has its streams, warning
filters and random states swapped in. It releases both while it waits for a worker.
"""

import contextvars
import ctypes
import functools
import io
import os
import random
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import psutil

from grader.rubric.imported.audit import AuditPolicy, set_thread_policy

if sys.platform == "linux":
    import resource

POLL_SECONDS = 0.05
# A thread that does not stop this long after its timeout is inside a C function, and is abandoned.
GRACE_SECONDS = 2.0
# The limit on wall time spent holding the lock, as a multiple of the limit on CPU time.
WALL_TIME_FACTOR = 5
MAX_OUTPUT_LENGTH = 1 << 20
# An array of a wrong shape can broadcast to more memory than the machine has.
MAX_ALLOCATED_BYTES = 2 << 30
RANDOM_SEED = 0
# nbgrader sets this environment variable, and tests may branch on it.
MODE_VARIABLE = "NBGRADER_EXECUTION"

_execution_lock = threading.Lock()
_thread_local = threading.local()

Accessors = tuple[Callable[[], Any], Callable[[Any], object]]


class TestTimeout(BaseException):
    """The test exceeded its time limit, or began an operation that would exceed it."""


class CapturedStream(io.StringIO):
    """Capture what test code writes, and forward what other threads write to `original`."""

    def __init__(self, original: TextIO) -> None:
        super().__init__()
        self._original = original

    def write(self, text: str) -> int:
        if not hasattr(_thread_local, "execution"):
            return self._original.write(text)
        return super().write(text) if self.tell() < MAX_OUTPUT_LENGTH else len(text)

    def take_text(self) -> str:
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        return text


def _access_attribute(owner: object, name: str) -> Accessors:
    return functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)


def _set_warning_filters(filters: list[Any]) -> None:
    warnings.filters = filters
    warnings._filters_mutated()  # type: ignore[attr-defined]


def _set_mode_variable(value: str | None) -> None:
    if value is None:
        os.environ.pop(MODE_VARIABLE, None)
    else:
        os.environ[MODE_VARIABLE] = value


class TestEnvironment:
    """The process-wide state of one submission's tests. `directory` is their working directory."""

    def __init__(self, directory: Path | None, policy: AuditPolicy, uses_random: bool) -> None:
        self.directory = directory
        self.policy = policy
        with _execution_lock:
            self.stdout, self.stderr = CapturedStream(sys.stdout), CapturedStream(sys.stderr)
        self.context = contextvars.Context()
        self._state: dict[Accessors, Any] = {
            _access_attribute(sys, "path"): list(sys.path),
            (lambda: os.environ.get(MODE_VARIABLE), _set_mode_variable): "autograde",
            _access_attribute(sys, "stdin"): io.StringIO(),
            _access_attribute(sys, "stdout"): self.stdout,
            _access_attribute(sys, "stderr"): self.stderr,
            (lambda: warnings.filters, _set_warning_filters): [("ignore", None, Warning, None, 0)],
        }
        if sys.platform == "linux":
            get_limit = functools.partial(resource.getrlimit, resource.RLIMIT_DATA)
            set_limit = functools.partial(resource.setrlimit, resource.RLIMIT_DATA)
            self._memory_accessors = get_limit, set_limit
        if uses_random:
            self._state[random.getstate, random.setstate] = random.Random(RANDOM_SEED).getstate()
            numpy_state = np.random.RandomState(RANDOM_SEED).get_state()
            self._state[np.random.get_state, np.random.set_state] = numpy_state
        self._uses_random = uses_random

    def update_memory_limit(self) -> None:
        """Let test code allocate `MAX_ALLOCATED_BYTES` more. Call this while it is swapped out."""
        if sys.platform == "linux":
            hard_limit = self._memory_accessors[0]()[1]
            limit = psutil.Process().memory_info().data + MAX_ALLOCATED_BYTES
            if hard_limit == resource.RLIM_INFINITY or limit < hard_limit:
                self._state[self._memory_accessors] = limit, hard_limit

    def isolate_torch_generator(self, torch: Any) -> None:
        """Add torch's random state. Call this only while the state is swapped out."""
        if self._uses_random:
            initial_state = torch.Generator().manual_seed(RANDOM_SEED).get_state()
            self._state.setdefault((torch.get_rng_state, torch.set_rng_state), initial_state)

    def enter_directory(self) -> None:
        """Give the current thread a private working directory where the system allows it."""
        if self.directory is None or (os.getcwd, os.chdir) in self._state:
            return
        try:
            os.unshare(os.CLONE_FS)
        except (AttributeError, OSError):
            self._state[os.getcwd, os.chdir] = self.directory
        else:
            os.chdir(self.directory)

    def swap_state(self) -> None:
        for accessors, value in self._state.items():
            self._state[accessors] = accessors[0]()
            accessors[1](value)


class Execution:
    """One call of test code. `timeout_seconds` limits the CPU time of its thread."""

    def __init__(self, environment: TestEnvironment, timeout_seconds: float) -> None:
        self.has_timed_out = False
        self._environment = environment
        self.timeout_seconds = timeout_seconds
        self._mutex = threading.Lock()
        # The time at which the lock was acquired, or None if it is not held.
        self._acquired_at: float | None = None
        self._held_seconds = self._extra_seconds = 0.0

    def run[T](self, function: Callable[[], T]) -> T:
        """Return or raise what `function` does, or raise `TestTimeout`."""
        outcome: list[T | BaseException] = []

        def run_in_thread() -> None:
            _thread_local.execution = self
            with suppress(TestTimeout):
                try:
                    self._environment.enter_directory()
                    self._environment.update_memory_limit()
                    with self.resume():
                        outcome.append(function())
                except BaseException as error:
                    outcome.append(error)

        context = self._environment.context = self._environment.context.copy()
        thread = threading.Thread(target=context.run, args=[run_in_thread], daemon=True)
        thread.start()
        try:
            self._wait_for(thread)
        except BaseException:
            with self._mutex:
                self._interrupt(thread)
            raise
        finally:
            self._release()
        if self.has_timed_out:
            raise TestTimeout
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0]

    def _wait_for(self, thread: threading.Thread) -> None:
        interrupted_seconds = 0.0
        while interrupted_seconds < GRACE_SECONDS:
            thread.join(POLL_SECONDS)
            if not thread.is_alive():
                return
            with self._mutex:
                if self._is_interruptible and self._is_over_limit(thread):
                    interrupted_seconds += POLL_SECONDS
                    self._interrupt(thread)

    @property
    def _is_interruptible(self) -> bool:
        # In a live kernel, the student's code runs in this thread and has no limit of its own.
        return self._acquired_at is not None or self._environment.directory is None

    def _interrupt(self, thread: threading.Thread) -> None:
        self.has_timed_out = True
        if self._is_interruptible:
            thread_id, exception = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(TestTimeout)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, exception)

    def _is_over_limit(self, thread: threading.Thread) -> bool:
        acquired_at = self._acquired_at or time.monotonic()
        cpu_seconds = wall_seconds = self._held_seconds + time.monotonic() - acquired_at
        if sys.platform == "linux":
            # The clock is gone if the thread has just ended.
            with suppress(OSError):
                cpu_seconds = time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0))
        seconds = max(cpu_seconds - self._extra_seconds, wall_seconds / WALL_TIME_FACTOR)
        return self.has_timed_out or seconds > self.timeout_seconds

    def check_timeout(self) -> None:
        if self.has_timed_out:
            raise TestTimeout

    def charge_seconds(self, seconds: float) -> None:
        """Count `seconds` toward the limit, in addition to the CPU time used."""
        self._extra_seconds -= seconds
        self.has_timed_out |= time.thread_time() - self._extra_seconds > self.timeout_seconds
        self.check_timeout()

    def _acquire(self) -> None:
        self.charge_seconds(0)
        _execution_lock.acquire()
        with self._mutex:
            self._environment.swap_state()
            self._acquired_at = time.monotonic()
        set_thread_policy(self._environment.policy)

    def _release(self) -> None:
        with self._mutex:
            if self._acquired_at is not None:
                set_thread_policy(None)
                self._held_seconds += time.monotonic() - self._acquired_at
                self._acquired_at = None
                self._environment.swap_state()
                _execution_lock.release()

    @contextmanager
    def resume(self) -> Iterator[None]:
        """Enter the test's state, to run test code or one of its callbacks."""
        self._acquire()
        try:
            yield
        finally:
            self._release()

    @contextmanager
    def suspend(self, is_charged: bool = True) -> Iterator[None]:
        """Leave the test's state, to run the grader's own code uninterrupted."""
        self.check_timeout()
        if self._acquired_at is None:
            yield
            return
        self._release()
        start_seconds = time.thread_time()
        try:
            yield
        finally:
            if not is_charged:
                self._extra_seconds += time.thread_time() - start_seconds
            self._acquire()


def get_execution() -> Execution:
    if not hasattr(_thread_local, "execution"):
        raise RuntimeError("an imported test cannot use the student's code from another thread")
    execution: Execution = _thread_local.execution
    return execution
