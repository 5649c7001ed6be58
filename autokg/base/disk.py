"""How much room a run needs."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

MEGABYTE = 1 << 20
_LEAST_MEGABYTES = 200


def least_free() -> int:
    given = os.environ.get("AUTOKG_MIN_FREE_MB", "")
    return MEGABYTE * (int(given) if given.isdecimal() else _LEAST_MEGABYTES)


def free(folder: Path) -> float:
    with suppress(OSError):
        return shutil.disk_usage(folder).free
    return float("inf")
