"""The grades of a class in memory, recomputed only for the students that a write affects."""

import hashlib
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from grader.gradebook.audit_log import Change
from grader.gradebook.course_snapshot import SNAPSHOT_SETTING
from grader.gradebook.database import Gradebook, StudentRecord, StudentRow
from grader.gradebook.enrollment import ROSTER_SETTINGS
from grader.gradebook.grades import GradeCalculator, StudentGrade
from grader.gradebook.grades_csv import build_row
from grader.gradebook.models import strip_image_data
from grader.gradebook.statistics import StudentSummary, summarize_student


class CachedGrade(Struct, frozen=True):
    summary: StudentSummary
    csv_row: list[object]
    output_digest: str


def compute_output_digest(grade: StudentGrade) -> str:
    """Return a digest of everything from which a student's output files are rendered."""
    stripped = replace(grade, result=grade.result and strip_image_data(grade.result))
    return hashlib.sha256(msgspec.msgpack.encode(stripped)).hexdigest()


class GradeCache:
    """Call `refresh` at the start of a transaction, and the other methods within it."""

    def __init__(self, gradebook: Gradebook) -> None:
        self.gradebook = gradebook
        self.rows: dict[str, StudentRow] = {}
        self._data_version: object = None
        self._calculator_inputs: object = None
        self._grades: dict[str, CachedGrade] = {}
        self._summaries: list[StudentSummary] | None = None
        self.refresh()

    def refresh(self) -> None:
        """Invalidate what any connection has changed since the last call."""
        gradebook = self.gradebook
        with gradebook.transaction(write=False):
            if (version := gradebook.get_data_version()) == self._data_version:
                return
            rows = gradebook.get_student_rows()
            names = ("run", SNAPSHOT_SETTING, *ROSTER_SETTINGS)
            inputs = [*map(gradebook.get_raw_setting, names), *(r.entry for r in rows.values())]
            if inputs != self._calculator_inputs:
                self.calculator = GradeCalculator(gradebook)
                self._calculator_inputs = inputs
                self._grades.clear()
                self._summaries = None
            else:
                # The slice leaves out `output_digest`, on which no grade depends.
                self._invalidate(s for s, row in rows.items() if row[:3] != self.rows[s][:3])
            for change in self.calculator.refresh(gradebook):
                self._invalidate(self._find_affected_students(change))
            self.rows, self._data_version = rows, version

    def _find_affected_students(self, change: Change[Any]) -> Iterable[str]:
        if change.kind == "score":
            return list(change.value.submissions)
        if change.kind != "criterion":
            return [change.subject]
        scores = self.calculator.changes.scores[change.subject]
        if change.value is None or change.value.points is not None:
            return scores
        return [
            student
            for student, history in scores.items()
            if any(change.item in each.value.score.selected for each in history)
        ]

    def _invalidate(self, students: Iterable[str]) -> None:
        for student in students:
            self._grades.pop(student, None)
            self._summaries = None

    def list_students(self) -> list[str]:
        """Return the students who submitted, in order of id, and then the absent ones."""
        return [*self.rows, *self.calculator.enrollment.absent]

    def get_record(self, student: str, with_images: bool = True) -> StudentRecord:
        record = self.gradebook.get_record(student, with_images)
        return record or self.calculator.make_absent_record(student)

    def get_grade(self, student: str, record: StudentRecord | None = None) -> CachedGrade:
        """Return the grade of `student`. Pass their `record` if it has been decoded already."""
        if student not in self._grades:
            record = record or self.get_record(student, with_images=False)
            grade = self.calculator.compute_grade(record)
            self._grades[student] = CachedGrade(
                summarize_student(grade),
                build_row(grade, self.calculator.run.exercises),
                compute_output_digest(grade),
            )
        return self._grades[student]

    def list_summaries(self) -> list[StudentSummary]:
        """Return the same list object until a grade is invalidated."""
        if self._summaries is None:
            self._summaries = [self.get_grade(student).summary for student in self.list_students()]
        return self._summaries

    def load_grades(self, deadline: float) -> bool:
        """Compute missing grades until `time.monotonic()` passes `deadline`; return if all are."""
        if self._summaries is not None:
            return True
        for student in self.list_students():
            if student not in self._grades:
                self.get_grade(student)
                if time.monotonic() > deadline:
                    return False
        self.list_summaries()
        return True
