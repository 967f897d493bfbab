"""The import files and feedback paths for Canvas and Moodle."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.errors import GraderError
from grader.lms import canvas, moodle
from grader.lms.column_detection import read_sheet
from grader.lms.detection import parse_download
from grader.lms.roster import Roster, RosterEntry
from grader.lms.roster_reader import parse_roster
from grader.lms.sheets import FinalScores, GradeColumn

CANVAS = (
    "\ufeffStudent,ID,SIS Login ID,Section,Lab 3 (70),Lab 4: Strides (7731),Current Score\r\n"
    ",,,,,Manual Posting,\r\n"
    "    Points Possible,,,,5.00,20.00,(read only)\r\n"
    '"Quill, ""Ada""",4021,aq,A,4.00,,80.00\r\n'
    '"Lind, Bo",4022,bl,"A",,,\r\n'
    '"Moor, Cy",4023,cm,A,,3.00,\r\n'
    '"Park, Di",4024,dp,A,,EX,\r\n'
    '"Ray, Ed",4025,er,A,,,'
)
MOODLE = (
    "\ufeffID;Name;Status;Bewertung;Bestwertung;Änderbar;Abgabe;Bewertet;Kommentar\n"
    'Teilnehmer/in5512;"Ada Quill";Abgegeben;{};10,00;Ja;-;-;"<p>Gut;\r\n""so""</p>"\n'
    'Teilnehmer/in5513;林小雨;Abgegeben;"{}";10,00;Ja;-;-;\n'
)


def list_entries(*paths):
    return parse_download(paths, lambda path: b"").entries


CLASS = list_entries(*(f"s_{user}_8{user}_hw.py" for user in (4021, 4022, 4023, 4024, 4099)))
PAIR = list_entries(
    "Ada Quill_5512_assignsubmission_file/hw.py", "林小雨_5513_assignsubmission_file_hw.py"
)


@pytest.fixture
def load_sheet(tmp_path):
    def load(text):
        (tmp_path / "sheet.csv").write_bytes(text.encode())
        return read_sheet(tmp_path / "sheet.csv")

    return load


def fill_canvas(sheet, index, scores, entries=CLASS):
    match = parse_roster(sheet).match(entries)
    return canvas.fill_column(sheet, index, match, FinalScores(scores, 50))


def fill_moodle(sheet, scores):
    return moodle.fill_worksheet(sheet, parse_roster(sheet).match(PAIR), FinalScores(scores, 50))


def test_a_canvas_import_has_only_the_ids_our_column_and_the_graded_rows(load_sheet):
    sheet = load_sheet(CANVAS)
    column = fill_canvas(sheet, 5, {"4021": 33.3125, "4022": 0, "4024": 50, "4099": 50})
    assert canvas.build_import(sheet, [column]).decode() == (
        "\ufeffStudent,ID,SIS Login ID,Section,Lab 4: Strides (7731)\r\n"
        "Points Possible,,,,20.00\r\n"
        '"Quill, ""Ada""",4021,aq,A,13.33\r\n'
        '"Lind, Bo",4022,bl,A,0.00\r\n'
    )
    assert sorted(column.omitted) == ["4024", "4099"]
    assert [entry.id for entry in column.absent] == ["4025"]


def test_a_gap_in_a_term_import_keeps_the_grade_that_canvas_has(load_sheet):
    sheet = load_sheet(CANVAS)
    columns = [fill_canvas(sheet, 5, {"4021": 50}), fill_canvas(sheet, 4, {"4023": 50, "4024": 10})]
    rows = list(csv.reader(canvas.build_import(sheet, columns).decode().splitlines()))
    assert [row[4:] for row in rows[2:]] == [["4.00", "20.00"], ["5.00", "3.00"], ["1.00", "EX"]]


@pytest.mark.parametrize("requested", [None, "7731", "Lab 4", "Lab 4: Strides (7731)"])
def test_the_canvas_column_is_found_by_name_title_or_id(load_sheet, requested):
    assert canvas.find_column(load_sheet(CANVAS), requested, ["lab4", "Other"], True) == 5


