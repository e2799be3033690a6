"""`bif collect`: from the zip of Canvas or Moodle to marks."""

import re

import nbformat
import pytest

from bytes_in_flight.classroom.people import uploads
from support import assignments, bif_command
from support.course import Course
from support.lms import zipped

pytestmark = pytest.mark.notebooks


@pytest.fixture
def course(tmp_path):
    course = Course(tmp_path)
    course.add("small", assignments.SMALL)
    course.right = nbformat.writes(course.solved("small"))
    course.wrong = course.right.replace("[x, x]", "[x]")
    return course


def collect(course, members, status):
    run = bif_command("collect", zipped(course.home / "submissions.zip", members), cwd=course.root)
    assert run.returncode == status and not run.stderr, run
    return run.stdout


def placed(course):
    submitted = course.root / "submitted"
    return {str(path.relative_to(submitted)) for path in submitted.rglob("*") if path.is_file()}


def test_a_canvas_zip(course):
    course.nbgrader("generate_assignment", "1_softplus")
    members = {
        "doe_LATE_12345_67890_small-1.ipynb": course.right,
        "roe_222_67891_Untitled (3).ipynb": course.wrong,
        "roe_222_67892_1_softplus.pdf": "%PDF",
        "twice_333_67893_small.ipynb": course.right,
        "twice_333_67894_small-1.ipynb": course.wrong,
        "early_444_67895_small.ipynb": nbformat.writes(course.solved("1_softplus")),
        "small.ipynb": course.right,
        "__MACOSX/._doe_LATE_12345_67890_small-1.ipynb": "",
    }
    said = collect(course, members, status=1)
    assert set(re.findall(r"NOT PLACED: (.*?)\. ", said)) == {
        name for name in members if re.search("pdf|^twice|^small", name)
    }
    assert "late: doe_12345." in said and "early_444/1_softplus/1_softplus.ipynb" in placed(course)
    assert "small.version-2.ipynb is not placed" in course.nbgrader("autograde", "small", status=1)
    assert course.marks("small") == {
        "doe_12345": (2, "graded"),
        "roe_222": (0, "graded"),
        "twice_333": (None, "NOT GRADED"),
        "early_444": (None, "not submitted"),
    }


def test_a_moodle_zip_and_a_later_one_that_overwrites_nothing(course):
    own_zip = zipped(course.home / "own.zip", {"work/final.ipynb": course.right, "work/maths.cuh": "// Mine."})
    members = {
        "José Núñez_101_assignsubmission_file_/small.ipynb": course.right,
        "Li Wei_102_assignsubmission_file/small.ipynb": course.right,
        "Li Wei_103_assignsubmission_file_small.ipynb": course.wrong,
        "../../Zip Fan_104_assignsubmission_file_/work.zip": own_zip.read_bytes(),
    }
    assert "Placed: 5. Already there: 0. Not placed: 0." in collect(course, members, status=0)
    students = ["José Núñez", "Li Wei_102", "Li Wei_103", "Zip Fan"]
    assert placed(course) == {*(f"{student}/small/small.ipynb" for student in students), "Zip Fan/small/maths.cuh"}

    members["José Núñez_101_assignsubmission_file_/small.ipynb"] = course.wrong
    said = collect(course, members, status=1)
    assert "is different, and was kept" in said and "Placed: 0. Already there: 4. Not placed: 1." in said
    course.nbgrader("autograde", "small", "--student=José Núñez")
    assert course.marks("small")["José Núñez"] == (2, "graded")


def test_a_download_that_was_only_unpacked_into_submitted_is_named(course):
    name = "doe_LATE_12345_67890_small-1.ipynb"
    (folder := course.root / "submitted/doe").mkdir(parents=True)
    (folder / name).write_text(course.right)
    assert f"{name} is not placed, so it is not graded" in course.nbgrader("autograde", "small", status=1)
    assert course.marks("small") == {"doe": (None, "NOT GRADED")}


def test_bad_input_names_its_fix(course):
    (course.root / "cut.zip").write_bytes(b"PK\3\4")
    for folder, name, fix in (
        (course.root, "cut.zip", "Download it again"),
        (course.root, "absent.zip", "does not exist"),
        (course.home, "cut.zip", "folder that `bif classroom` wrote"),
    ):
        run = bif_command("collect", name, cwd=folder)
        assert run.returncode == 2 and fix in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("path", "student", "file"),
    [
        ("doe_LATE_12345_67890_1_softplus-1.ipynb", "doe_12345", "1_softplus-1.ipynb"),
        ("2026_01_05_export/o'neil-smith_7_8_2_bug_hunt.ipynb", "o'neil-smith_7", "2_bug_hunt.ipynb"),
        ("12345_67890_1_softplus.ipynb", "12345", "1_softplus.ipynb"),
        ("Jane Doe_55_assignsubmission_file_1_softplus.ipynb", "Jane Doe_55", "1_softplus.ipynb"),
        ("LATE_anon_aB3dE_67890_1_softplus.ipynb", "anon_aB3dE", "1_softplus.ipynb"),
        (".._55_assignsubmission_file_/a.ipynb", "55", "a.ipynb"),
    ],
)
def test_whose_a_file_is(path, student, file):
    upload = uploads.parse(path.split("/"))
    assert (upload.numbered, upload.name) == (student, file)
