"""The grader process's handle on one worker: its directory, channels, limits and termination."""

# psutil is slow to import, and a short run is never sampled.
__lazy_modules__ = ["grader.runner.host.resource_usage"]

import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from grader.errors import RunnerError
from grader.limits import MB
from grader.runner.host.launcher import START_TIMEOUT_SECONDS, Launcher
from grader.runner.host.resource_usage import check_disk_space, find_exceeded_limit, is_alive
from grader.runner.protocol.bounds import MAX_FRAME_COUNT, MAX_RETAINED_OUTPUT_BYTES
from grader.runner.protocol.channel import FROM_WORKER_DECODER, Channel
from grader.runner.protocol.errors import (
    EXIT_CODES,
    EnvironmentCause,
    ExecutionError,
    Frame,
    Limit,
    ProtocolError,
)
from grader.runner.protocol.launch import ForkRequest
from grader.runner.protocol.messages import (
    CauseReport,
    DrawingRequired,
    Job,
    Paused,
    Proceed,
    Progress,
    Ready,
    StepResult,
    Suspended,
)
from grader.runner.protocol.tracebacks import FrameLocator
from grader.runner.sandbox import scratch

POLL_INTERVAL_SECONDS = 0.05
# Time in the run queue is not charged, until the wall time is this multiple of the timeout.
WALL_CLOCK_FACTOR = 3
# A function that has timed out gets this fraction of `cell_seconds` in later calls.
REPEAT_TIMEOUT_FRACTION = 0.1
# The most that one callback's messages are charged, beyond the time that the worker reports.
TRANSPORT_SECONDS = 50e-6
MAX_CAUSE_COUNT = 1000
MAX_STACK_DUMP_BYTES = 1 << 16
DRAWING_REQUIRED_ERROR = ExecutionError("died", "needs a figure that was not built")
STACK_DUMP_LINE = re.compile(r'^  File "(.*)", line (\d{1,9}) in (.*)$', re.M)


class Timeout(NamedTuple):
    """The seconds allowed, the limit to report, and the functions that have timed out before."""

    seconds: float
    limit: Limit = "time"
    timed_out_functions: Collection[str] = ()


class WorkerTerminated(Exception):
    """The worker crashed or was killed in the top-level statement that starts at `line`."""

    def __init__(self, error: ExecutionError, line: int, was_sampled: bool) -> None:
        self.error = error
        self.line = line
        # Sampling detects excess usage late, so the cause may be an earlier statement.
        self.was_sampled = was_sampled


