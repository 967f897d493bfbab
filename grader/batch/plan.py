"""Decide what a batch must grade, without changing the gradebook."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from grader.batch.attempts import (
    explain_earlier_attempt,
    find_newer_source,
    get_current_digest,
    keep_anonymous_ids,
)
from grader.batch.job import unpack_entry
from grader.course.course import Assignment
from grader.course.settings import get_bundled_course
from grader.errors import GraderError, UnreadableError
from grader.gradebook.database import BatchRun, Gradebook, StudentState
from grader.gradebook.models import StoredSubmission
from grader.grading.cache_key import compute_grading_key
from grader.grading.pipeline import GradingOptions
from grader.grading.runtime import GradingRuntime
from grader.limits import MB
from grader.lms.download import DownloadReader
from grader.lms.models import SubmissionEntry
from grader.submission.reader import Submission
lazy from grader.grading.assignment_grader import AssignmentGrader
lazy from grader.grading.matching import choose_assignment

# This many submissions, spread over the class, decide which assignment it is.
VOTE_SAMPLE_SIZE = 101
UNANIMOUS_SAMPLE_SIZE = 15
PRELOAD_SAMPLE_SIZE = 3
# From this many submissions, tuning the fork server saves more time than it takes.
MIN_TUNED_COUNT = 8
# A seed of this size is exact in JSON readers that use doubles.
SEED_BITS = 52
MAX_CACHE_BYTES = 16 * MB


@dataclass(frozen=True)
class BatchOptions:
    source: Path
    output_directory: Path
    job_count: int
    roster: Path | None = None
    scheduler: str | None = None
    # Whether this download's submissions count even if they are earlier attempts.
    replace: bool = False


@dataclass
class EnrollmentChanges:
    """The effect of a download on the class. The dictionaries map a student to an explanation."""

    entries: list[SubmissionEntry] = field(default_factory=list)  # those that count
    kept: list[SubmissionEntry] = field(default_factory=list)  # from other downloads
    withdrawn: list[str] = field(default_factory=list)  # no longer in this download
    superseded: dict[str, str] = field(default_factory=dict)  # this download's attempt is earlier
    replaced: dict[str, str] = field(default_factory=dict)  # another download's attempt is earlier
    # Kept students whose batch was stopped before it stored their files.
    unavailable: dict[str, str] = field(default_factory=dict)


@dataclass
class BatchPlan:
    assignment: Assignment
    run: BatchRun
    grading_key: str
    enrollment: EnrollmentChanges
    outdated: list[SubmissionEntry]  # the submissions to grade
    # The students whose files are in the gradebook already.
    stored: set[str]
    # The files that planning has already unpacked, by student, up to `MAX_CACHE_BYTES`.
    unpacked: dict[str, StoredSubmission]


def plan_batch(
    runtime: GradingRuntime,
    batch: BatchOptions,
    options: GradingOptions,
    reader: DownloadReader,
    gradebook: Gradebook,
) -> BatchPlan:
    """Compare the download with `gradebook`. For a local batch, also start loading libraries."""
    return _Planner(runtime, batch, options, reader, gradebook).build_plan()


class _Planner:
    def __init__(
        self,
        runtime: GradingRuntime,
        batch: BatchOptions,
        options: GradingOptions,
        reader: DownloadReader,
        gradebook: Gradebook,
    ) -> None:
        self.runtime = runtime
        self.batch = batch
        self.options = options
        self.reader = reader
        self.previous_run = gradebook.get_setting("run", BatchRun)
        self.states = gradebook.get_student_states()
        self.unpacked: dict[str, StoredSubmission] = {}
        self.cache_bytes = 0

    def build_plan(self) -> BatchPlan:
        if not self.previous_run:
            self._preload_libraries(self.reader.entries)
        enrollment = self._compare_attempts()
        entries = [*enrollment.entries, *enrollment.kept]
        stored = {entry.student for entry in entries if self._is_stored(entry)}
        assignment = self._choose_assignment()
        run = self._build_run(assignment)
        parts = (compute_grading_key(assignment), run.exercises, run.seed, self.options.sandbox)
        key = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
        reusable = {student for student in stored if self._is_reusable(self.states[student], key)}
        outdated = [entry for entry in entries if entry.student not in reusable]
        if outdated and not self.batch.scheduler:
            self._preload_libraries([e for e in enrollment.entries if e.student not in reusable])
            self.runtime.require_sandbox()
        if outdated or len(run.exercises) < len(self.options.only):
            # An invalid course or option must stop the batch before it outdates any result.
            with AssignmentGrader(self.runtime, assignment, self.options.only, run.seed):
                pass
        # The files of a superseded attempt must not be graded.
        current = {entry.student for entry in enrollment.entries} - reusable
        unpacked = {student: self.unpacked[student] for student in current & self.unpacked.keys()}
        return BatchPlan(assignment, run, key, enrollment, outdated, stored, unpacked)

    def _compare_attempts(self) -> EnrollmentChanges:
        """Choose the attempt that counts for each student. Only known students' files are read."""
        changes, source = EnrollmentChanges(), self.reader.source
        enrolled = {id: state for id, state in self.states.items() if not state.is_withdrawn}
        keep_anonymous_ids(self.reader.entries, self.states)
        for entry in self.reader.entries:
            entry.modified_time = self.reader.get_modified_time(entry)
            known = self.states.get(entry.student)
            if known and known.submission_digest:
                entry.digest = self._unpack(entry).compute_digest()
            state = enrolled.get(entry.student)
            is_different = state and (entry.digest, entry.submitted_at) != (
                get_current_digest(state),
                state.entry.submitted_at,
            )
            if state and not self.batch.replace:
                if reason := explain_earlier_attempt(entry, source, state):
                    if is_different:
                        changes.superseded[entry.student] = f"{reason}; kept from {state.source}"
                    continue
                entry.newer_source = find_newer_source(entry, source, state)
            if state and is_different and state.source != source:
                changes.replaced[entry.student] = f"was from {state.source}"
            changes.entries.append(entry)
            enrolled.pop(entry.student, None)
        listed = {entry.student for entry in self.reader.entries}
        for student, state in sorted(enrolled.items()):
            if state.source == source and student not in listed:
                changes.withdrawn.append(student)
            elif self._is_stored(state.entry):
                changes.kept.append(state.entry)
            else:
                changes.unavailable[student] = f"run the batch on {state.source} again"
        return changes

    def _is_stored(self, entry: SubmissionEntry) -> bool:
        """Return whether the latest result of the student was graded from the files of `entry`."""
        digest = (state := self.states.get(entry.student)) and state.submission_digest
        return bool(digest) and entry.digest in ("", digest)

    def _is_reusable(self, state: StudentState, key: str) -> bool:
        # The key covers this machine's libraries, but not those of a cluster's workers.
        lacks_module = any(hold.kind == "missing-module" for hold in state.holds)
        is_retried = state.status == "fault" or (lacks_module and self.batch.scheduler)
        return state.grading_key == key and not is_retried

    def _unpack(self, entry: SubmissionEntry) -> StoredSubmission:
        if submission := self.unpacked.get(entry.student):
            return submission
        submission = unpack_entry(self.reader, entry)
        self.cache_bytes += sum(map(len, submission.files.values()))
        if self.cache_bytes <= MAX_CACHE_BYTES:
            self.unpacked[entry.student] = submission
        return submission

    def _parse_sample(self, entries: list[SubmissionEntry], size: int) -> Iterator[Submission]:
        for entry in entries[:: len(entries) // size + 1]:
            with suppress(UnreadableError):
                yield self._unpack(entry).parse(self.runtime.course.limits)

    def _preload_libraries(self, entries: list[SubmissionEntry]) -> None:
        if not self.batch.scheduler:
            for submission in self._parse_sample(entries, PRELOAD_SAMPLE_SIZE):
                self.runtime.preload_libraries(submission, len(entries) >= MIN_TUNED_COUNT)

    def _choose_assignment(self) -> Assignment:
        course, name, entries = self.runtime.course, self.options.assignment, self.reader.entries
        previous = self.previous_run and self.previous_run.assignment
        # Only the files of a student with a result have a digest.
        seen_count = sum(
            bool(e.digest) and e.digest in self.states[e.student].submission_digests
            for e in entries
        )
        if previous and not name and 2 * seen_count >= len(entries):
            return course.get_assignment(previous)
        try:
            assignment = course.get_assignment(name) if name else self._vote()
        except GraderError:
            if name or not previous:
                raise
            return course.get_assignment(previous)
        if previous and previous != assignment.name:
            raise GraderError(
                f"{self.batch.output_directory} holds the grades of {previous}; give "
                f"{assignment.name} another --out, or pass -a {previous}"
            )
        return assignment

    def _vote(self) -> Assignment:
        """Choose by majority. Parsing is serial, so a small unanimous sample ends the vote."""
        course, only, entries = self.runtime.course, self.options.only, self.reader.entries
        if len(entries) > 2 * UNANIMOUS_SAMPLE_SIZE:
            with suppress(UnreadableError):
                sample = self._parse_sample(entries, UNANIMOUS_SAMPLE_SIZE)
                votes = [choose_assignment(course, None, only, [each]) for each in sample]
                if len(set(votes)) == 1 and 2 * len(votes) > UNANIMOUS_SAMPLE_SIZE:
                    return votes[0]
        return choose_assignment(course, None, only, self._parse_sample(entries, VOTE_SAMPLE_SIZE))

    def _build_run(self, assignment: Assignment) -> BatchRun:
        course, seed = assignment.course, self.options.seed
        if seed is None and course.is_kit:
            seed = course.settings.seed
        if seed is None:
            seed = self.previous_run.seed if self.previous_run else secrets.randbits(SEED_BITS)
        only, ids = {id.casefold() for id in self.options.only}, assignment.settings.exercises
        return BatchRun(
            course=None if course.root == get_bundled_course() else str(course.root),
            assignment=assignment.name,
            title=assignment.settings.title,
            exercises=[id for id in ids if id.casefold() in only or not only],
            seed=seed,
            layout=self.reader.layout,
            skipped=self.reader.skipped,
        )
