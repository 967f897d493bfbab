"""Manually marked items, packages, variants and replaced files, graded in real workers."""

import base64
import itertools
import json

import pytest
from support.student import write_files
from support.submissions import (
    Markdown,
    build_notebook,
    get_check,
    get_failed_checks,
    write_notebook,
)

from grader.grading.pipeline import GradingOptions, grade_with_runtime

COURSE = {
    "rubrics/course.toml": """
title = "Test"
[assignments.plots]
title = "Plots"
exercises = ["P"]
[assignments.package]
title = "Package"
exercises = ["K"]
data = ["tools.py"]
memory_mb = 100
[assignments.own]
title = "Own numbers"
exercises = ["V"]
variant = "student_id"
""",
    "rubrics/plots/p.py": """
from grader.rubric import Exercise
p = Exercise("P", "Plot", points=3, names=["square"])
p.written("p_text", "the shape", points=1)
p.figure("graph", "the graph", points=1)
p.code("style", "the style", points=1, of="square")
""",
    "reference/plots.py": "def square(x): return x * x",
    "rubrics/package/k.py": """
from grader.rubric import Exercise, assert_agrees
k = Exercise("K", "Package", points=1, names=["double", "triple"])
@k.check(points=1)
def both(student, reference):
    "both multiply"
    for name in k.names:
        assert_agrees(student, reference, name, [(1.5,)])
""",
    "reference/package.py": "def double(x): return 2 * x\ndef triple(x): return 3 * x",
    "exercises/tools.py": "FACTOR = 3\n",
    "rubrics/own/v.py": """
from grader.rubric import Exercise, assert_entries
v = Exercise("V", "Own numbers", points=2, names=["x", "y"])
@v.check(points=1)
def first(student, reference):
    "x is twice the numbers"
    assert_entries(student.value("x"), reference.value("x"))
@v.check(points=1, follows=["x"])
def second(student, reference):
    "y is x plus the numbers"
    assert_entries(student.value("y"), reference.vector("x") + reference.vector("numbers"))
""",
    "reference/own.py": """
student_id = (
    "staff"
)
import numpy as np
numbers = np.array([len(str(student_id)), ord(str(student_id)[0]) / 7])
x = 2 * numbers
y = x + numbers
""",
}
SQUARE = "def square(x):\n    return x * x"
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 4, {}])"
DOUBLE, TRIPLE = "def double(x): return 2 * x\n", "def triple(x): return 3 * x\n"


@pytest.fixture(scope="module")
def grade_path(tmp_path_factory):
    course = write_files(tmp_path_factory.mktemp("course"), COURSE)
    with GradingOptions(course=str(course)).open_runtime() as runtime:
        yield lambda path, name: grade_with_runtime(runtime, path, GradingOptions(assignment=name))


@pytest.fixture
def grade_cells(grade_path, tmp_path):
    numbers = itertools.count()
    return lambda name, *cells: grade_path(
        write_notebook(tmp_path / f"{next(numbers)}.ipynb", *cells), name
    )


def test_a_figure_and_a_function_reach_the_marker(grade_cells):
    results = [grade_cells("plots", SQUARE, PLOT.format(n)) for n in (9, 9, 8)]
    graphs = [get_check(result, "P", "graph") for result in results]
    assert (results[0].score, results[0].pending) == (0, 3)
    assert base64.b64decode(graphs[0].images[0].data).startswith(b"\x89PNG")
    assert graphs[0].images == graphs[1].images != graphs[2].images
    assert SQUARE in get_check(results[0], "P", "style").answer


def test_a_figure_of_a_script_is_a_candidate_for_a_blank_answer(grade_path, tmp_path):
    script = f"{SQUARE}\n{PLOT.format(9)}\n# %% [markdown]\n# ### p_text\n"
    check = get_check(grade_path(write_files(tmp_path, {"a.py": script}), "plots"), "P", "p_text")
    assert (check.status, len(check.images)) == ("pending", 1)


