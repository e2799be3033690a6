"""Give Jupyter a folder of its own where the home folder is missing or read-only, since it cannot start without."""

import os
from pathlib import Path

from . import files, places
from .errors import MachineError


def _made_ready(folder: Path) -> Path:
    places.require_room(folder)
    folder.chmod(0o700)  # It will hold the server's token.
    return folder


def environment() -> dict[str, str]:
    """The variables to add for a Jupyter server or kernel. With a usable home there are none."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (Path.home raises where there is none.)
    if home.is_absolute() and files.can_write(home):
        return {}
    try:
        spare = places.use_first("jupyter", _made_ready)
    except MachineError:
        return {}  # Jupyter may have been given folders of its own.
    if not home.is_absolute():
        return {"HOME": str(spare), "XDG_DATA_HOME": str(files.own_recordings().parents[1])}
    names = ["JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR"]
    if not os.access(home / ".jupyter", os.R_OK):  # Settings that are there, such as a password, still count.
        names.append("JUPYTER_CONFIG_DIR")
    return {name: os.environ.get(name) or str(spare / name.lower()) for name in names}
