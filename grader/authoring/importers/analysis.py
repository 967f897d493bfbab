"""Decide which of a test's free names are the student's and which have trusted copies.

Trusted are imports, and the functions and constants of the code that students are given. A class or
a mutable value that the student's code also uses must be the worker's own object.
"""

import ast
import builtins
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from grader.authoring.importers.models import Question, SourceNotebook, SourceTest
from grader.authoring.importers.starters import derive_starter
from grader.authoring.importers.statements import (
    Statement,
    find_deleted_names,
    find_free_names,
    find_mutations,
    read_scripts,
    split_statements,
)
from grader.authoring.verify.slicing import find_mutated_names
from grader.rubric.imported.compilation import is_definition
from grader.submission.static_analysis import (
    find_bound_names,
)

NONDETERMINISTIC = re.compile(
    r"rand|rvs|sample|shuffle|time|now|input|get_ipython|connect|plt\.|pyplot|sns\."
    r"|open\([^)]*['\"][wax][bt+]*['\"]"
)
HAS_VERDICT = re.compile(r"\bassert|\braise\b")
HAS_ASSERTION = re.compile(r"\bassert|AssertionError")
DOTTED_NAME = re.compile(r"(\w+)(?:\.\w+)*")
PRINT_OPTIONS = re.compile(r"(?:np|numpy)\.set_printoptions\(")


@dataclass(frozen=True)
class _Binding:
    origin: Literal["student", "trusted", "test"]
    statement: Statement


def analyze_names(notebook: SourceNotebook, files: Mapping[str, bytes]) -> None:
    """Set the `setup`, `names`, `imports` and `shares` of every test of `notebook`."""
    starter = derive_starter(notebook.solution, notebook.path)
    starter_cells = {cell["id"]: cell for cell in starter["cells"]}
    test_indices = {
        q.position for q in notebook.questions if q.tests and notebook.format == "nbgrader"
    }
    statements: list[Statement] = []
    for index, cell in enumerate(notebook.solution["cells"]):
        if cell["cell_type"] == "code" and index not in test_indices:
            given = starter_cells[cell["id"]]
            is_locked = given["metadata"].get("editable") is False
            statements += split_statements(cell["source"], index, given["source"], is_locked)
    analyzer = _Analyzer(statements, files, keeps_test_names=notebook.format == "nbgrader")
    remaining = iter(statements)
    statement = next(remaining, None)
    for question in notebook.questions:
        while statement and statement.cell_index <= question.position:
            analyzer.add_statement(statement)
            statement = next(remaining, None)
        for test in question.tests:
            analyzer.add_test(question, test)


