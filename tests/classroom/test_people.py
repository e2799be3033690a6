"""Two students never become one, one never becomes two, and the marks go back to Canvas and Moodle."""

import re
import shlex
import shutil

import nbformat
import pytest

from bytes_in_flight.classroom.people import rosters
from bytes_in_flight.system.errors import InputError
from support import assignments, lms
from support.course import Course

FIRST = [(11, "Jane Doe", "jane@example.edu"), (12, "Li Wei", "a@example.edu"), (13, "Li Wei", "b@example.edu")]
SECOND = [(21, "Li Wei", "b@example.edu"), (22, "Jane Doe", "jane@example.edu"), (23, "Li Wei", "a@example.edu")]
CANVAS = [("Doe, Jane", 501, "jdoe"), ("Wei, Li", 502, "lwei"), ("Wei, Li", 503, "lwei2"), ("=1+1, Bob", 504, "bob")]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("released"))
    course.add("week_1", assignments.SMALL)
    renamed = [
        (id.replace("double", "twice"), role, text.replace("double", "twice")) for id, role, text in assignments.SMALL
    ]
    course.add("week_2", renamed)
    return course


@pytest.fixture
def teacher(released, tmp_path):
    return lms.Instructor(released.copied(tmp_path))


def offered(said):
    """The arguments of each --student option that a question offers."""
    return [shlex.split(option)[0] for option in re.findall(r"--student ('[^']*'|[\w=-]+)", said)]


def test_worksheets_follow_namesakes_through_new_numbers(teacher):
    teacher.from_moodle("week_1", {"Jane Doe_11": "jane", "Li Wei_12": "a"}, roster=lms.worksheet(*FIRST))
    teacher.from_moodle("week_1", {"Li Wei_13": "b"})  # Late, and known from the worksheet.
    senders = {"Li Wei_21": "b", "Jane Doe_22": "jane", "Li Wei_23": "a"}
    teacher.from_moodle("week_2", senders, roster=lms.worksheet(*SECOND))
    assert teacher.notes() == {"Jane Doe": ["jane"] * 2, "Li Wei_12": ["a"] * 2, "Li Wei_13": ["b"] * 2}
    assert teacher.names() == {"Jane Doe": ("Doe", "Jane"), "Li Wei_12": ("Wei", "Li"), "Li Wei_13": ("Wei", "Li")}


def test_a_name_alone_is_asked_about_and_the_answer_is_kept(teacher):
    teacher.from_moodle("week_1", {"Jane Doe_11": "jane", "Li Wei_12": "a"})
    senders = {"Jane Doe_22": "jane", "Li Wei_21": "b", "Ann Ito_24": "ann"}
    said = teacher.from_moodle("week_2", senders, status=1)
    assert offered(said)[2:] == ["Li Wei_21=Li Wei", "Li Wei_21=Li Wei_21"] and "--roster" in said
    assert teacher.notes() == {"Ann Ito": ["ann"], "Jane Doe": ["jane"], "Li Wei": ["a"]}
    teacher.from_moodle("week_2", senders, "--student", offered(said)[0], "--student", offered(said)[3])
    assert "Already there: 3." in teacher.from_moodle("week_2", senders)
    assert teacher.notes() == {"Ann Ito": ["ann"], "Jane Doe": ["jane"] * 2, "Li Wei": ["a"], "Li Wei_21": ["b"]}


def test_a_name_is_enough_once_a_roster_has_shown_it_to_be_unique(teacher):
    teacher.from_moodle("week_1", {"Jane Doe_11": "jane", "Li Wei_12": "a"}, roster=lms.worksheet(*FIRST))
    said = teacher.from_moodle("week_2", {"Jane Doe_22": "jane", "Li Wei_21": "b"}, status=1)
    assert teacher.notes() == {"Jane Doe": ["jane"] * 2, "Li Wei_12": ["a"]} and len(offered(said)) == 3


def test_a_late_namesake_never_replaces_the_other(teacher):
    teacher.from_moodle("week_1", {"Li Wei_12": "a"})
    said = teacher.from_moodle("week_1", {"Li Wei_13": "b"}, status=1)
    assert "move that away" not in said and "Li Wei_13=Li Wei_13" in offered(said)
    teacher.from_moodle("week_1", {"Li Wei_13": "b", "Li Wei_12": "a"})
    assert teacher.notes() == {"Li Wei": ["a"], "Li Wei_13": ["b"]}


