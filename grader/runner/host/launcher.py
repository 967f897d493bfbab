"""Start workers: forked from the fork server on Linux, and spawned elsewhere."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

import grader
from grader.errors import RunnerError
from grader.files import get_cache_directory
from grader.runner.protocol.launch import MAX_SOCKET_COUNT, STATUS_FORMAT, ForkRequest
from grader.runner.sandbox import scratch

# Set to "spawn" to start workers on Linux as they start on macOS and Windows.
START_METHOD_VARIABLE = "GRADER_START_METHOD"
START_TIMEOUT_SECONDS = 300

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
# What Python and its libraries need to start; no other variable reaches student code.
INHERITED_VARIABLES = """
    SYSTEMROOT LD_LIBRARY_PATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE HOME USERPROFILE APPDATA
    OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
"""
BOOTSTRAP_CODE = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import grader
del sys.path[0]
from grader.runner.forkserver import tuning
tuning.disable_preload_gc()
from grader.runner.worker import paths
paths.install_wrappers()
from grader.runner.{} import main
main()
"""


def get_font_cache_directory() -> Path:
    return get_cache_directory() / "matplotlib"


@dataclass
class ProcessHandle:
    """A worker. `terminate` kills its process group and returns its exit code."""

    pid: int
    sockets: list[socket.socket]
    terminate: Callable[[], int]
    fork_server_pid: int | None = None


class Launcher:
    """Start workers. Thread-safe. The fork server starts at once, to overlap its imports.

    A forked copy of a launcher uses a replica of the same fork server.
    """

    def __init__(self) -> None:
        self.uses_fork_server = (
            sys.platform == "linux" and os.environ.get(START_METHOD_VARIABLE) != "spawn"
        )
        self.base_directory = _create_base_directory()
        self._is_forked_copy = False
        self._control: socket.socket
        self._replica: socket.socket | None = None
        self._replica_modules: set[str] = set()
        self._lock = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None
        self._spawned: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        _launchers.add(self)
        self.send_request(ForkRequest(()))

    def _become_forked_copy(self) -> None:
        self._is_forked_copy = True
        self._lock = threading.Lock()

    def _start_python(
        self, module: str, *arguments: str, descriptor: int
    ) -> subprocess.Popen[bytes]:
        """Run the `main` function of `module` in a new interpreter that inherits `descriptor`."""
        self.base_directory.mkdir(mode=0o700, exist_ok=True)
        command = [sys.executable, "-P", "-c", BOOTSTRAP_CODE.format(module)]
        with (self.base_directory / "log").open("ab") as log:
            return subprocess.Popen(
                [*command, Path(grader.__file__).parents[1], str(descriptor), *arguments],
                cwd=self.base_directory,
                env=_build_environment(self.base_directory),
                stdin=subprocess.PIPE if sys.platform == "win32" else subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=() if sys.platform == "win32" else (descriptor,),
                start_new_session=True,
            )

    def send_request(self, request: ForkRequest, sockets: tuple[socket.socket, ...] = ()) -> None:
        """Send `request` to the fork server, starting it if necessary. This does not wait."""
        if not self.uses_fork_server:
            return
        with self._lock:
            if self._closed:
                raise RunnerError("grading was stopped")
            if self._is_forked_copy:
                with suppress(ConnectionError):
                    self._send_to_replica(request, sockets)
                    return
                # The shared fork server is dead, so this process starts and owns another.
                self._is_forked_copy, self._server = False, None
                self.base_directory = _create_base_directory()
            if self._server is None or self._server.poll() is not None:
                self._control, remote = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with remote:
                    self._server = self._start_python(
                        "forkserver.server", str(self.base_directory), descriptor=remote.fileno()
                    )
            with suppress(ConnectionError):
                _send_request(self._control, request, sockets)

    def _send_to_replica(self, request: ForkRequest, sockets: tuple[socket.socket, ...]) -> None:
        """A request for other modules gets a new replica, so that they are imported only once."""
        if self._replica and self._replica_modules.issuperset(request.modules):
            with suppress(ConnectionError):
                _send_request(self._replica, request, sockets)
                return
        if self._replica:
            self._replica.close()
        self._replica, remote = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._replica_modules.update(request.modules)
        with remote:
            replica_request = msgspec.structs.replace(request, is_batch=True, is_replica=True)
            _send_request(self._control, replica_request, (remote,))
        _send_request(self._replica, request, sockets)

    def start_worker(self, request: ForkRequest, snapshots: bool) -> ProcessHandle:
        return (
            self._fork_worker(request, snapshots)
            if self.uses_fork_server
            else self._spawn_worker(request)
        )

    def _fork_worker(self, request: ForkRequest, snapshots: bool) -> ProcessHandle:
        pairs = [socket.socketpair() for _ in range(MAX_SOCKET_COUNT if snapshots else 2)]
        status, *sockets = (pair[0] for pair in pairs)
        try:
            self.send_request(request, tuple(pair[1] for pair in pairs))
        finally:
            for _, remote in pairs:
                remote.close()
        status.settimeout(START_TIMEOUT_SECONDS)
        pid = _read_status(status)
        if pid is None:
            raise self.build_failure_error()

        def terminate() -> int:
            with status:
                with suppress(OSError):
                    status.shutdown(socket.SHUT_WR)
                code = _read_status(status)
            if code is None:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                raise self.build_failure_error()
            return code

        return ProcessHandle(pid, sockets, terminate, self._server.pid if self._server else None)

    def _spawn_worker(self, request: ForkRequest) -> ProcessHandle:
        local, remote = socket.socketpair()
        with remote:
            process = self._start_python(
                "worker.main", *request.modules, descriptor=remote.fileno()
            )
            if sys.platform == "win32":
                assert process.stdin
                with process.stdin:
                    process.stdin.write(remote.share(process.pid))
        self._spawned.add(process)
        return ProcessHandle(process.pid, [local], lambda: self._terminate_spawned(process))

    def _terminate_spawned(self, process: subprocess.Popen[bytes]) -> int:
        self._spawned.discard(process)
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        return process.wait()

    def build_failure_error(self) -> RunnerError:
        lines = []
        with suppress(OSError):
            lines = (self.base_directory / "log").read_text("utf-8", "replace").strip().splitlines()
        return RunnerError(f"the runner stopped: {lines[-1] if lines else 'it was killed'}")

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._replica:
            self._replica.close()
        if self._server:
            self._control.close()
        if self._is_forked_copy:
            return
        for process in list(self._spawned):
            self._terminate_spawned(process)
        if self._server:
            # Without a worker to reap, the fork server need not finish its imports.
            if not any(self.base_directory.glob(f"{scratch.PREFIX}*")):
                self._server.kill()
            self._server.wait()
        scratch.remove_tree(self.base_directory)


