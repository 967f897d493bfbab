"""Detect the layout of a download from its file names, and group the files by student."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from grader.lms import blackboard, brightspace, canvas, gradescope, moodle, nbgrader
from grader.lms.models import (
    DirectoryEntry,
    Download,
    FileReader,
    SubmissionEntry,
    find_common_prefix,
    get_lms_name,
    make_match_key,
    normalize_name,
    read_text_or_empty,
)

_EXTENSION = re.compile(r"(?<=.)(\.(ipynb|py|tar))?\.[a-z0-9]*[a-z][a-z0-9]*$", re.IGNORECASE)
_CODE_NAME = re.compile(r"\.(ipynb|py|zip)(\.\w+)?$", re.IGNORECASE)
_NON_SUBMISSION = re.compile(
    r"(readme|index|licen[cs]e|requirements|roster|grades|notes|makefile)(\..*)?"
    r"|.*\.(csv|tsv|xlsx?|ods|json|ya?ml|toml|ini|cfg|lock|log|md|sqlite|db|np[yz]|pt|pkl|sh)",
    re.IGNORECASE,
)
_CLASS_DIRECTORY = re.compile(r"submissions?|submitted|students|class|handins", re.IGNORECASE)
_MAX_SEARCHED_FILES = 30


def parse_download(
    paths: Sequence[str],
    read: FileReader,
    assignment: str | None = None,
    root_name: str = "",
    assignment_names: Collection[str] = (),
) -> Download:
    """Assign each of `paths` to exactly one entry, or skip it with a reason.

    `assignment` selects among nbgrader's assignment directories. A directory that is named after
    one of `assignment_names` is not a student's. The order of `paths` is ignored.
    """
    root = DirectoryEntry(root_name, {path: path for path in sorted(paths)})
    download = _find_download(root, read, assignment, set(map(make_match_key, assignment_names)))
    reason = f"not named like a submission in this {get_lms_name(download.layout)} download"
    if download.layout == "plain":
        reason = "not a student's notebook, module, archive or directory"
    download.skip(root.files.keys() - download.collect_paths(), reason)
    download.skipped.sort(key=lambda skipped: skipped.path)
    for entry in download.entries:
        entry.layout = download.layout
    _make_ids_unique(download.entries)
    return download


def _find_download(
    root: DirectoryEntry, read: FileReader, assignment: str | None, assignment_keys: set[str]
) -> Download:
    """Descend through wrapper directories to the level that has one child per student."""
    children = root.list_children()
    directories = [c for c in children if c.is_directory and not c.name.startswith(".")]
    if download := _parse_lms_download(children, read):
        return download
    # One download beside the instructor's own files, or one download per section.
    download = _parse_lms_download([c for d in directories for c in d.list_children()], read)
    if download and len(download.entries) > max(len(directories), _count_code(children) - 1):
        return download
    if not (len(directories) == 1 and _CLASS_DIRECTORY.fullmatch(directories[0].name)):
        download = nbgrader.parse_download(root, read, assignment)
        if download.entries:
            return download
    candidates = [directory for directory in directories if directory.has_code] or directories
    has_loose_code = any(child.has_code and not child.is_directory for child in children)
    named = [directory for directory in candidates if _CLASS_DIRECTORY.fullmatch(directory.name)]
    if len(named) == 1:
        if named[0].name == "submitted" or _count_code(named[0].list_children()) > 1:
            return _find_download(named[0], read, assignment, assignment_keys)
    if len(candidates) == 1 and not has_loose_code and _is_wrapper(candidates[0], children, read):
        if not _has_only_assignments(candidates[0], assignment_keys, read):
            return _find_download(candidates[0], read, assignment, assignment_keys)
    return _parse_plain_download(children)


def _parse_lms_download(children: list[DirectoryEntry], read: FileReader) -> Download | None:
    """Parse with the first LMS whose naming matches at least as many students as it omits."""
    for lms in (gradescope, moodle, blackboard, brightspace, canvas):
        download: Download = lms.parse_download(children, read)
        if not download.entries:
            continue
        paths = download.collect_paths()
        omitted_count = _count_code([c for c in children if paths.isdisjoint(c.files.values())])
        # Only Canvas's pattern also matches data files, such as run_100_200_a.npy.
        if lms is canvas and omitted_count and not any(map(_CODE_NAME.search, paths)):
            continue
        if len(download.entries) >= omitted_count:
            return download
    return None


def _count_code(children: list[DirectoryEntry]) -> int:
    return sum(child.has_code for child in children)


def _is_wrapper(
    directory: DirectoryEntry, siblings: list[DirectoryEntry], read: FileReader
) -> bool:
    """Return whether `directory` contains the whole class rather than one student's files."""
    children = directory.list_children()
    if _CLASS_DIRECTORY.fullmatch(directory.name) or _parse_lms_download(children, read):
        return True
    code = [child for child in children if child.has_code]
    paths = [path for child in code for path in child.files.values() if _CODE_NAME.search(path)]
    if len(code) > 1 and len(paths) <= _MAX_SEARCHED_FILES:
        sources = (read_text_or_empty(read, path) for path in paths if not path.endswith(".zip"))
        imported = set(re.findall(r"(?:import|from) +(\w+)", "\n".join(sources)))
        code = [child for child in code if child.name.removesuffix(".py") not in imported]
    if len(code) > 1:
        return True
    is_alone = len(_parse_plain_download(siblings).entries) == 1
    return is_alone and (all(child.is_directory for child in code) if code else len(children) > 1)