def test_an_unusable_sheet_or_column_is_refused(load_sheet):
    sheet = load_sheet(CANVAS)
    with pytest.raises(GraderError, match=r"several assignments.*Lab 3 \(70\); Lab 4"):
        canvas.find_column(sheet, None, ["lab"], True)
    with pytest.raises(GraderError, match="no assignment 'lab': pass --column lab=TITLE"):
        canvas.find_column(sheet, None, ["lab"], False)
    with pytest.raises(GraderError, match="no assignment 'Exam'"):
        canvas.find_column(sheet, "Exam", ["lab4"], True)
    with pytest.raises(GraderError, match="not a Moodle"):
        moodle.check_sheet(sheet)
    with pytest.raises(GraderError, match="none of the graded students"):
        fill_canvas(sheet, 4, {}, list_entries("zed.py"))
    with pytest.raises(GraderError, match="no Points Possible"):
        fill_canvas(load_sheet(CANVAS.replace("Points Possible", "")), 4, {})


def test_moodle_keeps_language_decimal_mark_and_comments(load_sheet):
    data, column = fill_moodle(load_sheet(MOODLE.format("1,00", "")), {"5512": 37.5, "5513": 55})
    assert data == MOODLE.format("7,50", "10,00").encode()
    assert column.warnings == [
        "5512: 7.50 replaces 1,00",
        "5513: 11.00 is reduced to Moodle's maximum",
    ]


def test_a_zero_for_moodle_is_written_with_a_warning(load_sheet):
    data, column = fill_moodle(load_sheet(MOODLE.format("", "")), {"5512": 0})
    assert data == MOODLE.format("0,00", "").encode()
    assert "5.3" in column.warnings[0] and column.warnings[0].endswith("Ada Quill")


@given(
    text=st.text('é",; \r\n\u2028x'),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_the_grade_cell_is_found_whatever_surrounds_it(load_sheet, text, separator, quoting):
    def format_sheet(grade):
        output = io.StringIO()
        csv.writer(output, delimiter=separator, quoting=quoting).writerows(
            [
                ["Identifier", "Notes", "Grade", "Maximum grade", "Feedback comments"],
                ["Participant 5512", text, grade, "10,00", text],
            ]
        )
        return output.getvalue()

    data, _ = fill_moodle(load_sheet(format_sheet("")), {"5512": 25})
    assert data.decode() == format_sheet("5,00")


def test_canvas_feedback_has_the_ids_as_its_first_two_numbers():
    entries = list_entries("team_2_4021_88317_a.py", "bo_4022_text.html", "anon_aB3xZ_88319_a.py")
    assert list(map(canvas.list_feedback_paths, [*entries, PAIR[0]])) == [
        ["feedback_4021_88317_feedback.html"],
        [],
        ["anon_aB3xZ_88319_feedback.html"],
        [],
    ]


def list_moodle_paths(entries, roster):
    match = roster.match(entries)
    return [path for entry in entries for path in moodle.list_feedback_paths(entry, roster, match)]


def test_moodle_feedback_uses_the_directory_names_of_its_download(load_sheet):
    roster = parse_roster(load_sheet(MOODLE.format("", "")))
    assert list_moodle_paths(PAIR, roster) == [
        "Ada Quill_5512_assignsubmission_file/feedback.html",
        "林小雨_5513_assignsubmission_file_/feedback.html",
    ]
    assert list_moodle_paths(list_entries("Ada Quill.py"), roster) == [
        "Ada Quill_5512_assignsubmission_file_/feedback.html"
    ]


def test_moodle_group_feedback_is_keyed_by_group_id_and_never_by_participant_id():
    members = [RosterEntry("1", "Ada", groups=["Owls"]), RosterEntry("7", "Cy", groups=["Elks"])]
    roster = Roster("moodle", members, has_teams=True)
    entries = list_entries("Owls_7_assignsubmission_file/a.py")
    assert list_moodle_paths(entries, roster) == ["Owls_7_assignsubmission_file/feedback.html"]
    assert list_moodle_paths(list_entries("Cy.py"), roster) == []


@given(st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=4))
def test_a_term_is_split_into_imports_without_gaps(graded_lines):
    columns = [
        GradeColumn(index, "", 10, [], {}, cells={line: f"{index}.{line}" for line in lines})
        for index, lines in enumerate(graded_lines)
    ]
    parts = canvas.split_columns(columns)
    assert all(len({frozenset(column.cells) for column in part}) == 1 for part in parts)
    cells = [cell for part in parts for column in part for cell in column.cells.values()]
    assert sorted(cells) == sorted(cell for column in columns for cell in column.cells.values())
    assert 1 <= len(parts) <= len(columns) + 1
