"""Rewrite a submitted program for grading, and find where its tests run."""

import ast
import dataclasses
import functools
import marshal
import re
from pathlib import Path

from grader.rubric.imported.alignment import Alignment, get_labels, get_role, is_ignored
from grader.rubric.imported.compilation import is_definition
from grader.rubric.imported.names import find_words
from grader.submission.program import CodeCell, NotebookCell, Program
from grader.submission.static_analysis import find_bound_names, parse_code

SUPPORT_MODULE = "_grader_test_support"
# The cell number of code that the student did not write.
GENERATED = 0
OTTER_QUESTION = re.compile(
    r"#\s+begin\s+question.*?^name:\s*['\"]?([^'\"\s]+)", re.I | re.S | re.M
)
OTTER_TESTS_BOUNDARY = re.compile(r"#\s+(begin|end)\s+tests", re.I)


def build_support_source() -> str:
    """Return code that installs `worker_support`, which a worker cannot import from disk."""
    return f"exec({_build_loader('worker_support')})\nmodule = install({SUPPORT_MODULE!r})"


@functools.cache
def _build_loader(name: str) -> str:
    """Return an expression for a module's bytecode, which saves each worker the compilation."""
    source = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    data = marshal.dumps(compile(source, "<string>", "exec", dont_inherit=True))
    return f"__import__('marshal').loads(bytes.fromhex({data.hex()!r}))"


@functools.cache
def _build_prelude(uses_nose: bool) -> CodeCell:
    source = f"{build_support_source()}\nprepare_for_grading(module)"
    if uses_nose:
        source += f"\ninstall_nose({_build_loader('nose_tools')})"
    return CodeCell(f"exec({source!r}, {{}})", GENERATED, 1, frozenset(), is_plain=True)


def prepare_program(program: Program, alignment: Alignment, seed_code: str) -> Program:
    """Remove test cells, restore read-only cells, and run `seed_code` before every cell."""
    replacements: dict[int, str] = dict.fromkeys(_find_otter_source_tests(program)[0], "")
    test_sources = {}
    for starter_index, index in alignment.matches.items():
        original, number = alignment.starter[starter_index], alignment.submitted[index].number
        if get_role(original) == "read-only":
            replacements[number] = original.source
        elif get_role(original) == "test" or is_ignored(original):
            replacements[number] = ""
            if not is_ignored(original):
                test_sources[number] = original.source
    cells = [cell for cell in program.cells if cell.number not in replacements]
    used_names = find_words("\n".join([*(cell.source for cell in cells), *replacements.values()]))
    for number, source in test_sources.items():
        replacements[number] = _extract_definitions(source, used_names)
    if replacements:
        cells += [CodeCell.from_source(source, number) for number, source in replacements.items()]
        cells.sort(key=lambda cell: cell.number or 0)
    steps = [_build_prelude("nose" in find_words("\n".join(cell.source for cell in cells)))]
    for cell in cells:
        if seed_code and (program.is_notebook or len(steps) == 1):
            steps.append(CodeCell(seed_code, GENERATED, 1, frozenset(), is_plain=True))
        steps.append(cell)
    return dataclasses.replace(program, cells=tuple(steps))


@functools.lru_cache(maxsize=4096)
def _list_definitions(test_source: str) -> list[tuple[str, frozenset[str]]]:
    nodes = filter(is_definition, (parse_code(test_source) or ast.Module([], [])).body)
    return [(source, find_bound_names(source)[0]) for source in map(ast.unparse, nodes)]


def _extract_definitions(test_source: str, used_names: frozenset[str]) -> str:
    """Return the imports and definitions of a visible test that the student's code may need."""
    selected: list[str] = []
    for source, bound_names in reversed(_list_definitions(test_source)):
        if source.endswith("import *") or used_names & bound_names:
            selected.insert(0, source)
            used_names |= find_words(source)
    return "\n".join(selected)


def _find_otter_source_tests(program: Program) -> tuple[list[int], dict[str, int]]:
    """For an Otter Assign source that is graded as a submission, return the numbers of its test
    cells, and the cell number of each question's tests block."""
    test_cells, block_numbers = [], {}
    name, is_inside = "", False
    for cell in program.notebook_cells:
        source = cell.source.removeprefix("```otter\n")
        if cell.cell_type == "code":
            test_cells += [cell.number] if is_inside else []
        elif question := OTTER_QUESTION.match(source):
            name = question[1]
        elif boundary := OTTER_TESTS_BOUNDARY.match(source):
            is_inside = boundary[1].lower() == "begin"
            block_numbers[name] = cell.number
    return test_cells, block_numbers


def find_test_positions(prepared: Program, alignment: Alignment) -> dict[str, int]:
    """Map each label to the number of steps before its tests. A deleted cell has no entry."""
    cell_numbers: dict[str, int | None] = {}
    for index, cell in enumerate(alignment.starter):
        if index in alignment.matches:
            candidates = [alignment.submitted[alignment.matches[index]]]
        else:
            # An edited cell without metadata is somewhere between its recognized neighbours.
            added = alignment.list_added_cells(index)
            candidates = [each for each in added if each.cell_type == "code"]
        number = candidates[-1].number if candidates else None
        cell_numbers |= dict.fromkeys(get_labels(cell), number)
    cell_numbers |= _find_otter_source_tests(prepared)[1]
    return {
        label: max(
            (count for count, step in enumerate(prepared.cells, 1) if 0 < (step.number or 0) <= n),
            default=1,
        )
        for label, n in cell_numbers.items()
        if n is not None
    }


def select_answer_cells(program: Program, alignment: Alignment, label: str) -> list[NotebookCell]:
    """Return the submitted cells that a person should see to mark the question `label`."""
    if not program.is_notebook:
        return [NotebookCell(1, "code", program.code)]
    starter = alignment.starter
    indices = [index for index, cell in enumerate(starter) if label in get_labels(cell)]
    answers = [index for index in indices if get_role(starter[index]) == "answer"]
    if indices and get_role(starter[indices[0]]) == "test":
        # A test that cannot run is marked from the answers since the previous test.
        index = indices[0]
        while index and not (answers and get_role(starter[index - 1]) == "test"):
            index -= 1
            answers += [index] if get_role(starter[index]) == "answer" else []
    selected: dict[int, NotebookCell] = {}
    for index in answers or indices:
        cells = alignment.list_added_cells(index)
        if index in alignment.matches:
            cells.append(alignment.submitted[alignment.matches[index]])
        # A task has no answer cell that could be recognized as blank, so it is always marked.
        unchanged = [[], starter[index].source.split()] if answers else []
        selected |= {cell.number: cell for cell in cells if cell.source.split() not in unchanged}
    if not answers and not selected:
        return [cell for cell in program.notebook_cells if cell.source.strip()]
    return [selected[number] for number in sorted(selected)]
