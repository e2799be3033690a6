"""Choose the files that Python and the compilers need. Nothing else of the machine can be read in the sandbox."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jupyter_core.paths import jupyter_data_dir

from ...course import editions
from ...system import files
from .. import seeded
from . import landlock

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/proc", "/sys/devices/system/cpu")
# The rest of /etc may hold passwords, such as those in pip.conf or in JupyterHub's settings.
_IN_ETC = ("ld.so.*", "passwd", "group", "nsswitch.conf", "localtime", "os-release", "mime.types", "fonts", "python3*")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_SETTINGS_OF_A_PREFIX = ("etc", "pip.conf", ".condarc", "condarc", "conda-meta", "share/nbgrader")
_FOLDER_VARIABLES = ("BIF_CUDA_HOME", "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "CPATH", "LIBRARY_PATH")


def _installation(program: str) -> Iterator[Path]:
    """Where a program is installed, through every link on the way to it."""
    found = shutil.which(program)
    path = Path(found).absolute() if found else None
    while path:
        yield path.parents[1] if path.parent.name == "bin" else path
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink())) if path.is_symlink() else None


def _needed(program: str, private: Sequence[Path]) -> set[Path]:
    """The folders that the program, Python and the compilers are installed in.

    Of one that also holds personal files, as a home folder does, only parts such as bin and lib are given.
    """
    places = [Path(place) for place in (sys.prefix, sys.base_prefix, *sys.path) if place]
    places += [files.PACKAGE, files.KERNELS, Path("/usr/local/cuda")]
    for variable in _FOLDER_VARIABLES:
        places += [Path(place) for place in os.environ.get(variable, "").split(os.pathsep) if place]
    for one in (program, sys.executable, "nvcc", "gcc", os.environ.get("CXX") or "g++"):
        places += _installation(one)
    personal = [Path(place) for place in (os.environ.get("HOME", "/"), jupyter_data_dir(), tempfile.gettempdir())]
    personal += private
    if not files.ROOT.is_relative_to(files.PACKAGE):  # A checkout, which may hold anything beside the package.
        personal.append(files.ROOT)
    needed = {*map(Path, _SYSTEM), *(path for pattern in _IN_ETC for path in Path("/etc").glob(pattern))}
    for place in (place.resolve() for place in places):
        holds_more = any(other.resolve().is_relative_to(place) for other in personal)
        needed.update([place / part for part in _PARTS_OF_A_PREFIX] if holds_more else [place])
    return needed


def _solutions() -> list[Path]:
    """The assignments' templates, and all that quotes them or holds their answers."""
    in_this_copy = [files.NOTEBOOKS, seeded.FOLDER, *editions.catalogue_folders()]
    in_a_checkout = [files.ROOT / "tests", files.ROOT / ".git"]
    # Another copy on the search path may be of another release, with its solutions elsewhere, so all of it is hidden.
    copies = {Path(place, files.PACKAGE.name).resolve() for place in sys.path}
    return [*in_this_copy, *in_a_checkout, *(copies - {files.PACKAGE})]


def _settings(needed: set[Path]) -> list[Path]:
    """The settings of each installation, which may hold passwords."""
    prefixes = [place for place in (*needed, Path("/usr/local")) if os.access(place / "bin", os.F_OK)]
    return [prefix / part for prefix in prefixes for part in _SETTINGS_OF_A_PREFIX]


def _granted(place: Path, unreadable: set[Path], private: set[Path]) -> Iterator[tuple[Path, int]]:
    """The rules that grant `place` without its secrets.

    Landlock's rules only add rights, so a folder that holds a secret is granted entry by entry.
    """
    inside = {secret for secret in unreadable | private if secret.is_relative_to(place)}
    if not inside:
        yield place, landlock.READ
    elif place not in inside:
        if not inside & private:  # Python lists a folder to import from it. The right reaches the folders within.
            yield place, landlock.LIST
        for entry in place.iterdir():
            if not entry.is_symlink():
                yield from _granted(entry, inside - private, inside & private)


def _existing(paths: Sequence[Path] | set[Path]) -> set[Path]:
    return {path.resolve() for path in paths if os.access(path, os.F_OK)}


def readable(program: str, private: Sequence[Path], extra: Sequence[Path]) -> dict[str, int]:
    """Landlock's rules for a program's installation and for `extra`, less any of `private` that lies within them."""
    needed = _needed(program, private)
    unreadable, secrets = _existing(_solutions() + _settings(needed)), _existing(private)
    rules = dict.fromkeys(_DEVICES, landlock.WRITE)
    for place in _existing(needed | set(extra)):
        rules |= {str(path): rights for path, rights in _granted(place, unreadable, secrets)}
    return rules


def command(policy_file: Path, rules: Mapping[str, int], writable: Sequence[Path], folder: Path) -> list[str]:
    """Write a policy, and give the words to put before a program's command. The program starts in `folder`."""
    own = [str(place.resolve()) for place in writable]
    policy = {"rules": {**rules, **dict.fromkeys(own, landlock.WRITE)}, "writable": own, "folder": str(folder)}
    policy_file.write_text(json.dumps(policy))
    return [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(policy_file)]
