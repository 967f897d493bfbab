"""Print the tables of docs/performance.md.

Every figure is the wall time of a whole process, confined, with feedback pages written and the
scores checked.
"""

import argparse
import base64
import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from classes import build_student_cells, has_mistake, write_class, write_handouts, write_notebook
from peer import time_nbconvert, time_nbgrader

GRADER = str(Path(sys.executable).with_name("grader"))
ASSIGNMENTS = ("homework", "lab1", "lab2", "lab3", "lab4", "lab5")
CLASS_SIZE = 200
JOBS = 2
SHORT = ("--only=F2,F3",)
Row = tuple[str, str, str]


def time_command(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def time_median(*command: object, run_count: int = 5) -> float:
    time_command(*command)
    return statistics.median(time_command(*command) for _ in range(run_count))


def build_batch_command(directory: Path, *options: str) -> list[str]:
    return [GRADER, "batch", str(directory), f"--out={directory}-out", f"-j{JOBS}", *options]


def time_batch(
    directory: Path, *options: str, is_wrong: Callable[[int], bool] = has_mistake
) -> float:
    """Time a batch into a new gradebook. Exactly the students that `is_wrong` must lose points."""
    shutil.rmtree(f"{directory}-out", ignore_errors=True)
    seconds = time_command(*build_batch_command(directory, *options))
    with Path(f"{directory}-out/grades.csv").open(encoding="utf-8-sig") as table:
        rows = [row for row in csv.DictReader(table) if row["student"].startswith("student")]
    assert len(rows) == len(list(directory.glob("student*")))
    for row in rows:
        has_lost = float(row["score"]) + float(row["pending"]) < float(row["max_score"])
        assert has_lost == is_wrong(int(row["student"].removeprefix("student"))), row
    return seconds


def time_peer(run: Callable[[list[Path], int], float], directory: Path, sample_size: int) -> float:
    """Time a peer on a whole class or, from two samples, extend its time per notebook to one."""
    notebooks = sorted(directory.iterdir())
    seconds = run(notebooks[:sample_size], JOBS)
    if sample_size >= len(notebooks):
        return seconds
    seconds_each = (seconds - run(notebooks[:JOBS], JOBS)) / (sample_size - JOBS)
    return seconds + seconds_each * (len(notebooks) - sample_size)


def measure_resources(directory: Path) -> tuple[float, float]:
    """Return a batch's peak memory in MB, and the CPU seconds that no two jobs overlap.

    Those are the seconds of the main process and of the fork server, without its replicas.
    """
    shutil.rmtree(f"{directory}-out", ignore_errors=True)
    peak_bytes, server_seconds = 0, 0.0
    command = build_batch_command(directory, *SHORT)
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as grader:
        while grader.status() != psutil.STATUS_ZOMBIE:
            with suppress(psutil.Error):
                processes = [grader, *grader.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(map(_get_proportional_size, processes)))
                for child in grader.children():
                    if "forkserver" in " ".join(child.cmdline()):
                        server_seconds = sum(child.cpu_times()[:2])
            time.sleep(0.2)
        cpu_seconds = sum(grader.cpu_times()[:2]) + server_seconds
    return peak_bytes / 2**20, cpu_seconds


def _get_proportional_size(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_full_info().pss)
    return 0


def compare_handouts(scratch: Path, sample_size: int) -> Iterator[Row]:
    ratios = []
    for name in ASSIGNMENTS:
        directory = write_handouts(scratch / name, name, CLASS_SIZE)
        # The grader runs before and after the peer, since a shared machine's speed drifts.
        before = time_batch(directory, f"-a{name}", is_wrong=lambda _: False)
        peer = time_peer(time_nbconvert, directory, sample_size)
        seconds = (before + time_batch(directory, f"-a{name}", is_wrong=lambda _: False)) / 2
        ratios.append(peer / seconds)
        size = Path(f"{directory}-out/gradebook.sqlite").stat().st_size / CLASS_SIZE / 1024
        yield (
            f"{name} ({size:.0f} KB of gradebook per student)",
            f"{seconds:.1f} s",
            f"{ratios[-1]:.1f}x nbconvert ({peer:.0f} s)",
        )
    yield "geometric mean", "", f"{statistics.geometric_mean(ratios):.1f}x"


def compare_short_notebooks(scratch: Path, sample_size: int) -> Iterator[Row]:
    directory = write_class(scratch / "f2f3", "f2f3", CLASS_SIZE)
    before = time_batch(directory, *SHORT)
    peer = time_peer(time_nbgrader, directory, sample_size)
    seconds = (before + time_batch(directory, *SHORT)) / 2
    yield "200, F2 and F3", f"{seconds:.1f} s", f"{peer / seconds:.1f}x nbgrader ({peer:.0f} s)"
    repeated = time_median(*build_batch_command(directory, *SHORT))
    yield "an unchanged re-run", f"{repeated:.2f} s", f"{seconds / repeated:.0f}x the first run"
    notebook = write_notebook(scratch / "one/hw.ipynb", build_student_cells("f2f3", 0))
    command = (GRADER, "grade", notebook, *SHORT, "--fail-under=100")
    pairs = [(time_nbgrader([notebook], 1), time_median(*command, run_count=1)) for _ in range(3)]
    peer, seconds = map(statistics.median, zip(*pairs, strict=True))
    yield "one notebook", f"{seconds:.2f} s", f"{peer / seconds:.1f}x nbgrader ({peer:.1f} s)"
    notebook = write_notebook(scratch / "numpy/hw.ipynb", build_student_cells("numpy", 0))
    seconds = time_median(GRADER, "grade", notebook, "--only=F2", "--fail-under=100")
    yield "one notebook without torch", f"{seconds:.2f} s", ""
    yield "`grader --help`", f"{time_median(GRADER, '--help'):.2f} s", ""


def measure_scaling(scratch: Path, _: int) -> Iterator[Row]:
    sizes = CLASS_SIZE, 10 * CLASS_SIZE
    small, large = (write_class(scratch / f"of{size}", "f2f3", size) for size in sizes)
    base, seconds = time_batch(small, *SHORT), time_batch(large, *SHORT)
    yield "2,000 notebooks", f"{seconds:.1f} s", f"{seconds / base:.1f}x the time of 200"
    (small_mb, small_cpu), (large_mb, large_cpu) = map(measure_resources, (small, large))
    yield "peak memory of 2,000", f"{large_mb:.0f} MB", f"{small_mb:.0f} MB for 200"
    serial_seconds = (large_cpu - small_cpu) / (sizes[1] - sizes[0])
    yield "serial CPU time per submission", f"{1000 * serial_seconds:.2f} ms", ""
    for number in range(3):
        cells = ["while True: pass", *build_student_cells("f2f3", 0)]
        write_notebook(small / f"hangs{number}.ipynb", cells)
    seconds = time_batch(small, *SHORT, "--timeout=10")
    yield (
        "200, after 3 that hang for 10 s",
        f"{seconds:.1f} s",
        f"{base + 30 / JOBS:.1f} s per core",
    )


def measure_large_files(scratch: Path, _: int) -> Iterator[Row]:
    cells = build_student_cells("homework", 0)
    image = base64.b64encode(os.urandom(15_000_000 // len(cells))).decode()
    output = {"output_type": "display_data", "data": {"image/png": image}, "metadata": {}}
    matrix = "f1_C = np.random.rand(2000, 2000); f1_CtC = f1_C.T @ f1_C; f1_rank = 2000"
    extra_cells = [f"v{n} = np.ones(3) * {n}\nv{n}" for n in range(500)]
    cases = {
        "the homework": (cells, None),
        "with 500 more cells": ([*cells, *extra_cells], None),
        "with 20 MB of saved images": (cells, [output]),
        "with a 2,000 x 2,000 answer to F1": ([*cells, f"{matrix}; f1_has_inverse = True"], None),
        "with 5 s of work before F3": ([cells[0], "import time; time.sleep(5)", *cells[1:]], None),
    }
    for number, (label, (sources, outputs)) in enumerate(cases.items()):
        path = write_notebook(scratch / f"large{number}/hw.ipynb", sources, outputs)
        seconds = time_median(GRADER, "grade", path, "--fail-under=100", run_count=1)
        yield label, f"{seconds:.1f} s", ""
    for command in (["list"], ["doctor"], ["verify"], ["release", scratch / "kit"]):
        yield f"`grader {command[0]}`", f"{time_command(GRADER, *command):.1f} s", ""


TABLES = {
    "handouts": compare_handouts,
    "short": compare_short_notebooks,
    "scaling": measure_scaling,
    "large": measure_large_files,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument(
        "--peer-sample", type=int, default=CLASS_SIZE, help="how many notebooks a peer runs"
    )
    options = parser.parse_args()
    for name in options.tables or TABLES:
        print(f"\n| {name} | measured | compared with |\n|---|---|---|")
        with tempfile.TemporaryDirectory() as scratch:
            for row in TABLES[name](Path(scratch), options.peer_sample):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
