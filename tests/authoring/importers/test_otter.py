"""Otter Assign notebooks, compared with Otter itself."""

import json

import pytest
from support import peers
from support.imports import (
    create_cell,
    create_otter_block,
    create_otter_question,
    create_otter_test,
    get_scores,
    import_course,
    write_source,
)

CONFIG = """\
# ASSIGNMENT CONFIG
name: hw
files: [data.txt]
autograder_files: [secret.txt]
show_question_points: true
check_all_cell: true
export_cell: {pdf: false, instructions: Upload the zip.}
seed: {variable: rng_seed, autograder_value: 42, student_value: 7}"""
MEAN = """\
def mean(xs):
    # BEGIN SOLUTION NO PROMPT
    total = sum(xs)
    # END SOLUTION
    ''' # BEGIN PROMPT
    total = ...
    '''; # END PROMPT
    print(end='') # IGNORE
    return total / len(xs) # SOLUTION"""
READ = """\
# BEGIN SOLUTION
def read(path):
    return open(path).read()
x = read('data.txt')
# END SOLUTION"""
WEIGHTED_TEST = '''\
""" # BEGIN TEST CONFIG
points: 2
success_message: Well done.
failure_message: Divide by the length.
""" # END TEST CONFIG
xs = [1, 2, 6]
mean(xs)'''
DOCTEST_CELLS = [
    create_cell(CONFIG, "raw"),
    create_cell("## Ignore ##\nnote = 'for staff'"),
    create_cell("import numpy as np\nnp.set_printoptions(precision=2)\nrng_seed = 42"),
    *create_otter_question(
        "name: q1\npoints: 3",
        create_cell(MEAN),
        create_otter_test(WEIGHTED_TEST, "3.0"),
        create_otter_test("np.array([mean([2]) / 3])", "array([0.67])"),
        create_otter_test("# HIDDEN\nmean([31337, 1])", "15669.0"),
    ),
    *create_otter_question(
        "name: q2\nall_or_nothing: true",
        create_cell("x, y = 1, 2 # SOLUTION"),
        create_otter_test("x", "1"),
        create_otter_test("y", "2"),
    ),
    *create_otter_question(
        "name: q3\npoints: [1, 0.5]\ncheck_cell: false",
        create_cell("x = int(np.random.default_rng(rng_seed).integers(1000)) # SOLUTION"),
        create_otter_test("assert isinstance(x, int)"),
        create_otter_test("# HIDDEN\nx", "89"),
    ),
    *create_otter_question(
        "name: q4",
        create_cell(READ),
        create_otter_test(
            "# HIDDEN\nx == read('secret.txt')[:3] == open('secret.txt').read(3)", "True"
        ),
    ),
    *create_otter_question("name: q5\nmanual: true\npoints: 4", create_cell("Secret.", "markdown")),
    create_cell("```otter\n# BEGIN QUESTION\nname: q6\nmanual: true\n```\n\nPlot it.", "markdown"),
    *create_otter_block("PROMPT", create_cell("Describe the plot.", "markdown")),
    *create_otter_block("SOLUTION", create_cell("It rises.", "markdown")),
    create_cell("# END QUESTION", "raw"),
]
FUNCTION_CELLS = [
    create_cell(
        "# ASSIGNMENT CONFIG\ntests: {ok_format: false}\ngenerate: {seed: 3, points_possible: 50}",
        "raw",
    ),
    create_cell("import numpy as np"),
    *create_otter_question(
        "name: q1\npoints: 2",
        create_cell("np.random.seed(3) # SEED\nx, y = np.random.randint(1000), 2 # SOLUTION"),
        create_otter_test("def test_x(np, x):\n    assert np.isclose(x, 874)\ntest_x(np, x)"),
        create_otter_test(
            "# HIDDEN\ndef test_y(env):\n    assert env['y'] == 2\ntest_y(globals())"
        ),
    ),
]
FILES = {"data.txt": "abc", "secret.txt": "abcdef"}


@pytest.fixture(scope="module")
def courses(runner, tmp_path_factory):
    directory = tmp_path_factory.mktemp("otter")
    doctest = write_source(directory / "doctest/source", "hw.ipynb", DOCTEST_CELLS, FILES)
    functions = write_source(directory / "functions/source", "hw.ipynb", FUNCTION_CELLS)
    with (
        import_course(runner, doctest, directory / "doctest/course") as first,
        import_course(runner, functions, directory / "functions/course") as second,
    ):
        yield {"doctest": first, "functions": second}


def replace_code(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.filterwarnings("ignore:::otter.*")
@pytest.mark.parametrize(
    ("name", "mutations", "mutant_scores"),
    [
        (
            "doctest",
            [("total / len(xs)", "total / 3"), ("x, y = 1, 2", "x, y = 1, 3"), ("1000", "100")],
            {"q1": 2, "q2": 0, "q3": 1, "q4": 1},
        ),
        ("functions", [("(1000), 2", "(1000), 3")], {"q1": 1}),
    ],
)
def test_starter_and_scores_equal_those_of_otter(courses, name, mutations, mutant_scores, tmp_path):
    pytest.importorskip("otter")
    course = courses[name]
    blank, solution = peers.release_with_otter(course.root.parent / "source/hw.ipynb", tmp_path)
    assert peers.list_cells(course.root / "exercises/hw.ipynb") == peers.list_cells(blank)
    mutant = replace_code(solution.read_text(), *mutations)
    for text in (solution.read_text(), blank.read_text(), mutant):
        expected = peers.grade_with_otter(tmp_path, "hw.ipynb", text)
        scores = get_scores(course.grade(json.loads(text)))
        assert {id: scores[id] for id in expected} == expected
    assert expected == mutant_scores


def test_scaled_total_is_reported(courses):
    (note,) = courses["functions"].report.notebooks[0].notes
    assert "`points_possible` is not applied" in note
    assert "not scaled to 50" in note


def test_source_notebook_earns_every_point(courses):
    course = courses["doctest"]
    result = course.grade_path(course.root.parent / "source/hw.ipynb")
    assert (result.score, result.pending, result.max_score) == (6.5, 4, 10.5)


def test_messages_of_the_test_configuration_are_shown(courses):
    course = courses["doctest"]
    text = (course.root / "reference/hw.ipynb").read_text()
    passed = course.grade(json.loads(text)).exercises[0].checks[0]
    assert (passed.status, passed.score, passed.message) == ("passed", 2, "Well done.")
    wrong = json.loads(replace_code(text, ("total / len(xs)", "total")))
    failed, _, hidden = course.grade(wrong).exercises[0].checks
    assert failed.message.endswith("`mean(xs)`\nExpected: 3.0\nGot: 9")
    assert failed.hint == "Divide by the length."
    assert (hidden.hidden, hidden.message) == (True, "A hidden test failed.")


def test_students_get_no_hidden_test_solution_or_staff_file(courses):
    root = courses["doctest"].root
    public = [*(root / "exercises").iterdir(), root / "rubrics/hw/hw.py"]
    text = "".join(path.read_text() for path in public)
    assert [word for word in ("31337", "Secret.", "sum(xs)", "abcdef") if word in text] == []


def test_blank_manual_answer_is_missing(courses):
    course = courses["doctest"]
    result = course.grade(course.read_starter())
    assert (result.status, result.score, result.pending) == ("unchanged", 0, 0)
    assert not [notice for notice in result.notices if "otter" in notice.message]
