"""Caps the size of a log that is still being appended to."""

from contextlib import suppress
from pathlib import Path

MAX_BYTES = 10 << 20
_KEPT_BYTES = 1 << 20


def trim(path: Path) -> None:
    """Keeps the head and the tail."""
    with suppress(OSError):
        if path.stat().st_size > MAX_BYTES:
            with path.open("a+b", buffering=0) as log:
                log.seek(-_KEPT_BYTES, 2)
                end = log.read(_KEPT_BYTES)
                log.truncate(_KEPT_BYTES)
                log.write(b"\n[autokg: the middle of this log is left out]\n" + end)
