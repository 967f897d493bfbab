"""nbconvert's real kernel is the oracle for what the worker does with a notebook."""

import json
import re

import nbformat
import pytest
from msgspec.structs import replace
from nbconvert.preprocessors import ExecutePreprocessor
from support.submissions import build_notebook, write_notebook

from grader.grading.runtime import GradingRuntime
from grader.submission.reader import read_submission

CELLS = [
    "x = 2\nx + 1",
    "x + 5;",
    "_",
    "print('a', end=''); print('b')\nimport sys; print('é', file=sys.stderr)",
    "%%time\ny = 3\ny",
    "z = %time y + 1\nz",
    "%%capture caught\nprint('hidden')",
    "caught.stdout",
    "%%writefile note.txt\nhello",
    "lines = !cat note.txt\nlines",
    "!echo {x}",
    "%env COURSE=adjoint",
    "%store x\ndel x\n%store -r x\n%store -d x\nx",
    "%precision 3\n1 / 3",
    "from IPython.display import *\ndisplay(Markdown('**a**'), Math('x^2'), HTML('<b>c</b>'))",
    "print('gone')\nclear_output()\nprint('kept')",
    "handle = display('old', display_id=True)\nhandle.update('new')",
    "import asyncio\nasync def later():\n    await asyncio.sleep(0)\n    return 7\nawait later()",
    "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nprint('after')",
    "%matplotlib inline\nplt.imshow([[1, 2]]);",
    "import numpy as np\nnp.eye(2)",
    "print('before')\nw = 1\n1 / 0\nw = 2",
    "w",
    "undefined_name",
    "def broken(:",
    "  indented = 1\n  indented",
    "assert w == 2, 'message'",
    "class A:\n    def _repr_html_(self): return '<i>a</i>'\n    __repr__ = lambda _: 'A'\nA()",
    "from __future__ import annotations\ndef f(a: Nothing): return a\nf(1)",
    "import pickle\ntype(pickle.loads(pickle.dumps(A()))).__name__, __name__",
    "import inspect\ninspect.getsource(f)",
    "for n in range(2):\n    n",
]


def normalize_outputs(outputs):
    normalized = []
    for output in outputs:
        if output["output_type"] == "stream":
            text = re.sub(r"[\d.e+]+ [nμm]?s", "T", output["text"]).replace("\r\n", "\n")
            previous_text = (
                normalized.pop()[1] if normalized and normalized[-1][0] == output["name"] else ""
            )
            normalized.append((output["name"], previous_text + text))
        elif output["output_type"] == "error":
            normalized.append(
                ("error", output["ename"], re.sub(r" \(\S+, line.*", "", output["evalue"]))
            )
        else:
            data = {k: v.strip() if "image" in k else v for k, v in output["data"].items()}
            normalized.append((output["output_type"], data))
    return normalized


@pytest.fixture(scope="module")
def kernel_outputs(tmp_path_factory):
    document = nbformat.from_dict(build_notebook(*CELLS))
    resources = {"metadata": {"path": tmp_path_factory.mktemp("kernel")}}
    ExecutePreprocessor(allow_errors=True, kernel_name="python3").preprocess(document, resources)
    return [normalize_outputs(cell.outputs) for cell in document.cells]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_outputs_match_a_real_kernel(kernel_outputs, runtime, tmp_path, monkeypatch, start):
    monkeypatch.setenv("GRADER_START_METHOD", start)
    submission = read_submission(
        write_notebook(tmp_path / "a.ipynb", *CELLS), runtime.course.limits
    )
    with GradingRuntime(runtime.course) as fresh_runtime:
        session = fresh_runtime.create_session(
            submission, submission.programs["a.ipynb"], [], {}, keep_outputs=True
        )
        session.job = replace(session.job, render_figures=True)
        session.start()
        session.close()
    for cell, step_result, expected in zip(
        CELLS, session.step_results, kernel_outputs, strict=True
    ):
        assert normalize_outputs(json.loads(step_result.outputs or "[]")) == expected, cell
