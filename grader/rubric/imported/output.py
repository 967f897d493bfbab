"""Judge a test by what it displayed: an Otter test by its text, an nbgrader test by its number."""

import ast
import doctest
import numbers
import re
from typing import Any

import numpy as np

from grader.rubric.forwarding import get_link
from grader.submission.static_analysis import PARSE_ERRORS, STUDENT_CODE

NUMPY_SCALAR = re.compile(r"np\.(?:(True|False)_|(?:u?int\d+|float\d+|str_)\(([^()]*)\))")
FLOAT = re.compile(r"-?\d+\.\d{15,}\n|-?\d+\.\d*[1-9]\n")
MAX_LITERAL_LENGTH = 100_000


def is_expected_output(expected: str, actual: str) -> bool:
    """Apply doctest's rule, ignoring how NumPy prints numbers and how IPython wraps literals."""
    expected, actual = (
        NUMPY_SCALAR.sub(lambda match: match[1] or match[2], text).rstrip("\n") + "\n"
        for text in (expected, actual)
    )
    if doctest.OutputChecker().check_output(expected, actual, 0):
        return True
    if not re.search(r",|\d\.\d", expected) or len(actual) > MAX_LITERAL_LENGTH:
        return False
    try:
        return _normalize_literal(expected) == _normalize_literal(actual)
    except PARSE_ERRORS:
        return False


def _normalize_literal(text: str) -> str:
    """Return `text` on one line, with the items of sets sorted."""
    tree = ast.parse(text, STUDENT_CODE, "eval")
    is_container = isinstance(tree.body, (ast.List, ast.Dict, ast.Set, ast.Call)) or text[0] == "("
    if not is_container and not FLOAT.fullmatch(text):
        raise ValueError(f"{text!r} is not the representation of a container or a float")
    for node in ast.walk(tree):
        if isinstance(node, ast.Set):
            node.elts.sort(key=ast.unparse)
    return ast.unparse(tree)


def compute_credit(displayed: Any, points: float) -> float:
    """Apply nbgrader's rule: a test cell that ends in a number from 0 to `points` earns that."""
    is_number = isinstance(displayed, numbers.Real) and not isinstance(displayed, (bool, np.bool_))
    if not is_number or not points or get_link(displayed):
        return 1.0
    if 0 <= displayed <= points:
        return float(displayed) / points
    return 0.0 if displayed != displayed else 1.0
