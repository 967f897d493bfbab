"""The immutable values that pass from running a check to matching and formatting its failure."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from grader.result import CheckStatus
from grader.rubric import Failure
from grader.rubric.handle import CallRecord
from grader.runner.protocol.errors import ExecutionError
from grader.runner.protocol.messages import StepResult
from grader.submission.program import Program

AbsenceKind = Literal["not-implemented", "placeholder", "undefined", "not-callable", "raised"]


class Absence(Struct, frozen=True):
    """Why a read or call returned no value.

    `error` comes from the call, or else from the cell that should have bound the name. If it is a
    NameError, `root_error` comes from the cell that should have bound that other name.
    """

    kind: AbsenceKind
    error: ExecutionError | None = None
    root_error: ExecutionError | None = None

    @property
    def status(self) -> CheckStatus:
        if error := self.root_error or self.error:
            return "limit" if error.limit else "error"
        return "missing"


class CheckOutcome(Struct, frozen=True):
    """The verdict of one check. `record` is the item of `records` at fault, if that is known."""

    status: CheckStatus
    credit: float = 0.0
    failure: Failure | None = None
    record: CallRecord | None = None
    records: Sequence[CallRecord] = ()
    absence: Absence | None = None
    # Whether the student's own answers replaced the reference's in `Check.follows`.
    is_follow_through: bool = False
    # Why a pending check could not run.
    unavailable_reason: str = ""


class MistakeMatch(Struct, frozen=True):
    id: str
    hint: str
    # A symptom describes the wrong value without explaining its cause.
    is_symptom: bool = False


def classify_absence(
    record: CallRecord, program: Program, step_results: Sequence[StepResult]
) -> Absence:
    def find_binding_error(name: str) -> ExecutionError | None:
        """Return the error that stopped the last cell that binds `name`."""
        for cell, step in reversed(list(zip(program.cells, step_results, strict=False))):
            if name in cell.names and step.errors:
                errors = [error for error in step.errors if error.name != "NotImplementedError"]
                return errors[-1] if errors else None
        return None

    error = record.response.error
    if error is None:
        error = find_binding_error(record.name)
        if error is None:
            return Absence("placeholder" if record.is_placeholder else "undefined")
    elif error.name == "NotImplementedError":
        return Absence("not-implemented")
    elif error.name == "TypeError" and not error.frames and error.message.endswith("not callable"):
        is_placeholder = "ellipsis" in error.message
        return Absence("placeholder") if is_placeholder else Absence("not-callable", error)
    root_error = find_binding_error(error.undefined_name)
    return Absence("raised", error, None if root_error is error else root_error)
