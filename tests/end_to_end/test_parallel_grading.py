"""A result does not depend on the job count, the order or the command."""

import shutil

import msgspec
from support.submissions import F2, F3, get_failed_checks, grade_class, grade_json, write_notebook

from grader import reports
from grader.authoring.starters import render_solution_notebook
from grader.result import Result

# Each runs before the answers in the same cell, so that a failure costs points.
PREAMBLES = {
    "plot": """
import matplotlib.pyplot as plt
figure, axes = plt.subplots(figsize=(3, 2))
axes.plot([1, {number}], label="student {number}")
axes.set(title=r"$\\alpha_{number} C^T g$", xlabel="abcdefghijklm"[{number}:])
axes.legend()
plt.tight_layout()
plt.savefig("figure.png")
value = open("figure.png", "rb").read()
""",
    "autograd": """
import torch
x = torch.randn({number} + 1, requires_grad=True)
(x ** 2).sum().backward()
value = x.grad.tolist()
""",
    "pandas": """
import pandas as pd
value = pd.DataFrame({{"a": range({number} + 5)}}).sample(3).to_csv()
""",
    "scipy": """
import numpy as np, scipy.linalg
value = scipy.linalg.expm(np.random.default_rng().random((3, 3)) * {number}).tolist()
""",
    "sympy": """
import random, sympy
value = sympy.Matrix([[{number}, random.randrange(99)], [1, 1]]).nullspace(), random.random()
""",
}
# The digest reaches the result as a written answer, and the error as a notice.
REPORT = "import hashlib\nf2_text = hashlib.sha256(repr(value).encode()).hexdigest()\n"


def get_comparable_fields(result):
    return result.score, result.exercises, result.notices


def test_results_are_identical_at_one_job_four_jobs_and_through_grade(tmp_path):
    kinds = ["plot"] * 5 + list(PREAMBLES)
    for number, kind in enumerate(kinds):
        first_cell = PREAMBLES[kind].format(number=number) + REPORT + F2
        write_notebook(tmp_path / f"serial/s{number:02}.ipynb", first_cell, *F3, "1 / 0")
    all_preambles = "".join(f"{code}values.append(value)\n" for code in PREAMBLES.values())
    first_cell = f"values = []\n{all_preambles.format(number=3)}value = values\n{REPORT}{F2}"
    combined = write_notebook(tmp_path / "serial/t.ipynb", first_cell, *F3, "1 / 0")
    shutil.copytree(tmp_path / "serial", tmp_path / "parallel")

    serial = grade_class(tmp_path / "serial", "--only=F2,F3", "-j1")
    parallel = grade_class(tmp_path / "parallel", "--only=F2,F3", "-j4")
    single = msgspec.convert(grade_json(combined, "--only=F2,F3", "--seed=7"), Result)

    assert len(serial) == len(kinds) + 1
    for student, result in serial.items():
        assert get_failed_checks(result) == {}, student
        assert ["ZeroDivisionError" in notice.message for notice in result.notices] == [True]
        assert get_comparable_fields(parallel[student]) == get_comparable_fields(result), student
    assert get_comparable_fields(single) == get_comparable_fields(serial["t"])


def test_a_batch_that_records_the_handouts_figures_agrees_with_grade(runtime, grade, tmp_path):
    assignment = runtime.course.get_assignment("lab4")
    solution = render_solution_notebook(assignment)
    matrix = "C.reshape(h_out * w_out, height * width)"
    assert matrix in solution
    answers = [matrix, f"{matrix}.tolist()", f"2 * {matrix}", f"{matrix}[1:]", "None"]
    notebooks = [solution.replace(matrix, answer) for answer in answers]
    notebooks.append(assignment.starter_path.read_text("utf-8"))
    (directory := tmp_path / "class").mkdir()
    for number, notebook in enumerate(notebooks):
        (directory / f"s{number}.ipynb").write_text(notebook, "utf-8")

    results = grade_class(directory, "-alab4", "-j1")

    assert results["s0"].score == results["s1"].score > results["s2"].score
    assert results["s3"].notices  # the handout's figure cannot be drawn
    for student, result in results.items():
        single = grade(directory / f"{student}.ipynb", assignment="lab4", seed=7)
        expected = msgspec.json.decode(reports.render(single, "json"), type=Result)
        assert get_comparable_fields(result) == get_comparable_fields(expected)
