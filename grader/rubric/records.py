"""The record of a read or call, and the exceptions that report one without a value."""

import functools
from contextlib import suppress
from typing import Any

from msgspec import Struct

from grader.errors import CourseError
from grader.rubric.errors import Failure
from grader.runner.protocol.references import get_exception_class
from grader.runner.protocol.requests import CallRequest, Request, Response, get_target


class CallRecord(Struct):
    """One read or call. In `value`, remote objects are references; `views` went to the check."""

    name: str
    request: Request
    response: Response
    arguments: tuple[Any, ...] | None = None
    keywords: dict[str, Any] = {}
    value: Any = None
    views: list[Any] = []

    @property
    def is_placeholder(self) -> bool:
        return self.value is ...

    @property
    def is_replayable(self) -> bool:
        """Whether this is a plain read, or a call by name with only plain data."""
        request = self.request
        if get_target(request).exact or request.overrides or not request.is_repeatable:
            return False
        return not isinstance(request, CallRequest) or not request.arguments.has_references


class MissingAnswer(Failure):
    """A read or call of the student's gave no value. Feedback explains why from `record`."""

    def __init__(self, record: CallRecord) -> None:
        super().__init__("")
        self.record = record


class MissingReferenceAnswer(CourseError):
    """A read or call of the reference's gave no value."""

    def __init__(self, record: CallRecord) -> None:
        error = record.response.error
        reason = f"{error.name}: {error.limit or error.message}" if error else "it is not defined"
        CourseError.__init__(self, f"the reference gives no {record.name} ({reason})")
        self.record = record


def create_missing_error(
    record: CallRecord, is_reference: bool, cls: type[Exception] | None = None
) -> Exception:
    """Return the error for `record`, which is also an instance of the class that was raised.

    So `except ValueError`, `hasattr` and `for` work as they would on the code itself.
    """
    base = MissingReferenceAnswer if is_reference else MissingAnswer
    exception = record.response.exception
    if cls is None and exception:
        cls = get_exception_class(exception.cls)
    # Anywhere but in `next`, a StopIteration would silently end one of the check's own loops.
    if cls and (not issubclass(cls, StopIteration) or record.name.endswith(".__next__")):
        with suppress(TypeError):
            combined = _combine_classes(base, cls)  # type: ignore[arg-type]
            error: Exception = combined.__new__(combined)
            base.__init__(error, record)  # type: ignore[arg-type]
            return error
    return base(record)


@functools.lru_cache(maxsize=256)
def _combine_classes(base: type[Exception], cls: type[Exception]) -> Any:
    def format_error(error: Any) -> str:
        is_student = base is MissingAnswer
        return str(error.record.response.exception.message if is_student else error.args[0])

    namespace = {"__str__": format_error, "__new__": cls.__new__, "args": BaseException.args}
    return type(base.__name__, (base, cls), namespace)


def get_missing_answer(error: BaseException) -> MissingAnswer | None:
    """Return the failure behind an exception that an exact handle raised for student code."""
    missing = getattr(error, "__missing_answer__", None)
    return missing if isinstance(missing, MissingAnswer) else None
