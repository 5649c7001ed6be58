"""What is analysed: the entry or one experiment, with its predictions."""

from dataclasses import dataclass

from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import ledger, noise
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Score
from autokg.referee import entry
from autokg.referee.blending.candidates import Candidate, postprocessed
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing


@dataclass
class Subject:
    id: str
    oof: ndarray
    test: ndarray
    score: Score
    # For the entry, its members.
    weights: dict[str, float] | None = None

    def as_json(self) -> Json:
        return {"id": self.id, "is_entry": self.weights is not None, "cv": self.score["cv"], "se": self.score["se"]}


def find(workspace: Workspace, scorer: Scorer, ref: str | None) -> Subject:
    """With no `ref`, the entry. Until there is one with members, the best experiment, or else the constant."""
    if ref not in (None, "entry"):
        return _experiment(workspace, scorer, ledger.find(workspace, str(ref)))
    best = entry.read(workspace, scorer.competition)
    if best and best["weights"]:
        members = {name: _experiment(workspace, scorer, name) for name in best["weights"]}
        oof = mixing.combine(scorer.form, best, {name: one.oof for name, one in members.items()})
        test = mixing.combine(scorer.form, best, {name: one.test for name, one in members.items()})
        made = postprocessed(scorer, best.get("postprocess"), Candidate(best, (oof, test))).predictions
        return Subject(best["id"], *made or (oof, test), _score(best), best["weights"])
    if rows := ledger.contenders(workspace, ledger.rows(workspace), scorer.competition):
        return _experiment(workspace, scorer, rows[0].id)
    return Subject("constant", scorer.baseline(), scorer.data.baseline(scorer.data.test), scorer.of_constant)


def gain(scorer: Scorer, ours: Score, theirs: Score) -> Json:
    """Signed so that higher is better, with its paired standard error."""
    if ours["cv"] is None or theirs["cv"] is None:
        return {"gain": None, "gain_se": None, "verdict": "undefined"}
    value = scorer.metric.sign * (ours["cv"] - theirs["cv"]) + 0.0
    error = noise.paired_error(ours["left_out"], theirs["left_out"])
    return {"gain": value, "gain_se": error, "verdict": noise.verdict(value, error)}


def require_held_out(scorer: Scorer, what: str) -> None:
    if not scorer.competition.traits.is_validated:
        raise UserError(
            f"this task holds out no labelled items, so there are no errors to {what}.",
            "A probe can take the entry apart, since `task.best()` gives it: see `autokg lab probe --help`.",
        )


def _experiment(workspace: Workspace, scorer: Scorer, identity: str) -> Subject:
    folder = ExperimentFolder.of(workspace, identity)
    record = folder.record()
    if record.status == "queued":
        raise UserError(f"{identity} has not ended.", f"To wait for it: autokg experiment wait {identity}")
    if record.status not in ("scored", "unscored"):
        raise UserError(f"{identity} has ended as {record.status}, and has no predictions.", "Name another.")
    if not record.has_predictions_for(scorer.competition.hash):
        why = "was a smoke run" if record.smoke else "was scored on other data, folds or metric"
        raise UserError(f"{identity} {why}.", f"To score it on today's: {folder.rerun_command}")
    oof, test = folder.predictions()
    if (oof.shape, len(test)) != (scorer.oof_shape, len(scorer.data.test)):
        raise UserError(f"the predictions of {identity} are damaged.", f"To make them again: {folder.rerun_command}")
    return Subject(identity, oof, test, _score(vars(record)))


def _score(record: Json) -> Score:
    return Score(
        cv=record["cv"], se=record["se"], fold_scores=record["fold_scores"] or [], left_out=record["left_out"] or []
    )
