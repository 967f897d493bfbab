"""The grades of one batch, separated into final ones and those that export must withhold."""

from collections.abc import Collection

from grader.errors import GraderError
from grader.gradebook.audit_log import accept_hold, get_default_author
from grader.gradebook.database import Gradebook
from grader.gradebook.grades import GradeCalculator
from grader.gradebook.variants import find_copied_answers
from grader.lms.roster import Roster, RosterMatch, normalize_id
from grader.lms.sheets import FinalScores
from grader.lms.term import BatchStudents, identify_submitters
from grader.reports import html


class FinalGrades:
    """A snapshot of `gradebook`. `grades` has every student, and `scores` only final scores."""

    def __init__(self, gradebook: Gradebook, is_partial: bool) -> None:
        self.calculator = calculator = GradeCalculator(gradebook)
        self.run = calculator.run
        if (ungraded := calculator.ungraded_exercises) and not is_partial:
            raise GraderError(
                f"the batch in {gradebook.directory} did not grade {', '.join(ungraded)}; run it "
                f"again without --only, or pass --partial to export {', '.join(self.run.exercises)}"
            )
        records = [*gradebook.iter_records(), *calculator.iter_overridden_absent_records()]
        self.students = BatchStudents([record.entry for record in records], calculator.rosters)
        self.grades = {r.entry.student: calculator.compute_grade(r) for r in records}
        copied = find_copied_answers({id: g.variant_answers for id, g in self.grades.items()})
        self.warnings = [*calculator.warnings, *copied]
        final = {id: grade.score for id, grade in self.grades.items() if not grade.hold_reason}
        maxima = [grade.result.max_score for grade in self.grades.values() if grade.result]
        self.scores = FinalScores(
            {id: score for id, score in final.items() if score is not None}, max(maxima, default=0)
        )

    def match(self, roster: Roster) -> RosterMatch:
        """Match the students with `roster`, using what the batch's own rosters say about them."""
        others = [other for other in self.students.rosters if other != roster]
        identities = identify_submitters(self.students._replace(rosters=others))
        return roster.match(self.students.entries, identities)

    def render_feedback(self, student: str) -> bytes:
        grade = self.grades[student]
        assert grade.result
        return html.render(grade.result, grade.label).encode()


def accept_holds(
    gradebook: Gradebook, students: Collection[str], causes: Collection[str]
) -> set[str]:
    """Accept the held scores of `students`, and all that have a cause or kind in `causes`.

    Return the members of `students` and `causes` that matched a hold, accepted before or now.
    """
    calculator, matched = GradeCalculator(gradebook), set[str]()
    for record in gradebook.iter_records(with_images=False):
        entry, result = record.entry, record.result
        if not result or record.is_outdated:
            continue
        ids = set(map(normalize_id, (entry.student, *calculator.enrollment.list_ids(entry))))
        for hold in calculator.list_holds(entry, result):
            selectors = {student for student in students if normalize_id(student) in ids}
            selectors |= {hold.cause, hold.kind}.intersection(causes)
            matched |= selectors
            if selectors and hold in calculator.compute_grade(record).holds:
                accept_hold(gradebook, get_default_author(), entry.student, hold, result.sha256)
    return matched
