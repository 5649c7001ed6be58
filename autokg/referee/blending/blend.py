"""Finds the weights of a blend, on a smooth stand-in for the metric."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy import ndarray

from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_ABSOLUTE = {"mae", "median_ae", "mape", "smape", "wape"}
_RELATIVE = {"mape", "smape", "rmspe"}
_LEAST_WEIGHT = 0.01
# Pulls weights towards equal ones, and matters less the more rows there are.
_SHRINKAGE = 3.0
# Of each member. A few dozen weights gain nothing from more, so a sample of the rows stands in for a larger table.
_MOST_CELLS = 1_000_000

# Gives an experiment's out-of-fold predictions.
Reader = Callable[[str], ndarray]
# The weights that are not 0, by experiment.
Shares = dict[str, float]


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

    @cached_property
    def views(self) -> list[ndarray]:
        """Masks of the rows that a fit may see: all of them, for the entry, and then all but each part, for its CV."""
        parts = self._scorer.parts() if self._scorer.blocks.any() else ()
        return [np.ones(len(self._target), bool), *(~part for part in parts)]

    def mix(self, members: list[ndarray], weights: ndarray) -> ndarray:
        total = sum(weight * self._linear(member) for weight, member in zip(weights, members, strict=True) if weight)
        return mixing.from_linear(self._scorer.competition, np.asarray(total))

    def row_losses(self, oof: ndarray) -> ndarray:
        everything = np.arange(len(self._target))
        return self.cell_losses(self.reduced(oof, everything), slice(None))[0].mean(axis=(0, 2))

    def slopes(self, scores: ndarray, rows: ndarray | slice) -> tuple[float, ndarray]:
        """The total loss of these rows' predictions on a stack's scale, and its slope in each of them."""
        competition, truth, importance = self._scorer.competition, self._scorer.truth[rows], self._importance[rows]
        if competition.kind == "regression":
            losses, slopes = self.cell_losses(scores, rows)
            return float(losses.sum()), slopes
        chances = mixing.from_scores(competition, scores)
        happened = truth if truth.ndim == 2 else np.eye(scores.shape[-1])[truth]
        of_truth = np.abs(1 - happened - chances) if truth.ndim == 2 else chances[:, np.arange(len(truth)), truth, None]
        return float(-(np.log(of_truth + 1e-12) * importance).sum()), (chances - happened) * importance

    def fit(self, members: list[ndarray]) -> tuple[ndarray, ndarray]:
        """The weights from all rows, and out-of-fold predictions whose weights never saw their own rows."""
        named = {str(place): member for place, member in enumerate(members)}
        shares = self.weigh(named.__getitem__, [list(named)] * len(self.views))
        return np.array([shares[0].get(name, 0.0) for name in named]), self.held_out(named.__getitem__, shares)

    def weigh(self, oof: Reader, shortlists: list[list[str]]) -> list[Shares]:
        """The best weights for each view, over its own shortlist."""
        sample, found = self.sample(_MOST_CELLS), list[Shares]()
        for view, names in zip(self.views, shortlists, strict=True):
            rows = sample[view[sample]] if view[sample].any() else np.flatnonzero(view)
            cells = np.empty((len(names), len(oof(names[0])), *self._target[rows].shape))
            for member, name in zip(cells, names, strict=True):
                member[:] = self.reduced(oof(name), rows)
            # The loss has one minimum, so setting out from the weights of all rows only saves time.
            start = np.array([found[0].get(name, 0.0) if found else 0.0 for name in names])
            start = start if start.any() else np.ones(len(names))
            weights = self._solve(cells, rows, start / start.sum()) if len(names) > 1 else np.ones(1)
            found.append({name: float(weight) for name, weight in zip(names, weights, strict=True) if weight})
        return found

    def held_out(self, oof: Reader, shares: list[Shares]) -> ndarray:
        """Each part's rows, mixed with the shares of the view that left them out."""
        mixed = np.zeros(oof(next(iter(shares[0]))).shape)
        for view, own in zip(self.views[1:], shares[1:], strict=True):
            rows = np.flatnonzero(~view)
            mixed[:, rows] = self.mix([oof(name).take(rows, axis=1) for name in own], np.array([*own.values()]))
        return mixed

    def sample(self, most_cells: int) -> ndarray:
        """All rows, or as many as give one member this many cells."""
        rows, cells_a_row = len(self._target), self._target.shape[1] * len(self._scorer.folds.assignment)
        if rows * cells_a_row <= most_cells:
            return np.arange(rows)
        return np.sort(np.random.RandomState(0).permutation(rows)[: most_cells // cells_a_row + 1])

    def reduced(self, oof: ndarray, rows: ndarray) -> ndarray:
        """The probability of the truth, the expected class number, or the value."""
        truth = self._scorer.truth
        if truth.ndim == 1 and self._by_class:
            return oof.reshape(len(oof), -1).take(rows * oof.shape[2] + truth[rows], axis=1)[..., None].astype(float)
        oof = oof.take(rows, axis=1)
        if truth.ndim == 1:
            return oof @ np.arange(oof.shape[2], dtype=float)[:, None]
        return np.where(truth[rows] == 1, oof, 1.0 - oof.astype(float)) if self._by_class else self._linear(oof)

    def misses(self, reduced: ndarray, rows: ndarray) -> ndarray:
        return reduced - (1 if self._by_class else self._target[rows])

    def cell_losses(self, reduced: ndarray, rows: ndarray | slice) -> tuple[ndarray, ndarray]:
        """What each cell adds to the loss, and its slope."""
        (losses, slopes), importance = self._losses(reduced, self._target[rows]), self._importance[rows]
        return losses * importance, slopes * importance

    def curvatures(self, reduced: ndarray, rows: ndarray) -> ndarray:
        if self._by_class:
            return self._importance[rows] / (reduced + 1e-6) ** 2
        # An absolute error bends only at 0, so it is given the bend of the errors' distribution as a whole.
        bend = 1 / (np.abs(self.misses(reduced, rows)).mean(axis=(0, 1)) + 1e-12) if self._absolute else 2.0
        return np.broadcast_to(bend * self._importance[rows], reduced.shape)

    @cached_property
    def _rounding(self) -> float:
        return float(0.003 * self._target.std() + 1e-12)

    def _linear(self, predictions: ndarray) -> ndarray:
        return mixing.to_linear(self._scorer.competition, predictions)

    def _losses(self, mixed: ndarray, target: ndarray) -> tuple[ndarray, ndarray]:
        """Each cell's loss, and its slope."""
        if self._by_class:
            return -np.log(mixed + 1e-6), -1 / (mixed + 1e-6)
        miss = mixed - target
        if self._absolute:
            rounded = np.sqrt(miss**2 + self._rounding**2)
            return rounded, miss / rounded
        return miss**2, 2 * miss

    def _solve(self, cells: ndarray, rows: ndarray, start: ndarray) -> ndarray:
        from scipy.optimize import minimize

        matrix, target, importance = cells.reshape(len(cells), -1), self._target[rows], self._importance[rows]

        def loss(weights: ndarray) -> tuple[float, ndarray]:
            losses, slopes = self._losses((weights @ matrix).reshape(cells.shape[1:]), target)
            return (losses * importance).sum(), matrix @ (slopes * importance).ravel()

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
