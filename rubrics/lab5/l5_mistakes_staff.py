from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from grader.rubric import Array, Work

from ..common_staff import (
    TRUNCATED,
    OptionMistake,
    add_formula_mistakes,
    add_matrix_mistakes,
    add_option_mistakes,
)
from .l5 import (
    RATE,
    l5,
)

norm = np.linalg.norm
EPSILON = "A small constant in the denominator shows at this precision, and no vector is zero."
BOTH_LENGTHS = "The result changes with the length of a vector, and an angle does not."


def simulate_alignment(
    a: Array,
    x: Array,
    lengths: Callable[[Any, Any], Any] = np.multiply,
    epsilon: float = 0.0,
    transform: Callable[[Any], Any] = float,
) -> Any:
    return transform(a @ x / (lengths(norm(a), norm(x)) + epsilon))


WRONG_LENGTHS = [
    lambda a, x: 1,
    lambda a, x: a,
    lambda a, x: x,
    lambda a, x: a / x,
    lambda a, x: (a * x) ** 2,
]
add_option_mistakes(
    l5,
    "alignment",
    simulate_alignment,
    [
        *(("not-normalised", {"lengths": lengths}, BOTH_LENGTHS) for lengths in WRONG_LENGTHS),
        (
            "sign-lost",
            {"transform": abs},
            "Vectors that point away from each other have a negative cosine.",
        ),
        (
            "angle-for-cosine",
            {"transform": lambda cosine: np.arccos(np.clip(cosine, -1, 1))},
            "This is the angle. The task asks for its cosine.",
        ),
        *(("epsilon-added", {"epsilon": 10.0**-digits}, EPSILON) for digits in (8, 9, 10, 12)),
    ],
)


def sum_in_integer_buffer(A: Array, x: Array) -> Array:
    total = np.zeros(len(A), dtype=int)
    for term in (A * x).T:
        total[:] = total + term
    return total


add_formula_mistakes(
    l5,
    "combine_columns",
    (
        "transposed",
        lambda A, x: A.T @ x,
        "This mixes the rows of A, which gives A^T x. Indexing a matrix once picks a row.",
    ),
    (
        "overwrite-not-add",
        lambda A, x: A[:, -1] * x[-1],
        "Only the last column is left. The weighted columns have to add up.",
    ),
    ("not-summed", lambda A, x: A * x, "These are the weighted columns. Ax is their sum."),
    (
        "wrong-axis",
        lambda A, x: (A * x).sum(axis=0),
        "This adds up the entries within each column. The columns are to be added to one another.",
    ),
    ("integer-truncation", sum_in_integer_buffer, TRUNCATED),
    (
        "integer-truncation",
        lambda A, x: np.add(0, A @ x, out=np.zeros(len(A), dtype=int)),
        "An array of integers cannot hold these sums.",
    ),
)

add_matrix_mistakes(l5, "toeplitz_layer")


@l5.mistake("one-kernel-for-all", of="toeplitz_layer")
def repeat_first_kernel(reference: Work, n_in: int, kernels: Array) -> Array:
    """Every matrix holds the first kernel. Each kernel has a matrix of its own."""
    return np.asarray(reference.call("toeplitz_layer", n_in, kernels[[0] * len(kernels)]))


@l5.mistake("one-kernel-for-all", of="toeplitz_layer")
def repeat_last_kernel(reference: Work, n_in: int, kernels: Array) -> Array:
    """Every matrix holds the last kernel. Is one array being filled again and again?"""
    return np.asarray(reference.call("toeplitz_layer", n_in, kernels[[-1] * len(kernels)]))


def simulate_counts(
    n_in: int,
    n_kernels: int,
    kernel_size: int,
    count_outputs: Callable[[int, int], int] = lambda n, k: n - k + 1,
    counts_all_kernels: bool = True,
    step: int = 1,
) -> tuple[int, ...]:
    n_out, factor = count_outputs(n_in, kernel_size), n_kernels if counts_all_kernels else 1
    return (factor * n_out * n_in, factor * n_out * kernel_size, factor * kernel_size)[::step]


