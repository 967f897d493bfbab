__lazy_modules__ = [
    "grader.batch.console",
    "grader.batch.plan",
    "grader.batch.run",
    "grader.grading.pipeline",
    "grader.runner.host.launcher",
]

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from grader.batch.console import print_batch
from grader.batch.plan import BatchOptions
from grader.batch.run import run_batch
from grader.cli.options import add_grading_options
from grader.grading.pipeline import GradingOptions
from grader.runner.host.launcher import SINGLE_THREAD_ENVIRONMENT


@click.command("batch")
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The output directory. If it has earlier results, only what changed is graded.",
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 256), metavar="N", help="Cores to use; by default all."
)
@click.option(
    "--roster",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A class list, which adds names and shows who submitted nothing.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Grade on this Dask cluster.")
@click.option(
    "--replace", is_flag=True, help="Count these submissions even if DIR has later attempts."
)
@add_grading_options
def command(
    path: Path,
    out: Path,
    jobs: int | None,
    roster: Path | None,
    scheduler: str | None,
    replace: bool,
    options: GradingOptions,
) -> None:
    """Grade a class: a directory or zip, as the LMS exports it."""
    # The jobs use every core already, and a process with a thread pool cannot fork safely.
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    # The fork server takes longest to start, so it starts before the lazy imports run.
    with options.open_runtime(path, out) as runtime:
        batch = BatchOptions(
            path, out, jobs or os.process_cpu_count() or 1, roster, scheduler, replace
        )
        try:
            report = run_batch(runtime, batch, options, _show_progress)
        except KeyboardInterrupt:
            click.echo("\nStopped. Run the same command to resume.", err=True)
            raise
    print_batch(report)
    click.echo(f"\nWrote grades.csv, summary.html and feedback/ in {out}")
    if report.summary.pending:
        click.echo(f"Some answers need manual marking: grader review {out}")


@contextmanager
def _show_progress(count: int) -> Iterator[Callable[[int], None]]:
    with click.progressbar(
        length=count,
        label="Grading",
        show_pos=True,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as bar:
        yield bar.update
