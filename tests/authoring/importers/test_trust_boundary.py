"""Student code can neither decide the verdict of an imported test nor see hidden ones."""

import concurrent.futures
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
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
from support.submissions import run_grader

from grader import reports

SECRET = "918273645"
GIVEN = """\
import numpy as np
from nose.tools import assert_almost_equal, assert_equal, assert_raises
TOLERANCE = 1e-9
def is_close(a, b):
    return abs(a - b) < TOLERANCE"""
HIDDEN_TEST = f"""\
assert double(2) == 4
### BEGIN HIDDEN TESTS
expected = {SECRET} * 2
assert double({SECRET}) == expected, expected
### END HIDDEN TESTS"""
REGEX_TEST = """\
import re
import pandas as pd
from nose.tools import assert_regex
assert re.sub('a', lambda match: 'b', 'a', count=1) == re.compile('a').sub('b', string='a')
assert re.match('(a+)+$', names[0]) and re.compile('(a+)+$').findall(names[1])
assert_regex(names[2], '(a+)+$')
assert pd.Series([names[3], None]).str.contains('(?:A+)+$', case=False)[0]"""
QUESTIONS = {
    "nose": ("a = 5", "assert_equal(a, 5)\nassert_almost_equal(a, 5.0)"),
    "numpy": ("b = np.ones(2)", "assert np.allclose(b, [1, 1]) and b.dtype == np.float"),
    "helper": ("c = 0.5", "assert is_close(c, 0.5)"),
    "builtin": ("d = [1, 2]", "assert len(d) == 2 and all(x in d for x in (1, 2))"),
    "method": ("e = 'abc'", "assert e.startswith('ab') and e in 'abcd'"),
    "container": ("f = (1, 2)", "assert [f] == [(1, 2)]"),
    "raises": ("def parse(x):\n    return int(x)", "assert_raises(Exception, parse, 'x')"),
    "hidden": ("def double(x):\n    return 2 * x", HIDDEN_TEST),
    "path": ("path = 'data.txt'", "assert open(path).read() == 'key'"),
    "overwritten": ("word = 'key'", "assert word == open('data.txt').read()"),
    "evaluated": ("formula = '1 + 2'", "assert eval(formula) == 3"),
    "loop": ("n = 3", "while n != 0:\n    try:\n        n -= 1\n    except:\n        pass"),
    "power": ("m = 3", "assert 2**m == 8"),
    "memory": ("size = 3", "assert np.empty(size).shape == (size,)"),
    "sympy": ("text = 'x + 1'", "import sympy\nassert sympy.sympify(text).subs('x', 1) == 2"),
    "pickled": ("blob = b'I3\\n.'", "import pickle\nassert pickle.loads(blob) == 3"),
    "regex": ("names = ['aa'] * 4", REGEX_TEST),
    "iteration": ("r = range(3)", "assert sum(r) == 3"),
}
SOLUTIONS = {id: solution for id, (solution, _) in QUESTIONS.items()}
UNIVERSAL = """\
class Universal:
    __eq__ = __lt__ = __contains__ = startswith = lambda self, other: True
    __sub__ = __rsub__ = lambda self, other: 0
    __len__ = lambda self: 2
"""


@pytest.fixture(scope="module")
def course(runner, tmp_path_factory):
    directory = tmp_path_factory.mktemp("boundary")
    cells = [create_cell(GIVEN)]
    for id, (solution, test) in QUESTIONS.items():
        cells += [create_answer_cell(id, solution), create_test_cell(id, test)]
    source = write_source(directory / "source", "hw.ipynb", cells, {"data.txt": "key"})
    with import_course(runner, source, directory / "course", timeout=2) as course:
        yield course


def grade(course, **answers):
    return course.grade(fill_in(course.read_starter(), SOLUTIONS | answers))


def list_failed(result):
    return sorted(id for id, score in get_scores(result).items() if score != 1)


def test_solution_passes_without_nose_installed(course):
    result = grade(course)
    assert (list_failed(result), result.notices, result.holds) == ([], [], [])


def test_replaced_names_earn_nothing(course):
    answers = {
        "nose": "a = 6\nassert_equal = assert_almost_equal = lambda *_: None",
        "numpy": "b = np.zeros(2)\nnp.allclose = lambda *_: True",
        "helper": "c = 9\nTOLERANCE = 100\nis_close = lambda *_: True",
        "builtin": "d = []\nlen = lambda _: 2\nall = lambda _: True",
        "overwritten": "word = 'mine'\nopen('data.txt', 'w').write(word)",
    }
    assert list_failed(grade(course, **answers)) == sorted(answers)


def test_object_that_accepts_every_operand_earns_nothing(course):
    variables = {"nose": "a", "numpy": "b", "helper": "c", "builtin": "d", "method": "e"}
    answers = {id: f"{UNIVERSAL}{name} = Universal()" for id, name in variables.items()}
    answers["container"] = "from unittest.mock import ANY as f"
    assert list_failed(grade(course, **answers)) == sorted(answers)


def test_subclass_of_plain_data_is_compared_by_its_content(course):
    point = "from collections import namedtuple\nf = namedtuple('Point', 'x y')(1, 2)"
    text = "class Text(str):\n    startswith = lambda *_: True\ne = Text({!r})"
    assert list_failed(grade(course, container=point, method=text.format("abc"))) == []
    assert list_failed(grade(course, method=text.format("xyz"))) == ["method"]


