"""A solution with regions in several files: its starter, its kit and its mutants."""

import shutil
import zipfile

import pytest
from support.courses import wrap_in_region, write_course
from support.student import write_files
from support.submissions import run_grader

from grader.authoring.notebooks import parse_notebook
from grader.authoring.release.kit import KitWarning, write_kit
from grader.authoring.release.repository import write_template
from grader.authoring.starters import build_starter_files, write_starters
from grader.authoring.verify import verify_assignment
from grader.course.course import Course
from grader.errors import CourseError, GraderError
from grader.grading.pipeline import GradingOptions, grade_path
from grader.grading.runtime import GradingRuntime

CHECK = """
@e.check(points=1)
def agrees(student, reference, rng):
    '''agrees'''
    assert_agrees(student, reference, "scale", [(rng.normal(size=3), {factor})])
    assert_agrees(student, reference, "shift", [(rng.normal(size=3), 0.7)])
"""
FILES = {
    "main.py": "from pkg.scaling import scale\nfrom pkg.shifting import shift\n",
    "pkg/__init__.py": "",
    "pkg/scaling.py": "def scale(x, factor):\n" + wrap_in_region("return factor * x", "    "),
    "pkg/shifting.py": "from .given import ONE\n\n\ndef shift(x, step):\n"
    + wrap_in_region("return x + ONE * step", "    ")
    + "\n\nif __name__ == '__main__':\n"
    + wrap_in_region("print(1 + 2)", "    "),
    "pkg/given.py": "ONE = 1.5\n",
    "pkg/table.csv": "1,2\n",
    "key_staff.txt": "private",
}


def write_package(root, files=FILES, factor=0.3, **options):
    write_course(
        root, "", ["scale", "shift"], CHECK.format(factor=factor), starters=False, **options
    )
    (root / "reference/week.py").unlink()
    shutil.rmtree(root / "reference/week", ignore_errors=True)
    write_files(root / "reference/week", files)
    return Course(root).get_assignment("week")