add_option_mistakes(
    l5,
    "parameter_counts",
    simulate_counts,
    [
        (
            "one-kernel-for-all",
            {"counts_all_kernels": False},
            "This counts one kernel's matrix. The layer has one for each kernel.",
        ),
        (
            "last-window-lost",
            {"count_outputs": lambda n, k: n - k},
            "One output is missing. Count where the kernel fits, both ends included.",
        ),
        (
            "padded-not-valid",
            {"count_outputs": lambda n, k: n},
            "This has an output for every input. Without padding, fewer windows fit.",
        ),
        (
            "order-reversed",
            {"step": -1},
            "The counts are in reverse order: the task lists the dense layer first.",
        ),
    ],
)

RATE_IGNORED: OptionMistake = (
    "rate-ignored",
    {"fixed_rate": RATE},
    "This is right at the melody's rate only. Is a global read instead of the argument?",
)


def simulate_note_kernel(
    frequency: float,
    n_samples: int,
    rate: int,
    times: Callable[[int, int], Array] = lambda n, rate: np.arange(n) / rate,
    radians_per_cycle: float = 2 * np.pi,
    fixed_rate: int = 0,
    wave: Callable[[Array], Array] = np.sin,
) -> Array:
    return wave(radians_per_cycle * frequency * times(n_samples, fixed_rate or rate))


add_option_mistakes(
    l5,
    "note_kernel",
    simulate_note_kernel,
    [
        (
            "endpoint-included",
            {"times": lambda n, rate: np.linspace(0, n / rate, n)},
            "The samples are too far apart. The last comes a step before the end of the interval.",
        ),
        (
            "fractional-range",
            {"times": lambda n, rate: np.arange(0, n / rate, 1 / rate)},
            "A range with a fractional step can gain an entry by rounding. Count in samples.",
        ),
        (
            "cycles-for-radians",
            {"radians_per_cycle": 1},
            "The frequency counts cycles, and the sine takes radians.",
        ),
        RATE_IGNORED,
        (
            "starts-late",
            {"times": lambda n, rate: np.arange(1, n + 1) / rate},
            "The wave starts one sample late. The first sample is taken at time 0.",
        ),
        (
            "cosine-for-sine",
            {"wave": np.cos},
            "This is a cosine. A sine wave at phase 0 starts from 0.",
        ),
    ],
)


def simulate_detector(
    signal: Array,
    frequencies: Array,
    note_samples: int,
    rate: int,
    score: Callable[[Array], Array] = np.abs,
    label: Callable[[Array, Array], Array] = lambda indices, frequencies: indices,
    keeps_partial_slot: bool = False,
    fixed_rate: int = 0,
) -> Array:
    """`score` gets each slot's dot products with a cosine (real part) and a sine (imaginary)."""
    if keeps_partial_slot:
        signal = np.pad(signal, (0, -len(signal) % note_samples))
    slots = signal[: len(signal) // note_samples * note_samples].reshape(-1, note_samples)
    kernels = build_kernels(tuple(frequencies), note_samples, fixed_rate or rate)
    return label(score(slots @ kernels).argmax(axis=1), frequencies)


@lru_cache(maxsize=8)
def build_kernels(frequencies: tuple[float, ...], note_samples: int, rate: int) -> Array:
    return np.asarray(np.exp(2j * np.pi * np.outer(np.arange(note_samples) / rate, frequencies)))


PHASE_BLIND = """One dot product with one wave depends on the phase: it changes sign half a cycle
    on, and vanishes a quarter of a cycle on. Find a score that the phase does not change."""
PHASE_DEPENDENT_SCORES = [
    np.imag,
    np.real,
    lambda z: np.abs(z.imag),
    lambda z: np.abs(z.real),
    lambda z: z.real + z.imag,
]

add_option_mistakes(
    l5,
    "detect_notes",
    simulate_detector,
    [
        *(("phase-blind", {"score": score}, PHASE_BLIND) for score in PHASE_DEPENDENT_SCORES),
        (
            "counted-from-one",
            {"label": lambda indices, frequencies: indices + 1},
            "The notes are numbered from 1, but indices count from 0.",
        ),
        (
            "frequency-for-index",
            {"label": lambda indices, frequencies: frequencies[indices]},
            "These are frequencies, but the task asks for their indices in `frequencies`.",
        ),
        (
            "frequencies-sorted",
            {"label": lambda indices, frequencies: frequencies.argsort().argsort()[indices]},
            "These are indices into a sorted list. `frequencies` comes in no particular order.",
        ),
        (
            "partial-slot",
            {"keeps_partial_slot": True},
            "The incomplete slot at the end gets no answer.",
        ),
        RATE_IGNORED,
    ],
)
