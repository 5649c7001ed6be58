"""Blockers: what keeps queued experiments from running through no fault of theirs, such as a full disk."""

import math
import time
from contextlib import suppress
from pathlib import Path

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

# With less than this free, no fold is started.
MIN_DISK = 16 << 20
FULL_DISK = UserError("the disk is full.", "Make room, for example with `autokg clean`.")

_RETRY_SECONDS, _DISK_RETRY_SECONDS = 3, 300


class Pause:
    """While a pause lasts, the worker starts nothing new."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._ends: float | None = None
        self._enough_disk = math.inf
        note(workspace, None)

    def begin(self, blocker: UserError) -> None:
        self._ends, self._enough_disk = time.monotonic() + _RETRY_SECONDS, math.inf
        note(self._workspace, blocker)

    def until_there_is_room(self) -> None:
        """What did not fit is of no known size, so any real gain of room is worth another try."""
        self._ends, self._enough_disk = time.monotonic() + _DISK_RETRY_SECONDS, free_disk(self._workspace) + MIN_DISK
        note(self._workspace, FULL_DISK)

    def is_over(self) -> bool:
        free = free_disk(self._workspace)
        if self._ends and (time.monotonic() > self._ends or free >= self._enough_disk):
            self._ends = None
            note(self._workspace, None)
        return not self._ends and free >= MIN_DISK


def free_disk(workspace: Workspace) -> float:
    return machine.free_disk(workspace.models)


def note(workspace: Workspace, blocker: UserError | None) -> None:
    """Record or clear the blocker. The worker does so after each attempt."""
    with suppress(OSError):
        if blocker:
            statefile.write(_path(workspace), {"cause": blocker.cause, "remedy": blocker.remedy})
        else:
            _path(workspace).unlink()


def current(workspace: Workspace) -> UserError | None:
    # A full disk may have had no room for the note.
    if free_disk(workspace) < MIN_DISK:
        return FULL_DISK
    with suppress(UserError, TypeError):
        return UserError(**statefile.read(_path(workspace)))
    return None


def stamp(workspace: Workspace) -> int | None:
    """Changes with each note, and so tells a blocker that lasts from one that may have been mended since."""
    with suppress(OSError):
        return _path(workspace).stat().st_mtime_ns
    return None


def _path(workspace: Workspace) -> Path:
    return workspace.queue / "blocker.json"
