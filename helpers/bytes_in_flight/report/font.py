"""The font that draws Chinese. Importing this makes it matplotlib's last resort, in a learner's own figures too."""

from pathlib import Path

import matplotlib
from matplotlib import font_manager

FAMILY = "Bytes in Flight Sans SC"
FILES = {
    weight: Path(__file__).with_name("fonts") / f"BytesInFlightSansSC-{weight}.otf" for weight in ("Regular", "Bold")
}

for _path in FILES.values():
    font_manager.fontManager.addfont(_path)
matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], FAMILY]
