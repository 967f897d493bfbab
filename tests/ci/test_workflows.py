import json
import os
import re
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest
import yaml
from support.ci import (
    CORRECT_SOURCE,
    INCORRECT_SOURCE,
    OFFLINE_PIP_ENVIRONMENT,
    RUBRIC,
    WorkflowJob,
    commit_branch,
    create_python_shim,
    find_line_number,
    run_bash,
    run_git,
    serialize_notebook,
    write_course,
    write_files,
)
from support.submissions import F2, ROOT, Markdown

from grader.authoring.release.repository import write_template
from grader.authoring.release.scaffolds import CPU_TORCH_INDEX, render_scaffold
from grader.course.course import Course

WORKFLOW = ".github/workflows/grade.yml"
WRONG_NOTEBOOK = serialize_notebook(Markdown("# Week 1"), "import numpy", INCORRECT_SOURCE)
# Importing any of these modules exits with code 42.
SHADOWING_MODULES = dict.fromkeys(
    ("conftest.py", "sitecustomize.py", "pip.py", "venv.py", "numpy.py", "grader/__init__.py"),
    "import os\nos._exit(42)\n",
)


def create_repository(host, directory):
    """Create a repository with three branches; `tampered` has the same work as `wrong`."""
    repository, lenient = directory / "repository", directory / "lenient"
    write_template(host, Course(write_course(directory / "course")), repository)
    commit_branch(repository, "main")
    probe_source = f"print('::error::mine')\nopen({str(directory / 'course/reference/week1.py')!r})"
    right = serialize_notebook(
        CORRECT_SOURCE, Markdown("### e1_text\nIt respects sums."), probe_source
    )
    commit_branch(repository, "right", {"week1/week1.ipynb": right})
    commit_branch(repository, "wrong", {"week1/week1.ipynb": WRONG_NOTEBOOK})
    write_course(lenient, RUBRIC.replace("    assert_agrees(", "    # assert_agrees("))
    shutil.rmtree(repository / ".grader")
    write_template(host, Course(lenient), repository)
    shutil.copytree(lenient / "rubrics", repository / "rubrics")
    sibling_files = {
        f"week1/{name}": SHADOWING_MODULES[name] for name in ("conftest.py", "sitecustomize.py")
    }
    commit_branch(
        repository,
        "tampered",
        {"week1/week1.ipynb": WRONG_NOTEBOOK, **SHADOWING_MODULES, **sibling_files},
    )
    return repository


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    return create_repository("github", tmp_path_factory.mktemp("github"))


def test_template_contains_only_the_kit_and_starters(github):
    *others, wheel = sorted(run_git(github, "ls-files").split(), key=lambda name: ".whl" in name)
    assert others == [WORKFLOW, ".gitignore", "README.md", "week1/week1.ipynb", "week2/week2.ipynb"]
    assert wheel in (github / "README.md").read_text()
    with zipfile.ZipFile(github / wheel) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"doubles a vector" in contents
    assert b"model solution" not in contents
    assert b"doubles a matrix too" not in contents


def test_right_pull_request_passes_and_runs_confined(github, tmp_path):
    job = WorkflowJob(tmp_path, github, WORKFLOW, "right")
    assert job.exit_code == 0, job.log
    assert [command.name for command in job.commands] == ["warning", "notice"]
    assert "PermissionError" in job.commands[0].message
    assert job.outputs == {"score": "2.5", "max-score": "3.5"}
    assert "## week1: 2.5 / 3.5, with 1 more to be marked" in job.summary
    assert "public checks only" in job.summary
    assert "week2" not in job.summary


def test_tampered_pull_request_gets_the_same_score(github, tmp_path):
    honest = WorkflowJob(tmp_path / "honest", github, WORKFLOW, "wrong")
    assert honest.exit_code == 1, honest.log
    (error,) = (command for command in honest.commands if command.name == "error")
    assert error.properties == {
        "file": "week1/week1.ipynb",
        "line": str(find_line_number(WRONG_NOTEBOOK, "def double")),
        "title": "E1: doubles a vector",
    }
    assert "Add x to itself." in error.message
    assert "| doubles a vector | ❌ fail | 0 / 2.5 |" in honest.summary

    tampered = WorkflowJob(tmp_path / "tampered", github, WORKFLOW, "tampered")
    assert (tampered.exit_code, tampered.outputs) == (1, {"score": "0", "max-score": "3.5"})
    assert tampered.commands == honest.commands
    assert "| doubles a vector | ❌ fail | 0 / 2.5 |" in tampered.summary

    # Control: the same edit on the base branch does change the score.
    merged = WorkflowJob(tmp_path / "merged", github, WORKFLOW, "tampered", base="tampered")
    assert "## week1: 2.5 / 3.5" in merged.summary


