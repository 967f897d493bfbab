"""A parsed notebook or module: its code cells, in order, and its Markdown cells."""

__lazy_modules__ = ["grader.submission.static_analysis"]

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from grader.submission.static_analysis import (
    find_bound_names,
    find_imported_modules,
    find_placeholder_names,
)


@dataclass(frozen=True)
class CodeCell:
    """A notebook's code cell (`number` counts all cells from 1), or a module's statement."""

    source: str
    number: int | None
    line: int
    names: frozenset[str]
    is_plain: bool

    @classmethod
    def from_source(cls, source: str, number: int | None = None, line: int = 1) -> Self:
        return cls(source, number, line, *find_bound_names(source))

    @property
    def filled_names(self) -> frozenset[str]:
        """The bound names that are more than a starter's placeholder."""
        return self.names - find_placeholder_names(self.source)


@dataclass(frozen=True)
class MarkdownCell:
    """A notebook's Markdown or raw cell, or a module's comment block or string statement."""

    text: str
    number: int | None = None
    line: int | None = None
    # Pasted images as nbformat stores them: base64 data by name and media type.
    attachments: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # A module's comment block, which may be either exported Markdown or a remark on the code.
    is_comment: bool = False


@dataclass(frozen=True)
class NotebookCell:
    """Any cell of a notebook as it was saved, blank ones included."""

    number: int
    cell_type: str
    source: str
    id: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Program:
    path: str
    cells: tuple[CodeCell, ...]
    markdown: tuple[MarkdownCell, ...]
    is_notebook: bool
    warnings: tuple[str, ...] = ()
    notebook_cells: tuple[NotebookCell, ...] = ()

    def get_line(self, cell_number: int | None, number: int) -> str:
        """Return the text of one line of a notebook's cell, or of a module."""
        for cell in reversed(self.cells):
            if cell.number == cell_number and cell.line <= number:
                text = "".join(cell.source.split("\n")[number - cell.line :][:1]).strip()
                # An indented statement has a header that is not the student's.
                if text != "if True:":
                    return text
        return ""

    @property
    def all_cells(self) -> list[MarkdownCell | CodeCell]:
        """The Markdown and code cells in order. A cell that is both counts as Markdown."""
        cells: dict[int, MarkdownCell | CodeCell] = {c.number or c.line: c for c in self.cells}
        cells |= {cell.number or cell.line or 0: cell for cell in self.markdown}
        return [cells[position] for position in sorted(cells)]

    @cached_property
    def code(self) -> str:
        return "\n".join(cell.source for cell in self.cells)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(cell.names for cell in self.cells))

    @cached_property
    def filled_names(self) -> frozenset[str]:
        return frozenset().union(*(cell.filled_names for cell in self.cells))

    @cached_property
    def imports(self) -> frozenset[str]:
        sources = (cell.source for cell in self.cells)
        return frozenset().union(*map(find_imported_modules, sources))