_launchers: weakref.WeakSet[Launcher] = weakref.WeakSet()


def _mark_forked_copies() -> None:
    for launcher in _launchers:
        launcher._become_forked_copy()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_mark_forked_copies)


def _create_base_directory() -> Path:
    return Path(tempfile.mkdtemp(prefix="grader-")).resolve()


def _build_environment(base_directory: Path) -> dict[str, str]:
    inherited = {key: os.environ[key] for key in INHERITED_VARIABLES.split() if key in os.environ}
    search_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {
        **inherited,
        **SINGLE_THREAD_ENVIRONMENT,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, search_path)),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "LANG": "C.UTF-8",
        "USER": "student",
        "MALLOC_ARENA_MAX": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "PIP_NO_INDEX": "1",
        # The grader's own plugin is installed, and a worker cannot read it.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # A preloaded library must not cache anything in the shared temporary directory.
        "TMPDIR": str(base_directory),
        "IPYTHONDIR": str(base_directory / "ipython"),
        "MPLCONFIGDIR": str(get_font_cache_directory()),
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        grader.BEING_GRADED_VARIABLE: "1",
    }


def _send_request(
    control: socket.socket, request: ForkRequest, sockets: tuple[socket.socket, ...]
) -> None:
    descriptors = [connection.fileno() for connection in sockets]
    socket.send_fds(control, [msgspec.msgpack.encode(request)], descriptors)


def _read_status(status: socket.socket) -> int | None:
    try:
        return int(STATUS_FORMAT.unpack(status.recv(STATUS_FORMAT.size))[0])
    except (OSError, struct.error):
        return None
