"""Canvas's download, gradebook import and feedback zip.

A downloaded file is `<name>[_LATE]_<user id>_<attachment id>_<file>`.
"""

import csv
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from grader.errors import GraderError
from grader.lms.column_detection import Sheet
from grader.lms.csv_writer import escape_formula
from grader.lms.models import (
    DirectoryEntry,
    Download,
    FileReader,
    SubmissionEntry,
    make_match_key,
    read_text_or_empty,
)
from grader.lms.roster import RosterMatch, is_same_name
from grader.lms.sheets import FinalScores, GradeColumn, build_column
from grader.lms.tables import Row, parse_number

_ANONYMOUS = re.compile(
    r"(LATE_)?anon_([A-Za-z0-9]{5})_(?:([0-9]+)_(.+)|((?:text|link)\.html))", re.DOTALL
)
# The lookahead finds overlapping matches in a run of numbers.
_IDS = re.compile(r"(?=_([1-9][0-9]*)_(?:([1-9][0-9]*)_(.+)|((?:text|link)\.html)$))", re.DOTALL)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DUPLICATE_SUFFIX = re.compile(rf"(?<=.)-(?:[1-9][0-9]?|{_UUID})(?=(?:\.[^./]+)?$)")
_TITLE = re.compile(r"(.*) \((\d+)\)")
_TOTAL = re.compile(r"(Current|Final) (Score|Points|Grade)|^Override (Score|Grade|Status)$")
_ID_HEADERS = {
    "student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "integrationid",
    "rootaccount", "section",
}  # fmt: skip


class _Upload(NamedTuple):
    name: str
    user: str
    attachment: int  # 0 for a text or link entry
    file_name: str
    is_late: bool
    is_anonymous: bool
    child: DirectoryEntry


def parse_download(children: list[DirectoryEntry], read: FileReader) -> Download:
    download = Download("canvas")
    uploads = _choose_parses([parses for child in children if (parses := _list_parses(child))])
    if not _has_plausible_ids(uploads):
        return download
    by_user = defaultdict(list)
    for upload in uploads:
        by_user[upload.user].append(upload)
    for user, user_uploads in by_user.items():
        user_uploads.sort(key=lambda upload: -upload.attachment)
        newest = user_uploads[0]
        entry = SubmissionEntry(user, newest.name, late=any(u.is_late for u in user_uploads))
        if newest.attachment:
            # Canvas reads the first two numbers as the ids, so the student's name is omitted.
            prefix = "anon" if newest.is_anonymous else "feedback"
            entry.feedback_path = f"{prefix}_{user}_{newest.attachment}_feedback.html"
        _add_uploads(download, entry, user_uploads, read)
        download.entries.append(entry)
    return download


def _list_parses(child: DirectoryEntry) -> list[_Upload]:
    """Return every way to split the name of `child` into Canvas's fields."""
    if match := _ANONYMOUS.fullmatch(child.name):
        file_name = match[4] or match[5]
        return [_Upload("", match[2], int(match[3] or 0), file_name, bool(match[1]), True, child)]
    parses = []
    for match in _IDS.finditer(child.name):
        name, late_count = re.subn(r"_(LATE|late)$", "", child.name[: match.start()])
        attachment, file_name = int(match[2] or 0), match[3] or match[4]
        parses.append(_Upload(name, match[1], attachment, file_name, late_count > 0, False, child))
    return [parse for parse in parses if parse.is_late][:1] or parses


def _choose_parses(files: list[list[_Upload]]) -> list[_Upload]:
    """For a name like `team_2_4021_88317_3_hw.py`, choose the ids that resemble the class's."""
    unambiguous = [parses[0] for parses in files if len(parses) == 1 and parses[0].attachment]
    if not unambiguous:
        return [next((p for p in parses if len(p.user) > 2), parses[0]) for parses in files]
    user_digits = median_low(len(upload.user) for upload in unambiguous)
    attachment = median_low(upload.attachment for upload in unambiguous)
    users = {(upload.name, upload.user) for upload in unambiguous}

    def measure_distance(parse: _Upload) -> tuple[bool, int, int]:
        number = parse.attachment or attachment
        digits = abs(len(parse.user) - user_digits) + abs(len(str(number)) - len(str(attachment)))
        return (parse.name, parse.user) not in users, digits, abs(number - attachment)

    return [min(parses, key=measure_distance) for parses in files]