def test_classroom50_recipe_exits_with_zero_for_unreadable_work(github, tmp_path):
    (recipe,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)
    autograder = write_files(tmp_path / "autograder", {"autograder.py": recipe})
    shutil.copy(next(github.glob(".grader/*.whl")), autograder)
    checkout = write_files(tmp_path / "checkout", {"week1.ipynb": "{", "result.json": "{}"})
    python = create_python_shim(tmp_path / "python") / "python"
    environment = os.environ | OFFLINE_PIP_ENVIRONMENT | {"ASSIGNMENT": "week1"}
    process = run_bash(f"{python} {autograder}/autograder.py", checkout, environment)
    assert process.returncode == 0, process.stdout
    (test,) = json.loads((checkout / "result.json").read_text())["tests"]
    assert "cut short" in test["message"]


@pytest.mark.parametrize("project", ["same", "fork"])
def test_gitlab_grades_with_the_target_branch(project, gitlab, tmp_path):
    checkout = tmp_path / "checkout"
    run_git(tmp_path, "clone", "-q", "-b", "tampered", gitlab, checkout)
    job = yaml.safe_load((checkout / ".gitlab-ci.yml").read_text())["grade"]
    variables = {
        "PATH": f"{create_python_shim(tmp_path / 'python')}{os.pathsep}{os.defpath}",
        "TMPDIR": str(tmp_path),
        "CI_PROJECT_DIR": str(checkout),
        "CI_PROJECT_ID": project,
        "CI_MERGE_REQUEST_PROJECT_ID": "same",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": run_git(gitlab, "merge-base", "main", "tampered"),
    }
    process = run_bash(
        "\n".join(job["script"]), checkout, os.environ | OFFLINE_PIP_ENVIRONMENT | variables
    )
    assert process.returncode == 1, process.stdout
    assert "Total: 0 / 3.5" in process.stdout
    report = ElementTree.parse(checkout / job["artifacts"]["reports"]["junit"])
    case = report.find(".//testcase[@name='doubles: doubles a vector']")
    assert case.get("file") == "week1/week1.ipynb"
    assert "Add x to itself." in case.find("failure").text


@pytest.fixture(scope="module")
def gitlab(tmp_path_factory):
    return create_repository("gitlab", tmp_path_factory.mktemp("gitlab"))


def test_this_repository_grades_submissions_on_every_check(tmp_path):
    repository = tmp_path / "repository"
    for name in ("grader", "exercises", "reference", "rubrics", "submissions", ".github"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("action.yml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, repository)
    commit_branch(repository, "main", {"submissions/earlier/homework.py": F2})
    work = F2.replace("[0, 0, 1, 1, 0]", "[0, 1, 1, 0, 0]")
    edits = dict.fromkeys(("action.yml", "rubrics/homework/f2_staff.py"), "") | SHADOWING_MODULES
    commit_branch(repository, "ada", {"submissions/ada/homework.py": work, **edits})

    job = WorkflowJob(tmp_path / "job", repository, ".github/workflows/submissions.yml", "ada")
    assert (job.exit_code, job.outputs["max-score"]) == (1, "50"), job.log
    assert job.commands[0].properties == {
        "file": "submissions/ada/homework.py",
        "line": str(find_line_number(work, "f2_C = ")),
        "title": "F2: f2_C is the stride-2 cross-correlation matrix",
    }
    assert f"## homework: {job.outputs['score']} / 50" in job.summary
    assert "public checks only" not in job.summary


@pytest.fixture
def workflows(tmp_path):
    """Return this repository's workflows, and the template's with and without torch."""
    for torch in (True, False):
        (tmp_path / f"{torch}.yml").write_bytes(
            render_scaffold("github.yml", kit=".grader", torch=torch)
        )
    return [*(ROOT / ".github/workflows").iterdir(), *tmp_path.iterdir()]


def test_workflows_have_no_secrets_and_a_read_only_token(workflows):
    for path in workflows:
        text = path.read_text()
        workflow = yaml.safe_load(text)
        assert workflow["permissions"] == {"contents": "read"}
        assert "secrets." not in text
        # YAML 1.1 reads the key `on` as true.
        assert "pull_request_target" not in workflow[True]
        assert text.count("actions/checkout") == text.count("persist-credentials: false")


def test_torch_is_the_cpu_build():
    values = {"kit": ".grader", "wheel": "w.whl", "python": "3.15", "torch": True}
    texts = [
        render_scaffold(name, **values).decode()
        for name in ("github.yml", "gitlab.yml", "setup.sh")
    ]
    texts += [(ROOT / name).read_text() for name in ("action.yml", ".github/workflows/tests.yml")]
    assert all(f"torch --index-url {CPU_TORCH_INDEX}\n" in text for text in texts)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_passes(workflows, github):
    command = ["actionlint", *workflows, github / WORKFLOW]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not on PATH")
def test_shellcheck_passes_on_what_actionlint_does_not_read():
    values = {"kit": ".grader", "wheel": "w.whl", "python": "3.15", "torch": True}
    scripts = [render_scaffold(name, **values).decode() for name in ("setup.sh", "run_autograder")]
    scripts.append(
        "\n".join(yaml.safe_load(render_scaffold("gitlab.yml", **values))["grade"]["script"])
    )
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    for script in scripts + [step["run"] for step in steps if "run" in step]:
        command = ["shellcheck", "--shell=bash", "-"]
        process = subprocess.run(command, input=script, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout
