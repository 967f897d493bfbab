import math
from typing import Any

import numpy as np

from grader.rubric import Array, Generator, Work, assert_adjoint, assert_agrees, assert_equal, draw

from ..common import LIBRARY_ADJOINTS
from ..layers_staff import (
    Layer,
)
from .l2 import (
    Geometry,
    adjoint,
    dot_test,
    l2,
    matrix,
    output_padding,
)

EDGE_CASES = [
    Geometry((1, 1, 1, 1), (1, 1, 1, 1)),
    Geometry((2, 1, 1, 1), (3, 1, 3, 4), stride=(2, 3)),
    Geometry((1, 2, 3, 4), (1, 2, 2, 2), padding=(1, 2)),
    Geometry((2, 1, 1, 3), (2, 1, 2, 8), stride=(1, 2), padding=(0, 1), dilation=(2, 3)),
    Geometry((1, 4, 5, 2), (1, 4, 9, 3), stride=(4, 1), padding=(3, 0)),
]
MIXED_SETTINGS = "Vary one setting at a time, and let the two axes differ."


def draw_geometry(rng: Generator) -> Geometry:
    c_out, c_in = rng.permutation([1, 2, 3])[:2].tolist()
    kernel, stride, dilation = (rng.permutation([1, 2, 3])[:2] for _ in range(3))
    span = dilation * (kernel - 1) + 1
    padding = rng.integers(0, span // 2 + 1)
    size = np.maximum(span - padding, 2) + rng.integers(0, 4, 2)
    return Geometry(
        (c_out, c_in, *kernel.tolist()),
        (int(rng.integers(1, 3)), c_in, *size.tolist()),
        *(tuple(pair.tolist()) for pair in (stride, padding, dilation)),
    )


def draw_geometries(rng: Generator) -> list[Geometry]:
    drawn = [draw_geometry(rng) for _ in range(6)]
    return sorted([*EDGE_CASES, *drawn], key=lambda geometry: math.prod(geometry.input_shape))


def create_layer(weight: Array, input_shape: tuple[int, ...], *settings: Any) -> Layer:
    geometry = Geometry(weight.shape, input_shape, *settings)
    return Layer(weight, input_shape[2:], geometry.windows, *geometry[2:], input_shape[0])


@l2.check(
    points=1,
    hidden=True,
    needs=[matrix],
    forbid=LIBRARY_ADJOINTS,
    before=adjoint,
    hint=MIXED_SETTINGS,
)
def any_matrix(student: Work, reference: Work, rng: Generator) -> None:
    """conv2d_matrix is right for other shapes and settings"""
    cases = [geometry.draw_matrix_arguments(rng) for geometry in draw_geometries(rng)]
    assert_agrees(student, reference, "conv2d_matrix", cases)


@l2.check(
    points=1,
    hidden=True,
    needs=[adjoint],
    forbid=LIBRARY_ADJOINTS,
    before=output_padding,
    hint=MIXED_SETTINGS,
)
def any_adjoint(student: Work, reference: Work, rng: Generator) -> None:
    """conv2d_adjoint is right elsewhere, and meets the identity"""
    cases = [geometry.draw_adjoint_arguments(rng) for geometry in draw_geometries(rng)]
    assert_agrees(student, reference, "conv2d_adjoint", cases)

    larger = Geometry((3, 2, 3, 4), (2, 2, 10, 9), (2, 2), (1, 2), (2, 1))
    dy, *settings = larger.draw_adjoint_arguments(rng)
    assert_adjoint(
        lambda x: (create_layer(*settings).build_matrix() @ x.ravel()).reshape(dy.shape),
        lambda y: student.call("conv2d_adjoint", y, *settings),
        draw(rng, *larger.input_shape),
        dy,
    )


@l2.check(points=0.5, hidden=True, needs=[output_padding], before=dot_test)
def any_output_padding(student: Work, reference: Work, rng: Generator) -> None:
    """output_padding_for is right for other sizes"""
    cases = []
    for stride in range(1, 6):
        kernel, padding, dilation = rng.integers((1, 0, 1), (6, 4, 4)).tolist()
        smallest = dilation * (kernel - 1) + 1 + stride + int(rng.integers(20))
        cases += [(smallest + extra, kernel, stride, padding, dilation) for extra in range(stride)]
    assert_agrees(student, reference, "output_padding_for", sorted(cases), assert_equal)