def test_a_saved_photo_answers_prose_but_is_no_figure(grade_path, tmp_path):
    cells = (SQUARE, Markdown("### p_text"), "import PIL.Image\nPIL.Image.open('absent.png')")
    document = build_notebook(*cells)
    document["cells"][-1]["outputs"] = [{"data": {"image/png": "cGhvdG8="}}]
    result = grade_path(write_files(tmp_path, {"a.ipynb": json.dumps(document)}), "plots")
    assert [image.data for image in get_check(result, "P", "p_text").images] == ["cGhvdG8="]
    assert not get_check(result, "P", "graph").images


def test_unanswered_items_are_missing(grade_cells):
    result = grade_cells(
        "plots", "def square(x):\n    raise NotImplementedError", Markdown("### p_text")
    )
    assert [check.status for _, check in result.checks()] == ["missing"] * 3


@pytest.mark.parametrize(
    "source", ["p_text = 'A parabola.'", "p_text = ['A parabola.']", "p_text = 'A parabola.\n"]
)
def test_a_value_of_the_name_is_an_answer(grade_cells, source):
    check = get_check(grade_cells("plots", source), "P", "p_text")
    assert check.status == "pending"
    assert "A parabola." in check.answer


@pytest.mark.parametrize(
    "files",
    [
        {"pkg/__init__.py": "", "pkg/a.py": DOUBLE, "pkg/b.py": TRIPLE},
        {"pkg/__init__.py": "", "pkg/a.py": DOUBLE, "pkg/b.py": f"from .a import *\n{TRIPLE}"},
        {"pkg/a.py": DOUBLE, "pkg/b.py": f"from pkg.a import double\n{TRIPLE}", "README.md": ""},
        {"pkg/__init__.py": "", "pkg/a.py": DOUBLE, "pkg/sub/b.py": f"from ..a import *\n{TRIPLE}"},
        {"pkg/__init__.py": DOUBLE, "pkg/b.py": TRIPLE, "a.py": "import pkg.b"},
        {"hw/__init__.py": "", "hw/a.py": DOUBLE, "hw/b.py": f"from a import double\n{TRIPLE}"},
    ],
)  # fmt: skip
def test_a_package_is_graded_by_importing_it(grade_path, tmp_path, files):
    result = grade_path(write_files(tmp_path, files), "package")
    assert (result.score, result.notices) == (1, [])


@pytest.mark.parametrize(("tools", "notice_count"), [("FACTOR = 3\r\n", 0), ("FACTOR = 4\n", 1)])
def test_an_edited_course_file_is_replaced_with_a_notice(grade_path, tmp_path, tools, notice_count):
    work = f"from tools import FACTOR\n{DOUBLE}def triple(x): return FACTOR * x"
    result = grade_path(write_files(tmp_path, {"work.py": work, "tools.py": tools}), "package")
    assert result.score == 1
    assert ["tools.py replaced" in n.message for n in result.notices] == [True] * notice_count


def test_an_assignment_has_its_own_memory_limit(grade_cells):
    allocate = "data = b'x' * (300 << 20)"
    assert "limit of 100 MB" in grade_cells("package", allocate).notices[0].message
    assert grade_cells("plots", allocate).notices == []


def solve_variant(literal):
    return COURSE["reference/own.py"].replace('"staff"', literal)


@pytest.mark.parametrize(
    ("literal", "variant"),
    [('"ada17"', "ada17"), ("4021", "4021"), ("...", ""), (r'"\"); 1 / 0 #\n"', '"); 1 / 0 #')],
)
def test_the_reference_runs_with_the_students_id(grade_cells, literal, variant):
    result = grade_cells("own", solve_variant(literal))
    assert (result.score, result.variant) == (2, variant)
    assert bool(result.notices) == (not variant)


def test_a_classmates_answers_fail_and_match_that_classmates_digest(grade_cells):
    original = grade_cells("own", solve_variant('"ada17"'))
    copy = grade_cells("own", solve_variant('"ada17"'), "student_id = 'bo'")
    actual, expected = copy.exercises[0].answer_digests["x"]
    assert copy.score == 0
    assert expected != actual == original.exercises[0].answer_digests["x"][1]


def test_follow_through_uses_the_variants_numbers(grade_cells):
    result = grade_cells("own", solve_variant('"ada17"').replace("2 * numbers", "3 * numbers"))
    assert get_failed_checks(result) == {"V.first": "failed"}
