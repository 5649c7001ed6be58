"""Each metric's formula, over arrays.

`truth` is one class number per row, or a column per target. `answer` is what a submission holds: a column per
class or target, one class number per row for labels, or k class numbers per row for a ranking. Several targets
are scored one by one and averaged.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from autokg.contest.metrics import Metric

Formula = Callable[[ndarray, ndarray], float]
# How many rows each one stands for.
Counts = ndarray | None
_EPSILON = 1e-15


def score(metric: Metric, truth: ndarray, answer: ndarray) -> float:
    """NaN where the metric is undefined, as AUC is on rows of one class."""
    assert not metric.is_custom, "a custom metric needs the rows' ids: see custom_metric.CustomMetric"
    with np.errstate(all="ignore"):
        return float(FORMULAS[metric.family](truth, answer))


def of_counts(metric: Metric, truth: ndarray, answer: ndarray, counts: ndarray) -> float:
    """A metric of labels, other than accuracy, from how often each pair of a true and a given class occurs."""
    with np.errstate(all="ignore"):
        return float(_OF_COUNTS[metric.family](truth, answer, counts))


def _by_column(formula: Formula) -> Formula:
    """Apply a formula to each target, to the positive one of two classes, or to each class against the rest."""

    def averaged(truth: ndarray, answer: ndarray) -> float:
        if truth.ndim == 1:
            classes = [1] if answer.shape[1] == 2 else np.unique(truth)
            return float(np.mean([formula((truth == c).astype(float), answer[:, c]) for c in classes]))
        return float(np.mean([formula(y, p) for y, p in zip(truth.T, answer.T, strict=True)]))

    return averaged


def _ranks(values: ndarray) -> ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]


def _auc(y: ndarray, p: ndarray) -> float:
    positives = y.sum()
    return (_ranks(p) @ y - positives * (positives + 1) / 2) / (positives * (len(y) - positives))


def _gini(y: ndarray, p: ndarray) -> float:
    centred = y - y.mean()
    return (_ranks(p) @ centred) / (_ranks(y) @ centred)


def _average_precision(y: ndarray, p: ndarray) -> float:
    _, inverse, counts = np.unique(-p, return_inverse=True, return_counts=True)
    hits = np.bincount(inverse, weights=y)
    return hits @ (np.cumsum(hits) / np.cumsum(counts)) / y.sum()


def _surprise(truth: ndarray, answer: ndarray) -> ndarray:
    """Each row's log loss, after scaling the row to sum to 1 and clipping it, as Kaggle does."""
    logs = -np.log(np.clip(answer / answer.sum(axis=1, keepdims=True), _EPSILON, 1 - _EPSILON))
    return logs[np.arange(len(truth)), truth] if truth.ndim == 1 else (truth * logs).sum(axis=1)


def _balanced_log_loss(truth: ndarray, answer: ndarray) -> float:
    counts = np.bincount(truth)
    return (np.bincount(truth, weights=_surprise(truth, answer))[counts > 0] / counts[counts > 0]).mean()


def _binary_log_loss(y: ndarray, p: ndarray) -> float:
    return -np.log(np.clip(np.where(y == 1, p, 1 - p), _EPSILON, 1 - _EPSILON)).mean()


def _brier(truth: ndarray, answer: ndarray) -> float:
    if truth.ndim == 1 and answer.shape[1] > 2:
        return ((answer - np.eye(answer.shape[1])[truth]) ** 2).sum(axis=1).mean()
    return _by_column(_mse)(truth, answer)


def _confusion(truth: ndarray, answer: ndarray, counts: Counts) -> ndarray:
    """Counts by true and predicted class, over the classes that occur in either."""
    size = int(max(truth.max(), answer.max())) + 1
    cells = np.bincount(truth * size + answer, counts, size * size).reshape(size, size).astype(float)
    present = cells.sum(axis=0) + cells.sum(axis=1) > 0
    return cells[present][:, present]


def _tallies(truth: ndarray, answer: ndarray, counts: Counts = None) -> ndarray:
    """Three rows, of hits, true cases and predicted cases, with a column for each class or target."""
    if truth.ndim == 2:
        return np.array([(truth * answer).sum(axis=0), truth.sum(axis=0), answer.sum(axis=0)])
    size, hits = int(max(truth.max(), answer.max())) + 1, (truth == answer) * (1 if counts is None else counts)
    cases = (truth, hits), (truth, counts), (answer, counts)
    tallies = np.array([np.bincount(labels, weights, size) for labels, weights in cases])
    return tallies[:, tallies.any(axis=0)]


def _f(tallies: ndarray, beta: float = 1) -> ndarray:
    hits, actual, predicted = tallies
    return np.nan_to_num((1 + beta**2) * hits / (beta**2 * actual + predicted))


