"""Backs up and restores data/raw. Each file is made read-only, and gets a reflink, a copy or a hard link."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from autokg.base import backup, disk, machine, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.loop.recovery import files
from autokg.loop.recovery.files import Stamp

_MOST_BYTES = 2 << 30
_MOST_COPIES = 2000
_FICLONE = 0x40049409
# Copies may take this share of the spare disk space.
_SHARE_OF_SPACE = 0.1


class Raw:
    def __init__(self, workspace: Workspace, store: Backup) -> None:
        self._workspace = workspace
        self._copies, self._list = store.folder / "raw", store.folder / "raw.json"
        self._stamps: dict[str, Stamp] = {}
        self._hash = ""
        # Files that could not be restored, with their stamps at the last check.
        self._lost: dict[str, Stamp | None] = {}

    def back_up(self, competition: Competition) -> None:
        """Back the data up once in a run, and again when the task's data changes."""
        if competition.data_hash == self._hash:
            return
        raw, present, before = self._workspace.raw, files.walk(self._workspace.raw), files.walk(self._copies)
        for name in before.keys() - present.keys():
            (self._copies / name).unlink()
        used = sum(size for size, _ in before.values())
        room = min(_MOST_BYTES, (machine.free_disk(self._list.parent) + used - disk.least_free()) * _SHARE_OF_SPACE)
        tables = _tables(competition)
        for place, name in enumerate(sorted(present, key=lambda name: (name not in tables, -present[name][0]))):
            is_copied = place < _MOST_COPIES and present[name][0] <= room
            room -= present[name][0] * is_copied
            if present[name] != before.get(name):
                with suppress(OSError):
                    _protect(raw / name)
                _duplicate(raw / name, self._copies / name, is_affordable=is_copied)
        self._stamps, self._hash = present, competition.data_hash
        statefile.write(self._list, {"files": present}, compact=True)

    def restore(self, competition: Competition, ended: float | None) -> tuple[list[str], list[str]]:
        """Returns the restored files, and the changed files that have no copy."""
        raw = self._workspace.raw
        if not self._hash:
            with suppress(UserError, KeyError):
                listed = statefile.read(self._list)
                self._stamps = {name: (size, changed) for name, (size, changed) in listed["files"].items()}
        if not self._stamps or (present := files.walk(raw)) == self._stamps:
            return [], []
        restored, lost, folders = [], [], tuple(f"{name}/" for name in _tables(competition))
        for name in sorted(present.keys() | self._stamps.keys()):
            path, copy, known = raw / name, self._copies / name, self._stamps.get(name)
            if present.get(name) == known or files.is_newer(path, ended):
                continue
            if known is None:
                # In a folder of images it would become a row. Elsewhere it does no harm, and may be the user's.
                if name.startswith(folders):
                    files.discard(self._workspace, path)
                    restored.append(name)
            elif files.stamp(copy) == known:
                files.restore(self._workspace, copy, path)
                _protect(path)
                restored.append(name)
            else:
                lost.append(name)
        self._lost |= dict.fromkeys(lost, (-1, -1))
        return [f"data/raw/{name}" for name in restored], [f"data/raw/{name}" for name in lost]

    def missing(self, competition: Competition, *, accept_loss: bool = False) -> list[str]:
        """The files that the user has yet to restore."""
        if not self._lost:
            return []
        now = {name: files.stamp(self._workspace.raw / name) for name in self._lost}
        is_new_task = self._hash not in ("", competition.data_hash)
        if accept_loss or is_new_task or (now != self._lost and self._is_whole(competition, now)):
            now, self._hash = {}, ""
        self._lost = now
        return [f"data/raw/{name}" for name in now]

    def _is_whole(self, competition: Competition, now: dict[str, Stamp | None]) -> bool:
        """Check the tables by their fingerprint, and other files by their sizes."""
        from autokg.contest.reading import sources

        with suppress(OSError, UserError):
            have_sizes = all(stamp and stamp[0] == self._stamps[name][0] for name, stamp in now.items())
            if competition.task_file or not competition.is_known:
                return have_sizes
            return have_sizes and sources.fingerprint(self._workspace.raw, competition.files) == competition.data_hash
        return False


def _tables(competition: Competition) -> list[str]:
    if competition.task_file:
        return []
    return [name for name in astuple(competition.files) if name and isinstance(name, str)]


def _protect(path: Path) -> None:
    if not path.is_symlink():
        path.chmod(path.stat().st_mode & ~0o222)


def _duplicate(source: Path, target: Path, *, is_affordable: bool) -> None:
    """Reflink, copy or hard-link a file. A hard link survives deletion, but not an edit in place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    if source.is_symlink():
        # Linked data is the user's own, and too large to copy. The link is what can be put back.
        target.symlink_to(source.resolve())
        return
    if sys.platform == "linux":
        with suppress(OSError):
            with source.open("rb") as original, target.open("wb") as clone:
                fcntl.ioctl(clone, _FICLONE, original.fileno())
            shutil.copystat(source, target)
            return
        target.unlink(missing_ok=True)
    with suppress(OSError):
        backup.copy(source, target, durably=False) if is_affordable else os.link(source, target)
