"""Adapt libraries to a worker, which has no compiler, no front end and a limit on processes."""

import functools
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from grader.limits import Limits
from grader.runner.worker import paths
from grader.runner.worker.adapters import register_adapter
from grader.runner.worker.seeding import seed_torch

MAX_CPU_COUNT = 4
# A pool of the default size takes several processes and threads for each CPU.
TASKS_PER_CPU = 8


def adapt_libraries() -> None:
    """Register hooks that patch each library when it is imported."""
    hooks: dict[str, Callable[[Any], None]] = {
        "joblib.externals.loky.backend.context": _replace_cpu_count,
        "matplotlib.pyplot": _adapt_pyplot,
        "psutil": _replace_cpu_count,
        "torch": _adapt_torch,
        "tqdm.notebook": _adapt_tqdm_notebook,
        "tqdm.std": _adapt_tqdm,
    }
    for name, hook in hooks.items():
        register_adapter(hook, name)
    if sys.platform == "linux":
        from grader.runner.worker.processes import adapt_multiprocessing

        adapt_multiprocessing()
        for name, functions in paths.LIBRARY_FUNCTIONS.items():
            hook = functools.partial(paths.wrap_functions, functions=functions)
            register_adapter(hook, name)


def limit_cpu_count(limits: Limits) -> None:
    """Report the same CPU count on every machine, so that default pools fit `limits`."""
    count = max(1, min(MAX_CPU_COUNT, limits.processes // TASKS_PER_CPU))
    vars(os).update(cpu_count=lambda: count, process_cpu_count=lambda: count)
    if hasattr(os, "sched_getaffinity"):
        vars(os).update(sched_getaffinity=lambda _: set(range(count)))
    # Subprocesses read this.
    os.environ["PYTHON_CPU_COUNT"] = str(count)


def _replace_cpu_count(module: Any) -> None:
    module.cpu_count = lambda *_, **__: os.cpu_count()


def _adapt_pyplot(pyplot: Any) -> None:
    # In interactive mode this renders every changed figure after each cell, for no display.
    pyplot._draw_all_if_interactive = lambda: None


def _adapt_torch(torch: Any) -> None:
    def compile_eagerly(model: Any = None, **_: Any) -> Any:
        return compile_eagerly if model is None else model

    torch.compile = functools.wraps(torch.compile)(compile_eagerly)
    # `manual_seed` queues a call for each kind of GPU, with a stack trace that is slow to format.
    for name in ("cuda", "xpu", "mtia"):
        if device_module := getattr(torch, name, None):
            device_module.traceback = SimpleNamespace(format_stack=list)
    seed_torch(torch)


def _adapt_tqdm(module: Any) -> None:
    # The monitor is a thread, and a worker with a second thread cannot take a snapshot.
    module.tqdm.monitor_interval = 0


def _adapt_tqdm_notebook(module: Any) -> None:
    """Replace the progress widget, which needs ipywidgets and a front end, by the text bar."""

    class TextProgressBar(module.std_tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, display: bool = True, **options: Any) -> None:
            options["disable"] = options.get("disable") or not display
            super().__init__(*arguments, **options)

    module.tqdm = module.tqdm_notebook = TextProgressBar
