import math
from collections.abc import Callable

import numpy as np

from grader.rubric import Array, Work

from ..common_staff import (
    add_matrix_mistakes,
    add_option_mistakes,
    add_transpose_mistake,
)
from ..layers_staff import (
    INTEGER_KERNEL,
    SQUARE_KERNEL,
    STRIDE_IGNORED,
    Change,
    Layer,
    list_flip_mistakes,
)
from .l4 import l4

BOTH_ENDS = "The padding is counted once, but there is some at each end."
WHOLE_WINDOWS = "Cells left over at the end make no output: only whole windows count."


def simulate_forward_size(
    size: int,
    kernel: int,
    stride: int,
    padding: int,
    padded_end_count: int = 2,
    rounding: Callable[[float], float] = math.floor,
    uses_stride: bool = True,
    offsets: tuple[int, int] = (0, 1),
) -> float:
    """`offsets` are added before and after the division by the stride."""
    slack = size + padded_end_count * padding - kernel + offsets[0]
    return rounding(slack / (stride if uses_stride else 1)) + offsets[1]


add_option_mistakes(
    l4,
    "conv_output_size",
    simulate_forward_size,
    [
        ("no-floor", {"rounding": float}, WHOLE_WINDOWS),
        ("no-floor", {"rounding": math.ceil}, WHOLE_WINDOWS),
        ("padding-counted-once", {"padded_end_count": 1}, BOTH_ENDS),
        ("padding-ignored", {"padded_end_count": 0}, "Windows lie on the padding too."),
        ("stride-ignored", {"uses_stride": False}, STRIDE_IGNORED),
        (
            "last-window-lost",
            {"offsets": (0, 0)},
            "This counts the moves of the window, not its positions.",
        ),
        (
            "last-window-lost",
            {"offsets": (1, 0)},
            "A window is sometimes lost. The first one needs no stride to reach its position.",
        ),
    ],
)


def simulate_transposed_size(
    size: int,
    kernel: int,
    stride: int,
    padding: int,
    output_padding: int,
    padding_factor: int = -2,
    output_padding_factor: int = 1,
    extra_stride_count: int = 0,
) -> int:
    extent = (size - 1 + extra_stride_count) * stride + kernel
    return extent + padding_factor * padding + output_padding_factor * output_padding


add_option_mistakes(
    l4,
    "transposed_output_size",
    simulate_transposed_size,
    [
        (
            "output-padding-ignored",
            {"output_padding_factor": 0},
            "This is the shortest length. output_padding chooses among the longer ones.",
        ),
        (
            "output-padding-doubled",
            {"output_padding_factor": 2},
            "Unlike padding, output_padding acts at one end only.",
        ),
        (
            "padding-added",
            {"padding_factor": 2},
            "The padding belongs to the forward convolution, so here it makes the output shorter.",
        ),
        ("padding-counted-once", {"padding_factor": -1}, BOTH_ENDS),
        (
            "padding-not-cropped",
            {"padding_factor": 0},
            "This length still includes the forward convolution's padding.",
        ),
        (
            "one-stride-too-many",
            {"extra_stride_count": 1},
            "Count the gaps between the windows, not the windows.",
        ),
    ],
)


@l4.mistake("transposed", of="transposed_output_size")
def apply_forward_formula(size: int, kernel: int, stride: int, padding: int, extra: int) -> float:
    """This is the forward size. The transposed convolution goes the other way."""
    return simulate_forward_size(size, kernel, stride, padding) + extra


def simulate_mode_padding(
    kernel: int,
    mode: str,
    same: Callable[[int], float] = lambda k: k // 2,
    full: Callable[[int], float] = lambda k: k - 1,
) -> float:
    return {"valid": 0, "same": same(kernel), "full": full(kernel)}[mode]


add_option_mistakes(
    l4,
    "mode_padding",
    simulate_mode_padding,
    [
        (
            "both-ends-counted",
            {"same": lambda k: k - 1, "full": lambda k: 2 * (k - 1)},
            "This is the total for the two ends. The task asks for the zeros at each.",
        ),
        (
            "both-ends-counted",
            {"same": lambda k: k - 1},
            'For "same" this is the total for the two ends. The task asks for the zeros at each.',
        ),
        (
            "window-off-the-input",
            {"full": lambda k: k},
            'With this much padding, the first window of "full" touches no input cell.',
        ),
        (
            "no-floor",
            {"same": lambda k: k / 2},
            "There is no half cell. The middle of an odd kernel lies on the input, not beside it.",
        ),
    ],
)


