"""`grader export`: what goes into the LMS's sheet, and what is withheld."""

import zipfile

import pytest
from support.batch import RUBRIC, SCORES_0, SCORES_2, SCORES_8, SCORES_10
from support.batch import workspace as workspace

from grader.errors import GraderError
from grader.gradebook.audit_log import TOTAL_TARGET, Override, append_change
from grader.gradebook.database import Gradebook
from grader.gradebook.export import ExportOptions, export_grades

CANVAS = (
    "Student,ID,SIS Login ID,Section,Exam (76),Lab 1 (77),Second (78)\r\n"
    "    Points Possible,,,,50.00,100.00,20.00\r\n"
    '"Quill, Ada",11,aq,A,40.00,,\r\n"Lind, Bo",12,bl,A,,,\r\n'
    '"Moor, Cy",13,cm,A,,7.00,\r\n"Park, Di",14,dp,A,,,\r\n'
)
CANVAS_CLASS = {
    "class/quillada_11_911_hw.py": SCORES_10,
    "class/lindbo_LATE_12_912_hw.py": SCORES_8,
    "class/moorcy_13_913_hw.pdf": "%PDF",
    "canvas.csv": CANVAS,
}
MOODLE = (
    "Identifier,Full name,Status,Group,Grade,Maximum grade,Last modified (submission)\n"
    'Participant 1,Ada Quill,Sent,Ada & Bo,{0},100.00,"9 March 2026, 11:00 AM"\n'
    'Participant 2,Bo Lind,Sent,Ada & Bo,{0},100.00,"9 March 2026, 11:00 AM"\n'
    'Participant 3,Cy Moor,Sent,Blue,{1},100.00,"11 March 2026, 11:00 AM"\n'
    'Participant 4,Di Park,Sent - Extension granted until: 12 March 2026 9:00 AM,Red,{2},100.00,"11 March 2026, 11:00 AM"\n'  # noqa: E501
)
LATE_POLICY = """[assignments.lab1.late]
deadline = 2026-03-09T12:00:00
timezone = "Europe/Berlin"
percent_per_day = 12.5
"""


@pytest.fixture
def graded(workspace):
    workspace.write(CANVAS_CLASS)
    workspace.run_batch()
    return workspace


def export(workspace, lms, roster=None, directories=("out",), **options):
    paths = tuple(workspace.root / name for name in directories)
    return export_grades(ExportOptions(paths, lms, roster and workspace.root / roster, **options))


