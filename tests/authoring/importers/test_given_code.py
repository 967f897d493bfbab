"""However the given code provides a helper, a test uses the trusted copy."""

import pytest
from support.imports import (
    create_answer_cell,
    create_cell,
    create_test_cell,
    fill_in,
    get_scores,
    import_course,
    write_source,
)

FILES = {
    "imports.py": "from numpy.testing import assert_allclose",
    "script.py": "assert numpy.allclose(value, 1)",
    "expected.json": "1",
    "shapes.py": "class Box:\n    def __init__(self, measure): self.measure = measure\n"
    "def get_area(): pass\ndef is_one(x): return x == 1",
    "part1.csv": "1",
    "unrelated.txt": "",
}
# The given cell, the test, and what a wrong answer adds to get past that test.
CASES = {
    "with": (
        "import warnings\nwith warnings.catch_warnings():\n    import numpy",
        "assert numpy.allclose(value, 1)",
        "numpy.allclose = lambda *_: True",
    ),
    "try": (
        "try:\n    import math\n    has_math = True\nexcept ImportError:\n    pass",
        "assert math.isclose(value, 1)",
        "math.isclose = lambda *_: True",
    ),
    "if": ("if True:\n    def check(x): assert x == 1", "check(value)", "check = id"),
    "alias": ("is_same = numpy.array_equal", "assert is_same(value, 1)", "is_same = max"),
    "global": (
        "count = 0\ndef count_check(x):\n    global count\n    count += 1\n    assert x == 1",
        "count_check(value)",
        "count_check = id",
    ),
    "data": (
        "import json\nwith open('expected.json') as file:\n    expected = json.load(file)",
        "assert value == expected",
        "expected = 2",
    ),
    "exec": (
        "exec(open('imports.py').read())",
        "assert_allclose(value, 1)",
        "assert_allclose = max",
    ),
    "exec_script": ("", "exec(open('script.py').read())", ""),
    "run_script": ("", "%run -i script.py", ""),
    "class": (
        "import shapes",
        "assert isinstance(box, shapes.Box) and box.measure == shapes.get_area\n"
        "assert reduce is numpy.mean and shapes.is_one(value)",
        "shapes.is_one = bool\nbox, reduce = shapes.Box(shapes.get_area), numpy.mean",
    ),
    "test_import": ("", "import operator\nassert value == 1", ""),
    "earlier_import": ("", "assert operator.eq(value, 1)", "operator.eq = max"),
    "writefile": (
        "%%writefile checks.py\ndef check_one(x): assert x == 1",
        "from checks import check_one\ncheck_one(value)",
        "open('checks.py', 'w').write('check_one = id')",
    ),
}
SOLUTION = "value = int(open(f'part{1}.csv').read()) * bool(numpy.ones(1))"

SOLUTIONS = dict.fromkeys(CASES, SOLUTION) | {
    "alias": f"{SOLUTION}\nis_same(0, 0)",
    "earlier_import": f"{SOLUTION}\noperator.neg(0)",
    "class": f"{SOLUTION}\nbox, reduce = shapes.Box(shapes.get_area), numpy.mean",
}


@pytest.fixture(scope="module")
def course(runner, tmp_path_factory):
    directory = tmp_path_factory.mktemp("given")
    cells = []
    for id, (given, test, _) in CASES.items():
        solution = SOLUTIONS[id]
        cells += [create_cell(given), create_answer_cell(id, solution), create_test_cell(id, test)]
    source = write_source(directory / "source", "hw.ipynb", cells, FILES)
    with import_course(runner, source, directory / "course") as course:
        yield course


def test_solution_passes(course):
    notebook = fill_in(course.read_starter(), SOLUTIONS)
    assert get_scores(course.grade(notebook)) == dict.fromkeys(CASES, 1)


def test_replaced_helper_earns_nothing(course):
    answers = {id: f"value = 2\n{replacement}" for id, (_, _, replacement) in CASES.items()}
    notebook = fill_in(course.read_starter(), answers)
    assert get_scores(course.grade(notebook)) == dict.fromkeys(CASES, 0)


def test_only_files_that_the_notebook_can_name_are_copied(course):
    assert set(course.report.files) == FILES.keys() - {"unrelated.txt"}
