"""The term: one table of students by assignment."""

from collections.abc import Sequence
from typing import NamedTuple

from flask import render_template, request

from grader.gradebook.statistics import StudentSummary
from grader.lms.term import TermStudent
from grader.result import sum_scores
from grader.review.listing import paginate, search
from grader.review.request_context import get_state
from grader.review.term import TermColumn


class TermRow(NamedTuple):
    """A cell is None where the student is absent. `total` is None while any score is not final."""

    student: TermStudent
    cells: list[StudentSummary | None]
    total: float | None


def render_term() -> str:
    query = request.args.get("q", "")
    columns, students = get_state().get_term()
    page = paginate(search(students, query, lambda s: (s.id, s.name, s.email)))
    rows = [_build_row(student, columns) for student in page.items]
    return render_template("term.html", columns=columns, rows=rows, page=page, query=query)


def _build_row(student: TermStudent, columns: Sequence[TermColumn]) -> TermRow:
    cells = [
        column.summaries.get(student.submissions[index]) if index in student.submissions else None
        for index, column in enumerate(columns)
    ]
    total = sum_scores(None if cell.hold_reason else cell.score for cell in cells if cell)
    return TermRow(student, cells, total)
