"""Find the assignments of a source path, with their notebooks and files."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

from grader.authoring.importers.models import (
    Json,
    SourceAssignment,
    SourceNotebook,
    create_identifier,
    read_source_notebook,
)
from grader.authoring.importers.nbgrader_config import (
    CONFIG_FILE_NAME,
    find_course_root,
    read_config,
)
from grader.authoring.importers.nbgrader_format import is_nbgrader_notebook, parse_nbgrader_notebook
from grader.authoring.importers.otter_format import is_otter_notebook, parse_otter_notebook
from grader.authoring.importers.starters import assign_cell_ids, derive_starter
from grader.errors import GraderError
from grader.submission.dependencies import list_module_paths
from grader.submission.files import DirectoryTree
from grader.submission.static_analysis import find_imported_modules, find_string_literals

MARKDOWN_LINK = re.compile(r"\]\(([^)\s]+)|src=[\"']?([^\"'\s>]+)")
FILE_PATTERN = re.compile(r"""(?:[*}]|%\d*[sd]|\+ *['"])[\w-]*\.(\w+)['"]""")
WRITTEN_MODULE = re.compile(r"\s*%%(?:write)?file +(\w+\.py) *\n(.*)", re.S)
MAX_FILE_COUNT = 20_000


def find_assignment_sources(source: Path, name: str | None) -> dict[str, Path]:
    """Map each assignment's name to its notebook or directory. In a course, `name` selects one."""
    if not source.exists():
        raise GraderError(f"{source} does not exist")
    source = source.resolve()
    directories: list[Path] = []
    if source.is_dir():
        directory = source / read_config(source).source_directory
        if directory.is_dir() or source.name == read_config(source.parent).source_directory:
            directory = directory if directory.is_dir() else source
            directories = [path for path in sorted(directory.iterdir()) if _list_notebooks(path)]
    if not directories:
        return {name or _create_assignment_name(source.name.removesuffix(".ipynb"), ()): source}
    found: dict[str, Path] = {}
    for path in directories:
        found[_create_assignment_name(path.name, found)] = path
    if name is None:
        return found
    selected = {key: path for key, path in found.items() if name in (key, path.name)}
    if not selected and len(found) > 1:
        raise GraderError(f"{source} has no assignment {name!r}, only {', '.join(found)}")
    return selected or {name: directories[0]}


def _create_assignment_name(text: str, used: Collection[str]) -> str:
    name = re.sub(r"[^\w-]+", "_", text).strip("_-")
    return create_identifier(name if re.match("[A-Za-z]", name) else f"assignment_{name}", used)


def _list_notebooks(directory: Path) -> list[Path]:
    is_visible = directory.is_dir() and not directory.name.startswith(".")
    return sorted(directory.glob("[!.]*.ipynb")) if is_visible else []


def read_assignment(name: str, source: Path) -> SourceAssignment:
    directory = source if source.is_dir() else source.parent
    documents = {path: read_source_notebook(path) for path in _list_notebooks(source) or [source]}
    assignment = SourceAssignment(name, [], {})
    if otter_paths := [path for path in documents if is_otter_notebook(documents[path])]:
        for path in otter_paths:
            notebook, config = parse_otter_notebook(path, documents[path])
            assignment.notebooks.append(notebook)
            assignment.files |= _read_listed_files(directory, config.get("files"))
            assignment.staff_files |= _read_listed_files(directory, config.get("autograder_files"))
        _add_referenced_files(assignment, directory)
    elif any(map(is_nbgrader_notebook, documents.values())):
        _read_nbgrader_assignment(assignment, source, directory, documents)
    else:
        raise GraderError(f"{source} has neither nbgrader metadata nor Otter Assign questions")
    if not any(notebook.questions for notebook in assignment.notebooks):
        raise GraderError(f"{source} has no tests and no manually graded answers")
    used_ids: list[str] = []
    for notebook in assignment.notebooks:
        assign_cell_ids(notebook.solution)
        assignment.staff_files |= _find_written_test_modules(notebook)
        for question in notebook.questions:
            is_used = question.label.casefold() in map(str.casefold, used_ids)
            text = f"{notebook.path.stem}.{question.label}" if is_used else question.label
            question.id = create_identifier(text, used_ids)
            used_ids.append(question.id)
    return assignment


def _find_written_test_modules(notebook: SourceNotebook) -> dict[str, bytes]:
    """Return the modules with assertions that given cells write, so that tests can trust them."""
    starter_cells = derive_starter(notebook.solution, notebook.path)["cells"]
    given = {cell["source"] for cell in starter_cells}.intersection(_list_code(notebook))
    matches = filter(None, map(WRITTEN_MODULE.match, given))
    return {match[1]: match[2].encode() for match in matches if "assert" in match[2]}


