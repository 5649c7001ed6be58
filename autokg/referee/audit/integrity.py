"""The quick part of an audit: an experiment's files are as the referee wrote them, and its score follows from them."""

import math

from autokg.base.config import ROLES
from autokg.base.errors import UserError
from autokg.base.text import figure
from autokg.base.workspace import Workspace
from autokg.experiments import seal
from autokg.experiments.folder import RESULT, ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer

_AGAIN = "Only the referee writes in models/. Change the file in src/, and run that"


def intact(workspace: Workspace, identity: str) -> Record:
    """The experiment's result, if nothing in its folder has been changed."""
    folder = ExperimentFolder.of(workspace, identity)
    try:
        record = folder.record()
    except UserError:
        raise Rejected(f"its {RESULT} has been damaged. {_AGAIN}") from None
    if record.status != "scored":
        return record
    sealed = record.seal
    if sealed is None or record.id != identity:
        raise Rejected(f"its {RESULT} was not written by the referee for this experiment. {_AGAIN}")
    if sealed.get("result") != seal.of_result(record):
        raise Rejected(f"its {RESULT} was edited after the referee wrote it. {_AGAIN}")
    for name, found in seal.of_predictions(folder).items():
        # Cleanup may remove the predictions of an audited experiment.
        if found != sealed.get(name) and (found or not record.audit):
            what = "edited" if found else "removed"
            raise Rejected(f"its predictions in {name} were {what} after they were scored. {_AGAIN}")
    if not seal.source_is_intact(folder, record):
        raise Rejected(f"its frozen source was edited after it was queued. {_AGAIN}")
    return record


def check_task(workspace: Workspace, record: Record) -> None:
    """Checks that an agent's result with an outdated task hash has a hash that a command once set."""
    if record.author in ROLES and not record.audit and workspace.tasks.is_dir():
        if not (workspace.tasks / f"{record.hash}.json").exists():
            raise Rejected(
                "it was scored on folds or a metric that had been edited into competition.json. "
                "Ask for a change with `autokg validation set` or `autokg task --metric`, and run it again"
            )


def rescore(workspace: Workspace, scorer: Scorer, record: Record) -> None:
    """Checks that the stored out-of-fold predictions give the recorded score."""
    try:
        oof = ExperimentFolder.of(workspace, record.id).oof()
    except UserError:
        raise Rejected(f"its predictions cannot be read. {_AGAIN}") from None
    if oof.shape != scorer.oof_shape:
        raise Rejected(f"its predictions do not fit today's folds. {_AGAIN}")
    found = scorer.score(oof)["cv"]
    if found is None or not math.isclose(found, record.score, rel_tol=1e-6, abs_tol=1e-9):
        raise Rejected(f"its predictions score {figure(found)}, and its result says {figure(record.cv)}. {_AGAIN}")
