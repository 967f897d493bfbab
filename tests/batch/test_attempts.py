"""Which attempt counts when several downloads are graded into one output directory."""

import os
from datetime import UTC, datetime
from zipfile import ZipInfo

import pytest
from support.batch import SCORES_2, SCORES_8, SCORES_10
from support.batch import workspace as workspace

from grader.batch.attempts import explain_earlier_attempt
from grader.gradebook.database import StudentState
from grader.lms.models import SubmissionEntry

MARCH_9, MARCH_11 = datetime(2026, 3, 9), datetime(2026, 3, 11)


def on_canvas(attachment_id):
    return {"layout": "canvas", "feedback_path": f"feedback_4021_{attachment_id}_feedback.html"}


@pytest.mark.parametrize(
    ("new", "stored", "source", "is_earlier"),
    [
        ({"submitted_at": MARCH_9}, {"submitted_at": MARCH_11}, "other", True),
        ({"submitted_at": MARCH_9}, {"submitted_at": MARCH_11}, "same", True),
        ({"submitted_at": MARCH_11, "digest": "old"}, {"submitted_at": MARCH_9}, "other", False),
        ({"submitted_at": MARCH_9.replace(tzinfo=UTC)}, {"submitted_at": MARCH_11}, "other", False),
        (on_canvas(99), on_canvas(100), "same", True),
        (
            on_canvas(100) | {"modified_time": 1.0},
            on_canvas(99) | {"modified_time": 1e6},
            "",
            False,
        ),
        ({"digest": "old"}, {}, "other", True),
        ({"digest": "old"}, {}, "same", False),
        ({"digest": "current"}, {}, "other", False),
        ({"digest": "current"}, {"digest": "ungraded"}, "other", True),
        ({"modified_time": 1000.0}, {"modified_time": 5000.0}, "other", True),
        ({"modified_time": 1000.0}, {"modified_time": 1001.0}, "other", False),
        ({}, {"modified_time": 5000.0}, "other", False),
    ],
)
def test_evidence_is_weighed_in_order(new, stored, source, is_earlier):
    entry = SubmissionEntry("ada", **{"digest": "new"} | new)
    history = {"old", "current"}
    state = StudentState(
        SubmissionEntry("ada", **stored), "same", False, "current", "key", "graded", [], history
    )
    assert bool(explain_earlier_attempt(entry, source, state)) == is_earlier


def test_repeating_an_earlier_command_keeps_the_resubmission(workspace):
    workspace.write({"early/ada.py": SCORES_8, "early/bo.py": SCORES_2, "late/ada.py": SCORES_10})
    workspace.run_batch("early")
    assert "Replaced by this download" in workspace.run_batch("late")
    workspace.set_hook("pass")  # everyone is regraded, Ada from the gradebook's files
    output = workspace.run_batch("early")
    assert "(2 graded)" in output and "ada: it was graded before" in output
    assert workspace.read_scores() == {"ada": 10, "bo": 2}
    workspace.run_batch("early", "--replace")
    assert workspace.read_scores() == {"ada": 8, "bo": 2}


def test_an_earlier_download_that_is_graded_second_does_not_count(workspace):
    workspace.write({"early/ada.py": SCORES_8, "early/bo.py": SCORES_2, "late/ada.py": SCORES_10})
    os.utime(workspace.root / "early/ada.py", (MARCH_9.timestamp(),) * 2)
    workspace.run_batch("late")
    assert "ada: its files are older" in workspace.run_batch("early")
    assert workspace.read_scores() == {"ada": 10, "bo": 2}


def test_zips_without_timestamps_are_ordered_by_their_own_times(workspace):
    for name, source, time in (("early", SCORES_8, MARCH_9), ("late", SCORES_10, MARCH_11)):
        workspace.write_zip(f"{name}.zip", {ZipInfo("ada.py"): source, ZipInfo("bo.py"): SCORES_2})
        os.utime(workspace.root / f"{name}.zip", (time.timestamp(),) * 2)
    workspace.run_batch("late.zip")
    assert "ada: its files are older" in workspace.run_batch("early.zip")
    assert workspace.read_scores() == {"ada": 10, "bo": 2}


@pytest.mark.parametrize(
    ("remedy", "score"),
    [
        (("export", "out", "--to", "csv", "--accept-cause", "attempt"), 8),
        (("batch", "late", "--out", "out", "--course", "course", "-a", "lab1", "--replace"), 10),
    ],
)
def test_an_attempt_of_uncertain_order_is_held(workspace, remedy, score):
    def export_scores():
        workspace.run("export", "out", "--to", "csv")
        return workspace.read_scores("out/export-csv.csv")

    workspace.write({"early/ada.py": SCORES_8, "late/ada.py": SCORES_10})
    for name, seconds in (("early", 0), ("late", 5)):
        os.utime(workspace.root / name / "ada.py", (MARCH_9.timestamp() + seconds,) * 2)
    workspace.run_batch("late")
    workspace.run_batch("early")
    assert "--replace" in workspace.run_batch("early")  # repeating the command keeps the hold
    assert export_scores() == {"ada": ""}
    workspace.run(*remedy)
    assert export_scores() == {"ada": score}


def test_downloads_that_were_copied_together_count_in_the_order_of_the_commands(workspace):
    workspace.write({"early/ada.py": SCORES_8, "late/ada.py": SCORES_10})
    for name, seconds in (("late", 0), ("early", 0.5)):
        os.utime(workspace.root / name / "ada.py", (MARCH_9.timestamp() + seconds,) * 2)
    workspace.run_batch("early")
    workspace.run_batch("late")
    workspace.run("export", "out", "--to", "csv")
    assert workspace.read_scores("out/export-csv.csv") == {"ada": 10}


def test_a_dated_attempt_is_ordered_by_its_date(workspace):
    workspace.write({"late/HW_aq17_attempt_2026-03-11-10-00-00_hw.py": SCORES_10})
    workspace.write({"early/HW_aq17_attempt_2026-03-09-14-05-59_hw.py": SCORES_8})
    workspace.run_batch("late")
    assert "submitted at 2026-03-09 14:05:59" in workspace.run_batch("early")
    assert workspace.read_scores() == {"aq17": 10}


def test_a_stopped_resubmission_waits_for_its_own_download(workspace):
    workspace.write({"early/ada.py": SCORES_8, "late/ada.py": SCORES_10})
    workspace.run_batch("early")
    workspace.set_hook("os.kill(os.getppid(), 9)")  # the parent of a job is the batch
    assert workspace.start_batch("late").wait() == -9
    assert workspace.read_rows()["ada"]["status"] == "waiting"
    workspace.set_hook("# HOOK")
    assert "late again" in workspace.run_batch("early")
    assert workspace.read_scores() == {"ada": ""}
    workspace.run_batch("late")
    assert workspace.read_scores() == {"ada": 10}
