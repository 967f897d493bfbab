"""Run the solution with many student ids, and report the variants that are unfit to grade."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from grader.authoring.variants import generate_ids
from grader.authoring.verify.context import MAX_THREAD_COUNT, VerificationContext
from grader.authoring.verify.findings import Section
from grader.authoring.verify.right_answers import verify_solution
from grader.authoring.verify.wrong_answers import KEEPS_FULL_MARKS, verify_mistakes
from grader.reports.common import format_count
from grader.runner.protocol import serialization
from grader.runner.protocol.requests import SerializedValue

MIN_VARIANT_COUNT = 40


class _VariantResult(NamedTuple):
    """`values` has the result of each read and call that the checks make, by answer name."""

    faults: list[str]
    warnings: list[str]
    values: dict[str, tuple[SerializedValue, ...]]


def verify_variants(context: VerificationContext) -> Section:
    count = max(MIN_VARIANT_COUNT, len(context.runners))
    ids = list(dict.fromkeys(generate_ids(context.assignment, context.reference, count)))
    # These tasks wait for others in `context.pool`, so they need a pool of their own.
    with ThreadPoolExecutor(MAX_THREAD_COUNT) as pool:
        results = dict(zip(ids, pool.map(lambda id: _try_variant(context, id), ids), strict=True))
    valid = [result for result in results.values() if result.values]
    _add_degenerate_values(valid)
    name = context.assignment.settings.variant
    distinct_count = len({tuple(result.values.items()) for result in valid})
    section = Section(
        "variants",
        f"{format_count(len(ids), 'id')} give {format_count(distinct_count, 'set')} of answers",
        list(_merge_findings(name, {id: result.faults for id, result in results.items()})),
        list(_merge_findings(name, {id: result.warnings for id, result in results.items()})),
    )
    location = context.course.locate_setting(name or "")
    if distinct_count == 1 and len(valid) > 1:
        section.faults.append(f"{location}: no checked answer depends on `{name}`")
    elif 2 * distinct_count <= len(valid):
        section.warnings.append(f"{location}: many students will have the same answers")
    return section


def _try_variant(parent: VerificationContext, id: str | int) -> _VariantResult:
    assignment = parent.assignment.with_variant(id)
    with closing(VerificationContext(parent.runtime, assignment, 1, parent.pool)) as context:
        solution, *margins = verify_solution(context)
        if solution.faults:
            return _VariantResult(solution.faults, [], {})
        result = _VariantResult(margins[0].faults, [], {})
        for finding in verify_mistakes(context).faults:
            # A wrong hint for one variant changes no score.
            (result.faults if KEEPS_FULL_MARKS in finding else result.warnings).append(finding)
        for pair in context.checks:
            for record in context.runners[0].get_reference_trace(*pair):
                if value := record.response.value:
                    result.values[record.name] = (*result.values.get(record.name, ()), value)
        return result


def _add_degenerate_values(results: list[_VariantResult]) -> None:
    """Report each answer that is zero or not finite in some variants, but not in most."""
    defects = [
        {
            (name, defect)
            for name, values in result.values.items()
            for defect in _find_defects(values)
        }
        for result in results
    ]
    counts = Counter(defect for each in defects for defect in each)
    for result, each in zip(results, defects, strict=True):
        for name, defect in sorted(each):
            if 2 * counts[name, defect] < len(results):
                findings = result.warnings if defect == "0" else result.faults
                findings.append(f"`{name}` is {defect}\nThis variant is degenerate.")


def _find_defects(values: tuple[SerializedValue, ...]) -> Iterator[str]:
    for value in values:
        with suppress(TypeError, ValueError):
            array = np.asarray(serialization.deserialize(value))
            if array.dtype.kind not in "iufc":
                continue
            if not np.isfinite(array).all():
                yield "not finite"
            elif not array.any():
                yield "0" if array.size == 1 else "all zeros"


def _merge_findings(name: str | None, findings: dict[str | int, list[str]]) -> Iterator[str]:
    """Yield each finding once, with the first id that has it and the number of such ids."""
    groups: dict[str, list[tuple[str | int, str]]] = {}
    for id, texts in findings.items():
        for text in texts:
            # The rest of the first line may hold numbers that differ between variants.
            groups.setdefault(text.partition("\n")[0].partition(" has a margin")[0], []).append(
                (id, text)
            )
    for group in groups.values():
        id, text = group[0]
        yield f"{text}\nFound for {len(group)} of {len(findings)} ids, such as {name} = {id!r}."
