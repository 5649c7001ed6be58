"""Aligns a base experiment's stored predictions with a fold's rows, for `task.oof`."""

import numpy as np

from autokg.base.errors import UserError
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds


class Aligner:
    def __init__(self, data: Dataset, folds: Folds, fold: int) -> None:
        self._data = data
        self._folds = folds
        self._fold = fold

    def align(self, oof: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predictions for the fold's train rows; and for its validation rows followed by the real test rows."""
        folds, validated = self._folds, self._folds.validated
        if not len(validated):
            return np.full((len(self._data.train), 1), np.nan), test
        scheme = self._data.competition.validation
        if scheme.folds == 1 and not (folds.forward or scheme.file) and self._data.form.is_numeric:
            raise UserError(
                "task.oof: with a single holdout, no train row has an out-of-fold prediction to stack on.",
                "`autokg blend` still mixes the experiments. To stack: autokg validation set --folds 5",
            )
        rows, test_rows = np.arange(len(self._data.train)), np.arange(len(self._data.test))
        validated, rows, test_rows = self._data.in_whole or (validated, rows, test_rows)
        # The same repeat, so that no prediction for a validation row comes from a model that has seen any of them.
        spread = np.full((max(rows.max(), validated.max()) + 1, oof.shape[2]), np.nan, np.result_type(oof, float))
        spread[validated] = oof[folds.repeat_of(self._fold)]
        fitted, held_out = (spread[rows[part]] for part in folds.rows(self._fold))
        return fitted, np.vstack([held_out, test[test_rows]])
