"""Aligns a base experiment's stored predictions with a fold's rows, for `task.oof`."""

from functools import cached_property

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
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
        if (oof.shape[1], len(test)) != (len(validated), len(test_rows)):
            validated, rows, test_rows = self._sample_rows
        # The same repeat, so that no prediction for a validation row comes from a model that has seen any of them.
        spread = np.full((max(rows.max(), validated.max()) + 1, oof.shape[2]), np.nan, np.result_type(oof, float))
        spread[validated] = oof[folds.repeat_of(self._fold)]
        fitted, held_out = (spread[rows[part]] for part in folds.rows(self._fold))
        return fitted, np.vstack([held_out, test[test_rows]])

    @cached_property
    def _sample_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a sample: the whole data's validated rows, and where the sample's train and test rows lie in it."""
        workspace = Workspace(self._data.files.folder.parent.parent)
        whole = Dataset.load(workspace, self._data.competition)
        # An id may be repeated among the train rows, and a list cannot be hashed.
        names = [name for name in whole.test.columns if whole.competition.columns.get(name) != "list"]

        def places(sample: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
            ours, all_ = (pd.util.hash_pandas_object(side[names], index=False).to_numpy() for side in (sample, table))
            distinct, first = np.unique(all_, return_index=True)
            return first[np.searchsorted(distinct, ours)]

        validated = Folds.load(workspace, whole).validated
        return validated, places(self._data.train, whole.train), places(self._data.test, whole.test)
