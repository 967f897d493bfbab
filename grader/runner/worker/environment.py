"""Set up the process in which student code runs: libraries, directories and the sandbox."""

import builtins
import getpass
import os
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from grader.runner.forkserver import tuning
from grader.runner.protocol.messages import Job
from grader.runner.sandbox import scratch
from grader.runner.worker import paths
from grader.runner.worker.call_hooks import CallInterceptor
from grader.runner.worker.error_recovery import refuse_input
from grader.runner.worker.importer import SubmissionFinder, unload_shadowed_modules
from grader.runner.worker.libraries import adapt_libraries, limit_cpu_count
from grader.runner.worker.media import MediaRenderer
from grader.runner.worker.seeding import seed_libraries
from grader.runner.worker.shell import Shell

# The share of `cell_seconds` that rendering a cell's figures may take.
RENDERING_SHARE = 0.25

# The modules that every worker has, whatever the fork server preloads later.
_initial_modules: set[str] = set()


def prepare_interpreter() -> tuple[Shell, CallInterceptor]:
    """Do the setup that is the same for all workers. The fork server does it once."""
    warnings.filterwarnings("ignore", "To exit: use|(?s:.*)Overriding a previously registered")
    shell = Shell.create()
    # Magics such as %cd and %store keep their state in this store, which each worker relocates.
    _ = shell.db
    vars(builtins).update(input=refuse_input)
    getpass.getpass = refuse_input
    sys.breakpointhook = lambda *_, **__: None
    sys.dont_write_bytecode = True
    adapt_libraries()
    seed_libraries()
    _initial_modules.update(sys.modules)
    return shell, CallInterceptor()


def enter_environment(job: Job, shell: Shell, finder: SubmissionFinder) -> tuple[str, ...]:
    """Change to the working directory, apply rlimits and enter the sandbox."""
    tuning.enable_gc()
    root = Path(job.root)
    program = root / scratch.WORK_DIRECTORY / job.program
    home = str(root / scratch.HOME_DIRECTORY)
    os.chdir(program.parent)
    os.environ.update(HOME=home, USERPROFILE=home, TMPDIR=home, TEMP=home, TMP=home)
    os.environ["JOBLIB_TEMP_FOLDER"] = home
    tempfile.tempdir = home
    shell.db.root = Path(home)
    limit_cpu_count(job.limits)
    protections = _confine(job, root) if sys.platform == "linux" else ()
    shell.monitor.start(job.root, str(root / scratch.WORK_DIRECTORY), bool(protections))
    own_directories = dict.fromkeys(map(str, (program.parent, root / scratch.WORK_DIRECTORY)))
    unreadable = {entry for entry in sys.path if not _can_list(entry)}
    sys.path[:] = [*own_directories, "", *(entry for entry in sys.path if entry not in unreadable)]
    for entry in sys.path_importer_cache.keys() & unreadable:
        del sys.path_importer_cache[entry]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    sys.argv = [program.name]
    seed_libraries()
    for directory in own_directories:
        unload_shadowed_modules(Path(directory), program, _initial_modules)
    if job.render_figures:
        shell.renderer = MediaRenderer(RENDERING_SHARE * job.limits.cell_seconds)
    if not job.is_notebook:
        shell.enter_script_mode(str(program), job.steps[-1] if job.steps else None)
    return protections


def _confine(job: Job, root: Path) -> tuple[str, ...]:
    from grader.runner.sandbox import enforcement
    from grader.runner.worker.processes import ForkPopen

    home = str(root / scratch.HOME_DIRECTORY)
    redirects = dict.fromkeys(paths.TEMPORARY_DIRECTORIES, home)
    redirects[paths.COLAB_DIRECTORY] = str(Path.cwd())
    enforcement.apply_rlimits(job.limits)
    if not (policy := job.sandbox_policy):
        paths.activate(paths.PathTranslator(job.root, redirects, None))
        return ()
    protections = enforcement.enter_sandbox(policy, [str(root / scratch.WORK_DIRECTORY), home])
    # Python, its libraries and the worker's own directory may themselves be under /tmp.
    real_paths = [job.root, os.environ["MPLCONFIGDIR"], *sys.path, *policy.readable_paths]
    paths.activate(paths.PathTranslator(job.root, redirects, real_paths))
    ForkPopen.can_signal = policy.landlock_abi >= enforcement.SIGNAL_SCOPE_ABI
    # The sandbox refuses to change modes and times, which must not break copying a file.
    vars(shutil).update(copymode=_ignore, copystat=_ignore)
    return protections


def reset_environment(job: Job, shell: Shell, finder: SubmissionFinder) -> None:
    """Restore the working directory, the seeds and the imports, to rerun the steps."""
    with suppress(OSError):
        os.chdir(Path(job.root, scratch.WORK_DIRECTORY, job.program).parent)
    finder.unload_modules()
    shell.recovery_policy.unbound_names.clear()
    seed_libraries()


def _ignore(*_: object, **__: object) -> None:
    pass


def _can_list(entry: str) -> bool:
    try:
        os.scandir(entry).close()
    except OSError:
        return False
    return True
