"""The record of what submissions/best.csv holds, kept in .autokg/entry.json."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import ledger, queue


def read(workspace: Workspace, competition: Competition) -> Json | None:
    """The entry: its id, cv, se and weights. None until there is one for today's data, folds and metric."""
    with suppress(UserError):
        entry = statefile.read(workspace.state / "entry.json")
        if entry.get("hash") == competition.hash:
            return entry
    return None


def write(workspace: Workspace, competition: Competition, entry: Json, considered: list[Json]) -> Json:
    entry = {**entry, "hash": competition.hash, "file": digest(workspace.best), "considered": _names(considered)}
    statefile.write(workspace.state / "entry.json", entry)
    return entry


def settle(workspace: Workspace, deadline: float | None = None, say: Callable[[str], None] | None = None) -> Json:
    """Bring best.csv up to date. This costs nothing where no experiment has been scored since the last time."""
    competition = Competition.load(workspace)
    entry = read(workspace, competition)
    if (
        entry
        and has_considered(entry, ledger.cleared(workspace, competition))
        and entry["file"] == digest(workspace.best)
    ):
        return entry
    return queue.ask(workspace, "settle")


def has_considered(entry: Json, ranked: list[Json]) -> bool:
    return entry.get("considered") == _names(ranked)


def digest(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _names(rows: list[Json]) -> str:
    return hashlib.sha256(" ".join(sorted(row["id"] for row in rows)).encode()).hexdigest()[:16]
