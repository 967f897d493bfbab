"""Job processes and Dask: equal results, retries, and no process left behind."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
from support.batch import SCORES_2, SCORES_8, SCORES_10, wait_until
from support.batch import workspace as workspace
from support.submissions import read_results

ENDLESS = f"{SCORES_10}import time\ntime.sleep(500)\n"
NO_TIMEOUT = ("--timeout", 600)


def write_class(workspace, size):
    answers = (SCORES_10, SCORES_8, SCORES_2)
    workspace.write({f"class/s{i:02}.py": f"{answers[i % 3]}# {i}" for i in range(size)})
    return {f"s{i:02}": (10, 8, 2)[i % 3] for i in range(size)}


def count_results(workspace):
    return len(list(workspace.root.glob("out/results/*.json")))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_jobs_share_one_fork_server_and_one_reference_run(workspace):
    expected = write_class(workspace, 9)
    workspace.write_zip(
        "class.zip", {p.name: p.read_text() for p in workspace.root.glob("class/*")}
    )
    # Every run of this solution gives another `x`, and each check logs the one that it sees.
    workspace.write({"course/reference/lab1.py": f"{SCORES_10}import os\nx = [os.getpid(), 0.5]"})
    servers = "[p.pid for p in __import__('psutil').Process(os.getppid()).children(True) if p.ppid() == os.getppid() and 'forkserver' in str(p.cmdline())]"  # noqa: E501
    fields = f"os.getpid(), reference.vector('x')[0], *{servers}"
    workspace.set_hook(f"print({fields}, file=open('log', 'a'), flush=True)")
    workspace.run_batch("class.zip", "-j2")
    lines = [line.split() for line in (workspace.root / "log").read_text().splitlines()]
    job_pids, reference_values, server_pids = map(set, zip(*lines, strict=True))
    assert (len(job_pids) > 1, len(reference_values), len(server_pids)) == (True, 1, 1)
    assert workspace.read_scores() == {s: 8 * (score >= 8) for s, score in expected.items()}


def test_a_job_replaces_its_replica_of_the_fork_server_if_that_dies(workspace):
    expected = write_class(workspace, 3)
    worker = "__import__('psutil').Process(student.source.worker._process.pid)"
    workspace.set_hook(
        f"if not os.path.exists('died'): print({worker}.parent().ppid(), file=open('died', 'w'));"
        f" {worker}.parent().kill()"
    )
    with workspace.start_batch("class", "-j1") as batch:
        assert batch.wait() == 0
    # The killed process was a child of the fork server, and not of the main process.
    assert int((workspace.root / "died").read_text()) != batch.pid
    assert workspace.read_scores() == expected


def test_spawned_jobs_grade_without_a_fork_server(workspace):
    expected = write_class(workspace, 2)
    workspace.run_batch("class", "-j1", "--seed", 3, env={"GRADER_START_METHOD": "spawn"})
    assert workspace.read_scores() == expected


def test_a_dead_job_is_retried_and_then_recorded_as_a_fault(workspace):
    expected = write_class(workspace, 3)
    workspace.set_hook(
        "if student.vector('x')[1] == 3.5 or not os.path.exists('died'):"
        " open('died', 'w'); os.kill(os.getpid(), 9)"
    )
    assert "its job process died (exit code -9)" in workspace.run_batch("class", "-j1")
    assert workspace.read_scores() == expected | {"s01": ""}
    assert workspace.read_rows()["s01"]["status"] == "fault"
    assert "(1 graded, 2 unchanged)" in workspace.run_batch()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_slow_submission_blocks_no_other_and_a_signal_ends_all_processes(
    workspace, signal_number
):
    expected = write_class(workspace, 3)
    workspace.write({"class/endless.py": ENDLESS})
    (temporary := workspace.root / "tmp").mkdir()
    options = {"env": os.environ | {"TMPDIR": str(temporary)}, "start_new_session": True}
    with workspace.start_batch(
        "class", "-j1", *NO_TIMEOUT, stderr=subprocess.PIPE, text=True, **options
    ) as batch:
        try:
            wait_until(lambda: count_results(workspace) == 3)
            descendants = psutil.Process(batch.pid).children(recursive=True)
            assert "another batch" in workspace.run_batch(status=2)
        finally:
            # A terminal sends Ctrl-C to the whole process group.
            (os.killpg if signal_number == signal.SIGINT else os.kill)(batch.pid, signal_number)
        assert "Traceback" not in batch.stderr.read()
    assert len(descendants) >= 4  # two jobs, the fork server and the endless worker
    wait_until(lambda: not any(map(is_running, descendants)) and not list(temporary.iterdir()))
    workspace.write({"class/endless.py": SCORES_10})
    assert "(1 graded, 3 unchanged)" in workspace.run_batch("class", *NO_TIMEOUT)
    assert workspace.read_scores() == expected | {"endless": 10}


@contextmanager
def start_dask(module, *arguments, directory):
    command = [sys.executable, "-m", f"distributed.cli.{module}", "--host=127.0.0.1", *arguments]
    environment = os.environ | {"TMPDIR": str(directory)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def scheduler(workspace):
    """A scheduler process with the attribute `address`."""
    pytest.importorskip("distributed")
    path = workspace.root / "scheduler.json"
    arguments = ("--port=0", "--dashboard-address=127.0.0.1:0", "--no-dashboard")
    with start_dask(
        "dask_scheduler", *arguments, f"--scheduler-file={path}", directory=workspace.root
    ) as process:
        wait_until(lambda: path.exists() and path.read_text().endswith("}"))
        process.address = json.loads(path.read_text())["address"]
        yield process


def test_a_cluster_that_loses_a_worker_gives_the_local_results(workspace, scheduler):
    write_class(workspace, 6)
    workspace.write({"class/cut.ipynb": "{"})
    workspace.run_batch("class", "--seed", 3, "--out", "local")
    # The first worker kills itself in its first check, with tasks still queued.
    workspace.set_hook("if os.environ.get('DIES'): os.kill(os.getpid(), 9)")
    arguments = (scheduler.address, "--no-nanny", "--nthreads=1", "--no-dashboard")
    with workspace.start_batch("class", "--seed", 3, "--scheduler", scheduler.address) as batch:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DIES", "1")
            with start_dask("dask_worker", *arguments, directory=workspace.root) as worker:
                assert worker.wait() == -9
        with start_dask("dask_worker", *arguments, directory=workspace.root):
            assert batch.wait() == 0
    local, remote = (read_results(workspace.root / name) for name in ("local", "out"))
    assert {s: r.exercises for s, r in remote.items()} == {s: r.exercises for s, r in local.items()}
    assert len(remote) == 7 and remote["s00"].confinement


def test_a_scheduler_that_dies_gives_one_line(workspace, scheduler):
    write_class(workspace, 1)
    options = {"stderr": subprocess.PIPE, "text": True}
    with workspace.start_batch("class", "--scheduler", scheduler.address, **options) as batch:
        wait_until((workspace.root / "out/.staging").exists)
        scheduler.kill()
        (line,) = batch.stderr.read().splitlines()
    assert (batch.returncode, f"scheduler at {scheduler.address}" in line) == (2, True)


def test_an_absent_scheduler_gives_one_line_and_outdates_nothing(workspace):
    pytest.importorskip("distributed")
    expected = write_class(workspace, 1)
    workspace.run_batch()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        line = workspace.run_batch("class", "--seed", 1, "--scheduler", address, status=2)
    assert f"no Dask scheduler answers at {address}" in line
    assert workspace.read_scores() == expected
