"""An exercise: the names that answer it, its checks, its known mistakes and its written parts."""

__lazy_modules__ = ["grader.submission.written_answers"]

import inspect
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from grader.limits import Limits
from grader.rubric.earned_pass import EarnedPass
from grader.rubric.handle import Work
from grader.runner.protocol.hooks import Watch
from grader.submission.program import NotebookCell, Program
from grader.submission.written_answers import Answer, AnswerFinder

CHECK_PARAMETERS = ("student", "reference", "rng")
STAFF_SUFFIX = "_staff.py"


@dataclass(frozen=True, eq=False)
class Check:
    id: str
    title: str
    points: float
    function: Callable[..., object] | EarnedPass
    parameters: tuple[str, ...]
    hidden: bool = False
    needs: tuple["Check", ...] = ()
    follows: tuple[str, ...] = ()
    forbid: tuple[Watch, ...] = ()
    watch: tuple[Watch, ...] = ()
    hint: str = ""
    perturbed: tuple[Watch, ...] = ()


@dataclass(frozen=True, eq=False)
class Mistake:
    """A known wrong implementation. `function` takes its `handles`, then the call's arguments."""

    id: str
    of: str
    hint: str
    function: Callable[..., Any]
    handles: tuple[str, ...]
    # Keyword arguments that select this mistake in a function that several mistakes share.
    options: Mapping[str, Any] = field(default_factory=dict)
    is_pair: bool = False


@dataclass(frozen=True)
class Allowance:
    """Why a mutant of the solution may differ from it in `name` and still keep full marks."""

    name: str
    because: str
    mutant: str
    location: str

    def covers(self, differing: Collection[str], mutant: str) -> bool:
        return self.name in differing and self.mutant in ("", mutant)


@dataclass(frozen=True)
class Criterion:
    """Marks are stored by `id`, so the text and the points may change later."""

    id: str
    points: float
    text: str


@dataclass
class ManualItem:
    """Something that a person marks: prose, a figure, a piece of code or selected cells."""

    name: str
    title: str
    points: float
    criteria: tuple[Criterion, ...] = ()
    kind: Literal["text", "figure", "code", "cells"] = "text"
    # The name whose code or figure is shown.
    of: str = ""
    select: Callable[[Program], Sequence[NotebookCell]] | None = None

    def find_answer(self, finder: AnswerFinder, program: Program, exercise: str = "") -> Answer:
        if self.select:
            return finder.collect_cells(program, [cell.number for cell in self.select(program)])
        if self.kind == "figure":
            return finder.find_figure(self.of, exercise, program)
        if self.kind == "code":
            return finder.find_code(self.of, program)
        return finder.find_answer(self.name, program)


