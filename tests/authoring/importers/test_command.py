import json

import pytest
from support import peers
from support.imports import (
    create_answer_cell,
    create_cell,
    create_nbgrader_cell,
    create_otter_question,
    create_otter_test,
    create_test_cell,
    fill_in,
    get_scores,
    import_course,
    write_source,
)
from support.submissions import run_grader

from grader.authoring.importers.pipeline import import_assignment, summarize_import
from grader.course.course import Course
from grader.errors import GraderError
from grader.rubric.imported.output import is_expected_output

SQUARE = "def square(x):\n    ### BEGIN SOLUTION\n    return x**2\n    ### END SOLUTION"
WEAK_CELLS = [create_answer_cell("q", SQUARE), create_test_cell("q", "assert square(2) == 4")]
ADDED_CHECK = """
@q.check(points=0)
def odd_number(student):
    'squares 3'
    assert student.call("square", 3) == 9
"""
AUTOTEST_TEMPLATES = """\
python3:
  setup: from hashlib import sha1
  hash: 'sha1({{snippet}}.encode() + b"{{salt}}").hexdigest()'
  dispatch: type({{snippet}})
  normalize: str({{snippet}})
  check: 'assert {{snippet}} == "{{value}}", "{{message}}"'
  success: print("ok")
  templates:
    default: [{test: "{{snippet}}", fail: "{{snippet}} is wrong"}]
    list: [{test: "len({{snippet}})", fail: "wrong length"}]
"""


def test_course_import_then_verify_names_the_surviving_mutant(tmp_path):
    source, root = tmp_path / "old", tmp_path / "new"
    write_source(source / "source/1 intro", "a.ipynb", WEAK_CELLS, {"data.txt": "one"})
    write_source(source / "source/ps2", "a.ipynb", WEAK_CELLS, {"data.txt": "two"})
    other = [create_answer_cell("q", "square = 3"), create_test_cell("q", "assert square == 3")]
    write_source(source / "source/ps2", "b.ipynb", [create_cell("# Other", "markdown"), *other])
    imported = run_grader("import", source, "--course", root)
    assert imported.returncode == 0, imported.stderr
    assignments = Course(root).assignments
    assert {name: each.data_files for name, each in assignments.items()} == {
        "assignment_1_intro": {"data.txt": b"one"},
        "ps2": {"data.txt": b"two"},
    }
    graded = run_grader("grade", source / "source/ps2", "-a", "ps2", "--format", "json", cwd=root)
    exercises = json.loads(graded.stdout)["exercises"]
    assert [(e["id"], e["file"], e["score"]) for e in exercises] == [
        ("q", "a.ipynb", 1),
        ("b.q", "b.ipynb", 1),
    ]
    starter = (root / "exercises/ps2/a.ipynb").read_bytes()
    assert run_grader("starters", cwd=root).returncode == 0
    assert (root / "exercises/ps2/a.ipynb").read_bytes() == starter
    verified = run_grader("verify", "-a", "ps2", cwd=root)
    assert verified.returncode == 1, verified.stderr
    assert "solution: earns all 2 automatic points" in verified.stdout
    assert "starter: is up to date and earns nothing" in verified.stdout
    assert "x * 2" in verified.stdout
    assert "differs from the solution in `square(" in " ".join(verified.stdout.split())
    with (root / "rubrics/ps2/a.py").open("a") as rubric:
        rubric.write(ADDED_CHECK)
    verified = run_grader("verify", "-a", "ps2", cwd=root)
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_test_that_cannot_run_is_listed_and_marked_by_hand(runner, tmp_path):
    cells = [
        *WEAK_CELLS,
        create_test_cell("shell", "!ls", 2),
        create_test_cell("process", "import subprocess\nsubprocess.run(['true'])", 3),
        create_test_cell("library", "import a_library_that_is_missing", 4),
        create_test_cell(
            "stale", "### BEGIN HIDDEN TESTS\nassert square(77) == 1\n### END HIDDEN TESTS"
        ),
        create_test_cell("view", "import numpy\nassert not numpy.shares_memory([1], [2])"),
        create_test_cell("empty", "# Nothing is tested."),
    ]
    source = write_source(tmp_path / "source", "hw.ipynb", cells)
    with import_course(runner, source, tmp_path / "course") as course:
        (section,) = summarize_import(course.report)
        solution = get_scores(course.grade_path(source))
        blank = get_scores(course.grade(course.read_starter()))
    manual = ["shell", "process", "library", "stale", "view"]
    assert solution == {"q": 1, "empty": 1} | dict.fromkeys(manual)
    assert blank == {"q": 0, "empty": 1} | dict.fromkeys(manual, 0)
    reasons = [
        "only shell commands",
        "subprocess.Popen",
        "a_library_that_is_missing",
        "does not pass",
    ]
    reasons.append("a view from a copy")
    for number, (warning, reason) in enumerate(zip(section.warnings, reasons, strict=False), 3):
        assert warning.startswith(f"cell {number} ({manual[number - 3]}) cannot run")
        assert reason in warning
    assert section.warnings[5:] == ["the blank starter passes the test in cell 8"]
    assert "77" not in (course.root / "rubrics/hw/hw.py").read_text()


