"""Compile test code statement by statement, with calls to the hooks of its namespace."""

import ast
import functools
import re
from dataclasses import dataclass
from types import CodeType
from typing import Literal

import numpy as np

from grader.rubric.imported.names import find_global_reads
from grader.submission.static_analysis import STUDENT_CODE, find_bound_names

BEGIN_HIDDEN, END_HIDDEN = "BEGIN HIDDEN TESTS", "END HIDDEN TESTS"
# The global name of the `Hooks` instance.
HOOKS_NAME = "__grader__"
GUARDED_OPERATORS = {ast.Pow: "pow", ast.LShift: "lshift", ast.Mult: "mul"}
# The hook of each comparison, and whether its result is negated.
COMPARISON_HOOKS = {
    ast.Eq: ("is_equal", False),
    ast.In: ("is_member", False),
    ast.NotIn: ("is_member", True),
    ast.Is: ("is_same_object", False),
    ast.IsNot: ("is_same_object", True),
}
# Names that NumPy has removed and that older tests still use, with their values.
NUMPY_ALIASES = {
    "float": float, "int": int, "complex": complex, "object": object, "str": str,
    "float_": np.float64, "complex_": np.complex128, "NaN": np.nan, "Inf": np.inf,
    "alltrue": np.all, "product": np.prod,
}  # fmt: skip
# Magics that only time their code or configure the front end.
TIMING_MAGIC = re.compile(r"^([ \t]*(?:\w+ *= *)?)%time(?:it)? +(?:-[nrp] *\d+ +|-[qoc] +)*", re.M)
IGNORED_MAGIC = re.compile(
    r"^([ \t]*)(?:%%(?:time|timeit|capture)|%(?:matplotlib|config|(?:re)?load_ext|autoreload))\b.*",
    re.M,
)
WORKER_COMMAND = re.compile(r"^([ \t]*(?:\w+ *= *)?)(?:!(?!=)|%([a-z]\w*))(.*)", re.M)

# Which expression statements display their value: as in a notebook, in doctest or in a module.
DisplayMode = Literal["last", "all", "none"]


@dataclass(frozen=True)
class Statement:
    code: CodeType
    # The first line number, and the source before instrumentation.
    line: int
    text: str
    bound_names: frozenset[str]
    is_hidden: bool
    is_definition: bool

    @functools.cached_property
    def read_names(self) -> set[str]:
        return set().union(*find_global_reads(self.text))


def parse_test(source: str) -> ast.Module:
    """Parse `source`, keeping its line numbers. Most cell magics are errors."""
    try:
        return ast.parse(source, STUDENT_CODE)
    except SyntaxError:
        # IPython tolerates a cell whose first line is indented.
        indent = source[: len(source) - len(source.lstrip(" \t"))]
        source = TIMING_MAGIC.sub(r"\1", re.sub(f"(?m)^{indent}", "", source))
        source = WORKER_COMMAND.sub(_convert_command, IGNORED_MAGIC.sub(r"\1pass", source))
        return ast.parse(source, STUDENT_CODE)


def _convert_command(match: re.Match[str]) -> str:
    prefix, magic, text = match[1], match[2], match[3].strip()
    if magic == "run":
        path = text.removeprefix("-i").strip().strip("'\"")
        return f"{prefix}exec(open({path!r}).read())"
    method = "getoutput" if "=" in prefix else "system"
    call = f"run_line_magic({magic!r}, {text!r})" if magic else f"{method}({text!r})"
    return f"{prefix}get_ipython().{call}"


def find_hidden_lines(source: str) -> frozenset[int]:
    hidden_lines = set()
    is_inside = False
    for number, line in enumerate(source.split("\n"), start=1):
        is_inside = BEGIN_HIDDEN in line or (is_inside and END_HIDDEN not in line)
        if is_inside:
            hidden_lines.add(number)
    return frozenset(hidden_lines)


def is_definition(node: ast.stmt) -> bool:
    """Return whether `node` binds a module, function or class and has no other effect."""
    if isinstance(node, ast.Assign):
        return isinstance(node.value, ast.Lambda)
    return isinstance(node, (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef))


