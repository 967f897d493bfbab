"""Run a course's programs on this machine: the fork server, the sandbox policy and sessions."""

# The fork server starts first, and these load while it imports its libraries.
__lazy_modules__ = [
    "grader.rubric",
    "grader.runner.forkserver.preload",
    "grader.runner.host.session",
    "grader.runner.protocol.messages",
    "grader.submission.program",
    "grader.submission.reader",
]

import posixpath
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from grader.course.course import Course
from grader.files import get_cache_directory
from grader.limits import Limits
from grader.rubric import Exercise
from grader.runner.forkserver.preload import select_libraries
from grader.runner.host.launcher import Launcher, get_font_cache_directory
from grader.runner.host.session import Session
from grader.runner.protocol.launch import ForkRequest, SandboxPolicy
from grader.runner.protocol.messages import Job, Step
from grader.runner.sandbox import policy
from grader.submission.program import Program
from grader.submission.reader import Submission


class ProgramRunner:
    """Create sessions from one fork server. Workers cannot read anything under `private`."""

    def __init__(
        self, limits: Limits, preload: tuple[str, ...], confined: bool, private: Collection[Path]
    ) -> None:
        self._limits = limits
        self._preload = preload
        self._confined = confined
        self._private = private
        self.launcher = Launcher()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.launcher.close()

    def require_sandbox(self) -> None:
        """Raise `NoSandboxError` if workers must be confined and this machine cannot do it."""
        _ = self.sandbox_policy

    @cached_property
    def sandbox_policy(self) -> SandboxPolicy | None:
        if not self._confined:
            return None
        private = [*self._private, get_cache_directory() / "reference"]
        return policy.build_policy(private, self._preload, get_font_cache_directory())

    def _select_libraries(self, submission: Submission, program: Program) -> tuple[str, ...]:
        programs = [program, *submission.find_helpers(program)]
        imports = frozenset().union(*(each.imports for each in programs))
        code = "\n".join(each.code for each in programs)
        return select_libraries(code, imports, self._preload)

    def preload_libraries(self, submission: Submission, is_batch: bool = False) -> None:
        """Start importing what the submission needs, without waiting."""
        for program in submission.programs.values():
            libraries = self._select_libraries(submission, program)
            self.launcher.send_request(ForkRequest(libraries, (), self._confined, is_batch))

    def create_session(
        self,
        submission: Submission,
        program: Program,
        exercises: Sequence[Exercise],
        data: dict[str, bytes],
        keep_outputs: bool = False,
        limits: Limits | None = None,
        *,
        perturb: bool = True,
        prefetch: bool = True,
        render_figures: bool = False,
        recorded_steps: Collection[int] = (),
    ) -> Session:
        """Create a session that runs `program` with the course's `data` files beside it.

        `perturb` prepares earned-PASS checks, and `prefetch` has the answers sent unrequested.
        The cells at the indices `recorded_steps` record their pyplot calls and build no figure.
        """
        checks = [check for exercise in exercises for check in exercise.checks]
        perturbed = tuple(dict.fromkeys(watch for check in checks for watch in check.perturbed))
        watched = (watch for check in checks for watch in (*check.forbid, *check.watch))
        watches = tuple(dict.fromkeys((*perturbed, *watched)))
        names = tuple(dict.fromkeys(n for e in exercises for n in (*e.names, *e.written_names)))
        job = Job(
            root="",
            program=program.path,
            is_notebook=program.is_notebook,
            steps=[
                Step(cell.source, cell.number, cell.line, cell.is_plain, (), i in recorded_steps)
                for i, cell in enumerate(program.cells)
            ],
            names=names,
            eager_names=names if prefetch else (),
            watches=watches,
            perturbed_watches=perturbed if perturb else (),
            limits=limits or self._limits,
            sandbox_policy=self.sandbox_policy,
            keep_outputs=keep_outputs or render_figures,
            render_figures=render_figures,
        )
        directory = posixpath.dirname(program.path)
        files = submission.files | {posixpath.join(directory, name): data[name] for name in data}
        fork_request = ForkRequest(
            self._select_libraries(submission, program), watches, self._confined
        )
        return Session(self.launcher, fork_request, job, files)


class GradingRuntime(ProgramRunner):
    """A `ProgramRunner` with a course's limits, which keeps the course's files from workers."""

    def __init__(
        self, course: Course, confined: bool = True, private: Collection[Path] = ()
    ) -> None:
        self.course = course
        # A kit holds nothing that its students have not been given.
        secret = [] if course.is_kit else [course.root, *course.private_directories]
        super().__init__(course.limits, course.settings.preload, confined, [*secret, *private])
