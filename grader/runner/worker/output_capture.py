"""Capture what student code prints and displays, within a budget, and report its PASS lines."""

import base64
import io
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from grader.limits import MB
from grader.runner.protocol.bounds import MAX_ITEM_COUNT, MAX_RETAINED_OUTPUT_BYTES
from grader.runner.protocol.tracebacks import FrameLocator, OutputLimitExceeded
from grader.runner.worker.pass_lines import PassLineScorer

# Many tiny writes cost time rather than space.
MIN_WRITE_COST_BYTES = 16
MAX_LINE_BYTES = 1 << 16
MAX_STEP_TEXT_BYTES = 1 << 16
MAX_PROGRAM_STDOUT_BYTES = MB

HTML_REPLACEMENTS = [
    (re.compile(r"\s+"), " "),
    (re.compile(r"</t[hd]>"), "\t"),
    (re.compile(r"</(?:tr|p|div|li)>|<br ?/?>"), "\n"),
    (re.compile(r"<[^<>]*>"), ""),
]


class _StreamBuffer(io.BufferedIOBase):
    """The buffer of a real text stream, which student code may reconfigure, wrap or close."""

    def __init__(self, capture: "OutputCapture", name: str, descriptor: int) -> None:
        self.name = name
        self._capture = capture
        self._descriptor = descriptor
        self._partial_line = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        pass

    def write(self, data: Any) -> int:
        data = bytes(data)
        self._capture.charge_bytes(len(data))
        self._capture.store_text(self.name, data)
        self._partial_line += data
        if b"\n" in data:
            self.emit_text(self._partial_line.rindex(b"\n") + 1)
        if len(self._partial_line) > MAX_LINE_BYTES:
            self.emit_text()
        return len(data)

    def emit_text(self, size: int = sys.maxsize) -> None:
        """Pass on the first `size` bytes of the text that has not been scanned."""
        text, self._partial_line = self._partial_line[:size], self._partial_line[size:]
        if not text:
            return
        if os.getpid() == self._capture.worker_pid:
            self._capture.scan_text(text.decode(errors="replace").removesuffix("\n"))
        else:
            # A forked process, such as a pool's, reaches the worker through the raw output file.
            os.write(self._descriptor, text)


class OutputCapture:
    def __init__(self, locator: FrameLocator, max_bytes: float, keep_outputs: bool) -> None:
        self.locator = locator
        self.keep_outputs = keep_outputs
        self.outputs: list[dict[str, Any]] = []
        self.worker_pid = os.getpid()
        # Receives the score of each line that reports a pass or a failure.
        self.on_pass_line: Callable[[float], None] = lambda _: None
        # What the steps printed while `is_recording_stdout` was set.
        self.program_stdout = bytearray()
        self.is_recording_stdout = False
        self._spent_bytes = 0
        self._max_bytes = max_bytes
        self._remaining_output_bytes = MAX_RETAINED_OUTPUT_BYTES
        self._remaining_text_bytes = MAX_STEP_TEXT_BYTES
        self._scorer = PassLineScorer()
        self._buffers = [_StreamBuffer(self, "stdout", 1), _StreamBuffer(self, "stderr", 2)]

    def redirect_streams(self) -> None:
        stdout, stderr = (
            io.TextIOWrapper(buffer, "utf-8", "backslashreplace", "\n", write_through=True)
            for buffer in self._buffers
        )
        vars(sys).update(stdout=stdout, stderr=stderr, __stdout__=stdout, __stderr__=stderr)

    def reset_budget(self) -> None:
        self._spent_bytes = 0

    def charge_bytes(self, size: int) -> None:
        self._spent_bytes += max(size, MIN_WRITE_COST_BYTES)
        if self._spent_bytes > self._max_bytes:
            raise OutputLimitExceeded

    def store_text(self, stream_name: str, data: bytes) -> None:
        if self.is_recording_stdout and stream_name == "stdout":
            self.program_stdout += data[: MAX_PROGRAM_STDOUT_BYTES - len(self.program_stdout)]
        if not self.keep_outputs or self._remaining_text_bytes <= 0:
            return
        data = data[: self._remaining_text_bytes]
        self._remaining_text_bytes -= len(data)
        if not self._remaining_text_bytes:
            data += b"\n[the rest of this cell's text is not kept]\n"
        if not self.outputs or self.outputs[-1].get("name") != stream_name:
            self.outputs.append({"output_type": "stream", "name": stream_name, "text": bytearray()})
        self.outputs[-1]["text"] += data

    def add_output(self, output: dict[str, Any]) -> None:
        if self.keep_outputs and len(self.outputs) < MAX_ITEM_COUNT:
            self.outputs.append(output)

    def add_display(self, output: dict[str, Any]) -> None:
        texts = {
            media_type: text
            for media_type, text in sorted(output["data"].items(), reverse=True)
            if media_type.startswith("text/") and isinstance(text, str)
        }
        self.charge_bytes(max(map(len, texts.values()), default=0))
        # A value is displayed in several formats, and its lines must count once.
        for media_type, text in texts.items():
            if "PASS" in text or "FAIL" in text:
                self.scan_text(_strip_html(text) if media_type == "text/html" else text)
                break
        self.add_output(output)

    def scan_text(self, text: str) -> None:
        """Call `on_pass_line` for each line of `text` that reports a pass or a failure."""
        if self._scorer.header or "PASS" in text or "FAIL" in text:
            for line in text.split("\n"):
                if (score := self._scorer.score_line(line)) is not None:
                    self.on_pass_line(score)

    def end_statement(self) -> None:
        """Collect buffered and subprocess output, and reset the budget for the next statement."""
        self.reset_budget()
        with suppress(Exception, OutputLimitExceeded):
            sys.stdout.flush()
            sys.stderr.flush()
            # Descriptors 1 and 2 append to a file, which C code and subprocesses write to.
            if os.lseek(1, 0, os.SEEK_END):
                os.lseek(1, 0, os.SEEK_SET)
                raw_output = os.read(1, int(self._max_bytes))
                os.ftruncate(1, 0)
                self._buffers[0].write(raw_output)
        self.reset_budget()

    def end_step(self) -> bytes:
        """Scan any unterminated lines, and return the step's outputs as nbformat's JSON."""
        for buffer in self._buffers:
            buffer.emit_text()
        outputs, self.outputs = self.outputs, []
        self._remaining_text_bytes = MAX_STEP_TEXT_BYTES
        documents = []
        for output in outputs:
            output.pop("transient", None)
            with suppress(TypeError, ValueError, RecursionError):
                document = json.dumps(output, default=_encode_bytes).encode()
                if len(document) + 2 < self._remaining_output_bytes:
                    self._remaining_output_bytes -= len(document) + 2
                    documents.append(document)
        return b"[%s]" % b",".join(documents) if documents else b""


def _strip_html(text: str) -> str:
    for pattern, replacement in HTML_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text


def _encode_bytes(value: Any) -> str:
    """Encode a stream's `bytearray` as text, and an image's `bytes` as base64."""
    if isinstance(value, bytearray):
        return value.decode(errors="replace")
    return base64.b64encode(value).decode()
