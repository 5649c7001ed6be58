"""The times of the last hour's metered agent calls, kept in .autokg/calls.json in milliseconds since the epoch."""

import time
from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

_HOUR = 3_600_000


def recent(workspace: Workspace, clock_change: int = 0) -> list[int]:
    """The calls' times, oldest first. A time in the future, left by a clock that was set back, counts as now."""
    now = int(time.time() * 1000)
    with suppress(UserError, OSError, TypeError, ValueError):
        stored = statefile.read_trusted(workspace.calls, {}).get("calls", [])
        return sorted(min(at, now) for one in stored if (at := int(one) + clock_change) > now - _HOUR)
    return []


def next_free(workspace: Workspace, limit: int) -> int:
    """The time at which the limit allows another call, or 0 if it does now."""
    calls = recent(workspace)
    return calls[-limit] + _HOUR if len(calls) >= limit else 0


def update(workspace: Workspace, *, add_call: bool = False, clock_change: int = 0) -> None:
    """Rewrite the file without expired calls, and with the others moved by `clock_change` milliseconds."""
    with statefile.locked(workspace.lock("calls")):
        calls = recent(workspace, clock_change) + [int(time.time() * 1000)] * add_call
        statefile.write(workspace.calls, {"calls": calls}, compact=True)


def reset(workspace: Workspace) -> None:
    with statefile.locked(workspace.lock("calls")):
        statefile.write(workspace.calls, {"calls": []})