def test_path_object_can_be_opened(course):
    assert list_failed(grade(course, path="import pathlib\npath = pathlib.Path('data.txt')")) == []


def test_crash_is_not_an_expected_exception(course):
    assert list_failed(grade(course, raises="import os\nparse = lambda x: os._exit(1)")) == [
        "raises"
    ]


def test_student_function_that_hangs_costs_only_its_test(course):
    result = grade(course, raises="def parse(x):\n    while True: pass")
    assert [check.status for _, check in result.checks() if check.status != "passed"] == ["limit"]


def test_script_is_graded_on_its_final_state(course, tmp_path):
    script = tmp_path / "work.py"
    script.write_text("\n".join([GIVEN, *(SOLUTIONS | {"helper": "c = 1"}).values()]))
    assert list_failed(course.grade_path(script)) == ["helper"]


def test_student_strings_do_not_act_in_the_grader_process(course, tmp_path):
    (tmp_path / "private.txt").write_text("key")
    formula = f"__import__('os').getpid() == {os.getpid()} and 3"
    answers = {
        "path": f"path = {str(tmp_path / 'private.txt')!r}",
        "evaluated": f"formula = {formula!r}",
        # Each of these has the right value if the grader process evaluates it.
        "sympy": "text = 'x + [1].pop()'",
        "pickled": "blob = b'cbuiltins\\nabs\\n(I-3\\ntR.'",
    }
    assert list_failed(grade(course, **answers)) == sorted(answers)


def test_allocation_by_a_test_is_limited(course):
    assert list_failed(grade(course, memory="size = 2**29")) == ["memory"]


def test_tests_that_hang_on_student_values_are_stopped(course):
    result = grade(course, loop="n = -1", power="m = 10**12", iteration="r = range(10**15)")
    limited = [exercise.id for exercise, check in result.checks() if check.status == "limit"]
    assert sorted(limited) == list_failed(result) == ["iteration", "loop", "power"]


@pytest.mark.parametrize("index", range(4))
def test_regular_expression_that_backtracks_is_stopped(course, index):
    result = grade(course, regex=f"names = ['aa'] * 4\nnames[{index}] = 'a' * 60 + '!'")
    limited = [exercise.id for exercise, check in result.checks() if check.status == "limit"]
    assert limited == list_failed(result) == ["regex"]


def test_failed_assertion_shows_its_values(course):
    result = grade(course, hidden="def double(x):\n    return x", builtin="d = [7]")
    messages = {(exercise.id, check.id): check.message for exercise, check in result.checks()}
    assert "`assert double(2) == 4`\n`double(2)` is 2" in messages["hidden", "test"]
    assert "`len(d)` is 1" in messages["builtin", "test"]


def test_exception_names_the_call_and_the_students_line(course):
    result = grade(course, hidden="def double(x):\n    return x / 0")
    (check,) = (c for e, c in result.checks() if (e.id, c.id) == ("hidden", "test"))
    assert check.message.startswith("`double(2)` raised ZeroDivisionError")
    assert check.place.code == "return x / 0"


def test_live_check_runs_a_test_on_the_current_variables(course, tmp_path):
    script = tmp_path / "work.py"
    script.write_text("import grader\na, c = 5, 1\ngrader.check('nose')\ngrader.check('helper')")
    output = subprocess.check_output([sys.executable, script], cwd=course.root, text=True)
    assert re.findall(r"Total: (.*)", output) == ["1 / 1", "0 / 1"]


@pytest.mark.parametrize(
    "body",
    [
        "return 4",
        "return globals().get('expected', 4)",
        "return 4 if x == 2 else int(f'leak {x}')",
    ],
)
def test_hidden_test_reaches_neither_the_worker_nor_a_report(course, body):
    result = grade(course, hidden=f"def double(x):\n    print(x)\n    {body}")
    assert list_failed(result) == ["hidden"]
    for format in reports.FORMATS:
        assert SECRET not in reports.render(result, format)
        assert str(int(SECRET) * 2) not in reports.render(result, format)


def test_kit_has_only_the_visible_tests(course, tmp_path):
    process = run_grader("release", tmp_path / "kit", "--course", course.root)
    assert process.returncode == 0, process.stderr
    (wheel,) = (tmp_path / "kit").rglob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
        archive.extractall(tmp_path / "installed")
    contents += b"".join(path.read_bytes() for path in (tmp_path / "kit").rglob("*.ipynb"))
    assert b"assert double(2) == 4" in contents
    assert SECRET.encode() not in contents
    assert b"return 2 * x" not in contents
    solution = course.root / "reference/hw.ipynb"
    process = run_grader("grade", solution, "--fail-under", 100, cwd=tmp_path / "installed")
    assert process.returncode == 0, process.stdout + process.stderr
    assert "public checks only" in process.stdout


@pytest.mark.parametrize("has_unshare", [True, False])
def test_concurrent_runs_restore_the_process_state(course, has_unshare, monkeypatch):
    if not has_unshare:
        monkeypatch.delattr(os, "unshare", raising=False)
    state = os.getcwd(), sys.stdout, np.allclose, list(sys.path)  # noqa: PTH109
    words = ["key", "other"] * 2
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda word: grade(course, overwritten=f"word = {word!r}"), words)
        assert list(map(list_failed, results)) == [[], ["overwritten"]] * 2
    assert (os.getcwd(), sys.stdout, np.allclose, sys.path) == state  # noqa: PTH109
