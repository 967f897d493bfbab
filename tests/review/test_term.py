"""A term of two assignments, marked by a team."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from support.browser import browser as browser
from support.browser import click_at, open_page, press_keys, run_review, wait_until_idle
from support.review import GradedClass, open_review, parse_page, post_form

from grader.files import write_atomically, write_tree
from grader.gradebook.database import Gradebook

NUMBERS = range(1, 13)
NAMES = ("Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo", "Kim", "Lu")
MARKERS = ("Ann", "Ben", "Cam")
SETTINGS = """\
title = "Term"
[assignments.first]
title = "First"
exercises = ["A"]
[assignments.second]
title = "Second"
exercises = ["B"]
"""
FIRST_RUBRIC = '''\
from grader.rubric import Exercise

a = Exercise("A", "First", points=5, names=["x"])

@a.check(points=5)
def odd(student):
    """x is odd"""
    assert student.number("x") % 2
'''
SECOND_RUBRIC = '''\
import pathlib, time
from grader.rubric import Exercise

b = Exercise("B", "Second", points=6, names=["y"])
b.written("why_text", "why", points=4)

@b.check(points=2)
def large(student):
    """y is large"""
    assert student.number("y") > 8
'''
# The regrade of student y waits until the test has written a number >= y.
GATED_CHECK = """\
while int(pathlib.Path({path!r}).read_text()) < student.number("y"):
        time.sleep(0.02)
    assert student.number("y") > 4"""


@pytest.fixture
def term(tmp_path):
    """The first assignment is named by login and lacks student 12; the second comes from Canvas."""
    files = {
        "course/rubrics/course.toml": SETTINGS,
        "course/rubrics/first/a.py": FIRST_RUBRIC,
        "course/rubrics/second/b.py": SECOND_RUBRIC,
        "course/reference/first.py": "x = 1",
        "course/reference/second.py": "y = 9\nwhy_text = 'Because.'",
        "course/exercises/README.md": "Answer.",
        "canvas.csv": "Student,ID,SIS Login ID,Section,First (71),Second (72)\n"
        "    Points Possible,,,,5.00,6.00\n"
        + "".join(f'"Student, {NAMES[n - 1]}",{100 + n},login{n},A,,\n' for n in NUMBERS),
    }
    for n in NUMBERS:
        files[f"second/student{NAMES[n - 1].lower()}_{100 + n}_9{n}_hw.py"] = (
            f"y = {n}\nwhy_text = 'Answer {n}.'"
        )
        if n != 12:
            files[f"first/login{n}.py"] = f"x = {n}"
    write_tree(tmp_path, {name: text.encode() for name, text in files.items()})
    term = GradedClass(tmp_path)
    for name in ("first", "second"):
        term.run_command(*get_batch_arguments(name))
    return term


def get_batch_arguments(name):
    return ["batch", name, "--out", f"out-{name}", "--course", "course", "--roster", "canvas.csv"]


def mark_answer(page, marker, points):
    """Give `points` and go on: Ann by keyboard, Ben by mouse, and Cam with both."""
    if marker == "Ann":
        return press_keys(page, str(points), "Enter")
    if marker == "Ben":
        click_at(page, page.locator(f"button[data-points='{points}']"), 40)
    else:
        press_keys(page, "p", text=str(points))
    click_at(page, page.locator("[data-go=unmarked]"), 130)


def test_three_markers_finish_a_class_during_a_regrade_and_the_term_is_exported(term, browser):
    gate = term.root / "gate"
    gate.write_text("0")
    directories = [term.root / "out-first", term.root / "out-second"]
    with ExitStack() as stack:
        urls = stack.enter_context(run_review(*directories, "--markers", ",".join(MARKERS)))
        pages = [stack.enter_context(open_page(browser)) for _ in MARKERS]
        check = GATED_CHECK.format(path=str(gate))
        term.edit_rubric("second/b.py", 'assert student.number("y") > 8', check)
        command = [sys.executable, "-m", "grader", *get_batch_arguments("second")]
        regrade = stack.enter_context(subprocess.Popen(command, cwd=term.root))
        stack.callback(write_atomically, gate, b"99")
        while term.read_table("out-second/grades.csv")["101"]["status"] != "waiting":
            assert regrade.poll() is None
            pages[0].wait_for_timeout(50)

        for page, url in zip(pages, urls, strict=True):
            page.goto(url)
            page.get_by_role("link", name="second").click()
            page.get_by_role("link", name="Mark why_text").click()
            wait_until_idle(page)
        numbers_seen = []
        for round_index in range(len(NUMBERS) // len(MARKERS)):
            write_atomically(gate, str(3 * round_index).encode())
            numbers = [int(re.search(r"\d+", page.inner_text("#answer"))[0]) for page in pages]
            numbers_seen += numbers
            for page, marker, number in zip(pages, MARKERS, numbers, strict=True):
                mark_answer(page, marker, 1 + number % 4)
            for page in pages:
                wait_until_idle(page)
        assert sorted(numbers_seen) == list(NUMBERS)
        assert regrade.poll() is None
        write_atomically(gate, b"99")
        assert regrade.wait(120) == 0

        expected = {n: (5 * (n % 2), 2 * (n > 4) + 1 + n % 4) for n in NUMBERS}
        pages[0].goto(urls[0])
        totals = [str(sum(expected[n])) for n in NUMBERS]
        expect(pages[0].locator("#term tbody b")).to_have_text(totals)
        pages[0].goto(f"{urls[0]}2/")
        expect(pages[0].locator("#markers td")).to_contain_text(["4 mean"] * 3)

    with Gradebook(directories[1]) as gradebook:
        query = "SELECT author, count(*) FROM decisions GROUP BY author"
        assert dict(gradebook.execute(query)) == dict.fromkeys(MARKERS, 4)
    options = ("--to", "canvas", "--roster", "canvas.csv", "--output", "term.csv")
    term.run_command("export", *directories, *options)
    exported = term.read_table("term.csv", key="ID")
    for n, (first, second) in expected.items():
        row = exported[str(100 + n)]
        assert float(row["Second (72)"]) == second
        assert row["First (71)"] == ("" if n == 12 else f"{first:.2f}")


def test_term_page_has_no_total_for_a_held_score_and_links_to_absent_students(term):
    def read_row(client):
        [row] = parse_page(client.get("/?q=Lu+Student")).select("#term tbody tr")
        return [cell.text for cell in row.select(".figure")], [a["href"] for a in row.select("a")]

    with open_review([term.root / "out-first", term.root / "out-second"]) as client:
        cells, (first_url, second_url) = read_row(client)
        assert cells == ["\N{EN DASH}", "(2)", ""]
        post_form(client, second_url, {"points:total": "6", "reason:total": "Oral."})
        assert read_row(client)[0] == ["\N{EN DASH}", "6", "6"]
        post_form(client, first_url, {"points:total": "4", "reason:total": "On paper."})
        assert read_row(client)[0] == ["4", "6", "10"]
        assert [client.get(path).status_code for path in ("/3/", "/students")] == [404, 404]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--markers", "Ann,,Ben"], "names separated by commas"),
        (["out", "--markers", "Ann,ann"], "a different name"),
        (["out", "./out"], "given twice"),
        (["out"], "has no gradebook.sqlite"),
    ],
)
def test_invalid_arguments_are_refused(tmp_path, arguments, message):
    assert message in GradedClass(tmp_path).run_command("review", *arguments, status=2)
