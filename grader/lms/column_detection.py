"""Find the header row of a roster or LMS sheet, and the role of each column."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from grader.errors import GraderError
from grader.lms.models import make_match_key
from grader.lms.tables import Row, Table, parse_number, parse_tables

_PERSON = "(?:student|user|participant|candidate)?"
_EXTRA = "(?:extension|extra|extended|additional)"
# Each pattern must match a whole header after `make_match_key`.
_ROLE_PATTERNS = {
    "id": f"{_PERSON}(?:id|identifier)|(?:canvas|moodle|lms)(?:user)?id",
    "other_id": "(?:student|candidate|id|matric(?:ulation)?|registration|roll)(?:id)?"
    "(?:number|no|nr)|sid|uid|uin|netid|sis(?:user|login)?id|integrationid|orgdefinedid|login(?:id)?|username|user"
    "|github(?:username|login|id)?|matrikel(?:nummer|nr)|idnummer|neptun(?:kod|code)?|azonosito|学号",
    "email": f"{_PERSON}e?mail(?:add?ress?e?|cim)?|courriel",
    "name": "(?:student|full|display|sortable)(?:full)?name|names?|nev|nom|nombre|姓名"
    "|lastnamefirstname|namelastfirst",
    "student": "students?",
    "first": "(?:first|given|fore)names?|first|vorname|prenom|keresztnev",
    "last": "(?:last|family|sur)names?|last|nachname|vezeteknev|apellidos?",
    "group": "(?:group|team)(?:name)?",
    "submitted": "submitted(?:at|on|time|date)?|submission(?:time|date|datetime|timestamp)"
    "|(?:date|time)submitted|timestamp|handedin(?:at)?|lastmodifiedsubmission",
    "deadline": "(?:new|extended|extension|own)?(?:deadline|duedate|due|dueat)"
    "|extended(?:to|until)|extension(?:date|until|duedate)",
    "days": f"{_EXTRA}(?:in)?days|days(?:extension|extra)",
    "hours": f"{_EXTRA}(?:in)?hours|hours(?:extension|extra)",
    "extension": "extensions?|extratime",
}
_IDENTITY_ROLES = ("id", "other_id", "email", "name", "student", "first", "last")
TIME_ROLES = ("submitted", "deadline", "extension", "days", "hours", "due", "status")
_MOODLE_TIME = re.compile(r"\d{4}.*\d[:.h]\d\d")
_PARTICIPANT = re.compile(r"(\D+)(\d+)")
_FOOTER = re.compile(r"(grand )?totals?:?|```", re.IGNORECASE)
_MAX_ROWS_ABOVE_HEADER = 30


class Sheet(NamedTuple):
    kind: str  # canvas, moodle or plain
    table: Table
    header: Row
    rows: list[Row]  # the rows below the header
    # By role: a key of _ROLE_PATTERNS, or Moodle's grade, maximum, status and due.
    columns: dict[str, list[int]]
    source: str = ""

    def get_cells(self, row: Row, *roles: str) -> list[str]:
        """Return the non-empty cells of `row` that have one of `roles`."""
        cells = (row.get_cell(column) for role in roles for column in self.columns.get(role, ()))
        return [cell for cell in cells if cell.lower() not in ("", "-", "n/a", "#n/a", "null")]


def read_sheet(path: Path) -> Sheet:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise GraderError(f"cannot read the roster {path}: {error.strerror}") from None
    sheets = [
        sheet
        for table in parse_tables(data, str(path))
        for rows in [[row for row in table.rows if not _FOOTER.fullmatch(row.get_cell(0))]]
        for index, header in enumerate(rows[:_MAX_ROWS_ABOVE_HEADER])
        if (sheet := _detect_columns(table, header, rows[index + 1 :]))
    ]
    if not sheets:
        raise GraderError(
            f"{path} is not a Canvas gradebook or a Moodle worksheet, and has no header row "
            "with a column such as id, name or email"
        )
    best = max(sheets, key=lambda sheet: (sheet.kind != "plain", len(sheet.columns)))
    return best._replace(source=str(path))


def _detect_columns(table: Table, header: Row, rows: list[Row]) -> Sheet | None:
    titles = [make_match_key(cell) for cell in header.cells]
    columns = defaultdict(list)
    for index, title in enumerate(titles):
        for role, pattern in _ROLE_PATTERNS.items():
            if re.fullmatch(pattern, title):
                columns[role].append(index)
                break
    kind = "plain"
    if moodle := _find_moodle_columns(header, titles, rows):
        kind = "moodle"
        columns["deadline"] = [i for i in columns["deadline"] if i not in moodle.get("due", ())]
        columns |= moodle
    elif columns.keys().isdisjoint(_IDENTITY_ROLES):
        return None
    elif titles[:2] == ["student", "id"] or titles[:3] == ["lastname", "firstname", "id"]:
        if "sisloginid" in titles or any(re.search(r"\(\d+\)$", cell) for cell in header.cells):
            kind = "canvas"
            # The columns after Section are assignments, which may have any title.
            end = titles.index("section") if "section" in titles else len(titles)
            for role in _IDENTITY_ROLES:
                columns[role] = [index for index in columns[role] if index < end]
    return Sheet(kind, table, header, rows, {role: at for role, at in columns.items() if at})


def _find_moodle_columns(header: Row, titles: list[str], rows: list[Row]) -> dict[str, list[int]]:
    """Find the columns of a Moodle worksheet in any language, from their order and contents.

    The order is: participant, [name, other ids], status, [opening, due and cut-off dates],
    [group], [markers], grade, maximum, [workflow state], whether the grade can be changed,
    [time submitted, answers], time graded, comments.
    """
    if rows and {"identifier", "grade", "maximumgrade"} <= set(titles):
        # English headers identify the columns even if they were moved.
        roles = {"identifier": "id", "grade": "grade", "maximumgrade": "maximum"}
        roles |= {"status": "status", "duedate": "due"}
        return {role: [titles.index(title)] for title, role in roles.items() if title in titles}
    if not rows or len(titles) < 3 or _PARTICIPANT.fullmatch(header.get_cell(0)):
        return {}
    if not all(_PARTICIPANT.fullmatch(row.get_cell(0)) for row in rows):
        return {}
    cells = [[row.get_cell(column) for row in rows] for column in range(len(titles))]
    times = [i for i, values in enumerate(cells) if _has_only_times(values, "-")]
    grades = [
        column
        for column in range(2, max(times, default=0) - 2)
        if all(not value or parse_number(value) is not None for value in cells[column])
        and len(set(cells[column + 1])) == 1
        and parse_number(cells[column + 1][0]) is not None
        and all(value and parse_number(value) is None for value in cells[column + 2])
    ]
    if titles[0] == "identifier" and "grade" in titles:
        grades = [titles.index("grade")]
    if not grades:
        return {}
    grade = grades[-1]
    columns = {"id": [0], "grade": [grade], "maximum": [grade + 1]}
    if len(times := [column for column in times if column > grade]) > 1:
        columns["submitted"] = times[:1]
    return columns | _find_moodle_student_columns(cells[:grade])


def _find_moodle_student_columns(cells: list[list[str]]) -> dict[str, list[int]]:
    """Find the roles of the columns between the participant and the grade."""
    indices = range(1, len(cells))
    emails = [i for i in indices if any(re.search(r"\S@\S+\.", value) for value in cells[i])]
    # Blind marking omits names and emails, so the second column may be the status.
    has_names = len(cells) > 2 and (bool(emails) or 2 * len(set(cells[1])) > len(cells[1]))
    texts = [i for i in indices[has_names:] if i not in emails and all(cells[i])]
    dates = {i for i in indices if _has_only_times(cells[i], "")}
    # The status column is never empty, but may end in a time in every row.
    due = [i + 2 for i in texts if dates.issuperset(range(i + 1, i + 4))][:1]
    texts = [i for i in texts if not due or abs(i - due[0]) > 1]
    return {
        "name": [1] if has_names else [],
        "email": emails,
        "status": texts,
        "due": due,
        # The group follows the status. Other values here never equal a submission's name.
        "group": texts[1:],
    }


def _has_only_times(values: list[str], empty: str) -> bool:
    return all(value == empty or _MOODLE_TIME.search(value) for value in values)
