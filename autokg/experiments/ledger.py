"""The ledger of all experiments, queued or finished.

The truth is in each experiment's folder. .autokg/ledger.json is only an index, and is repaired whenever it is read.
"""

import json
import math
import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import seal
from autokg.experiments.folder import ExperimentFolder, ids
from autokg.experiments.record import FILLER_PREFIX, Record, Status, Summary, Verdict, clone_of, name_of, number_of


def rows(workspace: Workspace) -> list[Summary]:
    """Every experiment, oldest first."""
    found, is_behind = _scan(workspace)
    # Saving the index spares the next reader a file for each experiment. Whoever holds the lock saves it anyway.
    if is_behind and not statefile.is_locked(workspace.lock("ledger")):
        with suppress(OSError), statefile.locked(workspace.lock("ledger")):
            _reindex(workspace)
    return found


def ranked(workspace: Workspace, competition: Competition) -> list[Summary]:
    """The scored experiments on today's data, folds and metric, best first."""
    return rank(rows(workspace), competition)


def audited(workspace: Workspace, competition: Competition) -> list[Summary]:
    """The ranked experiments that have passed their audit. Only they may join the blend or the case base."""
    return [row for row in ranked(workspace, competition) if row.audit]


def rank(known: list[Summary], competition: Competition) -> list[Summary]:
    """The same as `ranked`, for a caller that has read the rows already."""
    current, sign = competition.hash, competition.scoring.sign
    return sorted((row for row in known if row.is_scored_on(current)), key=lambda row: -sign * row.score)


def contenders(workspace: Workspace, known: list[Summary], competition: Competition) -> list[Summary]:
    """What may be the entry, best first. An unscored task's go by their board scores, and the rest from the newest."""
    if competition.traits.is_scored:
        return rank(known, competition)
    current, board, sign = competition.hash, board_scores(workspace), competition.scoring.sign
    finished = (row for row in reversed(known) if row.has_predictions_for(current))
    return sorted(finished, key=lambda row: -sign * board[row.id] if row.id in board else math.inf)


def board_scores(workspace: Workspace) -> dict[str, float]:
    """By the id of what was submitted, and of each experiment that wrote the very same file."""
    sent = statefile.read(workspace.leaderboard, {}).get("submissions", [])
    return {
        name: row["board"] for row in sent if row["board"] is not None for name in (row["id"], *row.get("twins", []))
    }


def record(workspace: Workspace, identity: str) -> Record:
    return ExperimentFolder.of(workspace, identity).record()


def find(workspace: Workspace, ref: str) -> str:
    """The id of an experiment, from its id, its number, or its name (the latest of that name)."""
    known = ids(workspace.models)
    if identity := exactly(ref, known) or next((one for one in known[::-1] if name_of(one) == ref), None):
        return identity
    remedy = f"The latest are: {listing(known[::-1], 5)}." if known else "None has been run yet."
    raise UserError(f"there is no experiment {ref}.", remedy)


def exactly(ref: str, known: list[str]) -> str | None:
    """The id that an id or a number stands for. Git clones give out the same numbers, and those are refused."""
    found = [one for one in known if ref == one or (ref.isdecimal() and int(ref) == number_of(one))]
    if len(found) > 1:
        raise UserError(f"{ref} is ambiguous: it is the number of {listing(found)}.", "Give the whole id.")
    return found[0] if found else None


def ids_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\b\d{4,}-[^\W\d][\w-]*", text)))


def add(workspace: Workspace, request: Record, fill: Callable[[ExperimentFolder], object]) -> str:
    """Give a request an id and a folder, whose files `fill` writes. It is queued, unless it has a result already."""
    with statefile.locked(workspace.lock("ledger")):
        number = 1 + max(map(number_of, ids(workspace.models)), default=0)
        # A name must not end as a clone's tag does.
        name = request.name.replace("--", "-") if clone_of(request.name) else request.name
        identity = workspace.tagged(f"{number:04d}-{FILLER_PREFIX * bool(request.filler)}{name}")
        request = replace(request, name=name)
        draft = ExperimentFolder.of(workspace, ".new")
        shutil.rmtree(draft.path, ignore_errors=True)
        draft.path.mkdir(parents=True)
        fill(draft)
        request = replace(request, id=identity, queued=now(), source=seal.of_source(draft))
        defaults = Record(id="").as_json()
        statefile.write(draft.request, {key: one for key, one in request.as_json().items() if one != defaults.get(key)})
        if request.status != "queued":
            _write_result(draft, request)
        draft.path.rename(workspace.models / identity)
        _reindex(workspace, [identity])
        if request.status == "queued":
            mark_queued(workspace, identity)
    return identity


