"""A SQLite file used as a cache: a corrupt one is set aside and rebuilt."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from cbr import files
from cbr.errors import CbrError, Warn

Result = TypeVar("Result")

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def using(path: Path, schema: str, warn: Warn, work: Callable[[sqlite3.Connection], Result]) -> Result:
    """Run `work` in a transaction, and again on an empty database if this one is corrupt. The caller holds the lock."""

    def attempt() -> Result:
        with closing(sqlite3.connect(path)) as database, database:
            # A cache needs no fsync.
            database.executescript(f"PRAGMA synchronous = OFF; {schema}")
            return work(database)

    try:
        return attempt()
    except (sqlite3.DatabaseError, ValueError) as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
            raise CbrError(f"{path} cannot be used: {error}.", "Check the disk's space and permissions.") from None
        files.set_aside(path, error, warn)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        return attempt()
