"""Convert an Otter Assign notebook to its solution notebook and its questions."""

import re
from pathlib import Path

from grader.authoring.importers.models import (
    RELEASE_KEY,
    Json,
    Question,
    SourceNotebook,
    create_cell,
    find_title,
    parse_points,
)
from grader.authoring.importers.otter_blocks import (
    QuestionBlock,
    has_boundary_cells,
    parse_blocks,
    parse_yaml_mapping,
)
from grader.authoring.importers.otter_release import (
    ANSWER_TAG,
    RESPONSE_STUB,
    SOLUTION_TAG,
    remove_ignored_lines,
)
from grader.authoring.importers.otter_tests import format_client_test, parse_tests
from grader.authoring.importers.otter_v0 import is_v0_notebook, parse_v0_blocks
from grader.errors import GraderError

LOCKED = {"editable": False, "deletable": False}
PLUGIN_BLOCK = re.compile(r"^.*# BEGIN PLUGIN( EXPORT)?[ \t]*\n((?s:.*?))^.*# END PLUGIN *$", re.M)
# Otter applies the first two to the total that it sends to Gradescope, and not to any question.
UNAPPLIED_SETTINGS = {
    "points_possible": "the total is the sum of the questions' points, and is not scaled to {}",
    "score_threshold": "the total is not replaced by 0 below a fraction of {}, or by full marks",
    "plugins": "no plugin can change a score",
    "grade_from_log": "the notebook's code is graded, and not its log",
}
# These texts are part of Otter's release format, which the starter reproduces.
CHECK_ALL_TEXT = (
    "---\n\nTo double-check your work, the cell below will rerun all of the autograder tests."
)
EXPORT_TEXT = (
    "## Submission\n\nMake sure you have run all cells in your notebook in order before running "
    "the cell below, so that all images/graphs appear in the output. The cell below will generate "
    "a zip file for you to submit."
)
EXPORT_COMMENT = "# Save your notebook first, then run this cell to export your submission.\n"


def _get_table(config: Json, key: str) -> Json:
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def is_otter_notebook(notebook: Json) -> bool:
    return has_boundary_cells(notebook) or is_v0_notebook(notebook)


def parse_otter_notebook(path: Path, notebook: Json) -> tuple[SourceNotebook, Json]:
    """Return the parsed notebook and its assignment configuration."""
    is_v0 = not has_boundary_cells(notebook)
    config, items = (parse_v0_blocks if is_v0 else parse_blocks)(path, notebook)
    is_doctest = _get_table(config, "tests").get("ok_format", True)
    builder = _SolutionBuilder(path, config)
    for item in items:
        if isinstance(item, QuestionBlock):
            builder.add_question(item)
        else:
            builder.add_cell(item)
    cells = builder.finish()
    seed, generate = _get_table(config, "seed"), _get_table(config, "generate")
    release_settings = {
        "format": "otter",
        "strip_all_cells": bool(config.get("strip_solutions_from_all_cells")),
        "strip_markdown_cells": is_v0,
        "seed_variable": seed.get("variable"),
        "student_seed": seed.get("student_value"),
    }
    client_settings: Json = {"OK_FORMAT": is_doctest}
    if config.get("name"):
        client_settings["assignment_name"] = config["name"]
    metadata = notebook["metadata"] | {RELEASE_KEY: release_settings, "otter": client_settings}
    parsed = SourceNotebook(
        path,
        "otter" if is_doctest else "otter-functions",
        {"cells": cells, "metadata": metadata},
        builder.questions,
        seed=seed.get("autograder_value") if seed.get("variable") else generate.get("seed"),
        seed_variable=seed.get("variable") or generate.get("seed_variable"),
    )
    update_client_tests(parsed)
    for key, effect in UNAPPLIED_SETTINGS.items():
        if value := generate.get(key) or config.get(key):
            parsed.notes.append(f"the Otter setting `{key}` is not applied: {effect.format(value)}")
    return parsed, config


def update_client_tests(notebook: SourceNotebook) -> None:
    """Store the public tests in the notebook's metadata, where Otter's client reads them."""
    notebook.solution["metadata"]["otter"]["tests"] = {
        question.label: format_client_test(
            question.label, question.tests, notebook.format == "otter"
        )
        for question in notebook.questions
        if question.tests
    }


