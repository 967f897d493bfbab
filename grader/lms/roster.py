"""A class list, and the matching of submissions with its entries."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from grader.course.late_policy import Extension, LatePolicy
from grader.lms.models import Person, SubmissionEntry, make_match_key, normalize_name

# By `SubmissionEntry.student`: the submitters, as another roster identifies them.
type Identities = Mapping[str, list[Person]]

# In a directory name, Moodle escapes HTML and then deletes these characters.
_REMOVED_BY_MOODLE = re.compile(r"""(amp|lt|gt|quot|#0?39);|[&<>"`|':\\/_\s]""")


class RosterEntry(Struct, frozen=True):
    id: str
    name: str = ""
    email: str = ""
    ids: list[str] = []  # other ids: SIS id, login, email
    groups: list[str] = []
    submitted_at: datetime | None = None
    extension: Extension | None = None
    line: int = 0
    due_at: datetime | None = None  # the due date or extension that Moodle shows this student

    def get_extension(self, policy: LatePolicy | None) -> Extension | None:
        """Return `extension`, or else `due_at` unless the deadline of `policy` is later."""
        if self.extension or not self.due_at or not policy:
            return self.extension
        due_at, deadline = policy.to_local_time(self.due_at), policy.to_local_time(policy.deadline)
        return None if due_at and deadline and due_at <= deadline else Extension(self.due_at)


class RosterMatch(Struct):
    """`entries`, `unmatched` and `groups` are keyed by `SubmissionEntry.student`."""

    entries: dict[str, list[RosterEntry]] = {}  # a group has one per member
    unmatched: dict[str, str] = {}  # the reason that a submission has no entry
    groups: set[str] = set()  # the submissions that were matched by group name
    absent: list[RosterEntry] = []


class Roster(Struct, frozen=True):
    kind: str  # canvas, moodle or plain
    entries: list[RosterEntry]
    warnings: list[str] = []
    has_teams: bool = False  # whether this is the Moodle worksheet of a group assignment

    def match(
        self, submissions: Sequence[SubmissionEntry], identities: Identities | None = None
    ) -> RosterMatch:
        """Match `submissions` with entries by group, by any id, or by a unique name.

        If several submissions match one entry equally well, all of them stay unmatched.
        """
        index = _RosterIndex(self, submissions)
        claims: dict[int, dict[str, bool]] = defaultdict(dict)  # position -> student -> is by id
        ambiguous: set[int] = set()
        match = RosterMatch()
        for submission in submissions:
            student = submission.student
            match.unmatched[student] = "not on the roster"
            if members := index.find_group(submission):
                match.groups.add(student)
                people = [_Candidates([position], True) for position in members]
            else:
                people = index.find_submitters(submission, (identities or {}).get(student, []))
            for positions, is_by_id in people:
                if len(positions) == 1:
                    claims[positions[0]][student] = is_by_id
                elif positions:
                    ambiguous.update(positions)
                    ids = ", ".join(self.entries[position].id for position in positions[:5])
                    match.unmatched[student] = f"could be any of {ids} on the roster"
        for position, claimants in sorted(claims.items()):
            entry = self.entries[position]
            best = [student for student, is_by_id in claimants.items() if is_by_id] or [*claimants]
            if len(best) == 1:
                match.entries.setdefault(best[0], []).append(entry)
            else:
                reason = f"{', '.join(best[:5])} all match {entry.id}"
                match.unmatched |= dict.fromkeys(best, reason)
        for student in match.entries:
            del match.unmatched[student]
        present = ambiguous | claims.keys()
        match.absent = [entry for i, entry in enumerate(self.entries) if i not in present]
        return match

    def index_absent(
        self, match: RosterMatch, submissions: Sequence[SubmissionEntry]
    ) -> dict[str, RosterEntry]:
        """Return the absent students of `match` by a key that none of `submissions` has.

        Moodle's group ids overlap with its participant ids. All keys of a group assignment have
        the prefix, so that a key and its overrides do not change when another group submits.
        """
        used = {normalize_name(submission.student) for submission in submissions}
        return {
            f"absent-{e.id}" if self.has_teams or normalize_name(e.id) in used else e.id: e
            for e in match.absent
        }

    def to_person(self, entry: RosterEntry) -> Person:
        """Return `entry` without Moodle's participant id, which is valid in one assignment only."""
        return Person(entry.name, entry.ids if self.kind == "moodle" else [entry.id, *entry.ids])


def list_own_ids(submission: SubmissionEntry, matches: Sequence[RosterMatch]) -> list[str]:
    """Return every id of the students who made `submission`, but no Moodle group id."""
    student = submission.student
    is_group = submission.layout == "moodle" and any(student in match.groups for match in matches)
    ids = [] if is_group else submission.all_ids
    ids += (id for partner in submission.partners for id in partner.ids)
    entries = (entry for match in matches for entry in match.entries.get(student, ()))
    return ids + [id for entry in entries for id in (entry.id, *entry.ids)]


def normalize_id(text: str) -> str:
    """Return `text` without case, and without the leading zeros that spreadsheets drop."""
    return (text.lstrip("0") or text) if text.isdigit() else normalize_name(text)


def is_same_name(name: str, roster_name: str) -> bool:
    """Return whether `name` is `roster_name`, reordered or with words added or omitted."""
    words, roster_words = (
        set(map(make_match_key, re.split(r"[\s,_-]+", text))) - {""} for text in (name, roster_name)
    )
    return (
        make_match_key(name) in _list_name_keys(roster_name)
        or roster_words <= words
        or (len(words) > 1 and words <= roster_words)
    )


def _list_name_keys(name: str) -> list[str]:
    """Return the rotations of `name`: `Ada Quill` is also `Quill, Ada` and Canvas's `quillada`."""
    words = [make_match_key(word) for word in re.split(r"[\s,]+", name)]
    return ["".join(words[index:] + words[:index]) for index in range(len(words))]


def _list_group_keys(name: str) -> list[str]:
    """Return the keys of a group name, the more exact one first."""
    cleaned = _REMOVED_BY_MOODLE.sub("", normalize_name(name))
    return [f"={cleaned}", make_match_key(cleaned)]


class _Candidates(NamedTuple):
    positions: list[int]
    is_by_id: bool


class _RosterIndex:
    def __init__(self, roster: Roster, submissions: Sequence[SubmissionEntry]) -> None:
        self.roster = roster
        self.by_id = self._build(lambda entry: [entry.id])
        self.by_any_id = self._build(lambda entry: map(normalize_id, [entry.id, *entry.ids]))
        self.by_mailbox = self._build(lambda entry: [normalize_name(entry.email.partition("@")[0])])
        self.by_name = self._build(lambda entry: _list_name_keys(entry.name))
        self.by_group = self._build(lambda e: (k for g in e.groups for k in _list_group_keys(g)))
        self.name_counts = Counter(submission.name for submission in submissions)
        # A Moodle download has either participant ids or group ids, never both.
        self.has_participant_ids = (roster.kind, roster.has_teams) == ("moodle", False) and any(
            is_same_name(submission.name, roster.entries[position].name)
            for submission in submissions
            for position in self.by_id.get(submission.student, ())
        )

    def _build(self, list_keys: Callable[[RosterEntry], Iterable[str]]) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, entry in enumerate(self.roster.entries):
            for key in set(list_keys(entry)) - {""}:
                positions[key].append(position)
        return positions

    def find_group(self, submission: SubmissionEntry) -> list[int]:
        """Return the members of the group that `submission` is named after, if any."""
        name = submission.name or submission.student
        is_person = make_match_key(name) in self.by_name or (
            not submission.name and normalize_id(submission.student) in self.by_any_id
        )
        if is_person and not (self.roster.has_teams and submission.layout == "moodle"):
            return []
        return next(filter(None, map(self.by_group.get, _list_group_keys(name))), [])

    def find_submitters(
        self, submission: SubmissionEntry, known: list[Person]
    ) -> list[_Candidates]:
        """Return the candidates for each submitter. `known` comes from another roster."""
        layout = submission.layout
        is_same_lms = layout == self.roster.kind != "plain" and bool(submission.name)
        if len(known) > 1 or not is_same_lms:
            candidates = [self._find_person(person, "roster") for person in known]
            if any(positions for positions, _ in candidates):
                return candidates
        person = Person(submission.name, submission.all_ids)
        if is_same_lms:  # a namesake with another id is another student
            positions = next(filter(None, map(self.by_id.get, submission.all_ids)), [])
            return [_Candidates(self._filter_by_name(positions, person, layout), True)]
        return [self._find_person(each, layout) for each in (person, *submission.partners)]

    def _find_person(self, person: Person, layout: str) -> _Candidates:
        names = [person.name] if person.name else person.ids
        named = next(filter(None, (self.by_name.get(make_match_key(n)) for n in names)), [])
        lookups = [
            *(self.by_id.get(id) for id in person.ids),
            *(self.by_any_id.get(normalize_id(id)) for id in person.ids),
            *(self.by_mailbox.get(normalize_name(id)) for id in person.ids),
        ]
        positions = self._filter_by_name(next(filter(None, lookups), []), person, layout)
        # These sources have their own numbering, so an equal id may be a coincidence.
        is_doubtful = layout in ("canvas", "moodle", "brightspace", "roster")
        if not positions or (is_doubtful and named and set(positions).isdisjoint(named)):
            return _Candidates(named, False)
        return _Candidates(positions, True)

    def _filter_by_name(self, positions: list[int], person: Person, layout: str) -> list[int]:
        """Drop the matches of a Moodle id whose name differs, because it may be a group id."""
        # Blind marking gives all participants one name, whereas group names are unique.
        is_blind = self.name_counts[person.name] > 1 or person.name == "Participant"
        if (
            layout != "moodle"
            or self.has_participant_ids
            or (is_blind and self.roster.kind == "moodle")
        ):
            return positions
        entries = self.roster.entries
        return [
            position
            for position in positions
            if is_same_name(person.name, entries[position].name)
            and (entries[position].name or not self.roster.has_teams)
        ]