class _Analyzer:
    def __init__(
        self, statements: list[Statement], files: Mapping[str, bytes], keeps_test_names: bool
    ) -> None:
        self._files = files
        self._order = {statement: index for index, statement in enumerate(statements)}
        self._keeps_test_names = keeps_test_names
        self._bindings: dict[str, _Binding] = {}
        self._star_imports: list[Statement] = []
        # The statements that the setup code of earlier tests has, in a kit and in the full course.
        self._public_setup: set[Statement] = set()
        self._full_setup: set[Statement] = set()
        # The calls that change how a test prints an array, and the statements that they need.
        self._print_options: set[Statement] = set()
        self._function_reads = {name for each in statements for name in each.function_reads}
        self._mutated = {name for each in statements for name in find_mutations(each.node)}
        self._used_by_student = {n for each in statements if not each.is_given for n in each.reads}
        for each in reversed(statements):
            is_needed = not each.bound_names.isdisjoint(self._used_by_student)
            if is_needed and is_definition(each.node):
                self._used_by_student |= each.reads

    def add_statement(self, statement: Statement) -> None:
        if statement.is_import and statement.text.rstrip().endswith("*"):
            if not re.search(r"pyplot|IPython|ipywidgets", statement.text):
                self._star_imports.append(statement)
            return
        operands = [self._bindings.get(name) for name in statement.top_level_reads]
        statement.dependencies = [each.statement for each in operands if each]
        has_trusted_operands = all(each.origin == "trusted" for each in operands if each)
        if statement.is_given and has_trusted_operands and PRINT_OPTIONS.match(statement.text):
            self._print_options |= {statement, *self._collect(statement.reads).statements}
        is_trusted = statement.is_import or (has_trusted_operands and self._is_trusted(statement))
        for name in find_mutated_names(statement.node):
            binding = self._bindings.get(name)
            if binding and binding.origin == "test" and not is_definition(binding.statement.node):
                self._bindings[name] = _Binding("student", statement)
        for name in statement.bound_names:
            self._bindings[name] = _Binding("trusted" if is_trusted else "student", statement)

    def _is_trusted(self, statement: Statement) -> bool:
        node, names = statement.node, statement.bound_names
        if not statement.is_given:
            return False
        if any(isinstance(each, ast.Global) for each in ast.walk(node)):
            return is_definition(node) and bool(HAS_ASSERTION.search(statement.text))
        if isinstance(node, ast.ClassDef):
            return names.isdisjoint(self._used_by_student) and not self._find_dynamic(statement)
        if is_definition(node):
            return not self._find_dynamic(statement) or bool(HAS_VERDICT.search(statement.text))
        *_, last = parts = node.body if isinstance(node, ast.With) else [node]
        is_assignment = all(isinstance(each, (ast.Assign, ast.AnnAssign)) for each in parts)
        names = find_bound_names(ast.unparse(ast.Module(parts, [])))[0]
        value = getattr(last, "value", None) or ast.Constant(None)
        if is_assignment and (alias := DOTTED_NAME.fullmatch(ast.unparse(value))):
            if (root := self._bindings.get(alias[1])) and root.statement.is_import:
                return True
        if not is_assignment or not names.isdisjoint(self._mutated):
            return False
        with suppress(ValueError, TypeError):
            if isinstance(ast.literal_eval(value), (int, float, complex, str)):
                return statement.is_locked or names.isdisjoint(self._used_by_student)
        closure = self._collect(statement.reads)
        is_pure = not closure.student_names and not closure.unresolved_names
        texts = (each.text for each in (statement, *closure.statements) if not each.is_import)
        is_deterministic = is_pure and not any(map(NONDETERMINISTIC.search, texts))
        return is_deterministic and names.isdisjoint(self._used_by_student)

    def _find_dynamic(self, statement: Statement) -> set[str]:
        """Return the globals that a function mutates, which must all be in one process."""
        mutated = statement.function_reads.intersection(find_mutations(statement.node))
        return {
            n for n in mutated if n in self._bindings and not self._bindings[n].statement.is_import
        }

    def _collect(self, names: set[str]) -> _Closure:
        """Follow `names` through the current definitions."""
        closure = _Closure()
        pending = sorted(names)
        for name in pending:
            binding = self._bindings.get(name)
            if binding is None:
                closure.statements.update(self._star_imports)
                if not hasattr(builtins, name):
                    closure.unresolved_names.add(name)
            elif binding.origin == "student":
                closure.student_names.add(name)
            else:
                statement = binding.statement
                if binding.origin == "trusted":
                    closure.trusted_names.add(name)
                    required = [statement]
                    for each in required:
                        required += [d for d in each.dependencies if d not in required]
                    closure.statements.update(required)
                else:
                    closure.uses_test_names = True
                reads = statement.reads if binding.origin == "trusted" else statement.function_reads
                pending += sorted(reads.difference(pending))
        return closure

    def add_test(self, question: Question, test: SourceTest) -> None:
        def split(source: str) -> list[Statement]:
            texts = (source, *read_scripts(source, self._files))
            return [
                s for text in texts for s in split_statements(text, question.position, "", True)
            ]

        statements = split(test.source)
        closure = self._collect(find_free_names(statements, not self._keeps_test_names))
        bindings = {name: self._bindings[name].statement for name in closure.trusted_names}
        test.imports = sorted(n for n, each in bindings.items() if not each.is_given)
        test.replaceable_names = sorted(
            n for n, s in bindings.items() if not s.is_import and not HAS_VERDICT.search(s.text)
        )
        names = closure.student_names
        if not (names or closure.unresolved_names or closure.uses_test_names or test.imports):
            # The test reads nothing else of the student's, so these editable cells are the answer.
            names = {n for n, s in bindings.items() if not s.is_locked}
            names &= set(test.replaceable_names)
        # The test deletes the worker's global, and must restore that same object.
        names |= bindings.keys() & {n for each in statements for n in find_deleted_names(each.node)}
        test.names = sorted(names)
        answers = [n for n in test.names if not self._bindings[n].statement.is_given]
        question.answer_names = list(dict.fromkeys([*question.answer_names, *answers]))
        required = closure.statements
        if test.public_source is not None:
            public = split(test.public_source)
            public_names = find_free_names(public, not self._keeps_test_names)
            test.public_setup = self._take_setup(self._collect(public_names).statements, True)
        if test.public_source is not None and not test.is_split:
            test.setup = test.public_setup
            self._full_setup |= required | self._print_options
        else:
            test.setup = self._take_setup(required, is_public=False)
        if self._keeps_test_names:
            test.shares = sorted({n for each in statements for n in self._find_shared_names(each)})
            for statement in statements:
                self._bindings |= dict.fromkeys(statement.bound_names, _Binding("test", statement))

    def _find_shared_names(self, statement: Statement) -> set[str]:
        """Return the globals that a test binds for the student's functions to see."""
        if statement.is_import:
            return set()
        # Tests assign None to a name to keep the student's code from using it.
        if re.search(r"=\s*None$", statement.text):
            return set(statement.bound_names)
        return statement.bound_names & self._function_reads  # type: ignore[return-value]

    def _take_setup(self, required: set[Statement], is_public: bool) -> list[str]:
        emitted = self._public_setup if is_public else self._full_setup
        new = sorted((required | self._print_options) - emitted, key=self._order.__getitem__)
        emitted.update(new)
        return list(dict.fromkeys(statement.text for statement in new))


@dataclass
class _Closure:
    statements: set[Statement] = field(default_factory=set)
    student_names: set[str] = field(default_factory=set)
    trusted_names: set[str] = field(default_factory=set)
    unresolved_names: set[str] = field(default_factory=set)
    uses_test_names: bool = False
