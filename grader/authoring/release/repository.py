"""Write GitHub and GitLab repository templates: the student kit, and a job that grades with it."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from grader.authoring.release.kit import write_public_course
from grader.authoring.release.scaffolds import render_scaffold, requires_torch
from grader.authoring.release.wheel import write_wheel
from grader.authoring.starters import read_starter
from grader.course.course import Course
from grader.files import write_tree

# Hidden, so that it is not part of the submission when a clone is graded.
KIT_DIRECTORY = ".grader"
JOB_PATHS = {"github": ".github/workflows/grade.yml", "gitlab": ".gitlab-ci.yml"}


def write_template(host: str, course: Course, directory: Path, names: Collection[str] = ()) -> None:
    """Write the repository for `host`, which is a key of `JOB_PATHS`."""
    with tempfile.TemporaryDirectory() as public_root:
        public = Course(write_public_course(course, Path(public_root), names))
        wheel = write_wheel(public.root, directory / KIT_DIRECTORY)
        for name, assignment in public.assignments.items():
            write_tree(directory / name, read_starter(assignment).files | assignment.data_files)
    templates = {
        JOB_PATHS[host]: f"{host}.yml",
        "README.md": "README.md",
        ".gitignore": "gitignore",
    }
    values = {"settings": public.settings, "kit": KIT_DIRECTORY, "wheel": wheel.name, "host": host}
    for path, name in templates.items():
        write_tree(directory, {path: render_scaffold(name, torch=requires_torch(wheel), **values)})
