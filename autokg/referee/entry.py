"""The record of what submissions/best.csv holds, kept in .autokg/entry.json."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger, seal
from autokg.experiments.controls import Controls
from autokg.experiments.record import Summary
from autokg.referee import kept_entries, queue
from autokg.referee.audit import pending

if TYPE_CHECKING:
    from numpy import ndarray

    from autokg.contest.dataset import Dataset

# Begins the id of an entry that is kept from before a change of the task. It has no weights and no CV.
CARRIED = "earlier-"
# The id of a file that is left in place, with no record, while nothing but a constant could replace it.
UNKNOWN = "unknown"
UNSCORED: Json = {"weights": {}, "cv": None, "se": None, "fold_scores": [], "left_out": []}

Say = Callable[[str], None]


def read(workspace: Workspace, competition: Competition) -> Json | None:
    """The entry: its id, cv, se and weights. None until there is one for today's data, folds and metric."""
    with suppress(UserError):
        entry = statefile.read(workspace.state / "entry.json")
        if entry.get("hash") == competition.hash:
            return entry
    return None


def last(workspace: Workspace) -> Json:
    """The latest entry, whatever its task. Without entry.json, best.csv may still be known as a kept entry."""
    with suppress(UserError):
        return statefile.read(workspace.state / "entry.json")
    return kept_entries.find(workspace, digest(workspace.best)) or {}


def is_intact(workspace: Workspace, entry: Json) -> bool:
    """Whether best.csv is this entry's file. Ask before saying that the file has the entry's score."""
    with suppress(OSError):
        return entry.get("file") == digest(workspace.best)
    return False


def write(workspace: Workspace, competition: Competition, entry: Json, considered: list[Summary]) -> Json:
    """Give it the `file` digest from when best.csv was written, so that no edit since then gets its score."""
    file = entry.get("file") or digest(workspace.best)
    entry = {**entry, "hash": competition.hash, "file": file, "considered": _names(considered)}
    entry.pop("kept", None)
    statefile.write(workspace.state / "entry.json", entry)
    kept_entries.add(workspace, entry)
    return entry


def write_file(workspace: Workspace, data: "Dataset", answers: "ndarray", knobs: Json | None = None) -> str | None:
    """Returns the digest of the new best.csv."""
    from autokg.contest import submission

    return _replace(workspace, lambda draft: submission.write(data, answers, draft, knobs))


def restore(workspace: Workspace, entry: Json) -> None:
    """Make an entry's kept copy best.csv again, unless it is that already."""
    if not is_intact(workspace, entry) and (kept := kept_entries.find(workspace, entry["file"])):
        _replace(workspace, lambda draft: kept_entries.copy(kept_entries.path_of(workspace, kept), draft))


def current(workspace: Workspace, competition: Competition, rows: list[Summary] | None = None) -> Json | None:
    """The entry, if it has weighed all that has passed an audit under today's controls, and best.csv is its file."""
    entry = read(workspace, competition)
    ranked = ledger.contenders(workspace, rows or ledger.rows(workspace), competition)
    is_current = entry and has_considered(entry, ranked) and entry.get("controls") == Controls.load(workspace).digest
    return entry if entry and is_current and is_intact(workspace, entry) else None


def settle(workspace: Workspace, deadline: float | None = None, say: Say | None = None) -> Json:
    """Audit what is due, and bring best.csv up to date. This costs little where nothing has changed.

    Replays that would run past `deadline` are left for later. `say` hears of those, and of rejections.
    """
    competition, rows = Competition.load(workspace), ledger.rows(workspace)
    if not competition.is_known:
        with naming_set_aside(workspace, say or _to_stderr):
            return keep_sample(workspace, competition)
    if not pending.due(workspace, competition, rows) and (entry := current(workspace, competition, rows)):
        return entry
    return _ask(workspace, say or _to_stderr, deadline=deadline)


def decide(workspace: Workspace, changes: Json) -> Json:
    """Settle under these changes of the controls. If the referee cannot follow them, they are not made."""
    return _ask(workspace, _to_stderr, decided=changes)


def keep_sample(workspace: Workspace, competition: Competition) -> Json:
    """Until the task is known, the sample submission is the entry."""
    sample, file = competition.files.sample, None
    if sample and (file := digest(workspace.raw / sample)) not in (None, digest(workspace.best)):
        _replace(workspace, lambda draft: kept_entries.copy(workspace.raw / sample, draft))
    record = {"id": "sample" if sample else "none", "file": file, **UNSCORED}
    return write(workspace, competition, {**record, "controls": Controls.load(workspace).digest}, [])


@contextmanager
def naming_set_aside(workspace: Workspace, say: Say) -> Iterator[None]:
    before = set(kept_entries.set_aside(workspace))
    yield
    for name in sorted(set(kept_entries.set_aside(workspace)) - before):
        say(f"{workspace.best_name} held a file that autokg has no record of. It is kept as {name}.")


def has_considered(entry: Json, ranked: list[Summary]) -> bool:
    """Whether it has weighed all of these that have passed their audit."""
    return entry.get("considered") == _names([row for row in ranked if row.audit or row.status == "unscored"])


def digest(path: Path) -> str | None:
    return seal.of_file(path)


def _ask(workspace: Workspace, say: Say, **arguments: Any) -> Json:
    with naming_set_aside(workspace, say):
        entry = queue.ask(workspace, "settle", **arguments)
    for line in entry.pop("news"):
        say(line)
    return entry


def _replace(workspace: Workspace, fill: Callable[[Path], object]) -> str | None:
    """The one writer of best.csv. The old record goes first, so no crash leaves it on the new file."""
    draft = workspace.submissions / ".next.csv"
    for leftover in workspace.submissions.glob(f".*{draft.name}"):
        leftover.unlink(missing_ok=True)
    fill(draft)
    written = digest(draft)
    if written != digest(workspace.best):
        kept_entries.protect(workspace, last(workspace))
    (workspace.state / "entry.json").unlink(missing_ok=True)
    draft.replace(workspace.best)
    return written


def _to_stderr(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _names(rows: list[Summary]) -> str:
    # Unscored experiments change places when a board score comes.
    leader = [row.id for row in rows[:1] if row.status == "unscored"]
    return hashlib.sha256(" ".join([*sorted(row.id for row in rows), *leader]).encode()).hexdigest()[:16]
