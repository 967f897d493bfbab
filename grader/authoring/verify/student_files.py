"""Verify that the starter and the kit hold no solution and work without staff files."""

import itertools
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from importlib.util import decode_source
from pathlib import Path

from grader.authoring.notebooks import parse_notebook
from grader.authoring.release.kit import KitWarning, write_public_course
from grader.authoring.solution import format_location, list_automatic_names
from grader.authoring.starters import (
    build_starter_files,
    hash_content,
    is_notebook,
    read_starter,
    read_starter_files,
)
from grader.authoring.verify.context import (
    VerificationContext,
    locate_function,
    select_checks,
    try_check,
)
from grader.authoring.verify.findings import Section
from grader.authoring.verify.rounding import RoundingErrorHandle
from grader.course.course import Course
from grader.course.recording import read_recording
from grader.errors import CourseError
from grader.grading.check_runner import CheckRunner
from grader.grading.matching import select_program
from grader.reports.common import format_count
from grader.rubric.errors import UnavailableError
from grader.submission.reader import Submission

# Lengths without whitespace. Shorter lines, such as `plt.show()`, recur by chance.
MIN_LEAKED_LINE_LENGTH = 30
MIN_LEAKED_RESULT_LENGTH = 8


def verify_starter(context: VerificationContext) -> Section:
    path, files = context.assignment.starter_path, read_starter_files(context.assignment)
    if not files:
        return Section("starter", "is missing", [f"{path}: run `grader starters`"])
    faults = list(_find_outdated_files(context, files))
    texts: dict[str, str] = {}
    for name, data in files.items():
        label = "the starter" if path.is_file() else f"the starter {name}"
        if is_notebook(name):
            cells = enumerate(parse_notebook(name, data), start=1)
            texts |= {f"cell {number} of {label}": cell.source for number, cell in cells}
        else:
            texts[label] = data.decode(errors="replace")
    faults += _find_leaks(context, texts)
    starter = read_starter(context.assignment)
    for exercise, check in context.grader.grade(starter).result.checks():
        if check.score or check.status == "pending":
            faults.append(f"{path}: it earns {exercise.id} {check.id} unchanged")
        elif check.detail:
            faults.append(f"{check.detail}\nThat check raises an error on the starter.")
    faults += _run_starter(context, starter)
    summary = "is up to date, runs to its end, holds no solution and earns nothing"
    return Section("starter", "is not fit to hand out" if faults else summary, faults)


def _find_outdated_files(context: VerificationContext, files: dict[str, bytes]) -> Iterator[str]:
    derived = build_starter_files(context.assignment)
    for name in sorted(files.keys() | derived.keys()):
        path = context.assignment.starter_path.parent / name
        if name not in derived:
            yield f"{path}: the solution gives no such file; run `grader starters`, or delete it"
        elif name not in files:
            yield f"{path} is missing; run `grader starters`"
        elif hash_content(name, files[name]) != hash_content(name, derived[name]):
            part = "it"
            if is_notebook(name):
                pairs = itertools.zip_longest(
                    *(parse_notebook(name, f[name]) for f in (files, derived))
                )
                part = f"cell {[actual == expected for actual, expected in pairs].index(False) + 1}"
            yield f"{path}: {part} is not what the solution gives; run `grader starters`"


def _find_leaks(context: VerificationContext, texts: Mapping[str, str]) -> Iterator[str]:
    """Yield a finding for each line of a solution region that recurs in `texts`, by label."""
    compact_texts = {label: "".join(text.split()) for label, text in texts.items()}
    names = "|".join(name for exercise in context.assignment.exercises for name in exercise.names)
    for cell in itertools.chain(*context.solution.cells.values()):
        for index, line in cell.solution_lines.items():
            text = line.partition("  #")[0] if cell.is_code else line
            compact = "".join(text.split())
            is_distinctive = len(compact) >= MIN_LEAKED_LINE_LENGTH
            if cell.is_code and re.match(r"\s*(#|import |from )", line):
                continue
            if cell.is_code and (answer := re.match(rf"(?:\s*return |(?:{names}) *=)(.*)", text)):
                is_distinctive |= len(answer[1].replace(" ", "")) >= MIN_LEAKED_RESULT_LENGTH
            labels = (label for label, other in compact_texts.items() if compact in other)
            if is_distinctive and (label := next(labels, None)):
                location = cell.format_location(index)
                yield f"{location}: {label} holds this line of the solution\n{line.strip()}"


