"""Derive the notebook that Otter Assign would release from an imported solution."""

import copy
import re
from pathlib import Path

from grader.authoring.importers.models import RELEASE_KEY, Json
from grader.errors import GraderError

ANSWER_TAG = "otter_answer_cell"
SOLUTION_TAG = "otter_assign_solution_cell"
INCLUDE_TAG = "otter_include"
RESPONSE_STUB = "_Type your answer here, replacing this text._"
OMITTED_LINE_SUFFIXES = ("# SOLUTION NO PROMPT", "# BEGIN PROMPT", "# END PROMPT", "# SEED")
BEGIN_SOLUTION = re.compile(r"(\s*)# BEGIN SOLUTION( NO PROMPT)?")
INLINE_MARKER = re.compile(r"# ?SOLUTION")
# Names, attributes or subscripts, separated by commas, up to the assignment operator.
ASSIGNMENT_TARGETS = re.compile(r"\s*(?:[\w.]++(?:\[.*\])?(?:,\s*)?)+\s*=")


def release_otter_notebook(solution: Json, path: Path) -> Json:
    settings = solution["metadata"][RELEASE_KEY]
    starter = copy.deepcopy(solution)
    cells, starter["cells"] = starter["cells"], []
    for number, cell in enumerate(cells, start=1):
        tags = cell["metadata"].get("tags", [])
        if SOLUTION_TAG in tags and cell["cell_type"] == "markdown" and INCLUDE_TAG not in tags:
            _move_question_labels(cell, starter["cells"])
            continue
        is_stripped = SOLUTION_TAG in tags or settings["strip_all_cells"]
        if is_stripped and (cell["cell_type"] == "code" or settings.get("strip_markdown_cells")):
            cell["source"] = _remove_solutions(cell["source"], f"{path}: cell {number}")
        if SOLUTION_TAG in tags:
            other_tags = [tag for tag in tags if tag not in (SOLUTION_TAG, INCLUDE_TAG)]
            cell["metadata"]["tags"] = [*other_tags, ANSWER_TAG]
        if variable := settings["seed_variable"]:
            assignment = rf"(?m)^([ \t]*{re.escape(variable)})[ \t]*=.*$"
            cell["source"] = re.sub(assignment, rf"\1 = {settings['student_seed']}", cell["source"])
        starter["cells"].append(cell)
    return starter


def _move_question_labels(removed: Json, preceding_cells: list[Json]) -> None:
    """Keep a question's position in the starter when its last cell is removed."""
    for cell in preceding_cells[-1:]:
        labels = cell["metadata"].setdefault("otter", {}).setdefault("questions", [])
        removed_labels = removed["metadata"].get("otter", {}).get("questions", [])
        labels += [label for label in removed_labels if label not in labels]


def _remove_solutions(source: str, location: str) -> str:
    lines = []
    is_inside = False
    for line in source.split("\n"):
        if line.rstrip().endswith(OMITTED_LINE_SUFFIXES):
            continue
        if line.rstrip().endswith("# END SOLUTION"):
            if not is_inside:
                raise GraderError(f"{location}: '# END SOLUTION' has no '# BEGIN SOLUTION'")
            is_inside = False
        elif is_inside:
            continue
        elif begin := BEGIN_SOLUTION.match(line):
            is_inside = True
            lines += [] if begin[2] else [f"{begin[1]}..."]
        elif markers := list(INLINE_MARKER.finditer(line)):
            targets = ASSIGNMENT_TARGETS.match(line, endpos=markers[-1].start())
            indent = line[: len(line) - len(line.lstrip())]
            lines.append(f"{targets[0]} ..." if targets else f"{indent}...")
        else:
            lines.append(line)
    if is_inside:
        raise GraderError(f"{location}: '# BEGIN SOLUTION' has no '# END SOLUTION'")
    return "\n".join(lines)


def remove_ignored_lines(source: str, location: str) -> str:
    lines = []
    is_inside = False
    for line in source.split("\n"):
        if line.rstrip().endswith("# END IGNORE"):
            is_inside = False
        elif re.match(r"\s*#\s*BEGIN\s*IGNORE", line, re.I):
            is_inside = True
        elif not is_inside and not line.rstrip().endswith("# IGNORE"):
            lines.append(line)
    if is_inside:
        raise GraderError(f"{location}: '# BEGIN IGNORE' has no '# END IGNORE'")
    return "\n".join(lines)
