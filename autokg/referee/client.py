"""Asking the referee to run an experiment, and waiting for it."""

import ast
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.experiments import frozen, ledger, seal
from autokg.referee import blockers, queue

# How the reason begins where the referee cancelled an experiment as hopeless.
CUT_SHORT = "cut short"
# What `task.seconds_left` shares out in a smoke run, and when that fails.
_SMOKE_BUDGET, _SMOKE_LIMIT = 30, 600


def start(
    workspace: Workspace,
    path: Path,
    *,
    name: str | None = None,
    parent: str | None = None,
    case: str | None = None,
    time_limit: float | None = None,
    budget: float | None = None,
    cut_short: bool = False,
    added_rows: bool = True,
    author: str | None = None,
    priority: int = 0,
    gpu: bool | None = None,
    smoke: bool = False,
    lean: bool = False,
) -> str:
    """Queue a file. Past `time_limit` seconds it fails; `budget` only lowers what `task.seconds_left` says.

    With `cut_short`, it is cancelled if its first folds show that it cannot help the entry. Where `gpu` is
    None, its source tells whether it wants one. With `lean`, the folds of a large table take turns on all the cores.
    """
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give a Python file that defines fit_predict(train, test, task).")
    source = path.read_bytes()
    name = name or re.sub(r"[^\w-]+", "_", path.stem)[:60]
    request: Json = {
        "round": workspace.progress()["round"],
        "parent": _parent(workspace, parent) if parent else _last_run(workspace, name),
        "hypothesis": _hypothesis(source),
        "case": case,
        "time_limit": time_limit,
        "budget": budget,
        "cut_short": cut_short,
        "deadline": deadline(),
        "author": author or os.environ.get("AUTOKG_ROLE") or "user",
        "priority": priority,
        "gpu": gpu,
        "lean": lean,
    }
    if smoke:
        # Under a name of its own, so that the file's name goes on meaning its last real run.
        name += "-smoke"
        request |= {"smoke": True, "cut_short": False, "time_limit": time_limit or _SMOKE_LIMIT}
        request |= {"budget": budget or _SMOKE_BUDGET}
    kept = frozen.gather(workspace, path, source, added_rows=added_rows)
    identity = ledger.enqueue(workspace, name, source, request | kept.request, kept.files)
    queue.start_worker(workspace)
    return identity


def again(workspace: Workspace, identity: str) -> str:
    """Queue an experiment's frozen source once more, as after a change of the folds."""
    record, path = ledger.record(workspace, identity), workspace.models / identity / ledger.SOURCE
    author = record.get("author") if seal.source_is_intact(path.parent, record) else None
    return start(
        workspace, path, name=record["name"], parent=identity, time_limit=record.get("time_limit"),
        budget=record.get("budget"), author=author, gpu=record.get("gpu"), lean=bool(record.get("lean")),
    )  # fmt: skip


def deadline() -> float | None:
    """When the run that called this process needs its work to be over, in seconds since the epoch."""
    return float(os.environ.get("AUTOKG_DEADLINE") or 0) or None


def wait(workspace: Workspace, identities: Collection[str], carry_on: Callable[[], bool] = lambda: True) -> Json | None:
    """The first of these experiments to end, or None once `carry_on` says no."""
    for _ in queue.waiting(workspace):
        for identity in identities:
            if not (workspace.queue / f"{identity}.job").exists():
                result = ledger.record(workspace, identity)
                if result["status"] != "queued":
                    return result
                ledger.mark_queued(workspace, identity)
        if not carry_on():
            break
    return None


def cancel(workspace: Workspace, identity: str, reason: str) -> None:
    ledger.finish(workspace, identity, {"status": "cancelled", "error": reason})


def was_cut_short(row: Json) -> bool:
    return row["status"] == "cancelled" and (row["error"] or "").startswith(CUT_SHORT)


def pending(workspace: Workspace) -> list[str]:
    """Oldest first."""
    found = (path.stem for path in workspace.queue.glob("*.job"))
    return sorted(found, key=lambda identity: (identity.find("-"), identity))


def progress(workspace: Workspace, identity: str) -> str:
    """How far the worker has come, in a few words."""
    come = "queued"
    with suppress(UserError, KeyError):
        state = statefile.read(workspace.models / identity / "folds" / "progress.json")
        come = f"{state['done']} of {state['folds']} folds done"
    holdup = blockers.current(workspace)
    return f"{come}, held up: {one_line(holdup.cause).rstrip('.')}" if holdup else come


def sources(folder: Path) -> list[bytes]:
    """The frozen file in an experiment's folder, and its modules."""
    with suppress(OSError):
        return [path.read_bytes() for path in (folder / ledger.SOURCE, *(folder / frozen.MODULES).rglob("*.py"))]
    return []


def _parent(workspace: Workspace, spoken: str) -> str:
    identity = ledger.find(workspace, spoken)
    if ledger.record(workspace, identity).get("smoke"):
        raise UserError(f"{identity} was a smoke run, and cannot be a parent.", "Name an experiment that ran in full.")
    return identity


def _last_run(workspace: Workspace, name: str) -> str | None:
    """An edited file descends from its last run. If that gave no score, it takes that run's place."""
    for row in reversed(ledger.rows(workspace)):
        if row["name"] == name and not row.get("smoke"):
            return row["id"] if row["status"] in ("scored", "queued") else row["parent"]
    return None


def _hypothesis(source: bytes) -> str:
    try:
        return one_line(ast.get_docstring(ast.parse(source)) or "", 400)
    except (SyntaxError, ValueError):
        return ""