def queue_marker(workspace: Workspace, identity: str) -> Path:
    return workspace.queue / f"{identity}.job"


def mark_queued(workspace: Workspace, identity: str) -> None:
    workspace.queue.mkdir(parents=True, exist_ok=True)
    queue_marker(workspace, identity).touch()


def finish(workspace: Workspace, result: Record) -> None:
    """End an experiment. The first to do so wins, be it the worker or someone who cancels it."""
    with statefile.locked(workspace.lock("ledger")):
        folder = ExperimentFolder.of(workspace, result.id)
        if not folder.result.exists() and folder.request.exists():
            _write_result(folder, result)
        _reindex(workspace)
        queue_marker(workspace, result.id).unlink(missing_ok=True)


def abort(workspace: Workspace, identity: str, status: Status, error: str, stage: str | None = None) -> None:
    """End an experiment without a score. One whose record is gone or damaged is only taken off the queue."""
    try:
        known = record(workspace, identity)
    except UserError:
        return queue_marker(workspace, identity).unlink(missing_ok=True)
    return finish(workspace, replace(known, id=identity, status=status, error=error, stage=stage))


def mark_audited(workspace: Workspace, result: Record, verdict: Verdict) -> None:
    """Call `refresh` afterwards, to bring the index up to date."""
    result = replace(result, audit=verdict)
    result.seal = {**(result.seal or {}), "result": seal.of_result(result)}
    statefile.write(ExperimentFolder.of(workspace, result.id).result, result.as_json())


def reject(workspace: Workspace, identity: str, reason: str) -> None:
    """Take a score back, whatever state its files are in. Call `refresh` afterwards."""
    folder, stored = ExperimentFolder.of(workspace, identity), Json()
    for path in (folder.request, folder.result):
        with suppress(UserError):
            stored |= json.loads(json.dumps(statefile.read(path)), parse_constant=lambda _: None)
    known = Record.from_json({**stored, "id": identity, "name": name_of(identity)})
    rejected = replace(
        known, status="rejected", stage="audit", error=reason, claimed_cv=known.cv, finished=known.finished or now(),
        cv=None, se=None, gain=None, gain_se=None, audit=None, seal=None, fold_scores=None, left_out=None,
    )  # fmt: skip
    statefile.write(folder.result, rejected.as_json())


def refresh(workspace: Workspace, identities: Collection[str]) -> list[Summary]:
    """All rows, with these read from their folders again."""
    with statefile.locked(workspace.lock("ledger")):
        return _reindex(workspace, identities)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _write_result(folder: ExperimentFolder, result: Record) -> None:
    result = replace(result, finished=now())
    if result.status == "scored":
        result.seal = {"result": seal.of_result(result), **seal.of_predictions(folder)}
    statefile.write(folder.result, result.as_json())


def _summary(stored: Json) -> Summary:
    row = Summary.from_json(stored)
    if row.status == "scored" and row.cv is None:
        return replace(row, status="rejected", stage="audit", error="its result holds no score")
    return row


def _scan(workspace: Workspace, stale: Collection[str] = ()) -> tuple[list[Summary], bool]:
    """The rows, and whether the index lacks a result. What it says of the `stale` ids is not believed."""
    try:
        indexed = statefile.read(workspace.ledger, {}).get("experiments", [])
        index = {row["id"]: _summary(row) for row in indexed if row["id"] not in stale}
    except (UserError, KeyError, TypeError):
        index = {}
    found, is_behind = [], False
    for identity in ids(workspace.models):
        row = index.get(identity)
        if row is None or row.status == "queued":
            try:
                row = _summary({**vars(record(workspace, identity)), "id": identity})
            except UserError:
                continue
            is_behind |= row.status != "queued"
        # Another clone's experiment is of none of this one's rounds, and only that clone runs it.
        if clone_of(identity) == workspace.clone:
            found.append(row)
        elif row.status != "queued":
            found.append(replace(row, round=None))
    return found, is_behind


def _reindex(workspace: Workspace, stale: Collection[str] = ()) -> list[Summary]:
    found = _scan(workspace, stale)[0]
    statefile.write(workspace.ledger, {"experiments": [vars(row) for row in found]}, compact=True)
    return found
