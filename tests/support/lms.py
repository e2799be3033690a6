"""Downloads and rosters as Canvas and Moodle write them, and an instructor who works with them."""

import contextlib
import csv
import io
import warnings
import zipfile

import nbformat

from bytes_in_flight.cli import command_line

WORKSHEET = ["Identifier", "Full name", "Email address", "Status", "Grade", "Maximum grade", "Grade can be changed"]
WORKSHEET += ["Last modified (submission)", "Last modified (grade)", "Feedback comments"]
GRADEBOOK = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Week 1: doubling (71)", "Essay (72)"]


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def table(path, rows, encoding="utf-8", **form):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **form).writerows(rows)
    return path


def worksheet(*students, maximum="2.00"):
    """Each student is Moodle's number, a name and an email address."""
    rest = ["Submitted for grading", "", maximum, "Yes", "Monday, 5 January 2026, 10:00 AM", "-", ""]
    return [WORKSHEET, *([f"Participant {number}", name, email, *rest] for number, name, email in students)]


def gradebook(*students):
    """Each student is a name, Canvas's id and a login."""
    above = [["", "", "", "", "", "Manual Posting", ""], ["    Points Possible", "", "", "", "", "10.00", "5.00"]]
    return [GRADEBOOK, *above, *([name, id, "", login, "Section 1", "", "4.00"] for name, id, login in students)]


class Instructor:
    """They run `bif` in this process, which saves the seconds that importing nbgrader takes."""

    def __init__(self, course):
        self.course = course

    def run(self, *arguments, roster=None, status=0):
        if roster:
            path = table(self.course.home / "roster.csv", roster) if isinstance(roster, list) else roster
            arguments += ("--roster", path)
        said = io.StringIO()
        with contextlib.chdir(self.course.root), contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            ended = command_line.main(list(map(str, arguments)))
        assert ended == status, said.getvalue()
        return said.getvalue()

    def notebook(self, assignment, note):
        notebook = self.course.solved(assignment)
        notebook.cells.append(nbformat.v4.new_markdown_cell(note, id="note"))
        return nbformat.writes(notebook)

    def collect(self, assignment, senders, *options, **expected):
        """`senders` gives a note, which tells the notebooks apart, for the start of each file's name."""
        members = {f"{start}work.ipynb": self.notebook(assignment, note) for start, note in senders.items()}
        return self.run("collect", zipped(self.course.home / "download.zip", members), *options, **expected)

    def from_moodle(self, assignment, senders, *options, **expected):
        senders = {f"{who}_assignsubmission_file/": note for who, note in senders.items()}
        return self.collect(assignment, senders, *options, **expected)

    def notes(self):
        """The notes in each student's notebooks, in the order of the assignments."""
        found = {}
        for path in sorted(self.course.root.glob("submitted/*/*/*.ipynb")):
            found.setdefault(path.parts[-3], []).append(nbformat.read(path, as_version=4).cells[-1].source)
        return found

    def give(self, assignment, student, score):
        """Leave what grading would, without its seconds. None is a score that waits for the instructor."""
        (self.course.root / "autograded" / student / assignment).mkdir(parents=True)
        with self.course.gradebook() as book, warnings.catch_warnings(action="ignore"):  # SQLAlchemy's, of nbgrader.
            book.update_or_create_student(student)
            (grade,) = book.add_submission(assignment, student).notebooks[0].grades
            grade.auto_score, grade.needs_manual_grade = score, score is None
            book.db.commit()

    def export(self, service, assignment, *options, **expected):
        """What the command said, and the rows that it wrote."""
        said = self.run("export", service, assignment, *options, **expected)
        with (self.course.root / f"{service}-{assignment}.csv").open(encoding="utf-8-sig", newline="") as file:
            return said, list(csv.reader(file))

    def names(self):
        with self.course.gradebook() as book:
            return {student.id: (student.last_name, student.first_name) for student in book.students}
