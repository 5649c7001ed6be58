"""What the toolkit's transformers and models share."""

import time
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import BaseEstimator, TransformerMixin

from autokg.contest.task import Task


class Transformer(TransformerMixin, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return True


class Model(BaseEstimator):
    """Classifies where the target holds whole class numbers, as `fit_and_predict` passes them, and else regresses."""

    task: Task

    def fit(self, x: Any, y: Any) -> Self:
        y = np.asarray(y)
        self.classifies_ = y.dtype.kind != "f"
        # Predicting a row can take nearly as long as fitting one.
        share = 0.9 * len(y) / (len(y) + 0.5 * len(self.task.real_test))
        self._ends = time.monotonic() + share * self.task.seconds_left / self.task.fits_left
        if self.classifies_:
            self.classes_, y = np.unique(y, return_inverse=True)
        self._fit(x, y)
        return self

    def predict_proba(self, x: Any) -> ndarray:
        return self._predict(x)

    def predict(self, x: Any) -> ndarray:
        return self.classes_[self._predict(x).argmax(axis=1)] if self.classifies_ else self._predict(x)

    def _fit(self, x: Any, y: ndarray) -> None:
        self.model_ = self._estimator(x, y).fit(x, y)

    def _estimator(self, x: Any, y: ndarray) -> Any:
        raise NotImplementedError

    def _predict(self, x: Any) -> ndarray:
        return self.model_.predict_proba(x) if self.classifies_ else self.model_.predict(x)

    def _held_out(self, y: ndarray, share: float) -> ndarray:
        """A mask of rows for the model's own checks. Every class keeps rows to learn from."""
        order = np.lexsort((np.random.RandomState(self.task.seed).rand(len(y)), y))
        mask = np.zeros(len(y), bool)
        mask[order[np.arange(1, len(y) - 1, 1 / share).astype(int)]] = True
        if self.classifies_:
            mask[order[np.searchsorted(y[order], np.unique(y))]] = False
        return mask

    def _seconds_left(self) -> float:
        return self._ends - time.monotonic()


def categories_of(table: pd.DataFrame) -> list[str]:
    return [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def numbers_of(table: pd.DataFrame) -> list[str]:
    names = [name for name, dtype in table.dtypes.items() if not isinstance(dtype, pd.CategoricalDtype)]
    if raw := [name for name in names if not pd.api.types.is_numeric_dtype(table[name])]:
        raise TypeError(f"{raw[0]} is neither a number nor a category. Put TableFeatures(task) first in the pipeline")
    return names


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    return pd.concat([table, pd.DataFrame(added, index=table.index)], axis=1) if added else table
