"""Keeps a log that is still being appended to within bounds."""

from contextlib import suppress
from pathlib import Path

MOST_BYTES = 10 << 20
_KEPT_BYTES = 1 << 20


def trim(path: Path) -> None:
    """Its start and its end say the most, and are kept."""
    with suppress(OSError):
        if path.stat().st_size > MOST_BYTES:
            with path.open("a+b", buffering=0) as log:
                log.seek(-_KEPT_BYTES, 2)
                end = log.read(_KEPT_BYTES)
                log.truncate(_KEPT_BYTES)
                log.write(b"\n[autokg: the middle of this log is left out]\n" + end)
