"""A student kit's recording: the results of the solution and the mistakes on the public seed."""

import functools
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from grader.course.settings import RECORDING_PATH
from grader.errors import CourseError
from grader.rubric.comparison import is_same_value
from grader.rubric.errors import UnavailableError, UnrecordedHelperError
from grader.rubric.exercise import Exercise, Mistake
from grader.runner.protocol import serialization
from grader.runner.protocol.requests import (
    CallbackInvocation,
    CallbackReply,
    CallRequest,
    ReadRequest,
    Request,
    Response,
    get_target,
)

UNAVAILABLE_MESSAGE = "Only your instructor's copy of the course can check this."
# Another machine's math library may round a callback's result differently.
REPLAY_TOLERANCE = 1e-13


class RecordedMistake(Struct):
    exercise: str
    id: str
    of: str
    hint: str
    responses: dict[bytes, Response]
    is_pair: bool = False


class Transcript(Struct):
    """A call with callbacks. `response` is valid for functions that give the same replies."""

    steps: list[tuple[CallbackInvocation, CallbackReply]]
    response: Response


class Recording(Struct):
    """One assignment's results of calls, by `compute_request_key`. It holds no fixed answer."""

    responses: dict[bytes, Response]
    mistakes: list[RecordedMistake]
    # Calls that differ only in their functions have one key.
    transcripts: dict[bytes, list[Transcript]] = {}
    # The functions that checks read from the reference, and that no exercise asks for.
    helper_names: list[str] = []
    # Another version of pandas or SciPy builds the same argument with other dtypes, and so gives
    # it another key. These calls are also matched by value.
    library_calls: list[CallRequest] = []

    def ask(self, request: Request) -> Response:
        key = compute_request_key(request)
        if key not in self.responses and uses_library_types(request):
            matches = (call for call in self.library_calls if _is_same_call(request, call))
            key = compute_request_key(next(matches, request))
        if key in self.transcripts:
            return _replay_callbacks(self.transcripts[key], request.callbacks)
        if key not in self.responses and get_target(request).name in self.helper_names:
            raise UnrecordedHelperError(UNAVAILABLE_MESSAGE)
        return _get_response(self.responses, key)


def compute_request_key(request: Request) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(request.to_message()), digest_size=16).digest()


def uses_library_types(request: Request) -> bool:
    if not isinstance(request, CallRequest) or request.arguments.has_references:
        return False
    return any(name in request.arguments.structure for name in (b"pandas.", b"scipy."))


def _is_same_call(request: Request, recorded: CallRequest) -> bool:
    message = request.to_message()
    if (
        not isinstance(message, CallRequest)
        or replace(message, arguments=recorded.arguments) != recorded
    ):
        return False
    arguments = map(serialization.deserialize, (message.arguments, recorded.arguments))
    return is_same_value(next(arguments), next(arguments), 0.0)


def compute_mistake_key(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bytes:
    """Return the key of a mistake's call, from its deserialized arguments."""
    serialized = serialization.serialize((arguments, keywords), is_argument=True)
    return compute_request_key(CallRequest(ReadRequest(name), serialized))


def _get_response(responses: dict[bytes, Response], key: bytes) -> Response:
    if response := responses.get(key):
        return response
    raise UnavailableError(UNAVAILABLE_MESSAGE)


def _replay_callbacks(
    transcripts: list[Transcript], run_callback: Callable[[CallbackInvocation], CallbackReply]
) -> Response:
    """Make the solution's calls again, each once, and follow the transcript whose replies match."""
    for index in itertools.count():
        if index == len(transcripts[0].steps):
            break
        invocation = transcripts[0].steps[index][0]
        reply = run_callback(invocation)
        candidates = [t for t in transcripts if t.steps[index:] and t.steps[index][0] == invocation]
        transcripts = [t for t in candidates if t.steps[index][1] == reply] or [
            t for t in candidates if _is_close(reply, t.steps[index][1])
        ]
        if not transcripts:
            raise UnavailableError(UNAVAILABLE_MESSAGE)
    return transcripts[0].response


def _is_close(reply: CallbackReply, recorded: CallbackReply) -> bool:
    if reply.exception and recorded.exception:
        return reply.exception.cls.name == recorded.exception.cls.name
    if reply.value is None or recorded.value is None:
        return False
    values = map(serialization.deserialize, (reply.value, recorded.value))
    return is_same_value(next(values), next(values), REPLAY_TOLERANCE, REPLAY_TOLERANCE)


def read_recording(root: Path, assignment: str) -> Recording:
    try:
        return _decode_recording(root / RECORDING_PATH, assignment, get_recording_version(root))
    except (OSError, KeyError, msgspec.MsgspecError):
        raise CourseError(f"{root / RECORDING_PATH} is damaged; install the kit again") from None


def get_recording_version(root: Path) -> tuple[int, ...]:
    """Return a value that changes when the kit is installed again."""
    status = (root / RECORDING_PATH).stat()
    return status.st_ino, status.st_ctime_ns, status.st_size


@functools.lru_cache(maxsize=1)
def _decode_recording(path: Path, assignment: str, version: object) -> Recording:
    encoded = msgspec.msgpack.decode(path.read_bytes(), type=dict[str, msgspec.Raw])[assignment]
    return msgspec.msgpack.decode(encoded, type=Recording)


def add_recorded_mistakes(root: Path, assignment: str, exercises: dict[str, Exercise]) -> None:
    for mistake in read_recording(root, assignment).mistakes:
        function = functools.partial(_replay_mistake, mistake)
        exercises[mistake.exercise].mistakes.append(
            Mistake(mistake.id, mistake.of, mistake.hint, function, (), is_pair=mistake.is_pair)
        )


def _replay_mistake(mistake: RecordedMistake, /, *arguments: Any, **keywords: Any) -> Response:
    return _get_response(mistake.responses, compute_mistake_key(mistake.of, arguments, keywords))
