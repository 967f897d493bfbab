"""Grade a download into a gradebook, reusing the results that are still valid."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace

from grader.batch.job import Executor, JobSettings, LostTask, Task, TaskGrader, TaskOutput
from grader.batch.plan import BatchOptions, BatchPlan, plan_batch
from grader.errors import GraderError, RunnerError
from grader.gradebook.course_snapshot import (
    SNAPSHOT_SETTING,
    CourseSnapshot,
    build_course_snapshot,
    save_course_snapshot,
)
from grader.gradebook.database import Gradebook, lock_output_directory
from grader.gradebook.output_writer import OutputWriter, get_student_paths
from grader.gradebook.statistics import ClassSummary
from grader.grading.pipeline import GradingOptions
from grader.grading.runtime import GradingRuntime
from grader.lms.download import DownloadReader
from grader.lms.models import SubmissionEntry
from grader.lms.roster import Roster
from grader.submission.dependencies import GRADEBOOK_FILE_NAME
lazy from grader.batch.dask_executor import DaskExecutor
lazy from grader.batch.local_executor import LocalExecutor
lazy from grader.lms.roster_reader import read_roster

STAGING_DIRECTORY_NAME = ".staging"
# With fewer submissions, preparing the jobs takes longer than it saves.
MIN_PREPARED_COUNT = 5
# No task starts during a commit, so commits are spaced to take this fraction of the time at most.
MAX_COMMIT_FRACTION = 0.03
MIN_COMMIT_INTERVAL_SECONDS = 0.2
MAX_COMMIT_INTERVAL_SECONDS = 1.0

# Takes the number of submissions, and yields a function to call with each number that finished.
type ProgressFactory = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass
class BatchReport:
    plan: BatchPlan
    summary: ClassSummary


def run_batch(
    runtime: GradingRuntime, batch: BatchOptions, options: GradingOptions, progress: ProgressFactory
) -> BatchReport:
    """Grade `batch.source`. `runtime` must hide the source and the output directory."""
    output = batch.output_directory.resolve()
    if batch.source.resolve() in (output, output / "feedback", output / "results"):
        raise GraderError(f"--out {output} would write among the submissions; choose another")
    if (output / "grades.csv").exists() and not (output / GRADEBOOK_FILE_NAME).exists():
        raise GraderError(f"{output} has a grades.csv that no batch wrote; choose another --out")
    roster = read_roster(batch.roster) if batch.roster else None
    with ExitStack() as stack:
        reader = DownloadReader(batch.source, runtime.course, options.assignment, output)
        stack.enter_context(closing(reader))
        if not reader.entries:
            raise GraderError(f"{batch.source} holds no submission")
        # The directory will contain the seed and all submissions.
        output.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(lock_output_directory(output))
        gradebook = stack.enter_context(Gradebook(output, create=True))
        plan = plan_batch(runtime, batch, options, reader, gradebook)
        cluster = None
        if batch.scheduler and plan.outdated:  # connect before any result is outdated
            cluster = stack.enter_context(closing(DaskExecutor(batch.scheduler)))
        writer = _apply_plan(plan, reader.source, roster, gradebook)
        if plan.outdated:
            options = replace(options, course=str(runtime.course.root), seed=plan.run.seed)
            options = replace(options, assignment=plan.assignment.name)
            settings = JobSettings(options, writer.calculator)
            runner = _TaskRunner(runtime, settings, plan, reader, gradebook)
            try:
                with progress(len(plan.outdated)) as advance:
                    runner.run_tasks(cluster, batch.job_count, advance)
            except BaseException:
                with suppress(GraderError, OSError):
                    writer.write_all_files()
                raise
        return BatchReport(plan, writer.write_all_files())


def _apply_plan(
    plan: BatchPlan, source: str, roster: Roster | None, gradebook: Gradebook
) -> OutputWriter:
    snapshot = build_course_snapshot(
        plan.assignment, gradebook.get_setting(SNAPSHOT_SETTING, CourseSnapshot)
    )
    enrollment = plan.enrollment
    with gradebook.transaction():
        gradebook.set_setting("run", plan.run)
        save_course_snapshot(gradebook, snapshot, plan.assignment)
        if roster:
            gradebook.set_setting("roster", roster)
        gradebook.update_enrollment(source, enrollment.entries, enrollment.withdrawn)
        gradebook.set_outdated(
            [*(entry.student for entry in plan.outdated), *enrollment.unavailable]
        )
        writer = OutputWriter(gradebook)
        if plan.outdated:
            # Before the commit, so that no crash leaves an outdated score in grades.csv.
            writer.write_all_files()
    return writer


class _TaskRunner:
    """Send the outdated submissions of `plan` to an executor, and store what comes back."""

    def __init__(
        self,
        runtime: GradingRuntime,
        settings: JobSettings,
        plan: BatchPlan,
        reader: DownloadReader,
        gradebook: Gradebook,
    ) -> None:
        self.runtime = runtime
        self.settings = settings
        self.plan = plan
        self.reader = reader
        self.gradebook = gradebook
        self.staging_directory = gradebook.directory / STAGING_DIRECTORY_NAME
        self.pending: list[TaskOutput] = []
        self.commit_time = 0.0

    def run_tasks(
        self, cluster: DaskExecutor | None, job_count: int, advance: Callable[[int], None]
    ) -> None:
        with ExitStack() as stack:
            for path in get_student_paths(self.staging_directory, "any"):
                path.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(shutil.rmtree, self.staging_directory, ignore_errors=True)
            stack.callback(self._commit)
            executor: Executor
            if cluster:
                cluster.start(self.plan.assignment, self.settings, self.reader)
                executor = cluster
            else:
                executor = LocalExecutor(
                    self.runtime, self.settings, self.reader, self.staging_directory, job_count
                )
                stack.enter_context(closing(executor))
                if len(self.plan.outdated) >= max(MIN_PREPARED_COUNT, 2 * job_count):
                    executor.prepare_jobs()
            # The cause of a fault may be temporary, such as a full disk or a killed process.
            faulted = self._run_pass(executor, self.plan.outdated, advance, is_final=False)
            self._run_pass(executor, faulted, advance, is_final=True)

    def _run_pass(
        self,
        executor: Executor,
        entries: list[SubmissionEntry],
        advance: Callable[[int], None],
        is_final: bool,
    ) -> list[SubmissionEntry]:
        """Grade `entries`, and return those with a fault. Only a final pass stores faults."""
        faulted = set()
        for outputs in executor.run(self._iter_tasks(entries)):
            for output in map(self._replace_lost_task, outputs):
                if output.result.status == "fault" and not is_final:
                    faulted.add(output.student)
                else:
                    self.pending.append(output)
                    advance(1)
            if time.monotonic() >= self.commit_time:
                self._commit()
        return [entry for entry in entries if entry.student in faulted]

    def _iter_tasks(self, entries: Iterable[SubmissionEntry]) -> Iterator[Task]:
        for entry in entries:
            submission = self.plan.unpacked.pop(entry.student, None)
            if not submission and entry.student in self.plan.stored:
                submission = self.gradebook.get_submission(entry.student)
            yield Task(entry, submission)

    def _replace_lost_task(self, output: TaskOutput | LostTask) -> TaskOutput:
        if isinstance(output, TaskOutput):
            return output
        job = TaskGrader(self.runtime, self.settings)
        with job.grader:
            return job.build_ungraded_output(
                output.task.load(self.reader), RunnerError(output.reason)
            )

    def _commit(self) -> None:
        """Store the pending results, and only then move their files into place."""
        outputs, self.pending = self.pending, []
        if not outputs:
            return
        gradebook, start_time = self.gradebook, time.monotonic()
        with gradebook.transaction():
            for output in outputs:
                gradebook.insert_result(output.student, self.plan.grading_key, output.result)
        # Under the write lock, the digest describes the files even if `review` also writes them.
        with gradebook.transaction():
            for output in outputs:
                output.stage_files(self.staging_directory)
                staged = get_student_paths(self.staging_directory, output.student)
                final = get_student_paths(gradebook.directory, output.student)
                for source, target in zip(staged, final, strict=True):
                    source.replace(target)
                gradebook.set_output_digest(output.student, output.files.output_digest)
        interval = (time.monotonic() - start_time) / MAX_COMMIT_FRACTION
        interval = min(max(interval, MIN_COMMIT_INTERVAL_SECONDS), MAX_COMMIT_INTERVAL_SECONDS)
        self.commit_time = time.monotonic() + interval