def test_a_worksheet_parts_two_who_were_taken_for_one(teacher):
    teacher.from_moodle("week_1", {"Li Wei_12": "a"})
    teacher.from_moodle("week_2", {"Li Wei_21": "b"}, "--unique-names")
    teacher.give("week_2", "Li Wei", 1)
    teacher.export("moodle", "week_1", roster=lms.worksheet(*FIRST), status=1)
    _, rows = teacher.export("moodle", "week_2", roster=lms.worksheet(*SECOND))
    assert teacher.notes() == {"Li Wei": ["a"], "Li Wei_13": ["b"]} and [row[4] for row in rows[1:]] == ["1", "", ""]


def test_namesakes_whom_an_earlier_release_merged_get_no_score_until_their_files_part_them(teacher):
    for assignment, note in {"week_1": "a", "week_2": "b"}.items():
        teacher.course.place("Li Wei", assignment, nbformat.reads(teacher.notebook(assignment, note), as_version=4))
        teacher.give(assignment, "Li Wei", 2)
    teacher.from_moodle("week_1", {"Li Wei_12": "a"}, roster=lms.worksheet(*FIRST))
    said, rows = teacher.export("moodle", "week_2", roster=lms.worksheet(*SECOND), status=1)
    assert [row[4] for row in rows[1:]] == ["", "", ""] and "Collect their download again" in said
    teacher.from_moodle("week_2", {"Li Wei_21": "b"}, roster=lms.worksheet(*SECOND))
    assert [row[4] for row in teacher.export("moodle", "week_2")[1][1:]] == ["2", "", ""]
    teacher.from_moodle("week_2", {"Li Wei_23": "a"})
    assert teacher.notes() == {"Li Wei": ["a", "a"], "Li Wei_13": ["b"]}


def test_a_student_who_changes_their_name_stays_one(teacher):
    teacher.from_moodle("week_1", {"Jane Doe_11": "jane"}, roster=lms.worksheet(*FIRST))
    teacher.from_moodle("week_2", {"Jo Roe_22": "jane"}, roster=lms.worksheet((22, "Jo Roe", "JANE@example.edu")))
    teacher.collect("week_1", {"oldname_501_1_": "canvas"})
    teacher.collect("week_2", {"newname_LATE_501_2_": "canvas"})
    assert teacher.notes() == {"Jane Doe": ["jane"] * 2, "oldname_501": ["canvas"] * 2}
    assert teacher.names() == {"Jane Doe": ("Roe", "Jo"), "oldname_501": ("oldname", "")}


def test_blind_marking_keeps_everyone_apart_until_the_names_are_revealed(teacher):
    teacher.from_moodle("week_1", {"Participant_11": "jane"})
    teacher.from_moodle("week_1", {"Participant_12": "a"})
    teacher.from_moodle("week_2", {"Participant_11": "someone"})
    assert sorted(teacher.notes().values()) == [["a"], ["jane"], ["someone"]]
    teacher.give("week_1", "Participant_11", 2)
    teacher.give("week_1", "Participant_12", 0.5)
    blind = [row[:1] + row[3:] for row in lms.worksheet(*FIRST)]
    assert [row[2] for row in teacher.export("moodle", "week_1", roster=blind)[1]] == ["Grade", "2", "0.5", ""]
    said = teacher.from_moodle("week_1", {"Jane Doe_11": "jane", "Li Wei_12": "a"}, roster=lms.worksheet(*FIRST))
    assert "'Participant_11' belongs to 'Jane Doe'" in said and "Already there: 2." in said
    assert set(teacher.names()) == {"Jane Doe", "Li Wei_12", "Participant_11-2"}
    assert [row[4] for row in teacher.export("moodle", "week_1")[1]] == ["Grade", "2", "0.5", ""]


