"""An nbgrader assignment that uses what public courses use, compared with nbgrader itself."""

import copy
import json

import pytest
from support import peers
from support.imports import (
    create_answer_cell,
    create_cell,
    create_nbgrader_cell,
    create_test_cell,
    fill_in,
    get_scores,
    import_course,
    write_source,
)

# The id, the solution, a wrong answer and the test of each question.
QUESTIONS = [
    (
        "types",
        "count = 3\nratio = np.float64(0.5)",
        "count = 3.0\nratio = 0.5",
        "assert type(count) is int\nassert isinstance(ratio, np.floating)\nassert 'count' in dir()",
    ),
    ("reassigned", "count = 4", "count = 5", "assert count == 4"),
    (
        "hidden",
        "def square(x):\n    ### BEGIN SOLUTION\n    return x * x\n    ### END SOLUTION",
        "def square(x):\n    return 2 * x",
        "assert square(2) == 4\n"
        "### BEGIN HIDDEN TESTS\nassert square(3) == 9\n### END HIDDEN TESTS",
    ),
    (
        "table",
        "totals = pd.read_csv('data/sales.csv').groupby('city').sum()",
        "totals = pd.read_csv('data/sales.csv').groupby('city').max()",
        "sales = pd.read_csv('data/sales.csv')\n"
        "pd.testing.assert_frame_equal(totals, sales.groupby('city').sum())",
    ),
    ("earlier_test", "row_count = len(sales)", "row_count = 2", "assert row_count == len(sales)"),
    (
        "mutation",
        "def clip(a):\n    a[a < 0] = 0",
        "def clip(a):\n    a = np.maximum(a, 0)",
        "values = np.array([-1.0, 2.0])\nclip(values)\nassert values.tolist() == [0, 2]",
    ),
    (
        "global_mutation",
        "queue = [2, 1]\ndef pop_smallest():\n    queue.sort()\n    return queue.pop(0)",
        "queue = [2, 1]\ndef pop_smallest():\n    return min(queue)",
        "queue.append(0)\nassert pop_smallest() == 0\nassert queue == [1, 2]",
    ),
    (
        "classes",
        "class Money:\n    def __init__(self, n): self.n = n\n"
        "    def __add__(self, other): return Money(self.n + other)\n"
        "    def __eq__(self, other): return self.n == other.n",
        "class Money:\n    def __init__(self, n): self.n = n\n"
        "    def __add__(self, other): return Money(other)\n"
        "    def __eq__(self, other): return self.n == other.n",
        "total = Money(1) + 2\nassert isinstance(total, Money) and total == Money(3)",
    ),
    (
        "axes",
        "def draw():\n    plt.plot([1, 2], [3, 4])\n    plt.xlabel('t')",
        "def draw():\n    plt.plot([1, 2], [3, 4])",
        "plt.figure()\ndraw()\nax = plt.gca()\nassert isinstance(ax, plt.Axes)\n"
        "assert ax.get_xlabel() == 't'\nassert list(ax.lines[0].get_ydata()) == [3, 4]",
    ),
    (
        "test_global",
        "def scale(x):\n    return factor * x",
        "def scale(x):\n    return 2 * x",
        "for factor in (2, 5):\n    assert scale(3) == 3 * factor",
    ),
    (
        "callback",
        "def twice(f, x):\n    return f(f(x))",
        "def twice(f, x):\n    return f(x)",
        "assert twice(lambda x: x + 1, 0) == 2\nassert is_close(twice(np.sqrt, 16), 2)",
    ),
    (
        "exception",
        "def invert(x):\n    if not x:\n        raise ValueError('zero')\n    return 1 / x",
        "def invert(x):\n    return 1 / x",
        "import pytest\nwith pytest.raises(ValueError, match='zero'):\n    invert(0)",
    ),
    (
        "generator",
        "def evens():\n    yield from range(0, 10**9, 2)",
        "def evens():\n    yield from range(10**9)",
        "import inspect, itertools\nassert inspect.isgeneratorfunction(evens)\n"
        "assert list(itertools.islice(evens(), 3)) == [0, 2, 4]",
    ),
    (
        "database",
        "db = sqlite3.connect(':memory:')\ndb.execute('create table t as select 7 as n')",
        "db = sqlite3.connect(':memory:')\ndb.execute('create table t as select 8 as n')",
        "assert db.execute('select n from t').fetchall() == [(7,)]",
    ),
    (
        "deletion",
        "def fourth(x):\n    return square(square(x))",
        "def fourth(x):\n    return x**4",
        "original = square\ndel square\ntry:\n    fourth(2)\nexcept NameError:\n    pass\n"
        "else:\n    raise AssertionError('use square')\nfinally:\n    square = original",
    ),
    (
        "patched_library",
        "def solve(a, b):\n    return b / np.diag(a)",
        "def solve(a, b):\n    return np.linalg.solve(a, b)",
        "saved = np.linalg.solve\nnp.linalg.solve = None\ntry:\n"
        "    assert solve(np.eye(2), np.ones(2)).tolist() == [1, 1]\n"
        "finally:\n    np.linalg.solve = saved",
    ),
    (
        "input_output",
        "def greet():\n    print('Hello', input())",
        "def greet():\n    print('Hello')",
        "import io\nfrom unittest.mock import patch\n"
        "with patch('builtins.input', return_value='Ada'), "
        "patch('sys.stdout', new=io.StringIO()) as out:\n"
        "    greet()\nassert out.getvalue() == 'Hello Ada\\n'",
    ),
    (
        "files",
        "def shout(a, b):\n    with open(b, 'w') as f:\n        f.write(open(a).read().upper())",
        "def shout(a, b):\n    with open(b, 'w') as f:\n        f.write(open(a).read())",
        "with open('in.txt', 'w') as f:\n    f.write('abc')\nshout('in.txt', 'out.txt')\n"
        "assert open('out.txt').read() == 'ABC'",
    ),
    (
        "seeded",
        "def roll():\n    return np.random.randint(1000)",
        "def roll():\n    return np.random.randint(100)",
        "np.random.seed(1)\nfirst = roll()\nnp.random.seed(1)\nroll()\n"
        "second = roll()\nassert (first, second) == (37, 235)",
    ),
    (
        "helper_module",
        "def halve(x):\n    return x / 2",
        "def halve(x):\n    return x // 2",
        "from checks import check_halving\nif __name__ == '__main__':\n    check_halving(halve)",
    ),
    (
        "source_code",
        "def total_of(xs):\n    return sum(xs)",
        "def total_of(xs):\n    n = 0\n    for x in xs: n += x\n    return n",
        "assert 'for ' not in inspect.getsource(total_of)",
    ),
    (
        "aliasing",
        "left = [1]\nright = list(left)",
        "left = right = [1]",
        "assert left == right and left is not right",
    ),
    (
        "attribute",
        "class Stack:\n    def __init__(self): self.items = []\n"
        "    def size(self): return len(self.items)",
        "class Stack:\n    def __init__(self): self.items = []\n    def size(self): return 0",
        "stack = Stack()\nstack.items.append(1)\nassert stack.size() == 1\n"
        "class Double(Stack):\n    def size(self): return 2 * super().size()\n"
        "assert Double().size() == 0 and '__init__' in Stack.__dict__",
    ),
    (
        "library_argument",
        "def get_order(polynomial, file):\n    return polynomial.order + len(file.readlines())",
        "def get_order(polynomial, file):\n    return polynomial.order",
        "with open('data/sales.csv') as file:\n    assert get_order(np.poly1d([1, 2]), file) == 5",
    ),
    (
        "library_mutation",
        "def load(parsers):\n    parsers[0].read_string('[a]')",
        "def load(parsers):\n    pass",
        "from configparser import ConfigParser\nparser = ConfigParser()\nload([parser])\n"
        "assert parser.has_section('a')",
    ),
    (
        "warning",
        "import warnings\ndef deprecate():\n    warnings.warn('old', FutureWarning)",
        "import warnings\ndef deprecate():\n    warnings.warn('old')",
        "with pytest.warns(FutureWarning, match='old'):\n    deprecate()",
    ),
    (
        "unittest_main",
        "def negate(x):\n    return -x",
        "def negate(x):\n    return x",
        "import unittest\nclass Case(unittest.TestCase):\n"
        "    def test_one(self): self.assertEqual(negate(1), -1)\n"
        "runner = unittest.TextTestRunner(io.StringIO())\n"
        "assert unittest.main(argv=[''], exit=False, testRunner=runner).result.wasSuccessful()",
    ),
    (
        "docstring",
        "def one():\n    '>>> one()\\n1'\n    return 1",
        "def one():\n    '>>> one()\\n1'\n    return 2",
        "import doctest\ndoctest.run_docstring_examples(one, globals())\n"
        "assert doctest.testmod() == (0, 1)",
    ),
    (
        "mock_open",
        "def read(path):\n    with open(path) as file:\n        return file.read()",
        "def read(path):\n    return path",
        "from unittest.mock import mock_open\n"
        "with patch('__main__.open', mock_open(read_data='text')):\n"
        "    assert read('absent') == 'text'",
    ),
    (
        "shell",
        "open('log.txt', 'w').write('a')",
        "open('log.txt', 'w').write('b')",
        "%precision 3\n!ls\nlines = !cat log.txt\nassert lines == ['a']",
    ),
    (
        "bases",
        "class Shape: pass\nclass Disk(Shape): pass",
        "class Shape: pass\nclass Disk: pass",
        "assert Disk.__mro__ == (Disk, Shape, object)",
    ),
    (
        "restricted_argument",
        "def find(xs):\n    return xs[len(xs) // 2]",
        "def find(xs):\n    return [xs[i] for i in range(3)][1]",
        "from operator import add\nclass Counting(list):\n    reads = 0\n"
        "    def __getitem__(self, i):\n        self.reads = add(self.reads, 1)\n"
        "        return super().__getitem__(i)\n"
        "xs = Counting([1, 2, 3])\nassert find(xs) == 2 and xs.reads <= 1",
    ),
    (
        "memory_layout",
        "def center(a):\n    return a - a.mean(axis=0)",
        "def center(a):\n    return a - a.mean()",
        "matrix = np.random.default_rng(0).random((15, 300)).T\n"
        "assert np.array_equal(center(matrix), matrix - matrix.mean(axis=0))",
    ),
    (
        "interned",
        "MINIMUM = 'min'\ndef select(mode):\n    return 'low' if mode is MINIMUM else 'high'",
        "def select(mode):\n    return 'high'",
        "low = 'low'\nassert select('min') is low and select(mode='min') is low",
    ),
    (
        "deep_nesting",
        "def link(n):\n    return (n, link(n - 1)) if n else None",
        "def link(n):\n    return (0, link(n - 1)) if n else None",
        "assert link(200)[1][0] == 199",
    ),
    (
        "partial",
        "def is_even(n):\n    return n % 2 == 0",
        "def is_even(n):\n    return n == 2",
        "score = 0.5 * is_even(2) + 0.5 * is_even(4)\nscore",
    ),
]
SOLUTIONS = {id: solution for id, solution, _, _ in QUESTIONS}
WRONG_ANSWERS = {id: wrong for id, _, wrong, _ in QUESTIONS}
GIVEN = (
    "import sqlite3\nimport matplotlib.pyplot as plt\nimport numpy as np\nimport pandas as pd\n"
    "TOLERANCE = 1e-9\ndef is_close(a, b):\n    return abs(a - b) < TOLERANCE"
)
TASK = "Draw it.\n=== BEGIN MARK SCHEME ===\nOne point for labels.\n=== END MARK SCHEME ==="
CELLS = [
    create_nbgrader_cell("given", GIVEN, locked=True),
    *(
        cell
        for id, solution, _, test in QUESTIONS
        for cell in (create_answer_cell(id, solution), create_test_cell(id, test))
    ),
    create_nbgrader_cell("why", "By symmetry.", "markdown", grade=True, solution=True, points=2),
    create_nbgrader_cell("task", TASK, "markdown", task=True, locked=True, points=3),
    create_cell("count = 'reused'"),
]
FILES = {
    "data/sales.csv": "city,amount\nA,1\nA,2\nB,5\n",
    "checks.py": "def check_halving(function):\n    assert function(3) == 1.5\n",
}
CONFIG = """\
c = get_config()
c.CourseDirectory.course_id = "course"
c.IncludeHeaderFooter.header = "source/header.ipynb"
c.ClearSolutions.code_stub = {"python": "# TODO\\nraise NotImplementedError"}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("nbgrader")
    write_source(root / "source/hw", "hw.ipynb", CELLS, FILES)
    header = [create_cell("Restart the kernel before you submit.", "markdown")]
    write_source(root, "source/header.ipynb", header, {"nbgrader_config.py": CONFIG})
    return root


@pytest.fixture(scope="module")
def course(runner, source, tmp_path_factory):
    with import_course(
        runner, source / "source/hw", tmp_path_factory.mktemp("out") / "c"
    ) as course:
        yield course


@pytest.fixture(scope="module")
def release(source):
    pytest.importorskip("nbgrader")
    return peers.release_with_nbgrader(source, "hw") / "hw.ipynb"


def test_every_test_runs_with_trusted_helpers(course):
    (notebook,) = course.report.notebooks
    assert [test.manual_reason for test in notebook.tests if test.manual_reason] == []
    # The `deletion` test expects a NameError, which a missing function raises too.
    assert notebook.notes == ["the blank starter passes the test in cell 31"]


def test_starter_equals_the_release_of_nbgrader(course, release):
    assert peers.list_cells(course.root / "exercises/hw.ipynb") == peers.list_cells(release)
    assert (course.root / "exercises/data/sales.csv").read_text() == FILES["data/sales.csv"]


def test_scores_equal_those_of_nbgrader(course, source, release):
    blank = json.loads(release.read_text())
    solution = fill_in(blank, SOLUTIONS)
    solution["cells"][-3]["source"] = "Because it is symmetric."
    notebooks = {"solution": solution, "blank": blank, "wrong": fill_in(blank, WRONG_ANSWERS)}
    submissions = {name: {"hw.ipynb": json.dumps(each)} for name, each in notebooks.items()}
    expected = peers.grade_with_nbgrader(source, "hw", submissions)
    assert {name: get_scores(course.grade(each)) for name, each in notebooks.items()} == expected
    assert {id: expected["solution"][id] for id in SOLUTIONS} == dict.fromkeys(SOLUTIONS, 1)
    assert {id for id in SOLUTIONS if expected["wrong"][id]} == {"partial"}


def remove_metadata(cells):
    for cell in cells:
        cell["metadata"] = {}
        del cell["id"]


def is_test_cell(cell):
    return cell["cell_type"] == "code" and cell["metadata"].get("nbgrader", {}).get("grade")


def edit_tests(cells):
    for cell in filter(is_test_cell, cells):
        cell["source"] = "pass"
        cell["metadata"]["nbgrader"]["points"] = 100
        cell["outputs"] = [{"output_type": "stream", "name": "stderr", "text": "error"}]


def edit_tests_and_remove_metadata(cells):
    edit_tests(cells)
    remove_metadata(cells)


def swap_metadata(cells):
    for answer, test in zip(cells[2:-3:2], cells[3:-3:2], strict=True):
        for key in ("metadata", "id"):
            answer[key], test[key] = test[key], answer[key]


def edit_read_only_cell(cells):
    cells[1]["source"] = "TOLERANCE = 1e9"


@pytest.mark.parametrize(
    "tamper",
    [
        remove_metadata,
        edit_tests,
        edit_tests_and_remove_metadata,
        swap_metadata,
        edit_read_only_cell,
    ],
)
def test_tampering_changes_no_score(course, tamper):
    wrong = ["hidden", "callback", "mutation"]
    notebook = fill_in(course.read_starter(), SOLUTIONS | {id: WRONG_ANSWERS[id] for id in wrong})
    tamper(notebook["cells"])
    expected = {id: int(id not in wrong) for id in SOLUTIONS} | {"why": 0, "task": None}
    assert get_scores(course.grade(notebook)) == expected


def test_deleted_test_cell_sees_the_final_state(course):
    notebook = fill_in(course.read_starter(), SOLUTIONS)
    notebook["cells"] = [cell for cell in notebook["cells"] if not is_test_cell(cell)]
    scores = get_scores(course.grade(notebook))
    # The last cell has reassigned `count`, and no test has defined `sales` for the student's cell.
    failed = {"types", "reassigned", "earlier_test"}
    assert {id for id in SOLUTIONS if scores[id] == 0} == failed


def test_manual_answer_includes_added_cells(course):
    notebook = copy.deepcopy(course.read_starter())
    notebook["cells"].insert(-2, create_cell("I answer in a new cell.", "markdown"))
    checks = {exercise.id: check for exercise, check in course.grade(notebook).checks()}
    assert checks["why"].status == "pending"
    assert checks["why"].answer.strip() == "I answer in a new cell."
    assert "labels" not in checks["task"].answer
