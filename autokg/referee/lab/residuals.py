"""Each validated row's loss and, for numbers and classes, the direction in which its prediction errs."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.contest.forms.losses import LogLoss, PseudoHuber
from autokg.contest.user_code import CodeFailed
from autokg.referee.scorer import Scorer

_MOST_OUTPUTS = 20
_FEWEST_ITEMS, _MOST_ITEMS = 30, 5000


@dataclass
class Residuals:
    """Each array has a row for each validated row, and a column for each of `outputs`."""

    outputs: list[str]
    actual: ndarray
    predicted: ndarray
    # The predictions on the scale on which a model would correct them, and the loss's derivatives on that scale.
    margin: ndarray
    grad: ndarray
    curvature: ndarray

    @classmethod
    def of(cls, scorer: Scorer, oof: ndarray, *, all_outputs: bool = False) -> "Residuals":
        """Of many classes or targets, by default only those with the largest errors."""
        form, loss, truth = scorer.form, scorer.loss, scorer.truth
        predicted, outputs = form.mean(list(oof)), [*map(str, form.outputs)]
        if isinstance(loss, LogLoss):
            wanted = form.stacked_outputs
            actual, predicted = (one[:, -len(wanted) :] for one in (form.perfect(truth), predicted))
            likely = predicted.clip(1e-4, 1 - 1e-4)
            # Friedman's factor, since a step for one class also moves the others.
            factor = form.width / (form.width - 1) if form.has_classes and len(wanted) > 1 else 1
            margin, grad = np.log(likely / (1 - likely)), (predicted - actual) * loss.weights
            curvature, outputs = factor * likely * (1 - likely) * loss.weights, [*map(str, wanted)]
        else:
            cells = loss.reduce(predicted[None], np.arange(len(truth)))
            margin, grad, curvature, actual = cells[0], loss.with_grad(cells)[1][0], loss.curvature(cells)[0], truth
            if form.has_classes:
                classes = form.classes
                scale = np.arange(form.width) if isinstance(classes[0], str) else np.array(classes, float)
                outputs, actual, predicted = scorer.competition.targets, scale[truth, None], predicted @ scale[:, None]
        kept = np.sort(np.argsort(-(grad**2).sum(axis=0))[: None if all_outputs else _MOST_OUTPUTS])
        count = loss.target.shape[1]
        arrays = (actual, predicted, margin, grad / count, curvature / count)
        return cls([outputs[at] for at in kept], *(one[:, kept] for one in arrays))


def loss_name(scorer: Scorer) -> str:
    if not scorer.form.is_numeric:
        return "distance from the perfect score"
    if isinstance(scorer.loss, LogLoss):
        return "log loss"
    name = "absolute error" if isinstance(scorer.loss, PseudoHuber) else "squared error"
    return f"relative {name}" if scorer.metric.relative else f"{name} of logs" if scorer.metric.log_space else name


def losses(
    scorer: Scorer, oofs: list[ndarray], seconds: float, among: ndarray | None = None
) -> tuple[ndarray, ndarray]:
    """Sorted places among the validated rows, or `among` some, and a row of their losses for each of `oofs`.

    Only the task file can score opaque predictions, so a random sample of items is scored one by one for `seconds`.
    """
    places = np.arange(len(scorer.truth)) if among is None else np.sort(among)
    if scorer.form.is_numeric:
        return places, np.array([scorer.loss.row_losses(oof)[places] for oof in oofs])
    items, numbers = scorer.data.items, scorer.data.numbers(scorer.data.train)[scorer.folds.validated]
    knobs = [scorer.rule(oof).knobs for oof in oofs]
    # By CPU time, so that a busy machine scores as many items, up to a point.
    ends, cutoff = time.process_time() + seconds, time.monotonic() + 4 * seconds
    found, tried = dict[int, list[float]](), 0
    for tried, at in enumerate(np.random.RandomState(0).permutation(places)[:_MOST_ITEMS], 1):
        with suppress(CodeFailed):
            one = numbers[[at]]
            best = items.score(one, items.perfect(one))
            gaps = [best - items.score(one, oof[0, [at]], own) for oof, own in zip(oofs, knobs, strict=True)]
            if all(map(math.isfinite, gaps)):
                found[at] = [scorer.metric.sign * gap + 0.0 for gap in gaps]
        if tried >= _FEWEST_ITEMS and (time.process_time() > ends or time.monotonic() > cutoff):
            break
    if 4 * len(found) < tried:
        raise UserError(
            "the task file's `score` is undefined for most single items, so they have no loss of their own.",
            "`autokg lab compare` still works, and so does a probe that reads `task.oof`.",
        )
    return np.array(sorted(found)), np.array([found[at] for at in sorted(found)]).T
