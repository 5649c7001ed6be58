"""Predicts each row's whole distribution, and answers with the value that is best for the metric."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from autokg.contest import metrics
from autokg.toolkit.checks import INFINITE
from autokg.toolkit.models import filled
from autokg.toolkit.parts import Model

_MAX_VALUES, _MAX_SCORED_ROWS, _CHUNK = 400, 3000, 20_000
_SPLIT_QUANTILES = (0.15, 0.3, 0.5, 0.7, 0.85)


class Distribution(Model):
    """A quantile regression forest that plays to the metric: the median for MAE, the best guess for a percentage error,
    and for the median absolute error the centre of the likeliest window of the width that half the rows can hit.
    """

    _predict_cost = 0.3
    refuses = (INFINITE,)

    trees: int = 120
    leaf: int = 5
    share: float = 0.4

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if self.classifies_:
            raise ValueError("Distribution predicts a number, and this target is a class")
        distinct = np.unique(y)
        is_few = len(distinct) <= _MAX_VALUES
        self.values_ = distinct if is_few else np.unique(np.quantile(y, (np.arange(_MAX_VALUES) + 0.5) / _MAX_VALUES))
        bins = np.searchsorted((self.values_[1:] + self.values_[:-1]) / 2, y)
        # Splits that part the whole distribution, and not only its mean.
        steps = y[:, None] > np.unique(np.quantile(y, _SPLIT_QUANTILES))
        matrix, weights = filled(x), np.ones(len(y)) if weights is None else weights
        self.model_ = ExtraTreesRegressor(
            0, min_samples_leaf=max(self.leaf, len(y) // 10_000), max_features=min(self.share, 60 / matrix.shape[1]),
            warm_start=True, n_jobs=self.task.threads, random_state=self.task.seed,
        )  # fmt: skip
        while self.model_.n_estimators < self.trees and (not self.model_.n_estimators or self._has_time(2)):
            self.model_.n_estimators = min(self.trees, self.model_.n_estimators + 20)
            self.model_.fit(matrix, np.column_stack([steps, y.argsort().argsort() / len(y)]), weights)
        leaves = self._leaves(matrix)
        counts = leaves.T @ sparse.csr_array((weights, (np.arange(len(y)), bins)), (len(y), len(self.values_)))
        self.shares_ = sparse.diags_array(1 / counts.sum(axis=1).clip(1e-12)) @ counts
        self.guesses_, self.costs_ = self.values_, self._costs()
        if metrics.traits(self.task.metric).family == "median_ae":
            rows = np.arange(len(y))[:: len(y) // _MAX_SCORED_ROWS + 1]
            others = (leaves[rows] @ self.shares_).toarray()
            others[np.arange(len(rows)), bins[rows]] -= weights[rows] * (
                leaves[rows] @ (1 / counts.sum(axis=1).clip(1e-12))
            )
            self._fit_window(others, y[rows])

    def _predict(self, x: Any) -> ndarray:
        chunks = np.array_split(filled(x), x.shape[0] // _CHUNK + 1)
        return np.concatenate([self._decided((self._leaves(rows) @ self.shares_).toarray()) for rows in chunks])

    def _decided(self, distributions: ndarray) -> ndarray:
        return self.guesses_[(distributions @ self.costs_).argmin(axis=1)]

    def _leaves(self, matrix: ndarray) -> sparse.csr_array:
        """For each row, a 1 for its leaf in each tree."""
        starts = np.cumsum([0, *(tree.tree_.node_count for tree in self.model_.estimators_)])
        nodes = self.model_.apply(matrix) + starts[:-1]
        return sparse.csr_array(
            (np.ones(nodes.size), nodes.ravel(), np.arange(0, nodes.size + 1, nodes.shape[1])), (len(nodes), starts[-1])
        )

    def _costs(self) -> ndarray:
        """Of each guess, in the columns, for each true value."""
        metric, values = metrics.traits(self.task.metric), self.values_
        if not metric.relative:
            return np.abs(values[:, None] - values) ** (1 if metric.absolute else 2)
        values = np.exp(values) if self.task.has_log_target else values
        sizes = np.abs(values)[:, None] + np.abs(values) * (metric.family == "smape")
        return (np.abs(values[:, None] - values) / sizes.clip(1e-9)) ** (1 if metric.absolute else 2)

    def _fit_window(self, distributions: ndarray, y: ndarray) -> None:
        """The narrowest window with which half of the rows are hit, each by the other rows' distribution."""
        values, spread = self.values_, np.abs(y - np.median(y))
        for half in np.geomspace(1e-3, 1.5, 60) * max(np.median(spread), spread.mean()):
            lasts = np.searchsorted(values, values + 2 * half, side="right") - 1
            self.guesses_ = (values + values[lasts]) / 2
            self.costs_ = (np.abs(values[:, None] - self.guesses_) > half * (1 + 1e-9)).astype(float)
            # A margin, since a miss by one row would make the median a far larger error.
            if (np.abs(self._decided(distributions) - y) <= half * (1 + 1e-9)).mean() > 0.51:
                break
