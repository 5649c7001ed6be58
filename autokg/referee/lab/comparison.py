"""A paired comparison of two experiments, or of one with the entry."""

from contextlib import suppress

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments.record import Score
from autokg.referee.blending.blend import Blender
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.lab import residuals, subjects
from autokg.referee.lab.residuals import Residuals
from autokg.referee.lab.slices import Slicer
from autokg.referee.lab.subjects import Subject
from autokg.referee.scorer import Scorer

_SLICES, _DEVIATIONS, _SECONDS = 3, 3.5, 8
# The weights with which opaque predictions are tried in a mix.
_WEIGHTS = (0.25, 0.5, 0.75)


def compare(workspace: Workspace, scorer: Scorer, first: str, second: str | None) -> Json:
    ours, theirs = (subjects.find(workspace, scorer, ref) for ref in (first, second))
    folds = zip(ours.score["fold_scores"], theirs.score["fold_scores"], strict=False)
    found = {
        "first": ours.as_json(), "second": theirs.as_json(), "metric": scorer.competition.metric,
        **subjects.gain(scorer, ours.score, theirs.score),
        "gain_by_fold": [None if a is None or b is None else scorer.metric.sign * (a - b) + 0.0 for a, b in folds],
        **_likeness(scorer, ours, theirs), "wins": [], "loses": [], "mix": None, "in_entry": [],
    }  # fmt: skip
    if not scorer.competition.traits.is_validated:
        return found
    with suppress(UserError):
        found |= _slices(scorer, ours.oof, theirs.oof)
    best = theirs if theirs.weights is not None else subjects.find(workspace, scorer, None)
    if ours.weights is None and theirs.weights is None:
        leader = max(ours, theirs, key=lambda one: scorer.metric.sign * (one.score["cv"] or 0))
        weight, score = _mix(scorer, theirs.oof, ours.oof)
        found["mix"] = {"weight": weight, "cv": score["cv"], "over": leader.id}
        found["mix"] |= subjects.gain(scorer, score, leader.score)
    if best.weights is not None:
        found["in_entry"] = [_in_entry(scorer, one, best) for one in (ours, theirs) if one.id != best.id]
    return found


def added_to(scorer: Scorer, base: ndarray, oof: ndarray) -> Json:
    """The weight that these predictions would get beside the base's, and what the mix gains under nested CV."""
    weight, score = _mix(scorer, base, oof)
    return {"weight": weight, **subjects.gain(scorer, score, scorer.score(base))}


def _in_entry(scorer: Scorer, subject: Subject, best: Subject) -> Json:
    assert best.weights is not None
    return {"id": subject.id, "weight_now": best.weights.get(subject.id, 0)} | added_to(scorer, best.oof, subject.oof)


def _mix(scorer: Scorer, base: ndarray, other: ndarray) -> tuple[float, Score]:
    form = scorer.form
    if isinstance(scorer, ItemScorer) and not form.is_numeric:
        mixes, knobs = (
            [base, *(form.average([base, other], [1 - one, one]) for one in _WEIGHTS)],
            scorer.rule(base).knobs,
        )
        rivals = np.array([scorer.block_scores(one, knobs) for one in mixes])
        at = scorer.best_of(rivals)
        return (0, *_WEIGHTS)[at], scorer.of_choice(mixes[at], knobs, rivals) if at else scorer.score(base)
    blender, members = Blender(scorer), {"base": base, "other": other}
    weights = blender.fit(members.__getitem__, [list(members)] * len(blender.splits))
    weight = weights[0].get("other", 0.0)
    if len(weights) == 1 or not weight:
        return weight, scorer.score(form.average([base, other], [1 - weight, weight]) if weight else base)
    return weight, scorer.score(blender.held_out(members.__getitem__, weights))


def _likeness(scorer: Scorer, ours: Subject, theirs: Subject) -> Json:
    form = scorer.form
    if not form.is_numeric:
        return {"share_identical": np.mean([*map(form.is_close, ours.oof[0], theirs.oof[0])])}
    pair = [Residuals.of(scorer, one.oof, all_outputs=True) for one in (ours, theirs)]
    errors = [form.to_linear(one.actual) - form.to_linear(one.predicted) for one in pair]
    return {
        "correlation": _correlation(*(form.to_linear(one.predicted) for one in pair)),
        "correlation_on_test": _correlation(form.to_linear(ours.test), form.to_linear(theirs.test)),
        "correlation_of_errors": _correlation(*errors),
    }


def _correlation(first: ndarray, second: ndarray) -> float:
    """Pearson's, as a mean over the columns in which both vary."""
    first, second = (one - one.mean(axis=0) for one in (first, second))
    varies = (np.ptp(first, axis=0) > 0) & (np.ptp(second, axis=0) > 0)
    each = (first * second).sum(axis=0) / np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
    return float(each[varies].mean()) if varies.any() else np.nan


def _slices(scorer: Scorer, ours: ndarray, theirs: ndarray) -> Json:
    """Where the first wins, and where it loses."""
    places, (first, second) = residuals.losses(scorer, [ours, theirs], _SECONDS)
    slicer, found = Slicer(scorer, places), Json()
    for name, lead in (("wins", second - first), ("loses", first - second)):
        found[name] = [
            {
                "column": one.column, "condition": one.condition, "share_of_rows": len(one.rows) / len(slicer.sample),
                "loss_ratio": first[one.rows].mean() / second[one.rows].mean(),
            }
            for one in slicer.find(lead[:, None], _DEVIATIONS, _SLICES)
        ]  # fmt: skip
    return found
