"""Reads files again only when they have changed, which is what keeps an idle dashboard idle."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

Value = TypeVar("Value")

# Some facts age by themselves, such as this hour's calls, and some file systems keep only rough times.
_LONGEST_SECONDS = 30


class Watched(Generic[Value]):
    def __init__(self, read: Callable[[], Value]) -> None:
        self._read = read
        self._value: Value
        self._signs: object = None
        self._read_at = 0.0

    def get(self, paths: Iterable[Path], *others: object) -> Value:
        """The last value, unless one of these files or folders, or one of the other signs, has changed."""
        signs, now = [*map(stamp, paths), *others], time.monotonic()
        if signs != self._signs or now - self._read_at > _LONGEST_SECONDS:
            self._value = self._read()
            self._signs, self._read_at = signs, now
        return self._value


def stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size
