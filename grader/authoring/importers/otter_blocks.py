"""Group the cells of an Otter Assign notebook by their boundary cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from grader.authoring.importers.models import Json, create_cell
from grader.errors import GraderError

BOUNDARY = re.compile(r"#\s+(begin|end)\s+(question|prompt|solution|tests)", re.I)
ASSIGNMENT_CONFIG = re.compile(r"#\s+assignment\s+config", re.I)
IGNORED_CELL = re.compile(r"##\s*ignore\s*##|#\s*ignore", re.I)
FENCED_BOUNDARY = re.compile(r"^[ \t]*```otter[ \t]*\n(.*?)\n[ \t]*```[ \t]*$", re.M | re.S)


@dataclass
class QuestionBlock:
    """`children` has each cell's number in the source, its enclosing block's kind and the cell."""

    config: Json
    cell_number: int
    children: list[tuple[int, str, Json]] = field(default_factory=list)
    has_prompt: bool = False


def has_boundary_cells(notebook: Json) -> bool:
    return any(
        cell["cell_type"] == "raw" and (BOUNDARY.match(text) or ASSIGNMENT_CONFIG.match(text))
        for _, cell in _extract_fenced_boundaries(notebook["cells"])
        for text in [cell["source"]]
    )


def _extract_fenced_boundaries(cells: list[Json]) -> Iterator[tuple[int, Json]]:
    """Yield the numbered cells, with each ```otter block split off as a raw cell."""
    for number, cell in enumerate(cells, start=1):
        parts = FENCED_BOUNDARY.split(cell["source"])
        if len(parts) == 1:
            yield number, cell
            continue
        for index, text in enumerate(parts):
            if index % 2:
                yield number, create_cell("raw", text)
            elif text.strip():
                text = re.sub(r"^\n([ \t]*\n)?", "", text) if index else text
                is_last = index == len(parts) - 1
                yield number, create_cell("markdown", text if is_last else text.removesuffix("\n"))


def parse_yaml_mapping(text: str, location: str) -> Json:
    try:
        mapping = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise GraderError(f"{location}: invalid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(mapping, dict):
        raise GraderError(f"{location}: the configuration must be a mapping, got {mapping!r}")
    return mapping


def parse_blocks(path: Path, notebook: Json) -> tuple[Json, list[Json | QuestionBlock]]:
    """Return the assignment's configuration, and the questions and other cells in order."""
    config: Json = {}
    items: list[Json | QuestionBlock] = []
    open_blocks: list[str] = []
    for number, cell in _extract_fenced_boundaries(notebook["cells"]):
        source, location = cell["source"], f"{path}: cell {number}"
        is_raw = cell["cell_type"] == "raw"
        boundary = BOUNDARY.match(source) if is_raw else None
        question = items[-1] if open_blocks and isinstance(items[-1], QuestionBlock) else None
        if IGNORED_CELL.match(source):
            continue
        if is_raw and ASSIGNMENT_CONFIG.match(source):
            config |= _read_assignment_config(source, path, location)
        elif not boundary and question:
            question.children.append((number, open_blocks[-1], cell))
        elif not boundary:
            items.append(cell)
        elif (kind := boundary[2].lower()) and boundary[1].lower() == "end":
            if open_blocks[-1:] != [kind]:
                raise GraderError(f"{location}: {boundary[0]!r} does not end the current block")
            open_blocks.pop()
        elif len(open_blocks) != (0 if kind == "question" else 1):
            raise GraderError(f"{location}: {boundary[0]!r} is not allowed here; check the nesting")
        else:
            open_blocks.append(kind)
            if question is None:
                items.append(QuestionBlock(parse_yaml_mapping(source, location), number))
            elif kind == "prompt":
                question.has_prompt = True
    if open_blocks:
        raise GraderError(f"{path}: the last {open_blocks[-1]} block has no END cell")
    return config, items


def _read_assignment_config(source: str, path: Path, location: str) -> Json:
    config = parse_yaml_mapping(source, location)
    if not config.get("config_file"):
        return config
    file = path.parent / str(config["config_file"])
    if not file.is_file():
        raise GraderError(f"{location}: config_file {file} does not exist")
    defaults = parse_yaml_mapping(file.read_text("utf-8-sig"), str(file))
    for key, value in config.items():
        is_nested = isinstance(value, dict) and isinstance(defaults.get(key), dict)
        defaults[key] = defaults[key] | value if is_nested else value
    return defaults