def _f_of_positives(beta: float) -> Callable[..., float]:
    """With several labels a row, Kaggle's "mean F-score" averages over rows."""

    def formula(truth: ndarray, answer: ndarray, counts: Counts = None) -> float:
        if truth.ndim == 2:
            return _f(_tallies(truth.T, answer.T), beta).mean()
        cases = np.array([truth * answer, truth, answer])
        return float(_f(cases.sum(axis=1) if counts is None else cases @ counts, beta))

    return formula


def _f1_weighted(truth: ndarray, answer: ndarray, counts: Counts = None) -> float:
    tallies = _tallies(truth, answer, counts)
    return _f(tallies) @ tallies[1] / tallies[1].sum()


def _balanced_accuracy(truth: ndarray, answer: ndarray, counts: Counts = None) -> float:
    hits, actual, _ = _tallies(truth, answer, counts)
    return (hits[actual > 0] / actual[actual > 0]).mean()


def _mcc(truth: ndarray, answer: ndarray, counts: Counts = None) -> float:
    tallies = _tallies(truth, answer, counts)
    hits, actual, predicted = tallies / tallies[1].sum()
    spread = (1 - actual @ actual) * (1 - predicted @ predicted)
    return (hits.sum() - actual @ predicted) / np.sqrt(spread) if spread > 0 else 0.0


def _kappa(power: int) -> Callable[..., float]:
    def formula(truth: ndarray, answer: ndarray, counts: Counts = None) -> float:
        observed = _confusion(truth, answer, counts)
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
        apart = np.abs(np.subtract.outer(*[np.arange(len(observed))] * 2))
        weights = apart**power * (apart > 0)
        return 1 - (weights * observed).sum() / (weights * expected).sum()

    return formula


def _first_hit(worth: Callable[[ndarray], ndarray]) -> Formula:
    """With one right answer a row, a ranking is worth `worth(place)` of its first hit."""
    return lambda truth, answer: ((answer == truth[:, None]) * worth(np.arange(answer.shape[1]) + 1.0)).max(1).mean()


def _mse(y: ndarray, p: ndarray) -> float:
    return ((y - p) ** 2).mean()


def _msle(y: ndarray, p: ndarray) -> float:
    return _mse(np.log1p(y), np.log1p(p))


def _relative(y: ndarray, p: ndarray) -> ndarray:
    """Errors as shares of the truth. Rows whose truth is 0 are left out, as hosts of these metrics do."""
    return (y - p)[y != 0] / y[y != 0]


def _pearson(y: ndarray, p: ndarray) -> float:
    """A constant prediction has no correlation, rather than an undefined one."""
    return 0.0 if np.ptp(p) == 0 else np.corrcoef(y, p)[0, 1]


_OF_COUNTS: dict[str, Callable[..., float]] = {
    "balanced_accuracy": _balanced_accuracy,
    "f1": _f_of_positives(1),
    "f2": _f_of_positives(2),
    "f1_macro": lambda *cases: _f(_tallies(*cases)).mean(),
    "f1_micro": lambda *cases: float(_f(_tallies(*cases).sum(axis=1))),
    "f1_weighted": _f1_weighted,
    "mcc": _mcc,
    "kappa": _kappa(0),
    "qwk": _kappa(2),
}
FORMULAS: dict[str, Formula] = {
    **_OF_COUNTS,
    "accuracy": lambda y, p: (y == p).reshape(len(y), -1).all(axis=1).mean(),
    "map": _first_hit(lambda place: 1 / place),
    "ndcg": _first_hit(lambda place: 1 / np.log2(place + 1)),
    "auc": _by_column(_auc),
    "gini": _by_column(_gini),
    "average_precision": _by_column(_average_precision),
    "log_loss": lambda y, p: _surprise(y, p).mean(),
    "balanced_log_loss": _balanced_log_loss,
    "mean_log_loss": _by_column(_binary_log_loss),
    "brier": _brier,
    "mse": _by_column(_mse),
    "rmse": _by_column(lambda y, p: np.sqrt(_mse(y, p))),
    "msle": _by_column(_msle),
    "rmsle": _by_column(lambda y, p: np.sqrt(_msle(y, p))),
    "rmspe": _by_column(lambda y, p: np.sqrt((_relative(y, p) ** 2).mean())),
    "mae": _by_column(lambda y, p: np.abs(y - p).mean()),
    "median_ae": _by_column(lambda y, p: float(np.median(np.abs(y - p)))),
    "mape": _by_column(lambda y, p: np.abs(_relative(y, p)).mean()),
    "smape": _by_column(lambda y, p: 200 * np.nan_to_num(np.abs(y - p) / (np.abs(y) + np.abs(p))).mean()),
    "wape": _by_column(lambda y, p: np.abs(y - p).sum() / np.abs(y).sum()),
    "r2": _by_column(lambda y, p: 1 - _mse(y, p) / y.var()),
    "pearson": _by_column(_pearson),
    "spearman": _by_column(lambda y, p: _pearson(_ranks(y), _ranks(p))),
}
