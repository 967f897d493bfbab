from grader.rubric import Generator, Work, assert_agrees, assert_equal, draw

from ..common_staff import (
    draw_larger_sizes,
)
from .l4 import equivalent, forward_size, image_matrix, l4, modes, strided, transposed_size


def draw_settings(rng: Generator) -> list[tuple[int, int, int]]:
    """Draw (kernel, stride, padding), with every stride, and padding from none to kernel - 1."""
    kernels = rng.integers(1, 9, 10).tolist()
    drawn = [(k, i % 5 + 1, int(rng.integers(k))) for i, k in enumerate(kernels)]
    return sorted([(1, 1, 0), (1, 3, 0), (4, 2, 3), (7, 2, 3), *drawn])


@l4.check(points=0.5, hidden=True, needs=[forward_size], before=transposed_size)
def any_forward_size(student: Work, reference: Work, rng: Generator) -> None:
    """conv_output_size is right for other sizes"""
    cases = [(1, 1, 1, 0), (1, 5, 2, 2), (3, 2, 2, 3), (224, 7, 2, 3)]
    cases += [(k + int(rng.integers(30)), k, s, p) for k, s, p in draw_settings(rng)]
    assert_agrees(student, reference, "conv_output_size", sorted(cases), assert_equal)


@l4.check(points=0.5, hidden=True, needs=[transposed_size], before=modes)
def any_transposed_size(student: Work, reference: Work, rng: Generator) -> None:
    """transposed_output_size is right for other sizes"""
    cases = [(1, 1, 1, 0, 0), (1, 3, 4, 1, 3), (5, 2, 2, 3, 1), (112, 7, 2, 3, 1)]
    for k, s, p in draw_settings(rng):
        cases.append((k + int(rng.integers(30)), k, s, p, int(rng.integers(s))))
    assert_agrees(student, reference, "transposed_output_size", sorted(cases), assert_equal)


@l4.check(points=0.5, hidden=True, needs=[modes], before=equivalent)
def any_mode(student: Work, reference: Work, rng: Generator) -> None:
    """mode_padding is right for other kernels"""
    kernels = (4, 7, 9, int(rng.integers(10, 40)))
    cases = [(k, mode) for k in kernels for mode in ("valid", "full")]
    cases += [(k | 1, "same") for k in kernels]
    assert_agrees(student, reference, "mode_padding", sorted(cases), assert_equal)


@l4.check(points=0.5, hidden=True, needs=[equivalent], before=strided)
def any_equivalent(student: Work, reference: Work, rng: Generator) -> None:
    """equivalent_convolution is right for other settings"""
    assert_agrees(student, reference, "equivalent_convolution", draw_settings(rng), assert_equal)


@l4.check(points=0.5, hidden=True, needs=[strided], before=image_matrix)
def any_strided(student: Work, reference: Work, rng: Generator) -> None:
    """strided_matrix is right for other sizes"""
    sizes = [(n_in, taps, int(rng.integers(2, 6))) for n_in, taps in draw_larger_sizes(rng)]
    sizes += [(1, 1, 1), (4, 2, 5), (8, 4, 1)]
    cases = [(n_in, draw(rng, taps), stride) for n_in, taps, stride in sorted(sizes)]
    assert_agrees(student, reference, "strided_matrix", cases)


@l4.check(points=0.5, hidden=True, needs=[image_matrix])
def any_image_matrix(student: Work, reference: Work, rng: Generator) -> None:
    """matrix_2d is right for other shapes"""
    sizes = [((1, 1), (1, 1)), ((1, 5), (1, 2)), ((2, 3), (1, 1)), ((4, 2), (3, 1))]
    for height, width in ((5, 7), (8, 6)):
        kh, kw = rng.permutation([2, 3, 4, 5])[:2].tolist()
        sizes.append(((height, width), (kh, kw)))
    cases = [(shape, draw(rng, *kernel)) for shape, kernel in sizes]
    assert_agrees(student, reference, "matrix_2d", cases)
