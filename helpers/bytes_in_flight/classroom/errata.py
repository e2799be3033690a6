"""Fix test cells that did not do what their assignment's rubric says, in courses that were written with them.

errata.toml has each replacement, under the checksum of the faulty cell.
"""

import hashlib
import tomllib
from typing import Any

from nbgrader.preprocessors import NbGraderPreprocessor

from ..system import files
from .answers.questions import is_test


class FixReleasedTests(NbGraderPreprocessor):
    """A cell that the instructor has edited has another checksum, and is left alone."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        replacements = tomllib.loads((files.NOTEBOOKS / "assignments" / "errata.toml").read_text())
        for cell in filter(is_test, nb.cells):
            checksum = hashlib.sha256(cell.source.encode()).hexdigest()[:20]
            cell.source = replacements.get(checksum, cell.source)
        return nb, resources
