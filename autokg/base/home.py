"""The folder that all workspaces share."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("AUTOKG_HOME") or Path.home() / ".local" / "share" / "autokg").expanduser().absolute()
