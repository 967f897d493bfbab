"""The findings of verification, and their terminal layout."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.text import Text

from grader.reports.common import escape_unprintable

INDENT = " " * 9


@dataclass
class Section:
    """One part of the report. Only `faults` change the exit status."""

    name: str
    summary: str
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)


def print_section(console: Console, section: Section) -> None:
    """Print `section`, with paths relative to the working directory."""

    def print_line(*parts: str | Text | tuple[str, str]) -> None:
        console.print(Text.assemble(*parts), soft_wrap=True)

    label = ("warn   ", "yellow") if section.warnings else ("ok     ", "green")
    if section.faults:
        label = "FAULT  ", "red"
    print_line("  ", label, f"{section.name}: {section.summary}")
    for detail in section.details:
        print_line(INDENT, escape_unprintable(detail))
    for finding in (*section.faults, *(f"warning: {text}" for text in section.warnings)):
        text = escape_unprintable(finding.replace(f"{Path.cwd()}{os.sep}", ""))
        # The first line is not wrapped, so that its location and code can be copied.
        first_line, _, explanation = text.partition("\n")
        print_line(INDENT, "- ", first_line)
        width = max(console.width - len(INDENT) - 2, 40)
        for line in Text(explanation).wrap(console, width) if explanation else ():
            print_line(INDENT, "  ", line.plain.rstrip())
