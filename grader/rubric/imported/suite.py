"""The tests of one notebook, and what can be known about them before they run."""

import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from grader.rubric.imported.compilation import compile_statements
from grader.rubric.imported.file_exchange import FILE_USE
from grader.rubric.imported.models import Format, ImportedTest
from grader.rubric.imported.names import find_words

RANDOM_USE = re.compile(r"rand|rvs|sample|shuffle|seed|torch")
WARNING_CHECK = re.compile(r"[wW]arns|no_warnings|record *= *True|filter\w*\(['\"]error")


@dataclass(frozen=True)
class TestSuite:
    """A notebook's tests in the order of its starter, and the files that they may read."""

    format: Format
    tests: Sequence[ImportedTest]
    course_files: Mapping[str, Path]
    staff_files: Mapping[str, Path]
    private_directories: Sequence[Path]
    starter_text: str
    shared_random_state: bool
    worker_modules: frozenset[str]

    @functools.cached_property
    def helper_files(self) -> dict[str, Path]:
        files = {**self.course_files, **self.staff_files}
        return {name: path for name, path in files.items() if name.endswith(".py")}

    @functools.cached_property
    def helper_sources(self) -> list[str]:
        return [path.read_text("utf-8", "replace") for path in self.helper_files.values()]

    @functools.cached_property
    def uses_random(self) -> bool:
        texts = (*self.helper_sources, *(test.setup + test.source for test in self.tests))
        return any(map(RANDOM_USE.search, texts))

    @functools.cached_property
    def checks_warnings(self) -> bool:
        return any(WARNING_CHECK.search(test.setup + test.source) for test in self.tests)

    @functools.cached_property
    def file_tests(self) -> set[ImportedTest]:
        """The tests that may use a file, directly or through a definition."""
        names = set[str]()
        if any(map(FILE_USE.search, self.helper_sources)):
            names.update(word for name in self.helper_files for word in find_words(name))
        file_tests = set()
        for test in self.tests:
            for source in (test.setup, test.source):
                with suppress(SyntaxError):
                    for statement in compile_statements(source, "<analysis>", "none"):
                        if FILE_USE.search(statement.text) or names & find_words(statement.text):
                            names |= statement.bound_names if statement.is_definition else set()
                            file_tests.add(test)
        return file_tests
