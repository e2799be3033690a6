"""Read every file of a download: a zip, a folder or one file. No name in it is ever used as a path."""

import contextlib
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...system.errors import InputError
from ...system.language import Message, Words, tr

LARGEST_MB = 50
_UTF8_FLAG = 0x800
_SYSTEM_FILES = {"__MACOSX", ".DS_Store", ".ipynb_checkpoints", "Thumbs.db", "__pycache__"}


@dataclass(frozen=True)
class DownloadedFile:
    parts: tuple[str, ...]
    data: bytes = b""
    problem: Words = ""  # Why it cannot be read.

    def __str__(self) -> str:
        return "".join(letter if letter.isprintable() else "?" for letter in "/".join(self.parts))


def _too_large(parts: tuple[str, ...]) -> DownloadedFile:
    return DownloadedFile(parts, problem=Message("It is over {megabytes} MB.", megabytes=LARGEST_MB))


def _parts(member: zipfile.ZipInfo) -> tuple[str, ...]:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        with contextlib.suppress(UnicodeError):  # Many programs write UTF-8 and do not say so.
            name = name.encode("cp437").decode()
    return tuple(part for part in name.replace("\\", "/").split("/") if part)


def _members(archive: zipfile.ZipFile, above: tuple[str, ...]) -> Iterator[DownloadedFile]:
    for member in archive.infolist():
        parts = (*above, *_parts(member))
        if member.is_dir() or not parts:
            continue
        if member.file_size > LARGEST_MB * 10**6:
            yield _too_large(parts)
            continue
        try:
            yield DownloadedFile(parts, archive.read(member))
        except Exception as error:  # Each compression method raises its own kind of error.
            yield DownloadedFile(
                parts, problem=Message("It is damaged or encrypted ({error}).", error=type(error).__name__)
            )


def _on_disk(path: Path, parts: tuple[str, ...]) -> DownloadedFile:
    if path.stat().st_size > LARGEST_MB * 10**6:
        return _too_large(parts)
    return DownloadedFile(parts, path.read_bytes())


def _top_level(download: Path) -> Iterator[DownloadedFile]:
    if download.is_dir():
        for path in sorted(download.rglob("*")):
            if path.is_file():
                yield _on_disk(path, (download.name, *path.relative_to(download).parts))
    elif not download.is_file():
        raise InputError(tr("{download} does not exist. Give the zip that Canvas or Moodle made.", download=download))
    elif download.suffix.lower() == ".ipynb":
        yield _on_disk(download, download.absolute().parts[-2:])
    else:
        try:
            with zipfile.ZipFile(download) as archive:
                yield from _members(archive, ())
        except zipfile.BadZipFile:
            raise InputError(
                tr("{download} is not a zip, or is cut short. Download it again.", download=download)
            ) from None


def read(download: Path) -> Iterator[DownloadedFile]:
    """Every file of the download, including those in a zip that a student handed in."""
    for file in _top_level(download):
        inner = [file]
        if file.parts[-1].lower().endswith(".zip"):
            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(file.data)) as archive:
                inner = list(_members(archive, file.parts)) or inner
        yield from (one for one in inner if not _SYSTEM_FILES.intersection(one.parts))
