"""Recording a handout's pyplot calls must give the result and outputs that real figures give."""

import msgspec
import pytest
from support.courses import write_course
from support.submissions import write_notebook

from grader.grading.assignment_grader import AssignmentGrader
from grader.grading.runtime import GradingRuntime
from grader.submission.reader import read_submission

IMPORTS = "import matplotlib.pyplot as plt\nimport numpy as np"
ANSWER = "def square(x):\n    return x**2"
ILLUSTRATION = """grid = np.linspace(0, 1, 5)
fig, (left, right) = plt.subplots(1, 2)
left.plot(grid, square(grid), "o-", label="square")
right.spines["top"].set_visible(False)
plt.colorbar(right.imshow(np.outer(grid, square(grid))))
plt.show()
print("between the figures")
plt.subplot(2, 1, 1)
plt.title("the second figure")
total = float(np.sum(square(grid)));"""
SAVED_FIGURE = 'plt.plot([1, 2])\nplt.savefig("given.png")'
READS_LIMITS = "plt.plot([1, 2])\nlow, high = plt.xlim()"
FAILS_TO_DRAW = "plt.plot([1, 2], [1, 2, 3])\nafter_error = 1"
GIVEN_CELLS = [ILLUSTRATION, SAVED_FIGURE, READS_LIMITS, FAILS_TO_DRAW]
RUBRIC = """
@e.check(points=1)
def squares(student):
    "Squares."
    assert_entries(student.call("square", np.arange(3.0)), [0, 1, 4])
    assert student.value("total") > 0
"""
FIGURE_RUBRIC = """
@e.check(points=1)
def draws(student):
    "Draws."
    assert student.figures()[0].axes[0].lines[0].label == "square"
"""


@pytest.fixture(scope="module")
def open_graders(tmp_path_factory):
    """Return a function that creates a grader with real figures, and a prepared one."""
    runtimes = []

    def create_graders(rubric):
        answer = ANSWER.replace("    r", "    # BEGIN SOLUTION\n    r") + "\n    # END SOLUTION"
        solution = "".join(f"# %%\n{cell}\n" for cell in (IMPORTS, answer, *GIVEN_CELLS))
        root = tmp_path_factory.mktemp("course")
        course = write_course(root, solution, ["square", "total"], rubric)
        runtimes.append(GradingRuntime(course))
        assignment = course.get_assignment("week")
        real, prepared = (AssignmentGrader(runtimes[-1], assignment, (), 1, True) for _ in "ab")
        preparation = prepared.prepare_illustrations()
        prepared.apply_preparation(preparation)
        return real, prepared, preparation.illustration_digests

    yield create_graders
    for runtime in runtimes:
        runtime.launcher.close()


@pytest.fixture(scope="module")
def graders(open_graders):
    return open_graders(RUBRIC)


def grade_both_ways(graders, path, *cells):
    """Assert that both graders agree. Return the result, and whether a cell was only recorded."""
    submission = read_submission(write_notebook(path, *cells), graders[0].assignment.limits)
    real, prepared = (grader.grade(submission) for grader in graders[:2])
    assert msgspec.to_builtins(prepared.result) == msgspec.to_builtins(real.result)
    assert prepared.outputs == real.outputs
    return real.result, any(step.drawing_digest for step in prepared.step_results[path.name])


def test_only_a_cell_that_needs_no_real_figure_is_an_illustration(graders):
    assert list(graders[2]) == [ILLUSTRATION]


@pytest.mark.parametrize(
    "answer", [ANSWER, "def square(x):\n    return np.where(x, np.exp(2 * np.log(x + 1e-300)), 0)"]
)
def test_a_right_answer_builds_no_figure_for_an_illustration(graders, tmp_path, answer):
    result, is_recorded = grade_both_ways(
        graders,
        tmp_path / "a.ipynb",
        IMPORTS,
        answer,
        f"# A remark.\n{ILLUSTRATION}\n",
        *GIVEN_CELLS[1:],
    )
    assert result.score == 1 and is_recorded


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def square(x):\n    return x[1:] ** 2", ""),
        ("def square(x):\n    return x**3", ""),
        ("def square(x):\n    plt.plot([1], [1, 2])\n    return x**2", ""),
        ("def square(x):\n    plt.savefig('f.png')\n    return x**2", "open('f.png').close()"),
        ("from matplotlib.pyplot import figure\ndef square(x):\n  figure()\n  return x**2", ""),
        ("plt.show = None", ""),
        ("plt.rcParams['lines.linewidth'] = 3", ""),
        ("import warnings\nwarnings.simplefilter('error')", ""),
        ("np.seterr(all='raise');", ""),
        ("plt.ioff();", "print(plt.get_fignums())"),
        ("plt.switch_backend('agg')", "print(plt.get_fignums())"),
        ("%config InlineBackend.close_figures = False", "print(plt.get_fignums())"),
        ("", "print(left.get_xlim())"),
        ("", "fig.savefig('own.png')\nopen('own.png').close()"),
        ("", "print(isinstance(left, plt.Axes), left == right)"),
        ("", "fig"),
        ("", "def square(x):\n    return x**2 * len(left.lines)"),
    ],
)
def test_any_other_use_of_the_figure_builds_it(graders, tmp_path, before, after):
    for grader in graders[:2]:
        grader._illustrations._excess_failure_counts.clear()
    cells = IMPORTS, ANSWER, before, ILLUSTRATION, after
    assert not grade_both_ways(graders, tmp_path / "a.ipynb", *cells)[1]


def test_a_check_that_reads_the_figures_gets_real_ones(open_graders, tmp_path):
    graders = open_graders(FIGURE_RUBRIC)
    assert ILLUSTRATION in graders[2]
    result, is_recorded = grade_both_ways(
        graders, tmp_path / "a.ipynb", IMPORTS, ANSWER, ILLUSTRATION
    )
    assert result.score == 1 and not is_recorded