def _has_only_assignments(directory: DirectoryEntry, keys: set[str], read: FileReader) -> bool:
    """Return whether `directory` is one student's, with a subdirectory per assignment."""
    children = directory.list_children()
    return not _CLASS_DIRECTORY.fullmatch(directory.name) and all(
        child.is_directory
        and make_match_key(child.name) in keys
        and not _is_wrapper(child, children, read)
        for child in children
    )


def _parse_plain_download(children: list[DirectoryEntry]) -> Download:
    """Parse one file, zip or directory per student, which includes cloned repositories."""
    download = Download("plain")
    by_stem = defaultdict(list)
    for child in children:
        if child.name.startswith((".", "~$")):
            download.skip(child.files.values(), "a hidden or temporary file")
        else:
            stem = child.name if child.is_directory else _EXTENSION.sub("", child.name)
            by_stem[stem].append(child)
    for stem, group in by_stem.items():
        code = [child for child in group if child.is_directory or _CODE_NAME.search(child.name)]
        extras = [child for child in group if child not in code]
        if len(code) > 1:
            # a.py and a.ipynb may belong to two students, so they are not merged.
            download.entries += (
                SubmissionEntry(child.name, files=child.get_files(), ids=[stem]) for child in code
            )
            download.skip((c.files[""] for c in extras), f"several submissions are named {stem}")
        elif code or not all(_NON_SUBMISSION.fullmatch(child.name) for child in extras):
            download.entries.append(SubmissionEntry(stem))
            for child in code + extras:
                download.add_files(download.entries[-1], child.get_files())
    # Repositories are named `<assignment>-<login>`, and a roster lists the login.
    prefix = find_common_prefix((entry.student for entry in download.entries), "-_ ")
    if len(download.entries) > 1 and len(prefix) > 1:
        for entry in download.entries:
            entry.ids.append(entry.student.removeprefix(prefix))
    return download


def _make_ids_unique(entries: list[SubmissionEntry]) -> None:
    """Number ids that collide as case-insensitive file names: `Ada`, `ada~2`."""
    entries.sort(key=lambda entry: (entry.student, min(entry.files.values(), default="")))
    used = {normalize_name(entry.student) for entry in entries}
    counts = Counter[str]()
    for entry in entries:
        key = normalize_name(entry.student)
        counts[key] += 1
        if counts[key] > 1:
            while f"{key}~{counts[key]}" in used:
                counts[key] += 1
            entry.ids.insert(0, entry.student)
            entry.student += f"~{counts[key]}"
