"""Collect what a person marks: prose, figures and code. No wording earns points by itself."""

__lazy_modules__ = ["grader.submission.images", "grader.submission.written_answers"]

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from grader.feedback.messages import get_source_location
from grader.limits import MB
from grader.result import CheckResult, Image
from grader.rubric import Exercise, Failure, Work
from grader.rubric.exercise import ManualItem
from grader.submission.images import decode_bundle
from grader.submission.program import Program
from grader.submission.written_answers import Answer, AnswerFinder, format_code

MAX_IMAGE_BYTES = 24 * MB
MAX_OUTPUT_LENGTH = 5000
UNCERTAIN_MESSAGE = (
    "Nothing stands under the heading `{name}`, so a person will look at what you added elsewhere."
)


def create_manual_result(item: ManualItem) -> CheckResult:
    return CheckResult(
        id=item.name,
        title=item.title,
        status="missing",
        score=0.0,
        max_score=float(item.points),
        answer="",
    )


class ManualAnswers:
    """The answers to the manually marked items of one program, located before it runs."""

    def __init__(
        self,
        finder: AnswerFinder,
        program: Program,
        exercises: Iterable[Exercise],
    ) -> None:
        self._finder = finder
        self._program = program
        self._answers = {
            (exercise.id, item.name): self._locate(exercise, item)
            for exercise in exercises
            for item in exercise.manual_items
        }

    @property
    def needs_outputs(self) -> bool:
        """Whether an answer includes what some cell displays."""
        return any(answer.code_cells for answer in self._answers.values())

    def _locate(self, exercise: Exercise, item: ManualItem) -> Answer:
        program = self._program
        answer = item.find_answer(self._finder, program, exercise.id)
        if answer.parts or item.kind != "text" or item.name in program.filled_names:
            return answer
        candidates = self._finder.find_candidates(item.name, program)
        candidates.location = answer.location
        return candidates

    def build_result(
        self, exercise: Exercise, item: ManualItem, student: Work, outputs: Mapping[int, bytes]
    ) -> CheckResult:
        """Complete an answer from the run. `outputs` has nbformat's JSON by cell number or line."""
        answer = self._answers[exercise.id, item.name]
        if item.kind == "text":
            answer = self._add_value(answer, item.name, student)
        displayed = _parse_outputs(outputs.get(c.number or c.line) for c in answer.code_cells)
        images = list(_list_images(displayed))
        if answer.code_cells and not images and item.kind == "text":
            # A photo whose file was not submitted exists only as a saved output.
            images = self._finder.read_saved_images(self._program, answer.code_cells)
        if answer.code_cells and not images and item.kind != "cells":
            # A script's figure appears at `plt.show()`, or when the script ends.
            images = list(_list_images(_parse_outputs(outputs.values())))
        if item.kind == "cells" and (printed := "".join(map(_get_text, displayed)).strip()):
            answer.parts.append(format_code(printed[:MAX_OUTPUT_LENGTH], "text"))
        answer.parts += [f"![figure]({image.name})" for image in images]
        result = create_manual_result(item)
        result.place = answer.location
        if not answer.parts:
            result.message, result.hint = _describe_missing(item, answer)
            return result
        result.status, result.answer = "pending", answer.text
        result.images = list(_limit_size(dict.fromkeys((*answer.images, *images))))
        if answer.is_uncertain:
            result.message = UNCERTAIN_MESSAGE.format(name=item.name)
        return result

    def _add_value(self, answer: Answer, name: str, student: Work) -> Answer:
        """Add the value of the variable `name` or, if that is no string, the code that sets it."""
        try:
            value = student.value(name)
        except Failure:
            value = None
        if isinstance(value, str):
            frames = student.records[-1].response.binding_frames
            text = self._finder.outliner.remove_starter_text(value).strip()
            location = get_source_location(frames[-1] if frames else None, self._program)
            found = Answer([text] if re.search(r"\w", text) else [], location=location)
        else:
            found = self._finder.find_code(name, self._program)
        if answer.parts and not answer.is_uncertain:
            answer.parts += [part for part in found.parts if part not in answer.text]
            return answer
        if found.parts:
            return found
        if not answer.is_uncertain:
            location, answer = answer.location, self._finder.find_candidates(name, self._program)
            answer.location = location or found.location
        return answer


def _describe_missing(item: ManualItem, answer: Answer) -> tuple[str, str]:
    if item.kind == "code":
        return f"`{item.of}` is not written yet.", "Define it outside any function."
    if item.kind == "figure":
        return "No code draws this figure.", "Draw it with matplotlib in a cell of its own."
    if item.kind == "cells":
        return f"`{item.name}` has no answer.", "Write it in the cell that the handout provides."
    return (
        f"`{item.name}` is {'still empty' if answer.location else 'not there'}.",
        f"Write it in Markdown below the heading `### {item.name}`, or in a string of that name.",
    )


def _parse_outputs(documents: Iterable[bytes | None]) -> list[dict[str, Any]]:
    """Parse outputs that a worker sent, and drop any that are malformed."""
    outputs = []
    for document in filter(None, documents):
        try:
            outputs += [output for output in json.loads(document) if isinstance(output, dict)]
        except (ValueError, TypeError, RecursionError):
            continue
    return outputs


def _list_images(outputs: Iterable[dict[str, Any]]) -> Iterator[Image]:
    return filter(None, (decode_bundle("figure", output.get("data")) for output in outputs))


def _get_text(output: dict[str, Any]) -> str:
    data = output.get("data")
    text = f"{data.get('text/plain', '')}\n" if isinstance(data, dict) else output.get("text", "")
    return str(text).encode(errors="replace").decode()


def _limit_size(images: Iterable[Image]) -> Iterator[Image]:
    """Yield the images that fit. A report shows the link of any other in its place."""
    remaining_bytes = MAX_IMAGE_BYTES
    for image in images:
        if len(image.data) <= remaining_bytes:
            remaining_bytes -= len(image.data)
            yield image
