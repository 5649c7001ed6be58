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
from autokg.referee import frozen, ledger, queue, seal

# How the reason begins where the referee cancelled an experiment as hopeless.
CUT_SHORT = "cut short"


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
) -> str:
    """Queue a file. Past `time_limit` seconds it fails; `budget` only lowers what `task.seconds_left` says.

    With `cut_short`, it is cancelled if its first folds show that it cannot help the entry.
    """
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give a Python file that defines fit_predict(train, test, task).")
    source = path.read_bytes()
    name = name or re.sub(r"[^\w-]+", "_", path.stem)[:60]
    request = {
        "round": workspace.progress()["round"],
        "parent": ledger.find(workspace, parent) if parent else _last_run(workspace, name),
        "hypothesis": _hypothesis(source),
        "case": case,
        "time_limit": time_limit,
        "budget": budget,
        "cut_short": cut_short,
        "deadline": deadline(),
        "author": author or os.environ.get("AUTOKG_ROLE") or "user",
    }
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
        budget=record.get("budget"), author=author,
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
    return sorted(path.stem for path in workspace.queue.glob("*.job"))


def progress(workspace: Workspace, identity: str) -> str:
    """How far the worker has come, in a few words."""
    with suppress(UserError):
        state = statefile.read(workspace.models / identity / "folds" / "progress.json")
        return f"{state['done']} of {state['folds']} folds done"
    return "queued"


def _last_run(workspace: Workspace, name: str) -> str | None:
    """An edited file descends from its last run. If that gave no score, it takes that run's place."""
    for row in reversed(ledger.rows(workspace)):
        if row["name"] == name:
            return row["id"] if row["status"] in ("scored", "queued") else row["parent"]
    return None


def _hypothesis(source: bytes) -> str:
    try:
        return one_line(ast.get_docstring(ast.parse(source)) or "", 400)
    except (SyntaxError, ValueError):
        return ""
