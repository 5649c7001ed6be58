"""A candidate for the entry, and what the user's controls make of one: a pin, and a post-processing step."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.experiments import controls
from autokg.experiments.record import Summary
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing, postprocessing

# An export carries the state in its code, of which Kaggle takes 1 MB.
_LARGEST_STATE = 400_000


@dataclass
class Candidate:
    record: Json
    # Out-of-fold and test predictions. None for an earlier entry, whose file is already written.
    predictions: tuple[ndarray, ndarray] | None = None


def scored(scorer: Scorer, oof: ndarray, optimism: float = 0) -> Json:
    """`optimism` is taken off the score: what these predictions gain from a choice that saw their own rows."""
    score: Json = {**scorer.score(oof)}
    if optimism and score["cv"] is not None:
        score["cv"] -= optimism
        score["left_out"] = [None if one is None else one - optimism for one in score["left_out"]]
    if not scorer.form.is_numeric:
        return score
    losses = scorer.loss.row_losses(oof)
    smooth = {"loss": float(losses.mean()), "loss_left_out": scorer.leave_blocks_out(lambda rows: losses[rows].mean())}
    return {**score, **smooth}


def pinned(workspace: Workspace, scorer: Scorer, stored: OofCache, pin: Json, rows: list[Summary]) -> Candidate:
    """The pinned mix of `rows`. After a change of the task, its members' reruns stand in for them."""
    is_same_task, usable = pin.get("hash") == scorer.competition.hash, {row.id for row in rows}
    if pin.get("stack") and not is_same_task:
        raise UserError(f"the stack {pin['id']} was fitted to other data, folds or metric.")
    weights: dict[str, float] = {}
    for name, weight in pin["weights"].items():
        runs = [name] if name in usable or is_same_task else controls.runs_of(workspace, name, rows)
        if not runs or runs[0] not in usable:
            raise UserError(f"{name} is excluded, or has no audited result on today's data, folds and metric.")
        weights[runs[0]] = weights.get(runs[0], 0) + weight
    if lost := [name for name in weights if not stored.has(name)]:
        raise UserError(f"the predictions of {listing(lost)} have been removed or damaged.")
    made = {name: pin[name] for name in mixing.RECIPE if pin.get(name) and is_same_task} | {"weights": weights}
    oof, test = (
        mixing.combine(scorer.form, made, {name: read(name) for name in weights}) for read in (stored.oof, stored.test)
    )
    score = scored(scorer, oof)
    if scorer.competition.traits.is_scored and score["cv"] is None:
        raise UserError(f"{scorer.metric} is undefined for that mix, or it is infeasible.")
    if is_fitted := is_same_task and pin.get("cv") is not None:
        # The pinned entry's own CV was nested, and this one is not.
        score = scored(scorer, oof, score["cv"] - pin["cv"])
    name = pin["id"] if is_fitted else next(iter(weights)) if len(weights) == 1 else "pinned"
    return Candidate({"id": name, **made, **score, "by_hand": not is_fitted}, (oof, test))


def postprocessed(scorer: Scorer, step: Json | None, candidate: Candidate) -> Candidate:
    """The candidate after the step, under nested CV: each part is processed by a fit to the other parts."""
    if not step or not candidate.predictions or not candidate.record["weights"]:
        return candidate
    (oof, test), data, form = candidate.predictions, scorer.data, scorer.form
    is_validated = scorer.competition.traits.is_validated
    train = data.train.iloc[scorer.folds.validated] if is_validated else data.test
    inputs = train[list(data.test.columns)]
    if postprocessing.needs_fit(step):
        if not is_validated or not scorer.blocks.any():
            raise UserError(f"{step['name']} has a `fit`, and this task holds out no labels to score one on.")
        held_out = np.empty(oof.shape, float if form.is_numeric else object)
        for repeat, into in zip(oof, held_out, strict=True):
            for part in scorer.parts():
                own = postprocessing.fitted(form, step, repeat[~part], train[~part])
                into[part] = postprocessing.applied(form, own, repeat[part], inputs[part])
        step = postprocessing.fitted(form, step, oof[0], train)
        if len(step["state"]) > _LARGEST_STATE:
            cause = f"what `fit` of {step['name']} returns takes over {_LARGEST_STATE // 1000} kB."
            raise UserError(cause, "Return only fitted values, or make a large model an experiment on task.oof.")
    else:
        held_out = np.stack([postprocessing.applied(form, step, repeat, inputs) for repeat in oof])
    plain = scorer.score(oof)["cv"]
    score = scored(scorer, held_out, 0 if plain is None else plain - candidate.record["cv"])
    if scorer.competition.traits.is_scored and score["cv"] is None:
        raise UserError(f"{scorer.metric} is undefined for what {step['name']} returns, or that is infeasible.")
    record = {**candidate.record, **score, "postprocess": {**step, "cv_without": candidate.record["cv"]}}
    return Candidate(record, (held_out, postprocessing.applied(form, step, test, data.test)))