def read_pages(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_canvas_gets_only_final_grades_and_the_rest_are_named(graded):
    assert "needs --roster" in graded.run("export", "out", "--to", "canvas", status=2)
    output = graded.run("export", "out", "--to", "canvas", "--roster", "canvas.csv")
    assert (graded.root / "out/export-canvas.csv").read_text().splitlines() == [
        "Student,ID,SIS Login ID,Section,Lab 1 (77)",
        "Points Possible,,,,100.00",
        '"Quill, Ada",11,aq,A,100.00',
        '"Lind, Bo",12,bl,A,80.00',
    ]
    assert "Cy (13): unreadable" in output and "No submission (1)\n  Park, Di (14)" in output
    pages = read_pages(graded.root / "out/export-canvas-feedback.zip")
    assert list(pages) == [f"feedback_{id}_9{id}_feedback.html" for id in (11, 12)]


def test_a_changed_policy_applies_at_the_next_export(graded):
    graded.write_settings(f"{LATE_POLICY}extensions.zz.days = 1")
    report = export(graded, "csv")
    assert graded.read_scores("out/export-csv.csv") == {"11": 10, "12": "", "13": ""}
    assert "cannot be determined" in report.withheld[0]
    assert report.warnings == ["The extension for zz matches no student."]
    graded.write({"times.csv": "id,submitted,extension\n12,2026-03-12 11:00+00:00,2 days\n"})
    export(graded, "csv", "times.csv")
    assert list(read_pages(graded.root / "out/export-csv-feedback.zip")) == ["11.html", "12.html"]
    assert graded.read_scores("out/export-csv.csv")["12"] == graded.read_scores()["12"] == 6.75
    export(graded, "canvas", "canvas.csv")
    assert graded.read_rows("out/export-canvas.csv", "ID")["12"]["Lab 1 (77)"] == "67.50"


def test_a_moodle_worksheet_gives_groups_times_and_extensions(workspace):
    work = {"Ada amp; Bo_3": SCORES_10, "Blue_4": SCORES_8, "Red_1": SCORES_0}
    workspace.write({f"class/{k}_assignsubmission_file/hw.py": code for k, code in work.items()})
    workspace.write({"sheet.csv": MOODLE.format("", "", "")})
    # Participant 4 is Di, so this extension must not reach Cy's group, whose id is 4.
    workspace.write_settings(f"{LATE_POLICY}extensions.4.days = 5")
    assert "cannot be determined" in workspace.run_batch()
    report = export(workspace, "moodle", "sheet.csv")
    filled = (workspace.root / "out/export-moodle.csv").read_text()
    assert filled == MOODLE.format("100.00", "55.00", "0.00")
    assert "Di Park" in report.warnings[0]
    pages = read_pages(workspace.root / "out/export-moodle-feedback.zip")
    assert set(pages) == {f"{name}_assignsubmission_file/feedback.html" for name in work}
    assert "5.5 / 10" in pages["Blue_4_assignsubmission_file/feedback.html"]


def test_an_anonymous_canvas_download_is_refused_until_the_named_one_is_graded(workspace):
    workspace.write({"class/anon_aB3xZ_911_hw.py": SCORES_10, "canvas.csv": CANVAS})
    workspace.run_batch()
    with pytest.raises(GraderError, match=r"anonymous.*post it"):
        export(workspace, "canvas", "canvas.csv")
    workspace.write({"named/quillada_11_911_hw.py": SCORES_10})
    for source in ("named", "named", "class"):
        assert "(0 graded, 1 unchanged)" in workspace.run_batch(source)
    export(workspace, "canvas", "canvas.csv")
    assert workspace.read_rows("out/export-canvas.csv", "ID")["11"]["Lab 1 (77)"] == "100.00"


def test_a_term_is_joined_through_the_roster(graded):
    graded.write({"second/AQ.py": SCORES_2, "second/cm.py": SCORES_10, "second/zed.py": SCORES_8})
    graded.run_batch("second", "-a", "lab2", "--out", "out2")
    arguments = ("export", "out", "out2", "--roster", "canvas.csv", "--to")
    graded.run(*arguments, "csv")
    rows = graded.read_rows("term-csv.csv")
    assert {id: (row["lab1"], row["lab2"], row["total"]) for id, row in rows.items()} == {
        "11": ("10.0", "2.0", "12.0"),
        "12": ("8.0", "", "8.0"),
        "13": ("", "10.0", ""),  # lab1 is unreadable, which is not a zero
        "14": ("", "", "0.0"),
        "zed": ("", "8.0", "8.0"),
    }
    assert "--column lab2=TITLE" in graded.run(*arguments, "canvas", status=2)
    output = graded.run(*arguments, "canvas", "--column", "lab2=Second", "--split")

    def read_grades(name):
        return [list(row.values())[4:] for row in graded.read_rows(name, "ID").values()]

    assert read_grades("term-canvas.csv") == [["100.00", "20.00"], ["100.00", "4.00"]]
    assert read_grades("term-canvas-part2.csv") == [["100.00"], ["80.00"]]
    assert read_grades("term-canvas-part3.csv") == [["20.00"], ["20.00"]]
    assert "Import all 3 CSV files" in output
    assert "repeat canvas.csv" in graded.run(*arguments, "canvas", "--column", "lab2=Second")
    assert read_grades("term-canvas.csv")[1:] == [
        ["100.00", "4.00"],
        ["80.00", ""],
        ["7.00", "20.00"],
    ]
    assert not list(graded.root.glob("term-canvas-part*"))
    assert "lab2: zed: not on the roster" in output
    assert len(read_pages(graded.root / "term-canvas-lab1-feedback.zip")) == 2
    for directories, lms, message in (
        (("out", "out"), "csv", "twice"),
        (("out", "out2"), "moodle", "one"),
    ):
        with pytest.raises(GraderError, match=message):
            export(graded, lms, "canvas.csv", directories)


def test_no_blank_cell_clears_the_grade_of_a_canvas_group(workspace):
    workspace.write({"class/teamred_11_911_hw.py": SCORES_10, "second/bl.py": SCORES_8})
    workspace.write({"canvas.csv": CANVAS, "groups.csv": "login,group\naq,Team Red\nbl,Team Red\n"})
    workspace.run_batch()
    workspace.run_batch("second", "-a", "lab2", "--out", "out2")
    options = {"columns": ("lab2=78",), "output": workspace.root / "term.csv"}
    export(workspace, "canvas", "canvas.csv", ("out", "out2"), **options)
    assert "Lab 1 (77)" not in workspace.read_rows("term.csv", "ID")["12"]
    assert list(workspace.read_rows("term-part2.csv", "ID")) == ["", "11"]
    export(workspace, "csv", "groups.csv")  # the gradebook remembers the members
    export(workspace, "canvas", "canvas.csv", ("out", "out2"), **options)
    assert list(workspace.read_rows("term.csv", "ID")["12"].values())[4:] == ["100.00", "16.00"]


def test_an_absent_student_with_a_total_override_is_exported(graded):
    export(graded, "canvas", "canvas.csv")
    with Gradebook(graded.root / "out") as gradebook:
        append_change(gradebook, "", "override", "14", TOTAL_TARGET, Override(9, "", "", " 10.0"))
    export(graded, "canvas", "canvas.csv")
    assert graded.read_rows("out/export-canvas.csv", "ID")["14"]["Lab 1 (77)"] == "90.00"


def test_an_absent_participant_is_not_confused_with_the_group_of_the_same_id(workspace):
    workspace.write({"class/Ada amp; Bo_3_assignsubmission_file/hw.py": SCORES_8})
    workspace.write({"moodle.csv": MOODLE.format("", "", "")})
    workspace.run_batch("class", "--roster", "moodle.csv")
    assert workspace.read_scores() == {"3": 8, "absent-3": "", "absent-4": ""}
    assert workspace.read_rows()["absent-3"]["name"] == "Cy Moor"
    with Gradebook(workspace.root / "out") as gradebook:
        override = Override(5, "", "", " 10.0")
        append_change(gradebook, "", "override", "absent-3", TOTAL_TARGET, override)
    export(workspace, "moodle", "moodle.csv")
    sheet = (workspace.root / "out/export-moodle.csv").read_text("utf-8")
    assert sheet == MOODLE.format("80.00", "50.00", "")
    export(workspace, "csv", "moodle.csv")
    assert workspace.read_scores("out/export-csv.csv") == {"3": 8, "absent-3": 5, "absent-4": ""}


def test_no_file_of_the_instructor_is_overwritten(graded):
    sheet, other = graded.root / "canvas.csv", graded.root / "notes.csv"
    other.write_text("mine")
    (graded.root / "link.csv").symlink_to(sheet)
    for output in (sheet, graded.root / "link.csv", graded.root / "out/gradebook.sqlite"):
        with pytest.raises(GraderError, match="another --output"):
            export(graded, "canvas", "canvas.csv", output=output, force=True)
    with pytest.raises(GraderError, match="--force"):
        export(graded, "canvas", "canvas.csv", output=other)
    assert (sheet.read_bytes(), other.read_text()) == (CANVAS.encode(), "mine")
    export(graded, "canvas", "canvas.csv", output=other, force=True)
    export(graded, "csv", output=other)
    assert graded.read_scores("notes.csv")["11"] == 10


def test_a_refused_sheet_leaves_no_trace(graded):
    graded.write({"other.csv": CANVAS.replace('",1', '",7')})
    with pytest.raises(GraderError, match="none of the graded students"):
        export(graded, "canvas", "other.csv")
    assert not list(graded.root.glob("out/export*"))
    assert export(graded, "csv").absent == []


def test_partial_pending_and_outdated_scores_are_not_final(workspace):
    prose = '\nother = Exercise("P", "Prose", points=1, names=[])\n'
    prose += 'other.written("p_text", "", points=1)'
    workspace.write({"course/rubrics/lab1/e.py": RUBRIC + prose, "class/bo.py": SCORES_8})
    workspace.write({"class/ada.py": f"{SCORES_10}p_text = 'Because it doubles.'"})
    settings = workspace.root / "course/rubrics/course.toml"
    settings.write_text(settings.read_text().removesuffix('"E"]\n') + '"E", "P"]\n')
    workspace.run_batch()
    assert export(workspace, "csv").withheld[0] == "ada: still to be marked: p_text"
    workspace.run_batch("class", "--only", "E")
    with pytest.raises(GraderError, match="did not grade P"):
        export(workspace, "csv")
    with Gradebook(workspace.root / "out") as gradebook:
        gradebook.set_outdated(["bo"])
    assert "run the batch again" in export(workspace, "csv", partial=True).withheld[0]
    assert workspace.read_scores("out/export-csv.csv") == {"ada": 10, "bo": ""}