@dataclass(eq=False)
class Exercise:
    id: str
    title: str
    points: float = field(kw_only=True)
    names: Sequence[str] = field(kw_only=True)
    checks: list[Check] = field(default_factory=list, init=False)
    mistakes: list[Mistake] = field(default_factory=list, init=False)
    manual_items: list[ManualItem] = field(default_factory=list, init=False)
    allowances: list[Allowance] = field(default_factory=list, init=False)
    location: str = field(init=False)
    # Imported assignments set these three. `transform` rewrites a program before it runs.
    transform: Callable[[Program], Program] | None = field(default=None, init=False)
    # Runs tests between cells. Its third argument runs the program up to a number of cells.
    drive: Callable[[Work, Program, Callable[[int], object], Limits], object] | None = field(
        default=None, init=False
    )
    # Rates from 0 to 1 how much a program resembles the exercise's starter.
    match: Callable[[Program], float] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.location = _locate_caller(depth=2)
        if not isinstance(self.points, (int, float)):
            raise ValueError(f"`points` must be a number, got {self.points!r}")
        if not isinstance(self.id, str) or not re.fullmatch(r"\w[\w.-]*", self.id):
            raise ValueError(
                f"`id` must consist of letters, digits, `_`, `-` and `.`, got {self.id!r}"
            )
        if isinstance(self.names, str) or not all(map(str.isidentifier, self.names)):
            raise ValueError(f"`names` must be a list of Python names, got {self.names!r}")

    def check(
        self,
        *,
        points: float,
        hidden: bool = False,
        needs: Iterable[Check] = (),
        follows: Iterable[str] = (),
        forbid: Iterable[Watch] = (),
        watch: Iterable[Watch] = (),
        hint: str = "",
        before: Check | None = None,
    ) -> Callable[[Callable[..., object]], Check]:
        """Make a function a check. Its name is the check's id, and its docstring the title."""
        if isinstance(follows, str) or isinstance(needs, (str, Check)):
            raise ValueError("`follows` takes a list of names, and `needs` a list of checks")

        def register(function: Callable[..., object]) -> Check:
            parameters = tuple(inspect.signature(function).parameters)
            if "student" not in parameters or set(parameters) - set(CHECK_PARAMETERS):
                raise ValueError("a check takes `student`, and may take `reference` and `rng`")
            if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
                raise ValueError("a check must be a plain function, not a generator or coroutine")
            if hidden:
                _require_staff_file(function, "a hidden check")
            elif function.__code__.co_filename.endswith(STAFF_SUFFIX):
                raise ValueError(f"a check in a {STAFF_SUFFIX} file needs hidden=True")
            title = _get_docstring(function, "its title")
            options = (tuple(needs), tuple(follows), tuple(forbid), tuple(watch), hint)
            check = Check(function.__name__, title, points, function, parameters, hidden, *options)
            return self._add(check, before)

        return register

    def earned_pass(
        self,
        *,
        points: float,
        watch: Watch,
        tolerance: float,
        cases: int = 1,
        case_name: str = "input",
        relative_error: float | None = None,
        title: str = "your PASS would turn to FAIL on a wrong result",
    ) -> Check:
        """Ask for a PASS line that disappears when the watched routine's output is perturbed."""
        parameters = EarnedPass(watch, tolerance, cases, case_name, relative_error)
        return self._add(
            Check("earned_pass", title, points, parameters, ("student",), perturbed=(watch,))
        )

    def _add(self, check: Check, before: Check | None = None) -> Check:
        if before and before not in self.checks:
            raise ValueError(f"`before` should be a check of {self.id}")
        index = self.checks.index(before) if before else len(self.checks)
        self._require_new(check.id, check.points)
        if any(needed not in self.checks[:index] for needed in check.needs):
            raise ValueError("a check can only need earlier checks of its own exercise")
        for name in check.follows:
            self._require_name(name)
        self.checks.insert(index, check)
        return check

    def mistake(
        self, id: str, *, of: str, hint: str = "", options: Mapping[str, Any] | None = None
    ) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """List a known wrong version of one answer. Without `hint`, its docstring is the hint."""

        def register(wrong: Callable[..., Any]) -> Callable[..., Any]:
            self._require_name(of)
            _require_staff_file(wrong, "a mistake")
            parameters = tuple(inspect.signature(wrong).parameters)
            handles = tuple(name for name in parameters[:2] if name in CHECK_PARAMETERS[:2])
            text = " ".join(hint.split()) or _get_docstring(wrong, "the hint")
            self.mistakes.append(Mistake(id, of, text, wrong, handles, dict(options or {})))
            return wrong

        return register

    def allow(self, name: str, *, because: str, mutant: str = "") -> None:
        """Tell `grader verify` that `name` has other right answers than the solution's.

        With `mutant`, as `verify` prints it, only that change of the solution is let through.
        """
        self._require_name(name)
        location = _locate_caller(depth=1)
        if not location.rpartition(":")[0].endswith(STAFF_SUFFIX):
            raise ValueError(f"`allow` belongs in a file named *{STAFF_SUFFIX}")
        if not because.strip():
            raise ValueError("`because` should say why the other answers are right")
        self.allowances.append(Allowance(name, " ".join(because.split()), mutant, location))

    def written(self, name: str, title: str, *, points: float) -> None:
        if not name.endswith("_text"):
            raise ValueError(f"the name of a written answer must end in _text, got {name!r}")
        self._add_manual_item(ManualItem(name, title, points))

    def figure(self, id: str, title: str, *, points: float, of: str = "") -> None:
        """Have a person mark the figures of the cells that use the name `of`, or of any cell."""
        if of:
            self._require_name(of)
        self._add_manual_item(ManualItem(id, title, points, kind="figure", of=of))

    def code(self, id: str, title: str, *, points: float, of: str) -> None:
        """Have a person mark the code that defines the name `of`."""
        self._require_name(of)
        self._add_manual_item(ManualItem(id, title, points, kind="code", of=of))

    def manual(
        self,
        id: str,
        title: str,
        *,
        points: float,
        select: Callable[[Program], Sequence[NotebookCell]],
    ) -> None:
        """Have a person mark the cells that `select` returns, with their outputs."""
        self._add_manual_item(ManualItem(id, title, points, kind="cells", select=select))

    def _add_manual_item(self, item: ManualItem) -> None:
        self._require_new(item.name, item.points)
        self.manual_items.append(item)

    def criteria(self, name: str, *criteria: Criterion) -> None:
        """Set the criteria that a marker applies to a manually marked item."""
        written = next((answer for answer in self.manual_items if answer.name == name), None)
        if written is None:
            raise ValueError(f"{self.id} has no manually marked item {name}")
        if len({criterion.id for criterion in criteria}) < len(criteria):
            raise ValueError("two criteria share an id")
        if not math.isclose(sum(criterion.points for criterion in criteria), written.points):
            raise ValueError(f"the criteria should add up to {written.points:g} points")
        written.criteria = criteria

    @property
    def written_names(self) -> list[str]:
        return [item.name for item in self.manual_items if item.kind == "text"]

    @property
    def check_ids(self) -> list[str]:
        """The ids of the checks and then the manually marked items, as a result lists them."""
        return [*(check.id for check in self.checks), *(item.name for item in self.manual_items)]

    @property
    def listed_points(self) -> float:
        checks = sum(check.points for check in self.checks)
        return checks + sum(answer.points for answer in self.manual_items)

    def _require_new(self, id: str, points: float) -> None:
        if id in self.check_ids:
            raise ValueError(f"{self.id} already has a check named {id}")
        if not 0 <= points < math.inf:
            raise ValueError(f"`points` must be a finite number >= 0, got {points}")

    def _require_name(self, name: str) -> None:
        if name not in self.names:
            raise ValueError(f"{name!r} is not among the names of {self.id}")


def _locate_caller(depth: int) -> str:
    frame = sys._getframe(depth + 1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _get_docstring(function: Callable[..., object], role: str) -> str:
    if not function.__doc__:
        raise ValueError(f"{function.__name__} needs a docstring, which is {role}")
    return " ".join(function.__doc__.split())


def _require_staff_file(function: Callable[..., object], subject: str) -> None:
    if not function.__code__.co_filename.endswith(STAFF_SUFFIX):
        raise ValueError(
            f"{subject} belongs in a file named *{STAFF_SUFFIX}: students get the others"
        )
