"""The environment variables for students' code. Any other may hold a password, and could reach a feedback page."""

import os
import site
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ...course.lessons import REPLAY_ENVIRONMENT, absolute_python_path

_ALLOWED = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "NBGRADER_EXECUTION"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("CC", "CXX", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "BIF_CUDA_HOME", "CUDA_HOME", "CUDA_PATH"),
    *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
)
_OWN_FOLDERS = ("HOME", "TMPDIR", "BIF_CACHE")


def allowed(variables: Mapping[str, str], extra: Sequence[str]) -> dict[str, str]:
    """`extra` has the instructor's own names, which may hold a `*`."""
    patterns = (*_ALLOWED, *extra)
    return {name: value for name, value in variables.items() if any(fnmatchcase(name, one) for one in patterns)}


def prepare(folder: Path, extra: Sequence[str] = ()) -> dict[str, str]:
    """The whole environment of one process. Its home, cache and temporary folder are made in `folder`."""
    variables = allowed(os.environ, extra)
    variables["PYTHONPATH"] = absolute_python_path()
    variables["PYTHONUSERBASE"] = site.getuserbase()  # Where `pip install --user` put things, under the real home.
    variables["USER"] = "student"  # Libraries ask for a name, and a directory service cannot be reached.
    for name in _OWN_FOLDERS:
        (folder / name.lower()).mkdir()
        variables[name] = str(folder / name.lower())
    return variables | REPLAY_ENVIRONMENT
