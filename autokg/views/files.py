"""Bounded reads of files that agents and experiments write. A missing or unreadable file reads as empty."""

from contextlib import suppress
from pathlib import Path

from autokg.base.text import decode


def read(path: Path) -> str:
    """The first megabyte, as text."""
    with suppress(OSError):
        # Opening a pipe would block for ever.
        if path.is_file():
            with path.open("rb") as file:
                return decode(file.read(1 << 20)).replace("\r\n", "\n").strip()
    return ""


def tail(path: Path, size: int) -> str:
    """The last `size` bytes, as text."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - size))
        return file.read(size).decode(errors="replace")
    return ""
