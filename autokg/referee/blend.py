"""Finds the weights of a blend, on a smooth stand-in for the metric."""

import numpy as np
from numpy import ndarray

from autokg.contest import mixing
from autokg.referee.scorer import Scorer

_ABSOLUTE = {"mae", "median_ae", "mape", "smape", "wape"}
_RELATIVE = {"mape", "smape", "rmspe"}
_LEAST_WEIGHT = 0.01
# Pulls weights towards equal ones, and matters less the more rows there are.
_SHRINKAGE = 3.0


class Blender:
    """Reduces each prediction to one number that mixes linearly, so that the loss is convex in the weights."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        family, truth = scorer.metric.family, scorer.truth
        self._by_class = scorer.competition.kind != "regression" and family != "qwk"
        self._absolute = family in _ABSOLUTE
        self._target = self._linear(truth.reshape(len(truth), -1))
        self._importance = np.ones_like(self._target)
        if family in _RELATIVE:
            size = np.maximum(np.abs(self._target), 0.01 * np.abs(self._target).mean())
            self._importance = size ** (-1.0 if self._absolute else -2.0)
        elif family.startswith("balanced"):
            self._importance = 1 / np.bincount(truth)[truth, None]
        elif not self._by_class and not self._absolute:
            self._importance = self._importance / np.maximum(self._target.std(axis=0), 1e-12)

    def mix(self, members: list[ndarray], weights: ndarray) -> ndarray:
        total = sum(weight * self._linear(member) for weight, member in zip(weights, members, strict=True) if weight)
        return mixing.from_linear(self._scorer.competition, np.asarray(total))

    def row_losses(self, oof: ndarray) -> ndarray:
        return (self._losses(self._reduced(oof), self._target)[0] * self._importance).mean(axis=(0, 2))

    def slopes(self, scores: ndarray, rows: ndarray | slice) -> tuple[float, ndarray]:
        """The total loss of these rows' predictions on a stack's scale, and its slope in each of them."""
        competition, truth, importance = self._scorer.competition, self._scorer.truth[rows], self._importance[rows]
        if competition.kind == "regression":
            losses, slopes = self._losses(scores, self._target[rows])
            return float((losses * importance).sum()), slopes * importance
        chances = mixing.from_scores(competition, scores)
        happened = truth if truth.ndim == 2 else np.eye(scores.shape[-1])[truth]
        of_truth = np.abs(1 - happened - chances) if truth.ndim == 2 else chances[:, np.arange(len(truth)), truth, None]
        return float(-(np.log(of_truth + 1e-12) * importance).sum()), (chances - happened) * importance

    def fit(self, members: list[ndarray]) -> tuple[ndarray, ndarray]:
        """The weights from all rows, and out-of-fold predictions whose weights never saw their own rows."""
        reduced = np.stack([self._reduced(member) for member in members], axis=-1)
        weights = self._solve(reduced, slice(None), np.full(len(members), 1 / len(members)))
        held_out = np.zeros(members[0].shape)
        for part in self._scorer.parts():
            others = self._solve(reduced, ~part, weights)
            held_out[:, part] = self.mix([member[:, part] for member in members], others)
        return weights, held_out

    def _linear(self, predictions: ndarray) -> ndarray:
        return mixing.to_linear(self._scorer.competition, predictions)

    def _reduced(self, oof: ndarray) -> ndarray:
        """The probability of the truth, the expected class number, or the value."""
        truth = self._scorer.truth
        if truth.ndim == 2:
            return np.where(truth == 1, oof, 1.0 - oof.astype(float)) if self._by_class else self._linear(oof)
        if self._by_class:
            return oof[:, np.arange(len(truth)), truth, None].astype(float)
        return oof @ np.arange(oof.shape[2], dtype=float)[:, None]

    def _losses(self, mixed: ndarray, target: ndarray) -> tuple[ndarray, ndarray]:
        """Each cell's loss, and its slope."""
        if self._by_class:
            return -np.log(mixed + 1e-6), -1 / (mixed + 1e-6)
        miss = mixed - target
        if self._absolute:
            rounded = np.hypot(miss, 0.003 * self._target.std() + 1e-12)
            return rounded, miss / rounded
        return miss**2, 2 * miss

    def _solve(self, reduced: ndarray, rows: ndarray | slice, start: ndarray) -> ndarray:
        from scipy.optimize import minimize

        cells, target, importance = reduced[:, rows], self._target[rows], self._importance[rows]
        matrix = cells.reshape(-1, cells.shape[-1])

        def loss(weights: ndarray) -> tuple[float, ndarray]:
            losses, slopes = self._losses((matrix @ weights).reshape(cells.shape[:-1]), target)
            return (losses * importance).sum(), (slopes * importance).ravel() @ matrix

        scale, pull = max(abs(loss(start)[0]), 1e-12), _SHRINKAGE / len(target)

        def objective(weights: ndarray) -> tuple[float, ndarray]:
            value, slope = loss(weights)
            return 100 * (value / scale + pull * weights @ weights), 100 * (slope / scale + 2 * pull * weights)

        whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
        found = minimize(
            objective, start, jac=True, method="SLSQP", bounds=[(0, 1)] * len(start), constraints=whole,
            options={"ftol": 1e-4, "maxiter": 100},
        ).x  # fmt: skip
        found = np.where(found >= _LEAST_WEIGHT, found, 0)
        return found / found.sum() if found.any() else start
