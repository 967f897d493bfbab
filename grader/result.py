"""The outcome of grading one submission; docs/results.md specifies its JSON form."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

from msgspec import Struct

CheckStatus = Literal[
    "passed", "failed", "missing", "error", "limit", "blocked", "pending", "fault"
]
ResultStatus = Literal["graded", "unchanged", "empty", "unreadable", "fault"]


class SourceLocation(Struct, frozen=True):
    """A line of the student's code: of a notebook's cell, or of a module if `cell` is None."""

    file: str
    cell: int | None = None
    line: int | None = None
    # Editors do not show cell numbers, so feedback quotes the line as well.
    code: str = ""

    def __str__(self) -> str:
        where = self.file if self.cell is None else f"cell {self.cell}"
        return f"{where}, line {self.line}" if self.line else where


class Comparison(Struct, frozen=True):
    """What a function returned on a small input; `expected` is None for a hidden check."""

    got: list[list[float]]
    expected: list[list[float]] | None
    # The largest difference in one entry that the check accepts, if it has such a bound.
    tolerance: float | None = None


class Image(Struct, frozen=True):
    """An image of a manually marked answer. The answer's Markdown may refer to it by `name`."""

    name: str
    media_type: str
    # Base64.
    data: str


class Hold(Struct, frozen=True):
    """A reason for which the score is not exported until the instructor accepts it."""

    kind: Literal["missing-module", "sandbox", "variant", "attempt"]
    # Students with an equal `kind` and `cause` can be accepted together.
    cause: str
    message: str


class CriterionResult(Struct, frozen=True):
    """A criterion of a written answer, and whether the marker found it."""

    text: str
    points: float
    met: bool


class Marking(Struct, frozen=True, kw_only=True):
    """What a person decided about a check. `override` is their reason for setting its score."""

    criteria: list[CriterionResult] = []
    adjustment: float = 0.0
    comments: list[str] = []
    override: str = ""


class ScoreAdjustment(Struct, frozen=True, kw_only=True):
    """The overrides and late penalty applied to the raw score. An unknown `penalty` is None."""

    raw_score: float | None
    override: str = ""
    penalty: float | None = 0.0
    lateness: str = ""
    penalty_override: str = ""


class CheckResult(Struct, kw_only=True):
    id: str
    title: str
    status: CheckStatus
    score: float | None
    max_score: float
    mistake: str | None = None
    message: str = ""
    hint: str = ""
    hidden: bool = False
    place: SourceLocation | None = None
    comparison: Comparison | None = None
    # Markdown, set for manually marked items only, and empty where no answer was found.
    answer: str | None = None
    images: list[Image] = []
    marking: Marking | None = None
    # For staff: it may quote rubrics and expected values, so no report shows it.
    detail: str = ""
    # For staff: a digest of a failed check's wrong output, which the similarity report compares.
    output_sha256: str = ""

    @property
    def written(self) -> bool:
        return self.answer is not None


def sum_scores(scores: Iterable[float | None]) -> float | None:
    """Return the sum, or None if any score is None: a fault must not read as a low score."""
    parts = list(scores)
    return None if None in parts else round(float(sum(filter(None, parts))), 6)


class ExerciseResult(Struct, kw_only=True):
    id: str
    title: str
    score: float | None
    pending: float
    max_score: float
    file: str | None
    checks: list[CheckResult]
    # For staff, with variants: digests of the student's and the reference's value of each name.
    answer_digests: dict[str, tuple[str, str]] = {}

    @classmethod
    def from_checks(cls, id: str, title: str, file: str | None, checks: list[CheckResult]) -> Self:
        return cls(
            id=id,
            title=title,
            score=sum_scores(check.score for check in checks),
            pending=sum_scores(c.max_score for c in checks if c.status == "pending") or 0.0,
            max_score=sum_scores(check.max_score for check in checks) or 0.0,
            file=file,
            checks=checks,
        )


class Notice(Struct, frozen=True):
    """Something that happened while reading or running, whether or not it cost points."""

    message: str
    place: SourceLocation | None = None


class Result(Struct, kw_only=True):
    format: int = 1
    submission: str
    assignment: str
    seed: int | None
    status: ResultStatus = "graded"
    reason: str = ""
    score: float | None = None
    pending: float = 0.0
    max_score: float = 0.0
    # Set for a student of a batch, whose `score` is what remains after any late penalty.
    settlement: ScoreAdjustment | None = None
    public_only: bool = False
    exercises: list[ExerciseResult] = []
    notices: list[Notice] = []
    holds: list[Hold] = []
    # The id from which the student's numbers derive: empty if unset, None without variants.
    variant: str | None = None
    # The directories that wrap the whole submission, which file names in the result omit.
    prefix: str = ""
    sha256: str = ""
    course_sha256: str = ""
    confinement: list[str] = []
    versions: dict[str, str] = {}

    def set_exercises(self, exercises: list[ExerciseResult]) -> Self:
        """Set the exercises and recompute the totals."""
        self.exercises = exercises
        self.score = sum_scores(exercise.score for exercise in exercises)
        self.pending = sum_scores(exercise.pending for exercise in exercises) or 0.0
        self.max_score = sum_scores(exercise.max_score for exercise in exercises) or 0.0
        return self

    def checks(self) -> Iterator[tuple[ExerciseResult, CheckResult]]:
        for exercise in self.exercises:
            for check in exercise.checks:
                yield exercise, check

    @property
    def automatic_percent(self) -> float:
        automatic = [check for _, check in self.checks() if not check.written]
        # In a kit, a check that only staff can run is pending.
        automatic = [check for check in automatic if check.status != "pending"]
        possible = sum(check.max_score for check in automatic)
        earned = sum(check.score or 0.0 for check in automatic)
        return round(100 * earned / possible, 6) if possible else 100.0
