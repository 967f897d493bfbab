"""Trace an answer's names through the submitted source: definitions, uses and rebindings."""

__lazy_modules__ = ["grader.submission.static_analysis"]

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from grader.feedback.messages import get_source_location
from grader.result import SourceLocation
from grader.runner.protocol.errors import Frame
from grader.submission.program import Program
from grader.submission.static_analysis import parse_code

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
MAX_DEPENDENCY_COUNT = 100
END_OF_PROGRAM = (1 << 62, 0)


@dataclass(frozen=True, eq=False)
class Binding:
    """A statement that binds the global `name`. `position` is (cell index, line in the cell)."""

    name: str
    program: Program
    position: tuple[int, int]
    statement: ast.stmt
    # For an import, the dotted name of what is imported.
    imported_name: str = ""

    @property
    def location(self) -> SourceLocation | None:
        cell = self.program.cells[self.position[0]]
        frame = Frame("", cell.number, cell.line + self.position[1] - 1, "")
        return get_source_location(frame, self.program)

    @property
    def is_variable(self) -> bool:
        return not self.imported_name and not isinstance(self.statement, DEFINITIONS)

    @property
    def is_callable(self) -> bool:
        value = getattr(self.statement, "value", None)
        return isinstance(self.statement, DEFINITIONS) or isinstance(value, ast.Lambda)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """The syntax nodes that compute the bound value."""
        statement = self.statement
        return list(ast.walk(statement.iter if isinstance(statement, ast.For) else statement))

    @cached_property
    def used_names(self) -> list[str]:
        """The global names that the statement reads."""
        names = [node for node in self.nodes if isinstance(node, ast.Name)]
        local_names = {node.arg for node in self.nodes if isinstance(node, ast.arg)}
        local_names |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
        return list(dict.fromkeys(node.id for node in names if node.id not in local_names))

    def shares_cell_with(self, other: "Binding") -> bool:
        return self.program is other.program and self.position[0] == other.position[0]