@functools.lru_cache(maxsize=4096)
def compile_statements(source: str, filename: str, display: DisplayMode) -> tuple[Statement, ...]:
    nodes = parse_test(source).body
    hidden_lines = find_hidden_lines(source)
    statements = []
    for node in nodes:
        text = ast.unparse(node)
        is_hidden = not hidden_lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))
        is_displayed = display == "all"
        if display == "last" and node is nodes[-1] and isinstance(node, ast.Expr):
            last_line = source.split("\n")[(node.end_lineno or 1) - 1].encode()
            is_displayed = not last_line[node.end_col_offset :].lstrip().startswith(b";")
        names, defines = find_bound_names(text)[0], is_definition(node)
        module = ast.Module([node], [])
        _Instrumenter(is_displayed, is_main=display != "none").visit(module)
        code = compile(ast.fix_missing_locations(module), filename, "exec", dont_inherit=True)
        statements.append(Statement(code, node.lineno, text, names, is_hidden, defines))
    return tuple(statements)


def _call_hook(name: str, location: ast.AST, *arguments: ast.expr) -> ast.expr:
    hook = ast.Attribute(ast.Name(HOOKS_NAME, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(hook, list(arguments), []), location)


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, displays_expressions: bool, is_main: bool) -> None:
        self._is_main = is_main
        self._displays_expressions = displays_expressions
        # The key of the enclosing `assert`, and the text of each expression to record, by id.
        self._assertion_key = ast.Constant(0)
        self._recorded: dict[int, str] = {}

    def visit(self, node: ast.AST) -> ast.AST:
        text = self._recorded.pop(id(node), None)
        displays_expressions = self._displays_expressions
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self._displays_expressions = False
        visited: ast.AST = super().visit(node)
        self._displays_expressions = displays_expressions
        if text is None or not isinstance(visited, ast.expr):
            return visited
        return _call_hook("record_operand", node, self._assertion_key, ast.Constant(text), visited)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        if self._displays_expressions:
            node.value = _call_hook("display_value", node, node.value)
        return node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        key = self._assertion_key = ast.Constant(id(node))
        self._recorded = {id(each): ast.unparse(each) for each in _select_operands(node.test, 2)}
        self.generic_visit(node)
        error = _call_hook("create_assertion_error", node, key, *([node.msg] if node.msg else []))
        begin = ast.Expr(_call_hook("begin_assertion", node, key))
        check = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error)], [])
        return [ast.copy_location(begin, node), ast.copy_location(check, node)]

    def visit_Name(self, node: ast.Name) -> ast.AST:
        # The namespace has another `__name__`, which marks its classes as the rubric's own.
        if self._is_main and node.id == "__name__" and isinstance(node.ctx, ast.Load):
            return ast.copy_location(ast.Constant("__main__"), node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _call_hook("resolve_function", node.func, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _call_hook("resolve_assignment_target", node, node.value)
        elif node.attr.startswith("__") and node.attr.endswith("__"):
            return _call_hook("get_special_attribute", node, node.value, ast.Constant(node.attr))
        elif node.attr in NUMPY_ALIASES:
            return _call_hook("get_renamed_attribute", node, node.value, ast.Constant(node.attr))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if name := GUARDED_OPERATORS.get(type(node.op)):
            return _call_hook("apply_operator", node, ast.Constant(name), node.left, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name, is_negated = COMPARISON_HOOKS.get(type(node.ops[0]), ("", False))
        if not name or len(node.ops) > 1:
            return node
        result = _call_hook(name, node, node.left, node.comparators[0])
        return ast.copy_location(ast.UnaryOp(ast.Not(), result), node) if is_negated else result

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(_call_hook("check_timeout", node)), node))
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        # A pattern allows only literal syntax.
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node


def _select_operands(node: ast.expr, depth: int) -> list[ast.expr]:
    """Return the subexpressions of an assertion whose values explain its failure."""
    selected: list[ast.expr] = (
        [node] if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)) else []
    )
    children: list[ast.expr] = []
    match node:
        case ast.Compare():
            children, depth = [node.left, *node.comparators], depth + 1
        case ast.BoolOp():
            children, depth = node.values, depth + 1
        case ast.UnaryOp():
            children, depth = [node.operand], depth + 1
        case ast.BinOp():
            children, depth = [node.left, node.right], depth + 1
        case ast.Call():
            children = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            children += node.args
    if depth > 1:
        selected += [each for child in children for each in _select_operands(child, depth - 1)]
    return selected
