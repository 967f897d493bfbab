"""Run one program and serve requests about it, rebuilding the worker after a crash or timeout."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from grader.errors import RunnerError
from grader.limits import MB
from grader.runner.host.launcher import Launcher
from grader.runner.host.time_budget import REPLAY_TIMEOUT_FACTOR, TimeBudget
from grader.runner.host.worker_process import (
    DRAWING_REQUIRED_ERROR,
    Timeout,
    WorkerProcess,
    WorkerTerminated,
)
from grader.runner.protocol.bounds import MAX_PREFETCH_BYTES
from grader.runner.protocol.channel import Channel
from grader.runner.protocol.errors import EnvironmentCause, ExecutionError, Frame
from grader.runner.protocol.launch import ForkRequest
from grader.runner.protocol.messages import Job, RunRequest, Step, StepResult
from grader.runner.protocol.requests import CallbackReply, Request, Response, get_target

MAX_REBUILD_COUNT = 30
# Bounds the sum of a worker's step results, outputs included.
MAX_RUN_BYTES = 32 * MB
# Time in callbacks is not charged, but a request with slow callbacks must still end: beyond this
# multiple of `cell_seconds`, its wall time counts.
FREE_CALLBACK_FACTOR = 10
MIN_FREE_CALLBACK_SECONDS = 30

TOTAL_TIMEOUT_ERROR = ExecutionError("limit", "", limit="total-time")


class Session:
    """The execution of one program. A statement that terminates the worker is skipped."""

    def __init__(
        self, launcher: Launcher, fork: ForkRequest, job: Job, files: dict[str, bytes]
    ) -> None:
        self.job = job
        self.uses_fork_server = launcher.uses_fork_server
        self.worker: WorkerProcess | None = None
        # Increases whenever `worker` is lost, and with it the effects of earlier requests.
        self.worker_generation = 0
        # The latest result and duration of each step that has run.
        self.step_results: list[StepResult] = []
        self.step_seconds: dict[int, float] = {}
        # The distinct missing modules and sandbox refusals that steps and requests have met.
        self.environment_causes: list[EnvironmentCause] = []
        self.protections: tuple[str, ...] = ()
        # Set once no more of the submission will be run.
        self.fatal_error: ExecutionError | None = None
        # The digests that recorded steps must have, by index. They are not sent to the worker.
        self.expected_drawings: dict[int, bytes] = {}
        # The recorded steps that need real figures. If there is one, the whole session is invalid.
        self.required_drawings: set[int] = set()
        self._start_worker = functools.partial(
            WorkerProcess, launcher, fork, files=files, required_drawings=self.required_drawings
        )
        self._budget = TimeBudget(job.limits.submission_seconds)
        self._prefetched: dict[str, Response] = {}
        self._terminations: dict[int, list[ExecutionError]] = {}
        self._timed_out_functions: set[str] = set()
        self._rebuild_count = 0
        self._latest_error: ExecutionError | None = None
        # Step counts: the target, the progress of `worker`, and those charged to the budget.
        self._target_count = len(job.steps)
        self._executed_count = self._charged_count = 0

    def start(self) -> None:
        """Run the program to its end."""
        self.run_until(len(self.job.steps))

    def run_until(self, step_count: int) -> None:
        """Serve later requests from the state after the first `step_count` steps.

        A count below the number of steps that have run rebuilds the worker.
        """
        if not 0 <= step_count <= len(self.job.steps):
            raise ValueError(f"step_count must be 0 to {len(self.job.steps)}, got {step_count}")
        if step_count < self._executed_count:
            self.close()
        if step_count != self._target_count:
            self._prefetched.clear()
        self._target_count = step_count
        self._ensure_worker()

    def _ensure_worker(self) -> WorkerProcess | None:
        """Return a worker that has run the target steps, or None after a fatal error."""
        while not self.fatal_error and (
            not self.worker or self._executed_count < self._target_count
        ):
            if not self.worker:
                self.worker = self._start_worker(self.job, bool(self.job.perturbed_watches))
                self.worker.environment_causes = self.environment_causes
                self.protections = self.worker.protections
                self._executed_count = 0
            self._run_steps(self.worker)
        return self.worker

    def _run_steps(self, worker: WorkerProcess) -> None:
        names = self.job.eager_names if self._target_count == len(self.job.steps) else ()
        worker.send(RunRequest(self._target_count, names))
        max_received_bytes = worker.channel.received_bytes + MAX_RUN_BYTES
        for index in range(self._executed_count, self._target_count):
            try:
                result = self._receive_step(worker, index)
                if worker.channel.received_bytes > max_received_bytes:
                    raise worker.reject_message()
            except WorkerTerminated as termination:
                if self._handle_termination(termination):
                    self._skip_statement(index, termination)
                if index == len(self.step_results):
                    self._store_result(index, StepResult())
                return
            self._store_result(index, result)
            if index in self.expected_drawings:
                if result.drawing_digest not in (b"", self.expected_drawings[index]):
                    self.required_drawings.add(index)
                    self.close()
                    self.fatal_error = DRAWING_REQUIRED_ERROR
                    return
            self.step_seconds[index] = worker.elapsed_seconds
            self._executed_count = index + 1
            self._charged_count = max(self._charged_count, index + 1)
        self._prefetch(worker, names)

    def _receive_step(self, worker: WorkerProcess, index: int) -> StepResult:
        if index < self._charged_count:
            return self.receive_replayed_step(worker, worker.channel)
        with self._charge_time(worker) as timeout:
            return worker.receive(StepResult, timeout)

    def _store_result(self, index: int, result: StepResult) -> None:
        errors = (*self._terminations.get(index, ()), *result.errors)
        self.step_results[index : index + 1] = [replace(result, errors=errors)]

    def _prefetch(self, worker: WorkerProcess, names: tuple[str, ...]) -> None:
        for name in names:
            try:
                with self._charge_time(worker) as timeout:
                    response = worker.receive(Response, timeout, MAX_PREFETCH_BYTES)
            except WorkerTerminated as termination:
                if self._handle_termination(termination):
                    self._prefetched[name] = Response(error=termination.error)
                    self.job = replace(self.job, eager_names=tuple(n for n in names if n != name))
                return
            if not (response.error and response.error.limit == "size"):
                self._prefetched.setdefault(name, response)

    @contextmanager
    def _charge_time(self, worker: WorkerProcess) -> Iterator[Timeout]:
        """Yield the timeout for one step or request, then charge its duration to the budget."""
        seconds = self.job.limits.cell_seconds
        worker.elapsed_seconds = 0
        try:
            yield Timeout(
                self._budget.get_timeout(seconds),
                self._budget.classify_timeout(seconds),
                self._timed_out_functions,
            )
        finally:
            self._budget.charge(worker.elapsed_seconds)

    def receive_replayed_step(
        self, worker: WorkerProcess, channel: Channel, max_seconds: float = float("inf")
    ) -> StepResult:
        """Wait for a step that has completed before, at the expense of the replay budget."""
        seconds = min(max_seconds, REPLAY_TIMEOUT_FACTOR * self.job.limits.cell_seconds)
        worker.elapsed_seconds = 0
        try:
            return worker.receive(StepResult, Timeout(seconds), channel=channel)
        finally:
            self._budget.charge_replay(worker.elapsed_seconds)
            if self._budget.is_replay_exhausted:
                self.fatal_error = TOTAL_TIMEOUT_ERROR

    def start_extra_worker(self) -> WorkerProcess:
        """Start an idle worker with its own copy of the files. The caller closes it."""
        return self._start_worker(self.job, False)

    def _handle_termination(self, termination: WorkerTerminated) -> bool:
        """Update the recovery state. Return whether the running code is the known cause."""
        error = self._latest_error = termination.error
        self.close()
        if self.required_drawings:
            self.fatal_error = DRAWING_REQUIRED_ERROR
            return False
        self._rebuild_count += 1
        if self._rebuild_count > MAX_REBUILD_COUNT:
            message = f"stopped Python more than {MAX_REBUILD_COUNT} times"
            self.fatal_error = ExecutionError("died", message)
        if error.limit == "total-time" and self._budget.is_exhausted:
            if self._budget.start_overtime():
                if self._charged_count < len(self.job.steps):
                    self._charged_count = 0
                return False
            self.fatal_error = TOTAL_TIMEOUT_ERROR
        if termination.was_sampled and not self.job.measure_each_statement:
            self.job = replace(self.job, measure_each_statement=True)
            return False
        if error.limit == "time":
            functions = [f.function for f in error.frames if not f.function.startswith("<")]
            self._timed_out_functions.update(functions[-1:])
        return True

    def _skip_statement(self, index: int, termination: WorkerTerminated) -> None:
        step, line, error = self.job.steps[index], termination.line, termination.error
        frames = error.frames or (Frame(self.job.frame_file, step.cell, line or step.line, ""),)
        self._terminations.setdefault(index, []).append(replace(error, frames=frames))
        steps = list(self.job.steps)
        if line and line not in step.skipped_lines and self.job.is_notebook:
            steps[index] = replace(step, skipped_lines=(*step.skipped_lines, line))
        else:
            steps[index] = Step("", step.cell, step.line, is_plain_python=True)
        self.job = replace(self.job, steps=steps)

    def ask(self, request: Request) -> Response:
        """Return the final response to `request`. Its callbacks may call this method again."""
        if not self.step_results:
            self._ensure_worker()
        if request.is_plain_read and (name := get_target(request).name) in self._prefetched:
            return self._prefetched[name]
        while worker := self._ensure_worker():
            is_repeatable = request.is_repeatable
            try:
                with self._charge_time(worker) as timeout:
                    response = self._exchange(worker, request.to_message(), timeout)
                    if response.callback:
                        # A callback can have side effects in the check.
                        is_repeatable = False
                        response = self._serve_callbacks(worker, request, response, timeout)
                    return response
            except WorkerTerminated as termination:
                if self._handle_termination(termination) or not is_repeatable:
                    return Response(error=termination.error)
            finally:
                if request.changes_state:
                    self._prefetched.clear()
        return Response(error=self.fatal_error)

    def _exchange(
        self, worker: WorkerProcess, message: Request | CallbackReply, timeout: Timeout
    ) -> Response:
        worker.send(message)
        return worker.receive(Response, timeout, self.job.limits.answer_mb * MB)

    def _serve_callbacks(
        self, worker: WorkerProcess, request: Request, response: Response, timeout: Timeout
    ) -> Response:
        """Reply to callbacks until the final response, within one `timeout` for the worker."""
        free_seconds = FREE_CALLBACK_FACTOR * self.job.limits.cell_seconds
        free_until = time.monotonic() + max(free_seconds, MIN_FREE_CALLBACK_SECONDS)
        while response.callback:
            if request.callbacks is None:
                raise worker.reject_message()
            worker.enforce_limits(timeout)
            elapsed_seconds = worker.elapsed_seconds
            reply = request.callbacks(response.callback)
            # A nested request has reset the counter, and has been charged separately.
            worker.elapsed_seconds = max(elapsed_seconds, time.monotonic() - free_until)
            if self.worker is not worker:
                return Response(error=self._latest_error)
            response = self._exchange(worker, reply, timeout)
        return response

    def close(self) -> None:
        """Terminate the worker. A later request rebuilds it."""
        worker, self.worker = self.worker, None
        if worker:
            self.worker_generation += 1
            # A fork server that has died since the last response invalidates no result.
            with suppress(RunnerError):
                worker.close()
