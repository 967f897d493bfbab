"""Match the cells of a submitted notebook with the cells of its starter.

Text and order count more than metadata, which a student may have removed or changed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from grader.submission.program import NotebookCell
from grader.submission.static_analysis import find_bound_names

# The alignment takes time proportional to the product of the two cell counts.
MAX_ALIGNED_CELL_COUNT = 2000
MIN_SIMILARITY = 0.5

Role = Literal["test", "read-only", "answer", "task", "text"]


def get_lines(source: str) -> frozenset[str]:
    return frozenset(filter(None, ("".join(line.split()) for line in source.split("\n"))))


def _get_settings(cell: NotebookCell, key: str) -> dict[str, object]:
    settings = cell.metadata.get(key)
    return settings if isinstance(settings, dict) else {}


def get_labels(cell: NotebookCell) -> list[str]:
    """Return the cell's nbgrader grade id, or the names of its Otter questions."""
    labels = _get_settings(cell, "otter").get("questions")
    if isinstance(labels, list):
        return list(map(str, labels))
    grade_id = _get_settings(cell, "nbgrader").get("grade_id")
    return [str(grade_id)] if grade_id else []


def get_role(starter_cell: NotebookCell) -> Role:
    settings = _get_settings(starter_cell, "nbgrader")
    if settings.get("solution") or "otter_answer_cell" in starter_cell.metadata.get("tags", ()):
        return "answer"
    if settings.get("task"):
        return "task"
    if starter_cell.cell_type == "code" and settings.get("grade"):
        return "test"
    return "read-only" if starter_cell.cell_type == "code" and settings.get("locked") else "text"


def is_ignored(starter_cell: NotebookCell) -> bool:
    """Return whether the instructor told Otter not to run the cell."""
    is_tagged = "otter_ignore" in starter_cell.metadata.get("tags", ())
    return is_tagged or bool(_get_settings(starter_cell, "otter").get("ignore"))


@dataclass(frozen=True)
class Alignment:
    """`matches` maps the index of a starter cell to the index of a submitted cell."""

    starter: Sequence[NotebookCell]
    submitted: Sequence[NotebookCell]
    matches: dict[int, int]

    def list_added_cells(self, index: int) -> list[NotebookCell]:
        """Return the unmatched cells after the match of starter cell `index`, or of the last
        earlier cell that has one."""
        earlier = (self.matches[each] for each in range(index, -1, -1) if each in self.matches)
        start = next(earlier, -1) + 1
        stop = min((each for each in self.matches.values() if each >= start), default=None)
        return list(self.submitted[start:stop])


def align_cells(
    expected: Sequence[NotebookCell],
    submitted: Sequence[NotebookCell],
    names: Mapping[str, Collection[str]],
) -> Alignment:
    """Align `submitted` with the starter's cells. `names` has the answers' names by label."""
    all_names = {name for each in names.values() for name in each}

    def find_answers(cell: NotebookCell) -> frozenset[str]:
        return find_bound_names(cell.source if cell.cell_type == "code" else "")[0] & all_names

    actual = submitted[:MAX_ALIGNED_CELL_COUNT]
    features = [(c, get_lines(c.source), get_labels(c), find_answers(c)) for c in actual]
    scores: list[list[float]] = []
    next_names: Collection[str] = ()
    for cell in reversed(expected):
        # An answer cell most likely binds what the next test reads.
        next_names = next((names[each] for each in get_labels(cell) if each in names), next_names)
        scores.insert(0, _score_candidates(cell, next_names, features))
    matches = _maximize_ordered_score(scores, len(actual))
    # A cell that was moved is recognized by its text alone.
    for index, cell in enumerate(expected):
        if index not in matches and (lines := get_lines(cell.source)):
            used = set(matches.values())
            moved = [i for i, each in enumerate(features) if each[1] == lines and i not in used]
            if moved and get_role(cell) != "answer":
                matches[index] = moved[0]
    return Alignment(expected, submitted, matches)


def _score_candidates(
    cell: NotebookCell,
    next_names: Collection[str],
    features: Sequence[tuple[NotebookCell, frozenset[str], list[str], frozenset[str]]],
) -> list[float]:
    """Score each submitted cell as the counterpart of a starter cell; 0 rules it out."""
    role, lines, labels = get_role(cell), get_lines(cell.source), get_labels(cell)
    scores = []
    for candidate, candidate_lines, candidate_labels, answers in features:
        similarity = len(lines & candidate_lines) / (len(lines | candidate_lines) or 1)
        score = float(bool(cell.id) and cell.id == candidate.id)
        score += bool(labels) and labels == candidate_labels
        if candidate.cell_type != cell.cell_type:
            scores.append(score / 2)
            continue
        if lines == candidate_lines:
            score += 5 if lines else 1
        elif role == "answer":
            score += 0.1 + 2 * similarity + 2 * bool(answers) + (not answers.isdisjoint(next_names))
        elif similarity >= MIN_SIMILARITY and (score or not answers):
            score += 2 * similarity
        scores.append(score)
    return scores


def _maximize_ordered_score(scores: list[list[float]], column_count: int) -> dict[int, int]:
    """Return the order-preserving matching of rows to columns with the largest total score."""
    totals = [[0.0] * (column_count + 1)]
    for row_scores in scores:
        above, current = totals[-1], [0.0]
        for column, score in enumerate(row_scores):
            current.append(max(above[column] + score, above[column + 1], current[-1]))
        totals.append(current)
    matches = {}
    row, column = len(scores), column_count
    while row and column:
        if totals[row][column] == totals[row - 1][column]:
            row -= 1
        elif totals[row][column] == totals[row][column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            matches[row] = column
    return matches
