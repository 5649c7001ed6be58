"""Fits the last step of a blend, which plays to the metric. `runtime.mixing.calibrated` applies it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.experiments import noise
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_MOST_VALUES, _ROWS_A_VALUE = 1000, 5
_MOST_CELLS = 300_000
_TEMPERATURES = (0.33, 4.0)


def fit(scorer: Scorer, blended: ndarray) -> tuple[Json, ndarray]:
    """An entry's `calibration`, which may be empty, and the predictions with each part calibrated on the others."""
    metric, form = scorer.metric, scorer.form
    if form.has_classes and metric.unbounded and not scorer.folds.forward and form.width <= _MOST_VALUES:
        # Not put to the test of the CV: it guards against errors that are too rare for these rows to show.
        found, changed = _nested(scorer, blended, partial(_temperature, scorer, blended))
        return found | {"cv_without": scorer.score(blended)["cv"]}, changed
    steps: list[Callable[[ndarray], Json]] = []
    if form.is_continuous and metric.has_known_traits:
        # A forecast may have to leave the range of its past.
        steps += [] if scorer.folds.forward else [partial(_range, scorer.truth)]
        most = min(_MOST_VALUES, len(scorer.truth) // _ROWS_A_VALUE)
        if metric.absolute and form.width == 1 and len(np.unique(scorer.truth)) <= most:
            steps.append(partial(_values, scorer.truth))
    calibration: Json = {}
    for step in steps:
        found, changed = _nested(scorer, blended, step)
        if not np.array_equal(changed, blended) and _gains(scorer, changed, blended):
            calibration, blended = calibration | found, changed
    return calibration, blended


def _nested(scorer: Scorer, blended: ndarray, fitted: Callable[[ndarray], Json]) -> tuple[Json, ndarray]:
    held_out = np.empty_like(blended)
    for part in scorer.parts():
        held_out[:, part] = mixing.calibrated(fitted(~part), blended[:, part])
    return fitted(np.ones(blended.shape[1], bool)), held_out


def _gains(scorer: Scorer, changed: ndarray, plain: ndarray) -> bool:
    """By more than a standard error of the difference."""
    new, old = scorer.score(changed), scorer.score(plain)
    if new["cv"] is None or old["cv"] is None:
        return False
    return scorer.metric.sign * (new["cv"] - old["cv"]) > (noise.paired_error(new["left_out"], old["left_out"]) or 0)


def _range(truth: ndarray, rows: ndarray) -> Json:
    return {"range": [truth[rows].min(axis=0).tolist(), truth[rows].max(axis=0).tolist()]}


def _values(truth: ndarray, rows: ndarray) -> Json:
    return {"values": np.unique(truth[rows]).tolist()}


def _temperature(scorer: Scorer, blended: ndarray, seen: ndarray) -> Json:
    """Temperature scaling about the class prior. As in Platt's method, the labels are smoothed by about two rows."""
    from scipy.optimize import minimize_scalar

    width, rows = scorer.form.width, np.flatnonzero(seen)
    counts = np.bincount(scorer.truth[rows], minlength=width) + 0.5
    prior = counts / counts.sum()
    rows = rows[:: len(rows) * blended[:, 0].size // _MOST_CELLS + 1]
    truth, predictions = scorer.truth[rows], blended[:, rows]
    doubt = (2 / width / (counts + 2))[truth, None]
    labels = np.where(truth[:, None] == np.arange(width), 1 - doubt, doubt / (width - 1)) * scorer.loss.weights[rows]

    def loss(temperature: float) -> float:
        odds = mixing.calibrated({"temperature": temperature, "prior": prior}, predictions)
        # A balanced metric is answered with the prior taken out.
        odds = odds / prior if scorer.metric.balanced else odds
        return float(-(labels * np.log(odds / odds.sum(axis=-1, keepdims=True))).sum())

    best = minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded", options={"xatol": 0.01}).x
    return {"temperature": round(float(best), 3), "prior": prior.tolist()}
