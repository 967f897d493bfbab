import numpy as np

from grader.rubric import (
    Exercise,
    Work,
    assert_each,
    assert_entries,
    assert_null_vector,
    assert_rank,
)

f2 = Exercise(
    "F2",
    "The adjoint of a strided correlation",
    points=10,
    names=["f2_C", "f2_CT", "f2_lhs", "f2_rhs", "f2_CtC", "f2_rank", "f2_null_vector"],
)

X = np.array([1.0, 2.0, -1.0, 0.0, 3.0])
Y = np.array([4.0, -2.0])


@f2.check(points=1, follows=["f2_C"], hint="Row i of C is column i of its transpose.")
def transpose(student: Work, reference: Work) -> None:
    """f2_CT is the transpose of C"""
    assert_entries(student.value("f2_CT"), reference.matrix("f2_C").T)


@f2.check(points=1, follows=["f2_C"], hint="Work out Cx and C^T y first, then each dot product.")
def inner_products(student: Work, reference: Work) -> None:
    """f2_lhs is <Cx, y> and f2_rhs is <x, C^T y>"""
    assert_each(
        lambda: assert_entries(student.value("f2_lhs"), reference.matrix("f2_C") @ X @ Y),
        lambda: assert_entries(student.value("f2_rhs"), X @ (reference.matrix("f2_C").T @ Y)),
    )


@f2.check(points=1, follows=["f2_C"], hint="Entry (i, j) is column i of C times column j.")
def product(student: Work, reference: Work) -> None:
    """f2_CtC is C^T C"""
    got, C = student.value("f2_CtC"), reference.matrix("f2_C")
    assert_entries(got, C.T @ C)


@f2.check(points=1, follows=["f2_C"], hint="Count the rows that are independent of one another.")
def its_rank(student: Work, reference: Work) -> None:
    """f2_rank is the rank of C^T C"""
    got, C = student.integer("f2_rank"), reference.matrix("f2_C")
    assert_rank(got, of=C.T @ C)


@f2.check(points=2, follows=["f2_C"])
def null_vector(student: Work, reference: Work) -> None:
    """f2_null_vector is a nonzero vector that C sends to zero"""
    assert_null_vector(student.value("f2_null_vector"), of=reference.matrix("f2_C"))


f2.written("f2_text", "the identity in general, and why C^T C is singular", points=2)
