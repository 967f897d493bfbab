"""Measure, from the grader process, the resources that a worker's process group uses."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from grader.errors import RunnerError
from grader.limits import MB, Limits
from grader.runner.host.launcher import ProcessHandle
from grader.runner.protocol.errors import DISK_FULL_EXIT_CODE, MIN_FREE_BYTES, Limit
from grader.runner.protocol.launch import MAX_SNAPSHOT_COUNT

BLOCK_BYTES = 4096
MAX_DIRECTORY_DEPTH = 100


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def check_disk_space(root: Path, exit_code: int, limits: Limits) -> None:
    """Raise `RunnerError` if the worker in `root` exited because the grader's disk is full.

    Student code can forge `exit_code`, so it counts only if the disk cannot hold `scratch_mb`.
    """
    usage = shutil.disk_usage(root)
    if exit_code == DISK_FULL_EXIT_CODE:
        has_free_inodes = sys.platform == "win32" or _has_free_inodes(root, limits.files)
        is_full = usage.free < limits.scratch_mb * MB or not has_free_inodes
    else:
        is_full = usage.free < MIN_FREE_BYTES
    if is_full:
        raise RunnerError(f"the disk that holds {root.parents[1]} is full")


def _has_free_inodes(root: Path, count: int) -> bool:
    status = os.statvfs(root)
    return not status.f_files or status.f_favail >= count


def find_exceeded_limit(
    worker: ProcessHandle, root: Path, input_bytes: int, limits: Limits
) -> Limit | None:
    """Return the limit that is exceeded. The `input_bytes` of submitted files do not count."""
    group = _list_process_group(worker.pid)
    task_count = resident_bytes = 0
    for process in group:
        with suppress(psutil.Error):
            task_count += process.num_threads()
            resident_bytes += process.memory_info().rss
        if task_count > limits.processes + MAX_SNAPSHOT_COUNT + 1:
            return "processes"
    # Resident sizes count shared pages repeatedly, but are much cheaper to read.
    max_bytes = limits.memory_mb * MB
    if resident_bytes > max_bytes and _measure_private_memory(group, worker) > max_bytes:
        return "memory"
    remaining_bytes = limits.scratch_mb * MB + input_bytes - sum(map(_measure_deleted_files, group))
    return "scratch" if _exceeds_size(root, remaining_bytes) else None


def _list_process_group(pid: int) -> list[psutil.Process]:
    group = []
    if sys.platform == "win32":
        with suppress(psutil.Error):
            leader = psutil.Process(pid)
            group = [leader, *leader.children(recursive=True)]
    else:
        for other in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(other) == pid:
                    group.append(psutil.Process(other))
    return group


def _measure_private_memory(group: list[psutil.Process], worker: ProcessHandle) -> int:
    """Return the bytes that `group` uses, without those shared with the fork server."""
    private = proportional = 0
    for process in group:
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            private += memory.uss
            proportional += getattr(memory, "pss", 0)
    if worker.fork_server_pid:
        with suppress(psutil.Error):
            proportional -= psutil.Process(worker.fork_server_pid).memory_info().rss
    return max(private, proportional)


def _measure_deleted_files(process: psutil.Process) -> int:
    size = 0
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            status = descriptor.stat()
            size += 0 if status.st_nlink else status.st_size
    return size


def _exceeds_size(root: Path, remaining_bytes: float) -> bool:
    """Return whether `root` exceeds the size. An entry counts as a block, bounding the walk."""
    directories = [(str(root), 0)]
    while directories:
        directory, depth = directories.pop()
        try:
            with os.scandir(directory) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        remaining_bytes -= max(
                            entry.stat(follow_symlinks=False).st_size, BLOCK_BYTES
                        )
                    if remaining_bytes < 0 or depth > MAX_DIRECTORY_DEPTH:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        directories.append((entry.path, depth + 1))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            # The size of an unreadable directory is unknown.
            return True
    return False
