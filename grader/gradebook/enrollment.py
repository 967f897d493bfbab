"""What the rosters and the late policy say about each submission entry."""

from collections.abc import Iterator, Sequence

from grader.course.late_policy import Extension, Lateness, LatePolicy, compute_lateness
from grader.lms.models import SubmissionEntry
from grader.lms.roster import Roster, RosterEntry, RosterMatch, list_own_ids

# The settings that hold rosters: the batch's, the latest one given to a CSV export, the latest LMS
# sheet, and that of a term's export. None replaces another, or a plain list of names would cancel
# everyone's extensions.
ROSTER_SETTINGS = ("roster", "list", "sheet", "term")


class Enrollment:
    """Submission entries matched with each roster. The first roster decides who is absent."""

    def __init__(
        self, entries: list[SubmissionEntry], rosters: list[Roster], policy: LatePolicy | None
    ) -> None:
        self.entries = entries
        self.rosters = rosters
        self.policy = policy
        self.matches = [roster.match(entries) for roster in rosters] or [RosterMatch()]
        self.absent = rosters[0].index_absent(self.matches[0], entries) if rosters else {}

    def _find_roster_entries(self, entry: SubmissionEntry) -> list[list[RosterEntry]]:
        """Return a list per roster that has `entry`, with one element per group member."""
        return [found for match in self.matches if (found := match.entries.get(entry.student))]

    def list_ids(self, entry: SubmissionEntry) -> list[str]:
        return list_own_ids(entry, self.matches)

    def get_name_and_email(self, entry: SubmissionEntry) -> tuple[str, str]:
        listed = next(iter(self._find_roster_entries(entry)), [])
        return (
            "; ".join(e.name for e in listed if e.name) or entry.name,
            "; ".join(e.email for e in listed if e.email) or entry.email,
        )

    def compute_lateness(self, entry: SubmissionEntry, score: float, max_score: float) -> Lateness:
        policy = self.policy
        listed = [e for found in self._find_roster_entries(entry) for e in found]
        time = next(filter(None, (entry.submitted_at, *(e.submitted_at for e in listed))), None)
        from_policy = policy.find_extension(self.list_ids(entry)) if policy else None
        from_rosters = [extension for e in listed if (extension := e.get_extension(policy))]
        granted = [from_policy] if from_policy else from_rosters
        extensions: Sequence[Extension | None] = granted or [None]
        candidates = (
            compute_lateness(policy, score, max_score, time, entry.marked_late, extension)
            for extension in extensions
        )
        # Among several rosters or group members, the longest extension applies.
        return min(candidates, key=lambda lateness: (lateness.status != "unknown", lateness.days))

    def iter_warnings(self) -> Iterator[str]:
        for roster in self.rosters:
            yield from roster.warnings
        if self.policy and self.policy.extensions:
            ids = [id for entry in self.entries for id in self.list_ids(entry)]
            ids += [id for entry in self.matches[0].absent for id in (entry.id, *entry.ids)]
            known = set(map(str.casefold, ids))
            for id in self.policy.extensions:
                if id.casefold() not in known:
                    yield f"The extension for {id} matches no student."
        for entry in self.entries if len(self.rosters) > 1 else ():
            times = {found[0].submitted_at for found in self._find_roster_entries(entry)} - {None}
            if len(times) > 1:
                yield (
                    f"The class lists differ on when {entry.student} handed in, and the batch's "
                    "counts. If there is newer work, run the batch with a new download and roster."
                )
