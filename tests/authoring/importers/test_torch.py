"""Tests that create tensors and modules in the grader process."""

from support.imports import (
    create_answer_cell,
    create_test_cell,
    fill_in,
    get_scores,
    import_course,
    write_source,
)

LOSS = "def loss(w):\n    return (w**2).sum()"
TEST = """\
import torch
w = torch.tensor([1.0, 3.0], requires_grad=True)
value = loss(w)
assert value.dtype == torch.float32
value.backward()
assert torch.allclose(w.grad, torch.tensor([2.0, 6.0]))"""


def test_gradient_of_a_tensor_that_the_test_created(runner, tmp_path):
    cells = [create_answer_cell("q", LOSS), create_test_cell("q", TEST)]
    source = write_source(tmp_path / "source", "hw.ipynb", cells)
    with import_course(runner, source, tmp_path / "course") as course:
        assert get_scores(course.grade_path(source)) == {"q": 1}
        wrong = fill_in(course.read_starter(), {"q": LOSS.replace("**2", "**3")})
        assert get_scores(course.grade(wrong)) == {"q": 0}
