from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from grader.rubric import Array

from ..common_staff import (
    OVERWRITTEN,
    OptionMistake,
    add_formula_mistakes,
    add_option_mistakes,
    add_transpose_mistake,
)
from ..layers_staff import (
    ADJOINT_MISTAKES,
    EMPTY_CROP,
    PLACEMENT_MISTAKES,
    Layer,
    Scatter,
    apply_adjoint,
    build_matrix,
    crop_with_negative_stop,
    list_flip_mistakes,
    scatter_by_assignment,
)
from .l2 import (
    CHANNELS_SWAPPED,
    HALF_DILATED,
    l2,
)
from .l2_staff import create_layer


def swap_channel_axes(layer: Layer) -> Layer:
    if layer.weight.shape[0] != layer.weight.shape[1]:
        raise IndexError(f"the channel axes of shape {layer.weight.shape} differ in length")
    return replace(layer, weight=layer.weight.swapaxes(0, 1))


def repeat_height_setting(layer: Layer, setting: str, recounts_windows: bool) -> Layer:
    layer = replace(layer, **{setting: getattr(layer, setting)[:1] * 2})
    settings = layer.stride, layer.padding, layer.dilation
    return create_layer(layer.weight, layer.image_shape, *settings) if recounts_windows else layer


def list_axis_mistakes(recounts_windows: bool) -> list[OptionMistake]:
    return [
        (
            "height-for-width",
            {name: partial(repeat_height_setting, setting=name, recounts_windows=recounts_windows)},
            f"The height's {name} is used for the width as well.",
        )
        for name in ("stride", "padding", "dilation")
    ]


SHARED_MISTAKES: list[OptionMistake] = [
    (
        "dilation-half-applied",
        {"dilation": lambda layer: replace(layer, dilation=(1, 1))},
        HALF_DILATED,
    ),
    ("weight-axes-swapped", {"channels": swap_channel_axes}, CHANNELS_SWAPPED),
    *list_axis_mistakes(recounts_windows=False),
]


def simulate_matrix(*arguments: Any, **options: Any) -> Array:
    return build_matrix(create_layer(*arguments), **options)


def drop_unpadded_axes(layer: Layer) -> Layer:
    return replace(layer, size=tuple(np.multiply(layer.size, np.sign(layer.padding))))


add_option_mistakes(
    l2,
    "conv2d_matrix",
    simulate_matrix,
    [
        *list_flip_mistakes(),
        *PLACEMENT_MISTAKES,
        *SHARED_MISTAKES,
        *list_axis_mistakes(recounts_windows=True),
        ("empty-crop", {"padding": drop_unpadded_axes}, EMPTY_CROP),
        (
            "batch-ignored",
            {"batch": lambda layer: replace(layer, batch=1)},
            "This is the matrix for one image. It has to take the whole flattened batch.",
        ),
    ],
)
add_transpose_mistake(l2, "conv2d_matrix")


def simulate_adjoint(dy: Array, *arguments: Any, **options: Any) -> Array:
    return apply_adjoint(create_layer(*arguments), dy, **options)


def shrink_to_windows(layer: Layer) -> Layer:
    """Return the layer with the smallest image that has as many windows."""
    return replace(layer, size=tuple(layer.extent - np.multiply(2, layer.padding)))


def crop_and_append_zeros(layer: Layer, dy: Array, scatter: Scatter) -> Array:
    smaller = shrink_to_windows(layer)
    missing = [(0, count) for count in np.subtract(layer.size, smaller.size)]
    return np.pad(scatter(smaller, dy), [(0, 0), (0, 0), *missing])


def crop_if_either_padded(layer: Layer, dy: Array, scatter: Scatter) -> Array:
    return crop_with_negative_stop(layer, dy, scatter) if any(layer.padding) else scatter(layer, dy)


def crop_if_both_padded(layer: Layer) -> Layer:
    return layer if all(layer.padding) else layer.grow(layer.padding, layer.padding)


def scatter_last_channel(layer: Layer, dy: Array) -> Array:
    return replace(layer, weight=layer.weight[-1:]).scatter(dy[:, -1:])


def scatter_first_image(layer: Layer, dy: Array) -> Array:
    dx = layer.scatter(dy)
    dx[1:] = 0
    return dx


add_option_mistakes(
    l2,
    "conv2d_adjoint",
    simulate_adjoint,
    [
        *list_flip_mistakes(
            """The kernel is used backwards. Each weight links the same input and output as in the
            forward pass: scattering takes it as it is, and only a sliding form flips it."""
        ),
        *ADJOINT_MISTAKES,
        *SHARED_MISTAKES,
        *(
            (
                "overwrite-not-add",
                {"scatter": partial(scatter_by_assignment, taps_outermost=o, adds_channels=False)},
                OVERWRITTEN,
            )
            for o in (False, True)
        ),
        (
            "overwrite-not-add",
            {"scatter": scatter_last_channel},
            "Only the last output channel counts. Every channel of dY sends something back.",
        ),
        ("empty-crop", {"crop": crop_if_either_padded}, EMPTY_CROP),
        (
            "padding-not-cropped",
            {"padding": crop_if_both_padded},
            "One axis may be padded without the other.",
        ),
        (
            "output-padding-ignored",
            {"size": shrink_to_windows},
            """The result is too small when the stride leaves rows or columns over. dY alone does
            not determine the input's size, which is why you are given it.""",
        ),
        (
            "output-padding-ignored",
            {"crop": crop_and_append_zeros},
            """The last rows or columns were cut off and filled with zeros. With padding, the last
            window can still reach them.""",
        ),
        (
            "batch-ignored",
            {"scatter": scatter_first_image},
            "Only the first image of the batch gets a gradient.",
        ),
    ],
)


def simulate_output_padding(
    size: int,
    kernel: int,
    stride: int,
    padding: int,
    dilation: int,
    dilates: tuple[bool, bool] = (True, True),
    padded_end_count: int = 2,
    transform: Callable[[int], int] = int,
) -> int:
    """`dilates` says whether the forward and the transposed size use the dilation."""
    forward_span, transposed_span = ((dilation if d else 1) * (kernel - 1) + 1 for d in dilates)
    remainder = (size + padded_end_count * padding - forward_span) % stride
    return transform(remainder + forward_span - transposed_span)


add_formula_mistakes(
    l2,
    "output_padding_for",
    (
        "output-padding-ignored",
        lambda n, k, s, p, d: 0,
        "This is always 0, but with a stride several input sizes share one output size.",
    ),
    (
        "output-padding-guessed",
        lambda n, k, s, p, d: s - 1,
        "This is the maximum that can be missing. How much is missing depends on the size too.",
    ),
)
add_option_mistakes(
    l2,
    "output_padding_for",
    simulate_output_padding,
    [
        *(
            ("dilation-half-applied", {"dilates": dilates}, HALF_DILATED)
            for dilates in ((False, False), (False, True), (True, False))
        ),
        (
            "padding-counted-once",
            {"padded_end_count": 1},
            "Padding is added at both ends of the axis.",
        ),
        (
            "sign-reversed",
            {"transform": np.negative},
            "The difference has the wrong sign: the transposed convolution's result is too short.",
        ),
    ],
)
