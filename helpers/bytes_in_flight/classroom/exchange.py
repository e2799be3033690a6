"""`nbgrader collect` and `release_feedback`, for an exchange folder that a whole class can write to."""

import contextlib
import glob
import os
import pwd
import shutil
from pathlib import Path
from typing import Any

from nbgrader.exchange.default import ExchangeCollect, ExchangeReleaseFeedback
from nbgrader.utils import ignore_patterns

from ..system.language import tr
from .feedback import pages
from .people import register

_RECEIPT = ("timestamp.txt", "submission_secret.txt")  # `nbgrader submit` writes these.


class Collect(ExchangeCollect):
    def _path_to_record(self, path: str) -> dict[str, Any]:
        """Credit work to the account that owns its folder, since `nbgrader submit --student` takes any name."""
        record: dict[str, Any] = super()._path_to_record(path)
        owner = Path(path).lstat().st_uid
        with contextlib.suppress(KeyError):  # Many hubs have no account for each student.
            if self.check_owner and owner not in (os.getuid(), pwd.getpwnam(record["username"]).pw_uid):
                named, record["username"] = record["username"], pwd.getpwuid(owner).pw_name
                text = tr(
                    "{owner!r} handed in work under the name {named!r}. It counts for {owner!r}.",
                    owner=record["username"],
                    named=named,
                )
                self.log.warning("%s", text)
        return record

    def copy_files(self) -> None:
        super().copy_files()
        register.name_everyone(self.coursedir)

    def do_copy(self, src: str, dest: str, log: Any = None) -> None:
        """Copy a submission without its symbolic links.

        nbgrader would follow a link with the instructor's rights, and so copy a solution into a student's work.
        """
        course = self.coursedir
        ignored = ignore_patterns(course.ignore, course.include, course.max_file_size, self.log)

        def left_out(folder: str, names: list[str]) -> set[str]:
            links = {name for name in names if Path(folder).is_symlink() or Path(folder, name).is_symlink()}
            for name in sorted(links):
                self.log.warning("%s", tr("{path} is a link, so it is not collected.", path=Path(folder, name)))
            return links | set(ignored(folder, [name for name in names if name not in links]))

        try:
            if self.get_size(src) > 1000 * course.max_dir_size:
                raise OSError(tr("It is larger than CourseDirectory.max_dir_size allows."))
            shutil.copytree(src, dest, ignore=left_out)
        except OSError as error:  # The student is then NOT GRADED, and the rest of the class is still collected.
            shutil.rmtree(dest, ignore_errors=True)
            Path(dest).mkdir()
            self.log.error("%s", tr("{path} cannot be collected. {error}", path=src, error=error))
        if course.groupshared:
            self.set_perms(dest, fileperms=0o664, dirperms=0o2775)


class ReleaseFeedback(ExchangeReleaseFeedback):
    """Write each page afresh before it is sent, and name the students to whom the exchange cannot send one."""

    src_path: str

    def copy_files(self) -> None:
        pattern = self.src_path
        names = [pattern] if Path(pattern).is_dir() else sorted(glob.glob(pattern))  # noqa: PTH207
        for folder in map(Path, names):
            pages.refresh(self, folder.name, folder.parent.name)
            if all((folder / name).exists() for name in _RECEIPT):
                self.src_path = glob.escape(str(folder))
                super().copy_files()
            elif any(folder.glob("*.html")):
                text = tr(
                    "{student!r} did not hand in with `nbgrader submit`, so cannot fetch feedback. "
                    "Send them the page in {folder}.",
                    student=folder.parent.name,
                    folder=folder,
                )
                self.log.warning("%s", text)
