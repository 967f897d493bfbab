"""The contents of a download, grouped by student."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from grader.errors import GraderError

type FileReader = Callable[[str], bytes]

GRADABLE_SUFFIXES = (".ipynb", ".py", ".zip")


class Person(Struct, frozen=True):
    name: str
    ids: list[str] = []


class SubmissionEntry(Struct):
    """The submission of one student or group, as the download lists it."""

    student: str  # unique in the download, also when case is ignored
    name: str = ""
    files: dict[str, str] = {}  # path in the submission -> path in the download
    submitted_at: datetime | None = None  # naive if the download has no time zone
    late: bool = False  # Canvas's LATE flag
    layout: str = "plain"
    email: str = ""
    ids: list[str] = []  # other ids that a roster may use
    partners: list[Person] = []  # the other members of a group
    feedback_path: str | None = None  # the path that the LMS expects in a feedback zip
    # The batch sets these three, to order attempts that have no `submitted_at`.
    modified_time: float = 0.0  # of the newest file
    digest: str = ""  # of the files, if the student already had a result
    newer_source: str = ""  # the download of a replaced attempt that may be the later one

    @property
    def marked_late(self) -> bool | None:
        """Canvas's LATE flag, or None for any other layout."""
        return self.late if self.layout == "canvas" else None

    @property
    def attachment_id(self) -> int | None:
        """Canvas's id of the newest upload, which increases with time."""
        path = self.feedback_path if self.layout == "canvas" else None
        return int(path.split("_")[2]) if path else None

    @property
    def all_ids(self) -> list[str]:
        return [id for id in (self.student, *self.ids, self.email) if id]


class SkippedFile(Struct, frozen=True):
    path: str
    reason: str


class Download(Struct):
    layout: str
    entries: list[SubmissionEntry] = []
    skipped: list[SkippedFile] = []

    def skip(self, paths: Iterable[str], reason: str) -> None:
        self.skipped += (SkippedFile(path, reason) for path in paths)

    def add_files(self, entry: SubmissionEntry, files: dict[str, str]) -> None:
        for name, path in files.items():
            if entry.files.setdefault(name, path) != path:
                self.skip([path], f"the same student's {entry.files[name]} has this name too")

    def add_latest_attempt(self, attempts: list[SubmissionEntry]) -> None:
        """Add the latest of one student's `attempts`, or all of them if their order is unknown."""
        times = [attempt.submitted_at for attempt in attempts if attempt.submitted_at]
        if len(times) < len(attempts) or len({time.tzinfo is None for time in times}) > 1:
            self.entries += attempts
            return
        latest = max(times)
        for attempt in attempts:
            if attempt.submitted_at == latest:
                self.entries.append(attempt)
            else:
                self.skip(attempt.files.values(), f"an earlier attempt; the one of {latest} counts")

    def collect_paths(self) -> set[str]:
        """Return every path that belongs to an entry or is skipped."""
        paths = {path for entry in self.entries for path in entry.files.values()}
        return paths | {skipped.path for skipped in self.skipped}


class DirectoryEntry(NamedTuple):
    """A file or directory at one level of the download."""

    name: str
    files: dict[str, str]  # relative path -> path in the download; a file has the one key ""

    @property
    def is_directory(self) -> bool:
        return "" not in self.files

    @property
    def has_code(self) -> bool:
        return any(path.lower().endswith(GRADABLE_SUFFIXES) for path in self.files.values())

    def list_children(self) -> list[DirectoryEntry]:
        children: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
        for relative_path, path in self.files.items():
            if relative_path:
                name, _, rest = relative_path.partition("/")
                children[name, bool(rest)][rest] = path
        return [DirectoryEntry(name, files) for (name, _), files in children.items()]

    def get_files(self, file_name: str = "") -> dict[str, str]:
        """Return a directory's files, or the file itself under `file_name`."""
        return dict(self.files) if self.is_directory else {file_name or self.name: self.files[""]}


def read_text_or_empty(read: FileReader, path: str) -> str:
    """Return the text of `path`, or "" if it is unreadable: grading reports that error."""
    try:
        return read(path).decode("utf-8-sig", "replace")
    except GraderError, OSError:
        return ""


def get_lms_name(layout: str) -> str:
    return layout if layout == "nbgrader" else layout.title()


def normalize_name(text: str) -> str:
    """Return one spelling for all names that some file system treats as equal."""
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(1 << 14)  # a term matches the same names once per assignment and roster
def make_match_key(text: str) -> str:
    """Return the letters and digits of `text`, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def find_common_prefix(names: Iterable[str], separators: str) -> str:
    """Return the longest proper prefix of all `names` that ends in one of `separators`."""
    columns = zip(*(name[:-1] for name in names), strict=False)
    prefix = "".join(c[0] for c in itertools.takewhile(lambda c: len(set(c)) == 1, columns))
    return prefix[: max(map(prefix.rfind, separators)) + 1]
