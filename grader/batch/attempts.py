"""Decide whether a download's submission or the one in the gradebook is the later attempt."""

from collections.abc import Mapping

from grader.gradebook.database import StudentState
from grader.lms.models import SubmissionEntry

# Files that were copied or unpacked together have nearly equal times, in an arbitrary order.
MIN_MODIFIED_GAP_SECONDS = 60
# A smaller difference is no evidence at all: a zip stores times to two seconds.
TIME_RESOLUTION_SECONDS = 2


def keep_anonymous_ids(entries: list[SubmissionEntry], states: Mapping[str, StudentState]) -> None:
    """Give Canvas entries the id that they had in an anonymous download, so that marks stay."""
    stored = [state.entry for state in states.values() if state.entry.attachment_id]
    by_attachment = {entry.attachment_id: entry.student for entry in stored if not entry.name}
    by_user = {entry.ids[0]: entry.student for entry in stored if entry.name and entry.ids}
    for entry in entries:
        if entry.layout == "canvas" and entry.name and entry.student not in states:
            if known := by_user.get(entry.student) or by_attachment.get(entry.attachment_id):
                entry.student, entry.ids = known, [entry.student]


def get_current_digest(state: StudentState) -> str | None:
    """Return the digest of the attempt that counts, which may not have been graded yet."""
    return state.entry.digest or state.submission_digest


def _compare_submission_order(entry: SubmissionEntry, stored: SubmissionEntry) -> int:
    """Return -1 if the LMS shows that `entry` is earlier, 1 if it is later, and otherwise 0."""
    new_time, old_time = entry.submitted_at, stored.submitted_at
    if new_time and old_time and bool(new_time.tzinfo) == bool(old_time.tzinfo):
        if new_time != old_time:
            return -1 if new_time < old_time else 1
    new_id, old_id = entry.attachment_id, stored.attachment_id
    return (new_id > old_id) - (new_id < old_id) if new_id and old_id else 0


def explain_earlier_attempt(entry: SubmissionEntry, source: str, state: StudentState) -> str:
    """Return the evidence that `entry` precedes the stored attempt, or "" if it replaces it."""
    stored = state.entry
    if entry.attachment_id and stored.attachment_id and stored.name and not entry.name:
        return "the download is anonymous"
    if order := _compare_submission_order(entry, stored):
        time = entry.submitted_at
        reason = f"it was submitted at {time}" if time else "it was uploaded earlier"
        return reason if order < 0 else ""
    if source == state.source:  # the files were edited or downloaded again
        return ""
    if entry.digest != get_current_digest(state) and entry.digest in state.submission_digests:
        return "it was graded before, and then replaced"
    if 0 < entry.modified_time < stored.modified_time - MIN_MODIFIED_GAP_SECONDS:
        return "its files are older"
    return ""


def find_newer_source(entry: SubmissionEntry, source: str, state: StudentState) -> str:
    """Return the download of an attempt that `entry` replaces although it may be the later one.

    This is the case if only the order of the commands favors `entry`, and file times do not.
    """
    stored = state.entry
    if entry.digest == get_current_digest(state):
        return stored.newer_source
    is_ordered = _compare_submission_order(entry, stored) or source == state.source
    is_older = 0 < entry.modified_time < stored.modified_time - TIME_RESOLUTION_SECONDS
    return state.source if is_older and not is_ordered else ""
