"""Find the global names that code reads."""

import functools
import re
import symtable
from contextlib import suppress

from grader.submission.static_analysis import PARSE_ERRORS, STUDENT_CODE, strip_magics


def find_words(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w*", code))


@functools.lru_cache(maxsize=4096)
def find_global_reads(source: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the globals that `source` reads at the top level, and those that its functions use."""
    for text in (source, strip_magics(source)):
        with suppress(*PARSE_ERRORS):
            module = symtable.symtable(text, STUDENT_CODE, "exec")
            scopes = module.get_children()
            for scope in scopes:
                scopes += scope.get_children()
            return (
                frozenset(s.get_name() for s in module.get_symbols() if s.is_referenced()),
                frozenset(
                    s.get_name() for each in scopes for s in each.get_symbols() if s.is_global()
                ),
            )
    return frozenset(), frozenset()
