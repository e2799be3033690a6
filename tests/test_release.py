"""What commit 67d6866 wrote, and a program written against it. The files in release/ never change."""

import json
import lzma
import shutil
import tarfile

import pytest
from nbgrader.api import Gradebook

from bytes_in_flight import lessons
from course import Course
from support import ROOT, bif_command, python

FROZEN = ROOT / "tests/release"


def unpack(name, folder):
    with tarfile.open(FROZEN / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    """Their copy of the lessons, and their own recording where `bif record` leaves it."""
    home = tmp_path_factory.mktemp("learner")
    recordings = home / "bytes-in-flight/recordings"
    recordings.mkdir(parents=True)
    (recordings / "h200.json").write_bytes(lzma.decompress((FROZEN / "recording.json.xz").read_bytes()))
    unpack("lab", home)
    return home


def replay_errors(learner, lesson, **variables):
    (path,) = learner.glob(f"lab/{lesson:02}_*.ipynb")
    notebook = lessons.execute(path, {"XDG_DATA_HOME": str(learner), "BIF_REPLAY": "my-h200", **variables})
    assert "H200 (yours)" in str(next(cell.outputs for cell in notebook.cells if cell.get("outputs")))
    return lessons.errors(notebook)


@pytest.mark.parametrize("lesson", range(10))
def test_a_released_recording_replays_a_released_lesson(learner, lesson):
    # Lesson 1's minute in torch's headers reads nothing from the recording.
    without_compiler = {"BIF_CUDA_HOME": str(learner)} if lesson == 1 else {}
    assert replay_errors(learner, lesson, **without_compiler) == []


def test_a_change_to_the_launcher_orphans_no_recording(learner, tmp_path):
    for part in ("helpers", "kernels"):
        shutil.copytree(ROOT / part, tmp_path / part)
    for path in (tmp_path / "kernels/support").iterdir():
        path.write_text(f"{path.read_text()}\nstruct bif_new_{path.stem} {{ int field; }};\n")
    changed = {"PYTHONPATH": str(tmp_path / "helpers"), "BIF_CUDA_HOME": str(tmp_path)}
    assert [replay_errors(learner, lesson, **changed) for lesson in (1, 8, 9)] == [[]] * 3


def test_a_released_lab_folder_upgrades_and_keeps_the_learners_notes(tmp_path):
    folder = unpack("lab", tmp_path)
    edited = (folder / "01_first_kernel.ipynb").read_bytes()
    assert bif_command("lab", folder, "--copy-only").returncode == 0
    assert (folder / "01_first_kernel.ipynb").read_bytes() == edited and b"My own notes." in edited
    assert (folder / "03_wider_loads.ipynb").read_bytes() == (ROOT / "notebooks/03_wider_loads.ipynb").read_bytes()
    assert {path.name[:2] for path in folder.glob("*.new-*")} <= {"01"}
    assert len(json.loads((folder / ".bytes-in-flight.json").read_text())["lessons"]) >= 11


def test_a_released_course_keeps_its_marks_and_gives_them_again(tmp_path):
    course = Course(tmp_path)
    course.root = unpack("course", tmp_path)
    marks = {
        "1_softplus": {"right": (20, "graded"), "no tail": (14, "graded")},
        "3_detective": {"right": (19, "graded"), "no tail": (None, "not submitted")},
    }
    for name, expected in marks.items():
        assert course.marks(name) == expected
        course.nbgrader("autograde", name, "--force")
        assert {who: mark for who, (mark, _) in course.marks(name).items()} == {w: m for w, (m, _) in expected.items()}
    course.nbgrader("generate_feedback", "3_detective")
    assert "Give the numbers." in (course.root / "feedback/right/3_detective/3_detective.html").read_text()
    with Gradebook(f"sqlite:///{course.root}/gradebook.db") as book:
        assert book.find_grade("advice", "3_detective", "3_detective", "right").manual_score == 2


def test_a_program_written_against_the_release_runs(tmp_path):
    run = python(FROZEN / "program.py", cwd=tmp_path, CUDA_VISIBLE_DEVICES="", BIF_REPLAY="")
    assert run.stdout.endswith("Everything works.\n"), run.stderr
