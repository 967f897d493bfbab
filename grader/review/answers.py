"""An index of the answers to each manually marked question, grouped for marking."""

import statistics
from collections import Counter, defaultdict
from functools import cached_property

from msgspec import Struct

from grader.gradebook.audit_log import Change, ManualScore, ScoreRecord
from grader.gradebook.cache import GradeCache
from grader.gradebook.course_snapshot import make_check_key
from grader.gradebook.manual_scores import ScoringGuide
from grader.gradebook.models import AnswerIdentity, identify_answer
from grader.gradebook.statistics import ExerciseStatuses, get_statuses
from grader.review.figures import has_figures


class AnswerGroup(Struct, frozen=True):
    """Students with identical answers whose current score comes from the same change, or none."""

    digest: str
    students: list[str]
    change: Change[ScoreRecord] | None
    points: float | None

    @property
    def sort_key(self) -> tuple[str, str]:
        """A fixed order of groups that does not follow the students' names."""
        return self.digest, self.students[0]

    @property
    def revision(self) -> int:
        return self.change.id if self.change else 0

    @property
    def score(self) -> ManualScore:
        return self.change.value.score if self.change else ManualScore()


class MarkerProgress(Struct, frozen=True):
    """`mean` is per student."""

    answer_count: int
    student_count: int
    mean: float


class QuestionAnswers:
    """The answer groups of one question at one point in time."""

    def __init__(self, guide: ScoringGuide, groups: list[AnswerGroup]) -> None:
        self.guide = guide
        self.question = guide.question
        self.groups = sorted(groups, key=lambda group: group.sort_key)
        self.unmarked = [group for group in self.groups if group.points is None]
        self.marked_count = len(self.groups) - len(self.unmarked)

    def find_groups(self, digest: str) -> list[AnswerGroup]:
        return [group for group in self.groups if group.digest == digest]

    def find_group(self, digest: str, student: str) -> AnswerGroup | None:
        return next((g for g in self.find_groups(digest) if student in g.students), None)

    @cached_property
    def progress_by_marker(self) -> dict[str, MarkerProgress]:
        """The marked answers of each marker, credited to whoever changed them last."""
        points: dict[str, list[float]] = defaultdict(list)
        answer_counts: Counter[str] = Counter()
        for group in self.groups:
            if group.change and group.points is not None:
                points[group.change.author] += [group.points] * len(group.students)
                answer_counts[group.change.author] += 1
        return {
            marker: MarkerProgress(answer_counts[marker], len(values), statistics.fmean(values))
            for marker, values in points.items()
        }


class AnswerIndex:
    """Follows a `GradeCache`. `identities` and `statuses` are by question and then by student.

    A student who is waiting for a regrade stays in the index with their previous result.
    """

    def __init__(self, cache: GradeCache) -> None:
        self.cache = cache
        self.identities: dict[str, dict[str, AnswerIdentity]] = defaultdict(dict)
        self.statuses: dict[str, dict[str, ExerciseStatuses]] = defaultdict(dict)
        self._result_ids: dict[str, int | None] = {}
        self._rows: object = None
        self._has_figures: dict[int, bool] = {}
        self._questions: dict[str, tuple[int | None, QuestionAnswers]] = {}
        self.refresh()

    def refresh(self) -> None:
        if self._rows is self.cache.rows:
            return
        result_ids = {student: row.result_id for student, row in self.cache.rows.items()}
        if result_ids != self._result_ids:
            for student in result_ids.keys() | self._result_ids.keys():
                if result_ids.get(student) != self._result_ids.get(student):
                    self._index_student(student)
            self._result_ids = result_ids
        self._rows = self.cache.rows

    def _index_student(self, student: str) -> None:
        record = self.cache.gradebook.get_record(student, with_images=False)
        found = {}
        if record and record.result:
            self.cache.get_grade(student, record)
            for exercise, check in record.result.checks():
                if identity := identify_answer(check, record.result.sha256):
                    question = make_check_key(exercise.id, check.id)
                    found[question] = identity
                    self.statuses[question][student] = get_statuses(exercise)
        for question in self.identities.keys() | found.keys():
            if self.identities[question].pop(student, None) != found.get(question):
                self._questions.pop(question, None)
            if question in found:
                self.identities[question][student] = found[question]

    def get_question(self, question: str) -> QuestionAnswers:
        calculator = self.cache.calculator
        guide = calculator.guides[question]
        latest_id = calculator.changes.latest_id_by_subject.get(question)
        cached_id, answers = self._questions.get(question, (None, None))
        if answers is None or answers.guide is not guide or cached_id != latest_id:
            answers = QuestionAnswers(guide, self._build_groups(guide))
            self._questions[question] = latest_id, answers
        return answers

    def list_questions(self) -> list[QuestionAnswers]:
        return list(map(self.get_question, self.cache.calculator.guides))

    def _build_groups(self, guide: ScoringGuide) -> list[AnswerGroup]:
        question, changes = guide.question.id, self.cache.calculator.changes
        groups: dict[tuple[str, int | None], AnswerGroup] = {}
        points_by_score: dict[ManualScore, float | None] = {}
        for student, identity in sorted(self.identities[question].items()):
            change = changes.find_score(question, student, identity)
            key = identity.digest, change.id if change else None
            if key not in groups:
                score = change.value.score if change else ManualScore()
                if score not in points_by_score:
                    points_by_score[score] = guide.compute_points(score)
                groups[key] = AnswerGroup(identity.digest, [], change, points_by_score[score])
            groups[key].students.append(student)
        return list(groups.values())

    def count_submissions(self, question: str, students: list[str]) -> int:
        identities = self.identities[question]
        return len({identities[student].submission_sha256 for student in students})

    def may_have_different_figures(self, question: str, students: list[str]) -> bool:
        """Return whether the same words, such as "see the plot", may describe different figures."""
        if self.count_submissions(question, students) < 2:
            return False
        for result_id in filter(None, map(self._result_ids.get, students)):
            if result_id not in self._has_figures:
                outputs = self.cache.gradebook.get_outputs(result_id)
                self._has_figures[result_id] = has_figures(outputs)
            if self._has_figures[result_id]:
                return True
        return False

    def find_earlier_score(self, question: str, student: str) -> Change[ScoreRecord] | None:
        """Return the latest score of an earlier answer, if the current one was never scored."""
        changes = self.cache.calculator.changes
        history = changes.scores[question].get(student)
        if not history or changes.find_score(question, student, self.identities[question][student]):
            return None
        return history[-1] if history[-1].value.score != ManualScore() else None
