"""Each metric's formula, over arrays.

`truth` is one class number per row, or a column per target. `answer` is what a submission holds: a column per
class or target, one class number per row for labels, or k class numbers per row for a ranking. Several targets
are scored one by one and averaged. A row of weight 3 counts as three rows would.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from autokg.contest.metrics import Metric

# None where all rows count alike.
Weights = ndarray | None
Formula = Callable[[ndarray, ndarray, Weights], float]
_EPSILON = 1e-15


def score(metric: Metric, truth: ndarray, answer: ndarray, weights: Weights = None) -> float:
    """NaN where the metric is undefined, as AUC is on rows of one class."""
    assert not metric.is_custom, "a custom metric needs the rows' ids: see custom_metric.CustomMetric"
    with np.errstate(all="ignore"):
        return float(FORMULAS[metric.family](truth, answer, weights))


def _mean(values: ndarray, w: Weights) -> float:
    return values.mean() if w is None else values @ w / w.sum()


def _times(values: ndarray, w: Weights) -> ndarray:
    return values if w is None else values * w


def _by_column(formula: Formula) -> Formula:
    """Apply a formula to each target, to the positive one of two classes, or to each class against the rest."""

    def averaged(truth: ndarray, answer: ndarray, w: Weights) -> float:
        if truth.ndim == 1:
            classes = [1] if answer.shape[1] == 2 else np.unique(truth)
            return float(np.mean([formula((truth == c).astype(float), answer[:, c], w) for c in classes]))
        return float(np.mean([formula(y, p, w) for y, p in zip(truth.T, answer.T, strict=True)]))

    return averaged


def _ranks(values: ndarray, w: Weights) -> ndarray:
    """The weight of the rows below each value, and half that of the rows that equal it."""
    inverse = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(inverse, w)
    return (np.cumsum(counts) - counts / 2)[inverse]


def _auc(y: ndarray, p: ndarray, w: Weights) -> float:
    positives, negatives = _times(y, w), _times(1 - y, w)
    return _ranks(p, negatives) @ positives / (positives.sum() * negatives.sum())


def _gini(y: ndarray, p: ndarray, w: Weights) -> float:
    centred = _times(y - _mean(y, w), w)
    return (_ranks(p, w) @ centred) / (_ranks(y, w) @ centred)


def _average_precision(y: ndarray, p: ndarray, w: Weights) -> float:
    inverse = np.unique(-p, return_inverse=True)[1]
    hits = np.bincount(inverse, _times(y, w))
    return hits @ np.nan_to_num(np.cumsum(hits) / np.cumsum(np.bincount(inverse, w))) / hits.sum()


def _surprise(truth: ndarray, answer: ndarray) -> ndarray:
    """Each row's log loss, after scaling the row to sum to 1 and clipping it, as Kaggle does."""
    logs = -np.log(np.clip(answer / answer.sum(axis=1, keepdims=True), _EPSILON, 1 - _EPSILON))
    return logs[np.arange(len(truth)), truth] if truth.ndim == 1 else (truth * logs).sum(axis=1)


def _balanced_log_loss(truth: ndarray, answer: ndarray, w: Weights) -> float:
    counts = np.bincount(truth, w)
    return (np.bincount(truth, _times(_surprise(truth, answer), w))[counts > 0] / counts[counts > 0]).mean()


def _binary_log_loss(y: ndarray, p: ndarray, w: Weights) -> float:
    return -_mean(np.log(np.clip(np.where(y == 1, p, 1 - p), _EPSILON, 1 - _EPSILON)), w)


def _brier(truth: ndarray, answer: ndarray, w: Weights) -> float:
    if truth.ndim == 1 and answer.shape[1] > 2:
        return _mean(((answer - np.eye(answer.shape[1])[truth]) ** 2).sum(axis=1), w)
    return _by_column(_mse)(truth, answer, w)


def _confusion(truth: ndarray, answer: ndarray, w: Weights) -> ndarray:
    """Counts by true and predicted class, over the classes that occur in either."""
    size = int(max(truth.max(), answer.max())) + 1
    cells = np.bincount(truth * size + answer, w, size * size).reshape(size, size).astype(float)
    present = cells.sum(axis=0) + cells.sum(axis=1) > 0
    return cells[present][:, present]


def _tallies(truth: ndarray, answer: ndarray, w: Weights) -> ndarray:
    """Three rows, of hits, true cases and predicted cases, with a column for each class or target."""
    if truth.ndim == 2:
        return np.array([_times(cases.T, w).sum(axis=1) for cases in (truth * answer, truth, answer)])
    size = int(max(truth.max(), answer.max())) + 1
    cases = (truth, _times(truth == answer, w)), (truth, w), (answer, w)
    tallies = np.array([np.bincount(labels, weights, size) for labels, weights in cases])
    return tallies[:, tallies.any(axis=0)]


def _f(tallies: ndarray, beta: float = 1) -> ndarray:
    hits, actual, predicted = tallies
    return np.nan_to_num((1 + beta**2) * hits / (beta**2 * actual + predicted))


def _f_of_positives(beta: float) -> Formula:
    """With several labels a row, Kaggle's "mean F-score" averages over rows."""

    def formula(truth: ndarray, answer: ndarray, w: Weights) -> float:
        if truth.ndim == 2:
            return _mean(_f(_tallies(truth.T, answer.T, None), beta), w)
        return float(_f(_times(np.array([truth * answer, truth, answer]), w).sum(axis=1), beta))

    return formula


