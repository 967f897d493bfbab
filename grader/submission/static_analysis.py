"""Find the names that code binds, imports and mentions, without running it."""

import ast
import functools
import re
import symtable
import warnings
from collections.abc import Iterator
from contextlib import suppress

STUDENT_CODE = "<submitted>"
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)

# Odd escapes in a student's strings are not the grader's to complain about.
warnings.filterwarnings("ignore", module=STUDENT_CODE)

MAGIC_LINE = re.compile(
    r"^([ \t]*)((?:[\w, ]+=[ \t]*)?)(?:%%?(?:time|capture)\b[ \t]*(?=\w+ ?=)()|[%!?][^\s=].*|! .*"
    r"|[\w.]+\?\??[ \t]*$|(?:pip3?|conda) install .*)",
    re.M,
)
BINDING = re.compile(
    r"(?:^|\\n|, ['\"])(?:(?:def|class) +(\w+)|(\w+(?:, *\w+){0,20}) *(?::[^=\n]{1,80})?=(?!=))",
    re.M,
)
IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:lazy +)?(?:from +([\w.]+) +)?import +(\([\w\s,]*|[\w., *]+)", re.M
)
RUN_MAGIC = re.compile(r"(?:%run|run_line_magic\('run',) +'?(?:-\w +)*([\w./-]+)")
STRING = re.compile(r"""(["'])([^"'\n]{1,200})\1""")
BLANK_VALUE = re.compile(r"^(\w+) *= *\.\.\. *(?:#.*)?$", re.M)


def strip_magics(source: str) -> str:
    """Replace IPython magics with plain Python, keeping every line number."""
    return MAGIC_LINE.sub(lambda m: m[1] + m[2] + ("" if m[3] is not None else "0"), source)


# Most cells of a class are the handout's.
@functools.lru_cache(maxsize=128)
def find_bound_names(source: str) -> tuple[frozenset[str], bool]:
    """Return the global names that the source binds, and whether it is plain Python."""
    table = _build_symbol_table(source)
    plain = table is not None
    table = table or _build_symbol_table(strip_magics(source))
    names = set(_find_global_bindings(table)) if table else set()
    # An exported script holds the body of a cell magic in a string.
    if table is None or "_magic(" in source:
        for function, targets in BINDING.findall(source):
            names.update(re.findall(r"\w+", function or targets))
    return frozenset(names), plain


def _build_symbol_table(source: str) -> symtable.SymbolTable | None:
    try:
        return symtable.symtable(source, STUDENT_CODE, "exec")
    except PARSE_ERRORS:
        return None


def _find_global_bindings(table: symtable.SymbolTable) -> Iterator[str]:
    for scope in (table, *table.get_children()):
        for symbol in scope.get_symbols():
            if (symbol.is_assigned() or symbol.is_imported()) and (
                scope is table or symbol.is_declared_global()
            ):
                yield symbol.get_name()


def find_placeholder_names(source: str) -> set[str]:
    """Return the names that still have a starter's placeholder."""
    names = set(BLANK_VALUE.findall(source))
    if "NotImplementedError" in source:
        for block in re.split(r"^(?:def|class) +", source, flags=re.M)[1:]:
            if "    raise NotImplementedError" in block:
                names.update(re.findall(r"^\w+", block)[:1])
    return names


def find_imported_modules(source: str) -> set[str]:
    """Return the dotted names that may be imported modules, `%run` targets included."""
    found = {
        re.sub(r"^\./|\.(py|ipynb)$", "", target).replace("/", ".")
        for target in RUN_MAGIC.findall(source)
    }
    if "import" not in source:
        return found
    tree = parse_code(source)
    if tree is None:
        return found | _match_imports(source)
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                found.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=package, names=aliases):
                found |= _qualify_names(package or "", [alias.name for alias in aliases])
            case ast.Call(func=function, args=[ast.Constant(str(name)), *_]) if ast.unparse(
                function
            ).endswith(("import_module", "__import__")):
                found.add(name)
            # An exported script holds the body of a cell magic in a string.
            case ast.Constant(str(text)) if "_magic(" in source:
                found |= _match_imports(text)
    return found


def parse_code(source: str) -> ast.Module | None:
    """Parse source that may hold IPython magics, or return None if it has a syntax error."""
    with suppress(*PARSE_ERRORS):
        return ast.parse(source, STUDENT_CODE)
    with suppress(*PARSE_ERRORS):
        return ast.parse(strip_magics(source), STUDENT_CODE)
    return None


def _match_imports(source: str) -> set[str]:
    found: set[str] = set()
    for package, items in IMPORT.findall(source):
        names = [words[0] for item in items.strip("(").split(",") if (words := item.split())]
        found |= _qualify_names(package.strip("."), names)
    return found


def _qualify_names(package: str, names: list[str]) -> set[str]:
    return {package, *(f"{package}.{name}" for name in names)} if package else set(names)


def find_string_literals(source: str) -> set[str]:
    return {text for _, text in STRING.findall(source)}
