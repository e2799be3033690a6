"""Read and write CSV files as spreadsheets do."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...system import files
from ...system.errors import InputError
from ...system.language import tr

_LARGEST_MB = 20
Row = list[str]


def readings(path: Path) -> Iterator[list[Row]]:
    """The file's rows under each separator that spreadsheets use. Only the caller can tell which has its headings."""
    if zipfile.is_zipfile(path) or path.suffix.lower() == ".xls":
        raise InputError(tr("{path} is a workbook or a zip, and not a CSV file. Save the sheet as CSV.", path=path))
    text = files.read_text(path, _LARGEST_MB)
    csv.field_size_limit(_LARGEST_MB * 10**6)  # A worksheet holds whatever students typed as online text.
    for separator in ",;\t":
        yield list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))


def number(text: str) -> float | None:
    """Read points as Canvas and Moodle write them: with a decimal point or comma, and no grouping of digits."""
    return float(text.replace(",", ".")) if re.fullmatch(r"\s*\d+([.,]\d+)?\s*", text) else None


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A lone dash is not a formula."""
    is_risky = isinstance(value, str) and value != "-" and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value


def write(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    files.write_whole(path, text.getvalue().encode("utf-8-sig"))  # Excel needs the mark to read names as UTF-8.
