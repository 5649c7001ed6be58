"""A SQLite file that holds only what can be made again, so that damage costs time and nothing else."""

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
    """Do `work`, and do it again on an empty database if this one proves damaged. Hold the file's lock."""

    def attempt() -> Result:
        with closing(sqlite3.connect(path)) as database, database:
            # Waiting for the disk would buy safety for nothing but a cache.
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
