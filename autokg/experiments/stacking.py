"""Finds the base experiment that `task.oof` asks for, and checks that it may be stacked on."""

import math
from contextlib import suppress

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import controls, ledger, probes, seal
from autokg.experiments.folder import ExperimentFolder, ids
from autokg.experiments.record import Record, name_of, number_of
from autokg.runtime.task import BEST, NothingYet


def find(asker: ExperimentFolder, task_hash: str, ref: str) -> str:
    """The id for an id, a number or a name. A name means the latest scored experiment of that name."""
    models, own = asker.path.parent, math.inf if probes.is_probe(asker.id) else number_of(asker.id)
    if ref == BEST:
        workspace = Workspace(models.parent)
        rows = ledger.contenders(workspace, ledger.rows(workspace), Competition.load(workspace))
        if not (rows := controls.allowed(workspace, rows)):
            raise NothingYet
        ref = rows[0].id
    known = ids(models)
    # Later experiments only stand in for earlier ones, as their reruns do after a change of the folds.
    others = [*(one for one in known[::-1] if number_of(one) < own), *(one for one in known if number_of(one) >= own)]
    others = [one for one in others if one != asker.id]

    def read(identities: list[str]) -> list[Record]:
        return [_record(ExperimentFolder(models / one)) for one in identities]

    def named(name: str) -> list[str]:
        return [one for one in others if name_of(one) == name]

    exact = ledger.exactly(ref, others)
    meant = read([exact] if exact else named(ref))
    meant = [record for record in meant if not record.smoke] or meant
    if not meant:
        latest = listing(others, 5) or "none"
        raise UserError(f"task.oof: there is no other experiment {ref}.", f"The latest are: {latest}.")
    if exact and meant[0].status == "scored" and meant[0].hash != task_hash:
        meant += [record for record in read(named(name_of(exact))) if _is_rerun(record, meant[0])]
    for record in meant:
        if record.status == "queued":
            remedy = f"Run this again after `autokg experiment wait {record.id}`."
            raise UserError(f"task.oof: {record.id} has no score yet.", remedy)
        if record.has_predictions_for(task_hash):
            return _intact(ExperimentFolder(models / record.id), record)
    raise _refusal(ExperimentFolder(models / meant[0].id), meant[0])


def _record(folder: ExperimentFolder) -> Record:
    record = Record(id=folder.id, status="failed")
    with suppress(UserError):
        record = folder.record()
    record.id = folder.id
    return record


def _is_rerun(record: Record, original: Record) -> bool:
    is_same = (record.source, record.added_tables) == (original.source, original.added_tables)
    return is_same and bool(record.source) and not record.imported and not record.smoke


def _intact(folder: ExperimentFolder, record: Record) -> str:
    for name, found in seal.of_predictions(folder).items():
        if found is None or found != (record.seal or {}).get(name, found):
            how = "changed since it was scored" if found else "been removed"
            raise UserError(f"task.oof: the predictions of {record.id} have {how}.", _score_again(folder))
    return record.id


def _refusal(folder: ExperimentFolder, record: Record) -> UserError:
    if record.status != "scored":
        cause = f"task.oof: {record.id} has ended as {record.status}, and cannot be built on."
        return UserError(cause, "Leave it out.")
    why = "was a smoke run, on a sample of the rows" if record.smoke else "was scored on other data, folds or metric"
    return UserError(f"task.oof: {record.id} {why}.", _score_again(folder))


def _score_again(folder: ExperimentFolder) -> str:
    return f"Score it again, and name the new one: {folder.rerun_command}"
