"""The worker's client: queues an experiment, waits for it, or cancels it."""

import ast
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.experiments import frozen, ledger, notebooks, placement, probes, seal
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import FILLER_PREFIX, Record, name_of
from autokg.referee import blockers, gpus, queue
from autokg.runtime.spec import SOURCE, Method

# AUTOKG_ROLE in the process that fills idle cores.
FILLER = "filler"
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
    on_kaggle: bool | None = None,
) -> str:
    """Queue a file. Past `time_limit` seconds it fails; `budget` only lowers what `task.seconds_left` says.

    With `cut_short`, it is cancelled if its first folds show that it cannot help the entry. Where `gpu` is
    None, its source tells whether it wants one. With `lean`, the folds of a large table take turns on all the cores.
    Where `on_kaggle` is None, `placement` decides whether it trains on Kaggle's GPUs.
    """
    workspace.require_data()
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give a Python file that defines fit_predict(train, test, task).")
    if not name and path.name == SOURCE and (earlier := ExperimentFolder(path.resolve().parent)).request.is_file():
        name = earlier.record().name.removesuffix("-smoke")
    name = name or re.sub(r"[^\w-]+", "_", path.stem)[:60]
    role = os.environ.get("AUTOKG_ROLE")
    parent = _parent(workspace, parent) if parent else _last_run(workspace, name, of_filler=role == FILLER)
    code = frozen.gather(workspace, path, added_rows=added_rows)
    request = Record(
        id="", name=name, round=workspace.progress()["round"], parent=parent, hypothesis=_hypothesis(code.source),
        case=case, time_limit=time_limit, budget=budget, cut_short=cut_short, deadline=deadline(),
        author=author or role or "user", priority=priority, gpu=gpu, lean=lean,
        modules=sorted(code.modules), added_tables=code.added_tables, test_predictions=_method(path, code.source),
    )  # fmt: skip
    if role == FILLER:
        request = replace(request, filler=True, round=None)
    if smoke:
        # Under a name of its own, so that the file's name goes on meaning its last full run.
        request = replace(
            request, name=f"{name}-smoke", smoke=True, cut_short=False, time_limit=time_limit or _SMOKE_LIMIT,
            budget=budget or _SMOKE_BUDGET,
        )  # fmt: skip
    if reason := notebooks.refusal(workspace, path, has_modules=bool(code.modules)):
        return ledger.add(workspace, replace(request, status="failed", stage="set-up", error=reason), code.write)
    sources = [code.source, *code.modules.values()]
    wants_gpu = gpus.are_wanted(sources, cells=0) if gpu is None else gpu
    request.on_kaggle = placement.is_on_kaggle(workspace, request, sources, on_kaggle, wants_gpu=wants_gpu)
    identity = ledger.add(workspace, request, code.write)
    queue.start_worker(workspace)
    return identity


def again(workspace: Workspace, identity: str) -> str:
    """Queue an experiment's frozen source once more, as after a change of the folds. What ran here stays here."""
    folder = ExperimentFolder.of(workspace, identity)
    record = folder.record()
    return start(
        workspace, folder.source, name=record.name, parent=identity, time_limit=record.time_limit, budget=record.budget,
        author=record.author if seal.source_is_intact(folder, record) else None, gpu=record.gpu, lean=record.lean,
        on_kaggle=None if record.on_kaggle else False,
    )  # fmt: skip


def deadline() -> float | None:
    """When the run that called this process needs its work to be over, in seconds since the epoch."""
    return float(os.environ.get("AUTOKG_DEADLINE") or 0) or None


def wait(
    workspace: Workspace, identities: Collection[str], carry_on: Callable[[], bool] = lambda: True
) -> Record | None:
    """The first of these experiments to end, or None once `carry_on` says no."""
    for _ in queue.waiting(workspace):
        for identity in identities:
            if not ledger.queue_marker(workspace, identity).exists():
                result = ledger.record(workspace, identity)
                if result.status != "queued":
                    return result
                ledger.mark_queued(workspace, identity)
        if not carry_on():
            break
    return None


def cancel(workspace: Workspace, identity: str, reason: str) -> None:
    ledger.abort(workspace, identity, "cancelled", reason)


def pending(workspace: Workspace, *, with_probes: bool = False) -> list[str]:
    """The queued experiments, oldest first."""
    found = (path.stem for path in workspace.queue.glob("*.job") if with_probes or not probes.is_probe(path.stem))
    return sorted(found, key=lambda identity: (identity.find("-"), identity))


def awaited(workspace: Workspace) -> list[str]:
    """The queued experiments that someone has asked for."""
    return [identity for identity in pending(workspace) if not is_filler(workspace, identity)]


def cancel_fillers(workspace: Workspace, reason: str) -> None:
    for identity in pending(workspace):
        if is_filler(workspace, identity):
            cancel(workspace, identity, reason)


def is_filler(workspace: Workspace, identity: str) -> bool:
    with suppress(UserError):
        return name_of(identity).startswith(FILLER_PREFIX) and bool(ledger.record(workspace, identity).filler)
    return False


def is_running(workspace: Workspace, identity: str) -> bool:
    """Whether a live worker has begun this queued experiment."""
    return ExperimentFolder.of(workspace, identity).progress.exists() and bool(queue.worker_pids(workspace))


def progress(workspace: Workspace, identity: str) -> str:
    """How far the worker has come, in a few words."""
    stage = "queued"
    with suppress(UserError, KeyError):
        state = statefile.read(ExperimentFolder.of(workspace, identity).progress)
        stage = f"{state['done']} of {state['folds']} folds done"
    if statuses := ExperimentFolder.of(workspace, identity).statuses():
        stage += f" ({'; '.join(one_line(status, 90) for status in statuses[:2])})"
    blocker = blockers.current(workspace)
    return f"{stage}, held up: {one_line(blocker.cause).rstrip('.')}" if blocker else stage


def _parent(workspace: Workspace, ref: str) -> str:
    identity = ledger.find(workspace, ref)
    if ledger.record(workspace, identity).smoke:
        raise UserError(f"{identity} was a smoke run, and cannot be a parent.", "Name an experiment that ran in full.")
    return identity


def _last_run(workspace: Workspace, name: str, *, of_filler: bool) -> str | None:
    """An edited file descends from its last run. If that gave no score, it takes that run's place."""
    for row in reversed(ledger.rows(workspace)):
        if row.name == name and not row.smoke and bool(row.filler) == of_filler:
            return row.id if row.status in ("scored", "unscored", "queued") else row.parent
    return None


def _method(path: Path, source: bytes) -> Method:
    """Read without running the file, since it decides how many folds are queued."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return "mean"
    for statement in statements[::-1]:
        targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
        if any(getattr(target, "id", None) == "TEST_PREDICTIONS" for target in targets):
            given = getattr(getattr(statement, "value", None), "value", None)
            if method := next((one for one in get_args(Method) if one == given), None):
                return method
            cause = f"TEST_PREDICTIONS in line {statement.lineno} of {path.name} names no way to make them."
            raise UserError(cause, 'Write "mean", "vote" or "refit" there, as plain text.')
    return "mean"


def _hypothesis(source: bytes) -> str:
    try:
        return one_line(ast.get_docstring(ast.parse(source)) or "", 400)
    except (SyntaxError, ValueError):
        return ""
