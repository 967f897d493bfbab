"""Import one assignment into a course, and summarize the result."""

from pathlib import Path

from grader.authoring.importers.calibration import Calibrator
from grader.authoring.importers.course_writer import (
    needs_directory,
    validate_destination,
    write_assignment,
)
from grader.authoring.importers.models import SourceAssignment
from grader.authoring.importers.sources import read_assignment
from grader.authoring.verify.findings import Section
from grader.course.settings import SETTINGS_PATH, read_settings
from grader.course.trust import trust_course
from grader.grading.runtime import ProgramRunner
from grader.limits import Limits
from grader.reports.common import format_count


def create_runner(root: Path, source: Path, confined: bool) -> ProgramRunner:
    """Return a runner with the settings of the course at `root`, which need not exist yet."""
    if not (root / SETTINGS_PATH).exists():
        return ProgramRunner(Limits(), (), confined, [source])
    settings = read_settings(root)
    return ProgramRunner(settings.limits, settings.preload, confined, [source, root])


def import_assignment(
    runner: ProgramRunner, source: Path, root: Path, name: str, force: bool = False
) -> SourceAssignment:
    """Write the assignment only after its solution has run, so that an error changes nothing."""
    validate_destination(root, name, force)
    is_new_course = not (root / SETTINGS_PATH).exists()
    assignment = read_assignment(name, source)
    calibrator = Calibrator(
        runner, Limits() if is_new_course else read_settings(root).limits, assignment
    )
    for notebook in assignment.notebooks:
        calibrator.calibrate(notebook)
    write_assignment(root, assignment, needs_directory(assignment, root))
    if is_new_course:
        trust_course(root)
    return assignment


def summarize_import(assignment: SourceAssignment) -> list[Section]:
    sections = []
    for notebook in assignment.notebooks:
        automatic = [test for test in notebook.tests if not test.manual_reason]
        hidden_count = sum(test.public_source is None or test.is_split for test in automatic)
        points = sum(test.points for test in automatic)
        manual_points = sum(question.points for question in notebook.questions) - points
        summary = (
            f"{format_count(len(notebook.questions), 'exercise')}, "
            f"{format_count(len(automatic), 'test')} ({hidden_count} with hidden code), "
            f"{round(points, 6):g} automatic and {abs(round(manual_points, 6)):g} manual points"
        )
        warnings = [
            f"cell {test.source_cell_number} ({question.id}) cannot run, so its "
            f"{test.points:g} points are marked by hand\n{test.manual_reason}"
            for question in notebook.questions
            for test in question.tests
            if test.manual_reason
        ]
        sections.append(Section(notebook.path.name, summary, warnings=warnings + notebook.notes))
    return sections
