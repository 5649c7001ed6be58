"""Finds the experiment that `task.oof` is asked for, and checks that it may be built on."""

import re
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.contest.external import added_tables
from autokg.experiments import seal

_ID = re.compile(r"(\d{4,})-(.*)")


def find(folder: Path, task_hash: str, spoken: str) -> str:
    """The id, for the experiment in `folder`. A name means the latest scored experiment of that name."""
    models, own = folder.parent, _ID.fullmatch(folder.name)
    known = sorted(
        (int(found[1]), found[2], found[0]) for path in models.iterdir() if (found := _ID.fullmatch(path.name))
    )
    before = [one for one in known if not own or one[0] < int(own[1])]
    # Later ones only stand in for earlier ones, as their reruns do after a change of the folds.
    others = [*before[::-1], *(one for one in known[len(before) :] if one[2] != folder.name)]
    exact = [one for one in others if spoken == one[2] or (spoken.isdecimal() and int(spoken) == one[0])]
    meant = [_record(models / one[2]) for one in exact or [one for one in others if one[1] == spoken]]
    meant = [record for record in meant if not record.get("smoke")] or meant
    if not meant:
        latest = listing([one[2] for one in others], 5) or "none"
        raise UserError(f"task.oof: there is no other experiment {spoken}.", f"The latest are: {latest}.")
    if exact and meant[0]["status"] == "scored" and meant[0].get("hash") != task_hash:
        namesakes = (_record(models / one[2]) for one in others if one[1] == exact[0][1])
        meant += [record for record in namesakes if _is_rerun(record, meant[0])]
    for record in meant:
        if record["status"] == "queued":
            raise UserError(
                f"task.oof: {record['id']} has no score yet.",
                f"Run this again after `autokg experiment wait {record['id']}`.",
            )
        if record["status"] == "scored" and record.get("hash") == task_hash:
            return _intact(models, record)
    raise _refusal(meant[0])


def _record(folder: Path) -> Json:
    for name, status in (("result.json", {}), ("request.json", {"status": "queued"})):
        with suppress(UserError):
            return {**statefile.read(folder / name), **status, "id": folder.name}
    return {"id": folder.name, "status": "damaged"}


def _is_rerun(record: Json, original: Json) -> bool:
    same = all(record.get(name) == original.get(name) for name in ("source", added_tables.FIELD))
    return same and bool(record.get("source")) and not record.get("imported") and not record.get("smoke")


def _intact(models: Path, record: Json) -> str:
    identity = record["id"]
    for name in seal.PREDICTIONS:
        found = seal.of_file(models / identity / name)
        if found is None or found != (record.get("seal") or {}).get(name, found):
            how = "changed since it was scored" if found else "been removed"
            raise UserError(f"task.oof: the predictions of {identity} have {how}.", _score_again(identity))
    return identity


def _refusal(record: Json) -> UserError:
    identity, status = record["id"], record["status"]
    if status != "scored":
        return UserError(f"task.oof: {identity} has ended as {status}, and cannot be built on.", "Leave it out.")
    if record.get("smoke"):
        return UserError(f"task.oof: {identity} was a smoke run, on a sample of the rows.", _score_again(identity))
    return UserError(f"task.oof: {identity} was scored on other data, folds or metric.", _score_again(identity))


def _score_again(identity: str) -> str:
    return f"Score it again, and name the new one: autokg experiment run models/{identity}/{seal.SOURCE}"
