"""The fork server imports libraries once, forks a worker on request, and reaps it.

It receives library names and sockets, and never a rubric or a submission. In a batch it forks a
replica of itself for each job, so that no job waits for another one's forks or imports.
"""

import ctypes
import os
import selectors
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

import msgspec

from grader.runner.forkserver import inheritance, tuning
from grader.runner.forkserver.preload import PYPLOT, import_libraries
from grader.runner.protocol.launch import MAX_SOCKET_COUNT, STATUS_FORMAT, ForkRequest
from grader.runner.sandbox import enforcement, scratch
from grader.runner.worker import environment
from grader.runner.worker.main import serve

PR_SET_CHILD_SUBREAPER = 36
# Tuning takes longer than it saves on a single submission.
FORKS_BEFORE_TUNING = 4


class ForkServer:
    def __init__(self) -> None:
        self.shell, self.interceptor = environment.prepare_interpreter()
        self.shared_memory = inheritance.find_shared_memory()
        self.forks_until_tuning = FORKS_BEFORE_TUNING
        self.replica_pids: list[int] = []
        tuning.freeze_heap()

    def serve(self, control: socket.socket, is_replica: bool = False) -> None:
        """Serve until `control` disconnects. A replica also waits until its workers have ended."""
        # Adopt the orphans of student code, so that `reap_groups` can wait for them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.control = control
        # By worker pid. The grader process shuts one down to have that process group killed.
        self.status_sockets: dict[int, socket.socket] = {}
        # The exit codes of the workers whose groups are killed but not yet reaped.
        self.exit_codes: dict[int, int] = {}
        self.wakeup_reader, self.wakeup_writer = socket.socketpair()
        self.wakeup_writer.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self.wakeup_writer.fileno(), warn_on_full_buffer=False)
        self.selector = selectors.PollSelector()
        self.selector.register(control, selectors.EVENT_READ)
        self.selector.register(self.wakeup_reader, selectors.EVENT_READ)
        try:
            while control in self.selector.get_map() or (is_replica and self.status_sockets):
                self.handle_events()
        finally:
            # This also runs when the grader process was killed.
            for pid in self.status_sockets.keys() - self.exit_codes.keys():
                self.kill_group(pid)
            self.reap_groups(flags=0)

    def handle_events(self) -> None:
        for key, _ in self.selector.select():
            if key.fileobj is self.wakeup_reader:
                self.wakeup_reader.recv(4096)
            elif key.fileobj is not self.control:
                self.selector.unregister(key.fileobj)
                self.kill_group(key.data)
            elif not self.handle_request():
                self.selector.unregister(self.control)
        self.reap_groups()

    def handle_request(self) -> bool:
        """Handle one `ForkRequest`. Return False if the grader process has disconnected."""
        message, descriptors, _, _ = socket.recv_fds(self.control, 1 << 16, MAX_SOCKET_COUNT)
        if not message:
            return False
        request = msgspec.msgpack.decode(message, type=ForkRequest)
        if import_libraries(request.modules):
            if PYPLOT in sys.modules:
                tuning.warm_up_matplotlib(self.shell)
            self.shared_memory = inheritance.find_shared_memory()
            self.forks_until_tuning = FORKS_BEFORE_TUNING
            tuning.freeze_heap()
        if request.is_batch:
            # Once workers share the memory, moving it to huge pages copies all of it again.
            self.forks_until_tuning = min(self.forks_until_tuning, 1)
        for watch in request.watches:
            self.interceptor.install(watch)
        if request.confined:
            enforcement.preload_sandbox()
        if descriptors:
            self.tune_if_due()
            first, *others = (socket.socket(fileno=number) for number in descriptors)
            if request.is_replica:
                self.fork_replica(first)
            else:
                self.fork_worker(first, others)
        return True

    def tune_if_due(self) -> None:
        self.forks_until_tuning -= 1
        if not self.forks_until_tuning:
            tuning.warm_up_shell(self.shell)
            tuning.freeze_heap()
            tuning.collapse_huge_pages()

    def fork_replica(self, control: socket.socket) -> None:
        if pid := os.fork():
            control.close()
            self.replica_pids.append(pid)
            return
        try:
            self.close_server_sockets()
            self.serve(control, is_replica=True)
        finally:
            os._exit(0)

    def fork_worker(self, status: socket.socket, sockets: list[socket.socket]) -> None:
        pid = os.fork()
        if not pid:
            self.run_worker(status, sockets)
        for connection in sockets:
            connection.close()
        self.status_sockets[pid] = status
        self.selector.register(status, selectors.EVENT_READ, pid)
        with suppress(OSError):
            status.sendall(STATUS_FORMAT.pack(pid))

    def close_server_sockets(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        server_sockets = (self.control, self.wakeup_reader, self.wakeup_writer)
        for connection in (*server_sockets, *self.status_sockets.values()):
            connection.close()

    def run_worker(self, status: socket.socket, sockets: list[socket.socket]) -> NoReturn:
        try:
            os.setsid()
            status.close()
            self.close_server_sockets()
            for connection in sockets:
                connection.set_inheritable(False)
            inheritance.unshare_descriptors([connection.fileno() for connection in sockets])
            inheritance.unshare_memory(self.shared_memory)
            serve(sockets, self.shell, self.interceptor)
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
        finally:
            os._exit(1)

    def kill_group(self, pid: int) -> None:
        # The worker comes first, because it may not have created its group yet.
        for kill in (os.kill, os.killpg):
            with suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        self.exit_codes[pid] = 0

    def reap_groups(self, flags: int = os.WNOHANG) -> None:
        """Report the exit code of each killed worker whose whole process group has exited."""
        for pid in list(self.exit_codes):
            with suppress(ChildProcessError):
                reaped_pid, status = os.waitpid(pid, flags)
                if not reaped_pid:
                    continue
                self.exit_codes[pid] = os.waitstatus_to_exitcode(status)
            try:
                while os.waitpid(-pid, flags)[0]:
                    pass
            except ChildProcessError:
                with self.status_sockets.pop(pid) as connection, suppress(OSError):
                    connection.sendall(STATUS_FORMAT.pack(self.exit_codes[pid]))
                del self.exit_codes[pid]


def main() -> NoReturn:
    control, base_directory = socket.socket(fileno=int(sys.argv[1])), sys.argv[2]
    tuning.raise_malloc_thresholds()
    server = ForkServer()
    try:
        server.serve(control)
    finally:
        for pid in server.replica_pids:
            os.waitpid(pid, 0)
        scratch.remove_tree(base_directory)
    os._exit(0)
