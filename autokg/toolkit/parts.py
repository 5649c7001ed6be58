"""What the toolkit's transformers and models share."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import BaseEstimator, TransformerMixin

from autokg.contest import metrics
from autokg.runtime.task import Task
from autokg.toolkit.checks import INFINITE, MISSING

T = TypeVar("T")
# From here on memory counts for more than the last digits, and numbers are kept in single precision.
MANY_ROWS = 100_000
# In `task.groups`, the rows that only ever train.
ONLY_TRAINS = -1

_PARTS = 5
# Held-out rows beyond this many tell a model little more about its own settings.
_ENOUGH_ROWS = 2500


class Transformer(TransformerMixin, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return True


class Model(BaseEstimator):
    """Classifies where the target holds whole class numbers, as `fit_and_predict` passes them, and else regresses."""

    task: Task
    # What predicting a row costs, where fitting one costs 1.
    _predicting = 0.15
    # The values that it cannot take.
    refuses: tuple[str, ...] = (MISSING, INFINITE)

    def fit(self, x: Any, y: Any, sample_weight: ndarray | None = None) -> Self:
        y = np.asarray(y)
        self.classifies_ = y.dtype.kind != "f"
        share = 0.92 * len(y) / (len(y) + self._predicting * len(self.task.real_test))
        self._reserve = self.task.seconds_left * (1 - share / self.task.fits_left)
        if self.classifies_ and y.ndim == 1:
            self.classes_, y = np.unique(y, return_inverse=True)
        self._fit(x, y, sample_weight)
        return self

    def predict_proba(self, x: Any) -> ndarray:
        return self._predict(x)

    def predict(self, x: Any) -> ndarray:
        return self.classes_[self._predict(x).argmax(axis=1)] if self.classifies_ else self._predict(x)

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        raise NotImplementedError

    def _predict(self, x: Any) -> ndarray:
        return self.model_.predict_proba(x) if self.classifies_ else self.model_.predict(x)

    def _once(self, find: Callable[[], T]) -> T:
        """A setting that one fold finds for all."""
        return self.task.once(f"{type(self).__name__} of {self._description()}", find, each=True)

    def _description(self) -> str:
        plain = int | float | str | tuple | dict
        return repr([value for value in self.get_params(deep=False).values() if isinstance(value, plain)])

    def _checks(self, y: ndarray, most: int = 4) -> list[ndarray]:
        """Masks of rows for the model's own checks: several where one would be too small to trust."""
        # With few folds to share what is found, more checks would cost as much as the fits.
        own = max(1, len(y) - int(outsiders(self.task, len(y)).sum()))
        most = min(most, 2 * self.task.validation.repeats, math.ceil(_ENOUGH_ROWS * _PARTS / own))
        return list(islice(held_out(self.task, y), most))

    def _has_time(self, seconds: float = 0) -> bool:
        return self.task.has_time(self._reserve + seconds)

    def _seconds_left(self) -> float:
        """Only for use within `_once`. An export could not repeat anything else that went by it."""
        return max(0.0, self.task.seconds_left - self._reserve)


def held_out(task: Task, y: ndarray) -> Iterator[ndarray]:
    """Masks of a fifth of the rows each, spread over the target. Groups stay whole, and each class keeps a row. Added
    rows are in none: settings must suit the competition's own.
    """
    dice, key = np.random.RandomState(task.seed), y.reshape(len(y), -1)[:, 0]
    order = np.lexsort((dice.rand(len(y)), key))
    own = ~outsiders(task, len(y))
    part = np.full(len(y), -1, "int8")
    part[order[own[order]]] = np.arange(own.sum(), dtype="int32") % _PARTS
    if task.groups is not None and len(task.groups) == len(y):
        names, groups = np.unique(task.groups[own], return_inverse=True)
        if len(names) >= 2 * _PARTS:
            part[own] = dice.permutation(len(names))[groups] % _PARTS
    if y.dtype.kind != "f":
        part[order[np.searchsorted(key[order], np.unique(key))]] = -1
    return (part == number for number in range(_PARTS) if 0 < (part == number).sum() < len(y) - 1)


def outsiders(task: Task, rows: int) -> ndarray:
    """Which of the rows that a model is being fitted to are not the competition's own."""
    if task.groups is not None and len(task.groups) == rows:
        return task.groups == ONLY_TRAINS
    return task.added if len(task.added) == rows else np.zeros(rows, bool)


def loss_of(predicted: ndarray, y: ndarray, metric: str) -> float:
    """A smooth stand-in for the metric, for class numbers or for values."""
    if y.dtype.kind != "f":
        return float(-np.log(predicted[np.arange(len(y)), y] + 1e-9).mean())
    return float((np.abs(predicted - y) ** (1 if metrics.traits(metric).absolute else 2)).mean())


def rows_of(values: Any, rows: ndarray) -> Any:
    """Of a table, a matrix, or weights that may be None."""
    return None if values is None else values.iloc[rows] if isinstance(values, pd.DataFrame) else values[rows]


def categories_of(table: pd.DataFrame) -> list[str]:
    return [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def numbers_of(table: pd.DataFrame) -> list[str]:
    types = {name: dtype for name, dtype in table.dtypes.items() if not isinstance(dtype, pd.CategoricalDtype)}
    if raw := [name for name, dtype in types.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise TypeError(f"{raw[0]} is neither a number nor a category. Put TableFeatures(task) first in the pipeline")
    return list(types)


def survives_single(values: ndarray) -> bool:
    """Whether single precision still tells these numbers apart. It does not for a few hours of timestamps."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    size = max(-low, high)
    return bool(not low < high or 1e-30 < size < min(1e30, 1000 * (high - low)))


def as_matrix(x: Any, dtype: str = "float64") -> Any:
    """Plain numbers, with categories as their codes. Boosters refuse many of the column names that people use."""
    if not isinstance(x, pd.DataFrame):
        return x
    matrix = np.empty(x.shape, dtype, order="F")
    for at, (_, column) in enumerate(x.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.array.codes
            matrix[:, at] = np.where(codes < 0, np.nan, codes)
        else:
            matrix[:, at] = column
    return matrix


def category_places(x: Any) -> list[int]:
    types = x.dtypes if isinstance(x, pd.DataFrame) else []
    return [at for at, dtype in enumerate(types) if isinstance(dtype, pd.CategoricalDtype)]


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    return side_by_side([table, pd.DataFrame(added, index=table.index)]) if added else table


def side_by_side(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The data may have a column of the very name that a part gives to one of its own."""
    table = pd.concat(tables, axis=1)
    return table if table.columns.is_unique else table.set_axis(unique_names(table.columns), axis=1)


def unique_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name = f"{name}_{len(taken)}"
        taken[name] = None
    return list(taken)
