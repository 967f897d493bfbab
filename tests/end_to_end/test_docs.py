"""Runs what the manual shows: each page's `sh` blocks, in order, and follows every link."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support.submissions import ROOT

from grader.cli import cli
from grader.limits import Limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.fixture
def checkout(tmp_path):
    for part in ("examples", "exercises", "reference", "rubrics"):
        shutil.copytree(ROOT / part, tmp_path / part)
    return tmp_path


def run_command(command, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=directory, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "sh")], ids=lambda page: page.name
)
def test_commands_work(page, checkout):
    # A student's kit has the starters at its top level.
    directory = checkout / "exercises" if page.name == "students.md" else checkout
    run_command(["bash", "-euc", "".join(find_code_blocks(page, "sh"))], directory)


def test_the_python_example_works(checkout):
    (code,) = find_code_blocks(ROOT / "docs/results.md", "python")
    assert "F2 null_vector failed zero-vector" in run_command(
        [sys.executable, "-c", code], checkout
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_limits_page_has_every_default():
    listed = re.findall(
        r"^\| `(\w+)` \| (\d+) ", (ROOT / "docs/limits.md").read_text("utf-8"), re.M
    )
    assert {k: int(v) for k, v in listed} == {
        k: getattr(Limits(), k) for k in Limits.__struct_fields__
    }


def test_the_command_reference_has_every_command_and_option():
    rows = (ROOT / "docs/commands.md").read_text("utf-8").splitlines()
    context = click.Context(cli)
    for name in cli.list_commands(context):
        assert any(row.startswith(f"| `grader {name}") for row in rows), name
        for parameter in cli.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                option = max(parameter.opts, key=len)
                assert any(re.search(rf"{option}\b", row) for row in rows), (name, option)