def _f1_weighted(truth: ndarray, answer: ndarray, w: Weights) -> float:
    tallies = _tallies(truth, answer, w)
    return _f(tallies) @ tallies[1] / tallies[1].sum()


def _balanced_accuracy(truth: ndarray, answer: ndarray, w: Weights) -> float:
    hits, actual, _ = _tallies(truth, answer, w)
    return (hits[actual > 0] / actual[actual > 0]).mean()


def _mcc(truth: ndarray, answer: ndarray, w: Weights) -> float:
    tallies = _tallies(truth, answer, w)
    hits, actual, predicted = tallies / tallies[1].sum()
    spread = (1 - actual @ actual) * (1 - predicted @ predicted)
    return (hits.sum() - actual @ predicted) / np.sqrt(spread) if spread > 0 else 0.0


def _kappa(power: int) -> Formula:
    def formula(truth: ndarray, answer: ndarray, w: Weights) -> float:
        observed = _confusion(truth, answer, w)
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
        apart = np.abs(np.subtract.outer(*[np.arange(len(observed))] * 2))
        costs = apart**power * (apart > 0)
        return 1 - (costs * observed).sum() / (costs * expected).sum()

    return formula


def _first_hit(worth: Callable[[ndarray], ndarray]) -> Formula:
    """With one right answer a row, a ranking is worth `worth(place)` of its first hit."""
    return lambda y, p, w: _mean(((p == y[:, None]) * worth(np.arange(p.shape[1]) + 1.0)).max(axis=1), w)


def _mse(y: ndarray, p: ndarray, w: Weights) -> float:
    return _mean((y - p) ** 2, w)


def _msle(y: ndarray, p: ndarray, w: Weights) -> float:
    return _mse(np.log1p(y), np.log1p(p), w)


def _median_error(y: ndarray, p: ndarray, w: Weights) -> float:
    errors = np.abs(y - p)
    if w is None:
        return float(np.median(errors))
    order = np.argsort(errors)
    below = np.cumsum(w[order])
    middle = [np.searchsorted(below, below[-1] / 2, "left"), np.searchsorted(below, below[-1] / 2, "right")]
    return errors[order].take(middle, mode="clip").mean()


def _relative(y: ndarray, p: ndarray, w: Weights, power: int) -> float:
    """The mean error as a share of the truth. Rows whose truth is 0 are left out, as hosts of these metrics do."""
    kept = y != 0
    return _mean(np.abs((y - p)[kept] / y[kept]) ** power, None if w is None else w[kept])


def _pearson(y: ndarray, p: ndarray, w: Weights) -> float:
    """A constant prediction has no correlation, rather than an undefined one."""
    if np.ptp(p) == 0:
        return 0.0
    y, p = y - _mean(y, w), p - _mean(p, w)
    return _mean(y * p, w) / np.sqrt(_mean(y * y, w)) / np.sqrt(_mean(p * p, w))


FORMULAS: dict[str, Formula] = {
    "accuracy": lambda y, p, w: _mean((y == p).reshape(len(y), -1).all(axis=1), w),
    "balanced_accuracy": _balanced_accuracy,
    "f1": _f_of_positives(1),
    "f2": _f_of_positives(2),
    "f0.5": _f_of_positives(0.5),
    "f1_macro": lambda y, p, w: _f(_tallies(y, p, w)).mean(),
    "f1_micro": lambda y, p, w: float(_f(_tallies(y, p, w).sum(axis=1))),
    "f1_weighted": _f1_weighted,
    "mcc": _mcc,
    "kappa": _kappa(0),
    "qwk": _kappa(2),
    "map": _first_hit(lambda place: 1 / place),
    "ndcg": _first_hit(lambda place: 1 / np.log2(place + 1)),
    "auc": _by_column(_auc),
    "gini": _by_column(_gini),
    "average_precision": _by_column(_average_precision),
    "log_loss": lambda y, p, w: _mean(_surprise(y, p), w),
    "balanced_log_loss": _balanced_log_loss,
    "mean_log_loss": _by_column(_binary_log_loss),
    "brier": _brier,
    "mse": _by_column(_mse),
    "rmse": _by_column(lambda y, p, w: np.sqrt(_mse(y, p, w))),
    "msle": _by_column(_msle),
    "rmsle": _by_column(lambda y, p, w: np.sqrt(_msle(y, p, w))),
    "rmspe": _by_column(lambda y, p, w: np.sqrt(_relative(y, p, w, 2))),
    "mae": _by_column(lambda y, p, w: _mean(np.abs(y - p), w)),
    "median_ae": _by_column(_median_error),
    "mape": _by_column(lambda y, p, w: _relative(y, p, w, 1)),
    "smape": _by_column(lambda y, p, w: 200 * _mean(np.nan_to_num(np.abs(y - p) / (np.abs(y) + np.abs(p))), w)),
    "wape": _by_column(lambda y, p, w: _mean(np.abs(y - p), w) / _mean(np.abs(y), w)),
    "r2": _by_column(lambda y, p, w: 1 - _mse(y, p, w) / _mean((y - _mean(y, w)) ** 2, w)),
    "pearson": _by_column(_pearson),
    "spearman": _by_column(lambda y, p, w: _pearson(_ranks(y, w), _ranks(p, w), w)),
}
