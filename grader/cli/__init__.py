"""The `grader` command. Each subcommand parses, calls and prints; none imports much until run."""

import atexit
import importlib.util
import io
import keyword
import os
import sys

import click

import grader
from grader.errors import GraderError
from grader.runner.forkserver import tuning

STUDENT_COMMANDS = ("grade", "submit", "list", "doctor", "ci")
# A student kit leaves out the modules of these commands.
STAFF_COMMANDS = (
    "batch", "review", "similarity", "export", "release", "new", "import", "starters", "verify",
)  # fmt: skip
EXIT_CANNOT_GRADE = 2
EXIT_INTERRUPTED = 130


class _LazyCommandGroup(click.Group):
    """Load each command on demand, as `command` from the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in (*STUDENT_COMMANDS, *STAFF_COMMANDS) if _is_installed(name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*STUDENT_COMMANDS, *STAFF_COMMANDS):
            return None
        if not _is_installed(cmd_name):
            raise GraderError(
                f"`grader {cmd_name}` is for course staff, and this is a student kit; "
                f"its commands are {', '.join(STUDENT_COMMANDS)}"
            )
        command: click.Command = importlib.import_module(_get_module_name(cmd_name)).command
        return command


def _get_module_name(command: str) -> str:
    return f"{__name__}.{command}_" if keyword.iskeyword(command) else f"{__name__}.{command}"


def _is_installed(command: str) -> bool:
    return importlib.util.find_spec(_get_module_name(command)) is not None


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(grader.__version__)
def cli() -> None:
    """Grade numerical coursework, and explain every lost point."""


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # With PYTHONUTF8=0 and a legacy locale, not every student's id can name a file.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    atexit.register(tuning.freeze_heap)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(cli(prog_name="grader", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(EXIT_CANNOT_GRADE)
    except click.Abort:
        sys.exit(EXIT_INTERRUPTED)
    except click.ClickException as error:
        reason = error.format_message()
    except (GraderError, OSError) as error:
        reason = str(error)
    from grader.reports.common import escape_unprintable

    click.echo(f"grader: {' '.join(escape_unprintable(reason).split())}", err=True)
    sys.exit(EXIT_CANNOT_GRADE)
