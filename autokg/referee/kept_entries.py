"""Keeps what has been in submissions/best.csv, so that replacing that file loses nothing.

submissions/entries/     a copy of each of the latest entries, with its record beside it
submissions/set-aside/   each file that autokg found there and has no record of. These are never removed
"""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import seal

_MOST, _FEWEST, _MOST_BYTES = 20, 3, 10**9
_RECORD = ".record.json"
_FIELDS = {"id", "hash", "file", "weights", "cv", "se", "left_out"}


def listed(workspace: Workspace) -> list[Json]:
    """The records, newest first. `kept` has the path of each one's file, and when it was last the entry."""
    return sorted(_records(workspace, "*"), key=lambda record: -record["kept"]["at"])


def find(workspace: Workspace, digest: str | None) -> Json | None:
    """The record of the file with this digest, if its copy is intact."""
    for record in _records(workspace, f"*-{digest[:12]}.*") if digest else []:
        if record["file"] == digest == seal.of_file(path_of(workspace, record)):
            return record
    return None


def path_of(workspace: Workspace, record: Json) -> Path:
    return _folder(workspace) / record["kept"]["name"]


def add(workspace: Workspace, record: Json) -> None:
    """Keep best.csv, unless it is no longer the file of this record."""
    if not record["file"]:
        return
    suffix, earlier = workspace.best.name.removeprefix("best"), find(workspace, record["file"])
    path = _folder(workspace) / f"{record['id']}-{record['file'][:12]}{suffix}"
    if earlier and path_of(workspace, earlier) != path:
        path_of(workspace, earlier).replace(path)
        _remove(path_of(workspace, earlier))
    if not earlier:
        if seal.of_file(workspace.best) != record["file"]:
            return
        copy(workspace.best, path)
    kept = {"name": path.name, "at": time.time()}
    statefile.write(path.with_name(path.name + _RECORD), {**record, "kept": kept}, compact=True)
    if not earlier:
        _trim(workspace)


def protect(workspace: Workspace, last: Json) -> None:
    """Call this before best.csv is replaced. `last` is the entry's record, whatever its task."""
    digest = seal.of_file(workspace.best)
    if digest is None or find(workspace, digest):
        return
    if last.get("file") == digest and last.keys() >= _FIELDS:
        add(workspace, last)
    elif workspace.best.stat().st_size:
        copy(workspace.best, workspace.submissions / "set-aside" / f"{digest[:12]}-{workspace.best.name}")


def set_aside(workspace: Workspace) -> list[str]:
    return sorted(f"submissions/set-aside/{path.name}" for path in workspace.submissions.glob("set-aside/[!.]*"))


def copy(source: Path, target: Path) -> None:
    """Never a link, which an edit of one file in place would follow."""
    with statefile.replacing(target) as draft:
        shutil.copyfile(source, draft)


def _folder(workspace: Workspace) -> Path:
    return workspace.submissions / "entries"


def _records(workspace: Workspace, pattern: str) -> list[Json]:
    found = []
    for path in _folder(workspace).glob(pattern + _RECORD):
        with suppress(UserError, OSError, LookupError, TypeError):
            record = statefile.read_direct(path)
            if record.keys() >= _FIELDS and record["kept"]["name"] + _RECORD == path.name and record["kept"]["at"] > 0:
                found += [record] if path_of(workspace, record).is_file() else []
    return found


def _trim(workspace: Workspace) -> None:
    total = 0
    for place, record in enumerate(listed(workspace)):
        total += path_of(workspace, record).stat().st_size
        if place >= _MOST or (place >= _FEWEST and total > _MOST_BYTES):
            _remove(path_of(workspace, record))


def _remove(path: Path) -> None:
    path.with_name(path.name + _RECORD).unlink(missing_ok=True)
    path.unlink(missing_ok=True)
