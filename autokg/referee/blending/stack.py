"""Fits a stack: a linear model over the members' log-odds or values, with a bias for each class or target.

Unlike a blend it can be surer than any of its members, and can correct a bias that they share.
"""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.forms.losses import Loss
from autokg.referee.blending.blend import Blender, Reader, Weights
from autokg.referee.scorer import Scorer

_MOST_MEMBERS = 14
_FEWEST_ROWS = 1000
_MOST_CELLS = 30_000_000
_LEAST_SLOPE = 0.01
# An L2 penalty that pulls it towards the blend, and matters less the more rows there are.
_SHRINKAGE = 3.0


def fit(
    scorer: Scorer, blender: Blender, oof: Reader, shortlists: list[list[str]], weights: list[Weights], blended: ndarray
) -> tuple[Json, ndarray] | None:
    """An entry's `weights` and `stack`, and out-of-fold predictions whose members and fit never saw their own rows.

    `shortlists`, `weights` and `blended` are the blend's. There is no stack where it has no chance against that.
    """
    form, loss = scorer.form, scorer.loss
    if not (most := _most_members(scorer, blended)):
        return None

    @lru_cache(_MOST_CELLS // blended.size)
    def member(name: str) -> _Member:
        return _Member(form.to_logits(oof(name)))

    def fitted(split: int, start: Weights) -> _Model:
        names = sorted(shortlists[split], key=lambda name: -weights[split].get(name, 0))[:most]
        model = _Model({name: member(name) for name in names}, weights[split])
        model.solve(loss, np.flatnonzero(blender.splits[split]), start)
        return model

    whole = fitted(0, {})
    used = whole.slopes()
    if not used:
        return None
    own = form.from_logits(whole.scores(np.arange(len(scorer.truth))))
    if loss.row_losses(own).mean() >= loss.row_losses(blended).mean():
        return None
    held_out = np.zeros(blended.shape)
    for split in range(1, len(blender.splits)):
        rows = np.flatnonzero(~blender.splits[split])
        held_out[:, rows] = form.from_logits(fitted(split, used).scores(rows))
    stack = {"slopes": used, "bias": whole.bias().tolist()}
    return {"weights": {name: slope / sum(used.values()) for name, slope in used.items()}, "stack": stack}, held_out


def in_sample(scorer: Scorer, oof: Reader, names: list[str], weights: Weights, blended: ndarray) -> ndarray | None:
    """The predictions of a stack that is fitted to all rows, if it has a lower loss than the blend."""
    if len(names) < 2 or not (most := _most_members(scorer, blended)):
        return None
    rows, names = np.arange(len(scorer.truth)), sorted(names, key=lambda name: -weights.get(name, 0))[:most]
    model = _Model({name: _Member(scorer.form.to_logits(oof(name))) for name in names}, weights)
    model.solve(scorer.loss, rows, {})
    own = scorer.form.from_logits(model.scores(rows))
    return own if scorer.loss.row_losses(own).mean() < scorer.loss.row_losses(blended).mean() else None


def _most_members(scorer: Scorer, blended: ndarray) -> int:
    """0 where no stack is tried."""
    most = min(_MOST_MEMBERS, _MOST_CELLS // blended.size)
    # Ordinal classes are judged by their expected number, which log-odds do not keep. And the bias of a few
    # past periods says little about the next.
    if len(scorer.truth) < _FEWEST_ROWS or scorer.metric.ordinal or scorer.folds.forward or most < 2:
        return 0
    return most


class _Member:
    def __init__(self, scores: ndarray) -> None:
        self.centre = scores.mean(axis=(0, 1))
        self.scores = scores - self.centre
        self.variance = np.einsum("rnc,rnc->c", self.scores, self.scores) / scores[..., 0].size


class _Model:
    """The inputs are centred and scaled, which conditions the fit. `_params` has the slopes, and then the biases."""

    def __init__(self, members: dict[str, _Member], weights: Weights) -> None:
        self._members, self._count = members, len(members)
        self._centres = np.array([member.centre for member in members.values()])
        self._spread = np.sqrt(np.mean([member.variance for member in members.values()], axis=0)) + 1e-12
        blend = np.array([weights.get(name, 0) for name in members])
        self._level = blend / blend.sum() @ self._centres
        self._origin = self._params = np.append(blend / blend.sum(), np.zeros(len(self._level)))

    def solve(self, loss: Loss, rows: ndarray, slopes: Weights) -> None:
        """The loss is convex, so a warm start from another fit's `slopes` leaks nothing."""
        from scipy.optimize import minimize

        count, cells, penalty, start = self._count, self._cells(rows), _SHRINKAGE / len(rows), self._origin.copy()
        if (known := np.array([slopes.get(name, 0) for name in self._members])).any():
            start[:count] = known * sum(slopes.values()) / known.sum()

        loss = loss.on(rows)

        def total(found: ndarray) -> tuple[float, ndarray]:
            value, by_cell = loss.of_logits(self._mixed(cells, found))
            by_bias = self._spread * np.einsum("rnc->c", by_cell)
            return value, np.append(cells.reshape(count, -1) @ by_cell.ravel(), by_bias)

        scale = max(total(start)[0], 1e-12)

        def objective(found: ndarray) -> tuple[float, ndarray]:
            (value, grad), away = total(found), found - self._origin
            return 100 * (value / scale + penalty * away @ away), 100 * (grad / scale + 2 * penalty * away)

        bounds = [(0, None)] * count + [(None, None)] * len(self._level)
        self._params = minimize(objective, start, jac=True, method="SLSQP", bounds=bounds, options={"ftol": 1e-3}).x
        self._params[:count] *= self._params[:count] >= _LEAST_SLOPE

    def slopes(self) -> Weights:
        return {name: float(slope) for name, slope in zip(self._members, self._params, strict=False) if slope}

    def bias(self) -> ndarray:
        return self._level + self._spread * self._params[self._count :] - self._params[: self._count] @ self._centres

    def scores(self, rows: ndarray) -> ndarray:
        return self._mixed(self._cells(rows), self._params)

    def _cells(self, rows: ndarray) -> ndarray:
        return np.stack([member.scores.take(rows, axis=1) for member in self._members.values()])

    def _mixed(self, cells: ndarray, found: ndarray) -> ndarray:
        return np.tensordot(found[: self._count], cells, 1) + (self._level + self._spread * found[self._count :])
