"""The worker's main loop: run the steps of a program and handle requests about its namespace."""

import faulthandler
import functools
import os
import signal
import socket
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

from grader.limits import MB
from grader.runner.protocol.bounds import MAX_ITEM_COUNT, MAX_PREFETCH_BYTES
from grader.runner.protocol.channel import TO_WORKER_DECODER, Channel
from grader.runner.protocol.errors import Frame
from grader.runner.protocol.messages import (
    CauseReport,
    DrawingRequired,
    Job,
    PassLine,
    Paused,
    Progress,
    Ready,
    RerunRequest,
    RunRequest,
    Step,
    StepResult,
    Suspended,
)
from grader.runner.protocol.requests import (
    CallbackReply,
    CallRequest,
    ReadRequest,
    Request,
    Response,
)
from grader.runner.protocol.tracebacks import FrameLocator, truncate_text
from grader.runner.sandbox import scratch
from grader.runner.worker.call_hooks import CallInterceptor, CallLog
from grader.runner.worker.drawing import Recording
from grader.runner.worker.environment import (
    enter_environment,
    prepare_interpreter,
    reset_environment,
)
from grader.runner.worker.importer import SubmissionFinder
from grader.runner.worker.output_capture import OutputCapture
from grader.runner.worker.request_handler import RequestHandler
from grader.runner.worker.shell import Shell
from grader.runner.worker.snapshots import RERUN_COMPLETE_EXIT_CODE, Snapshots

CALL_LOG_FILE = "calls"


def serve(sockets: list[socket.socket], shell: Shell, interceptor: CallInterceptor) -> NoReturn:
    """Serve the grader process on the first of `sockets`. The others are for snapshots."""
    try:
        channel = Channel(sockets[0], TO_WORKER_DECODER)
        job = channel.receive()
        try:
            worker = Worker(job, channel, sockets[1:], shell, interceptor)
            protections = worker.set_up()
        except Exception as error:
            channel.send(Ready((), truncate_text(f"{type(error).__name__}: {error}")))
        else:
            channel.send(Ready(protections))
            worker.serve_requests()
    except MemoryError as error:
        shell.record_error(error)
    finally:
        os._exit(0)


