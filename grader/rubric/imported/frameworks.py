"""Adapt unittest and warnings, which assume that tests and answers share a process."""

import builtins
import sys
import unittest
import warnings
from types import ModuleType
from typing import Any

from grader.rubric.imported.handle import TestHandle
from grader.rubric.imported.namespace import TestNamespace


def run_unittest_main(namespace: TestNamespace, /, *_: Any, **keywords: Any) -> Any:
    """Run the test cases that tests have defined. Unlike `unittest.main`, raise if one fails."""
    module = ModuleType("__main__")
    vars(module).update(namespace.trusted | dict(dict.items(namespace)))
    keywords.setdefault("testRunner", unittest.TextTestRunner(sys.stdout))
    keywords.setdefault("argv", [""])
    keywords.update(module=module, exit=False)
    program = unittest.main(**keywords)
    if not program.result.testsRun:
        raise AssertionError("`unittest.main` found no test case that a test cell defines")
    for _case, report in [*program.result.errors, *program.result.failures]:
        raise AssertionError(report.strip().rpartition("\n")[2])
    return program


def forward_warnings(handle: TestHandle) -> None:
    """Issue the warnings of each call of the student's code in the test too."""

    def issue_warnings() -> None:
        for name, message in handle.call_support("take_warnings"):
            category = getattr(builtins, name, None)
            is_builtin = isinstance(category, type) and issubclass(category, Warning)
            warnings.warn(str(message), category if is_builtin else UserWarning, stacklevel=1)

    handle.before_call.append(lambda: handle.call_support("record_warnings"))
    handle.after_call.append(issue_warnings)
