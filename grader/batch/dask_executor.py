"""Run tasks on a Dask cluster. Tasks carry their files, so its workers need no shared disk."""

import atexit
import itertools
import logging
import queue
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

lazy import distributed

from grader.batch.job import POLL_SECONDS, JobSettings, LostTask, Task, TaskGrader, TaskOutput
from grader.course.course import Assignment
from grader.course.fingerprint import list_files
from grader.course.settings import SETTINGS_PATH
from grader.errors import GraderError
from grader.files import write_tree
from grader.grading.cache_key import compute_engine_digest
from grader.lms.download import DownloadReader

CONNECT_TIMEOUT_SECONDS = 10
RESPONSE_TIMEOUT_SECONDS = 60
CLOSE_TIMEOUT_SECONDS = 5
THREAD_COUNT_REFRESH_SECONDS = 2
# Enough that a worker never waits for its next task.
TASKS_PER_THREAD = 3

# On a Dask worker: the open job of each batch, by `_ClusterJob.id`.
_jobs: dict[str, tuple[TaskGrader, ExitStack]] = {}
_jobs_lock = threading.Lock()


@dataclass(frozen=True)
class _ClusterJob:
    id: str
    engine_digest: str
    course_files: dict[str, bytes]
    settings: JobSettings


class DaskExecutor:
    """Connect to the scheduler at `address`. Dask itself repeats the tasks of a dead worker."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._running: dict[Any, Task] = {}
        self._job: _ClusterJob | None = None
        # Dask, Tornado and asyncio log tracebacks for failures that are reported here in one line.
        logging.disable(logging.CRITICAL)
        try:
            connect = partial(distributed.Client, address, timeout=CONNECT_TIMEOUT_SECONDS)
            self._client = _call_with_timeout(connect, CONNECT_TIMEOUT_SECONDS + 1)
        except ImportError:
            raise GraderError("--scheduler needs Dask: install the `cluster` extra") from None
        except Exception as error:
            raise GraderError(f"no Dask scheduler answers at {address}: {error}") from None

    def start(self, assignment: Assignment, settings: JobSettings, reader: DownloadReader) -> None:
        files = _collect_course_files(assignment)
        self._job = _ClusterJob(uuid.uuid4().hex, compute_engine_digest(), files, settings)
        self._reader = reader

    def run(self, tasks: Iterable[Task]) -> Iterator[list[TaskOutput | LostTask]]:
        try:
            yield from self._run(iter(tasks))
        except GraderError:
            raise
        except Exception as error:
            problem = "stopped answering" if isinstance(error, OSError) else f"failed: {error!r}"
            raise GraderError(
                f"the Dask scheduler at {self._address} {problem}; run the batch again to resume"
            ) from None

    def _is_connected(self) -> bool:
        return bool(self._client.status == "running")

    def _run(self, tasks: Iterator[Task]) -> Iterator[list[TaskOutput | LostTask]]:
        client, running, finished = self._client, self._running, queue.SimpleQueue[Any]()
        # As the result of a task, the course is sent once, and recomputed if its worker dies.
        job = client.submit(_return_argument, self._job, pure=False)
        capacity, refresh_time = 0, 0.0
        while self._is_connected():
            if time.monotonic() > refresh_time:
                thread_counts = _call_with_timeout(client.nthreads, RESPONSE_TIMEOUT_SECONDS)
                capacity = TASKS_PER_THREAD * max(sum(thread_counts.values()), 1)
                refresh_time = time.monotonic() + THREAD_COUNT_REFRESH_SECONDS
            for task in itertools.islice(tasks, max(capacity - len(running), 0)):
                future = client.submit(_run_task, job, task.load(self._reader), pure=False)
                running[future] = task
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future = finished.get(timeout=POLL_SECONDS)
                yield [_call_with_timeout(future.result, RESPONSE_TIMEOUT_SECONDS)]
            except queue.Empty:
                yield []
                continue
            except distributed.KilledWorker:
                yield [LostTask(running[future], "every Dask worker that ran it died")]
            del running[future]
        raise ConnectionError

    def close(self) -> None:
        for step in (self._release_workers, self._client.close):
            with suppress(Exception):
                _call_with_timeout(step, CLOSE_TIMEOUT_SECONDS)

    def _release_workers(self) -> None:
        if self._job and self._is_connected():
            self._client.cancel(list(self._running))
            self._client.run(_close_job, self._job.id, on_error="ignore")


def _call_with_timeout[T](function: Callable[[], T], seconds: float) -> T:
    """Call `function` in a daemon thread. Dask waits forever for a peer that is frozen."""
    future = Future[T]()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    if not wait([future], seconds).done:
        raise TimeoutError(f"no response within {seconds:g} seconds")
    return future.result()


def _collect_course_files(assignment: Assignment) -> dict[str, bytes]:
    course = assignment.course
    sources = [*course.private_directories, course.root / SETTINGS_PATH, assignment.starter_path]
    files = {p.relative_to(course.root).as_posix(): p.read_bytes() for p in list_files(sources)}
    directory = Path("exercises", assignment.settings.data_directory)
    return files | {(directory / k).as_posix(): v for k, v in assignment.data_files.items()}


def _return_argument(job: _ClusterJob) -> _ClusterJob:
    return job


def _run_task(job: _ClusterJob, task: Task) -> TaskOutput:
    with _jobs_lock:
        if job.id not in _jobs:
            try:
                _jobs[job.id] = _open_job(job)
            except GraderError as error:
                raise GraderError(f"on a Dask worker, {error}") from None
            atexit.register(_close_job, job.id)
    return _jobs[job.id][0].run(task)


def _open_job(job: _ClusterJob) -> tuple[TaskGrader, ExitStack]:
    if job.engine_digest != compute_engine_digest():
        raise GraderError("another version of the grader is installed; use the same everywhere")
    with ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="grader-course-"))
        write_tree(Path(root), job.course_files)
        runtime = stack.enter_context(replace(job.settings.options, course=root).open_runtime())
        runtime.require_sandbox()
        opened = TaskGrader(runtime, job.settings)
        grader = stack.enter_context(opened.grader)
        grader.apply_preparation(grader.prepare_illustrations())
        return opened, stack.pop_all()


def _close_job(id: str) -> None:
    with _jobs_lock:
        if opened := _jobs.pop(id, None):
            opened[1].close()
