"""The experiments that await an audit. .autokg/audits.json has a stamp of each one's files when it last passed.

That file is only a cache: without it, every seal is checked again, and nothing is replayed twice.
"""

import os
from collections.abc import Collection
from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments.folder import PREDICTIONS, RESULT
from autokg.experiments.record import Summary
from autokg.runtime.spec import SOURCE

_WATCHED = (RESULT, SOURCE, *PREDICTIONS)


def due(workspace: Workspace, competition: Competition, rows: list[Summary]) -> list[Summary]:
    """The scored rows that are new, or have changed since they passed. Oldest first."""
    stamps, current = _stamps(workspace), competition.hash
    scored = (row for row in rows if row.status == "scored" and not row.smoke)
    return [
        row
        for row in scored
        if (row.hash == current and not row.audit) or stamps.get(row.id) != _stamp(workspace, row, current)
    ]


def note_passed(workspace: Workspace, competition: Competition, rows: list[Summary], passed: Collection[str]) -> None:
    stamps, current = _stamps(workspace), competition.hash
    stamps |= {row.id: _stamp(workspace, row, current) for row in rows if row.id in passed}
    statefile.write(workspace.state / "audits.json", {"stamps": stamps}, compact=True)


def _stamps(workspace: Workspace) -> Json:
    with suppress(UserError, TypeError, ValueError):
        return dict(statefile.read(workspace.state / "audits.json", {}).get("stamps", {}))
    return {}


def _stamp(workspace: Workspace, row: Summary, current: str) -> str:
    """A checksum of the files' sizes and mtimes, and the row's score, since the ledger's index may be edited too."""
    if row.hash != current:
        return "not ranked"
    total = 0
    for name in _WATCHED:
        with suppress(OSError):
            found = os.stat(f"{workspace.models}/{row.id}/{name}")
            total += found.st_mtime_ns + found.st_size
    return f"{total:x} {row.cv} {row.audit}"
