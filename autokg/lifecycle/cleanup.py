"""Frees disk space by removing empty runs, the bulky files of losing experiments, and the toolkit's cache.

An experiment that gave a score or an error always keeps its source and its result, so the ledger's ranking, the tree
and the memory never change.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.folder import FOLDS, LOG, PREDICTIONS
from autokg.experiments.record import Summary
from autokg.lifecycle import retention
from autokg.referee import queue
from autokg.runtime.spec import ARTIFACTS

BULKY_BYTES = 100_000
# Where the user has set no budget for models/: this much, or this share of the room that it could grow into.
_BUDGET_BYTES, _BUDGET_SHARE = 20 * 10**9, 0.5
# models/ is trimmed to this share of its budget, so that the next rounds have nothing to do.
_TRIMMED = 0.8
_REMOVING = ".removing-"


@dataclass(frozen=True)
class Item:
    # Relative to the workspace.
    path: str
    bytes: int
    # empty, saved_models, predictions, log, leftover or cache.
    kind: str


def find(workspace: Workspace) -> list[Item]:
    found = [*_removable(workspace, ledger.rows(workspace), over_budget=False), *_empty_rounds(workspace)]
    found += [(path, "leftover") for path in workspace.models.glob(f"{_REMOVING}*")]
    found += [(path, "leftover") for path in _unused_items(workspace)]
    cache = workspace.cache
    if _size(cache) and not queue.worker_pids(workspace):
        found.append((cache, "cache"))
    return [Item(path.relative_to(workspace.root).as_posix(), _size(path), kind) for path, kind in found]


def remove(workspace: Workspace, agreed: list[Item]) -> list[Item]:
    """Removes those of `agreed` that are still removable: a run may have gone on while the user read the list."""
    paths, removed = {item.path for item in agreed}, []
    for item in find(workspace):
        path = workspace.root / item.path
        if item.path not in paths or (item.kind == "cache" and not _remove_cache(workspace, path)):
            continue
        if path.parent == workspace.models and item.kind == "empty":
            # Renamed first, because a half-deleted folder would look like a queued experiment.
            path = path.rename(path.with_name(_REMOVING + path.name))
        if item.kind != "cache":
            _delete(path)
        removed.append(item)
    return removed


def trim(workspace: Workspace, budget_gb: float | None = None) -> list[Item]:
    """Keeps models/ within a budget by deleting the worst experiments' bulky files. Returns what was removed.

    .autokg/sizes.json caches each finished experiment's size, so only new ones are measured while under budget.
    """
    rows, (known, floor) = ledger.rows(workspace), _cached_sizes(workspace)
    finished = [row.id for row in rows if row.status != "queued"]
    sizes = {name: known[name] if name in known else _size(workspace.models / name) for name in finished}
    total, removed = sum(sizes.values()), list[Item]()
    room = machine.free_disk(workspace.root) + total
    budget = budget_gb * 10**9 if budget_gb else min(_BUDGET_BYTES, _BUDGET_SHARE * room)
    # What must be kept may itself be over the budget, and then there is no use in looking again each round.
    if total > max(budget, floor + (1 - _TRIMMED) * budget):
        sizes = {name: _size(workspace.models / name) for name in finished}
        removed = _evict(workspace, rows, sizes, _TRIMMED * budget)
        # This round's experiments are spared only until the next.
        now = workspace.progress()["round"] if workspace.is_running() else -1
        kept = sum(sizes.get(row.id, 0) for row in rows if row.round != now)
        floor = kept if kept > _TRIMMED * budget else 0
    if sizes != known or removed:
        cached = {"sizes": sizes, "floor": min(floor, sum(sizes.values()))}
        statefile.write(workspace.state / "sizes.json", cached, compact=True)
    return removed


def _evict(workspace: Workspace, rows: list[Summary], sizes: dict[str, int], target: float) -> list[Item]:
    """Deletes from the worst experiment up. Predictions go last, since a blend may want them. Updates `sizes`."""
    ranks = {row.id: rank for rank, row in enumerate(ledger.rank(rows, Competition.load(workspace)))}
    removable = list(_removable(workspace, rows, over_budget=True))
    removable.sort(key=lambda one: (one[1] == "predictions", -ranks.get(one[0].parent.name, len(ranks))))
    excess, removed = sum(sizes.values()) - target, []
    for (folder, kind), group in groupby(removable, lambda one: (one[0].parent, one[1])):
        if excess <= 0:
            break
        for path, _ in group:
            removed.append(Item(path.relative_to(workspace.root).as_posix(), _size(path), kind))
            _delete(path)
            sizes[folder.name] -= removed[-1].bytes
            excess -= removed[-1].bytes
    return removed


def _cached_sizes(workspace: Workspace) -> tuple[dict[str, int], int]:
    with suppress(UserError, KeyError, TypeError, ValueError, AttributeError):
        cached = statefile.read(workspace.state / "sizes.json")
        return {name: int(size) for name, size in cached["sizes"].items()}, int(cached["floor"])
    return {}, 0


def _removable(workspace: Workspace, rows: list[Summary], over_budget: bool) -> Iterator[tuple[Path, str]]:
    """The removable files. Over budget, that includes small ones and those of results on other folds or metrics."""
    competition = Competition.load(workspace)
    keep_all, for_blending = retention.of(workspace, competition, rows)
    if not over_budget:
        # They count again if the task is set back.
        keep_all |= {row.id for row in rows if row.status in ("scored", "unscored") and row.hash != competition.hash}
    # The last one's number must never be given out again.
    placeholders = {row.parent for row in rows} | {row.id for row in rows[-1:]}

    for row in rows:
        folder = workspace.models / row.id
        if row.id in keep_all or folder.is_symlink():
            continue
        is_empty = row.status == "cancelled" and not row.was_cut_short
        if is_empty and row.id not in placeholders and not over_budget:
            yield folder, "empty"
            continue
        groups = {"saved_models": [ARTIFACTS], "log": [LOG]}
        if row.id not in for_blending:
            groups["predictions"] = list(PREDICTIONS)
        for kind, names in groups.items():
            if sum(_size(folder / name) for name in names) >= (1 if over_budget and kind != "log" else BULKY_BYTES):
                yield from ((folder / name, kind) for name in names if (folder / name).exists())
        if (folder / FOLDS).exists():
            yield folder / FOLDS, "leftover"


def _unused_items(workspace: Workspace) -> list[Path]:
    """The items of task files that were only tried. During a run or a change, one may be on trial."""
    if workspace.is_running() or statefile.is_locked(workspace.lock("task")):
        return []
    in_use, data = Competition.load(workspace).data_folder(workspace.raw), workspace.raw.parent
    return sorted({*data.glob("items-????????"), *data.glob(".items-*")} - {in_use})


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
    """Never follows a symlink."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _size(path: Path) -> int:
    with suppress(OSError):
        is_folder = path.is_dir() and not path.is_symlink()
        return sum(map(_size, path.iterdir())) if is_folder else path.lstat().st_size
    return 0
