"""Models that differ from boosted trees, which is what makes them worth blending with those."""

import copy
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem

from autokg.contest.task import Task
from autokg.toolkit.parts import Model, categories_of

# Iterations are capped on purpose here: the last digits of a fit do not change its score.
warnings.filterwarnings("ignore", category=ConvergenceWarning)

_EXACT_KERNEL_ROWS = 5000
# On much more data than this, each tree is grown on a sample.
_TREE_ROWS = 4000


class Forest(Model):
    """Extra trees, or with `extra=False` a random forest. It grows trees for as long as the fold's time allows."""

    def __init__(self, task: Task, trees: int = 150, leaf: int = 3, share: float = 0.4, extra: bool = True) -> None:
        self.task = task
        self.trees = trees
        self.leaf = leaf
        self.share = share
        self.extra = extra

    def _fit(self, x: Any, y: ndarray) -> None:
        name = ("ExtraTrees" if self.extra else "RandomForest") + ("Classifier" if self.classifies_ else "Regressor")
        matrix = _filled(x)
        rows = {"bootstrap": True, "max_samples": _TREE_ROWS + len(y) // 10} if len(y) > 2 * _TREE_ROWS else {}
        self.model_ = getattr(ensemble, name)(
            0, min_samples_leaf=max(self.leaf, len(y) // 10_000), max_features=min(self.share, 60 / matrix.shape[1]),
            warm_start=True, n_jobs=self.task.threads, random_state=self.task.seed, **rows,
        )  # fmt: skip
        more, began = 2 * self.task.threads, time.monotonic()
        while more > 0:
            self.model_.n_estimators += more
            self.model_.fit(matrix, y)
            grown = self.model_.n_estimators
            more = min(self.trees - grown, int(0.8 * self._seconds_left() * grown / (time.monotonic() - began)))

    def _predict(self, x: Any) -> ndarray:
        return super()._predict(_filled(x))


class Linear(Model):
    """Logistic or ridge regression on a matrix, such as Scaled or Tfidf gives. With no `penalty` it finds its own."""

    def __init__(self, task: Task, penalty: float | None = None) -> None:
        self.task = task
        self.penalty = penalty

    def _fit(self, x: Any, y: ndarray) -> None:
        if not self.classifies_ and self.penalty is None and not sparse.issparse(x) and x.size < 2e7:
            self.model_ = linear_model.RidgeCV(np.geomspace(0.03, 3000, 16)).fit(x, y)
            return
        tolerance = 1e-4 if sparse.issparse(x) else 2e-3
        logistic = linear_model.LogisticRegression(solver="newton-cg", max_iter=20, tol=tolerance, warm_start=True)
        self.model_ = logistic if self.classifies_ else linear_model.Ridge()
        # With hundreds of rows for each weight, the penalty hardly matters.
        is_plentiful = len(y) > 100 * x.shape[1]
        self._fit_with(self.penalty or (1.0 if is_plentiful else self._best_penalty(x, y)), x, y)

    def _best_penalty(self, x: Any, y: ndarray) -> float:
        """Loosen the penalty until held-out rows stop gaining."""
        held_out = self._held_out(y, 0.25)
        penalty = max(0.02, 0.1 * float(x.power(2).sum()) / len(y)) if sparse.issparse(x) else 256.0
        best = np.inf, penalty
        fitted, checked = x[~held_out], x[held_out]
        while penalty > 0.01 and held_out.any():
            began = time.monotonic()
            self._fit_with(penalty, fitted, y[~held_out])
            loss = _loss(self._predict(checked), y[held_out])
            if loss > 0.999 * best[0]:
                break
            best, penalty = (loss, penalty), penalty / 4
            if self._seconds_left() < 3 * (time.monotonic() - began):
                break
        return best[1]

    def _fit_with(self, penalty: float, x: Any, y: ndarray) -> None:
        self.model_.set_params(**({"C": 1 / penalty} if self.classifies_ else {"alpha": penalty})).fit(x, y)


class Kernel(Model):
    """An RBF-kernel model on a Scaled matrix: exact support vectors for a small regression, and otherwise a linear
    model on `landmarks` kernel features. A larger `width` is smoother.
    """

    def __init__(self, task: Task, width: float = 2.0, strength: float = 1.0, landmarks: int = 400) -> None:
        self.task = task
        self.width = width
        self.strength = strength
        self.landmarks = landmarks

    def _fit(self, x: Any, y: ndarray) -> None:
        few = x[:: len(y) // 2000 + 1]
        gamma = 1 / (self.width * max((few.toarray() if sparse.issparse(few) else few).var(axis=0).sum(), 1e-9))
        self.mapping_ = None
        if self.classifies_ or len(y) > _EXACT_KERNEL_ROWS:
            self.mapping_ = Nystroem(gamma=gamma, n_components=min(self.landmarks, len(y)), random_state=self.task.seed)
            mapped = self.mapping_.fit_transform(x)
            self.scale_ = 3 * self.strength / np.sqrt(max(mapped.var(axis=0).sum(), 1e-9))
            self.model_ = Linear(self.task).fit(mapped * self.scale_, y)
        else:
            spread = max(y.std(), 1e-9)
            self.model_ = svm.SVR(gamma=gamma, C=self.strength * spread, epsilon=0.05 * spread).fit(x, y)

    def _predict(self, x: Any) -> ndarray:
        return super()._predict(self.mapping_.transform(x) * self.scale_ if self.mapping_ else x)


class Neighbours(Model):
    """The mean of the `k` nearest train rows in a Scaled matrix."""

    def __init__(self, task: Task, k: int = 30) -> None:
        self.task = task
        self.k = k

    def _estimator(self, x: Any, y: ndarray) -> Any:
        kind = neighbors.KNeighborsClassifier if self.classifies_ else neighbors.KNeighborsRegressor
        return kind(min(self.k, max(1, len(y) // 4)), algorithm="brute")


class NeuralNet(Model):
    """A small multilayer perceptron on a Scaled matrix, kept at its best epoch on a part of the train rows."""

    def __init__(
        self, task: Task, layers: tuple[int, ...] = (128, 64), decay: float = 0.05, rate: float = 0.003
    ) -> None:
        self.task = task
        self.layers = layers
        self.decay = decay
        self.rate = rate

    def _fit(self, x: Any, y: ndarray) -> None:
        self.centre_, self.spread_ = (0.0, 1.0) if self.classifies_ else (float(y.mean()), float(y.std()) or 1.0)
        held_out = self._held_out(y, 0.12)
        x, target = (
            x.astype("float32"),
            y if self.classifies_ else ((y - self.centre_) / self.spread_).astype("float32"),
        )
        fitted, checked = x[~held_out], x[held_out]
        kind = neural_network.MLPClassifier if self.classifies_ else neural_network.MLPRegressor
        net = kind(
            hidden_layer_sizes=self.layers, alpha=self.decay, learning_rate_init=self.rate,
            batch_size=int(np.clip(len(y) // 30, 4, 256)), random_state=np.random.RandomState(self.task.seed),
        )  # fmt: skip
        classes = {"classes": np.arange(len(self.classes_))} if self.classifies_ else {}
        best, stale, average = np.inf, 0, None
        for _ in range(200):
            began = time.monotonic()
            net.partial_fit(fitted, target[~held_out], **classes)
            average = _averaged(average, net)
            predicted = (average.predict_proba if self.classifies_ else average.predict)(
                checked if held_out.any() else x
            )
            loss = _loss(predicted, target[held_out] if held_out.any() else target)
            stale = 0 if loss < best * 0.9995 else stale + 1
            if loss < best:
                best, self.model_ = loss, copy.deepcopy(average)
            if stale >= 5 or self._seconds_left() < time.monotonic() - began:
                break

    def _predict(self, x: Any) -> ndarray:
        return super()._predict(x.astype("float32")) * self.spread_ + self.centre_


def _averaged(average: Any, net: Any) -> Any:
    """A running mean of the weights, which is steadier than any one epoch's."""
    if average is None:
        return copy.deepcopy(net)
    for mean, latest in zip(average.coefs_ + average.intercepts_, net.coefs_ + net.intercepts_, strict=True):
        mean += 0.4 * (latest - mean)
    return average


def _loss(predicted: ndarray, y: ndarray) -> float:
    if predicted.ndim == 2:
        return float(-np.log(predicted[np.arange(len(y)), y] + 1e-9).mean())
    return float(((predicted - y) ** 2).mean())


def _filled(x: Any) -> Any:
    """Categories as their codes, and missing numbers as 0 beside their count. Trees fit far faster without NaN."""
    if not isinstance(x, pd.DataFrame):
        return x
    matrix = x.assign(**{name: x[name].cat.codes for name in categories_of(x)}).to_numpy("float32")
    gaps = np.isnan(matrix)
    return np.column_stack([np.where(gaps, 0, matrix), gaps.sum(axis=1)]).astype("float32")
