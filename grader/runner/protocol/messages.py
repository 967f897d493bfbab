"""Messages between the grader process and a worker. A worker's messages have a bounded size."""

from typing import Annotated

from msgspec import Meta, Struct

from grader.limits import Limits
from grader.runner.protocol.bounds import (
    MAX_ITEM_COUNT,
    MAX_OPERAND_COUNT,
    MAX_RETAINED_OUTPUT_BYTES,
    Index,
    Text,
)
from grader.runner.protocol.errors import EnvironmentCause, ExecutionError, Frames
from grader.runner.protocol.hooks import Perturbation, Watch
from grader.runner.protocol.launch import SandboxPolicy
from grader.runner.protocol.requests import CallbackReply, Request, Response

# The score of a PASS word that reports no success, as in `PASS: False` or `0 PASSED`.
MIN_PASS_SCORE = 1e-6

Score = Annotated[float, Meta(ge=0, le=1e15)]
# The index of a watch in `Job.watches`, and the digest of the argument that identifies a test case.
Operand = tuple[Index, int]


class Step(Struct, frozen=True):
    """A cell or statement to run, without the top-level statements at `skipped_lines`."""

    source: str
    cell: int | None
    line: int
    is_plain_python: bool
    skipped_lines: tuple[int, ...] = ()
    # Record the pyplot calls, and build no figure.
    records_drawing: bool = False


class Job(Struct, frozen=True, tag=True):
    """The program and its settings. The values of `eager_names` are sent after the last step."""

    root: str
    program: str
    is_notebook: bool
    steps: list[Step]
    names: tuple[str, ...]
    eager_names: tuple[str, ...]
    watches: tuple[Watch, ...]
    perturbed_watches: tuple[Watch, ...]
    limits: Limits
    sandbox_policy: SandboxPolicy | None
    keep_outputs: bool = False
    render_figures: bool = False
    measure_each_statement: bool = False
    # A snapshot must save at least this much work to repay its fork.
    snapshot_interval_seconds: float = 0.1

    @property
    def frame_file(self) -> str:
        """The `Frame.file` of the program's own lines."""
        return "" if self.is_notebook else self.program


class RunRequest(Struct, frozen=True, tag=True):
    """Continue until `step_count` steps have run, then send the value of each of `names`."""

    step_count: int
    names: tuple[str, ...]


class RerunRequest(Struct, frozen=True, tag=True):
    """Run the first `step_count` steps again. A snapshot runs those that it has not finished.

    `perturbation.operands` are indices into `operands`, which are those of the first run.
    """

    perturbation: Perturbation | None
    step_count: int
    operands: tuple[Operand, ...] = ()


class Proceed(Struct, frozen=True, tag=True):
    """The reply to `Paused`."""


class Ready(Struct, frozen=True, tag=True):
    """Sent before any submitted code runs, so it can be trusted."""

    protections: Annotated[tuple[Text, ...], Meta(max_length=MAX_ITEM_COUNT)]
    error: Text = ""


class PassLine(Struct, frozen=True):
    """The PASS and FAIL lines printed at `frames`, after `error_count` errors in their step.

    `score` is the success that they report. `operands` has the latest operand before each line.
    """

    frames: Frames
    error_count: Index
    score: Score
    operands: Annotated[tuple[Index, ...], Meta(max_length=MAX_ITEM_COUNT)]


class StepResult(Struct, frozen=True, tag=True):
    """`operands` first appeared in this step; `snapshots` has the operand index of each fork."""

    errors: Annotated[tuple[ExecutionError, ...], Meta(max_length=MAX_ITEM_COUNT)] = ()
    pass_lines: Annotated[tuple[PassLine, ...], Meta(max_length=MAX_ITEM_COUNT + 1)] = ()
    operands: Annotated[tuple[Operand, ...], Meta(max_length=MAX_OPERAND_COUNT)] = ()
    snapshots: Annotated[tuple[Index, ...], Meta(max_length=MAX_ITEM_COUNT)] = ()
    outputs: Annotated[bytes, Meta(max_length=MAX_RETAINED_OUTPUT_BYTES)] = b""
    perturbation_error: Text = ""
    drawing_digest: Annotated[bytes, Meta(max_length=64)] = b""


class DrawingRequired(Struct, frozen=True, tag=True):
    """The worker exits, because something needs a figure that step `step_index` only recorded."""

    step_index: Index


class CauseReport(Struct, frozen=True, tag=True):
    """Precedes the result of a step or request that met a missing module or a sandbox refusal."""

    causes: Annotated[tuple[EnvironmentCause, ...], Meta(max_length=MAX_ITEM_COUNT)]


class Progress(Struct, frozen=True, tag=True):
    """The score of one line of a re-run, sent at once because the step may never complete."""

    score: Score


class Suspended(Struct, frozen=True, tag=True):
    """A response that invokes a callback, `seconds` after the worker's previous message arrived."""

    response: Response
    seconds: Annotated[float, Meta(ge=0)]


class Paused(Struct, frozen=True, tag=True):
    """With `measure_each_statement`, the worker waits after each statement to be measured."""


ToWorker = Job | Request | CallbackReply | RunRequest | RerunRequest | Proceed
FromWorker = (
    Ready | StepResult | Progress | CauseReport | DrawingRequired | Suspended | Paused | Response
)
