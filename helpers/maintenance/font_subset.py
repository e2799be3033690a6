"""Cut the figures' font from Noto Sans CJK. The argument is the folder with its Regular and Bold .ttc files.

Debian's fonts-noto-cjk puts them in /usr/share/fonts/opentype/noto.
"""

import argparse
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

from bytes_in_flight.report.font import FAMILY, FILES

_SIMPLIFIED_CHINESE = 2  # Its place in the collection.
_CREDITS = [0, 5, 7, 8, 9, 10, 13, 14]  # The names that stay: copyright, version, trademark, makers and licence.


def characters() -> str:
    """GB2312, with ASCII and the rest of the Chinese punctuation."""
    codes = (bytes([row, cell]) for row in range(0xA1, 0xF8) for cell in range(0xA1, 0xFF))
    others = map(chr, [*range(0x20, 0x7F), *range(0x3000, 0x3020)])
    return "".join([*(code.decode("gb2312", "ignore") for code in codes), *others, "·—"])


def cut(upstream: Path, weight: str) -> None:
    font = TTFont(upstream / f"NotoSansCJK-{weight}.ttc", fontNumber=_SIMPLIFIED_CHINESE, recalcTimestamp=False)
    cutter = subset.Subsetter(subset.Options(layout_features=[], hinting=False, name_IDs=_CREDITS))
    cutter.populate(text=characters())
    cutter.subset(font)
    path, full_name = FILES[weight], f"{FAMILY} {weight}"
    for number, name in {1: FAMILY, 2: weight, 3: path.stem, 4: full_name, 6: path.stem}.items():
        font["name"].setName(name, number, 3, 1, 0x409)
    outlines = font["CFF "].cff
    outlines.fontNames = [path.stem]
    outlines[0].FamilyName, outlines[0].FullName = FAMILY, full_name
    font.save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for one in FILES:
        cut(folder, one)
