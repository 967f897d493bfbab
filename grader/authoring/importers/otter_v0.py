"""Group the cells of a notebook in Otter Assign's format v0, which has no boundary cells.

A question is a Markdown cell with a fenced `BEGIN QUESTION` block, one response cell and its tests.
"""

import re
from pathlib import Path

from grader.authoring.importers.models import Json, create_cell
from grader.authoring.importers.otter_blocks import IGNORED_CELL, QuestionBlock, parse_yaml_mapping
from grader.authoring.importers.otter_release import RESPONSE_STUB, SOLUTION_TAG
from grader.authoring.importers.otter_tests import TEST_CONFIG
from grader.errors import GraderError

FENCED_CONFIG = re.compile(r"^```.*\n( *BEGIN (QUESTION|ASSIGNMENT) *\n((?s:.*?)))^``` *$", re.M)
TEST_COMMENT = re.compile(r"##?\s*(hidden\s*)?test.*\n?", re.I)
SOLUTION_HEADING = re.compile(r"^(<strong>|\*\*)solution:?(</strong>|\*\*)", re.I | re.M)


def _find_config(cell: Json) -> re.Match[str] | None:
    return FENCED_CONFIG.search(cell["source"]) if cell["cell_type"] == "markdown" else None


def is_v0_notebook(notebook: Json) -> bool:
    return any(map(_find_config, notebook["cells"]))


def parse_v0_blocks(path: Path, notebook: Json) -> tuple[Json, list[Json | QuestionBlock]]:
    """Return what `parse_blocks` would for the equivalent notebook in the current format."""
    config: Json = {"check_all_cell": True, "strip_solutions_from_all_cells": True}
    items: list[Json | QuestionBlock] = []
    for number, cell in enumerate(notebook["cells"], start=1):
        source, location = cell["source"], f"{path}: cell {number}"
        question = items[-1] if items and isinstance(items[-1], QuestionBlock) else None
        is_markdown = cell["cell_type"] == "markdown"
        is_written_solution = is_markdown and SOLUTION_HEADING.search(source)
        response = create_cell("markdown", RESPONSE_STUB)
        if IGNORED_CELL.match(source):
            continue
        if match := _find_config(cell):
            settings = parse_yaml_mapping(match[3], location)
            if match[2] == "ASSIGNMENT":
                config |= settings
                continue
            items.append(question := QuestionBlock(settings, number))
            before, after = source[: match.start()], source[match.end() :]
            if (before + after).strip():
                cell["source"] = f"{before}<!--\n{match[1]}-->{after}"
                question.children.append((number, "question", cell))
        elif cell["cell_type"] == "code" and (
            (comment := TEST_COMMENT.match(source)) or TEST_CONFIG.match(source)
        ):
            if question is None:
                raise GraderError(f"{location}: a test must follow a question's response cell")
            if comment and "hidden" not in comment[0].lower():
                cell["source"] = source[comment.end() :]
            question.children.append((number, "tests", cell))
        elif question and {kind for _, kind, _ in question.children} <= {"question", "prompt"}:
            if is_written_solution and not question.has_prompt:
                question.children.append((number, "prompt", response))
            kind = "prompt" if is_markdown and not is_written_solution else "solution"
            question.children.append((number, kind, cell))
            question.has_prompt = True
        elif is_written_solution:
            cell["metadata"]["tags"] = [*cell["metadata"].get("tags", []), SOLUTION_TAG]
            items += [response, cell]
        else:
            items.append(cell)
    return _convert_config(config), items


def _convert_config(config: Json) -> Json:
    export, generate = config.get("export_cell", True), config.get("generate")
    if export not in (False, None):
        config["export_cell"] = {"run_tests": False} | (export if isinstance(export, dict) else {})
    if isinstance(config.get("seed"), int):
        config["generate"] = {"seed": config["seed"]} | (
            generate if isinstance(generate, dict) else {}
        )
    return config
