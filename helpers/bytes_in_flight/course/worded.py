"""A table with words in its cells. Programs read them in English, and the learner in the current language."""

from collections.abc import Mapping
from typing import Self

import pandas as pd

from ..catalog.table import Table


class WordedTable(Table):
    def worded(self, wording: Mapping[str, str]) -> Self:
        """`wording` says how to display a cell or the caption, by its English."""
        self.attrs["wording"] = dict(wording)
        return self

    def _display(self) -> tuple[pd.DataFrame, str]:
        (frame, caption), wording = super()._display(), self.attrs.get("wording", {})
        return frame.map(lambda cell: wording.get(cell, cell)), wording.get(caption, caption)
