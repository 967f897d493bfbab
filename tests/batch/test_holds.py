"""Scores that export withholds: missing modules and variant ids."""

import textwrap

from support.batch import DOUBLE, SCORES_10
from support.batch import workspace as workspace
from support.review import open_review

from grader.gradebook.variants import find_variant_hold
from grader.result import Result

NEEDS_MODULE = f"x = [1.5, 2.5]\nimport campuslib\n{DOUBLE.replace('2 *', 'campuslib.TWO *')}"
VARIANT = """\
student_id = {id!r}
number = sum(map(ord, student_id))
x = {x}
"""


def export_scores(workspace, *options, **run_options):
    workspace.run("export", "out", "--to", "csv", *options, **run_options)
    return workspace.read_scores("out/export-csv.csv")


def test_a_missing_module_holds_scores_until_it_is_accepted_or_installed(workspace):
    workspace.write({f"class/{name}.py": NEEDS_MODULE for name in ("ada", "bo", "cy")})
    workspace.write({"class/di.py": SCORES_10})
    # Outside site-packages, a worker can read only the libraries that the course names.
    settings = workspace.root / "course/rubrics/course.toml"
    settings.write_text(f"preload = ['campuslib']\n{settings.read_text()}")
    assert "   3  missing-module  campuslib" in workspace.run_batch()
    assert export_scores(workspace) == {"ada": "", "bo": "", "cy": "", "di": 10}
    typo = ("--accept-student", "bo", "--accept-cause", "campus")
    assert "'campus'" in workspace.run("export", "out", "--to", "csv", *typo, status=2)
    accepted = export_scores(workspace, "--accept-student", "ADA")
    assert accepted == {"ada": 2, "bo": "", "cy": "", "di": 10}
    accepted = export_scores(workspace, "--accept-cause", "campuslib")
    assert accepted == {"ada": 2, "bo": 2, "cy": 2, "di": 10}
    workspace.write({"libraries/campuslib.py": "TWO = 2"})
    assert "(4 graded)" in workspace.run_batch(
        env={"PYTHONPATH": str(workspace.root / "libraries")}
    )
    assert set(export_scores(workspace).values()) == {10}


def test_a_foreign_variant_id_is_held_and_a_copied_answer_is_reported(workspace):
    def write_answer(id, x="[number / 7, 0.5]"):
        return textwrap.dedent(VARIANT.format(id=id, x=x)) + DOUBLE

    workspace.write_settings('variant = "student_id"')
    workspace.write(
        {
            "course/reference/lab1.py": write_answer("example"),
            "class/ada.py": write_answer("ada"),
            "class/bo.py": write_answer("ada"),
            "class/cy.py": write_answer("cy", f"[{sum(map(ord, 'S17')) / 7}, 0.5]"),
            "class/di.py": write_answer("S17"),
            "class/ed.py": write_answer("ed", "[0.25, 0.5]"),
            "roster.csv": "login,student number\nada,S1\nbo,S2\ncy,S3\ndi,S17\ned,S5\n",
        }
    )
    output = workspace.run_batch()
    assert "bo typed the id 'ada'" in output and "di typed the id 'S17'" in output
    copied = "cy: x would be correct for the variant of di"
    assert f"variant (1)\n  {copied}" in output
    assert copied in (workspace.root / "out/summary.html").read_text("utf-8")
    with open_review([workspace.root / "out"]) as client:
        assert copied in client.get("/").text
    scores = export_scores(workspace, "--roster", "roster.csv")
    assert scores == {"ada": 10, "bo": "", "cy": 8, "di": 10, "ed": 8}
    assert "variant of" not in (workspace.root / "out/feedback/cy.html").read_text("utf-8")
    assert export_scores(workspace, "--accept-cause", "variant")["bo"] == 10


def test_variant_ids_are_compared_as_people_type_them():
    def is_held(variant, score=5.0):
        result = Result(submission="", assignment="", seed=0, variant=variant, score=score)
        return find_variant_hold(result, ["0042", "AQ17", "ada@example.edu"]) is not None

    assert not any(map(is_held, [None, "42", " aq17 ", "Ada@Example.edu", "ada"]))
    assert all(map(is_held, ["420", "aq1", "example.edu", ""]))
    assert not is_held("", score=0.0)
