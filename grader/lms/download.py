"""Read a download from disk: its entries at once, and each entry's files on demand."""

import os
from collections.abc import Collection
from pathlib import Path

from grader.course.course import Course
from grader.errors import UnreadableError
from grader.lms.detection import parse_download
from grader.lms.models import SkippedFile, SubmissionEntry
from grader.submission.dependencies import GRADEBOOK_FILE_NAME
from grader.submission.files import SubmissionFiles, ZipTree, open_tree

# A placeholder file name in an empty directory, so that its student still gets an entry.
PLACEHOLDER = "."
# Zips without timestamps have a date in 1980. This is the year 2000.
MIN_MODIFIED_TIME = 946_684_800


class DownloadReader:
    """Read the directory or zip at `path`, except the course's files and batches' output."""

    def __init__(
        self, path: Path, course: Course, assignment: str | None, output_directory: Path
    ) -> None:
        self.tree = tree = open_tree(path)
        self.path = source = path.resolve()
        self.source = str(source).encode(errors="replace").decode()
        self.limits = course.limits
        excluded = [
            each
            for each in (output_directory, *course.private_directories)
            if source in each.parents
        ]
        prefixes = tuple(f"{each.relative_to(source).as_posix()}/" for each in excluded)
        paths = [
            path + PLACEHOLDER if path.endswith("/") else path
            for path in (*tree.sizes, *tree.skipped, *tree.empty_directories)
            if not path.startswith(prefixes)
        ]
        # A file name may contain undecodable bytes, which the gradebook cannot store.
        self._paths = {os.fsencode(p).decode(errors="backslashreplace"): p for p in paths}
        outputs = _find_output_directories(self._paths)
        inputs = [path for path in self._paths if not path.startswith(outputs)]
        download = parse_download(inputs, self._read, assignment, source.stem, course.assignments)
        download.skip(
            (p for p in self._paths if p.startswith(outputs)), "an earlier batch's output"
        )
        self.layout = download.layout
        self.entries = download.entries
        self.skipped = [s for s in download.skipped if not s.path.endswith(f"/{PLACEHOLDER}")]
        self.skipped += [
            SkippedFile(path, reason)
            for entry in self.entries
            for path in entry.files.values()
            if (reason := self._get_skip_reason(path))
        ]

    def close(self) -> None:
        self.tree.close()

    def reopen(self) -> None:
        """In a forked process, stop sharing the file offset of a zip with the parent."""
        if isinstance(self.tree, ZipTree):
            self.tree.close()
            self.tree = open_tree(self.path)

    def get_modified_time(self, entry: SubmissionEntry) -> float:
        """Return the modification time of the newest file of `entry`, or 0 if it is unknown.

        In a zip without timestamps, it is the time at which the zip was downloaded.
        """
        paths = [
            p for p in map(self._paths.get, entry.files.values()) if p and p in self.tree.sizes
        ]
        newest = max(map(self.tree.get_modified_time, paths), default=0.0)
        if newest <= MIN_MODIFIED_TIME and isinstance(self.tree, ZipTree):
            newest = self.path.stat().st_mtime
        return newest if newest > MIN_MODIFIED_TIME else 0.0

    def _read(self, path: str) -> bytes:
        if self._paths[path] not in self.tree.sizes:
            raise UnreadableError(f"{path} cannot be read")
        return self.tree.read(self._paths[path], self.limits.file_mb)

    def _get_skip_reason(self, path: str) -> str | None:
        path, skipped = self._paths[path], self.tree.skipped
        return skipped.get(path) or skipped.get(path.removesuffix(PLACEHOLDER))

    def unpack(self, entry: SubmissionEntry) -> SubmissionFiles:
        """Read the files of `entry` and expand its zips. Raises `UnreadableError`."""
        files = SubmissionFiles(self.limits)
        reasons = {name: self._get_skip_reason(path) for name, path in entry.files.items()}
        files.skipped = {name: reason for name, reason in reasons.items() if reason}
        paths = {name: self._paths[path] for name, path in entry.files.items()}
        return files.add(self.tree, {n: p for n, p in paths.items() if p in self.tree.sizes})


def _find_output_directories(paths: Collection[str]) -> tuple[str, ...]:
    suffix = f"/{GRADEBOOK_FILE_NAME}"
    directories = [f"{path.removesuffix(suffix)}/" for path in paths if path.endswith(suffix)]
    return tuple(directory for directory in directories if f"{directory}grades.csv" in paths)
