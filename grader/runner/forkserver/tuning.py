"""All process tuning. No measure changes a result; benchmarks/tuning.py reports each one's gain.

The grader process imports this module too, so each function imports what only it needs.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from grader.runner.worker.shell import Shell

HUGE_PAGE_BYTES = 2 << 20
MADV_COLLAPSE = 25
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MAX_MMAP_THRESHOLD_BYTES = 32 << 20
# The interpreter specialises a function after it has run a few times.
WARM_UP_ROUNDS = 10
WARM_UP_CELLS = {
    "numpy": """
import numpy as np
a = np.array([[1.0, 2], [3, 4]])
for row in np.zeros((2, 2)) + np.arange(2.0) @ a.T:
    f"{row} {np.abs(row).max()} {np.allclose(row, row)} {np.linalg.matrix_rank(a)}"
a""",
    # No parallel operation and no backward pass: both may start threads, which a fork loses.
    "torch": """
import torch
t = torch.tensor(a).view(1, 1, -1)
torch.nn.functional.conv_transpose1d(t, t).squeeze().numpy()
torch.nn.Conv1d(1, 1, 1, dtype=t.dtype)(t).sum().item()
(t[0] @ t[0].T + 1).abs().max().item()
t""",
}
WARM_UP_FIGURE = """
import io, matplotlib.pyplot as plt
figure, axes = plt.subplots(figsize=(1, 1))
axes.imshow([[0.0]])
axes.set_title("$x$")
figure.savefig(io.BytesIO(), format="png")
plt.show()"""


def disable_preload_gc() -> None:
    """Disable garbage collection while libraries are preloaded. A worker enables it again."""
    gc.disable()


def enable_gc() -> None:
    gc.enable()


def freeze_heap() -> None:
    """Exclude all existing objects from later garbage collections."""
    gc.freeze()


@contextmanager
def pause_gc() -> Iterator[None]:
    """Prevent a full garbage collection, which is slow with torch loaded, within the block."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def raise_malloc_thresholds() -> None:
    """Have glibc's allocator reuse large blocks, and not map and fault in each one anew."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, MAX_MMAP_THRESHOLD_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * MAX_MMAP_THRESHOLD_BYTES)


def collapse_huge_pages() -> None:
    """Move the heap to huge pages, since fork and exit take time for each mapped page.

    This has no effect before Linux 6.1, or when no huge page is free.
    """
    import ctypes
    from pathlib import Path

    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, mode, _, _, inode, *_ = line.split()
        if mode == b"rw-p" and inode == b"0":
            start, end = (int(address, 16) for address in span.split(b"-"))
            start += -start % HUGE_PAGE_BYTES
            # One call per page, because the kernel stops at the first unused page of a range.
            for page in range(start, end - HUGE_PAGE_BYTES + 1, HUGE_PAGE_BYTES):
                madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE)


def warm_up_shell(shell: "Shell") -> None:
    """Run typical cells in the fork server, so that no worker pays for their first run."""
    from grader.runner.protocol import serialization

    for _ in range(WARM_UP_ROUNDS):
        for library, source in WARM_UP_CELLS.items():
            if library in sys.modules:
                shell.run_detached(source)
        values = (shell.user_ns.get("a"), [1.0], shell.user_ns.get("t"))
        serialization.deserialize(serialization.serialize(values))
    shell.reset()  # type: ignore[no-untyped-call]


def warm_up_matplotlib(shell: "Shell") -> None:
    """Load the backend, the mathtext parser and the PNG writer by drawing one figure."""
    shell.run_detached(WARM_UP_FIGURE)
    shell.reset()  # type: ignore[no-untyped-call]
