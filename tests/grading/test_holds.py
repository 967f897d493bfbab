"""A score is held exactly when our environment can have cost points."""

import pytest
from support.submissions import F2, F2_POINTS, F3_IMPORTS

from grader import reports

MISSING = ("missing-module", "absent")
WRONG_RANK = "f2_rank = 5"
READ_RANK = "f2_rank = 0\nf2_rank = np.loadtxt('rank.txt')"
NETWORK = (
    "import socket\ntry:\n    socket.socket()\n    f2_rank = 2\nexcept OSError:\n    f2_rank = 0"
)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["from absent import rank", "del f2_rank\nf2_rank = rank(f2_C)"], MISSING),
        (
            ["import absent.sub as a", "def f(): return a.g()", "f2_rank = 0\nf2_rank = f()"],
            MISSING,
        ),
        (["def f():\n    import absent\n    return 2", "f2_rank = 0\nf2_rank = f()"], MISSING),
        (["from absent import *", "f2_rank = 0\nf2_rank = rank(f2_C)"], MISSING),
        (["import absent", "f2_null_vector = [0] * 5\nf2_null_vector[4] = absent.one"], MISSING),
        ([NETWORK], ("sandbox", "network access")),
        (
            ["import absent\ndef f(v): v[0] = absent.two", "v = [0]\nf(v)", "f2_rank = v[0]"],
            MISSING,
        ),
        (["f2_rank = 0", "%%time\nimport absent\nf2_rank = absent.two"], MISSING),
        (["from absent import k", "f2_rank = 0\ndef f(k=k): return k\nf2_rank = f()"], MISSING),
        (["f2_rank = 0\n__import__('absent')\nf2_rank = __import__('absent').two"], MISSING),
        (
            ["f2_rank = 0\n%load_ext absent", "%%absent\ndef f(): return 2", "f2_rank = f()"],
            MISSING,
        ),
        (["%%bash\necho wget rank.txt", READ_RANK], ("sandbox", "network access")),
        (["import absent\nabsent.download('rank.txt')", READ_RANK], MISSING),
        (
            ["import socket\nsocket.socket() and open('rank.txt', 'w').write('2')", READ_RANK],
            ("sandbox", "network access"),
        ),
    ],
)
def test_points_lost_to_the_environment_are_held(grade, cells, expected):
    result = grade(F2, *cells, only="F2")
    assert result.score < F2_POINTS
    assert [(hold.kind, hold.cause) for hold in result.holds] == [expected]
    assert expected[1] in reports.render(result, "text").rpartition("Total")[2]


@pytest.mark.parametrize(
    "cells",
    [
        ["import absent", "absent.plot(f2_C)"],
        ["import absent", "absent.plot(f2_C)\nnp.set_printoptions(absent.width)", WRONG_RANK],
        ["from google.colab import drive\ndrive.mount('/content/drive')", WRONG_RANK],
        [WRONG_RANK],
        ["import absent\ndef show(m): absent.plot(m)", "show(f2_C)", WRONG_RANK],
        ["import absent\nk = absent.figure()", "def f(k): return k\nf2_rank = f(5)"],
        ["import absent", READ_RANK],
        ["%load_ext absent", WRONG_RANK],
        ["%%bash\necho wget rank.txt", WRONG_RANK],
    ],
)
def test_other_losses_are_final(grade, cells):
    assert grade(F2, *cells, only="F2").holds == []


@pytest.mark.parametrize(
    "code",
    ["import absent\n@absent.jit\ndef f(): pass\nf()", "from absent import *\ndraw(f2_C)"],
)
def test_a_cell_continues_after_a_name_that_a_missing_module_left_unbound(grade, code):
    assert grade(F2, WRONG_RANK, f"{code}\nf2_rank = 2", only="F2").score == F2_POINTS


def test_a_pass_that_a_missing_module_would_print_is_held(grade):
    cells = ("rows = ['PASS']", "from absent import tabulate\nprint(tabulate(rows))")
    result = grade(F3_IMPORTS, *cells, only="F3")
    assert [(hold.kind, hold.cause) for hold in result.holds] == [MISSING]
