"""Summarize a class: the score distribution, pass rates, misconceptions and holds."""

import functools
import statistics
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from grader.gradebook.database import BatchRun
from grader.gradebook.grades import StudentGrade
from grader.gradebook.variants import VariantAnswers, find_copied_answers
from grader.reports.common import format_count
from grader.result import ExerciseResult, Hold

BIN_COUNT = 10


class StudentLabel(Struct, frozen=True):
    student: str
    label: str
    status: str = ""
    note: str = ""
    # The id, and the name and email address of each group member.
    search_fields: tuple[str, ...] = ()


class ExerciseStatuses(Struct, frozen=True, cache_hash=True):
    """The automatic checks of an exercise, as (id, title, status)."""

    exercise: str
    checks: tuple[tuple[str, str, str], ...]


class StudentSummary(Struct, frozen=True):
    """The part of a grade that lists and statistics need; small enough to keep for a whole term."""

    identity: StudentLabel
    hold_reason: str
    holds: list[Hold]
    submission_sha256: str
    score: float | None = None
    max_score: float = 0.0
    pending: float = 0.0
    statuses: tuple[ExerciseStatuses, ...] = ()
    # The hint, by exercise and mistake id.
    mistakes: dict[tuple[str, str], str] = {}
    variant_answers: VariantAnswers | None = None


# Most students share a few combinations of statuses, so equal values share one object.
_intern_statuses = functools.lru_cache(maxsize=4096)(ExerciseStatuses)


def get_statuses(exercise: ExerciseResult) -> ExerciseStatuses:
    checks = tuple([(c.id, c.title, c.status) for c in exercise.checks if c.answer is None])
    return _intern_statuses(exercise.id, checks)


def summarize_student(grade: StudentGrade) -> StudentSummary:
    search_fields = (grade.student, *grade.name.split("; "), *grade.email.split("; "))
    identity = StudentLabel(grade.student, grade.label, grade.status, grade.note, search_fields)
    result = grade.result
    common = (identity, grade.hold_reason, grade.holds, result.sha256 if result else "")
    # A student whose lateness is unknown still counts in the statistics.
    score = grade.adjustment.raw_score if grade.score is None else grade.score
    if result is None or score is None:
        return StudentSummary(*common)
    mistakes: dict[tuple[str, str], str] = {}
    for exercise in result.exercises:
        mistakes |= {(exercise.id, c.mistake): c.hint for c in exercise.checks[::-1] if c.mistake}
    return StudentSummary(
        *common,
        score,
        result.max_score,
        result.pending,
        tuple(map(get_statuses, result.exercises)),
        mistakes,
        grade.variant_answers,
    )


@dataclass
class CheckCounts:
    exercise: str
    title: str
    passed: int = 0
    attempted: int = 0


@dataclass
class Misconception:
    exercise: str
    id: str
    hint: str
    students: list[StudentLabel] = field(default_factory=list)


@dataclass
class HoldCause:
    """The students with an unaccepted hold of one cause. `message` is the first student's."""

    kind: str
    cause: str
    message: str
    students: list[StudentLabel] = field(default_factory=list)


class ClassSummary:
    """Statistics of a class. Students without a score are excluded from every figure."""

    def __init__(self, run: BatchRun, warnings: list[str], students: list[StudentSummary]) -> None:
        self.run = run
        self._students = students
        self._scored = [student for student in students if student.score is not None]
        self.scores = [student.score or 0.0 for student in self._scored]
        self.max_score = max((student.max_score for student in self._scored), default=0.0)
        self.pending = sum(bool(student.pending) for student in self._scored)
        self.unscored = [student.identity for student in students if student.score is None]
        self.noted = [student.identity for student in self._scored if student.identity.note]
        self.warnings = list(warnings)
        if unknown_count := sum(student.status == "lateness-unknown" for student in self.noted):
            self.warnings.append(
                f"The lateness of {format_count(unknown_count, 'submission')} is unknown. Such a "
                "submission has no final score, and counts in these statistics without a penalty."
            )

    @cached_property
    def checks(self) -> dict[tuple[str, str], CheckCounts]:
        counts_by_check: dict[tuple[str, str], CheckCounts] = {}
        combinations = Counter(each for student in self._scored for each in student.statuses)
        for statuses, student_count in combinations.items():
            for id, title, status in statuses.checks:
                empty = CheckCounts(statuses.exercise, title)
                counts = counts_by_check.setdefault((statuses.exercise, id), empty)
                if status == "passed":
                    counts.passed += student_count
                if status not in ("missing", "blocked"):
                    counts.attempted += student_count
        return counts_by_check

    @cached_property
    def misconceptions(self) -> list[Misconception]:
        found: dict[tuple[str, str], Misconception] = {}
        for student in self._scored:
            for key, hint in student.mistakes.items():
                if key not in found:
                    found[key] = Misconception(*key, hint)
                found[key].students.append(student.identity)
        return sorted(found.values(), key=lambda m: (-len(m.students), m.exercise, m.id))

    @cached_property
    def holds(self) -> list[HoldCause]:
        found: dict[tuple[str, str], HoldCause] = {}
        for student in self._students:
            for hold in student.holds:
                empty = HoldCause(hold.kind, hold.cause, hold.message)
                found.setdefault((hold.kind, hold.cause), empty).students.append(student.identity)
        return sorted(found.values(), key=lambda h: (-len(h.students), h.kind, h.cause))

    @property
    def copied_answers(self) -> list[str]:
        return find_copied_answers({s.identity.student: s.variant_answers for s in self._scored})

    @property
    def median(self) -> float:
        return statistics.median(self.scores)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @cached_property
    def distribution(self) -> list[tuple[float, float, int]]:
        """The lower bound, upper bound and count of each bin; the last includes its upper bound."""
        width = (self.max_score or 1) / BIN_COUNT
        counts = [0] * BIN_COUNT
        for score, count in Counter(self.scores).items():
            counts[max(0, min(int(round(score / width, 9)), BIN_COUNT - 1))] += count
        return [(i * width, (i + 1) * width, count) for i, count in enumerate(counts)]
