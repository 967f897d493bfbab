from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from grader.rubric import Array

from ..common_staff import (
    FLIPPED,
    INVERTED,
    OptionMistake,
    add_formula_mistakes,
    add_option_mistakes,
)
from ..layers_staff import (
    ADJOINT_MISTAKES,
    HALF_FLIPPED,
    KERNEL_TRANSPOSED,
    NOT_CROPPED,
    STRIDE_IGNORED,
    Layer,
    apply_adjoint,
    list_flip_mistakes,
    map_weight,
    transpose_kernel,
)
from .l3 import (
    METHODS,
    X,
    l3,
)


def create_layer(x: Array, k: Array, stride: int, padding: int) -> Layer:
    size = np.subtract(x.shape, 1) * stride + k.shape - 2 * padding
    return Layer(k[None, None], tuple(size), x.shape, (stride, stride), (padding, padding))


def simulate_image(x: Array, k: Array, stride: int, padding: int, /, **options: Any) -> Array:
    layer = create_layer(x, k, stride, padding)
    return np.asarray(apply_adjoint(layer, x[None, None], **options)[0, 0])


def set_border(layer: Layer, border: Array | tuple[int, ...]) -> Layer:
    """Return the layer that results from zero insertion with a border of this width."""
    extra = np.add(border, layer.padding) - layer.span + 1
    return layer.grow(extra, extra)


def set_stride(layer: Layer, stride: int) -> Layer:
    size = np.add(layer.size, np.subtract(layer.windows, 1) * (stride - layer.stride[0]))
    return replace(layer, size=tuple(size.clip(0)), stride=(stride, stride))


def reject_stride(layer: Layer) -> Layer:
    if layer.stride != (1, 1):
        raise IndexError("a window lies outside the buffer")
    return layer


def keep_one_tap(weight: Array, index: int) -> Array:
    masked = np.zeros_like(weight)
    masked.flat[index] = weight.flat[index]
    return masked


NOT_FLIPPED = """The kernel slides unflipped. Seen from one output, a later input arrives through
    an earlier weight, so the sliding form needs the kernel reversed."""
NEEDLESS_FLIP = """The kernel is applied backwards. Each weight links the same two entries as in
    the forward correlation: scattering takes it as it is, and only the sliding form flips it."""
ONE_AXIS = "The stride is applied along one axis only. It spreads both the rows and the columns."
LAST_PRODUCT = "Each output keeps one product of its window. All of them have to add up."
TRAILING_ZEROS = "There are zeros after the last entry too. They go only between neighbours."

IMAGE_MISTAKES: list[OptionMistake] = [
    *(
        ("overwrite-not-add", {"terms": map_weight(partial(keep_one_tap, index=i))}, LAST_PRODUCT)
        for i in (0, -1)
    ),
    (
        "argument-ignored",
        {"fixed_stride": lambda layer: set_stride(layer, 2)},
        "The stride is always 2, as in the worked example. Use the function's `stride` argument.",
    ),
    ("stride-ignored", {"stride": lambda layer: set_stride(layer, 1)}, STRIDE_IGNORED),
    (
        "stride-ignored",
        {"stride": lambda layer: replace(layer, stride=(1, layer.stride[1]))},
        ONE_AXIS,
    ),
    (
        "too-many-zeros",
        {"stride": lambda layer: set_stride(layer, layer.stride[0] + 1)},
        "The entries of x end up too far apart. The stride is their distance, not the gap.",
    ),
    (
        "wrong-output-size",
        {"stride": reject_stride},
        """Stride 1 works, but with a larger stride something does not fit its array. Compute each
        array's size from the position of the last entry of x.""",
    ),
    (
        "trailing-zeros",
        {"size": lambda layer: layer.grow((0, 0), np.subtract(layer.stride, 1))},
        TRAILING_ZEROS,
    ),
    (
        "padding-not-cropped",
        {"padding": lambda layer: layer.grow((0, 0), layer.padding)},
        NOT_CROPPED,
    ),
    (
        "padding-added",
        {"padding": lambda layer: set_border(layer, layer.span - 1 + layer.padding)},
        "The padding belongs to the forward convolution, so here it makes the output smaller.",
    ),
    (
        "border-is-padding",
        {"padding": lambda layer: set_border(layer, layer.padding)},
        """The border is as wide as `padding`. With no padding the first window must still reach
        the first entry with one tap only, and padding takes away from that border.""",
    ),
    (
        "transposed",
        {"kernel": map_weight(lambda weight: transpose_kernel(np.flip(weight)))},
        KERNEL_TRANSPOSED,
    ),
    *ADJOINT_MISTAKES,
]

for name in METHODS:
    flip_mistakes = list_flip_mistakes(NOT_FLIPPED if name == METHODS[0] else NEEDLESS_FLIP)
    add_option_mistakes(l3, name, simulate_image, [*flip_mistakes, *IMAGE_MISTAKES])

K = np.array([[5.0, 6.0], [7.0, 8.0]])
EXAMPLE = create_layer(X, K, 2, 0)
EXPANDED = np.kron(X, [[1, 0], [0, 0]])

add_formula_mistakes(
    l3,
    "l3_expanded",
    ("trailing-zeros", lambda: EXPANDED, TRAILING_ZEROS),
    ("border-included", lambda: np.pad(EXPANDED[:3, :3], 1), "Leave the border for the next step."),
    ("stride-ignored", lambda: EXPANDED[::2, :3], ONE_AXIS),
    ("stride-ignored", lambda: EXPANDED[[0, 2, 1], :3], ONE_AXIS),
)
add_formula_mistakes(
    l3,
    "l3_flipped",
    ("kernel-flipped", lambda: K, NOT_FLIPPED),
    ("kernel-flipped", lambda: K[::-1], HALF_FLIPPED),
    ("kernel-flipped", lambda: K[:, ::-1], HALF_FLIPPED),
    ("transposed", lambda: K.T, KERNEL_TRANSPOSED),
)
add_formula_mistakes(
    l3,
    "l3_C",
    ("kernel-flipped", lambda: create_layer(X, np.flip(K), 2, 0).build_matrix(), FLIPPED),
    ("stride-ignored", lambda: replace(EXAMPLE, stride=(1, 1)).build_matrix(), STRIDE_IGNORED),
    (
        "transposed",
        lambda: EXAMPLE.build_matrix().T,
        "This is C^T. The forward matrix has a row for each window and a column for each pixel.",
    ),
    (
        "kernel-rows-joined",
        lambda: np.kron(np.eye(4), K.ravel()),
        "The kernel's two rows lie on different rows of the image, which flatten far apart.",
    ),
)
add_formula_mistakes(
    l3,
    "l3_output",
    (
        "kernel-flipped",
        lambda: np.kron(X, np.flip(K)),
        "Each copy of the kernel is backwards. The flip belongs to the sliding form only.",
    ),
    ("roles-swapped", lambda: np.kron(K, X), "These are copies of X. It is K that is copied."),
    (
        "inverse-for-adjoint",
        lambda: (np.linalg.pinv(EXAMPLE.build_matrix()) @ X.ravel()).reshape(4, 4),
        INVERTED,
    ),
)
