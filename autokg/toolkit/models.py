"""Models that add diversity to a blend of boosted trees."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse, special
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem

from autokg.toolkit.checks import INFINITE
from autokg.toolkit.parts import Model, as_matrix, loss_of, rows_of, train_only_rows

# Iterations are capped on purpose here: the last digits of a fit do not change its score.
warnings.filterwarnings("ignore", category=ConvergenceWarning)

_EXACT_KERNEL_ROWS = 5000
# On much more data than this, each tree is grown on a sample.
_TREE_ROWS = 4000
_TREES_AT_ONCE = 32
# A logistic regression's Newton steps between two time checks, and in all.
_STEPS, _MOST_STEPS = 3, 21
# From this size on float32 is faster, since the fit is bound by memory bandwidth.
_MANY_CELLS = 2_000_000
_MOST_DIMENSIONS = 512


class Forest(Model):
    """Extra trees or, with `extra=False`, a random forest: up to `trees` trees, as time allows. `leaf` is
    min_samples_leaf and `share` is max_features.
    """

    _predict_cost = 0.3
    refuses = (INFINITE,)
    trees: int = 150
    leaf: int = 3
    share: float = 0.4
    extra: bool = True

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        name = ("ExtraTrees" if self.extra else "RandomForest") + ("Classifier" if self.classifies_ else "Regressor")
        matrix = filled(x)
        rows = {"bootstrap": True, "max_samples": _TREE_ROWS + len(y) // 10} if len(y) > 2 * _TREE_ROWS else {}
        self.model_ = getattr(ensemble, name)(
            0, min_samples_leaf=max(self.leaf, len(y) // 10_000), max_features=min(self.share, 60 / matrix.shape[1]),
            warm_start=True, n_jobs=self.task.threads, random_state=self.task.seed, **rows,
        )  # fmt: skip
        more, began = min(4, self.trees), time.monotonic()
        while more > 0:
            self.model_.n_estimators += more
            self.model_.fit(matrix, y, weights)
            grown = self.model_.n_estimators
            more = min(self.trees - grown, grown, _TREES_AT_ONCE)
            if not self._has_time((time.monotonic() - began) * more / grown):
                break

    def _predict(self, x: Any) -> ndarray:
        return super()._predict(filled(x))


class Linear(Model):
    """Logistic or ridge regression on a Scaled or Tfidf matrix. `penalty` is the L2 strength (alpha, or 1/C); by
    default it is tuned on one fold for all.
    """

    penalty: float | None = None

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        # RidgeCV would judge the penalty by added rows too.
        is_small = not sparse.issparse(x) and x.size < 2e7 and not train_only_rows(self.task, len(y)).any()
        if not self.classifies_ and self.penalty is None and is_small:
            self.model_ = linear_model.RidgeCV(np.geomspace(0.03, 3000, 16)).fit(np.asarray(x, float), y, weights)
            return
        if self.classifies_ and isinstance(x, ndarray) and x.size > _MANY_CELLS:
            x = x.astype("float32")
        # With hundreds of rows for each weight, the penalty hardly matters.
        is_plentiful = len(y) > 100 * x.shape[1]
        penalty = self.penalty or (1.0 if is_plentiful else self._once(lambda: self._best_penalty(x, y, weights)))
        self.model_ = self._solved(self._estimator(x), penalty, x, y, weights)

    def _best_penalty(self, x: Any, y: ndarray, weights: ndarray | None) -> float:
        """Lowers the penalty until the holdout loss stops improving."""
        penalty = max(0.02, 0.1 * float(x.power(2).sum()) / len(y)) if sparse.issparse(x) else 256.0
        best = np.inf, penalty
        holdouts = [(self._estimator(x), rows, rows_of(x, ~rows), rows_of(x, rows)) for rows in self._holdouts(y)]
        while penalty > 0.01 and holdouts:
            began, loss = time.monotonic(), 0.0
            for self.model_, rows, fitted, holdout in holdouts:
                self._solved(self.model_, penalty, fitted, y[~rows], rows_of(weights, ~rows))
                loss += loss_of(self._predict(holdout), y[rows], self.task.metric)
            if loss > 0.9995 * best[0]:
                break
            best, penalty = (loss, penalty), penalty / 3
            if not self._has_time(4 * (time.monotonic() - began)):
                break
        return best[1]

    def _estimator(self, x: Any) -> Any:
        if not self.classifies_:
            return linear_model.Ridge()
        tolerance = 1e-4 if sparse.issparse(x) else 1e-3
        return linear_model.LogisticRegression(solver="newton-cg", max_iter=_STEPS, tol=tolerance, warm_start=True)

    def _solved(self, model: Any, penalty: float, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        if not self.classifies_:
            return model.set_params(alpha=penalty).fit(x, y, weights)
        for _ in range(_MOST_STEPS // _STEPS):
            began = time.monotonic()
            model.set_params(C=1 / penalty).fit(x, y, weights)
            if model.n_iter_.max() < _STEPS or not self._has_time(time.monotonic() - began):
                break
        return model


class Kernel(Model):
    """An RBF-kernel model on a Scaled matrix: SVR for a small regression, and otherwise Linear on `landmarks` Nystroem
    features. `width` is the bandwidth (larger is smoother), and `strength` acts as C.
    """

    width: float = 2.0
    strength: float = 1.0
    landmarks: int = 400

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        few = x[:: len(y) // 2000 + 1]
        gamma = 1 / (self.width * max((few.toarray() if sparse.issparse(few) else few).var(axis=0).sum(), 1e-9))
        self.mapping_ = None
        if self.classifies_ or len(y) > _EXACT_KERNEL_ROWS:
            self.mapping_ = Nystroem(gamma=gamma, n_components=min(self.landmarks, len(y)), random_state=self.task.seed)
            mapped = self.mapping_.fit_transform(x)
            self.scale_ = 3 * self.strength / np.sqrt(max(mapped.var(axis=0).sum(), 1e-9))
            self.model_: Any = Linear(self.task).fit(mapped * self.scale_, y, weights)
        else:
            spread = max(y.std(), 1e-9)
            self.model_ = svm.SVR(gamma=gamma, C=self.strength * spread, epsilon=0.05 * spread).fit(x, y, weights)

    def _predict(self, x: Any) -> ndarray:
        return super()._predict(self.mapping_.transform(x) * self.scale_ if self.mapping_ else x)


class Neighbours(Model):
    """k-nearest neighbours on a Scaled matrix, weighted by rank."""

    k: int = 30

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.model_ = neighbors.NearestNeighbors(n_neighbors=min(self.k, max(1, len(y) // 4)), algorithm="brute").fit(x)
        self.targets_ = y
        self.weights_ = np.ones(len(y)) if weights is None else weights

    def _predict(self, x: Any) -> ndarray:
        nearest = self.model_.kneighbors(x, return_distance=False)
        # Weights fall with rank rather than distance, which needs no scale.
        votes = (self.weights_[nearest] + 1e-12) / np.sqrt(1 + np.arange(nearest.shape[1]))
        votes /= votes.sum(axis=1, keepdims=True)
        if not (self.classifies_ and self.targets_.ndim == 1):
            return np.einsum("rk,rk...->r...", votes, self.targets_[nearest])
        shares = np.zeros((len(nearest), len(self.classes_)))
        np.add.at(shares, (np.arange(len(nearest))[:, None], self.targets_[nearest]), votes)
        return shares


class Centroids(Model):
    """Linear discriminant analysis on a Scaled matrix: the nearest class mean, by the classes' pooled covariance. It
    takes one pass however many classes there are. `shrinkage` pulls that covariance towards the identity.
    """

    shrinkage: float = 0.05

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if not self.classifies_:
            raise ValueError("Centroids tells classes apart, and this target is a number")
        width = min(_MOST_DIMENSIONS, len(y) // 2)
        self.reduction_ = TruncatedSVD(width, n_iter=2, random_state=0).fit(x) if x.shape[1] > width else None
        x, weights = self._dense(x), np.ones(len(y)) if weights is None else weights + 1e-12
        totals = np.bincount(y, weights)
        means = sparse.csr_matrix((weights / totals[y], (y, np.arange(len(y))))) @ x
        residuals = x - means[y]
        pooled = residuals.T @ residuals / max(1, len(y) - len(means))
        pooled += np.eye(len(pooled)) * (self.shrinkage * np.trace(pooled) / len(pooled) + 1e-6)
        self.slopes_ = np.linalg.solve(pooled, means.T)
        self.biases_ = np.log(totals) - (means * self.slopes_.T).sum(axis=1) / 2

    def _predict(self, x: Any) -> ndarray:
        return special.softmax(self._dense(x) @ self.slopes_ + self.biases_, axis=1)

    def _dense(self, x: Any) -> ndarray:
        x = self.reduction_.transform(x) if self.reduction_ else x
        return np.asarray(x.toarray() if sparse.issparse(x) else x, float)


def filled(x: Any) -> Any:
    """Fills NaN with 0 and adds each row's count of them, since forests fit far faster without NaN."""
    if not isinstance(x, pd.DataFrame):
        return x
    matrix = as_matrix(x)
    gaps = np.isnan(matrix)
    return np.column_stack([np.where(gaps, 0, matrix), gaps.sum(axis=1)]).astype("float32")