def test_test_falls_back_to_the_workers_helpers_and_random_state(runner, tmp_path):
    cells = [
        create_cell("import random\nfrom shapes import Box"),
        create_answer_cell("box", "def grow(box):\n    box.size += 1"),
        create_test_cell("box", "box = Box()\ngrow(box)\nassert box.size == 1"),
        create_answer_cell("draw", "def draw():\n    return random.randrange(100)"),
        create_test_cell("draw", "random.seed(1)\nrandom.randrange(100)\nassert draw() == 72"),
    ]
    source = write_source(
        tmp_path / "source", "hw.ipynb", cells, {"shapes.py": "class Box: size = 0"}
    )
    with import_course(runner, source, tmp_path / "course") as course:
        assert get_scores(course.grade_path(source)) == {"box": 1, "draw": 1}
    random_note, helper_note = course.report.notebooks[0].notes
    assert "random numbers" in random_note
    assert "worker's copy of shapes" in helper_note


def test_autotest_directives_expand_as_in_nbgrader(runner, tmp_path):
    pytest.importorskip("nbgrader")
    test = "### AUTOTEST square(3); [square(1)]\n### HASHED AUTOTEST square(4)"
    cells = [WEAK_CELLS[0], create_test_cell("q", test)]
    source = write_source(tmp_path / "old/source/hw", "hw.ipynb", cells)
    (tmp_path / "old/autotests.yml").write_text(AUTOTEST_TEMPLATES)
    (tmp_path / "old/nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'course'")
    release = peers.release_with_nbgrader(tmp_path / "old", "hw") / "hw.ipynb"
    with import_course(runner, source, tmp_path / "course") as course:
        assert peers.list_cells(course.root / "exercises/hw.ipynb") == peers.list_cells(release)
        for answer, score in ((SQUARE, 1), ("def square(x):\n    return 3 * x", 0)):
            assert course.grade(fill_in(course.read_starter(), {"q": answer})).score == score


def test_otter_test_without_saved_output_uses_the_solutions(runner, tmp_path):
    cells = create_otter_question("name: q", create_cell("x = 2 # SOLUTION"), create_cell("x + 1"))
    assignment = import_assignment(
        runner, write_source(tmp_path, "hw.ipynb", cells), tmp_path / "c", "hw"
    )
    (test,) = assignment.notebooks[0].tests
    assert (test.expected_output, test.manual_reason) == ("3", "")


def test_existing_assignment_is_replaced_only_with_force(runner, tmp_path):
    answer = create_nbgrader_cell("why", "So.", "markdown", grade=True, solution=True, points=2)
    source = write_source(tmp_path / "source", "hw.ipynb", [answer], {"unrelated.txt": "private"})
    root, settings = tmp_path / "course", tmp_path / "course/rubrics/course.toml"
    import_assignment(runner, source, root, "hw")
    settings.write_text(
        "# A comment.\n" + settings.read_text().replace('title = "hw"', 'title = "Mine"')
    )
    with pytest.raises(GraderError, match="--force"):
        import_assignment(runner, source, root, "hw")
    answer["metadata"]["nbgrader"]["points"] = 5
    import_assignment(runner, write_source(source.parent, "hw.ipynb", [answer]), root, "hw", True)
    assignment = Course(root).get_assignment("hw")
    assert (assignment.settings.title, assignment.exercises[0].points) == ("Mine", 5)
    assert settings.read_text().startswith("# A comment.")
    assert not list(root.rglob("unrelated.txt"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([create_cell("x = 1")], "neither nbgrader metadata nor Otter"),
        (
            [create_cell("```\nBEGIN ASSIGNMENT\n```", "markdown"), create_cell("# TEST\n1")],
            "cell 2: a test must follow",
        ),
        ([create_answer_cell("q", "### BEGIN SOLUTION\nx = 1")], "cell 1: 'BEGIN SOLUTION' has no"),
        ([create_test_cell("q", "# BEGIN HIDEN TESTS\n1\n# END HIDDEN TESTS")], "has no 'BEGIN HI"),
        ([create_test_cell("q", "pass", points="many")], "points must be .* got 'many'"),
        ([create_cell("# BEGIN QUESTION\nname: q", "raw")], "question block has no END"),
        (create_otter_question("name: [", create_cell("")), "cell 1: invalid YAML"),
        (
            create_otter_question(
                "name: q\npoints: [1, 2]", create_cell(""), create_otter_test("1")
            ),
            r"1 tests, but points has \[1, 2\]",
        ),
    ],
)
def test_invalid_source_is_an_error_and_writes_nothing(runner, cells, message, tmp_path):
    with pytest.raises(GraderError, match=message):
        import_assignment(runner, write_source(tmp_path, "hw.ipynb", cells), tmp_path / "c", "hw")
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("expected", "actual", "is_equal"),
    [
        ("True", "np.True_\n", True),
        ("np.float64(0.5)", "0.5\n", True),
        ("[1,\n 2]", "[1, 2]\n", True),
        ("{'a', 'b'}", "{'b', 'a'}\n", True),
        ("[1, 2]", "[2, 1]\n", False),
        ("[1, 2]", "[1.0, 2.0]\n", False),
        ("True", "debug\nTrue\n", False),
        ("", "False\n", False),
        ("0.17000000000000001", "np.float64(0.17)\n", True),
        ("0.50", "0.5\n", False),
        ("0.17", "0.18\n", False),
    ],
)
def test_output_comparison_ignores_only_formatting(expected, actual, is_equal):
    assert is_expected_output(expected, actual) == is_equal
