"""The columns of the term page, and its students, joined through their rosters."""

import statistics
import threading
from collections.abc import Sequence
from typing import NamedTuple

from grader.gradebook.cache import GradeCache
from grader.gradebook.statistics import StudentSummary
from grader.lms.term import BatchStudents, TermStudent, join_students
from grader.review.answers import AnswerIndex


class TermColumn(NamedTuple):
    """An assignment. `summaries` has every student of its gradebook, including absent ones."""

    name: str
    title: str
    max_score: float
    mean: float | None
    unmarked_count: int
    summaries: dict[str, StudentSummary]
    students: BatchStudents


def build_term_column(cache: GradeCache, index: AnswerIndex) -> TermColumn:
    calculator, summaries = cache.calculator, cache.list_summaries()
    overridden = [record.entry for record in calculator.iter_overridden_absent_records()]
    scores = [s.score for s in summaries if s.score is not None and not s.hold_reason]
    return TermColumn(
        calculator.run.assignment,
        calculator.run.title,
        max((summary.max_score for summary in summaries), default=0.0),
        statistics.fmean(scores) if scores else None,
        sum(len(answers.unmarked) for answers in index.list_questions()),
        {summary.identity.student: summary for summary in summaries},
        BatchStudents([*calculator.enrollment.entries, *overridden], calculator.rosters),
    )


class TermCache:
    """Repeats the join, which is slow for a large class, only when its inputs change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches: Sequence[BatchStudents] = ()
        self._students: list[TermStudent] = []

    def get_students(self, batches: Sequence[BatchStudents]) -> list[TermStudent]:
        with self._lock:
            if batches != self._batches:
                self._students = join_students(batches)
            # Equal inputs are kept too, because comparing identical objects is faster.
            self._batches = batches
            return self._students