class Worker:
    def __init__(
        self,
        job: Job,
        channel: Channel,
        snapshot_sockets: list[socket.socket],
        shell: Shell,
        interceptor: CallInterceptor,
    ) -> None:
        self._job = job
        self._channel = channel
        self._shell = shell
        self._interceptor = interceptor
        self._root = Path(job.root)
        self._pid = os.getpid()
        self._initial_namespace: dict[str, object] = {}
        self._step: Step | None = None
        self._executed_count = self._target_count = 0
        self._is_rerun = self._is_snapshot = False
        self._snapshots = Snapshots(snapshot_sockets, job.snapshot_interval_seconds)
        locator = FrameLocator(str(self._root / scratch.WORK_DIRECTORY))
        self._capture = OutputCapture(locator, job.limits.output_mb * MB, job.keep_outputs)
        self._capture.on_pass_line = self._record_pass_line
        self._pass_lines: dict[tuple[tuple[Frame, ...], int], PassLine] = {}
        self._finder = SubmissionFinder(locator.prefix, shell.transform_cell, shell.try_recover)
        self._handler = RequestHandler(
            shell.user_ns, job.names, interceptor, shell.record_error, self._finder.modules
        )
        self._handler.exchange = self._exchange
        self._handler.read_program_output = lambda: self._capture.program_stdout.decode(
            errors="replace"
        )
        self._receive_time = 0.0

    def set_up(self) -> tuple[str, ...]:
        """Enter the sandbox and install the hooks. Return the protections in force."""
        job, shell = self._job, self._shell
        self._open_descriptors()
        log = CallLog(self._root / CALL_LOG_FILE) if job.watches and hasattr(os, "fork") else None
        protections = enter_environment(job, shell, self._finder)
        shell.capture = self._capture
        shell.before_statement = self._before_statement
        shell.after_statement = self._after_statement
        self._capture.redirect_streams()
        self._interceptor.attach(job.watches, log)
        self._interceptor.on_new_operand = self._take_snapshot
        self._initial_namespace = dict(shell.user_ns)
        return protections

    def _open_descriptors(self) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
        raw_output = os.open(self._root / scratch.RAW_OUTPUT_FILE, flags, 0o600)
        os.dup2(raw_output, 1)
        os.dup2(raw_output, 2)
        os.close(raw_output)
        self._trace_descriptor = os.open(self._root / scratch.TRACE_FILE, os.O_WRONLY)
        stack_dumps = os.open(self._root / scratch.TRACE_FILE, os.O_WRONLY | os.O_APPEND)
        faulthandler.enable(stack_dumps, all_threads=False)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGUSR1, stack_dumps, all_threads=False)

    def serve_requests(self) -> NoReturn:
        while True:
            match request := self._receive():
                case RunRequest():
                    self._target_count = request.step_count
                    self._run_steps()
                    for name in request.names:
                        self._respond(ReadRequest(name), MAX_PREFETCH_BYTES)
                case RerunRequest():
                    self._reset()
                    self._begin_rerun(request)
                    self._run_steps()
                case ReadRequest() | CallRequest():
                    self._respond(request, self._job.limits.answer_mb * MB)

    def _respond(self, request: Request, max_bytes: float) -> None:
        response = self._handler.handle_request(request, max_bytes)
        self._exit_if_forked()
        self._capture.end_statement()
        self._send_result(response)

    def _receive(self) -> Any:
        message = self._channel.receive()
        self._receive_time = time.monotonic()
        return message

    def _exchange(self, response: Response) -> Request | CallbackReply:
        """Send `response` in the middle of a request, and return the next message."""
        self._exit_if_forked()
        seconds = time.monotonic() - self._receive_time
        self._send_result(Suspended(response, seconds) if response.callback else response)
        message: Request | CallbackReply = self._receive()
        return message

    def _send_result(self, result: Response | Suspended | StepResult) -> None:
        if (causes := self._shell.monitor.take_causes()) and not self._is_rerun:
            self._channel.send(CauseReport(causes))
        self._channel.send(result)

    def _run_steps(self) -> None:
        capture, interceptor = self._capture, self._interceptor
        # Discard what the preceding requests printed and called.
        capture.end_step()
        interceptor.pop_operands()
        capture.keep_outputs = self._job.keep_outputs and not self._is_rerun
        capture.is_recording_stdout = not self._is_rerun
        interceptor.perturbed_watches = self._job.perturbed_watches
        while self._executed_count < self._target_count:
            self._step = self._job.steps[self._executed_count]
            self._before_statement(0)
            abort = functools.partial(self._require_drawing, self._executed_count)
            recording = Recording(abort, self._shell.display_figure_placeholder, not self._is_rerun)
            with recording.replace_pyplot() if self._step.records_drawing else nullcontext():
                errors = self._shell.run_step(self._step)
            if recording.digest:
                self._handler.figure_tracker.on_program_figures_read = abort
            outputs = capture.end_step()
            self._step = None
            self._executed_count += 1
            lines, self._pass_lines = tuple(self._pass_lines.values()), {}
            operands, snapshots = interceptor.pop_operands(), self._snapshots.pop_operands()
            failure = truncate_text(interceptor.perturbation_error)
            self._send_result(
                StepResult(errors, lines, operands, snapshots, outputs, failure, recording.digest)
            )
        if self._is_snapshot:
            os._exit(RERUN_COMPLETE_EXIT_CODE)
        interceptor.perturbed_watches = ()
        capture.keep_outputs = capture.is_recording_stdout = False

    def _require_drawing(self, step_index: int) -> NoReturn:
        self._channel.send(DrawingRequired(step_index))
        os._exit(0)

    def _record_pass_line(self, score: float) -> None:
        if self._step is None or not self._job.perturbed_watches or os.getpid() != self._pid:
            return
        if self._is_rerun:
            self._channel.send(Progress(score))
        key = self._capture.locator.get_current_frames(), len(self._shell.errors)
        if key not in self._pass_lines and len(self._pass_lines) >= MAX_ITEM_COUNT:
            key = (), 0
        line = self._pass_lines.get(key) or PassLine(*key, 0, ())
        operands, latest = line.operands, self._interceptor.latest_operand
        if latest is not None and latest not in operands:
            operands = (*operands, latest)[:MAX_ITEM_COUNT]
        self._pass_lines[key] = PassLine(*key, line.score + score, operands)

    def _reset(self) -> None:
        """Restore the namespace, modules, working directory and seeds of the first run."""
        if not self._executed_count:
            return
        self._executed_count = 0
        self._shell.user_ns.clear()
        self._shell.user_ns.update(self._initial_namespace)
        self._handler.figure_tracker.program_figures.clear()
        self._interceptor.reset_operands()
        reset_environment(self._job, self._shell, self._finder)

    def _begin_rerun(self, request: RerunRequest) -> None:
        self._is_rerun = True
        self._target_count = request.step_count
        self._interceptor.begin_rerun(request.perturbation, request.operands)
        self._capture.keep_outputs = False

    def _take_snapshot(self, operand: int) -> None:
        if self._is_rerun or os.getpid() != self._pid:
            return
        if resumed := self._snapshots.take_if_due(operand, self._channel):
            self._channel, request = resumed
            self._pid = self._capture.worker_pid = os.getpid()
            self._is_snapshot = True
            self._begin_rerun(request)

    def _before_statement(self, line: int) -> None:
        os.lseek(self._trace_descriptor, 0, os.SEEK_SET)
        os.write(self._trace_descriptor, b"%*d\n" % (scratch.TRACE_HEADER_BYTES - 1, line))

    def _after_statement(self, line: int) -> None:
        self._exit_if_forked()
        if self._step is None or self._is_rerun:
            return
        file = truncate_text(self._job.frame_file)
        self._handler.record_bindings(Frame(file, self._step.cell, line, ""))
        if self._job.measure_each_statement:
            self._channel.send(Paused())
            self._channel.receive()

    def _exit_if_forked(self) -> None:
        """Exit a process that student code forked, before it can use the channel."""
        if os.getpid() != self._pid:
            os._exit(0)


def main() -> NoReturn:
    """Start a spawned worker, which imports the libraries that a fork server would preload."""
    if sys.platform == "win32":
        connection = socket.fromshare(sys.stdin.buffer.read())
    else:
        connection = socket.socket(fileno=int(sys.argv[1]))
        connection.set_inheritable(False)
    from grader.runner.forkserver.preload import import_libraries

    shell, interceptor = prepare_interpreter()
    import_libraries(sys.argv[2:])
    serve([connection], shell, interceptor)
