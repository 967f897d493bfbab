"""Derive the starter that students get from the solution: one notebook, or a package's tree."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from grader.authoring import notebooks
from grader.authoring.importers.starters import build_imported_starters, is_imported
from grader.authoring.notebooks import DerivedCell
from grader.authoring.solution import Solution, SolutionCell, list_imported_paths, read_solution
from grader.course.course import Assignment
from grader.errors import CourseError, GraderError, UnreadableError
from grader.files import write_tree
from grader.grading.matching import select_program
from grader.rubric import Exercise
from grader.submission.files import DirectoryTree
from grader.submission.reader import Submission
from grader.submission.script import PERCENT_MARKER
from grader.submission.static_analysis import find_bound_names

# In a package's starter, this holds the digest of each file as it was derived.
MANIFEST_NAME = ".derived.json"
STAFF_PATH = re.compile(r"_staff(?:[./]|$)")
CHECK_CELL = """try:
    import grader
except ImportError:
    print("Install the course's kit to check {id} here.")
else:
    grader.check("{id}")"""


def build_starter_files(assignment: Assignment) -> dict[str, bytes]:
    """Derive the starter's files, by their paths under exercises/."""
    if is_imported(assignment):
        return build_imported_starters(assignment)
    solution, reference = read_solution(assignment), assignment.reference
    if not solution.is_package:
        cells = solution.cells[solution.marked_paths[0]]
        notebook = _render_starter_notebook(assignment, solution, cells, assignment.exercises)
        return {f"{assignment.name}.ipynb": notebook}
    imported = list_imported_paths(reference)
    files = {}
    for path, data in reference.files.items():
        if STAFF_PATH.search(path):
            continue
        cells = solution.cells.get(path, [])
        if is_notebook(path) or (path not in imported and _is_percent_notebook(path, reference)):
            exercises = [
                e for e in assignment.exercises if select_program(e, reference).path == path
            ]
            data = _render_starter_notebook(assignment, solution, cells, exercises)
            path = f"{path.rpartition('.')[0]}.ipynb"
        elif path in solution.marked_paths and path.endswith(".py"):
            data = _render_starter_module(decode_source(data), cells, _list_names(assignment))
        elif re.search(rb"(?i)BEGIN SOLUTION", data):
            raise CourseError(
                f"{solution.directory / path}: only .py and .ipynb files may have solution regions"
            )
        files[f"{assignment.name}/{path}"] = data
    return files


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def _is_percent_notebook(path: str, reference: Submission) -> bool:
    if "/" in path or not path.endswith(".py") or f"{path[:-3]}.ipynb" in reference.files:
        return False
    return any(map(PERCENT_MARKER.match, decode_source(reference.files[path]).split("\n")))


def _list_names(assignment: Assignment) -> list[str]:
    """Return the names that get a placeholder: the variant variable and the answers."""
    answers = (name for exercise in assignment.exercises for name in exercise.names)
    return list(filter(None, dict.fromkeys((assignment.settings.variant, *answers))))


def _render_starter_module(text: str, cells: Sequence[SolutionCell], names: list[str]) -> bytes:
    lines = text.split("\n")
    for cell in reversed(cells):
        for region in reversed(cell.find_regions()):
            start = cell.first_line + region.start - 2
            placeholder = notebooks.build_placeholder(cell, region, names)
            if not cell.is_code and lines[start].startswith("#"):
                placeholder = [f"# {line}".rstrip() for line in placeholder]
            lines[start : start + len(region) + 2] = placeholder
    return "\n".join(lines).encode()


def _render_starter_notebook(
    assignment: Assignment,
    solution: Solution,
    cells: Sequence[SolutionCell],
    exercises: Iterable[Exercise],
) -> bytes:
    """Render `cells` without solutions, and with a `grader.check` cell for each of `exercises`."""
    names = _list_names(assignment)
    groups = [[DerivedCell(c.is_code, notebooks.remove_solutions(c, names))] for c in cells]
    for exercise in exercises:
        check_cell = DerivedCell(True, CHECK_CELL.format(id=exercise.id))
        groups[_find_last_cell(exercise, cells, solution.is_package)].append(check_cell)
    return notebooks.render_notebook([cell for group in groups for cell in group], cells).encode()


