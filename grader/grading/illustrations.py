"""Decide which cells of a batch need not build their figures.

An illustration is a cell that draws, and that a submission has as the handout gave it. Its
pyplot calls are only recorded. If they are the solution's calls, which are known to succeed, and
nothing else uses the figures, then the result is the same as with real figures.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib.util import decode_source

from grader.course.course import Assignment
from grader.grading.runtime import GradingRuntime
from grader.runner.host.session import Session
from grader.submission.program import CodeCell, Program
from grader.submission.script import split_percent_cells

USES_PYPLOT = re.compile(r"\b(plt|pyplot)\.")
# A cell is drawn from the start once it has been needed this many more times than not.
MAX_EXCESS_FAILURE_COUNT = 2
# In a slower solution, the figures take too small a share to repay the extra runs.
MAX_SOLUTION_SECONDS = 3


class DrawingRequiredError(Exception):
    """A run is invalid, and must be repeated with real figures."""


class Illustrations:
    """`digests` has the digest of the solution's pyplot calls, by a cell's code."""

    def __init__(self, digests: dict[str, bytes]) -> None:
        self.digests = digests
        self._excess_failure_counts = Counter[str]()

    def select_digests(self, program: Program) -> dict[int, bytes]:
        """Return the expected digest of each cell of `program` that is to be recorded, by index."""
        if not self.digests or not program.is_notebook:
            return {}
        return {
            index: self.digests[source]
            for index, source in enumerate(map(_strip_comments, program.cells))
            if source in self.digests
            and self._excess_failure_counts[source] <= MAX_EXCESS_FAILURE_COUNT
        }

    def validate_session(self, program: Program, session: Session) -> None:
        """Raise `DrawingRequiredError` if `session` needed a figure that it did not build."""
        for index in session.required_drawings or session.expected_drawings:
            change = 1 if session.required_drawings else -1
            self._excess_failure_counts[_strip_comments(program.cells[index])] += change
        if session.required_drawings:
            raise DrawingRequiredError


def find_illustrations(runtime: GradingRuntime, assignment: Assignment) -> dict[str, bytes]:
    """Run the solution with real and with recorded figures, and keep the cells that agree."""
    digests: dict[str, bytes] = {}
    if any(exercise.drive or exercise.transform for exercise in assignment.exercises):
        return digests
    given = {_strip_comments(cell) for starter in assignment.starters for cell in starter.cells}
    for program in _iter_solution_notebooks(assignment):
        sources = list(map(_strip_comments, program.cells))
        steps = {i for i, text in enumerate(sources) if text in given and USES_PYPLOT.search(text)}
        if not steps:
            continue
        real = _run_solution(runtime, assignment, program, set())
        if real.fatal_error or sum(real.step_seconds.values()) > MAX_SOLUTION_SECONDS:
            continue
        steps -= {index for index, result in enumerate(real.step_results) if result.errors}
        while steps:
            recorded = _run_solution(runtime, assignment, program, steps)
            if recorded.required_drawings:
                steps -= recorded.required_drawings
                continue
            if _list_effects(recorded) == _list_effects(real):
                digests |= {sources[i]: recorded.step_results[i].drawing_digest for i in steps}
            break
    return digests


def _strip_comments(cell: CodeCell) -> str:
    lines = (line.rstrip() for line in cell.source.split("\n"))
    return "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))


def _iter_solution_notebooks(assignment: Assignment) -> Iterator[Program]:
    """Yield each program of the solution, with the cells that the students' notebook has."""
    for program in assignment.reference.programs.values():
        if not program.is_notebook:
            text = decode_source(assignment.reference.files[program.path])
            sources = ["\n".join(c.lines) for c in split_percent_cells(text) if c.is_code]
            cells = (CodeCell.from_source(source, n) for n, source in enumerate(sources, start=1))
            program = replace(program, cells=tuple(cells), is_notebook=True)
        yield program


def _run_solution(
    runtime: GradingRuntime, assignment: Assignment, program: Program, steps: set[int]
) -> Session:
    session = runtime.create_session(
        assignment.reference,
        program,
        assignment.exercises,
        assignment.data_files,
        keep_outputs=True,
        limits=assignment.limits,
        recorded_steps=steps,
    )
    with closing(session):
        session.start()
    return session


def _list_effects(session: Session) -> list[object]:
    return [(result.errors, result.pass_lines) for result in session.step_results]
