"""Run the reference solution in a worker of its own, and cache its responses."""

import threading
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from grader.course.course import Assignment
from grader.course.recording import compute_request_key
from grader.errors import CourseError, UnreadableError
from grader.files import get_cache_directory, write_atomically
from grader.grading.cache_key import compute_grading_key
from grader.grading.matching import select_program
from grader.grading.runtime import GradingRuntime
from grader.limits import Limits
from grader.rubric.errors import SharedStateError
from grader.runner.host.session import Session
from grader.runner.protocol.requests import PROGRAM_ID, Request, Response, get_target

# A function that serves as a callback is called at each student's own points.
MAX_CACHED_RESPONSE_COUNT = 50_000


class Reference:
    """Answer requests from the solution. Thread-safe. `persist` keeps the cache on disk."""

    def __init__(self, runtime: GradingRuntime, assignment: Assignment, persist: bool) -> None:
        self._runtime = runtime
        self._assignment = assignment
        self._sessions: dict[str, Session] = {}
        self._thread_state = threading.local()
        # Proxies of an earlier generation refuse to send requests.
        self.worker_generation = 0
        # A callback of the reference may call the reference.
        self._lock = threading.RLock()
        self._path = (
            get_cache_directory() / "reference" / compute_grading_key(assignment)
            if persist
            else None
        )
        self._responses: dict[bytes, Response] = {}
        if self._path:
            with suppress(OSError, msgspec.MsgspecError):
                data = self._path.read_bytes()
                self._responses = msgspec.msgpack.decode(data, type=dict[bytes, Response])
        self._stored_count = len(self._responses)
        # Fail now, not in every check, if the solution is missing.
        _ = assignment.reference_path

    def ask(self, request: Request) -> Response:
        if request.changes_state:
            raise SharedStateError("The whole class shares the reference, so use `patch` on it.")
        # A request holds only a callback's number, so its key says nothing of the function.
        key = (
            compute_request_key(request) if request.is_repeatable and not request.callbacks else b""
        )
        if response := self._responses.get(key):
            return response
        with self._lock:
            if response := self._responses.get(key):
                return response
            session = self._select_session(request)
            if request.callbacks:
                # The arguments of a callback may be objects too.
                self._thread_state.session = session
            response = session.ask(request)
            if response.error and (response.error.name == "died" or response.error.limit):
                self._discard_session(session)
            elif response.has_references:
                self._thread_state.session = session
            elif key and response.value and len(self._responses) < MAX_CACHED_RESPONSE_COUNT:
                self._responses[key] = response
        return response

    def export_responses(self) -> dict[bytes, Response]:
        return dict(self._responses)

    def import_responses(self, responses: Mapping[bytes, Response]) -> None:
        """Add responses that another `Reference` with the same grading key has computed."""
        self._responses.update(responses)

    def _discard_session(self, session: Session) -> None:
        """Drop a session that lost its worker, so that no later request pays for that.

        A session counts its rebuilds, and gives less time to a function that has timed out. The
        arguments that caused this may have been one student's.
        """
        if session.worker is None and session in self._sessions.values():
            self._sessions = {path: s for path, s in self._sessions.items() if s is not session}
            self.worker_generation += 1
            session.close()

    def _select_session(self, request: Request) -> Session:
        """Return the session that defines the name, or that gave this thread its objects."""
        target = get_target(request)
        is_about_object = target.object_id not in (None, PROGRAM_ID)
        return self._thread_state.session if is_about_object else self._get_session(target.name)

    def _get_session(self, name: str) -> Session:
        assignment = self._assignment
        exercise = next((e for e in assignment.exercises if name in e.names), None)
        try:
            program = select_program(exercise or assignment.exercises[0], assignment.reference)
        except UnreadableError as error:
            raise CourseError(f"in the solution of {assignment.name}, {error}") from None
        if program.path not in self._sessions:
            # One worker serves the whole class, and a short --timeout is meant for students.
            seconds = max(assignment.course.settings.limits.cell_seconds, Limits().cell_seconds)
            limits = msgspec.structs.replace(
                assignment.limits, cell_seconds=seconds, submission_seconds=1e6
            )
            session = self._runtime.create_session(
                assignment.reference,
                program,
                assignment.exercises,
                assignment.data_files,
                limits=limits,
                perturb=False,
            )
            self._sessions[program.path] = session
        return self._sessions[program.path]

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()
        if self._path and len(self._responses) > self._stored_count:
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(self._path, msgspec.msgpack.encode(self._responses), mode=0o600)
