"""Intercept calls of library routines, to report them and to perturb their output."""

import functools
import hashlib
import importlib
import itertools
import os
import struct
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import wrapt

from grader.runner.protocol import codecs
from grader.runner.protocol.bounds import MAX_OPERAND_COUNT
from grader.runner.protocol.hooks import Perturbation, Watch
from grader.runner.protocol.messages import Operand
from grader.runner.worker.perturb import perturb_output

CALL_RECORD = struct.Struct("!Hq")


class CallLog:
    """An append-only file through which a worker and its forked processes share their calls."""

    def __init__(self, path: os.PathLike[str]) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._offset = 0

    def append(self, operand: Operand) -> None:
        os.write(self._descriptor, CALL_RECORD.pack(*operand))

    def read_new(self) -> list[Operand]:
        """Return the records that this process has not read, in an order common to all."""
        offset = self._offset
        size = os.lseek(self._descriptor, 0, os.SEEK_END) - offset
        size -= size % CALL_RECORD.size
        if size <= 0:
            return []
        self._offset = offset + size
        return list(CALL_RECORD.iter_unpack(os.pread(self._descriptor, size, offset)))


class CallInterceptor:
    """Number the operands of `perturbed_watches` in the order of their first call."""

    def __init__(self) -> None:
        self.perturbed_watches: tuple[Watch, ...] = ()
        self.on_new_operand: Callable[[int], None] = lambda _: None
        self.latest_operand: int | None = None
        self.perturbation_error = ""
        self._used_labels: set[str] = set()
        self._job_watches: tuple[Watch, ...] = ()
        self._log: CallLog | None = None
        self._worker_pid = 0
        self._perturbation: Perturbation | None = None
        self._first_run_indices: dict[Operand, int] = {}
        self._indices: dict[Operand, int] = {}
        self._reported_count = 0
        self._watches: dict[str, list[Watch]] = {}
        self._undo = ExitStack()

    def install(self, watch: Watch) -> None:
        """Intercept `watch` now, or when its library is imported. This never imports it."""
        watches = self._watches.setdefault(watch.target, [])
        if watch in watches:
            return
        watches.append(watch)
        if len(watches) > 1:
            return
        if "::" in watch.target:
            wrapt.register_post_import_hook(lambda _: self._override_kernel(watch.target), "torch")
        else:
            module = watch.target.partition(":")[0]
            wrapt.register_post_import_hook(lambda _: self._wrap_function(watch.target), module)

    def uninstall(self) -> None:
        self._watches.clear()
        self._undo.close()

    def attach(self, watches: tuple[Watch, ...], log: CallLog | None) -> None:
        """Install a job's `watches`. With `log`, calls in forked processes are seen too."""
        self._job_watches, self._log, self._worker_pid = watches, log, os.getpid()
        for watch in watches:
            self.install(watch)

    @property
    def used_labels(self) -> set[str]:
        """The labels of the routines that have run since the caller last cleared this set."""
        self._read_log()
        return self._used_labels

    def reset_operands(self) -> None:
        self._indices, self._reported_count, self.latest_operand = {}, 0, None

    def begin_rerun(self, perturbation: Perturbation | None, operands: tuple[Operand, ...]) -> None:
        """Apply `perturbation` from now on. `operands` are those of the first run."""
        self._perturbation, self._worker_pid = perturbation, os.getpid()
        self._first_run_indices = {operand: index for index, operand in enumerate(operands)}
        if self._log:
            # Skip the records of other runs.
            self._log.read_new()

    def pop_operands(self) -> tuple[Operand, ...]:
        """Return the operands that have first appeared since the previous call."""
        self._read_log()
        operands = tuple(itertools.islice(self._indices, self._reported_count, None))
        self._reported_count += len(operands)
        return operands

    def _override_kernel(self, target: str) -> None:
        """Replace an operator's kernel in torch's dispatcher, which every alias goes through."""
        if target not in self._watches:
            return
        torch = importlib.import_module("torch")
        namespace, name = target.split("::")
        operator = getattr(getattr(torch.ops, namespace), name).default
        parameters = [argument.name for argument in operator._schema.arguments]
        original = torch.library.get_kernel(operator, "CPU")

        def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
            named = dict(zip(parameters, arguments, strict=False)) | keywords
            output = original.call_boxed(keys, *arguments, **keywords)
            return self._handle_call(target, named, output)

        library = torch.library.Library(namespace, "IMPL")
        library.impl(name, kernel, "CPU", with_keyset=True, allow_override=True)
        self._undo.callback(library._destroy)

    def _wrap_function(self, target: str) -> None:
        if target not in self._watches:
            return
        module_name, name = target.split(":")
        module = importlib.import_module(module_name)
        original = getattr(module, name)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return self._handle_call(target, {}, original(*arguments, **keywords))

        setattr(module, name, wrapper)
        self._undo.callback(setattr, module, name, original)

    def _handle_call(self, target: str, arguments: dict[str, Any], output: Any) -> Any:
        for watch in self._watches.get(target, ()):
            if watch.when and not arguments.get(watch.when):
                continue
            self._used_labels.add(watch.label)
            if watch in self.perturbed_watches:
                # This may take a snapshot, whose re-runs return here with a perturbation set.
                index = self._index_operand(watch, arguments.get(watch.operand or ""))
                change = self._perturbation
                if change and change.watch == watch:
                    if change.operands is None or index in change.operands:
                        output = self._perturb(output, change)
            elif self._log and watch in self._job_watches and os.getpid() != self._worker_pid:
                self._log.append((self._job_watches.index(watch), 0))
        return output

    def _perturb(self, output: Any, perturbation: Perturbation) -> Any:
        try:
            return perturb_output(output, perturbation)
        except Exception as error:
            # Raised into student code, this would look like a comparison that detects the change.
            self.perturbation_error = f"{type(error).__name__}: {error}"
            return output

    def _index_operand(self, watch: Watch, value: Any) -> int:
        """Return the operand's index in the first run or, if its value is new, in this run."""
        array = np.asarray(() if value is None else codecs.as_array(value), dtype=np.complex128)
        digest = hashlib.blake2b(array.tobytes(), digest_size=8).digest()
        operand = self._job_watches.index(watch), int.from_bytes(digest, signed=True)
        is_new = operand not in self._indices and len(self._indices) < MAX_OPERAND_COUNT
        if self._log and (is_new or os.getpid() != self._worker_pid):
            self._log.append(operand)
            self._read_log()
        self._add_operand(operand)
        index = self.latest_operand = self._indices.get(operand, MAX_OPERAND_COUNT)
        if is_new:
            self.on_new_operand(index)
        return self._first_run_indices.get(operand, index)

    def _add_operand(self, operand: Operand) -> None:
        if len(self._indices) < MAX_OPERAND_COUNT:
            self._indices.setdefault(operand, len(self._indices))

    def _read_log(self) -> None:
        for operand in self._log.read_new() if self._log else ():
            # Student code that writes to arbitrary descriptors can corrupt the log.
            for watch in self._job_watches[operand[0] : operand[0] + 1]:
                self._used_labels.add(watch.label)
                if watch in self.perturbed_watches:
                    self._add_operand(operand)
