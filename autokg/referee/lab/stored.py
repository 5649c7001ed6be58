"""The entry's error analysis, kept in .autokg/errors.json for the briefs and the report, and feature importance."""

from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry, queue


def read(workspace: Workspace, competition: Competition) -> Json | None:
    """The latest analysis on today's data, folds and metric. It may be of an earlier entry."""
    with suppress(UserError):
        if (found := statefile.read(workspace.state / "errors.json")).get("hash") == competition.hash:
            return found
    return None


def write(workspace: Workspace, competition: Competition, analysis: Json) -> None:
    content = {**analysis, "hash": competition.hash, "file": (entry.read(workspace, competition) or {}).get("file")}
    statefile.write(workspace.state / "errors.json", content, compact=True)


def is_due(workspace: Workspace, competition: Competition) -> bool:
    best = entry.read(workspace, competition)
    if not best or not best["weights"] or not competition.traits.is_validated:
        return False
    return (read(workspace, competition) or {}).get("file") != best.get("file")


def refresh(workspace: Workspace, patience: float) -> None:
    """Has the worker analyse the entry, if that is due. Whoever reads the analysis can do without it."""
    with suppress(UserError, OSError):
        if is_due(workspace, Competition.load(workspace)):
            queue.ask(workspace, "lab", patience=patience, step="errors", seconds=patience / 8)


def importance_of_entry(workspace: Workspace, competition: Competition) -> tuple[str, list[Json]] | None:
    """That of its heaviest member that has any."""
    weights = (entry.read(workspace, competition) or {}).get("weights", {})
    for identity in sorted(weights, key=lambda name: -weights[name]):
        if models := ExperimentFolder.of(workspace, identity).importance():
            return identity, models
    return None