def read_tree(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def verify_package(root, **options):
    write_starters([write_package(root, **options)])
    with GradingRuntime(Course(root)) as runtime:
        sections = verify_assignment(runtime, runtime.course.get_assignment("week"), 1)
        return {section.name: section for section in sections}


def test_starter_has_the_tree_of_the_solution_without_regions_or_staff_files(tmp_path):
    write_starters([write_package(tmp_path)])
    starter = read_tree(tmp_path / "exercises/week")
    assert starter.keys() == FILES.keys() - {"key_staff.txt"}
    assert starter["pkg/scaling.py"] == "def scale(x, factor):\n    raise NotImplementedError\n"
    assert "ONE * step" not in starter["pkg/shifting.py"]
    assert starter["pkg/given.py"] == FILES["pkg/given.py"]


def test_percent_script_becomes_a_notebook_with_a_check_cell(tmp_path):
    main = f"# %% [markdown]\n# Task\n\n# %%\n{FILES['main.py']}\n# %%\nprint('end')\n"
    files = build_starter_files(write_package(tmp_path, FILES | {"main.py": main}))
    assert "week/main.py" not in files
    task, _, check, end = (cell.source for cell in parse_notebook("", files["week/main.ipynb"]))
    assert (task, end) == ("Task", "print('end')")
    assert 'grader.check("E")' in check


def test_written_answer_in_a_module_becomes_a_commented_placeholder(tmp_path):
    answer = "# %% [markdown]\n# <!-- BEGIN SOLUTION -->\n# Secret.\n# <!-- END SOLUTION -->\n"
    files = build_starter_files(write_package(tmp_path, FILES | {"pkg/given.py": answer}))
    assert files["week/pkg/given.py"] == b"# %% [markdown]\n#\n# *Write your answer here.*\n"


def test_region_in_another_file_type_is_an_error(tmp_path):
    with pytest.raises(CourseError, match=r"settings\.yml: only \.py and \.ipynb"):
        build_starter_files(write_package(tmp_path, FILES | {"settings.yml": wrap_in_region("a")}))


def test_standalone_file_in_a_directory_gives_one_notebook_and_no_helper(tmp_path):
    files = {"main.py": wrap_in_region("from key import scale"), "key.py": "scale = abs"}
    assert list(build_starter_files(write_package(tmp_path, files))) == ["week.ipynb"]
    files["main.py"] = "import key\n" + files["main.py"]
    assert "week/key.py" in build_starter_files(write_package(tmp_path, files))


def test_write_starters_removes_obsolete_files_and_protects_edited_ones(tmp_path):
    write_course(tmp_path, wrap_in_region("scale = 1"), ["scale"], CHECK.format(factor=1))
    write_starters([write_package(tmp_path, FILES | {"old.py": "a = 1"})])
    write_starters([write_package(tmp_path, FILES | {"pkg/given.py": "ONE = 2"})])
    starter = read_tree(tmp_path / "exercises")
    assert not {"week.ipynb", "week/old.py"} & starter.keys()
    assert starter["week/pkg/given.py"] == "ONE = 2"
    write_files(tmp_path / "exercises/week", {"pkg/given.py": "ONE = 3", "notes.txt": "mine"})
    with pytest.raises(GraderError, match=r"given\.py was edited"):
        write_starters([write_package(tmp_path)])
    write_starters([write_package(tmp_path)], force=True)
    starter = read_tree(tmp_path / "exercises/week")
    assert (starter["pkg/given.py"], starter["notes.txt"]) == (FILES["pkg/given.py"], "mine")


def test_verify_is_clean_on_a_package_with_a_sound_rubric(tmp_path):
    sections = verify_package(tmp_path)
    assert [text for each in sections.values() for text in (*each.faults, *each.warnings)] == []
    assert " 0 caught" not in sections["mutants"].summary


@pytest.mark.parametrize("prefix", ["", "pkg/"])
def test_verify_reports_a_survivor_in_an_imported_module(tmp_path, prefix):
    files = {name: text for name, text in FILES.items() if name.startswith(prefix)}
    faults = verify_package(tmp_path, files=files, factor=1.0)["mutants"].faults
    assert any("pkg/scaling.py:3: factor * x -> x\n" in fault for fault in faults)
    assert not any("shifting.py" in fault for fault in faults)


def test_kit_holds_the_tree_and_grades_it(tmp_path):
    options = {"table": 'data = ["rows.csv"]', "data": {"rows.csv": "3"}}
    assignment = write_package(tmp_path / "course", **options)
    write_starters([assignment])
    wheel = write_kit(assignment.course, tmp_path / "kit")
    write_template("github", assignment.course, tmp_path / "repository")
    expected = read_tree(tmp_path / "course/exercises/week") | {"rows.csv": "3"}
    assert read_tree(tmp_path / "kit/week") == read_tree(tmp_path / "repository/week") == expected
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    options = GradingOptions(str(tmp_path / "installed/grader/bundled"))
    assert grade_path(tmp_path / "kit/week", options).status == "unchanged"
    write_files(tmp_path / "kit/week", FILES)
    assert grade_path(tmp_path / "kit/week", options).score == 1


def test_release_warns_when_it_replaces_a_notebook_starter_by_the_tree(tmp_path):
    write_course(tmp_path, wrap_in_region("scale = 1"), ["scale"], CHECK.format(factor=1))
    with pytest.warns(KitWarning, match=r"week/pkg/given\.py"):
        write_kit(write_package(tmp_path).course, tmp_path / "kit")
    assert (tmp_path / "kit/week/pkg/given.py").is_file()


def test_release_includes_every_named_assignment(tmp_path):
    tables = "".join(
        f'[assignments.{n}]\ntitle = "T"\nexercises = ["E"]\n' for n in ("two", "exam")
    )
    write_package(tmp_path, table=tables)
    for directory in ("rubrics", "reference"):
        shutil.copytree(tmp_path / directory / "week", tmp_path / directory / "two")
    process = run_grader("release", "kit", "-a", "week", "-a", "two", "--course=.", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert {path.name for path in (tmp_path / "kit").iterdir() if path.is_dir()} == {"week", "two"}