def _has_plausible_ids(uploads: list[_Upload]) -> bool:
    """Return False for names like `ada_2026_10_hw.py` and `bo_2026_11_hw.py`, or `hw_1_2_*.py`."""
    users = {upload.user for upload in uploads}
    named_users = {(upload.name, upload.user) for upload in uploads}
    attachments = {(upload.user, upload.attachment) for upload in uploads}
    return len(named_users) < 2 * len(users) and not len(attachments) == 1 < len(uploads)


def _add_uploads(
    download: Download, entry: SubmissionEntry, uploads: list[_Upload], read: FileReader
) -> None:
    """Add `uploads` without the `-1` that Canvas appends to a repeated name, so imports work."""
    by_name = defaultdict(list)
    for upload in uploads:
        by_name[_DUPLICATE_SUFFIX.sub("", upload.file_name)].append(upload)
    for base_name, versions in by_name.items():
        newest = versions[0]
        if len(versions) == 1:
            keeps_name = base_name == newest.file_name or _is_referenced(newest, uploads, read)
            named = [(newest.file_name if keeps_name else base_name, newest)]
        elif any(u.file_name == base_name or re.search(_UUID, u.file_name) for u in versions):
            named = [(base_name, newest)]
            for older in versions[1:]:
                download.skip(older.child.files.values(), f"replaced by {newest.child.name}")
        else:  # part-1.ipynb and part-2.ipynb are the student's own numbering
            named = [(upload.file_name, upload) for upload in versions]
        for name, upload in named:
            download.add_files(entry, upload.child.get_files(name))


def _is_referenced(upload: _Upload, siblings: list[_Upload], read: FileReader) -> bool:
    """Return whether `upload` is a data file whose numbered name occurs in the student's code."""
    code_suffixes = (".py", ".ipynb")
    return not upload.file_name.endswith(code_suffixes) and any(
        upload.file_name in read_text_or_empty(read, path)
        for sibling in siblings
        for path in sibling.child.files.values()
        if path.endswith(code_suffixes)
    )


def check_sheet(sheet: Sheet) -> Sheet:
    """Return `sheet` as a Canvas gradebook, or raise `GraderError`."""
    if list(map(make_match_key, sheet.header.cells[:3])) == ["student", "id", "section"]:
        sheet = sheet._replace(kind="canvas")  # the shortest form that Canvas imports
    if sheet.kind != "canvas":
        raise GraderError(f"{sheet.source} is not a Canvas gradebook: use the CSV from Grades")
    return sheet


def check_not_anonymous(entries: Sequence[SubmissionEntry]) -> None:
    if all(entry.layout == "canvas" and not entry.name for entry in entries):
        raise GraderError(
            "the download is anonymous, and Canvas imports no grades for an anonymous assignment "
            "until it is posted: post it or turn off anonymous grading, then download the "
            "submissions and the gradebook again and run `grader batch` into the same --out, "
            "which keeps your marks"
        )


def parse_column_options(options: Sequence[str], assignments: Sequence[str]) -> dict[str, str]:
    """Return the requested column per assignment, from `TITLE` or `ASSIGNMENT=TITLE` values."""
    requested = {}
    for option in options:
        name, _, title = option.partition("=")
        if name in assignments and title:
            requested[name] = title
        elif len(assignments) == 1:
            requested[assignments[0]] = option
        else:
            raise GraderError(
                f"--column {option!r} must be ASSIGNMENT=TITLE, for one of {', '.join(assignments)}"
            )
    return requested


def find_column(sheet: Sheet, requested: str | None, names: Sequence[str], is_only: bool) -> int:
    """Return the column with the `requested` title or id, or else the one named like `names`.

    If `is_only`, one assignment is exported, and a sheet with one column needs no name.
    """
    headers = dict(enumerate(map(sheet.header.get_cell, range(len(sheet.header.cells)))))
    matches = {index: _TITLE.fullmatch(header) for index, header in headers.items()}
    keys = {index: (match[1], match[0], match[2]) for index, match in matches.items() if match}
    keys = keys or {
        index: (header, header, header)
        for index, header in headers.items()
        if index >= _count_id_columns(sheet) and header and not _TOTAL.search(header)
    }
    if not keys:
        raise GraderError(f"{sheet.source} has no assignment: publish it and download it again")
    targets = {make_match_key(name) for name in ([requested] if requested else names)}
    # "Lab 4: Convolution arithmetic" is also known as "Lab 4".
    lookups = (
        [index for index in keys if requested and requested.strip() in keys[index]],
        [index for index in keys if make_match_key(keys[index][0]) in targets],
        [i for i in keys if make_match_key(re.split(r":| - ", keys[i][0])[0]) in targets],
        list(keys) if is_only and not requested else [],
    )
    indices = next(filter(None, lookups), [])
    if len(indices) != 1:
        problem = "several assignments" if indices else f"no assignment {requested or names[0]!r}"
        option = "--column TITLE" if is_only else f"--column {names[0]}=TITLE"
        choices = "; ".join(headers[index] for index in indices or keys)
        raise GraderError(f"{sheet.source} has {problem}: pass {option} with one of {choices}")
    return indices[0]


