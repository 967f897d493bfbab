"""Compute final grades from automatic results, manual changes and the late policy."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from grader.gradebook.audit_log import (
    LATE_TARGET,
    TOTAL_TARGET,
    Change,
    ManualChanges,
    ManualScore,
    Override,
    make_hold_key,
)
from grader.gradebook.course_snapshot import load_course_snapshot, make_check_key
from grader.gradebook.database import Gradebook, StudentRecord
from grader.gradebook.enrollment import ROSTER_SETTINGS, Enrollment
from grader.gradebook.manual_scores import (
    ScoringGuide,
    apply_manual_scores,
    describe_outcome,
    is_stale,
)
from grader.gradebook.models import identify_answer
from grader.gradebook.variants import VariantAnswers, collect_variant_answers, find_variant_hold
from grader.lms.models import SubmissionEntry
from grader.lms.roster import Roster, RosterEntry
from grader.reports.common import format_points
from grader.result import CheckResult, Hold, Result, ScoreAdjustment

ABSENT_NOTE = "handed in nothing"
ATTEMPT_HOLD_MESSAGE = (
    "That download has another attempt, whose files are slightly newer, and neither has a "
    "submission time. To count that attempt instead, grade its download with --replace."
)


class StudentGrade(Struct, kw_only=True):
    """`status` is the result's, `lateness-unknown`, `waiting` (to be graded) or `absent`.

    The last two have no result. `stale_overrides` has the targets of overrides that were made for
    an earlier submission, and `holds` the holds that nobody has accepted.
    """

    student: str
    name: str = ""
    email: str = ""
    status: str
    result: Result | None = None
    note: str = ""
    stale_overrides: list[str] = []
    holds: list[Hold] = []
    variant_answers: VariantAnswers | None = None

    @property
    def score(self) -> float | None:
        return self.result.score if self.result else None

    @property
    def adjustment(self) -> ScoreAdjustment:
        adjustment = self.result and self.result.settlement
        return adjustment or ScoreAdjustment(raw_score=None, penalty=None)

    @property
    def label(self) -> str:
        return format_label(self.student, self.name)

    @property
    def hold_reason(self) -> str:
        """The reason why the score is not final; empty if it is final."""
        if not self.result or self.score is None:
            return f"{self.status}: {self.note}"
        if self.stale_overrides:
            return _describe_stale_overrides(self.stale_overrides)
        if self.result.public_only:
            return "graded with a student kit, which has the public checks only"
        reasons = list(map(_describe_hold, self.holds))
        if self.result.pending:
            pending = [check.id for _, check in self.result.checks() if check.status == "pending"]
            reasons.append(f"still to be marked: {', '.join(pending)}")
        return "; ".join(reasons)


class GradeCalculator:
    """Compute grades from the settings and manual changes of a gradebook. Picklable."""

    def __init__(self, gradebook: Gradebook) -> None:
        self.changes = ManualChanges()
        self.guides: dict[str, ScoringGuide] = {}
        with gradebook.transaction(write=False):
            self.run = gradebook.run
            self.snapshot = load_course_snapshot(gradebook)
            self.rosters = [r for n in ROSTER_SETTINGS if (r := gradebook.get_setting(n, Roster))]
            self.refresh(gradebook)
            entries = gradebook.get_entries()
        self.enrollment = Enrollment(entries, self.rosters, self.snapshot.late)
        self.warnings = [*self.enrollment.iter_warnings(), *self._iter_warnings()]

    def refresh(self, gradebook: Gradebook) -> list[Change[Any]]:
        """Apply and return the manual changes that were made since the last call."""
        changes = self.changes.refresh(gradebook)
        edited = {change.subject for change in changes if change.kind == "criterion"}
        for question in self.snapshot.questions:
            id = question.id
            if question.exercise in self.run.exercises and (id in edited or id not in self.guides):
                self.guides[id] = ScoringGuide(question, self.changes.criteria[id])
        return changes

    @property
    def ungraded_exercises(self) -> list[str]:
        return [id for id in self.snapshot.exercises if id not in self.run.exercises]

    def _iter_warnings(self) -> Iterator[str]:
        if ungraded := self.ungraded_exercises:
            yield f"This is not the whole assignment: {', '.join(ungraded)} were not graded."
        if self.snapshot.fingerprint != self.snapshot.graded_fingerprint:
            yield "The course has changed since the batch: run it again to apply changed checks."

    def get_outcomes(self, entry: SubmissionEntry, result: Result) -> dict[str, str]:
        """Return the automatic outcome of each override target in `result`."""
        lateness = self.enrollment.compute_lateness(entry, 0, 0)
        outcomes = {make_check_key(e.id, c.id): describe_outcome(c) for e, c in result.checks()}
        outcomes[TOTAL_TARGET] = f"{result.sha256} {result.max_score}"
        outcomes[LATE_TARGET] = f"{lateness.status} {lateness.days}"
        return outcomes

    def list_holds(self, entry: SubmissionEntry, result: Result) -> list[Hold]:
        """Return the holds of an automatic result, accepted or not."""
        holds: list[Hold | None] = [*result.holds]
        if result.variant is not None:
            holds.append(find_variant_hold(result, self.enrollment.list_ids(entry)))
        if entry.newer_source:
            holds.append(Hold("attempt", entry.newer_source, ATTEMPT_HOLD_MESSAGE))
        return list(filter(None, holds))

    def compute_grade(self, record: StudentRecord) -> StudentGrade:
        entry = record.entry
        name, email = self.enrollment.get_name_and_email(entry)
        grade = StudentGrade(student=entry.student, name=name, email=email, status="waiting")
        if record.is_absent and not self._has_total_override(entry.student):
            grade.status, notes = "absent", [ABSENT_NOTE]
        elif record.result and not record.is_outdated:
            notes = self._apply_changes(grade, record, record.result)
            grade.variant_answers = collect_variant_answers(record.result)
        else:
            notes = ["run the batch again to grade it"]
        notes.append(self.enrollment.matches[0].unmatched.get(entry.student, ""))
        grade.note = "; ".join(filter(None, notes))
        return grade

    def _has_total_override(self, student: str) -> bool:
        return TOTAL_TARGET in self.changes.overrides.get(student, ())

    def _apply_changes(
        self, grade: StudentGrade, record: StudentRecord, automatic: Result
    ) -> list[str]:
        """Set the result, status and holds of `grade`, and return its notes."""
        entry = record.entry
        overrides = self.changes.overrides.get(entry.student, {})
        if overrides:
            outcomes = self.get_outcomes(entry, automatic)
            overrides = {key: override for key, override in overrides.items() if key in outcomes}
            grade.stale_overrides = [
                key
                for key, override in overrides.items()
                if is_stale(override, automatic.sha256, outcomes[key])
                # A total for a subset of the exercises is not a total for the whole assignment.
                or (key == TOTAL_TARGET and override.outcome != outcomes[key])
            ]

        def find_score(key: str, check: CheckResult) -> tuple[ScoringGuide, ManualScore] | None:
            answer = identify_answer(check, automatic.sha256)
            change = self.changes.find_score(key, entry.student, answer) if answer else None
            return (self.guides[key], change.value.score) if change and key in self.guides else None

        result = apply_manual_scores(automatic, find_score, overrides, self.snapshot.prerequisites)
        if TOTAL_TARGET in overrides:
            result.score, result.pending = overrides[TOTAL_TARGET].points, 0.0
        if result.score is not None and overrides.keys() - {LATE_TARGET}:
            result.status, result.reason = "graded", ""
        grade.result, grade.status = result, result.status
        notes = [result.reason]
        if overrides:
            notes.append(f"overridden: {', '.join(overrides)}")
        if grade.stale_overrides:
            notes.append(_describe_stale_overrides(grade.stale_overrides))
        if TOTAL_TARGET not in overrides:
            notes += self._apply_holds(grade, entry, automatic)
        result.holds = [hold for hold in result.holds if hold in grade.holds]
        adjustment = result.settlement = self._compute_adjustment(record, result, overrides)
        if result.score is not None and adjustment.penalty is None:
            grade.status, result.score = "lateness-unknown", None
            result.reason = "the late penalty is still to be decided"
            notes.append(adjustment.lateness.rstrip("."))
        elif result.score is not None and adjustment.penalty:
            result.score = round(result.score - adjustment.penalty, 6)
            notes.append(f"late, less {format_points(adjustment.penalty)}")
        return notes

    def _apply_holds(
        self, grade: StudentGrade, entry: SubmissionEntry, automatic: Result
    ) -> list[str]:
        """Add the unaccepted holds to `grade`, and return a note for every hold."""
        acceptances, notes = self.changes.accepted_holds.get(entry.student, {}), []
        for hold in self.list_holds(entry, automatic):
            acceptance = acceptances.get(make_hold_key(hold))
            if acceptance and acceptance.submission_sha256 == automatic.sha256:
                notes.append(f"accepted despite {hold.kind} ({hold.cause})")
            else:
                grade.holds.append(hold)
                notes.append(_describe_hold(hold))
        return notes

    def _compute_adjustment(
        self, record: StudentRecord, result: Result, overrides: Mapping[str, Override]
    ) -> ScoreAdjustment:
        if result.score is None:
            return ScoreAdjustment(raw_score=None, penalty=None)
        reason = overrides[TOTAL_TARGET].reason if TOTAL_TARGET in overrides else ""
        if late_override := overrides.get(LATE_TARGET):
            return ScoreAdjustment(
                raw_score=result.score,
                override=reason,
                penalty=min(late_override.points, result.score),
                penalty_override=late_override.reason,
            )
        if record.is_absent or not self.snapshot.late:
            return ScoreAdjustment(raw_score=result.score, override=reason)
        lateness = self.enrollment.compute_lateness(record.entry, result.score, result.max_score)
        return ScoreAdjustment(
            raw_score=result.score,
            override=reason,
            penalty=None if lateness.status == "unknown" else lateness.penalty,
            lateness=lateness.explanation if lateness.status in ("late", "unknown") else "",
        )

    def make_absent_record(self, student: str) -> StudentRecord:
        """Return a record with an empty result, to which a total override can apply."""
        listed, points = self.enrollment.absent[student], self.snapshot.points_by_exercise
        ids = listed.ids if student == listed.id else [listed.id, *listed.ids]
        entry = SubmissionEntry(student, listed.name, email=listed.email, ids=ids)
        result = Result(
            submission="",
            assignment=self.run.assignment,
            seed=None,
            status="empty",
            reason=ABSENT_NOTE,
            max_score=round(sum((points.get(id, 0.0) for id in self.run.exercises), 0.0), 6),
        )
        return StudentRecord(entry, result, is_absent=True)

    def iter_overridden_absent_records(self) -> Iterator[StudentRecord]:
        """Yield the students who submitted nothing but were given a total."""
        return map(
            self.make_absent_record, filter(self._has_total_override, self.enrollment.absent)
        )

    def iter_absent_grades(self) -> Iterator[StudentGrade]:
        """Yield the students who submitted nothing and have no total override."""
        absent = self.enrollment.absent.items()
        return (make_absent_grade(id, e) for id, e in absent if not self._has_total_override(id))


def format_label(student: str, name: str) -> str:
    return f"{name} ({student})" if name else student


def _describe_hold(hold: Hold) -> str:
    return f"held for {hold.kind} ({hold.cause})"


def _describe_stale_overrides(targets: list[str]) -> str:
    return (
        f"the override of {', '.join(targets)} was made for earlier work, so confirm or remove it"
    )


def make_absent_grade(student: str, entry: RosterEntry) -> StudentGrade:
    return StudentGrade(
        student=student, name=entry.name, email=entry.email, status="absent", note=ABSENT_NOTE
    )
