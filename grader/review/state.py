"""The state that requests share, and the thread that keeps the output files up to date."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from grader.errors import GraderError
from grader.gradebook.database import Gradebook
from grader.gradebook.output_writer import OutputWriter
from grader.lms.term import TermStudent
from grader.review.answers import AnswerIndex
from grader.review.figures import FigureRenderer
from grader.review.navigation import Leases
from grader.review.term import TermCache, TermColumn, build_term_column

# The files are written after this long without a change, or this long after the first change.
IDLE_SECONDS = 1.0
MAX_DELAY_SECONDS = 20.0
POLL_SECONDS = 0.25
# The background thread holds an assignment's lock for about this long, then lets requests in.
STEP_SECONDS = 0.015
PAUSE_SECONDS = 0.002


class AssignmentState:
    """One batch directory. Use its other attributes only within `read` or `write`."""

    def __init__(self, gradebook: Gradebook) -> None:
        self.gradebook = gradebook
        self.directory = gradebook.directory
        self._writer = OutputWriter(gradebook)
        self.cache = self._writer.cache
        with gradebook.transaction(write=False):
            self.cache.refresh()
            self.index = AnswerIndex(self.cache)
            self.index.list_questions()
        self._term_column: tuple[object, TermColumn] | None = None
        self.leases = Leases()
        self.write_error = ""
        self._lock = threading.Lock()
        self._is_closed = False
        # The times of the first and last change that the output files lack.
        self._unwritten: tuple[float, float] | None = (0.0, 0.0)

    @contextmanager
    def _open(self, write: bool) -> Iterator[Self]:
        with self._lock:
            if self._is_closed:
                raise GraderError("grader review has been stopped")
            with self.gradebook.transaction(write):
                self.cache.refresh()
                self.index.refresh()
                yield self
            if write:
                now = time.monotonic()
                self._unwritten = (self._unwritten[0] if self._unwritten else now, now)

    @contextmanager
    def read(self) -> Iterator[Self]:
        with self._open(write=False):
            yield self

    @contextmanager
    def write(self) -> Iterator[Self]:
        """Run one transaction. The caches reflect it from the next `read` or `write`."""
        with self._open(write=True):
            yield self

    def get_term_column(self) -> TermColumn:
        with self.read():
            summaries = self.cache.list_summaries()
            if not self._term_column or self._term_column[0] is not summaries:
                self._term_column = summaries, build_term_column(self.cache, self.index)
            return self._term_column[1]

    def load_caches(self, should_stop: Callable[[], bool]) -> None:
        """Compute what pages need in short steps, so that no request has to."""
        while not should_stop():
            with self.read():
                self.index.list_questions()
                if self.cache.load_grades(time.monotonic() + STEP_SECONDS):
                    return
            time.sleep(PAUSE_SECONDS)

    def write_files_if_due(self, should_stop: Callable[[], bool]) -> None:
        with self._lock:
            if not self._unwritten:
                return
            first, last = self._unwritten
            if time.monotonic() < min(first + MAX_DELAY_SECONDS, last + IDLE_SECONDS):
                return
            self._unwritten = None
        steps = self._writer.iter_steps(STEP_SECONDS)
        while not should_stop():
            with self._lock:
                try:
                    next(steps)
                except StopIteration:
                    self.write_error = ""
                    return
            time.sleep(PAUSE_SECONDS)

    def close(self) -> None:
        """Refuse further requests, and write the output files."""
        with self._lock:
            self._is_closed = True
            self._writer.write_all_files()


class ReviewState:
    """The assignments under review. As a context manager, it runs the background thread."""

    def __init__(self, gradebooks: Sequence[Gradebook], markers: Sequence[str]) -> None:
        self.assignments = list(map(AssignmentState, gradebooks))
        self.markers = markers
        self.figures = FigureRenderer([gradebook.directory.resolve() for gradebook in gradebooks])
        self._term = TermCache()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._load_term()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self.figures.close()
        errors = []
        for assignment in self.assignments:
            try:
                assignment.close()
            except (GraderError, OSError) as error:
                errors.append(_describe_write_error(error))
        if errors:
            raise GraderError(" ".join(errors))

    def get_term(self) -> tuple[list[TermColumn], list[TermStudent]]:
        columns = [assignment.get_term_column() for assignment in self.assignments]
        return columns, self._term.get_students([column.students for column in columns])

    def _load_term(self) -> None:
        # The term page reports an error when it reads the gradebook itself.
        with suppress(GraderError):
            if len(self.assignments) > 1:
                self.get_term()

    def _run(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            self._load_term()
            for assignment in self.assignments:
                try:
                    assignment.load_caches(self._stop.is_set)
                    assignment.write_files_if_due(self._stop.is_set)
                except (GraderError, OSError) as error:
                    assignment.write_error = _describe_write_error(error)


def _describe_write_error(error: Exception) -> str:
    return f"Marks are saved, but the output files are out of date: {error}"