def test_an_anonymous_canvas_student_keeps_one_id_their_lateness_and_their_mark(teacher):
    said = teacher.collect("week_1", {"anon_aB3dE_900_1_": "first", "LATE_anon_12345_901_": "other"})
    assert "late: anon_12345." in said
    said = teacher.collect("week_1", {"LATE_anon_aB3dE_902_": "second"}, status=1)
    assert "is different, and was kept" in said and "late: anon_aB3dE." in said
    teacher.give("week_1", "anon_aB3dE", 2)
    said, rows = teacher.export("canvas", "week_1", status=1)
    assert "while an assignment is anonymous" in said and len(rows) == 2
    teacher.collect("week_1", {"doejane_501_900_1_": "first", "weili_LATE_502_901_": "other"})
    assert teacher.notes() == {"doejane_501": ["first"], "weili_502": ["other"]}
    assert teacher.export("canvas", "week_1", status=1)[1][2:] == [["doejane", "501", "", "", "", "2"]]


def test_canvas_gets_final_scores_only_in_its_own_column_and_points(teacher):
    senders = {"doejane_501_1_": "", "weili_502_1_": "", "weili_503_1_": "", "11bob_504_1_": ""}
    teacher.collect("week_1", senders, roster=lms.gradebook(*CANVAS))
    for student, score in {"doejane_501": 1.5, "weili_502": None, "11bob_504": 0}.items():
        teacher.give("week_1", student, score)
    said, rows = teacher.export("canvas", "week_1", status=1)
    assert rows == [
        lms.GRADEBOOK[:6],
        ["Points Possible", "", "", "", "", "10"],
        ["'=1+1, Bob", "504", "", "bob", "Section 1", "0"],
        ["Doe, Jane", "501", "", "jdoe", "Section 1", "7.5"],
    ]
    assert re.findall("NO SCORE: '(.*?)'", said) == ["weili_502", "weili_503"] and "scaled" in said
    assert teacher.export("canvas", "week_1", "--column=essay", status=1)[1][3][5] == "3.75"
    assert "'Essay (72)'" in teacher.run("export", "canvas", "week_1", "--column=Quiz", status=2)
    damaged = lms.gradebook(*CANVAS)
    damaged[2][5] = "#VALUE!"
    assert "'#VALUE!' under Week 1" in teacher.run("export", "canvas", "week_1", roster=damaged, status=2)


def test_a_hubs_students_are_found_by_their_logins_and_the_rest_are_asked_about(teacher):
    for student in ("jdoe", "li"):
        teacher.course.place(student, "week_2", teacher.course.solved("week_2"))
        teacher.give("week_2", student, 2)
    said, rows = teacher.export("canvas", "week_2", roster=lms.gradebook(*CANVAS), status=1)
    assert offered(said) == ["NUMBER=li"] and [row[1] for row in rows] == ["ID", "", "501"] and rows[0][5] == "week_2"
    teacher.export("canvas", "week_2", "--student", "503=li")
    assert [row[1] for row in teacher.export("canvas", "week_2")[1][2:]] == ["501", "503"]
    assert teacher.names() == {"jdoe": ("Doe", "Jane"), "li": ("Wei", "Li")}


def test_moodle_gets_its_worksheet_back_in_its_own_language(teacher):
    rows = lms.worksheet(*FIRST, (14, "=Bob", "bob@example.edu"), maximum="25,00")
    rows[0] = ["ID", "Vollständiger Name", "E-Mail-Adresse", "Status", "Bewertung", "Bestwertung", *"ABCD"]
    for row in rows[1:]:
        row[0] = row[0].replace("Participant ", "Teilnehmer/in")
    rows[2][4] = "3,00"
    teacher.from_moodle("week_1", {"Jane Doe_11": "", "Teilnehmerin_12": ""}, roster=rows)
    teacher.give("week_1", "Jane Doe", 1.5)
    said, written = teacher.export("moodle", "week_1", status=1)
    rows[1][4], rows[2][4], rows[4][1] = "18,75", "", "'=Bob"
    assert written == rows and "'Li Wei_12'. It is not graded" in said


def test_moodles_list_of_participants_serves_for_unique_names(teacher):
    listed = [["First name", "Last name", "Email address"], *([*name.split(), email] for _, name, email in FIRST)]
    said = teacher.from_moodle("week_1", {"Doe Jane_11": "jane", "Li Wei_12": "a"}, roster=listed, status=1)
    assert "several students of this name" in said and list(teacher.notes().values()) == [["jane"]]
    teacher.give("week_1", *teacher.notes(), 2)
    assert teacher.export("moodle", "week_1")[1] == [["Email address", "week_1"], ["jane@example.edu", "2"]]


