"""Read a solution's files as cells, and find their solution regions."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from grader.course.course import Assignment, Course
from grader.errors import CourseError
from grader.rubric import Exercise
from grader.submission.notebook import get_cell_source, parse_cells
from grader.submission.program import CodeCell
from grader.submission.reader import Submission
from grader.submission.script import split_percent_cells

MARKER = re.compile(r"\s*(?:#+|<!--) (BEGIN|END) SOLUTION(?: -->)?\s*")
UPPERCASE_MARKER = re.compile(r"(#|<!--)\W*(BEGIN|END|SOLUTION)\b|\b(BEGIN|END)[ _-]*SOL")
MARKER_WORDS = ("begin", "start", "end", "stop")


def select_assignments(course: Course, names: Collection[str] = ()) -> list[Assignment]:
    """Return the assignments in `names`, or all, and raise `CourseError` if one cannot load."""
    if course.is_kit:
        raise CourseError(f"{course.root} is a student kit, which has no solutions")
    assignments = [course.get_assignment(n) for n in dict.fromkeys(names or course.assignments)]
    for assignment in assignments:
        _ = assignment.exercises, assignment.reference, assignment.data_files
    return assignments


def list_automatic_names(exercise: Exercise) -> list[str]:
    """Return the names of `exercise` whose code or figure is not marked by a person."""
    return [name for name in exercise.names if all(name != i.of for i in exercise.manual_items)]


def format_location(path: Path, cell: int | None, line: int) -> str:
    return f"{path}:{line}" if cell is None else f"{path}: cell {cell}, line {line}"


@dataclass(frozen=True)
class SolutionCell:
    """A cell, located by `number` (from 1) in a notebook and by `first_line` in a text file."""

    path: Path
    is_code: bool
    lines: tuple[str, ...]
    number: int | None = None
    first_line: int = 1
    attachments: Mapping[str, Any] = field(default_factory=dict)

    def format_location(self, index: int) -> str:
        return format_location(self.path, self.number, self.first_line + index)

    def find_regions(self) -> list[range]:
        """Return the line indices between each pair of markers."""
        regions = []
        begin: int | None = None
        for index, line in enumerate(self.lines):
            marker = MARKER.fullmatch(line)
            if not marker:
                if (self.is_code or "<!--" in line or line.isupper()) and _resembles_marker(line):
                    raise CourseError(
                        f"{self.format_location(index)}: misspelt marker {line.strip()!r}; a "
                        "marker is a comment line of its own, BEGIN SOLUTION or END SOLUTION"
                    )
            elif (marker[1] == "BEGIN") == (begin is not None):
                expected = "BEGIN SOLUTION" if begin is None else "END SOLUTION"
                raise CourseError(f"{self.format_location(index)}: expected {expected} before this")
            elif begin is None:
                begin = index
            else:
                regions.append(range(begin + 1, index))
                begin = None
        if begin is not None:
            raise CourseError(f"{self.format_location(begin)}: no END SOLUTION in this cell")
        return regions

    @cached_property
    def solution_lines(self) -> dict[int, str]:
        return {index: self.lines[index] for region in self.find_regions() for index in region}

    @property
    def source_without_markers(self) -> str:
        return "\n".join(line for line in self.lines if not MARKER.fullmatch(line)).strip("\n")


def _resembles_marker(line: str) -> bool:
    """Return whether `line` is a misspelt marker, which would leave a solution in the starter."""
    if UPPERCASE_MARKER.search(line):
        return True
    comment = re.search(r"(?:#|<!--)(.*)", line)
    words = re.findall(r"[a-z]+", comment[1].lower()) if comment else []
    if len(words) == 1:
        return words[0] in (f"{word}solution" for word in MARKER_WORDS)
    return len(words) == 2 and any(
        _is_similar(noun, "solution") and any(_is_similar(verb, word) for word in MARKER_WORDS)
        for verb, noun in (words, words[::-1])
    )


def _is_similar(word: str, expected: str) -> bool:
    return word[0] == expected[0] and difflib.SequenceMatcher(None, word, expected).ratio() > 0.65


@dataclass(frozen=True)
class Solution:
    """The cells of each file, by its path under `directory`, and the paths that have regions."""

    directory: Path
    cells: dict[str, list[SolutionCell]]
    marked_paths: list[str]
    is_package: bool


def read_solution(assignment: Assignment) -> Solution:
    """Read the solution. It is a package unless one file with regions can be handed out alone."""
    root, reference = assignment.reference_path, assignment.reference
    if reference.damaged:
        raise CourseError(f"in {root}, {reference.damaged[0]}")
    directory = root.parent if reference.main else root / reference.prefix
    paths = [reference.main] if reference.main else list(reference.programs)
    cells = {path: read_cells(directory / path) for path in paths}
    marked = [path for path in paths if sum(len(cell.find_regions()) for cell in cells[path])]
    if not marked:
        raise CourseError(f"{root}:1: no BEGIN SOLUTION marker, so the starter would hold it all")
    is_package = not reference.main and (
        len(marked) > 1 or not _is_standalone(assignment, marked[0], cells[marked[0]])
    )
    return Solution(directory, cells, marked, is_package)


def list_imported_paths(reference: Submission) -> set[str]:
    return {h.path for p in reference.programs.values() for h in reference.find_helpers(p)}


def _is_standalone(assignment: Assignment, path: str, cells: list[SolutionCell]) -> bool:
    """Return whether no file imports `path`, and its given code imports only course data."""
    reference = assignment.reference
    imported = list_imported_paths(reference)
    given_lines = (
        line
        for cell in cells
        for index, line in enumerate(cell.lines)
        if cell.is_code and index not in cell.solution_lines
    )
    starter = replace(
        reference.programs[path], cells=(CodeCell.from_source("\n".join(given_lines)),)
    )
    helpers = {helper.path for helper in reference.find_helpers(starter)}
    return "/" not in path and path not in imported and helpers <= assignment.data_files.keys()


def read_cells(path: Path) -> list[SolutionCell]:
    if path.suffix.lower() != ".ipynb":
        return [
            SolutionCell(path, cell.is_code, tuple(cell.lines), first_line=cell.first_line)
            for cell in split_percent_cells(decode_source(path.read_bytes()))
        ]
    return [
        SolutionCell(
            path,
            cell.get("cell_type") == "code",
            tuple(get_cell_source(path.name, cell).split("\n")),
            number,
            attachments=cell.get("attachments") or {},
        )
        for number, cell in enumerate(parse_cells(path.name, path.read_bytes()), start=1)
    ]
