"""The sample that a smoke run is tried on: two folds of a few thousand rows."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from autokg.contest import splits
from autokg.contest.folds import Folds
from autokg.referee.scorer import Scorer

_TRAIN_ROWS, _TEST_ROWS = 5000, 500
# Where each row names a file, such as an image.
_FILES = 300
_ROWS_A_CLASS = 10


def sampled(whole: Scorer) -> Scorer:
    data, folds, random = whole.data, whole.folds, np.random.RandomState(0)
    most = _FILES if "file" in data.competition.columns.values() else _TRAIN_ROWS
    if folds.forward:
        # The last validated window and the fit on all rows. Lags need the rows on both sides of its start.
        places = np.where(folds.assignment[0] == folds.per_repeat - 1, 0, -1)
        by_time = np.argsort(splits.clock(data.train[data.competition.validation.column]), kind="stable")
        past, window = by_time[places[by_time] < 0], by_time[places[by_time] == 0]
        rows = np.r_[past[-most:], window[: most // 4]]
    else:
        places = np.where(folds.assignment[0] < 2, folds.assignment[0], -1)
        rows = random.permutation(len(places))[:most]
    rows = np.union1d(rows, _of_each_class(data.truth, random))
    test = np.sort(random.permutation(len(data.test))[: min(most, _TEST_ROWS)])
    sample = replace(
        data, train=data.train.iloc[rows].reset_index(drop=True), truth=data.truth[rows],
        test=data.test.iloc[test].reset_index(drop=True), ids=data.ids.iloc[test].reset_index(drop=True),
        order=np.arange(len(test)),
    )  # fmt: skip
    return Scorer(sample, Folds(places[None, rows], folds.blocks[rows], folds.forward))


def _of_each_class(truth: ndarray, random: np.random.RandomState) -> ndarray:
    """A model that met too few classes would fail here, and not on the whole data."""
    shuffled = random.permutation(len(truth))
    if truth.ndim == 1:
        by_class = shuffled[np.argsort(truth[shuffled], kind="stable")]
        classes = truth[by_class]
        return by_class[np.arange(len(truth)) - np.searchsorted(classes, classes) < _ROWS_A_CLASS]
    if np.isin(truth, (0, 1)).all():
        return np.concatenate([shuffled[column[shuffled] == 1][:_ROWS_A_CLASS] for column in truth.T])
    return shuffled[:0]
