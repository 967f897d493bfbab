"""Decide how this machine confines a worker, and which files the worker may read."""

import importlib.util
import os
import site
import stat
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path

import grader
from grader.errors import GraderError
from grader.runner.protocol.launch import SandboxPolicy

# Caps the Landlock ABI version, to test the behaviour of an older kernel.
ABI_VARIABLE = "GRADER_LANDLOCK_ABI"
# Above the ids of real accounts; a worker adds its process id.
FIRST_USER_ID = 1 << 24

PACKAGE_DIRECTORY = Path(grader.__file__).resolve().parent
SYSTEM_PATHS = """
    /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local/lib /nix/store
    /usr/share/fonts /usr/local/share/fonts /usr/share/locale /usr/share/zoneinfo
    /usr/share/matplotlib /etc/ld.so.cache /etc/localtime /etc/fonts /etc/mime.types
    /dev/zero /dev/urandom /dev/random /sys/devices/system/cpu /proc/cpuinfo /proc/meminfo
    /proc/self/maps /proc/self/stat /proc/self/statm /proc/self/status
"""
NO_SANDBOX_ADVICE = (
    "Grade on Linux 5.13 or later, in WSL2 or in a container (see docs/security.md), "
    "or pass --no-sandbox if you trust the code"
)


class NoSandboxError(GraderError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"submitted code cannot be confined here: {reason}. {NO_SANDBOX_ADVICE}")


def get_landlock_abi() -> int:
    import py_landlock

    try:
        abi_version = int(py_landlock.get_abi_version())
    except py_landlock.LandlockError:
        return 0
    max_version = os.environ.get(ABI_VARIABLE, "")
    return min(abi_version, int(max_version)) if max_version.isdecimal() else abi_version


def build_policy(
    private: Collection[Path], libraries: Collection[str], extra: Path
) -> SandboxPolicy:
    """Let a worker read Python, its libraries and `extra`, but nothing under `private`."""
    if sys.platform != "linux":
        raise NoSandboxError("this is not Linux")
    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError):
        raise NoSandboxError("libseccomp is not installed") from None
    private_paths = {path.resolve() for path in private if path.exists()}
    if abi_version := get_landlock_abi():
        return _build_landlock_policy(abi_version, private_paths, libraries, extra)
    if os.geteuid():
        raise NoSandboxError("the kernel has no Landlock")
    for path in sorted(private_paths):
        if _is_world_readable(path):
            raise NoSandboxError(f"the kernel has no Landlock, and every user can read {path}")
    if not _is_world_readable(Path(sysconfig.get_path("stdlib")).resolve()):
        raise NoSandboxError("the kernel has no Landlock, and only root can read this Python")
    return SandboxPolicy((), (), 0, FIRST_USER_ID)


def _is_world_readable(path: Path) -> bool:
    required_mode = stat.S_IXOTH if path.is_dir() else stat.S_IROTH
    return bool(path.stat().st_mode & required_mode) and all(
        directory.stat().st_mode & stat.S_IXOTH for directory in path.parents
    )


def _build_landlock_policy(
    abi_version: int, private_paths: set[Path], libraries: Collection[str], extra: Path
) -> SandboxPolicy:
    # Never all of sys.path: an editable install puts the whole checkout there.
    imports = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")}
    roots = {extra}
    for name in ("numpy", "torch", "IPython", *libraries):
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and spec.origin and spec.has_location:
            directory = Path(spec.origin).parent
            roots.add(directory if spec.submodule_search_locations else Path(spec.origin))
            if name not in libraries:
                imports.add(str(directory.parent))
    for prefix in {sys.prefix, sys.base_prefix}:
        roots |= {Path(prefix, part) for part in ("bin", "lib", "lib64", "pyvenv.cfg")}
        # Libraries install data here. Under any other prefix it may hold the user's own files.
        if any(Path(prefix, marker).exists() for marker in ("pyvenv.cfg", "conda-meta")):
            roots.add(Path(prefix, "share"))
    special = [path for path in SYSTEM_PATHS.split() if path.startswith(("/proc", "/dev", "/sys"))]
    roots |= {Path(path) for path in (*SYSTEM_PATHS.split(), *imports) if path not in special}
    roots = {root.resolve() for root in roots if os.path.exists(root)}  # noqa: PTH110
    # Any installed copy of this package may carry a course.
    copies = {copy for root in roots for copy in root.glob("python*/*-packages/grader")}
    copies |= {Path(directory, "grader") for directory in imports}
    private_paths = private_paths | {
        PACKAGE_DIRECTORY,
        *(copy.resolve() for copy in copies if copy.exists()),
    }
    # A root inside a private path, such as a Python in the course's directory, stays readable.
    readable = {
        part for root in roots - private_paths for part in _exclude_paths(root, private_paths)
    }
    outermost = [path for path in readable if readable.isdisjoint(path.parents)]
    return SandboxPolicy(
        (*special, *sorted(map(str, outermost))), tuple(sorted(imports)), abi_version
    )


def _exclude_paths(root: Path, private_paths: set[Path]) -> Iterator[Path]:
    """Yield the paths that cover `root` without `private_paths`. Landlock has no deny rules."""
    nested_paths = {path for path in private_paths if path.is_relative_to(root)}
    if not nested_paths:
        yield root
    elif root not in nested_paths:
        for entry in root.iterdir():
            if not entry.is_symlink():
                yield from _exclude_paths(entry, nested_paths)
