"""The messages that start and confine a worker."""

import struct

from msgspec import Struct

from grader.runner.protocol.hooks import Watch

# The fork server sends a worker's pid, and later its exit code, on a status socket.
STATUS_FORMAT = struct.Struct("!i")
MAX_SNAPSHOT_COUNT = 3
MAX_SOCKET_COUNT = 2 + MAX_SNAPSHOT_COUNT


class SandboxPolicy(Struct, frozen=True):
    readable_paths: tuple[str, ...]
    listable_paths: tuple[str, ...]
    landlock_abi: int
    first_user_id: int | None = None


class ForkRequest(Struct, frozen=True):
    """Ask the fork server to import `modules`, and to fork if the message carries sockets."""

    modules: tuple[str, ...]
    watches: tuple[Watch, ...] = ()
    confined: bool = False
    is_batch: bool = False
    # Fork a copy of the server, whose control socket the message carries, and not a worker.
    is_replica: bool = False
