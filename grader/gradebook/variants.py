"""Check a class's variants: ids that belong to someone else, and answers to another variant."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from grader.lms.roster import normalize_id
from grader.result import Hold, Result

# The exercise, the answer's name, and the digest of its value.
type AnswerKey = tuple[str, str, str]


def find_variant_hold(result: Result, own_ids: Sequence[str]) -> Hold | None:
    """Return a hold if `result.variant` is not one of `own_ids`, or the mailbox of an email."""
    if result.variant is None or result.status != "graded" or not (result.variant or result.score):
        return None
    accepted = {normalize_id(part) for id in own_ids for part in (id, id.partition("@")[0])}
    if normalize_id(result.variant.strip()) in accepted - {""}:
        return None
    ids = list(dict.fromkeys(own_ids))
    return Hold(
        "variant",
        f"{ids[0] if ids else 'the student'} typed the id {result.variant!r}",
        f"The student's known ids are {', '.join(ids)}. A roster can add more.",
    )


class VariantAnswers(Struct, frozen=True):
    """The values that are correct for a student's variant, and the student's wrong values."""

    variant: str
    correct: list[AnswerKey]
    wrong: list[AnswerKey]


def collect_variant_answers(result: Result) -> VariantAnswers | None:
    if result.variant is None:
        return None
    answers = VariantAnswers(result.variant, [], [])
    for exercise in result.exercises:
        automatic = (check for check in exercise.checks if check.answer is None)
        is_solved = all(check.status in ("passed", "pending") for check in automatic)
        for name, (actual, expected) in exercise.answer_digests.items():
            # An answer that is not unique, such as a null vector, differs from the reference's.
            for digest in sorted({expected, actual if is_solved else ""} - {""}):
                answers.correct.append((exercise.id, name, digest))
            if actual and actual != expected and not is_solved:
                answers.wrong.append((exercise.id, name, actual))
    return answers


def find_copied_answers(answers_by_student: Mapping[str, VariantAnswers | None]) -> list[str]:
    """Describe each student whose wrong answers are correct for one classmate's variant."""
    # By value, the students for whom it is correct, by their variant.
    correct: dict[AnswerKey, dict[str, list[str]]] = defaultdict(dict)
    wrong: list[tuple[str, str, AnswerKey]] = []
    for student, answers in answers_by_student.items():
        if answers:
            for key in answers.correct:
                correct[key].setdefault(answers.variant, []).append(student)
            wrong += ((student, answers.variant, key) for key in answers.wrong)
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for student, variant, key in wrong:
        # A value that is correct for several variants points to nobody.
        if len(variants := correct[key]) == 1 and variant not in variants:
            (classmates,) = variants.values()
            names[student, ", ".join(classmates)].append(key[1])
    return [
        f"{student}: {', '.join(found)} would be correct for the variant of {classmates}"
        for (student, classmates), found in names.items()
    ]
