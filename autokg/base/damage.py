"""The log of damaged and restored files, kept in .autokg/damage.json for `status` and the next prompt."""

import time
from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

_MOST_KEPT = 20
_RECENT_SECONDS = 86_400


def recent(workspace: Workspace) -> list[Json]:
    return [
        {"at": one["at"], "text": one["text"]} for one in _read(workspace) if time.time() - one["at"] < _RECENT_SECONDS
    ]


def record(workspace: Workspace, text: str) -> None:
    _write(workspace, [*_read(workspace), {"at": int(time.time()), "text": text, "told": False}])


def take_unreported(workspace: Workspace) -> list[str]:
    """Return the entries that no prompt has reported yet, and mark them as reported."""
    found = _read(workspace)
    unreported = [one["text"] for one in found if not one["told"]]
    if unreported:
        _write(workspace, [{**one, "told": True} for one in found])
    return unreported


def _read(workspace: Workspace) -> list[Json]:
    with suppress(UserError, LookupError, TypeError, ValueError):
        found = statefile.read(workspace.state / "damage.json", {}).get("found", [])
        return [{"at": int(one["at"]), "text": str(one["text"]), "told": one["told"]} for one in found]
    return []


def _write(workspace: Workspace, found: list[Json]) -> None:
    statefile.write(workspace.state / "damage.json", {"found": found[-_MOST_KEPT:]})
