"""Render a result as one self-contained HTML page without scripts."""

import functools
import re
from typing import Any
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from grader.reports import common
from grader.result import CheckResult, Comparison, Result

DEFAULT_TOLERANCE = 1e-13


@functools.cache
def get_environment() -> Environment:
    """Return the Jinja environment that every page of the product shares."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "points": common.format_points,
        "prose": render_message,
        "printable": common.escape_unprintable,
    }
    environment.filters |= {"markdown": _render_markdown, "signed": "{:+g}".format}
    environment.globals |= {"common": common, "heat_maps": build_heat_maps}
    environment.globals["render_answer"] = render_answer
    return environment


def compile_templates() -> None:
    """Compile every template now, so that the first page renders quickly."""
    for name in get_environment().list_templates():
        get_environment().get_template(name)


def render(result: Result, student: str = "") -> str:
    return get_environment().get_template("feedback.html").render(result=result, student=student)


def _render_markdown(text: str) -> Markup:
    # Only marked work needs it, and the student kit lacks its libraries.
    from grader.reports.markup import render_markdown

    return render_markdown(text)


def render_answer(check: CheckResult) -> Markup:
    """Render a manually marked answer with its images, or as plain text in a student kit."""
    try:
        from grader.reports.markup import render_markdown, render_markdown_with_images
    except ImportError:
        return Markup("<pre>{}</pre>").format(common.escape_unprintable(check.answer or ""))
    if not check.images:
        return render_markdown(check.answer or "")
    urls = {unquote(i.name): f"data:{i.media_type};base64,{i.data}" for i in check.images}
    return render_markdown_with_images(check.answer or "", lambda name: urls.get(unquote(name), ""))


def render_message(text: str) -> Markup:
    """Escape a feedback message, and render its backticks as code."""
    escaped = str(escape(common.escape_unprintable(text)))
    escaped = re.sub(r"^  (.*)\n?", r'<span class="values">\1</span>', escaped, flags=re.M)
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escaped))


def build_heat_maps(comparison: Comparison) -> list[tuple[str, list[list[dict[str, Any]]]]]:
    """Color both matrices on one scale, and mark the entries that differ."""
    got, expected = comparison.got, comparison.expected
    maps = [("Yours", got), *([("Expected", expected)] if expected else [])]
    tolerance = DEFAULT_TOLERANCE if comparison.tolerance is None else comparison.tolerance
    largest = max(abs(value) for _, rows in maps for row in rows for value in row) or 1.0
    same_shape = expected and (len(got), len(got[0])) == (len(expected), len(expected[0]))

    def build_cell(rows: list[list[float]], i: int, j: int) -> dict[str, Any]:
        value = rows[i][j]
        return {
            "text": f"{value:.3g}",
            "exact": repr(value),
            "rgb": "230,97,1" if value > 0 else "44,123,229",
            "opacity": round(0.6 * (abs(value) / largest), 2),
            "wrong": bool(
                same_shape and expected and rows is got and abs(value - expected[i][j]) > tolerance
            ),
        }

    return [
        (title, [[build_cell(rows, i, j) for j in range(len(row))] for i, row in enumerate(rows)])
        for title, rows in maps
    ]