def fill_column(sheet: Sheet, index: int, match: RosterMatch, scores: FinalScores) -> GradeColumn:
    maximum = next((row.get_cell(index) for row in _list_points_rows(sheet)), "")
    if not parse_number(maximum):
        raise GraderError(
            f"{sheet.source} has no Points Possible for {sheet.header.get_cell(index)!r}, so the "
            "scores cannot be scaled: set the points in Canvas and download the gradebook again"
        )
    return build_column(sheet, index, maximum, match, scores)


def has_unlisted_members(entry: SubmissionEntry, match: RosterMatch) -> bool:
    """Return whether `entry` is a group's submission of which only one member is known."""
    members = match.entries.get(entry.student, [])
    is_single = entry.layout == "canvas" and len(members) == 1
    return is_single and not is_same_name(entry.name, members[0].name)


def split_columns(columns: Sequence[GradeColumn]) -> list[list[GradeColumn]]:
    """Distribute the cells of `columns` over imports in which every row has all of its grades.

    The first import has the students who have a grade in every column. The remaining cells are
    grouped by row or by column, whichever needs fewer imports.
    """
    columns = [column for column in columns if column.cells] or columns
    complete = set.intersection(*(set(column.cells) for column in columns))
    lines_by_indices: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for line in sorted({line for column in columns for line in column.cells} - complete):
        lines_by_indices[tuple(c.index for c in columns if line in c.cells)].add(line)
    by_row = [
        [_select_rows(column, lines) for column in columns if column.index in indices]
        for indices, lines in lines_by_indices.items()
    ]
    by_column: dict[frozenset[int], list[GradeColumn]] = defaultdict(list)
    for column in columns:
        if remaining := frozenset(column.cells.keys() - complete):
            by_column[remaining].append(_select_rows(column, remaining))
    rest = min(by_row, list(by_column.values()), key=len)
    first = [_select_rows(column, complete) for column in columns]
    return [first, *rest] if complete or not rest else rest


def _select_rows(column: GradeColumn, lines: Iterable[int]) -> GradeColumn:
    return replace(column, cells={line: column.cells[line] for line in lines})


def build_import(sheet: Sheet, columns: Sequence[GradeColumn]) -> bytes:
    """Return a CSV with the id columns, `columns`, and only the rows that have a new grade.

    Canvas writes back every cell of an import. A gap in a row keeps the value from `sheet`.
    """
    columns = sorted(columns, key=lambda column: column.index)
    id_count = _count_id_columns(sheet)
    graded = [row for row in sheet.rows if any(row.line in column.cells for column in columns)]
    rows = [
        [
            *(escape_formula(row.get_cell(index)) for index in range(id_count)),
            *(column.cells.get(row.line, row.get_cell(column.index)) for column in columns),
        ]
        for row in (sheet.header, *_list_points_rows(sheet), *graded)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=";" if sheet.table.separator == ";" else ",").writerows(rows)
    return text.getvalue().encode("utf-8-sig" if sheet.table.text[:1] == "\ufeff" else "utf-8")


def list_feedback_paths(entry: SubmissionEntry) -> list[str]:
    return [entry.feedback_path] if entry.layout == "canvas" and entry.feedback_path else []


def _count_id_columns(sheet: Sheet) -> int:
    titles = map(make_match_key, sheet.header.cells)
    return len(list(itertools.takewhile(_ID_HEADERS.__contains__, titles)))


def _list_points_rows(sheet: Sheet) -> list[Row]:
    return [row for row in sheet.rows if row.get_cell(0).lower() == "points possible"]
