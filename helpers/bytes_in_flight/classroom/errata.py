"""Mend, in courses that already exist, test cells that did not do what their assignment's rubric says."""

import hashlib
import tomllib
from typing import Any

from nbgrader.preprocessors import NbGraderPreprocessor

from ..system import files
from .answers.questions import is_test


class MendReleasedTests(NbGraderPreprocessor):
    """A cell that the instructor has edited has another checksum, and is left alone."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        mended = tomllib.loads((files.NOTEBOOKS / "assignments" / "errata.toml").read_text())
        for cell in filter(is_test, nb.cells):
            cell.source = mended.get(hashlib.sha256(cell.source.encode()).hexdigest()[:20], cell.source)
        return nb, resources