class _SolutionBuilder:
    """Accumulate the cells of what Otter calls the autograder notebook."""

    def __init__(self, path: Path, config: Json) -> None:
        self.path = path
        self.config = config
        self.questions: list[Question] = []
        self.cells = _create_init_cells(path, config) if config.get("init_cell", True) else []
        # PDF export comments to prepend to the next cell.
        self._pending_comments: list[str] = []

    def add_cell(self, cell: Json) -> None:
        location = f"{self.path}: the cell that starts with {cell['source'][:40]!r}"
        source = PLUGIN_BLOCK.sub(lambda m: _format_plugin_call(m, location), cell["source"])
        cell["source"] = remove_ignored_lines(source, location)
        if self._pending_comments:
            if cell["cell_type"] != "markdown":
                self.cells.append(create_cell("markdown", ""))
            target = cell if cell["cell_type"] == "markdown" else self.cells[-1]
            target["source"] = "".join(self._pending_comments) + target["source"]
            target["metadata"] |= LOCKED
            self._pending_comments = []
        self.cells.append(cell)

    def add_question(self, block: QuestionBlock) -> None:
        config, location = block.config, f"{self.path}: cell {block.cell_number}"
        name = str(config.get("name", ""))
        if not name or any(question.label == name for question in self.questions):
            raise GraderError(f"{location}: a question needs a unique name, got {name!r}")
        is_manual = bool(config.get("manual"))
        is_exported = is_manual or config.get("export")
        if is_exported:
            self._pending_comments.append("<!-- BEGIN QUESTION -->\n\n")
        test_cells = [(number, cell) for number, kind, cell in block.children if kind == "tests"]
        tests = parse_tests(test_cells, config.get("points"), str(self.path))
        text_cells = [cell for _, kind, cell in block.children if kind == "question"]
        title = find_title(text_cells, f"Question {name}")
        question = Question(name, name, title, 0, tests, None, bool(config.get("all_or_nothing")))
        if is_manual and not tests:
            question.manual_points = parse_points(config.get("points") or 0, location)
        elif is_manual:
            # Otter gives the question's points to its tests, and a person reads the answer.
            question.manual_points = 0.0
        elif not tests and config.get("points"):
            question.manual_points = parse_points(config["points"], location)
        start = len(self.cells)
        self._add_question_cells(block, question, is_manual)
        has_public_test = any(test.public_source is not None for test in tests)
        if tests and config.get("check_cell", True) and (has_public_test or block.has_prompt):
            self.cells.append(create_cell("code", f'grader.check("{name}")', **LOCKED))
        if is_exported:
            self._pending_comments.insert(0, "<!-- END QUESTION -->\n\n")
        if start == len(self.cells) and not tests:
            return
        # Without a cell of its own, a question's tests run after the preceding cell.
        for cell in self.cells[start:] or self.cells[-1:]:
            settings = cell["metadata"]["otter"] = _get_table(cell["metadata"], "otter")
            settings.setdefault("questions", []).append(name)
        question.position = len(self.cells) - 1
        if tests and self.cells and self.cells[-1]["source"] != f'grader.check("{name}")':
            self.cells[-1]["metadata"]["otter"]["tests"] = [name]
        if tests or question.manual_points is not None:
            self.questions.append(question)

    def _add_question_cells(self, block: QuestionBlock, question: Question, manual: bool) -> None:
        last_text_cell = solution_index = None
        has_markdown_solution = False
        for _, kind, cell in block.children:
            is_markdown = cell["cell_type"] == "markdown"
            if kind == "tests":
                continue
            if kind == "question":
                cell["metadata"] |= LOCKED
                last_text_cell = cell if is_markdown else last_text_cell
            else:
                tag = SOLUTION_TAG if kind == "solution" else ANSWER_TAG
                cell["metadata"]["tags"] = [*cell["metadata"].get("tags", []), tag]
            if kind == "solution":
                solution_index = len(self.cells) if solution_index is None else solution_index
                has_markdown_solution |= is_markdown
            self.add_cell(cell)
        if manual and has_markdown_solution and not block.has_prompt:
            response = create_cell("markdown", RESPONSE_STUB, tags=[ANSWER_TAG])
            self.cells.insert(solution_index or 0, response)
            block.has_prompt = True
        if last_text_cell and self.config.get("show_question_points"):
            default_points = 0 if manual else block.config.get("points", 1)
            points = round(question.points, 5) if question.tests else default_points
            last_text_cell["source"] += f"\n\n_Points:_ {question.manual_points or points:g}"

    def finish(self) -> list[Json]:
        if self._pending_comments:
            self.add_cell(create_cell("markdown", ""))
        if self.config.get("check_all_cell"):
            self.cells.append(create_cell("markdown", CHECK_ALL_TEXT, **LOCKED))
            self.cells.append(create_cell("code", "grader.check_all()", **LOCKED))
        if self.config.get("export_cell", True) not in (False, None):
            self.cells += _create_export_cells(self.config)
        return self.cells


def _format_plugin_call(match: re.Match[str], location: str) -> str:
    plugin = parse_yaml_mapping(match[2], location)
    arguments = [f'"{plugin.get("plugin")}"', *map(str, plugin.get("args", []))]
    arguments += [f"{key}={value}" for key, value in plugin.get("kwargs", {}).items()]
    return f"grader.{'add_plugin_files' if match[1] else 'run_plugin'}({', '.join(arguments)})"


def _create_init_cells(path: Path, config: Json) -> list[Json]:
    runs_on = config.get("runs_on", "default")
    arguments = [f'"{path.name}"'] if runs_on == "default" else []
    if url_prefix := _get_table(config, "tests").get("url_prefix"):
        arguments.append(f'tests_url_prefix="{url_prefix}"')
    sources = ["%pip install -q otter-grader"] if runs_on == "colab" else []
    call = f"otter.Notebook({', '.join(arguments)})"
    sources.append(f"# Initialize Otter\nimport otter\ngrader = {call}")
    return [create_cell("code", source, **LOCKED) for source in sources]


def _create_export_cells(config: Json) -> list[Json]:
    export = _get_table(config, "export_cell")
    text, comment = EXPORT_TEXT, ""
    if not export.get("force_save"):
        text, comment = f"{text} **Please save before exporting!**", EXPORT_COMMENT
    if export.get("instructions"):
        text += f"\n\n{export['instructions']}"
    arguments = [f"{key}=False" for key in ("filtering", "pdf") if not export.get(key, True)]
    flags = {"force_save": False, "run_tests": True, "ignore_log": False}
    arguments += [f"{key}=True" for key, default in flags.items() if export.get(key, default)]
    if files := [*export.get("files", []), *config.get("student_files", [])]:
        arguments.append(f"files={files}")
    return [
        create_cell("markdown", text, **LOCKED),
        create_cell("code", f"{comment}grader.export({', '.join(arguments)})", **LOCKED),
        create_cell("markdown", " "),
    ]
