"""The subsample for a smoke run: two folds of a few thousand rows."""

from dataclasses import replace

import numpy as np

from autokg.contest import splits
from autokg.contest.folds import Folds
from autokg.referee.item_scorer import scorer_for
from autokg.referee.scorer import Scorer

_TRAIN_ROWS, _TEST_ROWS = 5000, 500
# Where each row names a file, such as an image.
_FILES = 300
_ROWS_A_CLASS = 10


def sampled(whole: Scorer) -> Scorer:
    data, folds, rng = whole.data, whole.folds, np.random.RandomState(0)
    if not data.competition.traits.is_validated:
        return whole
    most = _FILES if "file" in data.competition.columns.values() else _TRAIN_ROWS
    if folds.forward:
        # The last validated window and the fit on all rows. Lags need the rows on both sides of its start.
        assignment = np.where(folds.assignment[0] == folds.per_repeat - 1, 0, -1)
        by_time = np.argsort(splits.clock(data.train[data.competition.validation.column]), kind="stable")
        past, window = by_time[assignment[by_time] < 0], by_time[assignment[by_time] == 0]
        rows = np.r_[past[-most:], window[: most // 4]]
    else:
        assignment = np.where(folds.assignment[0] < 2, folds.assignment[0], -1)
        rows = rng.permutation(len(assignment))[:most]
    # A model that met too few classes would fail here, and not on the whole data.
    rows = np.union1d(rows, whole.form.rows_of_each_class(data.truth, rng.permutation(len(assignment)), _ROWS_A_CLASS))
    test = np.sort(rng.permutation(len(data.test))[: min(most, _TEST_ROWS)])
    sample = replace(
        data, train=data.train.iloc[rows].reset_index(drop=True), truth=data.truth[rows],
        test=data.test.iloc[test].reset_index(drop=True), ids=data.ids.iloc[test].reset_index(drop=True),
        order=np.arange(len(test)), in_whole=(folds.validated, rows, test),
    )  # fmt: skip
    return scorer_for(sample, Folds(assignment[None, rows], folds.blocks[rows], folds.forward))
