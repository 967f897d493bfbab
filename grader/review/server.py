"""Serve the review application with waitress on the loopback interface."""

import logging
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import create_server

from grader.errors import GraderError
from grader.gradebook.audit_log import get_default_author
from grader.gradebook.course_snapshot import refresh_course_snapshot
from grader.gradebook.database import Gradebook
from grader.review.app import create_app
from grader.review.auth import TokenAuthMiddleware
from grader.review.notebook import get_exporter
from grader.review.state import ReviewState
from grader.runner.forkserver import tuning

HOST = "127.0.0.1"
POLL_SECONDS = 0.1
THREAD_COUNT = 8
# A browser keeps up to six connections open.
MAX_CONNECTION_COUNT = 500


class ReviewServer:
    """Serves while it is entered as a context manager; leaving writes the output files.

    `urls` has the address of each marker. Without `markers`, the only one is the login name.
    """

    def __init__(
        self,
        directories: Sequence[Path],
        port: int = 0,
        course: str | None = None,
        markers: Sequence[str] = (),
    ) -> None:
        resolved = [directory.resolve() for directory in directories]
        for index, directory in enumerate(directories):
            if resolved[index] in resolved[:index]:
                raise GraderError(f"the directory {directory} is given twice")
        markers = markers or [get_default_author()]
        with ExitStack() as stack:
            try:
                self._listener = stack.enter_context(socket.create_server((HOST, port)))
            except OSError:
                raise GraderError(f"port {port} cannot be used; choose another --port") from None
            gradebooks = [stack.enter_context(Gradebook(directory)) for directory in directories]
            self.warnings = [w for g in gradebooks for w in refresh_course_snapshot(g, course)]
            with tuning.pause_gc():
                self.state = ReviewState(gradebooks, markers)
            tokens = {secrets.token_urlsafe(24): marker for marker in markers}
            self._application = TokenAuthMiddleware(create_app(self.state), tokens)
            origin = f"http://{HOST}:{self._listener.getsockname()[1]}"
            self.urls = {marker: f"{origin}/{token}/" for token, marker in tokens.items()}
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        with self._cleanup as stack:
            stack.enter_context(self.state)
            self._thread = stack.enter_context(_serve(self._application, self._listener))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def wait(self) -> None:
        """Tune the process for low latency, and block until it is interrupted."""
        get_exporter()
        tuning.freeze_heap()
        while self._thread.is_alive():
            self._thread.join(POLL_SECONDS)


@contextmanager
def _serve(application: WSGIApplication, listener: socket.socket) -> Iterator[threading.Thread]:
    # This logger warns whenever a request has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    # The stubs give `trigger` the wrong type.
    server: Any = create_server(
        application,
        map=channels,
        sockets=[listener],
        threads=THREAD_COUNT,
        connection_limit=MAX_CONNECTION_COUNT,
        asyncore_use_poll=True,
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.task_dispatcher.shutdown()
        # The event loop returns once its own thread has closed every channel.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Leave the block without a traceback on SIGINT, SIGTERM or SIGHUP."""
    signals = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, SIGHUP stays ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    for number in signals:
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
