"""The quick part of an audit: an experiment's files are as the referee wrote them, and its score follows from them."""

import math

import numpy as np

from autokg.base.config import ROLES
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.base.workspace import Workspace
from autokg.experiments import ledger, seal
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer

_AGAIN = "Only the referee writes in models/. Change the file in src/, and run that"


def intact(workspace: Workspace, identity: str) -> Json:
    """The experiment's result, if nothing in its folder has been changed."""
    folder = workspace.models / identity
    try:
        record = ledger.record(workspace, identity)
    except UserError:
        raise Rejected(f"its result.json has been damaged. {_AGAIN}") from None
    if record.get("status") != "scored":
        return record
    sealed = record.get("seal")
    if not isinstance(sealed, dict) or record.get("id") != identity:
        raise Rejected(f"its result.json was not written by the referee for this experiment. {_AGAIN}")
    if sealed.get("result") != seal.of_result(record):
        raise Rejected(f"its result.json was edited after the referee wrote it. {_AGAIN}")
    for name in seal.PREDICTIONS:
        found = seal.of_file(folder / name)
        # Once it has passed, cleaning may remove them.
        if found != sealed.get(name) and (found or not record.get("audit")):
            what = "edited" if found else "removed"
            raise Rejected(f"its predictions in {name} were {what} after they were scored. {_AGAIN}")
    if not seal.source_is_intact(folder, record):
        raise Rejected(f"its frozen source was edited after it was queued. {_AGAIN}")
    return record


def check_task(workspace: Workspace, record: Json) -> None:
    """For a result that is not of today's task: whether that task was ever the real one."""
    if record.get("author") in ROLES and not record.get("audit") and workspace.tasks.is_dir():
        if not (workspace.tasks / f"{record['hash']}.json").exists():
            raise Rejected(
                "it was scored on folds or a metric that had been edited into competition.json. "
                "Ask for a change with `autokg validation set` or `autokg task --metric`, and run it again"
            )


def recompute(workspace: Workspace, scorer: Scorer, record: Json) -> np.ndarray:
    """Its out-of-fold predictions, if they give the score that is recorded."""
    try:
        oof = np.load(workspace.models / record["id"] / "oof.npy")
    except (OSError, ValueError, EOFError):
        raise Rejected(f"its predictions cannot be read. {_AGAIN}") from None
    if oof.shape != (len(scorer.folds.assignment), len(scorer.truth), scorer.competition.width):
        raise Rejected(f"its predictions do not fit today's folds. {_AGAIN}")
    found = scorer.score(oof)["cv"]
    if found is None or not math.isclose(found, record["cv"], rel_tol=1e-6, abs_tol=1e-9):
        raise Rejected(f"its predictions score {figure(found)}, and its result says {figure(record['cv'])}. {_AGAIN}")
    return oof
