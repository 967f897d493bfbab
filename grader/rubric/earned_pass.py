"""The parameters of an earned-PASS check, which `grading.perturbation` evaluates."""

from msgspec import Struct

from grader.runner.protocol.hooks import Watch


class EarnedPass(Struct, frozen=True):
    """See `Exercise.earned_pass`."""

    watch: Watch
    tolerance: float
    cases: int
    case_name: str
    relative_error: float | None
