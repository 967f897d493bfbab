import math

from grader.rubric import Generator, Work, assert_agrees, assert_entries

from ..common import LIBRARY_ADJOINTS
from .l3 import (
    Geometry,
    assert_image,
    by_matrix,
    draw_arguments,
    l3,
    output,
    scatter,
    zero_insertion,
)

EDGE_CASES: list[Geometry] = [
    ((1, 1), (1, 1), 1, 0),
    ((1, 1), (3, 5), 2, 1),
    ((3, 1), (2, 1), 2, 0),
    ((2, 3), (1, 1), 4, 0),
    ((1, 4), (1, 3), 1, 0),
    ((5, 6), (5, 4), 1, 3),
]


@l3.check(points=0.5, hidden=True, before=output, hint="Zeros go between neighbours, both ways.")
def expanded(student: Work, reference: Work) -> None:
    """l3_expanded is X with the zeros inserted"""
    assert_entries(student.value("l3_expanded"), reference.matrix("l3_expanded"))


@l3.check(points=0.5, hidden=True, before=output, hint="Count both indices from the other end.")
def flipped(student: Work, reference: Work) -> None:
    """l3_flipped is the kernel that slides"""
    assert_entries(student.value("l3_flipped"), reference.matrix("l3_flipped"))


@l3.check(points=1, hidden=True, before=output, hint="A row is one window on the 4 x 4, flattened.")
def forward_matrix(student: Work, reference: Work) -> None:
    """l3_C is the matrix of the forward correlation"""
    assert_entries(student.value("l3_C"), reference.matrix("l3_C"))


def draw_geometry(rng: Generator) -> Geometry:
    x_shape = tuple(rng.permutation([2, 3, 4, 5])[:2].tolist())
    k_shape = tuple(rng.permutation([2, 3, 4, 5])[:2].tolist())
    stride = int(rng.integers(1, 4))
    uncropped = min((n - 1) * stride + k for n, k in zip(x_shape, k_shape, strict=True))
    return x_shape, k_shape, stride, int(rng.integers(min(*k_shape, (uncropped + 1) // 2)))


def assert_general(student: Work, reference: Work, rng: Generator, name: str) -> None:
    geometries = [*EDGE_CASES, *(draw_geometry(rng) for _ in range(6))]
    geometries.sort(key=lambda geometry: math.prod(geometry[0] + geometry[1]))
    # Up to 20 terms meet in one entry, so they are kept small.
    cases = [draw_arguments(rng, geometry, scale=0.1) for geometry in geometries]
    assert_agrees(student, reference, name, cases, assert_image)


@l3.check(points=0.5, hidden=True, needs=[zero_insertion], forbid=LIBRARY_ADJOINTS, before=scatter)
def any_zero_insertion(student: Work, reference: Work, rng: Generator) -> None:
    """zero insertion is right for other shapes and settings"""
    assert_general(student, reference, rng, "transposed_by_zero_insertion")


@l3.check(points=0.5, hidden=True, needs=[scatter], forbid=LIBRARY_ADJOINTS, before=by_matrix)
def any_scatter(student: Work, reference: Work, rng: Generator) -> None:
    """scattering is right for other shapes and settings"""
    assert_general(student, reference, rng, "transposed_by_scatter")


@l3.check(points=0.5, hidden=True, needs=[by_matrix], forbid=LIBRARY_ADJOINTS)
def any_by_matrix(student: Work, reference: Work, rng: Generator) -> None:
    """the matrix is right for other shapes and settings"""
    assert_general(student, reference, rng, "transposed_by_matrix")
