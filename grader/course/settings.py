"""Find a course and read its rubrics/course.toml."""

__lazy_modules__ = ["filecmp", "grader.submission.files"]

import filecmp
import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from grader.course.late_policy import LatePolicy
from grader.course.trust import is_trusted
from grader.errors import CourseError
from grader.limits import Amount, Limits
from grader.submission.files import DirectoryTree

COURSE_DIRECTORIES = ("exercises", "reference", "rubrics")
SETTINGS_PATH = Path("rubrics", "course.toml")
# In a student kit, this file replaces the solutions and the known mistakes.
RECORDING_PATH = Path("rubrics", "recorded.msgpack")

Name = Annotated[str, Meta(pattern=r"^[A-Za-z][\w-]*$")]
Identifier = Annotated[str, Meta(pattern=r"^[^\W\d]\w*$")]
ModuleName = Annotated[str, Meta(pattern=r"^\w+(\.\w+)*$")]


class AssignmentSettings(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    exercises: Annotated[tuple[str, ...], Meta(min_length=1)]
    data: tuple[str, ...] = ()
    # The directory under exercises/ to which the paths in `data` are relative.
    data_directory: str = ""
    # Replaces `limits.memory_mb` for this assignment.
    memory_mb: Amount | None = None
    late: LatePolicy | None = None
    # The variable that holds the student's id, from which given code derives their numbers.
    variant: Identifier | None = None

    def __post_init__(self) -> None:
        # Commands take an id in either case, and a repeated one would be counted twice.
        ids = [id.casefold() for id in self.exercises]
        if repeated := [id for id in self.exercises if ids.count(id.casefold()) > 1]:
            raise ValueError(f"the exercise {repeated[-1]} is listed twice")


class CourseSettings(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    assignments: Annotated[dict[Name, AssignmentSettings], Meta(min_length=1)]
    seed: Annotated[int, Meta(ge=0)] = 0
    preload: tuple[ModuleName, ...] = ()
    limits: Limits = Limits()


def get_bundled_course() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


def find_course(directory: str | Path | None) -> Path:
    """Return the named course, else the current directory's, else the bundled course.

    Raises `CourseError` for a course in the current directory that this user does not trust.
    """
    if directory is not None:
        if not (Path(directory) / SETTINGS_PATH).is_file():
            raise CourseError(f"{directory} is not a course: it has no {SETTINGS_PATH.as_posix()}")
        return Path(directory).resolve()
    bundled = get_bundled_course()
    if not SETTINGS_PATH.is_file():
        return bundled
    current = Path.cwd().resolve()
    if current == bundled or is_trusted(current):
        return current
    if _has_equal_files(current, bundled):
        return bundled
    raise CourseError(
        "this directory holds a course that you have not used before, and its rubrics would run "
        "unconfined. If it is yours, type `grader list --course .` once. If it is a student's, "
        "name your own course with --course DIR"
    )


def _has_equal_files(course: Path, other: Path) -> bool:
    for name in COURSE_DIRECTORIES:
        trees = DirectoryTree(course / name), DirectoryTree(other / name)
        if trees[0].sizes != trees[1].sizes or not all(
            filecmp.cmp(trees[0].root / path, trees[1].root / path, shallow=False)
            for path in trees[0].sizes
        ):
            return False
    return True


def read_settings(root: Path) -> CourseSettings:
    path = root / SETTINGS_PATH
    try:
        text = path.read_text("utf-8-sig")
        return msgspec.convert(tomllib.loads(text), CourseSettings)
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown key")
        reason = reason.replace("Object missing required field", "missing key").replace("$.", "")
        raise CourseError(f"{path}:{_find_error_line(text, str(error))}: {reason}") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise CourseError(
            f"{path}:{line[1] if line else text.count(chr(10)) + 1}: {error}"
        ) from None
    except (OSError, UnicodeError) as error:
        raise CourseError(f"{path} cannot be read: {error}") from None


def find_setting_line(root: Path, value: str) -> int:
    """Return the first line of course.toml that has this string as a value."""
    lines = (root / SETTINGS_PATH).read_text("utf-8-sig").split("\n")
    quoted = re.compile(rf"""^[^#]*["']{re.escape(value)}["']""")
    return next((number for number, line in enumerate(lines, start=1) if quoted.match(line)), 1)


def _find_error_line(text: str, reason: str) -> int:
    """Return the first line at which the file, cut there, has the same validation error."""
    lines = text.split("\n")
    found = len(lines)
    for count in range(len(lines), 0, -1):
        try:
            msgspec.convert(tomllib.loads("\n".join(lines[:count])), CourseSettings)
        except tomllib.TOMLDecodeError:
            continue
        except msgspec.ValidationError as error:
            if str(error) == reason:
                found = count
                continue
        break
    return found
