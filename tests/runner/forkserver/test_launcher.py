"""A forked copy of a launcher uses a replica of the fork server, and does not own the server."""

import multiprocessing
import sys

import psutil
import pytest
from support.workers import run_cells

from grader.grading.runtime import GradingRuntime

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fork server"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]


def get_server_pid(runtime):
    return int(run_cells(runtime, "import os; print(os.getppid())").get_clean_stdout())


def get_server_pids_in_copy(runtime):
    """Return the pids of the process that forks the copy's workers, and of its parent."""
    context = multiprocessing.get_context("fork")
    pids = context.Array("i", 2)

    def run_and_close():
        with runtime:
            pid = get_server_pid(runtime)
            pids[:] = pid, psutil.Process(pid).ppid()

    process = context.Process(target=run_and_close)
    process.start()
    process.join()
    assert process.exitcode == 0
    return pids[:]


def test_copy_uses_a_replica_of_the_fork_server_and_replaces_a_dead_one(runtime):
    with GradingRuntime(runtime.course) as owner:
        server_pid = get_server_pid(owner)
        assert get_server_pids_in_copy(owner)[1] == server_pid == get_server_pid(owner)
        server = psutil.Process(server_pid)
        server.kill()
        server.wait()
        replacement_pid, _ = get_server_pids_in_copy(owner)
        assert replacement_pid != server_pid
        assert not psutil.pid_exists(replacement_pid)
        assert owner.launcher.base_directory.exists()
