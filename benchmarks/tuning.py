"""Measure the gain of each function in grader/runner/forkserver/tuning.py, by disabling it.

Each scenario runs on a copy of the package in which one function is replaced by a no-op, in turn
with an unchanged copy. A gain of 20% means that the scenario takes 1.2 times as long without the
measure. The scores must be identical.
"""

import argparse
import ast
import compileall
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from classes import write_handouts

ROOT = Path(__file__).resolve().parents[1]
TUNING_PATH = "grader/runner/forkserver/tuning.py"
# `enable_gc` only undoes `disable_preload_gc`.
EXCLUDED = {"enable_gc"}
NO_OP = "\n{} = lambda *_: __import__('contextlib').nullcontext()\n"
OWN_FIGURE = "plt.plot([1, 2])\nplt.xlabel('$x$')\nplt.tight_layout()"
# Scenario: (command, assignment, a cell that the student has added).
SCENARIOS = {
    "batch-homework": ("batch", "homework", ""),
    "batch-lab5": ("batch", "lab5", ""),
    "batch-own-figure": ("batch", "lab4", OWN_FIGURE),
    "grade-homework": ("grade", "homework", ""),
}
# No scenario above calls these. Run the named benchmark with the copy that `--write-copy` makes.
OTHER_BENCHMARKS = {
    "pause_gc": "student_latency.py",
}


def list_measures() -> list[str]:
    module = ast.parse((ROOT / TUNING_PATH).read_text("utf-8"))
    names = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
    return [name for name in names if name not in EXCLUDED]


def write_package_copy(directory: Path, disabled_measure: str | None) -> Path:
    shutil.copytree(ROOT / "grader", directory / "grader")
    if disabled_measure:
        with (directory / TUNING_PATH).open("a", encoding="utf-8") as file:
            file.write(NO_OP.format(disabled_measure))
    compileall.compile_dir(directory, quiet=1)
    return directory


def time_scenario(package: Path, scenario: str, directory: Path) -> tuple[float, list[float]]:
    """Return the seconds that `scenario` takes with `package`, and its scores."""
    command, assignment, _ = SCENARIOS[scenario]
    output_directory = directory / "out"
    shutil.rmtree(output_directory, ignore_errors=True)
    if command == "batch":
        arguments = [scenario, "--out", output_directory, "-j2"]
    else:
        arguments = [f"{scenario}/student0000.ipynb", "--format=json"]
    arguments += ["--course", ROOT, "-a", assignment, "--seed=7"]
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-m", "grader", command, *arguments],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(package), "XDG_CACHE_HOME": str(directory / "cache")},
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start_time
    if command == "grade":
        return seconds, [json.loads(process.stdout)["score"]]
    with (output_directory / "grades.csv").open(encoding="utf-8-sig") as file:
        return seconds, [float(row["score"]) for row in csv.DictReader(file)]


def measure_gains(
    packages: list[Path], scenario: str, directory: Path, run_count: int
) -> list[float]:
    """Return how much slower each later package is than the first. They run in turn."""
    rounds = []
    for _ in range(run_count):
        seconds, scores = zip(
            *(time_scenario(p, scenario, directory) for p in packages), strict=True
        )
        assert len({score for each in scores for score in each}) == 1 and scores[0][0], scenario
        rounds.append(seconds)
    tuned_seconds, *others = map(statistics.median, zip(*rounds, strict=True))
    return [seconds / tuned_seconds - 1 for seconds in others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="submissions in a batch")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--measure", action="append", choices=list_measures())
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--write-copy", type=Path, help="write the copy for PYTHONPATH, and exit")
    options = parser.parse_args()
    measures, scenarios = options.measure or list_measures(), options.scenario or list(SCENARIOS)
    if options.write_copy:
        write_package_copy(options.write_copy, measures[0])
        return
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        measures = [measure for measure in measures if measure not in OTHER_BENCHMARKS]
        packages = [write_package_copy(directory / str(each), each) for each in (None, *measures)]
        for scenario in scenarios:
            _, assignment, cell = SCENARIOS[scenario]
            write_handouts(directory / scenario, assignment, options.size, cell)
            gains = measure_gains(packages, scenario, directory, options.runs)
            for measure, gain in zip(measures, gains, strict=True):
                print(f"{scenario:18}{measure:36}{gain:5.0%}", flush=True)


if __name__ == "__main__":
    main()
