"""How a worker reports an exception, a crash or an exceeded limit."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from grader.runner.protocol.bounds import (
    MAX_FRAME_COUNT,
    Index,
    Text,
)

Limit = Literal["time", "total-time", "memory", "processes", "scratch", "output", "size"]
# A worker that exhausts one of these may be unable to send a message, so it exits with a code.
EXIT_CODES: dict[Limit, int] = {"memory": 201, "processes": 202, "scratch": 203}
# A worker exits with this code when an error occurs while the grader's own disk is full.
DISK_FULL_EXIT_CODE = 204
MIN_FREE_BYTES = 1 << 16


class Frame(Struct, frozen=True, array_like=True):
    """A line of student code: `file` is relative, or empty for a cell of the notebook."""

    file: Text
    cell: Index | None
    line: Index
    function: Text


Frames = Annotated[tuple[Frame, ...], Meta(max_length=MAX_FRAME_COUNT)]


class EnvironmentCause(Struct, frozen=True):
    """A module that the grader lacks, or a refused operation that an ordinary machine allows.

    `cause` is the module's name or a noun phrase, and is equal for all students that it affects.
    """

    kind: Literal["missing-module", "sandbox"]
    cause: Text
    frames: Frames = ()


class ExecutionError(Struct, frozen=True):
    """Why code did not finish. `name` is an exception's, `limit` or `died`. Frames run inward."""

    name: Text
    message: Text
    frames: Frames = ()
    limit: Limit | None = None
    undefined_name: Text = ""
    environment_cause: EnvironmentCause | None = None


class ProtocolError(Exception):
    """The peer sent bytes that are not a valid message."""
