"""On a hub, every student can write to the exchange. Nothing that one leaves there reaches another's work."""

import os
import pwd

import pytest

from support import assignments
from support.course import Course


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("released"))
    course.add("small", assignments.SMALL)
    return course


def test_a_link_is_not_followed_and_a_broken_submission_stops_no_other(released, tmp_path):
    course = released.copied(tmp_path)
    folders = {student: course.hand_in(student, "small", course.solved("small")) for student in ("a", "b", "c")}
    (folders["a"] / "notes.txt").symlink_to(course.root / "nbgrader_config.py")
    os.mkfifo(folders["b"] / "pipe")
    said = course.nbgrader("collect", "small")
    assert "notes.txt is a link" in said and "cannot be collected" in said
    found = {
        folder.parent.name: {path.name for path in folder.iterdir()} for folder in course.root.glob("submitted/*/*")
    }
    assert found == {"a": {"small.ipynb", "timestamp.txt"}, "b": set(), "c": {"small.ipynb", "timestamp.txt"}}
    with course.gradebook() as book:
        assert {student.last_name for student in book.students} == set(folders)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder to another user")
def test_work_under_a_classmates_name_counts_for_whoever_handed_it_in(released, tmp_path):
    course = released.copied(tmp_path)
    sender, classmate = [user for user in pwd.getpwall() if user.pw_uid][:2]
    os.chown(course.hand_in(classmate.pw_name, "small", course.solved("small")), sender.pw_uid, -1)
    course.nbgrader("collect", "small")
    assert [path.name for path in (course.root / "submitted").iterdir()] == [sender.pw_name]
