"""Caches a value until the files that it was read from change, so that an idle dashboard uses no CPU."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from autokg.base.statefile import stamp

Value = TypeVar("Value")

# Some values expire by themselves, such as this hour's call count, and some file systems have coarse mtimes.
_MAX_AGE_SECONDS = 30


class FileCache(Generic[Value]):
    def __init__(self, read: Callable[[], Value]) -> None:
        self._read = read
        self._value: Value
        self._key: object = None
        self._read_at = 0.0

    def get(self, paths: Iterable[Path], *others: object) -> Value:
        """The cached value, unless one of `paths` or `others` has changed."""
        key, now = [*map(stamp, paths), *others], time.monotonic()
        if key != self._key or now - self._read_at > _MAX_AGE_SECONDS:
            self._value = self._read()
            self._key, self._read_at = key, now
        return self._value
