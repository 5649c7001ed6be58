"""Fits a stack: a linear model over the members' log-odds or values, with a bias for each class or target.

Unlike a blend it can be surer than any of its members, and can correct a bias that they share.
"""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.referee.blending.blend import Blender, Reader, Shares
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_MOST_MEMBERS = 14
_FEWEST_ROWS = 1000
_MOST_CELLS = 30_000_000
_LEAST_SLOPE = 0.01
# Pulls it towards the blend, and matters less the more rows there are.
_SHRINKAGE = 3.0


def fit(
    scorer: Scorer, blender: Blender, oof: Reader, shortlists: list[list[str]], shares: list[Shares], blended: ndarray
) -> tuple[Json, ndarray] | None:
    """An entry's `weights` and `stack`, and out-of-fold predictions whose members and fit never saw their own rows.

    `shortlists`, `shares` and `blended` are the blend's. There is no stack where it has no chance against that.
    """
    competition = scorer.competition
    most = min(_MOST_MEMBERS, _MOST_CELLS // blended.size)
    # The blender judges ordered classes by their expected number, which log-odds do not keep. And the bias of a few
    # past periods says little about the next.
    if len(scorer.truth) < _FEWEST_ROWS or scorer.metric.ordinal or scorer.folds.forward or most < 2:
        return None

    @lru_cache(_MOST_CELLS // blended.size)
    def member(name: str) -> _Member:
        return _Member(mixing.to_scores(competition, oof(name)))

    def fitted(view: int, start: Shares) -> _Model:
        names = sorted(shortlists[view], key=lambda name: -shares[view].get(name, 0))[:most]
        model = _Model({name: member(name) for name in names}, shares[view])
        model.solve(blender, np.flatnonzero(blender.views[view]), start)
        return model

    whole = fitted(0, {})
    used = whole.slopes()
    if not used:
        return None
    own = mixing.from_scores(competition, whole.scores(np.arange(len(scorer.truth))))
    if blender.row_losses(own).mean() >= blender.row_losses(blended).mean():
        return None
    held_out = np.zeros(blended.shape)
    for view in range(1, len(blender.views)):
        rows = np.flatnonzero(~blender.views[view])
        held_out[:, rows] = mixing.from_scores(competition, fitted(view, used).scores(rows))
    stack = {"slopes": used, "bias": whole.bias().tolist()}
    return {"weights": {name: slope / sum(used.values()) for name, slope in used.items()}, "stack": stack}, held_out


class _Member:
    def __init__(self, scores: ndarray) -> None:
        self.centre = scores.mean(axis=(0, 1))
        self.scores = scores - self.centre
        self.variance = np.einsum("rnc,rnc->c", self.scores, self.scores) / scores[..., 0].size


class _Model:
    """On one scale and about 0, slopes and biases are equally easy to find. `_found` has the slopes first."""

    def __init__(self, members: dict[str, _Member], shares: Shares) -> None:
        self._members, self._count = members, len(members)
        self._centres = np.array([member.centre for member in members.values()])
        self._spread = np.sqrt(np.mean([member.variance for member in members.values()], axis=0)) + 1e-12
        blend = np.array([shares.get(name, 0) for name in members])
        self._level = blend / blend.sum() @ self._centres
        self._origin = self._found = np.append(blend / blend.sum(), np.zeros(len(self._level)))

    def solve(self, blender: Blender, rows: ndarray, slopes: Shares) -> None:
        """The loss has one minimum, so setting out from another fit's `slopes` only saves time."""
        from scipy.optimize import minimize

        count, cells, pull, start = self._count, self._cells(rows), _SHRINKAGE / len(rows), self._origin.copy()
        if (known := np.array([slopes.get(name, 0) for name in self._members])).any():
            start[:count] = known * sum(slopes.values()) / known.sum()

        def loss(found: ndarray) -> tuple[float, ndarray]:
            value, by_cell = blender.slopes(self._mixed(cells, found), rows)
            by_bias = self._spread * np.einsum("rnc->c", by_cell)
            return value, np.append(cells.reshape(count, -1) @ by_cell.ravel(), by_bias)

        scale = max(loss(start)[0], 1e-12)

        def objective(found: ndarray) -> tuple[float, ndarray]:
            (value, slope), away = loss(found), found - self._origin
            return 100 * (value / scale + pull * away @ away), 100 * (slope / scale + 2 * pull * away)

        bounds = [(0, None)] * count + [(None, None)] * len(self._level)
        self._found = minimize(objective, start, jac=True, method="SLSQP", bounds=bounds, options={"ftol": 1e-3}).x
        self._found[:count] *= self._found[:count] >= _LEAST_SLOPE

    def slopes(self) -> Shares:
        return {name: float(slope) for name, slope in zip(self._members, self._found, strict=False) if slope}

    def bias(self) -> ndarray:
        return self._level + self._spread * self._found[self._count :] - self._found[: self._count] @ self._centres

    def scores(self, rows: ndarray) -> ndarray:
        return self._mixed(self._cells(rows), self._found)

    def _cells(self, rows: ndarray) -> ndarray:
        return np.stack([member.scores.take(rows, axis=1) for member in self._members.values()])

    def _mixed(self, cells: ndarray, found: ndarray) -> ndarray:
        return np.tensordot(found[: self._count], cells, 1) + (self._level + self._spread * found[self._count :])
