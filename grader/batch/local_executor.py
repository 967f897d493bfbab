"""Run tasks in job processes on this machine.

On Linux the jobs are forked, so they inherit the loaded rubrics and share the main process's fork
server. Elsewhere they are spawned, and each opens a runtime of its own.
"""

import itertools
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from grader.batch.job import POLL_SECONDS, JobSettings, LostTask, Task, TaskGrader, TaskOutput
from grader.errors import GraderError
from grader.grading.assignment_grader import AssignmentGrader, Preparation
from grader.grading.runtime import GradingRuntime
from grader.lms.download import DownloadReader
from grader.reports import html
from grader.runner.forkserver import tuning

# A task that takes this many times as long as a typical one no longer counts as using a core.
SLOW_FACTOR = 4
MIN_SLOW_SECONDS = 1.0
# With more processes, the wait for a core would count against the submissions' time limits.
MAX_PROCESSES_PER_CORE = 3
EXIT_TIMEOUT_SECONDS = 5


@dataclass
class _JobArguments:
    settings: JobSettings
    private_paths: tuple[Path, ...]
    staging_directory: Path
    # Only forked jobs have these two.
    runtime: GradingRuntime | None = None
    reader: DownloadReader | None = None


@dataclass(eq=False)
class _JobProcess:
    process: BaseProcess
    connection: Connection
    task: Task | None = None
    start_time: float = 0.0

    def send(self, message: object) -> None:
        # The next `receive` reports a job that has died.
        with suppress(OSError):
            self.connection.send(message)


class LocalExecutor:
    def __init__(
        self,
        runtime: GradingRuntime,
        settings: JobSettings,
        reader: DownloadReader,
        staging_directory: Path,
        core_count: int,
    ) -> None:
        self._reader = reader
        self._core_count = core_count
        private_paths = (reader.path, staging_directory.parent)
        self._arguments = _JobArguments(settings, private_paths, staging_directory)
        self._jobs: list[_JobProcess] = []
        self._preparations: list[Preparation] = []
        self._durations = deque([MIN_SLOW_SECONDS / 2], maxlen=21)
        if runtime.launcher.uses_fork_server:
            self._arguments.runtime, self._arguments.reader = runtime, reader
            html.compile_templates()
            tuning.freeze_heap()
            tuning.raise_malloc_thresholds()

    def prepare_jobs(self) -> None:
        """Do the work that is the same for all jobs once, and pass its results to each of them."""
        # Not in this process: a check may start threads, after which forking is unsafe.
        steps = AssignmentGrader.prepare_reference, AssignmentGrader.prepare_illustrations
        jobs = [self._start_job() for _ in steps]
        for job, step in zip(jobs, steps, strict=True):
            job.send(step)
        self._preparations = list(filter(None, map(self._receive, jobs)))
        for job, preparation in itertools.product(self._jobs, self._preparations):
            job.send(preparation)

    def run(self, tasks: Iterable[Task]) -> Iterator[list[TaskOutput | LostTask]]:
        tasks = iter(tasks)
        self._submit(tasks)
        while busy := {job.connection: job for job in self._jobs if job.task}:
            ready = wait(busy, POLL_SECONDS)
            outputs = [self._finish(busy[connection]) for connection in busy if connection in ready]
            self._submit(tasks)
            yield outputs

    def _submit(self, tasks: Iterator[Task]) -> None:
        """Start tasks until every core has work."""
        typical_seconds = sorted(self._durations)[len(self._durations) // 4]
        slow_start = time.monotonic() - max(MIN_SLOW_SECONDS, SLOW_FACTOR * typical_seconds)
        start_times = [job.start_time for job in self._jobs if job.task]
        free_count = min(
            self._core_count - sum(start_time > slow_start for start_time in start_times),
            MAX_PROCESSES_PER_CORE * self._core_count - len(start_times),
        )
        for _, task in zip(range(free_count), tasks, strict=False):
            idle = (job for job in self._jobs if not job.task and job.process.is_alive())
            job = next(idle, None) or self._start_job()
            job.task, job.start_time = task, time.monotonic()
            job.send(task if self._arguments.reader else task.load(self._reader))

    def _start_job(self) -> _JobProcess:
        context: Any = multiprocessing.get_context("fork" if self._arguments.runtime else "spawn")
        connection, remote = context.Pipe()
        job = _JobProcess(
            context.Process(target=_serve, args=(remote, self._arguments)), connection
        )
        self._jobs.append(job)
        with remote:
            job.process.start()
        for preparation in self._preparations:
            job.send(preparation)
        return job

    def _finish(self, job: _JobProcess) -> TaskOutput | LostTask:
        task, job.task = job.task, None
        assert task
        self._durations.append(time.monotonic() - job.start_time)
        output: TaskOutput | None = self._receive(job)
        return output or LostTask(task, f"its job process died (exit code {job.process.exitcode})")

    def _receive(self, job: _JobProcess) -> Any:
        """Return the next message from `job`, or None if it has died."""
        try:
            message = job.connection.recv()
        except EOFError, OSError:
            self._reap(job, time.monotonic() + EXIT_TIMEOUT_SECONDS)
            return None
        if isinstance(message, GraderError):
            raise message
        return message

    def _reap(self, job: _JobProcess, deadline: float) -> None:
        if job.process.pid:
            job.process.join(max(deadline - time.monotonic(), 0))
            job.process.kill()
            job.process.join()
        job.connection.close()
        self._jobs.remove(job)

    def close(self) -> None:
        for job in self._jobs:
            if job.process.pid:
                job.process.terminate()
        deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
        for job in self._jobs.copy():
            self._reap(job, deadline)


def _serve(connection: Connection, arguments: _JobArguments) -> None:
    """Run tasks in a job process until SIGTERM, which unwinds the stack and ends its workers."""
    # Ctrl-C reaches the whole process group, and the main process handles it.
    signal.signal(signal.SIGINT, lambda *_: None)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        signal.signal(signal.SIGTERM, _interrupt_once)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        try:
            _run_tasks(connection, arguments)
        except GraderError as error:
            connection.send(GraderError(str(error)))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _run_tasks(connection: Connection, arguments: _JobArguments) -> None:
    settings, reader = arguments.settings, arguments.reader
    with arguments.runtime or settings.options.open_runtime(*arguments.private_paths) as runtime:
        job = TaskGrader(runtime, settings)
        if reader:
            reader.reopen()
        with job.grader as grader:
            while True:
                match connection.recv():
                    case Task() as task:
                        output = job.run(task.load(reader) if reader else task)
                        with suppress(OSError):  # the main process tries again, and reports it
                            output.stage_files(arguments.staging_directory)
                        connection.send(output)
                    case Preparation() as preparation:
                        grader.apply_preparation(preparation)
                    case prepare:
                        connection.send(prepare(grader))


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _exit_with_parent() -> None:
    parent, parent_pid = multiprocessing.parent_process(), os.getppid()
    # A sibling that was forked later keeps the parent's sentinel open, so the pid is checked too.
    while parent and parent.is_alive() and os.getppid() == parent_pid:
        parent.join(POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(EXIT_TIMEOUT_SECONDS)
    os._exit(1)