def simulate_equivalent_convolution(
    kernel: int,
    stride: int,
    padding: int,
    extra_zero_count: int = 0,
    border: Callable[[int, int], int] = lambda k, p: k - 1 - p,
    keeps_stride: bool = False,
) -> tuple[int, int, int]:
    return stride - 1 + extra_zero_count, border(kernel, padding), stride if keeps_stride else 1


add_option_mistakes(
    l4,
    "equivalent_convolution",
    simulate_equivalent_convolution,
    [
        (
            "too-many-zeros",
            {"extra_zero_count": 1},
            "The stride is the distance between neighbouring entries, not the gap between them.",
        ),
        (
            "padding-not-cropped",
            {"border": lambda k, p: k - 1},
            "This border suits no padding. Padding shortens the output, so it changes the border.",
        ),
        (
            "padding-added",
            {"border": lambda k, p: k - 1 + p},
            "More padding makes a transposed convolution's output shorter, not longer.",
        ),
        (
            "border-is-padding",
            {"border": lambda k, p: p},
            "The border is not the padding: the worked example has no padding, and still a border.",
        ),
        (
            "window-off-the-input",
            {"border": lambda k, p: k - p},
            "With this border and no padding, the first window would cover only zeros.",
        ),
        (
            "stride-used-twice",
            {"keeps_stride": True},
            "The inserted zeros already account for the stride.",
        ),
    ],
)

add_matrix_mistakes(l4, "strided_matrix")


@l4.mistake("stride-ignored", of="strided_matrix", hint=STRIDE_IGNORED)
def offset_rows_by_one(reference: Work, n_in: int, k: Array, stride: int) -> Array:
    windows = reference.call("conv_output_size", n_in, len(k), stride, 0)
    return np.asarray(reference.call("strided_matrix", n_in, k, 1))[:windows]


@l4.mistake("stride-ignored", of="strided_matrix", hint=STRIDE_IGNORED)
def ignore_stride(reference: Work, n_in: int, k: Array, stride: int) -> Array:
    return np.asarray(reference.call("strided_matrix", n_in, k, 1))


@l4.mistake("unread-cells-dropped", of="strided_matrix")
def drop_unread_columns(reference: Work, n_in: int, k: Array, stride: int) -> Array:
    """A cell that no window reads is still an input, and still has its column."""
    return np.asarray(reference.call("strided_matrix", n_in - (n_in - len(k)) % stride, k, stride))


def create_layer(shape: tuple[int, ...], k: Array) -> Layer:
    return Layer(k[None, None], shape, tuple(np.subtract(shape, k.shape) + 1))


def simulate_image_matrix(
    shape: tuple[int, ...],
    k: Array,
    column: Callable[..., int] = lambda layer, i, j, r, t: (i + r) * layer.size[1] + j + t,
    **changes: Change,
) -> Array:
    """`column` gives the column in which window (i, j) holds tap (r, t)."""
    layer = create_layer(shape, k)
    for change in changes.values():
        layer = change(layer)
    C = np.zeros((math.prod(layer.windows), math.prod(layer.size)))
    for i, j, r, t, _, _ in layer.iterate_taps():
        C[i * layer.windows[1] + j, column(layer, i, j, r, t)] = layer.weight[0, 0, r, t]
    return C


def join_kernel_rows(layer: Layer, i: int, j: int, r: int, t: int) -> int:
    return int(i * layer.size[1] + j + r * layer.weight.shape[3] + t)


def wrap_window(layer: Layer, i: int, j: int, r: int, t: int) -> int:
    return i * layer.windows[1] + j + r * layer.size[1] + t


add_option_mistakes(
    l4,
    "matrix_2d",
    simulate_image_matrix,
    [
        *list_flip_mistakes(),
        SQUARE_KERNEL,
        INTEGER_KERNEL,
        (
            "column-major",
            {"order": lambda layer: create_layer(layer.size[::-1], layer.weight[0, 0].T)},
            "The images are flattened column by column. The task flattens them row by row.",
        ),
        (
            "kernel-rows-joined",
            {"column": join_kernel_rows},
            "The kernel's rows lie on different rows of the image, which flatten far apart.",
        ),
        (
            "window-wraps-around",
            {"column": wrap_window},
            "A window runs off the right edge. After a row's last window, a new row starts.",
        ),
    ],
)
add_transpose_mistake(l4, "matrix_2d")
