"""Read a notebook's saved outputs, for warnings and markers: no automatic point depends on them."""

__lazy_modules__ = ["grader.submission.images", "grader.submission.notebook"]

import re
from typing import Any

from msgspec import Struct

from grader.result import Image
from grader.submission.images import decode_bundle
from grader.submission.notebook import parse_cells

# In the metadata of `grader.check`'s output: the names that had a value at the time.
ANSWERED_METADATA_KEY = "grader_answered"


class SavedCell(Struct, frozen=True):
    ran_cleanly: bool
    names_shown: frozenset[str]
    images: tuple[Image, ...] = ()


def read_saved_cells(path: str, data: bytes) -> dict[int, SavedCell]:
    """Return each cell's saved state, by cell number."""
    cells = {}
    for number, cell in enumerate(parse_cells(path, data), start=1):
        outputs = [output for output in _as_list(cell.get("outputs")) if isinstance(output, dict)]
        ran = bool(outputs or cell.get("execution_count"))
        raised = any(output.get("output_type") == "error" for output in outputs)
        shown = frozenset(name for output in outputs for name in _find_shown_names(output))
        images = (decode_bundle("saved", output.get("data")) for output in outputs)
        cells[number] = SavedCell(ran and not raised, shown, tuple(filter(None, images)))
    return cells


def _find_shown_names(output: dict[str, Any]) -> list[str]:
    metadata, data = output.get("metadata"), output.get("data")
    # Feedback also names the answers that are not there.
    if isinstance(metadata, dict) and ANSWERED_METADATA_KEY in metadata:
        return _filter_strings(metadata[ANSWERED_METADATA_KEY])
    text = data.get("text/plain") if isinstance(data, dict) else output.get("text")
    return re.findall(r"[^\W\d]\w*", "".join(_filter_strings(text)))


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _filter_strings(value: object) -> list[str]:
    return [item for item in _as_list(value) if isinstance(item, str)]
