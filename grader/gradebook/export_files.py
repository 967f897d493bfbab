"""Write an export's files without destroying a file that no export wrote."""

import hashlib
import itertools
from pathlib import Path

from grader.errors import GraderError
from grader.files import write_atomically
from grader.gradebook.database import Gradebook
from grader.submission.dependencies import GRADEBOOK_FILE_NAME

BATCH_FILE_NAMES = (GRADEBOOK_FILE_NAME, "grades.csv", "summary.html")


def check_targets(
    paths: list[Path], gradebooks: list[Gradebook], roster: Path | None, force: bool
) -> None:
    """Raise `GraderError` if writing one of `paths` would destroy a file of the user's."""
    reserved = {each.directory.resolve() / name for each in gradebooks for name in BATCH_FILE_NAMES}
    for path in filter(Path.exists, paths):
        if roster and path.samefile(roster):
            raise GraderError(f"{path} is the --roster file; choose another --output")
        if path.resolve() in reserved:
            raise GraderError(f"{path} belongs to the batch; choose another --output")
        if path.is_symlink() or not path.is_file():
            raise GraderError(f"{path} is not a regular file; choose another --output")
        data = path.read_bytes()
        if data and not force and not _is_exported(data, gradebooks):
            raise GraderError(
                f"{path} was not written by an export, or was edited since; "
                "choose another --output or pass --force"
            )


def _is_exported(data: bytes, gradebooks: list[Gradebook]) -> bool:
    digest = hashlib.sha256(data).hexdigest()
    return any(digest in (each.get_setting("exported", set[str]) or ()) for each in gradebooks)


def make_part_path(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-part{number}")


def remove_outdated_parts(path: Path, part_count: int, gradebooks: list[Gradebook]) -> None:
    """Delete the further parts of an earlier export to `path`: importing one reverts grades."""
    parts = (make_part_path(path, number) for number in itertools.count(part_count + 1))
    for part in itertools.takewhile(Path.is_file, parts):
        if _is_exported(part.read_bytes(), gradebooks):
            part.unlink()


def write_file(path: Path, data: bytes, gradebooks: list[Gradebook]) -> None:
    for gradebook in gradebooks:
        with gradebook.transaction():
            exported = gradebook.get_setting("exported", set[str]) or set()
            gradebook.set_setting("exported", exported | {hashlib.sha256(data).hexdigest()})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
