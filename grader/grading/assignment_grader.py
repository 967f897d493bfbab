"""Grade submissions of one assignment."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from grader.course.course import Assignment
from grader.course.recording import read_recording
from grader.errors import GraderError, RunnerError
from grader.feedback.builder import FeedbackBuilder
from grader.grading.check_runner import CheckRunner
from grader.grading.holds import find_holds
from grader.grading.illustrations import DrawingRequiredError, Illustrations, find_illustrations
from grader.grading.manual_items import ManualAnswers
from grader.grading.matching import select_program
from grader.grading.reference import Reference
from grader.grading.rendering import index_outputs
from grader.grading.results import (
    build_run_notices,
    create_result,
    mark_ungraded,
    report_replaced_files,
    set_status,
)
from grader.grading.runtime import GradingRuntime
from grader.grading.variants import digest_answers, read_variant_id
from grader.result import ExerciseResult, Notice, Result
from grader.rubric import Exercise, Work
from grader.rubric.handle import AnswerSource, MissingAnswer
from grader.runner.protocol.messages import StepResult
from grader.runner.protocol.requests import Response
from grader.submission.program import Program
from grader.submission.reader import Submission
from grader.submission.written_answers import AnswerFinder


@dataclass
class GradingOutput:
    """A result, and the facts of the runs that produced it."""

    result: Result
    # As nbformat's JSON, by file and by cell number or line.
    outputs: dict[str, dict[int, bytes]] = field(default_factory=dict)
    step_results: dict[str, list[StepResult]] = field(default_factory=dict)
    # Filled only with `find_undefined`.
    undefined_names: set[str] = field(default_factory=set)


@dataclass
class Preparation:
    """What one grader of a batch computes for all the others."""

    reference_responses: dict[bytes, Response] = field(default_factory=dict)
    illustration_digests: dict[str, bytes] = field(default_factory=dict)


class AssignmentGrader:
    """Grade submissions of one assignment. Thread-safe."""

    def __init__(
        self,
        runtime: GradingRuntime,
        assignment: Assignment,
        only: Collection[str] = (),
        seed: int | None = None,
        keep_outputs: bool = False,
    ) -> None:
        course = assignment.course
        self.runtime = runtime
        self.assignment = assignment
        self.exercises = assignment.select_exercises(only)
        self.seed = course.settings.seed if seed is None else seed
        self.keep_outputs = keep_outputs
        self._illustrations = Illustrations({})
        self._reference: Reference | None = None
        is_public = self.seed == course.settings.seed
        source: AnswerSource
        if course.is_kit:
            if not is_public:
                raise GraderError(
                    f"a student kit can grade only with the course's seed, got --seed {seed}"
                )
            source = read_recording(course.root, assignment.name)
        else:
            # Responses for a private seed stay in memory.
            source = self._reference = Reference(runtime, assignment, persist=is_public)
        self.check_runner = CheckRunner(course, source, self.seed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reference:
            self._reference.close()

    def prepare_reference(self) -> Preparation:
        """Run every check against the reference, and return its responses."""
        if not self._reference or self.assignment.settings.variant:
            return Preparation()
        for exercise in self.exercises:
            for check in () if exercise.drive else exercise.checks:
                # A broken check is reported with each submission that reaches it.
                with suppress(Exception):
                    self.check_runner.get_reference_trace(exercise, check)
        return Preparation(reference_responses=self._reference.export_responses())

    def prepare_illustrations(self) -> Preparation:
        """Find the cells that need not build their figures. This repays itself only in a batch."""
        # A broken solution or runner is reported with each submission.
        with suppress(GraderError):
            if self._reference:
                digests = find_illustrations(self.runtime, self.assignment)
                return Preparation(illustration_digests=digests)
        return Preparation()

    def apply_preparation(self, preparation: Preparation) -> None:
        self._illustrations.digests.update(preparation.illustration_digests)
        if self._reference:
            self._reference.import_responses(preparation.reference_responses)

    def grade(self, submission: Submission, find_undefined: bool = False) -> GradingOutput:
        """Grade a submission. Raises `UnreadableError` if two files answer one exercise."""
        try:
            return self._grade(submission, find_undefined, self._illustrations)
        except DrawingRequiredError:
            return self._grade(submission, find_undefined, Illustrations({}))

    def _grade(
        self, submission: Submission, find_undefined: bool, illustrations: Illustrations
    ) -> GradingOutput:
        programs: dict[str, tuple[Program, list[Exercise]]] = {}
        for exercise in self.exercises:
            program = select_program(exercise, submission)
            programs.setdefault(program.path, (program, []))[1].append(exercise)
        result = create_result(self.assignment, self.seed, submission.name, submission.sha256)
        result.prefix = submission.prefix
        result.notices = [Notice(text) for text in submission.notices]
        result.notices += [Notice(f"{text}.") for text in submission.damaged]
        output = GradingOutput(result)
        results: dict[Exercise, ExerciseResult] = {}
        try:
            for program, exercises in programs.values():
                results |= self._run_program(
                    submission, program, exercises, output, find_undefined, illustrations
                )
        except RunnerError as error:
            return GradingOutput(
                self.build_ungraded_result(submission.name, error, submission.sha256)
            )
        result.set_exercises([results[exercise] for exercise in self.exercises])
        result.notices = list(dict.fromkeys(result.notices))
        result.holds = list(dict.fromkeys(result.holds))
        set_status(result, self.assignment, submission, [p for p, _ in programs.values()])
        return output

    def _run_program(
        self,
        submission: Submission,
        program: Program,
        exercises: Sequence[Exercise],
        output: GradingOutput,
        find_undefined: bool,
        illustrations: Illustrations,
    ) -> dict[Exercise, ExerciseResult]:
        """Grade the exercises that one program answers, and add its run's facts to `output`."""
        data, limits = self.assignment.data_files, self.assignment.limits
        finder = AnswerFinder(self.assignment.outliner, submission, data)
        manual_answers = ManualAnswers(finder, program, exercises)
        for transform in dict.fromkeys(e.transform for e in exercises if e.transform):
            program = transform(program)
        drivers = dict.fromkeys(exercise.drive for exercise in exercises if exercise.drive)
        drawings = {} if manual_answers.needs_outputs else illustrations.select_digests(program)
        session = self.runtime.create_session(
            submission,
            program,
            exercises,
            data,
            self.keep_outputs,
            limits,
            prefetch=not drivers,
            render_figures=manual_answers.needs_outputs,
            recorded_steps=drawings,
        )
        session.expected_drawings = drawings
        helpers = submission.find_helpers(program)
        results = {}
        with closing(session):
            for drive in drivers:
                drive(self.check_runner.create_handle(session), program, session.run_until, limits)
            session.start()
            outputs = output.outputs[program.path] = index_outputs(program, session.step_results)
            student = self.check_runner.create_handle(session)
            builder = FeedbackBuilder(program, session.step_results, limits, helpers)
            manual_results = {
                e: [
                    manual_answers.build_result(e, item, student, outputs)
                    for item in e.manual_items
                ]
                for e in exercises
            }
            if find_undefined:
                output.undefined_names.update(_find_undefined(exercises, student))
            with self._open_check_runner(student, output.result) as runner:
                # An earned-PASS check may consume the worker, so those exercises come last.
                for exercise in sorted(exercises, key=lambda e: any(c.perturbed for c in e.checks)):
                    digests = {}
                    if runner is not self.check_runner:
                        digests = digest_answers(
                            exercise, student, runner.create_reference_handle()
                        )
                    checks = (
                        runner.run_checks(exercise, session, builder) + manual_results[exercise]
                    )
                    results[exercise] = ExerciseResult.from_checks(
                        exercise.id, exercise.title, program.path, checks
                    )
                    results[exercise].answer_digests = digests
        illustrations.validate_session(program, session)
        result = output.result
        result.confinement = list(session.protections)
        result.notices += report_replaced_files(submission, program, data)
        result.notices += build_run_notices(program, helpers, session.step_results, limits)
        result.holds += find_holds(session.environment_causes, [program, *helpers], results)
        output.step_results[program.path] = session.step_results
        return results

    @contextmanager
    def _open_check_runner(self, student: Work, result: Result) -> Iterator[CheckRunner]:
        """Yield the shared runner or, with variants, one whose reference has the student's id."""
        name = self.assignment.settings.variant
        if name is None:
            yield self.check_runner
            return
        value = read_variant_id(student, name)
        variant = "" if value is ... else str(value).strip()
        # Files that disagree must not pass for the one id that is the student's own.
        result.variant = (
            variant if result.variant in (None, variant) else f"{result.variant} and {variant}"
        )
        if not variant:
            result.notices.append(Notice(f"`{name}` is not set: assign your own id to it."))
        if not self._reference:
            yield self.check_runner
            return
        with closing(Reference(self.runtime, self.assignment.with_variant(value), False)) as source:
            yield CheckRunner(self.assignment.course, source, self.seed)

    def build_ungraded_result(self, name: str, error: Exception, sha256: str = "") -> Result:
        result = create_result(self.assignment, self.seed, name, sha256)
        return mark_ungraded(result, self.exercises, error)


def _find_undefined(exercises: Sequence[Exercise], student: Work) -> Iterator[str]:
    for name in (name for exercise in exercises for name in exercise.names):
        try:
            student.value(name)
        except MissingAnswer:
            yield name
