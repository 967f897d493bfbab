import numpy as np

from grader.rubric import Generator, Work, assert_agrees, assert_equal, draw

from ..common_staff import (
    draw_larger_sizes,
)
from .l5 import (
    NOTE_SAMPLES,
    PITCHES,
    RATE,
    assert_detected,
    columns,
    cosine,
    counts,
    l5,
    layer,
    notes,
    sine,
    synthesize_melody,
)

# A whole tone or more apart, so that a kernel of a few hundred samples tells them apart too.
SCALE = np.array([830.0, 932.0, 1046.5, 1244.0, 1397.0, 1661.0, 1865.0])


@l5.check(points=0.5, hidden=True, needs=[cosine], before=columns)
def any_cosine(student: Work, reference: Work, rng: Generator) -> None:
    """alignment is right for other vectors"""
    a, x = draw(rng, 2, 5)
    cases = [(np.array([0.0, 1.3]), np.array([-0.7, 0.0])), (a, -3 * a), (a / 100, 50 * x)]
    assert_agrees(student, reference, "alignment", [*cases, tuple(draw(rng, 2, 30))])


@l5.check(points=0.5, hidden=True, needs=[columns], before=layer)
def any_columns(student: Work, reference: Work, rng: Generator) -> None:
    """combine_columns is right for other shapes"""
    shapes = [(1, 1), (4, 1), (1, 4), (7, 4), (5, 9)]
    cases = [(draw(rng, m, n), draw(rng, n, scale=0.5)) for m, n in shapes]
    assert_agrees(student, reference, "combine_columns", cases)


@l5.check(points=0.5, hidden=True, needs=[layer], before=counts)
def any_layer(student: Work, reference: Work, rng: Generator) -> None:
    """toeplitz_layer is right for other sizes"""
    sizes = sorted([(1, 1), *draw_larger_sizes(rng)])
    cases = [(n_in, draw(rng, int(rng.integers(1, 6)), taps)) for n_in, taps in sizes]
    assert_agrees(student, reference, "toeplitz_layer", cases)


@l5.check(points=0.5, hidden=True, needs=[counts], before=sine)
def any_counts(student: Work, reference: Work, rng: Generator) -> None:
    """parameter_counts is right for other sizes"""
    sizes = sorted([(1, 1), *draw_larger_sizes(rng), (500, 21)])
    cases = [(n_in, int(rng.integers(2, 9)), taps) for n_in, taps in sizes]
    assert_agrees(student, reference, "parameter_counts", cases, assert_equal)


@l5.check(points=0.5, hidden=True, needs=[sine], before=notes)
def any_sine(student: Work, reference: Work, rng: Generator) -> None:
    """note_kernel is right for other notes and rates"""
    cases = [(440.0, 1, RATE)]
    for n_samples, rate in ((7, 8_000), (12, RATE), (24, 44_100)):
        cycles = rng.uniform(0.6, 1.1)
        cases.append((round(cycles * rate / n_samples, 1), n_samples, rate))
    assert_agrees(student, reference, "note_kernel", cases)


@l5.check(
    points=1,
    hidden=True,
    needs=[notes],
    hint="One kernel at one position scores zero at some phase. Use every argument, too.",
)
def any_notes(student: Work, rng: Generator) -> None:
    """detect_notes is right for other tunes, pitches and rates"""
    assert_detected(student, synthesize_melody(PITCHES[[3]], [np.pi / 2], NOTE_SAMPLES, RATE), [3])

    for count, note_samples, rate in ((3, 4_001, 11_025), (7, 3_200, 8_000)):
        pitches = rng.permutation(SCALE)[:count]
        tune = rng.permutation(np.resize(np.arange(count), 8))
        signal = synthesize_melody(pitches[tune], rng.uniform(0, 2 * np.pi, 8), note_samples, rate)
        signal = signal + rng.uniform(-0.3, 0.3, signal.size)
        assert_detected(student, signal, tune, pitches, note_samples, rate)

    # Random phases rarely include the one at which a single kernel scores zero. These are the zeros
    # of a kernel that is reversed, starts a sample late, is stretched by a sample, is a sine plus
    # or minus a cosine, or keeps the clock of the whole signal.
    tune = np.resize([2, 3], 6)
    step = 2 * np.pi * PITCHES[tune] / RATE
    for sample_offsets, eighth_turns in (
        (np.repeat([1 - NOTE_SAMPLES, 1, 0.5], 2), [2, 2, 2]),
        (NOTE_SAMPLES * np.array([0, 0, 0, 0, 4, 5]), [1, 3, 2]),
    ):
        phases = step * sample_offsets + np.repeat(eighth_turns, 2) * np.pi / 4
        assert_detected(student, synthesize_melody(PITCHES[tune], phases, NOTE_SAMPLES, RATE), tune)
