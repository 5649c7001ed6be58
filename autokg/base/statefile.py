"""State files: versioned JSON, replaced atomically, changed under a lock.

Writes also update the workspace's backup (`backup.py`). Locks are the kernel's (flock), so none outlives its holder.
"""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from autokg.base import backup
from autokg.base.errors import NewerFormat, UserError
from autokg.base.text import decode

VERSION = 1

Json = dict[str, Any]

_OPENING = re.compile(rb'\s*\{\s*"version"\s*:\s*(\d+)')


def read(path: Path, default: Json | None = None) -> Json:
    """Read a state file. A missing one gives `default`, or an error if there is none.

    During an agent's call, a missing or damaged file is read from the backup.
    """
    with suppress(UserError):
        return read_direct(path)
    return read_trusted(path, default)


def read_trusted(path: Path, default: Json | None = None) -> Json:
    """Read a state file as autokg last wrote it, whatever the agent of the current call has done to it."""
    return read_direct(backup.trusted_copy(path) or path, default)


def read_direct(path: Path, default: Json | None = None) -> Json:
    try:
        state = json.loads(decode(path.read_bytes()))
    except FileNotFoundError:
        if default is None:
            raise UserError(f"{path} is missing.", "Restore it from a backup, or start a new workspace.") from None
        return default
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}).", "Mend that line, or restore the file.") from None
    if not isinstance(state, dict):
        raise UserError(f"{path} should hold a JSON object.", "Restore the file.")
    version = state.pop("version", VERSION)
    if not isinstance(version, int) or version > VERSION:
        raise NewerFormat(path, version, VERSION)
    return state


def refuse_newer(path: Path) -> None:
    """Raise if a later release wrote the file. Only its first bytes are read, where every release puts the version."""
    with suppress(OSError), path.open("rb") as file:
        if (found := _OPENING.match(file.read(64))) and int(found[1]) > VERSION:
            raise NewerFormat(path, int(found[1]), VERSION)


def write(path: Path, state: Json, *, compact: bool = False) -> None:
    refuse_newer(backup.trusted_copy(path) or path)
    text = json.dumps({"version": VERSION, **state}, indent=None if compact else 2, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file, which atomically replaces `path` once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        backup.flush(draft)
        backup.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def stamp(path: Path | str) -> tuple[int, int, int] | None:
    """The inode, mtime and size, which change whenever the file does. None if it is missing."""
    with suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_mtime_ns, found.st_size
    return None


def is_locked(path: Path) -> bool:
    """Whether some process holds the lock on this file or folder now."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
