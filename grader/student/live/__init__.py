"""`grader.check()`: the course's checks, run on the variables of a live notebook."""

from grader.runner.forkserver import tuning


def show_check(exercise: str) -> None:
    with tuning.pause_gc():
        from grader.student.live.feedback import display_check

        display_check(exercise)