def _find_last_cell(exercise: Exercise, cells: Sequence[SolutionCell], is_package: bool) -> int:
    """Return the index of the exercise's last answer cell, or of the cell that prints its PASS."""
    # In a package, an answer may be imported by a cell that has no region.
    candidates = {i: cell for i, cell in enumerate(cells) if is_package or cell.find_regions()}

    def has_answer(cell: SolutionCell) -> bool:
        source = cell.source_without_markers
        if cell.is_code:
            return not find_bound_names(source)[0].isdisjoint(exercise.names)
        return not exercise.names and any(name in source for name in exercise.written_names)

    last = max((index for index in candidates if has_answer(cells[index])), default=len(cells) - 1)
    if any(check.perturbed for check in exercise.checks):
        for index, cell in candidates.items():
            if index >= last and cell.is_code and "PASS" in cell.source_without_markers:
                return index
    return last


def render_solution_notebook(assignment: Assignment, markers: bool = False) -> str:
    solution = read_solution(assignment)
    originals = solution.cells[solution.marked_paths[0]]
    sources = ("\n".join(c.lines) if markers else c.source_without_markers for c in originals)
    pairs = zip(originals, sources, strict=True)
    cells = [DerivedCell(cell.is_code, source.strip("\n")) for cell, source in pairs]
    return notebooks.render_notebook(cells, originals)


def read_starter_files(assignment: Assignment) -> dict[str, bytes]:
    """Return the starter's files on disk, without course data, by their paths under exercises/."""
    path = assignment.starter_path
    if not path.is_dir():
        return {path.name: path.read_bytes()} if path.exists() else {}
    data_paths = {Path(assignment.settings.data_directory, name) for name in assignment.data_files}
    names = (f"{path.name}/{name}" for name in DirectoryTree(path).sizes)
    return {n: (path.parent / n).read_bytes() for n in names if Path(n) not in data_paths}


def read_starter(assignment: Assignment) -> Submission:
    """Return the starter as a student would submit it."""
    path = assignment.starter_path
    files = {n.removeprefix(f"{path.name}/"): d for n, d in read_starter_files(assignment).items()}
    programs = {program.path: program for program in assignment.starters}
    programs = {name: programs[name] for name in programs if name in files}
    return Submission(path.name, files, programs, main=None if path.is_dir() else path.name)


def hash_content(name: str, data: bytes) -> str:
    """Hash a file, ignoring line endings and a notebook's outputs and metadata."""
    with suppress(UnreadableError):
        if is_notebook(name):
            return notebooks.hash_cells(notebooks.parse_notebook(name, data))
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def write_starters(assignments: Iterable[Assignment], force: bool = False) -> list[Path]:
    """Write all starters or none, and return their files. Only `force` replaces an edited file."""
    starters = {assignment: build_starter_files(assignment) for assignment in assignments}
    replaced = [path for pair in starters.items() for path in _list_replaced_files(*pair, force)]
    for path in replaced:
        path.unlink()
    written = []
    for assignment, files in starters.items():
        directory = assignment.course.root / "exercises"
        write_tree(directory, files)
        written += [directory / name for name in files]
        if f"{assignment.name}.ipynb" not in files:
            digests = {name: hash_content(name, data) for name, data in files.items()}
            manifest = f"{json.dumps(digests, indent=1)}\n".encode()
            write_tree(directory / assignment.name, {MANIFEST_NAME: manifest})
    return written


def _list_replaced_files(
    assignment: Assignment, derived: dict[str, bytes], force: bool
) -> list[Path]:
    """Return the earlier starter's files. Raise `GraderError` for an edited one unless `force`."""
    directory = assignment.course.root / "exercises"
    manifest_path = directory / assignment.name / MANIFEST_NAME
    manifest = manifest_path.read_bytes() if manifest_path.is_file() else b""
    notebook_name = f"{assignment.name}.ipynb"
    paths = [manifest_path] if manifest else []
    candidates = DirectoryTree(directory / assignment.name).sizes
    for name in (notebook_name, *(f"{assignment.name}/{each}" for each in candidates)):
        path = directory / name
        is_derived = (
            name == notebook_name or name in derived or json.dumps(name).encode() in manifest
        )
        if is_derived and path.is_file():
            data = path.read_bytes()
            digest = hash_content(name, data)
            is_current = name in derived and digest == hash_content(name, derived[name])
            # A notebook holds its own digest.
            if not (force or is_current or digest.encode() in manifest + data):
                raise GraderError(
                    f"{path} was edited: move the edits to the solution, then pass --force"
                )
            paths.append(path)
    return paths
