"""Report the mutants of a solution that behave differently, yet keep full marks."""

import itertools
from collections import Counter
from collections.abc import Iterator

from grader.authoring.verify.context import VerificationContext
from grader.authoring.verify.findings import Section
from grader.authoring.verify.mutants import Mutant, generate_mutants
from grader.authoring.verify.mutation_runner import MutantResult, MutationRunner
from grader.authoring.verify.rounding_mutants import run_rounding_mutants
from grader.authoring.verify.slicing import ProgramSlicer
from grader.authoring.verify.wrong_answers import format_check_error_warning
from grader.feedback import messages
from grader.grading.matching import select_program
from grader.reports.common import format_count
from grader.rubric import Check
from grader.rubric.exercise import Allowance
from grader.submission.program import Program

# Mutants per worker: enough to amortize its start, and few enough to keep all cores busy.
BATCH_SIZE = 30
ROUNDING_ADVICE = (
    "Keeps full marks, because the inputs have so few decimals that rounding changes no result. "
    "Add a case from `draw(rng, ..., full_precision=True)` or `rng.uniform`."
)
# Of two results for one mutant, the later status applies.
STATUS_ORDER = ("equivalent", "survived", "caught")


def verify_mutants(context: VerificationContext) -> Section:
    reference = context.assignment.reference
    all_answers = {name for exercise in context.assignment.exercises for name in exercise.names}
    names_by_program: dict[str, set[str]] = {}
    for exercise in context.assignment.exercises:
        names_by_program.setdefault(select_program(exercise, reference).path, set())
    for exercise, check in context.checks:
        path = select_program(exercise, reference).path
        names_by_program[path] |= context.get_requested_names(exercise, check) & all_answers
    groups: dict[tuple[str, str, frozenset[str]], list[Mutant]] = {}
    for path, answers in names_by_program.items():
        for mutated_path, names, mutant in _list_mutants(
            context, reference.get_program(path), answers
        ):
            groups.setdefault((path, mutated_path, names), []).append(mutant)
    runners = context.pool.map(lambda key: MutationRunner(context, *key), groups)
    futures = [
        (key[1], context.pool.submit(runner.run_mutants, batch))
        for runner, key in zip(runners, groups, strict=True)
        for batch in itertools.batched(groups[key], BATCH_SIZE, strict=False)
    ]
    results = [(path, result) for path, future in futures for result in future.result()]
    # Several programs may import one module. Its mutant is caught if any of them catches it.
    results.sort(key=lambda pair: STATUS_ORDER.index(pair[1].status))
    merged = {(path, result.mutant): result for path, result in results}
    located = []
    for path, mutant in sorted(merged, key=lambda key: (key[0], key[1].cell_index, key[1].line)):
        cell = reference.programs[path].cells[mutant.cell_index]
        located.append((context.locate_line(path, cell.number, mutant.line), merged[path, mutant]))
    section = _report_mutants(context, [*located, *run_rounding_mutants(context)])
    programs = map(reference.get_program, names_by_program)
    reachable = {each.path for p in programs for each in (p, *reference.find_helpers(p))}
    section.warnings += (
        f"{context.solution.directory / path}: no exercise runs or imports this file"
        for path in context.solution.marked_paths
        if path not in reachable
    )
    return section


def _list_mutants(
    context: VerificationContext, program: Program, answers: set[str]
) -> Iterator[tuple[str, frozenset[str], Mutant]]:
    """Yield each mutant of `program` and its helpers, with its path and the answers it affects."""
    all_answers = {name for exercise in context.assignment.exercises for name in exercise.names}
    slicer = ProgramSlicer(program)
    dependencies = {name: slicer.find_dependencies([name]) for name in answers}
    for module in (program, *context.assignment.reference.find_helpers(program)):
        lines: dict[int | None, set[int]] = {}
        for each in context.solution.cells.get(module.path, ()):
            lines.setdefault(each.number, set()).update(
                each.first_line + n for n in each.solution_lines
            )
        for index, cell in enumerate(module.cells):
            names = {
                name for name in answers if module is not program or index in dependencies[name]
            }
            # The statements under a main guard, which get this header, do not run on import.
            if module is not program and (module.is_notebook or cell.source.startswith("if True:")):
                continue
            if names and (cell_lines := lines.get(cell.number)):
                for mutant in generate_mutants(index, cell, cell_lines, all_answers):
                    yield module.path, frozenset(names), mutant


def _report_mutants(
    context: VerificationContext, results: list[tuple[str, MutantResult]]
) -> Section:
    section = Section("mutants", "")
    allowances = [each for exercise in context.assignment.exercises for each in exercise.allowances]
    allowed: Counter[Allowance] = Counter()
    error_warnings: dict[Check, str] = {}
    for location, result in results:
        change = result.mutant.change
        if result.check_error:
            check, error = result.check_error
            warning = format_check_error_warning(context, error, f"{location} has {change}")
            error_warnings.setdefault(check, warning)
        if result.status != "survived":
            continue
        if allowance := next((a for a in allowances if a.covers(result.differences, change)), None):
            allowed[allowance] += 1
        elif not result.mutant.source:
            # Only a rounding mutant has no source.
            section.warnings.append(f"{location}: {change}\n{ROUNDING_ADVICE}")
        else:
            section.faults.append(f"{location}: {change}\n{_explain_survivor(context, result)}")
    section.warnings += error_warnings.values()
    section.warnings += (
        f"{allowance.location}: no such mutant survives: {allowance.mutant}"
        for allowance in allowances
        if allowance.mutant and not allowed[allowance]
    )
    reasons = Counter(f"{each.name}: {each.because}" for each in allowed.elements())
    section.details = [f"{count:>9}  {reason}" for reason, count in reasons.items()]
    statuses = Counter(result.status for _, result in results)
    survivors = format_count(statuses["survived"] - allowed.total(), "survivor")
    section.summary = (
        f"{len(results)} tried, {statuses['caught']} caught, {statuses['equivalent']} equivalent, "
        f"{allowed.total()} allowed, {survivors}"
    )
    if section.faults:
        section.details.append(
            "Add a case that catches each survivor; if it is a right answer too, `allow` it."
        )
    return section


def _explain_survivor(context: VerificationContext, result: MutantResult) -> str:
    runner = result.passing_runner
    if runner and runner is not context.runners[0]:
        return f"Keeps full marks on seed {runner.seed}, though other seeds catch it."
    record = next(iter(result.differences.values()))
    return f"Keeps full marks, but differs from the solution in {messages.format_call(record)}."
