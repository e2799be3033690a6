"""Decide whether a hosted machine could install the course from what `bif hosted` was given."""

import os
import re
import zipfile
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from ...system.errors import InputError
from ...system.language import tr

_SCHEMES = ("https", "http", "file", "git+https", "git+http", "git+file")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_WHEEL_NAME = r"bytes_in_flight-\d[\w.!+]*(-\d\w*)?-py3-none-any\.whl"


def is_url(source: str) -> bool:
    return "://" in source or source.startswith("git@")


def url(source: str) -> str:
    """The URL as pip takes it. No message quotes it, since it may hold a secret."""
    if source.startswith(("git@", "ssh:", "git+ssh:")):
        raise InputError(tr("A hosted machine has no SSH key. Give the repository's https:// URL."))
    if not source.isprintable() or " " in source:
        raise InputError(tr("The URL has a space or a control character. Give the URL alone, with %20 for a space."))
    malformed = InputError(tr("That is not a URL that pip can use. Give the https:// URL of a repository or a wheel."))
    try:
        parts = urlsplit(source)
    except ValueError:
        raise malformed from None
    keys = " ".join(key.lower() for key, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or any(word in keys for word in ("token", "password", "secret")):
        raise InputError(
            tr(
                "The URL holds a user name, password or token, which every lesson would publish. "
                "Give a public URL, or a wheel file."
            )
        )
    if parts.scheme not in _SCHEMES or not (parts.path if parts.scheme.endswith("file") else parts.hostname):
        raise malformed
    return source if parts.scheme.startswith("git+") or parts.path.endswith(_ARCHIVES) else f"git+{source}"


def is_local(address: str) -> bool:
    return urlsplit(address).hostname in (None, "localhost", "127.0.0.1", "::1")


def wheel(source: str) -> Path:
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if source and path.is_dir():
        raise InputError(
            tr(
                "{path} is a folder, which a hosted machine cannot see. "
                "Give the repository's URL, or the wheel that `python -m build --wheel` makes.",
                path=path,
            )
        )
    if not path.is_file():
        raise InputError(
            tr("There is no file {path!r}. Give a wheel file, or a URL that starts with https://.", path=source)
        )
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("bytes_in_flight/__init__.py")
    except (zipfile.BadZipFile, KeyError):
        raise InputError(
            tr("{path} is not a wheel of this course. Make one in a clone with `python -m build --wheel`.", path=path)
        ) from None
    if not re.fullmatch(_WHEEL_NAME, path.name):
        raise InputError(
            tr(
                "pip refuses a renamed wheel. Give {path} its first name again: "
                "bytes_in_flight-VERSION-py3-none-any.whl.",
                path=path,
            )
        )
    return path
