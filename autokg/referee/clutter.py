"""What a workspace can do without: empty runs, the bulky files of losing experiments, and the toolkit's cache.

An experiment that gave a score or an error always keeps its source and its result, so the ledger's ranking, the tree
and the memory never change.
"""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import board, entry, ledger, queue

BULKY_BYTES = 100_000
# A later blend draws on the best and the newest, so these keep their predictions.
_BEST, _NEWEST = 40, 20
_GOING = ".removing-"


@dataclass(frozen=True)
class Item:
    # From the workspace.
    path: str
    bytes: int
    # empty, saved_models, predictions, log, leftover or cache.
    kind: str


def find(workspace: Workspace) -> list[Item]:
    found = [*_of_experiments(workspace), *_empty_rounds(workspace)]
    found += [(path, "leftover") for path in workspace.models.glob(f"{_GOING}*")]
    cache = workspace.state / "cache"
    if _size(cache) and not queue.worker_pids(workspace):
        found.append((cache, "cache"))
    return [Item(path.relative_to(workspace.root).as_posix(), _size(path), kind) for path, kind in found]


def remove(workspace: Workspace, agreed: list[Item]) -> list[Item]:
    """Those of `agreed` that are still clutter: a run may have gone on while the user was reading the list."""
    paths, removed = {item.path for item in agreed}, []
    for item in find(workspace):
        path = workspace.root / item.path
        if item.path not in paths or (item.kind == "cache" and not _remove_cache(workspace, path)):
            continue
        if path.parent == workspace.models and item.kind == "empty":
            # Half of its folder would pass for a queued experiment.
            path = path.rename(path.with_name(_GOING + path.name))
        if item.kind != "cache":
            _delete(path)
        removed.append(item)
    return removed


def _of_experiments(workspace: Workspace) -> Iterator[tuple[Path, str]]:
    competition, rows = Competition.load(workspace), ledger.rows(workspace)
    ranked = ledger.ranked(workspace, competition)
    newest = sorted(ranked, key=lambda row: row["finished"] or "")[-_NEWEST:]
    candidates = {row["id"] for row in (*ranked[:_BEST], *newest)}
    best = entry.read(workspace, competition)
    needed = _needed(workspace, rows, best) | {row["id"] for row in ranked[:1]}
    if not best or not entry.has_considered(best, ranked):
        # None has lost before the blend has weighed it.
        needed |= candidates
    # Scores on other folds or another metric are not comparable, and count again if the task is set back.
    needed |= {row["id"] for row in rows if row["status"] == "scored" and row["hash"] != competition.hash}
    needed |= _read_by(workspace, rows, needed | candidates)
    # The last one's number must never be given out again.
    placeholders = {row["parent"] for row in rows} | {row["id"] for row in rows[-1:]}

    for row in rows:
        folder = workspace.models / row["id"]
        if row["id"] in needed or folder.is_symlink():
            continue
        is_empty = row["status"] == "cancelled" and not (row["error"] or "").startswith("cut short")
        if is_empty and row["id"] not in placeholders:
            yield folder, "empty"
            continue
        groups = {"saved_models": ["artifacts"], "log": ["log.txt"]}
        if row["id"] not in candidates:
            groups["predictions"] = ["oof.npy", "test.npy"]
        for kind, names in groups.items():
            if sum(_size(folder / name) for name in names) >= BULKY_BYTES:
                yield from ((folder / name, kind) for name in names if (folder / name).exists())
        if (folder / "folds").exists():
            yield folder / "folds", "leftover"


def _needed(workspace: Workspace, rows: list[Json], best: Json | None) -> set[str]:
    """The members of the entry and of each submission, and what is being worked on."""
    needed = {row["id"] for row in rows if row["status"] == "queued"}
    needed |= {row["parent"] for row in rows if row["status"] == "queued" and row["parent"]}
    if workspace.is_running():
        needed |= {row["id"] for row in rows if row["round"] == workspace.progress()["round"]}
    for sent in filter(None, (best, *board.everything(workspace))):
        name = sent.get("id") or ""
        needed |= {name, *(sent.get("weights") or ())}
        if not sent.get("weights") and (mixed := re.fullmatch(r"(?:blend|stack)-(\d+)", name)):
            # Its members are not on record, and any experiment up to its number may be one.
            needed |= {row["id"] for row in rows if row["status"] == "scored" and _number(row["id"]) <= int(mixed[1])}
    return needed


def _read_by(workspace: Workspace, rows: list[Json], readers: set[str]) -> set[str]:
    """The experiments whose files these may read, directly or not: those that their code names or stacks."""
    scored = [row["id"] for row in rows if row["status"] == "scored"]
    found: set[str] = set()
    unread = set(readers)
    while unread:
        reader = unread.pop()
        with suppress(OSError):
            source = (workspace.models / reader / ledger.SOURCE).read_text(errors="replace")
            named = set(ledger.ids_in(source))
            if re.search(r"\.oof\s*\(", source):
                named |= {other for other in scored if _number(other) < _number(reader)}
            unread |= named - found - readers
            found |= named
    return found


def _empty_rounds(workspace: Workspace) -> Iterator[tuple[Path, str]]:
    for number in range(workspace.progress()["round"]):
        with suppress(OSError):
            if not os.listdir(workspace.round(number)):
                yield workspace.round(number), "empty"


def _remove_cache(workspace: Workspace, cache: Path) -> bool:
    """Under the worker's lock, so that none starts meanwhile."""
    workspace.lock("worker").parent.mkdir(parents=True, exist_ok=True)
    with workspace.lock("worker").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        _delete(cache)
    return True


def _delete(path: Path) -> None:
    """A link goes, and never what it points to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _size(path: Path) -> int:
    with suppress(OSError):
        is_folder = path.is_dir() and not path.is_symlink()
        return sum(map(_size, path.iterdir())) if is_folder else path.lstat().st_size
    return 0


def _number(identity: str) -> int:
    return int(identity.partition("-")[0])
