"""Fits a blend's weights to the metric's smooth surrogate loss, under nested CV."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy import ndarray

from autokg.contest.folds import BLOCKS
from autokg.contest.forms.losses import Loss
from autokg.referee.scorer import Scorer

_LEAST_WEIGHT = 0.01
# An L2 penalty that pulls the weights towards equal ones, and matters less the more rows there are.
# Where a few rows make most of the loss, as with a rare class, they count as fewer.
_SHRINKAGE = 3.0
# With forward folds the penalty also grows with the drift between at least this many periods.
_PERIODS, _DRIFT_SHRINKAGE, _MAX_DRIFT = 3, 3.0, 0.6
# Half of a forecast's weight goes by each member's own loss, and falls to 1/e at most this share above the best.
_SOUND_WITHIN = 0.2
# For each member. A few dozen weights gain nothing from more, so a larger table is sampled.
_MOST_CELLS = 1_000_000

# Gives an experiment's out-of-fold predictions.
Reader = Callable[[str], ndarray]
# The weights that are not 0, by experiment.
Weights = dict[str, float]


class Blender:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.loss = scorer.loss

    @cached_property
    def splits(self) -> list[ndarray]:
        """Masks of the rows that a fit may see: all of them for the entry, and then all but each part for its CV."""
        parts = self._scorer.parts() if self._scorer.blocks.any() else ()
        return [np.ones(len(self.loss.target), bool), *(~part for part in parts)]

    def fit(self, oof: Reader, shortlists: list[list[str]]) -> list[Weights]:
        """The best weights for each split, over its own shortlist. A single list is fitted to all rows."""
        sample, found = self.sample(_MOST_CELLS), list[Weights]()
        for split, names in zip(self.splits, shortlists, strict=False):
            rows = sample[split[sample]] if split[sample].any() else np.flatnonzero(split)
            loss = self.loss.on(rows)
            cells = np.empty((len(names), len(oof(names[0])), *loss.target.shape))
            for member, name in zip(cells, names, strict=True):
                member[:] = self.loss.reduce(oof(name), rows)
            # The loss is convex, so a warm start from the weights of all rows leaks nothing.
            start = np.array([found[0].get(name, 0.0) if found else 0.0 for name in names])
            start = start if start.any() else np.ones(len(names))
            by_row = np.array([loss.with_grad(member)[0].sum(axis=(0, 2)) for member in cells])
            drift = self._drift(by_row, rows) if self._scorer.folds.forward else 0
            weights = _solve(loss, cells, by_row, start / start.sum(), drift) if len(names) > 1 else np.ones(1)
            found.append({name: float(weight) for name, weight in zip(names, weights, strict=True) if weight})
        return found

    def held_out(self, oof: Reader, weights: list[Weights]) -> ndarray:
        """Out-of-fold predictions in which each part is mixed with the weights of the split that left it out."""
        mixed = np.zeros(self._scorer.oof_shape)
        for split, own in zip(self.splits[1:], weights[1:], strict=True):
            rows = np.flatnonzero(~split)
            members = [oof(name).take(rows, axis=1) for name in own]
            mixed[:, rows] = self._scorer.form.average(members, list(own.values()))
        return mixed

    def sample(self, most_cells: int) -> ndarray:
        """All rows, or as many as give one member this many cells."""
        rows, cells_a_row = len(self.loss.target), self.loss.target.shape[1] * len(self._scorer.folds.assignment)
        if rows * cells_a_row <= most_cells:
            return np.arange(rows)
        return np.sort(np.random.RandomState(0).permutation(rows)[: most_cells // cells_a_row + 1])

    def _drift(self, by_row: ndarray, rows: ndarray) -> float:
        """How far the better members' losses move against each other from period to period, as a share.

        Rows of one period share its luck, so it is this, and not their number, that limits trust in fitted weights.
        """
        folds = self._scorer.folds
        periods = (
            folds.assignment[0, folds.validated]
            if folds.per_repeat >= _PERIODS
            else self._scorer.blocks * _PERIODS // BLOCKS
        )
        periods = np.unique(periods[rows], return_inverse=True)[1]
        totals = np.array([np.bincount(periods, losses) for losses in by_row])
        better = np.log(totals[np.argsort(totals.sum(axis=1))[: len(totals) // 2 + 1]] + 1e-300)
        if min(better.shape) < 2:
            return 0
        spreads = (better - better.mean(axis=0)).std(axis=1, ddof=1)
        return min(_DRIFT_SHRINKAGE * float(np.median(spreads)), _MAX_DRIFT)


def _solve(loss: Loss, cells: ndarray, by_row: ndarray, start: ndarray, drift: float) -> ndarray:
    """Non-negative weights that sum to 1. `by_row` has each member's losses. `drift` adds to the shrinkage."""
    from scipy.optimize import minimize

    matrix = cells.reshape(len(cells), -1)

    def total(weights: ndarray) -> tuple[float, ndarray]:
        losses, grad = loss.with_grad((weights @ matrix).reshape(cells.shape[1:]))
        return losses.sum(), matrix @ grad.ravel()

    # The best member sets the scale, so that neither `start` nor a poor member changes the penalty.
    own = np.abs(by_row.sum(axis=1)) + 1e-12
    scale, best = own.min(), by_row[own.argmin()]
    penalty = _SHRINKAGE / max(scale**2 / max(best @ best, 1e-300), 1) + drift

    # From a start that is far worse than the best member, the solver's first steps would be too long.
    if total(start)[0] > 2 * scale:
        start = np.eye(len(start))[own.argmin()]

    def objective(weights: ndarray) -> tuple[float, ndarray]:
        value, grad = total(weights)
        return 100 * (value / scale + penalty * weights @ weights), 100 * (grad / scale + 2 * penalty * weights)

    simplex = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    found = minimize(
        objective, start, jac=True, method="SLSQP", bounds=[(0, 1)] * len(start), constraints=simplex,
        options={"ftol": 1e-4, "maxiter": 100},
    ).x  # fmt: skip
    if drift:
        # Fitted weights set one model's bias against another's, which seldom holds in the next window.
        sound = np.exp(-np.log(own / own.min()) / min(drift, _SOUND_WITHIN))
        found = (found + sound / sound.sum()) / 2
    found = np.where(found >= _LEAST_WEIGHT, found, 0)
    return found / found.sum() if found.any() else start
