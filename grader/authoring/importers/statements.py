"""Split a cell into statements, and find the names that each binds, reads and mutates."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from grader.authoring.verify.slicing import find_mutated_names
from grader.rubric.imported.compilation import is_definition, parse_test
from grader.rubric.imported.names import find_global_reads
from grader.submission.static_analysis import (
    RUN_MAGIC,
    find_bound_names,
    parse_code,
)

EXECUTED_FILE = re.compile(r"""\bexec\(open\(['"]([\w./-]+)""")
PYLAB_IMPORTS = "import numpy as np\nfrom numpy import *\nfrom numpy.linalg import *\n"
PYLAB = re.compile(r"^(?:%pylab\b.*|from (?:matplotlib\.)?pylab import \*.*)$", re.M)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    text: str
    cell_index: int
    # Whether the starter has this statement too, and whether its cell is read-only.
    is_given: bool
    is_locked: bool
    bound_names: frozenset[str] = field(init=False)
    top_level_reads: set[str] = field(init=False)
    function_reads: set[str] = field(init=False)
    # The statements that bound its operands when it ran.
    dependencies: list[Statement] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.bound_names = find_bound_names(self.text)[0]
        self.top_level_reads, self.function_reads = map(set, find_global_reads(self.text))
        for item in self.node.items if isinstance(self.node, ast.With) else ():
            self.top_level_reads.discard(getattr(item.optional_vars, "id", ""))

    @property
    def reads(self) -> set[str]:
        return self.top_level_reads | self.function_reads

    @property
    def is_import(self) -> bool:
        """Whether this is an import, or a `try` statement that only imports."""
        nodes = self.node.body if isinstance(self.node, ast.Try) else [self.node]
        return all(isinstance(node, (ast.Import, ast.ImportFrom)) for node in nodes)


def split_statements(source: str, index: int, starter: str, locked: bool) -> Iterator[Statement]:
    source = PYLAB.sub(PYLAB_IMPORTS, source)
    for target in RUN_MAGIC.findall(source) + EXECUTED_FILE.findall(source):
        module = target.removeprefix("./").removesuffix(".py").replace("/", ".")
        if all(map(str.isidentifier, module.split("."))):
            source = f"from {module} import *\n{source}"
    try:
        tree = parse_test(source)
    except SyntaxError:
        tree = parse_code(source) or ast.Module([], [])
    starter_tree = parse_code(PYLAB.sub(PYLAB_IMPORTS, starter))
    given = set(map(ast.unparse, starter_tree.body)) if starter_tree else None
    for node in tree.body:
        text = ast.unparse(node)
        written = ast.get_source_segment(source, node) or text
        is_given = text in given if given is not None else f"{written}\n" in f"{starter}\n"
        if not getattr(node, "decorator_list", ()) and parse_code(written):
            text = written
        yield (statement := Statement(node, text, index, is_given, locked))
        for nested in () if statement.is_import else _find_nested_definitions(node):
            yield Statement(nested, ast.unparse(nested), index, is_given, locked)


def _find_nested_definitions(node: ast.stmt) -> Iterator[ast.stmt]:
    """Yield the imports and definitions in the first branch of a compound statement."""
    for child in node.body if isinstance(node, (ast.If, ast.Try, ast.With)) else ():
        if is_definition(child):
            yield child
        yield from _find_nested_definitions(child)


def read_scripts(source: str, files: Mapping[str, bytes]) -> list[str]:
    """Return the course's scripts that a test runs with `exec` or `%run`."""
    names = [name for name in files if name.endswith(".py") and name in source]
    return [files[n].decode(errors="replace") for n in names if re.search(r"exec\(|%run", source)]


def find_mutations(node: ast.stmt) -> set[str]:
    """Return the names whose objects `node` may mutate, also inside its functions."""
    statements = (each for each in ast.walk(node) if isinstance(each, ast.stmt))
    return {name for each in statements for name in find_mutated_names(each)}


def find_deleted_names(node: ast.stmt) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Del)}


def find_free_names(statements: list[Statement], is_otter: bool) -> set[str]:
    """Return the names that a test reads before it binds them."""
    free: set[str] = set()
    bound: set[str] = set()
    all_bound = {name for statement in statements for name in statement.bound_names}
    for statement in statements:
        node, reads = statement.node, set(statement.top_level_reads)
        if isinstance(node, (ast.AugAssign, ast.Delete)):
            reads |= statement.bound_names
        elif not isinstance(node, (ast.Assign, ast.Try)):
            reads -= statement.bound_names
        free |= (reads - bound) | (statement.function_reads - all_bound)
        bound |= statement.bound_names
    if is_otter and statements and isinstance(first := statements[0].node, ast.FunctionDef):
        # An exception-based test receives globals as its parameters.
        is_function_test = all(isinstance(each.node, ast.Expr) for each in statements[1:])
        free.update(each.arg for each in first.args.args if is_function_test and each.arg != "env")
    return free
