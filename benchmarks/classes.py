"""Generate classes of distinct, model-written notebooks, a third of them with a mistake."""

import json
import random
from pathlib import Path

from grader.authoring.starters import render_solution_notebook
from grader.course.course import Course

ROOT = Path(__file__).resolve().parents[1]

IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F"
F2_CELLS = (
    "x = np.array([1.0, 2, -1, 0, 3])\ny = np.array([4.0, -2])\n"
    "f2_C = np.array([[1.0, 1, 0, 0, 0], [0, 0, 1, 1, 0]])\nf2_CT = f2_C.T\nf2_C",
    "f2_lhs = (f2_C @ x) @ y\nf2_rhs = x @ (f2_CT @ y)\nprint(f2_lhs, f2_rhs)",
    "f2_CtC = f2_CT @ f2_C\nf2_rank = np.linalg.matrix_rank(f2_CtC)",
    "f2_null_vector = np.array([{a}, -{a}, {b}, -{b}, {c}])",
)
F3_CELLS = (
    "def make_valid_cc_matrix(n_in, k):\n"
    "    C = np.zeros((n_in - len(k) + 1, n_in))\n"
    "    for i in range(len(C)):\n"
    "        C[i, i:i + len(k)] = k\n"
    "    return C",
    "def check_adjoint(k, n_in=8):\n"
    "    C = make_valid_cc_matrix(n_in, k)\n"
    "    g = np.arange(1.0, len(C) + 1)\n"
    "    signal, weight = torch.tensor(g).view(1, 1, -1), torch.tensor(k).view(1, 1, -1)\n"
    "    return C, C.T @ g, F.conv_transpose1d(signal, weight).numpy().ravel()",
    "for k in ([{a}, -{b}], [{c}, {a}, {b}]):\n"
    "    C, manual, library = check_adjoint(np.array(k))\n"
    "    print(k, 'PASS' if np.allclose(manual, library, rtol=0, atol=1e-13) else 'FAIL')",
)
PLOT_CELLS = (
    "import matplotlib.pyplot as plt\nplt.imshow(make_valid_cc_matrix(8, [{a}, -{b}]))\nplt.show()",
    "signal = torch.randn(1, 1, 8, dtype=torch.float64, requires_grad=True)\n"
    "out = F.conv1d(signal, torch.tensor([[[{a}, {b}]]], dtype=torch.float64))\n"
    "out.backward(torch.ones_like(out))\nsignal.grad",
)
MISTAKES = (
    ("len(k)] = k", "len(k)] = k[::-1]"),
    ("rtol=0, ", ""),
    ("+ 1, n_in))", "+ 1, n_in), dtype=np.float32)"),
    ("f2_CT = f2_C.T", "f2_CT = np.linalg.pinv(f2_C)"),
    ("[0, 0, 1, 1, 0]", "[0, 1, 1, 0, 0]"),
    ("matrix_rank(f2_CtC)", "matrix_rank(f2_ctc)"),
)


def read_other_exercises() -> list[str]:
    """Return the solution's code cells for F1, F4 and F5."""
    cells = (ROOT / "reference/homework.py").read_text("utf-8").split("# %%")
    markers = ("f1_C =", "f4_kernel =", "f5_forward_size =")
    return [cell for cell in cells if any(name in cell for name in markers)]


def write_notebook(path: Path, cells: list[str], outputs: list[object] | None = None) -> Path:
    entries = [
        {"cell_type": "markdown", "source": source}
        if source.startswith("###")
        else {
            "cell_type": "code",
            "source": source,
            "execution_count": None,
            "outputs": outputs or [],
        }
        for source in cells
    ]
    document = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "cells": [{**e, "id": f"c{n}", "metadata": {}} for n, e in enumerate(entries)],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), "utf-8")
    return path


def has_mistake(number: int) -> bool:
    return number % 3 == 1


def build_student_cells(kind: str, number: int, allow_mistake: bool = True) -> list[str]:
    """Return one student's cells. `kind` is `f2f3`, `homework`, `plots` or `numpy`."""
    rng = random.Random(number)
    templates = [IMPORTS, *F2_CELLS, *F3_CELLS, *(PLOT_CELLS if kind == "plots" else ())]
    if kind == "numpy":
        templates = ["import numpy as np", *F2_CELLS]
    numbers = {name: round(rng.uniform(0.1, 1.5), 4) for name in "abc"}
    cells = [template.format(**numbers) for template in templates]
    if allow_mistake and has_mistake(number):
        right, wrong = rng.choice(MISTAKES)
        cells = [cell.replace(right, wrong) for cell in cells]
    cells.append(f"### f2_text\nBoth sides expand to the same sum, says student {number}.")
    if kind == "homework":
        cells += read_other_exercises()
        cells += [
            f"### {name}_text\nThe answer of student {number}." for name in ("f1", "f4", "f5")
        ]
    return cells


def write_class(directory: Path, kind: str, size: int) -> Path:
    for number in range(size):
        write_notebook(directory / f"student{number:04}.ipynb", build_student_cells(kind, number))
    return directory


def write_handouts(directory: Path, assignment: str, size: int, own_cell: str = "") -> Path:
    """Write distinct copies of a handout, filled in with its solution, and then `own_cell`."""
    handout = json.loads(render_solution_notebook(Course(ROOT).get_assignment(assignment)))
    first_code = next(cell for cell in handout["cells"] if cell["cell_type"] == "code")
    source = "".join(first_code["source"])
    if own_cell:
        handout["cells"].append({**first_code, "id": "own-cell", "source": own_cell})
    directory.mkdir(parents=True)
    for number in range(size):
        first_code["source"] = f"{source}\nstudent_number = {number}"
        (directory / f"student{number:04}.ipynb").write_text(json.dumps(handout), "utf-8")
    return directory
