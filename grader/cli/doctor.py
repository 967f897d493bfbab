__lazy_modules__ = [
    "grader.diagnostics",
    "grader.grading.pipeline",
    "grader.grading.versions",
    "grader.runner.sandbox.policy",
]

import click

from grader.cli.options import course_option, sandbox_option
from grader.diagnostics import probe_sandbox
from grader.grading.pipeline import GradingOptions
from grader.grading.versions import get_library_versions
from grader.runner.sandbox.policy import NoSandboxError

UNPROTECTED_EXIT_CODE = 1


@click.command("doctor")
@course_option
@sandbox_option
def command(course: str | None, no_sandbox: bool) -> int:
    """Test each sandbox protection on this machine."""
    opened_course = GradingOptions(course).open_course()
    click.echo(", ".join(f"{name} {version}" for name, version in get_library_versions().items()))
    refusal = ""
    try:
        report = probe_sandbox(opened_course, confined=not no_sandbox)
    except NoSandboxError as error:
        refusal = f"\nGrading is refused: {error}."
        report = probe_sandbox(opened_course, confined=False)
    click.echo(f"In force: {', '.join(report.protections) or 'no confinement'}\n\nSubmitted code")
    for result in report.results:
        label, color = ("ok  ", "green") if result.passed else ("FAIL", "red")
        click.echo(f"  {click.style(label, fg=color)}  {result.description}")
    if refusal:
        click.echo(refusal)
    return 0 if all(result.passed for result in report.results) else UNPROTECTED_EXIT_CODE