def _walk_globals(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[str, ast.stmt, str]]:
    """Yield (name, statement, imported name) for each global that `node` binds."""
    statement = node if isinstance(node, ast.stmt) else statement
    if isinstance(node, DEFINITIONS):
        yield node.name, node, ""
    elif isinstance(node, ast.Import):
        for alias in node.names:
            imported_name = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or imported_name, node, imported_name
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, node, f"{node.module or ''}.{alias.name}"
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        if not isinstance(statement, ast.AugAssign):
            yield node.id, statement, ""
    elif not isinstance(node, NESTED_SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _walk_globals(child, statement)


class BindingIndex:
    """Look up bindings in `program` and in the `helpers` that it imports, parsing on demand."""

    def __init__(self, program: Program, helpers: Sequence[Program]) -> None:
        self.program = program
        self.helpers = helpers
        self._cell_bindings: dict[tuple[str, int], list[Binding]] = {}

    def list_bindings(
        self, name: str, program: Program, before: tuple[int, int] = END_OF_PROGRAM
    ) -> list[Binding]:
        return [
            binding
            for index, cell in enumerate(program.cells)
            if name in cell.names
            for binding in self._parse_cell(program, index)
            if binding.name == name and binding.position < before
        ]

    def _parse_cell(self, program: Program, index: int) -> list[Binding]:
        key = program.path, index
        if key not in self._cell_bindings:
            tree = parse_code(program.cells[index].source)
            self._cell_bindings[key] = [
                Binding(name, program, (index, statement.lineno), statement, imported_name)
                for node in (tree.body if tree else ())
                for name, statement, imported_name in _walk_globals(node, node)
            ]
        return self._cell_bindings[key]

    def find_definition(
        self, name: str, program: Program, before: tuple[int, int] = END_OF_PROGRAM
    ) -> Binding | None:
        """Return the last binding of `name`, following imports and aliases into the helpers."""
        bindings = self.list_bindings(name, program, before)
        if not bindings:
            # A star import or `%run` binds names that the importing file does not mention.
            return self._find_in_helpers(name)
        binding = bindings[-1]
        module, _, attribute = binding.imported_name.rpartition(".")
        definition = self._find_in_helpers(attribute, module) if module else None
        if isinstance(binding.statement, ast.Assign):
            definition = self._resolve_attribute(binding.statement.value, program)
        return definition or binding

    def _find_in_helpers(self, name: str, module: str = "") -> Binding | None:
        """Find the definition of `name` in the helper or package `module`, or in any helper."""
        for helper in self.helpers:
            path_parts = PurePosixPath(helper.path).with_suffix("").parts
            if not module or module.rpartition(".")[2] in path_parts:
                bindings = self.list_bindings(name, helper)
                if bindings and not bindings[-1].imported_name:
                    return bindings[-1]
        return None

    def _resolve_attribute(self, node: ast.AST, program: Program) -> Binding | None:
        """Return the helper's binding if `node` is `module.name` for an imported helper."""
        if not self.helpers or not isinstance(node, ast.Attribute):
            return None
        root, *attributes = ast.unparse(node.value).split(".")
        bindings = self.list_bindings(root, program)
        if bindings and bindings[-1].imported_name:
            module = ".".join([bindings[-1].imported_name, *attributes])
            return self._find_in_helpers(node.attr, module)
        return None

    def list_dependencies(self, name: str) -> list[tuple[Binding, tuple[int, int]]]:
        """Return the definitions that the answer `name` uses, breadth-first from its own.

        Each comes with the position at which its global names are looked up: a function sees the
        bindings at the time of the call, and an assignment those before it.
        """
        answer = self.find_definition(name, self.program)
        found = (
            {answer: END_OF_PROGRAM if answer.is_callable else answer.position} if answer else {}
        )
        queue = list(found)
        for user in queue:
            names = [self.find_definition(n, user.program, found[user]) for n in user.used_names]
            attributes = [self._resolve_attribute(node, user.program) for node in user.nodes]
            for used in filter(None, [*names, *attributes]):
                if used not in found and len(found) < MAX_DEPENDENCY_COUNT:
                    call_time = found[user] if used.program is user.program else END_OF_PROGRAM
                    found[used] = call_time if used.is_callable else used.position
                    queue.append(used)
        return list(found.items())

    def find_rebindings(self, name: str) -> list[tuple[Binding, Binding]]:
        """Return (original, replacement) for each name that `name` uses and that was rebound.

        Imports and functions that were replaced come first.
        """
        rebindings = {}
        for user, position in self.list_dependencies(name):
            for used_name in user.used_names:
                bindings = self.list_bindings(used_name, user.program, position)
                if used_name == name or len(bindings) < 2:
                    continue
                # The binding that the author of `user` saw, unless that is still the last one.
                earlier = [b for b in bindings[:-1] if b.position < user.position]
                original, last = (earlier or bindings)[-1 if earlier else 0], bindings[-1]
                is_repeated = (original.imported_name or ast.dump(original.statement)) == (
                    last.imported_name or ast.dump(last.statement)
                )
                is_deliberate = original.is_variable and last.position < user.position
                is_deliberate &= last.shares_cell_with(user) or last.shares_cell_with(original)
                if not is_repeated and not is_deliberate:
                    rebindings[used_name] = original, last
        return sorted(rebindings.values(), key=lambda pair: pair[0].is_variable)

    def find_global_size(self, name: str) -> Binding | None:
        """Return a global variable that the function `name` takes a size from."""
        function = self.find_definition(name, self.program)
        if not function or not function.is_callable:
            return None
        measured_names = set(_find_measured_names(function.nodes))
        for used_name in function.used_names:
            used = self.find_definition(used_name, function.program)
            if used and used.is_variable and not used.is_callable:
                if used_name in measured_names or any(_find_measured_names(used.nodes)):
                    return used
        return None


def _find_measured_names(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """Yield each `x` in `x.shape`, `x.size` or `len(x)`."""
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr="shape" | "size"):
                yield name
            case ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)]):
                yield name
