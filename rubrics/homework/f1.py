import numpy as np

from grader.rubric import (
    TOLERANCE,
    Exercise,
    Work,
    as_array,
    assert_equal,
    assert_rank,
    assert_within,
    norm,
    rank,
    rescaled,
)

f1 = Exercise(
    "F1",
    "Transpose, shape and inverse",
    points=10,
    names=["f1_C", "f1_CtC", "f1_rank", "f1_has_inverse"],
)


@f1.check(points=1, hint="Orthonormal columns are the one case to avoid.")
def example(student: Work) -> None:
    """C is a nonzero matrix whose C^T C is not the identity"""
    C = student.matrix("f1_C")
    assert C.any(), "`f1_C` is all zeros, and a nonzero matrix is asked for."
    rows, columns = C.shape
    # Otherwise C^T C is singular or large, so far from I, and may be too big to compute.
    if rows >= columns and np.abs(C).max() < 2:
        distance = norm(C.T @ C - np.eye(columns))
        assert distance > 1e-9, "C^T C is the identity for this `f1_C`, so it is no example."


@f1.check(points=2, needs=[example], hint="Entry (i, j) is column i of C times column j.")
def product(student: Work) -> None:
    """f1_CtC is C^T C for your matrix"""
    C, exponent = rescaled(student.matrix("f1_C"))
    got = student.value("f1_CtC")
    if C.shape[1] > 100:
        as_array(got, (C.shape[1],) * 2)
    assert_within(got, C.T @ C, TOLERANCE * norm(C) ** 2, exponent=2 * exponent)


@f1.check(points=1, needs=[example], hint="Count the rows that are independent of one another.")
def its_rank(student: Work) -> None:
    """f1_rank is the rank of your matrix"""
    C = student.matrix("f1_C")
    assert_rank(student.integer("f1_rank"), of=C)


@f1.check(points=1, needs=[example], hint="A two-sided inverse puts demands on shape and on rank.")
def inverse(student: Work) -> None:
    """f1_has_inverse says whether your matrix has a two-sided inverse"""
    C = student.matrix("f1_C")
    rows, columns = C.shape
    assert_equal(student.truth("f1_has_inverse"), rows == columns and rank(C) == rows)


f1.written("f1_text", "three definitions, and what the sizes reveal", points=5)
