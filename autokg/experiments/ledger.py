"""Every experiment, queued or finished.

The truth is in models/<id>/: request.json when it is queued, and result.json, written last, when it has ended.
.autokg/ledger.json is only an index of those, and is mended whenever it is read.
"""

import json
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import seal

SOURCE = seal.SOURCE

_ID = re.compile(r"(\d{4,})-(.*)")
_FIELDS = ("id", "name", "status", "round", "parent", "hypothesis", "cv", "se", "gain", "gain_se", "seconds",
           "core_seconds", "hash", "stage", "error", "finished", "audit", "smoke", "stacked_on")  # fmt: skip


def rows(workspace: Workspace) -> list[Json]:
    """One row for each experiment, oldest first."""
    found, is_behind = _scan(workspace)
    # Saving the index spares the next reader a file for each experiment. Whoever holds the lock saves it anyway.
    if is_behind and not statefile.is_locked(workspace.lock("ledger")):
        with suppress(OSError), statefile.locked(workspace.lock("ledger")):
            _reindex(workspace)
    return found


def ranked(workspace: Workspace, competition: Competition) -> list[Json]:
    """The scored experiments on today's data, folds and metric, best first."""
    return rank(rows(workspace), competition)


def cleared(workspace: Workspace, competition: Competition) -> list[Json]:
    """The ranked experiments that have passed their audit. Only they may join the blend or the case base."""
    return [row for row in ranked(workspace, competition) if row.get("audit")]


def rank(known: list[Json], competition: Competition) -> list[Json]:
    """The same as `ranked`, for a caller that has read the rows already."""
    current, sign = competition.hash, competition.scoring.sign
    scored = (row for row in known if row["status"] == "scored" and row["hash"] == current)
    return sorted(scored, key=lambda row: -sign * row["cv"])


def record(workspace: Workspace, identity: str) -> Json:
    """All that is known of one experiment."""
    folder = workspace.models / identity
    if (folder / "result.json").exists():
        return statefile.read(folder / "result.json")
    return {**dict.fromkeys(_FIELDS), **statefile.read(folder / "request.json"), "status": "queued"}


def find(workspace: Workspace, spoken: str) -> str:
    """The id of an experiment, from its id, its number, or its name (the latest of that name)."""
    known = _ids(workspace)
    for identity in reversed(known):
        number, _, name = identity.partition("-")
        if spoken in (identity, name) or (spoken.isdecimal() and int(spoken) == int(number)):
            return identity
    remedy = f"The latest are: {listing(known[::-1], 5)}." if known else "None has been run yet."
    raise UserError(f"there is no experiment {spoken}.", remedy)


def ids_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\b\d{4,}-[^\W\d][\w-]*", text)))


def enqueue(
    workspace: Workspace, name: str, source: bytes, request: Json, files: dict[str, bytes] | None = None
) -> str:
    """Freeze the source, and any `files` for its folder, under a new id, and queue it.

    A request that has a `result` is not queued, but ends with that at once.
    """
    with statefile.locked(workspace.lock("ledger")):
        number = 1 + max((int(identity.partition("-")[0]) for identity in _ids(workspace)), default=0)
        identity = f"{number:04d}-{name}"
        draft = workspace.models / ".new"
        shutil.rmtree(draft, ignore_errors=True)
        for place, content in {SOURCE: source, **(files or {})}.items():
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            (draft / place).write_bytes(content)
        asked = {"id": identity, "name": name, "queued": now(), **request, "source": seal.of_source(draft)}
        result = asked.pop("result", None)
        statefile.write(draft / "request.json", asked)
        if result:
            _write_result(draft, {**dict.fromkeys(_FIELDS), **asked, **result})
        draft.rename(workspace.models / identity)
        _reindex(workspace, [identity])
        if not result:
            mark_queued(workspace, identity)
    return identity


def mark_queued(workspace: Workspace, identity: str) -> None:
    workspace.queue.mkdir(parents=True, exist_ok=True)
    (workspace.queue / f"{identity}.job").touch()


def finish(workspace: Workspace, identity: str, result: Json) -> None:
    """End an experiment. The first to do so wins, be it the worker or someone who cancels it."""
    with statefile.locked(workspace.lock("ledger")):
        path = workspace.models / identity / "result.json"
        if not path.exists() and path.with_name("request.json").exists():
            _write_result(path.parent, {**record(workspace, identity), **result})
        _reindex(workspace)
        (workspace.queue / f"{identity}.job").unlink(missing_ok=True)


def clear(workspace: Workspace, record: Json) -> None:
    """Keep a result with the `audit` that it has passed. `renew` then brings the index up to date."""
    sealed = {**record["seal"], "result": seal.of_result(record)}
    statefile.write(workspace.models / record["id"] / "result.json", {**record, "seal": sealed})


def reject(workspace: Workspace, identity: str, reason: str) -> None:
    """Take a score back. `renew` then brings the index up to date."""
    folder, known = workspace.models / identity, dict.fromkeys(_FIELDS)
    for name in ("request.json", "result.json"):
        with suppress(UserError):
            known |= _finite(statefile.read(folder / name))
    voided = dict.fromkeys(("cv", "se", "gain", "gain_se", "audit", "seal", "fold_scores", "left_out"))
    verdict = {"status": "rejected", "stage": "audit", "error": reason, "claimed_cv": known["cv"]}
    names = {"id": identity, "name": identity.partition("-")[2], "finished": known["finished"] or now()}
    statefile.write(folder / "result.json", known | voided | verdict | names)


def renew(workspace: Workspace, identities: Collection[str]) -> list[Json]:
    """All rows, with these read from their folders again."""
    with statefile.locked(workspace.lock("ledger")):
        return _reindex(workspace, identities)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _write_result(folder: Path, result: Json) -> None:
    result = {**result, "finished": now()}
    statefile.write(folder / "result.json", seal.sealed(folder, result) if result["status"] == "scored" else result)


def _ids(workspace: Workspace) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(filter(_ID.fullmatch, os.listdir(workspace.models)), key=lambda name: int(name.partition("-")[0]))
    return []


def _row(full: Json) -> Json:
    """A result that has been tampered with must not break its readers before the audit has seen it."""
    row = _finite({name: full.get(name) for name in _FIELDS})
    if row["status"] == "scored" and not isinstance(row["cv"], int | float):
        row |= {"status": "rejected", "stage": "audit", "cv": None, "error": "its result.json holds no score"}
    return row


def _finite(content: Json) -> Json:
    return json.loads(json.dumps(content), parse_constant=lambda _: None)


def _scan(workspace: Workspace, renewed: Collection[str] = ()) -> tuple[list[Json], bool]:
    """The rows, and whether the index lacks a result. What it says of the `renewed` ids is not believed."""
    try:
        index = {row["id"]: row for row in statefile.read(workspace.state / "ledger.json", {}).get("experiments", [])}
    except (UserError, KeyError, TypeError):
        index = {}
    for identity in renewed:
        index.pop(identity, None)
    found, is_behind = [], False
    for identity in _ids(workspace):
        row = index.get(identity)
        if row is None or row.get("status") in (None, "queued"):
            try:
                row = _row({**record(workspace, identity), "id": identity})
            except UserError:
                continue
            is_behind |= row["status"] != "queued"
        found.append(row)
    return found, is_behind


def _reindex(workspace: Workspace, renewed: Collection[str] = ()) -> list[Json]:
    found = _scan(workspace, renewed)[0]
    statefile.write(workspace.state / "ledger.json", {"experiments": found}, compact=True)
    return found
