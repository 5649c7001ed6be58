"""The record of what submissions/best.csv holds, kept in .autokg/entry.json."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger, seal
from autokg.experiments.record import Summary
from autokg.referee import queue
from autokg.referee.audit import pending

if TYPE_CHECKING:
    from numpy import ndarray

    from autokg.contest.dataset import Dataset

# Begins the id of an entry that is kept from before a change of the task. It has no weights and no CV.
CARRIED = "earlier-"
UNSCORED: Json = {"weights": {}, "cv": None, "se": None, "fold_scores": [], "left_out": []}


def read(workspace: Workspace, competition: Competition) -> Json | None:
    """The entry: its id, cv, se and weights. None until there is one for today's data, folds and metric."""
    with suppress(UserError):
        entry = statefile.read(workspace.state / "entry.json")
        if entry.get("hash") == competition.hash:
            return entry
    return None


def write(workspace: Workspace, competition: Competition, entry: Json, considered: list[Summary]) -> Json:
    entry = {**entry, "hash": competition.hash, "file": digest(workspace.best), "considered": _names(considered)}
    statefile.write(workspace.state / "entry.json", entry)
    return entry


def write_file(
    workspace: Workspace, data: "Dataset", answers: "ndarray", knobs: Json | None = None, *, forget: bool = False
) -> None:
    """The one writer of best.csv. With `forget`, the old record goes first, so no crash leaves it on the new file."""
    from autokg.contest import submission

    draft = workspace.submissions / ".next.csv"
    for leftover in workspace.submissions.glob(f".*{draft.name}"):
        leftover.unlink(missing_ok=True)
    submission.write(data, answers, draft, knobs)
    if forget:
        (workspace.state / "entry.json").unlink(missing_ok=True)
    draft.replace(workspace.best)


def current(workspace: Workspace, competition: Competition, rows: list[Summary] | None = None) -> Json | None:
    """The entry, if it has weighed all that has passed an audit and best.csv is still its file."""
    entry = read(workspace, competition)
    ranked = ledger.contenders(workspace, rows or ledger.rows(workspace), competition)
    return entry if entry and has_considered(entry, ranked) and entry["file"] == digest(workspace.best) else None


def settle(workspace: Workspace, deadline: float | None = None, say: Callable[[str], None] | None = None) -> Json:
    """Audit what is due, and bring best.csv up to date. This costs little where nothing has changed.

    Replays that would run past `deadline` are left for later. `say` hears of those, and of rejections.
    """
    competition, rows = Competition.load(workspace), ledger.rows(workspace)
    if not competition.is_known:
        return keep_sample(workspace, competition)
    if not pending.due(workspace, competition, rows) and (entry := current(workspace, competition, rows)):
        return entry
    entry = queue.ask(workspace, "settle", deadline=deadline)
    for line in entry.pop("news"):
        say(line) if say else print(printable(line), file=sys.stderr)
    return entry


def keep_sample(workspace: Workspace, competition: Competition) -> Json:
    """Until the task is known, the sample submission is the entry."""
    if (sample := competition.files.sample) and digest(workspace.raw / sample) not in (None, digest(workspace.best)):
        with statefile.replacing(workspace.best) as draft:
            shutil.copyfile(workspace.raw / sample, draft)
    return write(workspace, competition, {"id": "sample" if sample else "none", **UNSCORED}, [])


def has_considered(entry: Json, ranked: list[Summary]) -> bool:
    """Whether it has weighed all of these that have passed their audit."""
    return entry.get("considered") == _names([row for row in ranked if row.audit or row.status == "unscored"])


def digest(path: Path) -> str | None:
    return seal.of_file(path)


def _names(rows: list[Summary]) -> str:
    # Unscored experiments change places when a board score comes.
    leader = [row.id for row in rows[:1] if row.status == "unscored"]
    return hashlib.sha256(" ".join([*sorted(row.id for row in rows), *leader]).encode()).hexdigest()[:16]