class WorkerProcess:
    def __init__(
        self,
        launcher: Launcher,
        fork: ForkRequest,
        job: Job,
        allow_snapshots: bool,
        files: dict[str, bytes],
        required_drawings: set[int],
    ) -> None:
        # `receive` adds the time that it charges; the caller resets it.
        self.elapsed_seconds = 0.0
        self.environment_causes: list[EnvironmentCause] = []
        # The sum of the `Progress` messages during the latest `receive`.
        self.partial_score = 0.0
        self._job = job
        self._required_drawings = required_drawings
        self._provided_bytes = sum(max(len(data), 4096) + 4096 for data in files.values())
        try:
            self._process = launcher.start_worker(fork, allow_snapshots)
            self.root = Path(tempfile.mkdtemp(prefix=scratch.PREFIX, dir=launcher.base_directory))
            if job.sandbox_policy and job.sandbox_policy.first_user_id:
                launcher.base_directory.chmod(0o711)
        except OSError as error:
            raise RunnerError(f"a worker could not be started: {error}") from None
        self._exit_code: int | None = None
        channels = [Channel(socket, FROM_WORKER_DECODER) for socket in self._process.sockets]
        self.channel, *self.snapshot_channels = channels
        try:
            self._write_files(files)
            self.channel.connection.settimeout(START_TIMEOUT_SECONDS)
            self.channel.send(msgspec.structs.replace(job, root=str(self.root)))
            ready: Ready = self.channel.receive()
            if ready.error:
                raise RunnerError(f"the runner could not start: {ready.error}")
        except BaseException as error:
            self.close()
            if isinstance(error, (EOFError, ConnectionError)):
                raise launcher.build_failure_error() from None
            if isinstance(error, OSError):
                raise RunnerError(f"the scratch directory could not be created: {error}") from None
            raise
        self.protections = ready.protections
        for channel in channels:
            channel.connection.settimeout(POLL_INTERVAL_SECONDS)
        self._next_sample_time = time.monotonic() + POLL_INTERVAL_SECONDS

    def _write_files(self, files: dict[str, bytes]) -> None:
        (self.root / scratch.HOME_DIRECTORY).mkdir()
        (self.root / scratch.TRACE_FILE).write_bytes(b"0".rjust(scratch.TRACE_HEADER_BYTES))
        for name, data in files.items():
            path = self.root / scratch.WORK_DIRECTORY / name
            # A zip can use one name for both a file and a directory.
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def send(self, message: msgspec.Struct, channel: Channel | None = None) -> None:
        """Send `message`. The following `receive` detects a worker that does not read it."""
        channel = channel or self.channel
        with suppress(OSError):
            channel.connection.settimeout(self._job.limits.cell_seconds)
            try:
                channel.send(message)
            finally:
                channel.connection.settimeout(POLL_INTERVAL_SECONDS)

    def receive[Message](
        self,
        message_type: type[Message],
        timeout: Timeout,
        max_bytes: float = MAX_RETAINED_OUTPUT_BYTES,
        channel: Channel | None = None,
    ) -> Message:
        """Wait for a message, or terminate the worker and raise `WorkerTerminated`."""
        start_time, earlier_seconds = time.monotonic(), self.elapsed_seconds
        initial_queue_seconds, queue_seconds = None, 0.0
        self.partial_score = 0.0
        while True:
            try:
                message = (channel or self.channel).poll(int(max_bytes) + 4 * MB)
            except EOFError:
                raise self._diagnose_exit() from None
            except ProtocolError:
                raise self.reject_message() from None
            now = time.monotonic()
            # A reply that is already here has no queue time to discount.
            if is_due := now >= self._next_sample_time and not (
                isinstance(message, message_type | Suspended) and initial_queue_seconds is None
            ):
                total_queue_seconds = self._read_queue_seconds()
                if initial_queue_seconds is None:
                    initial_queue_seconds = total_queue_seconds
                queue_seconds = max(total_queue_seconds - initial_queue_seconds, 0)
            wall_seconds = now - start_time
            charged_seconds = max(wall_seconds - queue_seconds, wall_seconds / WALL_CLOCK_FACTOR)
            if isinstance(message, Suspended) and message.response.callback:
                # This process's own delays would add up over many short exchanges.
                worker_seconds = min(charged_seconds, message.seconds + TRANSPORT_SECONDS)
                self.elapsed_seconds = earlier_seconds + worker_seconds
                if isinstance(message.response, message_type):
                    return message.response
            self.elapsed_seconds = earlier_seconds + charged_seconds
            if isinstance(message, message_type):
                # A step was measured at its pauses, and the next step is already running.
                if self._job.measure_each_statement and not isinstance(message, StepResult):
                    self._check_usage()
                return message
            if isinstance(message, Paused) and self._job.measure_each_statement:
                self._check_timeout(timeout)
                self._check_usage()
                self.send(Proceed())
                start_time += min(time.monotonic() - now, POLL_INTERVAL_SECONDS)
            elif isinstance(message, Progress):
                self.partial_score += message.score
            elif isinstance(message, CauseReport):
                known = self.environment_causes
                known[:] = list(dict.fromkeys([*known, *message.causes]))[:MAX_CAUSE_COUNT]
            elif isinstance(message, DrawingRequired) and self._is_recorded(message.step_index):
                self._required_drawings.add(message.step_index)
                raise self._terminate(DRAWING_REQUIRED_ERROR)
            elif message is not None:
                raise self.reject_message()
            elif is_due and not is_alive(self._process.pid) and not self.channel.is_readable():
                # A subprocess can hold the socket open after the worker has exited.
                raise self._diagnose_exit()
            self.enforce_limits(timeout)

    def _is_recorded(self, step_index: int) -> bool:
        return any(step.records_drawing for step in self._job.steps[step_index : step_index + 1])

    def enforce_limits(self, timeout: Timeout) -> None:
        """Terminate the worker if it exceeds a limit. Sample at most once per poll interval."""
        if time.monotonic() >= self._next_sample_time:
            self._check_usage()
            self._check_timeout(timeout)

    def _check_timeout(self, timeout: Timeout) -> None:
        is_expired = self.elapsed_seconds > timeout.seconds
        repeat_seconds = REPEAT_TIMEOUT_FRACTION * self._job.limits.cell_seconds
        is_repeat_expired = self.elapsed_seconds > max(repeat_seconds, 4 * POLL_INTERVAL_SECONDS)
        if is_expired or (is_repeat_expired and timeout.timed_out_functions):
            frames = self._request_stack()
            if is_expired or any(f.function in timeout.timed_out_functions for f in frames):
                limit = timeout.limit if is_expired else "time"
                raise self._terminate(ExecutionError("limit", "", frames, limit))

    def _check_usage(self) -> None:
        if limit := find_exceeded_limit(
            self._process, self.root, self._provided_bytes, self._job.limits
        ):
            raise self._terminate(ExecutionError("limit", "", limit=limit), was_sampled=True)
        self._next_sample_time = time.monotonic() + POLL_INTERVAL_SECONDS

    def _read_queue_seconds(self) -> float:
        """Return the total time for which the worker was runnable but had no core."""
        try:
            return int(Path(f"/proc/{self._process.pid}/schedstat").read_bytes().split()[1]) / 1e9
        except (OSError, IndexError):
            return 0.0

    def _request_stack(self) -> tuple[Frame, ...]:
        trace_path = self.root / scratch.TRACE_FILE
        if sys.platform != "win32":
            with suppress(OSError):
                os.truncate(trace_path, scratch.TRACE_HEADER_BYTES)
                os.kill(self._process.pid, signal.SIGUSR1)
                for _ in range(20):
                    time.sleep(0.01)
                    if trace_path.stat().st_size > scratch.TRACE_HEADER_BYTES:
                        break
        return self._read_trace()[1]

    def _read_trace(self) -> tuple[int, tuple[Frame, ...]]:
        """Return the running statement's line and the frames of the latest stack dump."""
        try:
            with (self.root / scratch.TRACE_FILE).open("rb") as file:
                header = file.read(scratch.TRACE_HEADER_BYTES)
                dumps = file.read(MAX_STACK_DUMP_BYTES).decode("unicode_escape", "replace")
        except OSError:
            return 0, ()
        locator = FrameLocator(str(self.root / scratch.WORK_DIRECTORY))
        entries = STACK_DUMP_LINE.findall(dumps.rpartition("most recent call first")[2])
        located = (locator.locate_frame(path, int(line), name) for path, line, name in entries)
        frames = list(dict.fromkeys(filter(None, located)))[:MAX_FRAME_COUNT]
        line = int(header) if header.strip().isdigit() else 0
        return min(line, 2**31), tuple(reversed(frames))

    def reject_message(self) -> WorkerTerminated:
        """Terminate the worker for a protocol violation."""
        return self._terminate(ExecutionError("died", "wrote to the grader's own connection"))

    def _diagnose_exit(self) -> WorkerTerminated:
        exit_code = self._kill()
        limit = next((limit for limit, code in EXIT_CODES.items() if code == exit_code), None)
        if limit:
            return self._terminate(ExecutionError("limit", "", limit=limit))
        if exit_code < 0:
            message = f"crashed Python ({signal.strsignal(-exit_code) or f'signal {-exit_code}'})"
        else:
            message = f"ended Python (exit status {exit_code})"
        return self._terminate(ExecutionError("died", message, self._read_trace()[1]))

    def _terminate(self, error: ExecutionError, was_sampled: bool = False) -> WorkerTerminated:
        with closing(self):
            check_disk_space(self.root, self._kill(), self._job.limits)
            return WorkerTerminated(error, self._read_trace()[0], was_sampled)

    def _kill(self) -> int:
        """Kill the worker's process group, at most once, and return the worker's exit code."""
        if self._exit_code is None:
            # Set first, so that a `terminate` that raises is not called again.
            self._exit_code = 0
            self._exit_code = self._process.terminate()
        return self._exit_code

    def close(self) -> None:
        try:
            self._kill()
        finally:
            for connection in self._process.sockets:
                connection.close()
            scratch.remove_tree(self.root)
