"""Parse a Canvas gradebook, a Moodle worksheet or a plain class list into a `Roster`."""

import re
from datetime import datetime
from pathlib import Path

from grader.course.late_policy import Extension
from grader.errors import GraderError
from grader.lms.column_detection import TIME_ROLES, Sheet, read_sheet
from grader.lms.dates import find_time, has_time_of_day, is_day_first, parse_time
from grader.lms.roster import Roster, RosterEntry
from grader.lms.tables import Row, parse_number

_DURATION = re.compile(r"\+?(\d+(?:[.,]\d{1,2})?) ?(d|days?|h|hrs?|hours?)?", re.IGNORECASE)
_MAX_DURATION = 10_000


def read_roster(path: Path) -> Roster:
    return parse_roster(read_sheet(path))


def parse_roster(sheet: Sheet, with_times: bool = True) -> Roster:
    """Parse the students of `sheet` and, if `with_times`, their submission times and extensions."""
    if not with_times:
        columns = {role: found for role, found in sheet.columns.items() if role not in TIME_ROLES}
        sheet = sheet._replace(columns=columns)
    dates = (cell for row in sheet.rows for cell in sheet.get_cells(row, *TIME_ROLES))
    day_first = is_day_first(dates)
    entries, warnings = [], []
    first_rows: dict[str, Row] = {}
    for row in sheet.rows:
        location = f"{sheet.source}, line {row.line}"
        name, ids = _parse_identity(sheet, row, location)
        if not (ids or name) or row.cells == sheet.header.cells:
            continue
        if not ids and "id" in sheet.columns:
            if sheet.kind == "plain":
                warnings.append(f"{location}: {name!r} has no id, and is omitted")
            continue
        student = ids[0] if ids else name
        if (first_row := first_rows.setdefault(student, row)) is not row:
            roles = list(sheet.columns.keys() - {"group"})
            if ids and sheet.get_cells(first_row, *roles) == sheet.get_cells(row, *roles):
                continue
            raise GraderError(
                f"{location}: {student!r} is also on line {first_row.line}; ids must be unique"
            )
        try:
            submitted_at, due_at = _parse_times(sheet, row, day_first)
        except ValueError as error:
            submitted_at = due_at = None
            warnings.append(f"{location}: {error}; the submission time counts as unknown")
        entries.append(
            RosterEntry(
                student,
                name,
                next(iter(sheet.get_cells(row, "email")), ""),
                ids[1:],
                sheet.get_cells(row, "group"),
                submitted_at,
                _parse_extension(sheet, row, day_first, location),
                row.line,
                due_at,
            )
        )
    if not entries:
        raise GraderError(f"{sheet.source} lists no students")
    has_teams = sheet.kind == "moodle" and "group" in sheet.columns
    return Roster(sheet.kind, entries, warnings, has_teams)


def _parse_identity(sheet: Sheet, row: Row, location: str) -> tuple[str, list[str]]:
    """Return the name and the ids in `row`, the main id first."""
    name = " ".join(sheet.get_cells(row, "name")[:1])
    parts = sheet.get_cells(row, "first", "last")
    if "name" not in sheet.columns:
        name = " ".join(parts)
    elif len(parts) == 1 and parts[0] not in name:  # "Name" beside "First name" or "Surname"
        name = f"{parts[0]} {name}" if "first" in sheet.columns else f"{name} {parts[0]}"
    roles = ["id", "other_id", "email"]
    if sheet.columns.keys().isdisjoint(("name", "first", "last")):
        name = " ".join(sheet.get_cells(row, "student")[:1])
    else:
        roles.insert(1, "student")
    ids: list[str] = []
    for text in sheet.get_cells(row, *roles):
        if re.fullmatch(r"\d[.,]\d+E\+\d+", text) and not ids:
            raise GraderError(f"{location}: a spreadsheet cut the id to {text}; format ids as text")
        text = re.sub(r'^="(.*)"$|^\'(.*)$|^(\d+)[.,]00?$', r"\1\2\3", text)
        ids.append(re.sub(r"\D", "", text) if re.fullmatch(r"\d{1,3}([, ]\d{3})+", text) else text)
    if sheet.kind == "moodle" and ids:
        ids[0] = re.sub(r"^\D+", "", ids[0])
    if sheet.kind == "canvas" and name in ("Student, Test", "Test Student"):
        return "", []
    return name, list(dict.fromkeys(ids))


def _parse_times(
    sheet: Sheet, row: Row, day_first: bool | None
) -> tuple[datetime | None, datetime | None]:
    """Return the submission time and Moodle's due date. Raises `ValueError` if one is unclear."""
    # A Moodle status ends in "Extension granted until: <time>", which overrides the due date.
    endings = (status.rpartition(" - ")[2] for status in sheet.get_cells(row, "status"))
    due_texts = [*filter(has_time_of_day, endings), *sheet.get_cells(row, "due")]
    times = []
    for texts, parse in ((sheet.get_cells(row, "submitted"), parse_time), (due_texts, find_time)):
        text = next(iter(texts), "")
        times.append(parse(text, day_first) if has_time_of_day(text) else None)
        if times[-1] is None and re.search(r"\d", text):
            raise ValueError(_describe_unclear_time(text))
    return times[0], times[1]


def _parse_extension(
    sheet: Sheet, row: Row, day_first: bool | None, location: str
) -> Extension | None:
    deadline, extra = None, {"d": 0.0, "h": 0.0}
    for role, unit in (("deadline", ""), ("extension", ""), ("days", "d"), ("hours", "h")):
        for text in sheet.get_cells(row, role):
            duration = _DURATION.fullmatch(text)
            amount = parse_number(duration[1]) if duration else None
            if amount == 0 or text.lower() in ("no", "none"):
                continue
            if duration and amount and amount < _MAX_DURATION and (duration[2] or unit):
                extra[(duration[2] or unit)[0].lower()] += amount
            elif deadline := parse_time(text, day_first):
                if not has_time_of_day(text):
                    deadline = deadline.replace(hour=23, minute=59, second=59)
            else:
                message = f"the extension {_describe_unclear_time(text)}, 2 days or 36 hours"
                raise GraderError(f"{location}: {message}")
    return Extension(deadline, extra["d"], extra["h"]) if deadline or any(extra.values()) else None


def _describe_unclear_time(text: str) -> str:
    return f"{text!r} is unclear: write it like 2026-03-09 14:05"