def _read_nbgrader_assignment(
    assignment: SourceAssignment, source: Path, directory: Path, documents: dict[Path, Json]
) -> None:
    root = find_course_root(directory)
    config = read_config(root)
    for path, document in documents.items():
        is_header = root and path in (root / config.header, root / config.footer)
        if not is_header and not _is_ignored(path.name, config.ignore):
            assignment.notebooks.append(parse_nbgrader_notebook(path, document, root))
    if not source.is_dir() and (root is None or root == directory):
        # The directory of a lone notebook may hold anything.
        _add_referenced_files(assignment, directory)
        return
    ignored = (*config.ignore, "*.ipynb", CONFIG_FILE_NAME, "gradebook.db")
    for name in DirectoryTree(directory, MAX_FILE_COUNT).sizes:
        if not _is_ignored(name, ignored):
            assignment.files[name] = (directory / name).read_bytes()


def _is_ignored(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatch.fnmatch(part, pattern) for part in name.split("/") for pattern in patterns)


def _read_listed_files(directory: Path, names: object) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name in map(str, names) if isinstance(names, list) else ():
        path = directory / name
        if not path.exists():
            raise GraderError(f"{path} is listed in the assignment's configuration, but is missing")
        # Otter copies a directory to the top of the release, and a file to its relative path.
        is_inside = path.resolve().is_relative_to(directory) and not path.is_dir()
        files |= _read_path(
            path, path.resolve().relative_to(directory).as_posix() if is_inside else path.name
        )
    return files


def _read_path(path: Path, name: str) -> dict[str, bytes]:
    if not path.is_dir():
        return {name: path.read_bytes()}
    children = DirectoryTree(path, MAX_FILE_COUNT).sizes
    return {f"{name}/{child}": (path / child).read_bytes() for child in children}


def _add_referenced_files(assignment: SourceAssignment, directory: Path) -> None:
    """Add the files that the notebooks name. Those that no student sees named are staff files."""
    is_nbgrader = any(notebook.format == "nbgrader" for notebook in assignment.notebooks)
    public_texts: list[str] = []
    staff_texts: list[str] = []
    for notebook in assignment.notebooks:
        starter = derive_starter(notebook.solution, notebook.path)
        public_texts += [cell["source"] for cell in starter["cells"]]
        public_texts += [test.public_source or "" for test in notebook.tests]
        solution_texts = [cell["source"] for cell in notebook.solution["cells"]]
        # Students need the data that the solution reads; nbgrader also releases its modules.
        for code in _list_code(notebook):
            public_texts.append(code if is_nbgrader else repr(find_string_literals(code)))
        staff_texts += [*solution_texts, *(test.source for test in notebook.tests)]
    for name, data in _find_referenced_files(public_texts, directory, is_nbgrader).items():
        if name not in assignment.staff_files:
            assignment.files.setdefault(name, data)
    for name, data in _find_referenced_files(staff_texts, directory).items():
        if name not in assignment.files:
            assignment.staff_files.setdefault(name, data)


def _list_code(notebook: SourceNotebook) -> list[str]:
    return [cell["source"] for cell in notebook.solution["cells"] if cell["cell_type"] == "code"]


def _find_referenced_files(
    texts: Iterable[str], directory: Path, expands_patterns: bool = False
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    pending = list(texts)
    for text in pending:
        # For a pattern such as "data/*.csv" or f"data/{name}", take the whole directory.
        names = {re.sub(r"/[^/]*[*{].*", "", name) for name in find_string_literals(text)}
        # For a pattern such as "*.csv" or f"{name}.csv", take the files with that suffix.
        for suffix in set(FILE_PATTERN.findall(text)) - {"py"} if expands_patterns else ():
            names.update(path.name for path in directory.glob(f"*.{suffix}"))
        names.update(unquote("".join(groups)) for groups in MARKDOWN_LINK.findall(text))
        for module in find_imported_modules(text):
            names.update(list_module_paths(module))
        for name in sorted(names):
            relative = Path(name.replace("\0", ""))
            is_inside = not relative.is_absolute() and relative.parts and ".." not in relative.parts
            if not is_inside or not os.path.exists(directory / relative):  # noqa: PTH110
                continue
            for path, data in _read_path(directory / relative, relative.as_posix()).items():
                if path not in files and not _is_ignored(path, ["*.ipynb", ".*"]):
                    files[path] = data
                    pending += [data.decode(errors="replace")] if path.endswith(".py") else []
    return files