def _run_starter(context: VerificationContext, starter: Submission) -> Iterator[str]:
    """Yield the errors in the starter's notebooks, and in the modules that grading runs."""
    assignment = context.assignment
    directory = assignment.starter_path.parent if starter.main else assignment.starter_path
    paths = {select_program(exercise, starter).path for exercise in assignment.exercises}
    paths.update(filter(is_notebook, starter.programs))
    for program in map(starter.get_program, sorted(paths)):
        session = context.runtime.create_session(starter, program, (), assignment.data_files)
        with closing(session):
            session.start()
        for cell, step in zip(program.cells, session.step_results, strict=False):
            # An unfinished function may stop a script, but must not stop a notebook.
            errors = (
                e for e in step.errors if program.is_notebook or e.name != "NotImplementedError"
            )
            if error := next(errors, None):
                line = error.frames[0].line if error.frames else cell.line
                location = format_location(directory / program.path, cell.number, line)
                yield (
                    f"{location}: Run All stops here, with {error.limit or error.name}\n"
                    "Given code that uses an answer needs a guard: `except NotImplementedError` "
                    "for a function, `is not ...` for a value."
                )


def verify_kit(context: VerificationContext) -> Section:
    """Build the kit's copy of the course, and run its checks on correct answers."""
    course, names = context.course, [context.assignment.name]
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
        warnings.simplefilter("ignore", KitWarning)
        try:
            kit = Course(write_public_course(course, Path(directory), names, context.runtime))
        except CourseError as error:
            message = str(error).replace(directory, str(course.root))
            return Section("kit", "cannot be built", [message])
        return _run_kit(context, kit)


def _run_kit(context: VerificationContext, kit: Course) -> Section:
    name = context.assignment.name
    runner = CheckRunner(kit, read_recording(kit.root, name), kit.settings.seed)
    locations = {(e.id, c.id): locate_function(c.function) for e, c in context.checks}
    public_sources = {
        f"the public {path.relative_to(kit.root).as_posix()}": decode_source(path.read_bytes())
        for path in sorted(kit.root.rglob("*.py"))
    }
    section = Section("kit", "", warnings=list(_find_leaks(context, public_sources)))
    check_count = 0
    for exercise in kit.get_assignment(name).exercises:
        check_count += len(exercise.checks)
        if list_automatic_names(exercise) and not exercise.checks:
            section.warnings.append(f"{exercise.id} has no public check for students to run")
        for check in (check for check in exercise.checks if not check.perturbed):
            selection = select_checks(exercise, [check])
            (result,) = context.run_checks(runner, selection, context.reference)
            # A correct answer that rounds differently must find its inputs in the recording too.
            rounded = RoundingErrorHandle(context.reference, 1, runner.seed)
            error = try_check(runner, exercise, check, rounded)
            if result.status != "passed":
                reason = "It reads a fixed answer or an object of the reference."
                if context.assignment.settings.variant:
                    reason = f"{reason[:-1]}, or a result that depends on the variant."
            elif isinstance(error, UnavailableError) and not check.follows:
                reason = "It calls the reference with values that come from the student."
            else:
                continue
            section.faults.append(
                f"{locations.get((exercise.id, check.id), '')}{exercise.id} {check.id} cannot run "
                f"in a kit\n{reason} Test a property instead, or make the check hidden."
            )
    total = format_count(check_count, "public check")
    section.summary = f"runs {check_count - len(section.faults)} of {total} without the solution"
    return section
