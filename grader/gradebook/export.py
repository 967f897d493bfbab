"""Export the final grades and feedback of one or more batches in the formats of an LMS."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from grader.errors import GraderError
from grader.files import build_zip
from grader.gradebook.course_snapshot import load_course_snapshot, refresh_course_snapshot
from grader.gradebook.database import Gradebook
from grader.gradebook.export_files import (
    check_targets,
    make_part_path,
    remove_outdated_parts,
    write_file,
)
from grader.gradebook.final_grades import FinalGrades, accept_holds
from grader.gradebook.grades import StudentGrade, format_label, make_absent_grade
from grader.gradebook.grades_csv import list_edit_warnings
from grader.gradebook.output_writer import OutputWriter, make_file_stem
from grader.lms import canvas, moodle
from grader.lms.column_detection import Sheet, read_sheet
from grader.lms.csv_writer import format_csv
from grader.lms.models import SubmissionEntry
from grader.lms.roster import Roster
from grader.lms.roster_reader import parse_roster
from grader.lms.sheets import GradeColumn
from grader.lms.term import TermStudent, join_students
from grader.reports.common import format_count
from grader.result import sum_scores

CSV_COLUMNS = (
    "student", "name", "email", "score", "max_score", "raw_score", "late_penalty", "note",
)  # fmt: skip
MISSING_SHEET_MESSAGES = {
    "canvas": "--to canvas needs --roster with the gradebook CSV from Canvas (Grades, Export): "
    "it has the students' ids and the points to which the scores are scaled",
    "moodle": "--to moodle needs --roster with the grading worksheet from Moodle: "
    "it has the maximum grade, and the headers in your language",
}


@dataclass(frozen=True)
class ExportOptions:
    directories: tuple[Path, ...]
    to: Literal["canvas", "moodle", "csv"]
    roster: Path | None = None
    output: Path | None = None
    columns: tuple[str, ...] = ()  # TITLE, or ASSIGNMENT=TITLE
    course: str | None = None
    partial: bool = False
    force: bool = False
    split: bool = False
    accepted_students: tuple[str, ...] = ()
    accepted_causes: tuple[str, ...] = ()


@dataclass
class ExportReport:
    """`files` describes each file that was written. The other fields have a line per student."""

    files: dict[Path, str] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    without_feedback: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_holds: bool = False


def export_grades(options: ExportOptions) -> ExportReport:
    is_term = len(options.directories) > 1
    if len({path.resolve() for path in options.directories}) < len(options.directories):
        raise GraderError("a batch directory is given twice")
    if options.to == "moodle" and is_term:
        raise GraderError("Moodle has one worksheet per assignment: export one directory at a time")
    if options.to != "csv" and not options.roster:
        raise GraderError(MISSING_SHEET_MESSAGES[options.to])
    with ExitStack() as stack:
        gradebooks = [stack.enter_context(Gradebook(path)) for path in options.directories]
        warnings = [w for each in gradebooks for w in refresh_course_snapshot(each, options.course)]
        # An export that is refused rolls back its roster and its acceptances.
        with ExitStack() as transactions:
            for gradebook in sorted(gradebooks, key=lambda each: each.path.resolve()):
                transactions.enter_context(gradebook.transaction())
            exporter = _Exporter(options, gradebooks)
            check_targets(
                [*exporter.sheets, *exporter.archives], gradebooks, options.roster, options.force
            )
        report = exporter.report
        for path, data in exporter.sheets.items():
            write_file(path, data, gradebooks)
        remove_outdated_parts(exporter.path, len(exporter.sheets), gradebooks)
        for path, build_archive in exporter.archives.items():
            write_file(path, build_archive(), gradebooks)
        for gradebook in gradebooks:
            try:
                OutputWriter(gradebook).write_all_files()
                warnings += list_edit_warnings(gradebook.directory)
            except OSError as error:
                warnings.append(f"The files in {gradebook.directory} are not up to date: {error}")
    report.warnings = list(dict.fromkeys(warnings + report.warnings))
    return report


class _Exporter:
    """Compute the files of an export. Feedback archives are rendered later, without a lock."""

    def __init__(self, options: ExportOptions, gradebooks: list[Gradebook]) -> None:
        self.options = options
        self.is_term = len(gradebooks) > 1
        default = Path("term") if self.is_term else options.directories[0] / "export"
        self.path = options.output or Path(f"{default}-{options.to}.csv")
        self.sheets: dict[Path, bytes] = {}
        self.archives: dict[Path, Callable[[], bytes]] = {}
        self.report = ExportReport()
        sheet = read_sheet(options.roster) if options.roster else None
        if sheet and options.to != "csv":
            sheet = (canvas if options.to == "canvas" else moodle).check_sheet(sheet)
        roster = self._store_roster(sheet, gradebooks) if sheet else None
        self._accept_holds(gradebooks)
        self.batches = [FinalGrades(gradebook, options.partial) for gradebook in gradebooks]
        self.names = [batch.run.assignment for batch in self.batches]
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise GraderError(
                f"several directories hold {repeated[0]}; grade its downloads into one --out"
            )
        for batch in self.batches:
            held = [grade for grade in batch.grades.values() if grade.hold_reason]
            self._add_lines(self.report.withheld, batch, {g.label: g.hold_reason for g in held})
            self.report.has_holds |= any(grade.holds for grade in held)
            self.report.warnings += (self._format_line(batch, text) for text in batch.warnings)
        if sheet and roster and options.to == "canvas":
            self._export_canvas(sheet, roster)
        elif sheet and roster and options.to == "moodle":
            self._export_moodle(sheet, roster)
        else:
            self._export_csv(roster)

    def _store_roster(self, sheet: Sheet, gradebooks: list[Gradebook]) -> Roster:
        """Store the roster, which may be the only source of times, extensions and other ids."""
        is_csv = self.options.to == "csv"
        # Times belong to one assignment. An unclear one is an error only if it would be used.
        with_times = not self.is_term and (is_csv or bool(load_course_snapshot(gradebooks[0]).late))
        roster = parse_roster(sheet, with_times)
        for gradebook in gradebooks:
            if not self.is_term:
                gradebook.set_setting("list" if is_csv else "sheet", roster)
            elif roster.kind != "moodle":
                gradebook.set_setting("term", roster)
        return roster

    def _accept_holds(self, gradebooks: list[Gradebook]) -> None:
        students, causes = self.options.accepted_students, self.options.accepted_causes
        if students or causes:
            matched = set().union(*(accept_holds(each, students, causes) for each in gradebooks))
            if unmatched := [name for name in (*students, *causes) if name not in matched]:
                raise GraderError(f"no hold has the student or cause {unmatched[0]!r}")

    def _export_csv(self, roster: Roster | None) -> None:
        rows: list[Sequence[object]]
        if self.is_term:
            students = join_students([batch.students for batch in self.batches], roster)
            header = ["student", "name", "email", *self.names, "total", "max_total", "note"]
            rows = [header, *map(self._build_term_row, students)]
        else:
            (batch,) = self.batches
            absent = list(batch.calculator.iter_absent_grades())
            if roster:
                listed = roster.index_absent(batch.match(roster), batch.students.entries)
                absent = list(itertools.starmap(make_absent_grade, listed.items()))
            self.report.absent += (grade.label for grade in absent)
            rows = [CSV_COLUMNS, *map(_build_row, (*batch.grades.values(), *absent))]
        count = sum(len(batch.scores.by_student) for batch in self.batches)
        self._add_sheet(self.path, format_csv(rows).encode(), count)
        for batch in self.batches:
            self._add_archive(batch, lambda entry: [f"{make_file_stem(entry.student)}.html"])

    def _build_term_row(self, student: TermStudent) -> list[object]:
        """Return a row in which a missing submission adds 0, and a held score voids the total."""
        scores, notes, is_final = [], [], True
        for index, batch in enumerate(self.batches):
            grade = batch.grades.get(student.submissions.get(index, ""))
            scores.append(grade and batch.scores.by_student.get(grade.student))
            if not grade:
                notes.append(self._format_line(batch, "no submission"))
                label = format_label(student.id, student.name)
                self.report.absent.append(self._format_line(batch, label))
            elif grade.hold_reason:
                notes.append(self._format_line(batch, grade.hold_reason))
                is_final = False
        total = sum_scores(score or 0.0 for score in scores) if is_final else None
        max_total = sum_scores(batch.scores.max_score for batch in self.batches)
        return [
            student.id,
            student.name,
            student.email,
            *scores,
            total,
            max_total,
            "; ".join(notes),
        ]

    def _export_moodle(self, sheet: Sheet, roster: Roster) -> None:
        (batch,) = self.batches
        match = batch.match(roster)
        data, column = moodle.fill_worksheet(sheet, match, batch.scores)
        self._report_column(batch, column)
        self._add_sheet(self.path, data, len(column.cells), [column])
        self._add_archive(batch, lambda entry: moodle.list_feedback_paths(entry, roster, match))

    def _export_canvas(self, sheet: Sheet, roster: Roster) -> None:
        requested = canvas.parse_column_options(self.options.columns, self.names)
        columns: list[GradeColumn] = []
        group_columns: list[GradeColumn] = []
        owners: dict[int, str] = {}
        for batch, name in zip(self.batches, self.names, strict=True):
            entries, match = batch.students.entries, batch.match(roster)
            canvas.check_not_anonymous(entries)
            titles = [name, batch.run.title]
            index = canvas.find_column(sheet, requested.get(name), titles, not self.is_term)
            column = canvas.fill_column(sheet, index, match, batch.scores)
            if owners.setdefault(index, name) != name:
                raise GraderError(f"{owners[index]} and {name} both match {column.title!r}")
            has_groups = any(canvas.has_unlisted_members(entry, match) for entry in entries)
            if has_groups:
                column.warnings.append(
                    "Canvas lists a group's submission under one member, and copies that grade to "
                    "the others unless they are graded individually. They are listed as absent."
                )
            (group_columns if has_groups else columns).append(column)
            self._report_column(batch, column)
            self._add_archive(batch, canvas.list_feedback_paths)
        parts = []
        if columns:
            parts = canvas.split_columns(columns) if self.options.split else [columns]
        # Only one member of each group has a grade, so these columns would leave most rows out.
        parts += ([column] for column in group_columns)
        for number, part in enumerate(parts, 1):
            path = self.path if number == 1 else make_part_path(self.path, number)
            count = sum(len(column.cells) for column in part)
            self._add_sheet(path, canvas.build_import(sheet, part), count, part)
        if not self.options.split and len({frozenset(column.cells) for column in columns}) > 1:
            self.report.warnings.append(
                f"Some students lack a grade in an assignment. Those cells repeat {sheet.source}, "
                "so import the file only if that download is current, or export with --split."
            )
        if len(parts) > 1:
            self.report.warnings.append(
                f"Import all {len(parts)} CSV files. Canvas writes back every cell of an import, "
                "so students who lack a grade in some assignment are in separate files."
            )

    def _report_column(self, batch: FinalGrades, column: GradeColumn) -> None:
        report, final = self.report, batch.scores.by_student
        omitted = {
            batch.grades[id].label: text for id, text in column.omitted.items() if id in final
        }
        self._add_lines(report.withheld, batch, omitted)
        report.absent += (
            self._format_line(batch, format_label(e.id, e.name)) for e in column.absent
        )
        report.warnings += (self._format_line(batch, text) for text in column.warnings)

    def _add_sheet(
        self, path: Path, data: bytes, count: int, columns: Sequence[GradeColumn] = ()
    ) -> None:
        self.sheets[path] = data
        scales = "".join(f", {column.title!r} out of {column.maximum:g}" for column in columns)
        self.report.files[path] = f"{format_count(count, 'grade')}{scales}"

    def _add_archive(
        self, batch: FinalGrades, list_paths: Callable[[SubmissionEntry], list[str]]
    ) -> None:
        final = [e for e in batch.students.entries if e.student in batch.scores.by_student]
        pages = {path: entry.student for entry in final for path in list_paths(entry)}
        reason = f"{self.options.to.title()} has no matching submission to attach it to"
        delivered = set(pages.values())
        omitted = [batch.grades[e.student].label for e in final if e.student not in delivered]
        self._add_lines(self.report.without_feedback, batch, dict.fromkeys(omitted, reason))
        infix = f"-{make_file_stem(batch.run.assignment)}" if self.is_term else ""
        path = self.path.with_name(f"{self.path.stem}{infix}-feedback.zip")
        self.archives[path] = lambda: build_zip(
            {name: batch.render_feedback(student) for name, student in pages.items()}
        )
        self.report.files[path] = format_count(len(pages), "feedback page")

    def _format_line(self, batch: FinalGrades, text: str) -> str:
        return f"{batch.run.assignment}: {text}" if self.is_term else text

    def _add_lines(self, lines: list[str], batch: FinalGrades, reasons: dict[str, str]) -> None:
        lines += (self._format_line(batch, f"{label}: {text}") for label, text in reasons.items())


def _build_row(grade: StudentGrade) -> list[object]:
    identity = (grade.student, grade.name, grade.email)
    max_score = grade.result and grade.result.max_score
    if grade.hold_reason:
        return [*identity, None, max_score, None, None, grade.hold_reason]
    adjustment = grade.adjustment
    return [*identity, grade.score, max_score, adjustment.raw_score, adjustment.penalty, grade.note]
