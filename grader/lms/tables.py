"""Read the rows of a CSV or xlsx file, and replace single cells of a CSV."""

import csv
import io
import re
import warnings
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

lazy import openpyxl

from grader.errors import GraderError

_BOM = "\ufeff"


class Row(NamedTuple):
    line: int
    cells: list[str]
    start: int = 0  # the row's offset in the text of a CSV

    def get_cell(self, column: int) -> str:
        if column >= len(self.cells):
            return ""
        return " ".join(self.cells[column].replace("\u200b", "").split())


class Table(NamedTuple):
    rows: list[Row]  # without the empty ones
    text: str = ""
    separator: str = ""  # empty for a workbook

    def replace_cells(self, column: int, values: Mapping[int, str]) -> bytes:
        """Return the CSV with `column` set to `values`, which are keyed by `Row.line`."""
        pieces, offset = [], 0
        for row in self.rows:
            if row.line not in values:
                continue
            start = end = row.start
            for index, cell in enumerate(row.cells[: column + 1]):
                start = end + (index > 0)
                while self.text.startswith(" ", start):
                    start += 1
                is_quoted = self.text.startswith('"', start)
                end = start + len(cell) + (cell.count('"') + 2 if is_quoted else 0)
            value = values[row.line]
            missing_count = column + 1 - len(row.cells)
            if self.separator in value or (missing_count <= 0 and self.text.startswith('"', start)):
                value = f'"{value}"'
            if missing_count > 0:
                start, value = end, self.separator * missing_count + value
            pieces += [self.text[offset:start], value]
            offset = end
        return "".join([*pieces, self.text[offset:]]).encode()


def parse_tables(data: bytes, source: str) -> list[Table]:
    """Return a table per sheet of a workbook, or per separator that a CSV may have."""
    if data.startswith(b"PK\x03\x04"):
        return _parse_workbook(data, source)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise GraderError(f'{source} is not UTF-8 text: save it as "CSV UTF-8" or xlsx') from None
    # Moodle puts whole online-text answers, images included, in one cell.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    tables, errors = [], []
    for separator in sorted(",;\t|", key=text.count, reverse=True):
        try:
            tables.append(Table(_parse_csv(text, separator), text, separator))
        except csv.Error as error:
            errors.append(error)
    if errors and not any(len(row.cells) > 1 for table in tables for row in table.rows):
        raise GraderError(f"{source}, {errors[0]}")
    return tables


def _parse_csv(text: str, separator: str) -> list[Row]:
    start = int(text.startswith(_BOM))
    stream = io.StringIO(text, newline="")
    stream.seek(start)
    reader = csv.reader(
        iter(stream.readline, ""), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(line, cells, start))
            start, line = stream.tell(), reader.line_num + 1
    except csv.Error:
        raise csv.Error(f"line {line}: a quotation mark is misplaced or never closed") from None
    return rows


def _parse_workbook(data: bytes, source: str) -> list[Table]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise GraderError(f"{source} is not an xlsx workbook: save it as xlsx or CSV") from error
    return [
        Table(
            [
                Row(line, cells)
                for line, row in enumerate(sheet.iter_rows(), 1)
                if "".join(cells := [_format_cell(cell) for cell in row]).strip()
            ]
        )
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    ]


def _format_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        has_time = "h" in cell.number_format.lower() or value.time() != datetime.min.time()
        return str(value if has_time else value.date())
    if isinstance(value, int | float) and float(value).is_integer():
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value)


def parse_number(text: str) -> float | None:
    """Parse `text` as the LMSs do, with the last `.` or `,` as the decimal mark."""
    match = re.fullmatch(r"(-?\d+(?:[.,' ]\d{3})*?)(?:[.,](\d+))?", text)
    return float(re.sub(r"[.,' ]", "", match[1]) + f".{match[2] or 0}") if match else None
