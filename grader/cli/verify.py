__lazy_modules__ = [
    "grader.authoring.solution",
    "grader.authoring.starters",
    "grader.authoring.verify",
    "grader.authoring.verify.findings",
    "grader.grading.pipeline",
    "grader.reports.common",
    "rich.console",
]

import click
from rich.console import Console

from grader.authoring.solution import select_assignments
from grader.authoring.starters import build_starter_files
from grader.authoring.verify import verify_assignment
from grader.authoring.verify.findings import print_section
from grader.cli.options import course_option, sandbox_option
from grader.cli.starters import assignments_option
from grader.grading.pipeline import GradingOptions
from grader.reports.common import format_count

EXIT_FAULT_FOUND = 1


@click.command("verify")
@assignments_option
@click.option(
    "--seeds",
    type=click.IntRange(1, 100_000),
    default=3,
    show_default=True,
    metavar="N",
    help="How many seeds to try, from the course's own up; hints and mutants get the first 20.",
)
@click.option("--no-mutants", is_flag=True, help="Leave out the slowest part.")
@course_option
@sandbox_option
def command(
    names: tuple[str, ...], seeds: int, no_mutants: bool, course: str | None, no_sandbox: bool
) -> int:
    """Test that rubrics pass right answers and catch wrong ones."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    fault_count = warning_count = 0
    with GradingOptions(course, sandbox=not no_sandbox).open_runtime() as runtime:
        assignments = select_assignments(runtime.course, names)
        for assignment in assignments:
            # This reports a bad marker before any assignment is verified.
            build_starter_files(assignment)
            runtime.preload_libraries(assignment.reference)
        runtime.require_sandbox()
        for assignment in assignments:
            console.print(f"{assignment.name}: {assignment.settings.title}", style="bold")
            for section in verify_assignment(runtime, assignment, seeds, mutants=not no_mutants):
                print_section(console, section)
                fault_count += len(section.faults)
                warning_count += len(section.warnings)
            console.print()
    totals = [format_count(fault_count, "fault") if fault_count else "No faults"]
    if warning_count:
        totals.append(format_count(warning_count, "warning"))
    console.print(f"{', '.join(totals)}.", style="bold")
    return EXIT_FAULT_FOUND if fault_count else 0
