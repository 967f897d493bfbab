"""Otter Assign's format v0, in which questions are fenced blocks in Markdown cells."""

import json

import pytest
from support import peers
from support.imports import create_cell, create_otter_test, get_scores, import_course, write_source


def create_question(text, config):
    return create_cell(f"{text}\n\n```\nBEGIN QUESTION\n{config}\n```", "markdown")


CELLS = [
    create_cell("```\nBEGIN ASSIGNMENT\nexport_cell: false\nseed: 3\n```", "markdown"),
    create_cell("import numpy as np\nunused = 'private' # SOLUTION"),
    create_question("Double it.", "name: q1\npoints: [1, 2]"),
    create_cell("def double(x):\n    return 2 * x # SOLUTION"),
    create_otter_test("## Test ##\ndouble(2)", "4"),
    create_otter_test("# HIDDEN TEST\ndouble(31337)", "62674"),
    create_question("Explain.", "name: q2\nmanual: true\npoints: 4"),
    create_cell("**SOLUTION:** By linearity.", "markdown"),
    create_question("", "name: q3"),
    create_cell("x = np.random.randint(1000) # SOLUTION"),
    create_otter_test("# TEST\nx", "874"),
    create_cell("**Solution:** An ungraded remark.", "markdown"),
]
RESPONSE = ("markdown", "_Type your answer here, replacing this text._")


@pytest.fixture(scope="module")
def course(runner, tmp_path_factory):
    directory = tmp_path_factory.mktemp("v0")
    source = write_source(directory / "source", "hw.ipynb", CELLS)
    with import_course(runner, source, directory / "course") as course:
        yield course


def test_starter_has_no_solution_and_no_test(course):
    manual = "Explain.\n\n<!--\nBEGIN QUESTION\nname: q2\nmanual: true\npoints: 4\n-->"
    assert peers.list_cells(course.root / "exercises/hw.ipynb")[1:-2] == [
        ("code", "import numpy as np\nunused = ..."),
        ("markdown", "Double it.\n\n<!--\nBEGIN QUESTION\nname: q1\npoints: [1, 2]\n-->"),
        ("code", "def double(x):\n    ..."),
        ("code", 'grader.check("q1")'),
        ("markdown", f"<!-- BEGIN QUESTION -->\n\n{manual}"),
        RESPONSE,
        ("markdown", "<!-- END QUESTION -->\n\n"),
        ("code", "x = ..."),
        ("code", 'grader.check("q3")'),
        RESPONSE,
    ]
    assert "31337" not in json.dumps(course.read_starter())


def test_scores_follow_the_points_and_the_seed(course):
    text = (course.root / "reference/hw.ipynb").read_text()
    assert get_scores(course.grade(json.loads(text))) == {"q1": 3, "q2": None, "q3": 1}
    wrong = json.loads(text.replace("2 * x", "2 + x").replace("1000", "100"))
    assert get_scores(course.grade(wrong)) == {"q1": 1, "q2": None, "q3": 0}
    assert get_scores(course.grade(course.read_starter())) == {"q1": 0, "q2": 0, "q3": 0}


def test_source_notebook_earns_every_automatic_point(course):
    assert course.grade_path(course.root.parent / "source/hw.ipynb").score == 4