def test_two_ids_that_both_have_work_are_joined_only_when_one_gives_way(teacher):
    teacher.collect("week_1", {"anon_aB3dE_900_": "old", "doejane_501_901_": "new"})
    teacher.give("week_1", "anon_aB3dE", 1)
    answer = ("--student", "anon_aB3dE=doejane_501")
    assert "Move away the one" in teacher.collect("week_1", {"anon_aB3dE_900_": "old"}, *answer, status=1)
    shutil.rmtree(teacher.course.root / "submitted/doejane_501/week_1")
    teacher.collect("week_1", {"anon_aB3dE_900_": "old"}, *answer)
    assert teacher.notes() == {"doejane_501": ["old"]} and teacher.export("canvas", "week_1")[1][2][5] == "1"


def test_a_wrong_call_changes_nothing_and_names_its_fix(teacher):
    teacher.from_moodle("week_1", {"Jane Doe_11": "jane"})
    before = (teacher.course.root / "students.json").read_text()
    for arguments, roster, words in (
        (["moodle", "week_1"], None, "Offline grading worksheet"),
        (["moodle", "week_1"], lms.worksheet(*SECOND), "not the grading worksheet of week_1"),
        (["moodle", "week_2"], lms.worksheet(*FIRST), "not the grading worksheet of week_2"),
        (["moodle", "week_1"], lms.gradebook(*CANVAS), "not exported by Moodle"),
        (["moodle", "week_1", "--student=99=x"], lms.worksheet(*FIRST), "does not name one person"),
        (["moodle", "week_1", "--student=11=../x"], lms.worksheet(*FIRST), "cannot be a folder's name"),
        (["canvas", "week1"], None, "Did you mean week_"),
    ):
        assert words in teacher.run("export", *arguments, roster=roster, status=2)
    said = teacher.from_moodle("week_2", {"Jane Doe_22": "jane"}, roster=lms.worksheet(*FIRST[1:]), status=2)
    assert "this assignment's own grading worksheet" in said
    assert (teacher.course.root / "students.json").read_text() == before


@pytest.mark.parametrize(
    "rows", [lms.gradebook(("Núñez, José", 501, "jn")), lms.worksheet((501, "José Núñez", "jn@x.es"))]
)
@pytest.mark.parametrize(
    "form",
    [{"encoding": "utf-8-sig"}, {"encoding": "utf-16", "delimiter": "\t"}, {"encoding": "cp1252", "delimiter": ";"}],
)
def test_a_roster_is_read_as_spreadsheets_save_it(tmp_path, rows, form):
    (person,) = rosters.read(lms.table(tmp_path / "saved.csv", [["My class"], [], *rows, [""] * 7], **form)).people
    assert (person.first, person.last, person.label[-4:]) == ("José", "Núñez", "_501")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["name", "mark"], ["Jane", 3]], "none of the headings"),
        (lms.gradebook(), "lists no students"),
        (lms.gradebook(("Doe, Jane", "1.2E+17", "")), "'1.2E\\+17' under ID"),
        (lms.worksheet(FIRST[0], (11, "Li Wei", "a@example.edu")), "different rows for 11"),
    ],
)
def test_a_file_that_is_no_roster_is_refused(tmp_path, rows, words):
    with pytest.raises(InputError, match=words):
        rosters.read(lms.table(tmp_path / "file.csv", rows))


def test_a_workbook_is_refused_with_the_fix(tmp_path):
    with pytest.raises(InputError, match="Save the sheet as CSV"):
        rosters.read(lms.zipped(tmp_path / "class.xlsx", {"xl/workbook.xml": ""}))


def test_a_worksheets_maximum_is_read_from_the_first_column_too(tmp_path):
    rows = [["Maximum Grade", "Grade", "Full name", "Identifier"], ["20.00", "", "Jane Doe", "Participant 11"]]
    assert rosters.read(lms.table(tmp_path / "reordered.csv", rows)).maximum == "20.00"
