"""Base classes and array functions for the toolkit's transformers and models."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from autokg.contest import metrics
from autokg.runtime.task import Task
from autokg.toolkit.checks import INFINITE, MISSING

T = TypeVar("T")
# From this many rows on, memory matters more than precision, and numbers are kept as float32.
MANY_ROWS = 100_000
# In `task.groups`, marks the rows that are never held out.
TRAIN_ONLY = -1

_HOLDOUT_FOLDS = 5
# More holdout rows than this hardly improve a choice of hyperparameters.
_ENOUGH_ROWS = 2500


@dataclass_transform(eq_default=False)
class Estimator(BaseEstimator):
    """A scikit-learn estimator whose annotated fields are its constructor's arguments, as in a dataclass."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # An experiment's own subclass keeps the constructor that it defines or inherits.
        if cls.__module__.startswith(f"{__package__}."):
            dataclass(eq=False, repr=False)(cls)


class Transformer(TransformerMixin, Estimator):
    """A subclass defines `transform`, and either `fit` or `fit_transform`."""

    def fit(self, x: Any, y: Any = None) -> Self:
        self.fit_transform(x, y)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Model(Estimator):
    """A classifier if the target has an integer dtype, and otherwise a regressor. A subclass defines `_fit`."""

    task: Task
    # The time to predict a row, relative to the time to fit one.
    _predict_cost = 0.15
    # The input values that the model cannot handle.
    refuses: ClassVar[tuple[str, ...]] = (MISSING, INFINITE)
    # From `rescaling`. The defaults serve models that were saved without them.
    target_level_ = 0.0
    target_unit_ = 1.0

    def fit(self, x: Any, y: Any, sample_weight: ndarray | None = None) -> Self:
        y = np.asarray(y)
        self.classifies_ = y.dtype.kind != "f"
        share = 0.92 * len(y) / (len(y) + self._predict_cost * len(self.task.real_test))
        self._reserve = self.task.seconds_left * (1 - share / self.task.fits_left)
        if self.classifies_ and y.ndim == 1:
            self.classes_, y = np.unique(y, return_inverse=True)
        elif not self.classifies_:
            self.target_level_, self.target_unit_ = rescaling(y)
            y = (y - self.target_level_) / self.target_unit_
        self._fit(x, y, sample_weight)
        return self

    def predict_proba(self, x: Any) -> ndarray:
        return self._predict(x)

    def predict(self, x: Any) -> ndarray:
        if self.classifies_:
            return self.classes_[self._predict(x).argmax(axis=1)]
        return self._predict(x) * self.target_unit_ + self.target_level_

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        raise NotImplementedError

    def _predict(self, x: Any) -> ndarray:
        return self.model_.predict_proba(x) if self.classifies_ else self.model_.predict(x)

    def _once(self, find: Callable[[], T]) -> T:
        """A hyperparameter that one fold finds for all."""
        plain = int | float | str | tuple | dict
        arguments = [value for value in self.get_params(deep=False).values() if isinstance(value, plain)]
        return self.task.once(f"{type(self).__name__} of {arguments!r}", find, each=True)

    def _holdouts(self, y: ndarray, most: int = 4) -> list[ndarray]:
        """Holdout masks for early stopping and tuning: several where one would be too small to trust."""
        # With few folds to share the result, more holdouts would cost as much as the fits.
        own = max(1, len(y) - int(train_only_rows(self.task, len(y)).sum()))
        most = min(most, 2 * self.task.validation.repeats, math.ceil(_ENOUGH_ROWS * _HOLDOUT_FOLDS / own))
        return list(islice(holdout_masks(self.task, y), most))

    def _has_time(self, seconds: float = 0) -> bool:
        return self.task.has_time(self._reserve + seconds)

    def _seconds_left(self) -> float:
        """For use within `_once` only, since an export cannot repeat other choices that depend on the time."""
        return max(0.0, self.task.seconds_left - self._reserve)


def fitted(model: Any, x: Any, y: ndarray, weights: ndarray | None) -> Any:
    """Fits a model or a pipeline, with the weights if it takes them."""
    last, prefix = (model[-1], f"{model.steps[-1][0]}__") if isinstance(model, Pipeline) else (model, "")
    if weights is not None and takes_weights(last):
        return model.fit(x, y, **{f"{prefix}sample_weight": weights})
    return model.fit(x, y)


def takes_weights(model: Any) -> bool:
    """A `fit` with keyword arguments, as a search's, hands them on."""
    parameters = inspect.signature(model.fit).parameters
    return "sample_weight" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def holdout_masks(task: Task, y: ndarray) -> Iterator[ndarray]:
    """Stratified 5-fold masks. Groups stay whole, each class keeps a train row, and added rows are never held out."""
    rng, key = np.random.RandomState(task.seed), y.reshape(len(y), -1)[:, 0]
    order = np.lexsort((rng.rand(len(y)), key))
    own = ~train_only_rows(task, len(y))
    part = np.full(len(y), -1, "int8")
    part[order[own[order]]] = np.arange(own.sum(), dtype="int32") % _HOLDOUT_FOLDS
    if task.groups is not None and len(task.groups) == len(y):
        names, groups = np.unique(task.groups[own], return_inverse=True)
        if len(names) >= 2 * _HOLDOUT_FOLDS:
            part[own] = rng.permutation(len(names))[groups] % _HOLDOUT_FOLDS
    if y.dtype.kind != "f":
        part[order[np.searchsorted(key[order], np.unique(key))]] = -1
    return (part == number for number in range(_HOLDOUT_FOLDS) if 0 < (part == number).sum() < len(y) - 1)


def train_only_rows(task: Task, rows: int) -> ndarray:
    """A mask of the training rows that are added or pseudo-labelled."""
    if task.groups is not None and len(task.groups) == rows:
        return task.groups == TRAIN_ONLY
    return task.added if len(task.added) == rows else np.zeros(rows, bool)


def rescaling(y: ndarray) -> tuple[Any, Any]:
    """A level and a unit for each target that float32 or a library's tolerances would blur. Others get 0 and 1."""
    level, spread = y.mean(axis=0), y.std(axis=0)
    is_blurred = (spread > 1e-14 * np.abs(level)) & ((np.abs(level) > 1e3 * spread) | (spread < 1e-4) | (spread > 1e12))
    return (np.where(is_blurred, level, 0.0), np.where(is_blurred, spread, 1.0)) if is_blurred.any() else (0.0, 1.0)


def loss_of(predicted: ndarray, y: ndarray, metric: str) -> float:
    """A smooth surrogate of the metric: log loss for classes, absolute or squared error for values."""
    if y.dtype.kind != "f":
        return float(-np.log(predicted[np.arange(len(y)), y] + 1e-9).mean())
    return float((np.abs(predicted - y) ** (1 if metrics.traits(metric).absolute else 2)).mean())


def rows_of(values: Any, rows: ndarray) -> Any:
    """Selects rows of a DataFrame or an array, and passes None through."""
    return None if values is None else values.iloc[rows] if isinstance(values, pd.DataFrame) else values[rows]


def path_of(task: Task, name: str) -> str:
    """The path of the file that a cell names, or "" if there is no such file."""
    try:
        return str(task.path(name)) if name else ""
    except FileNotFoundError:
        return ""


def require_package(part: object, *packages: str) -> None:
    for package in (package for package in packages if not find_spec(package)):
        raise ImportError(
            f"{type(part).__name__} needs {package}, which the worker provides to an experiment that names the part. "
            "Try it with `autokg experiment run --smoke FILE`"
        )


def categories_of(table: pd.DataFrame) -> list[str]:
    return [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def numbers_of(table: pd.DataFrame) -> list[str]:
    types = {name: dtype for name, dtype in table.dtypes.items() if not isinstance(dtype, pd.CategoricalDtype)}
    if raw := [name for name, dtype in types.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise TypeError(f"{raw[0]} is neither a number nor a category. Put TableFeatures(task) first in the pipeline")
    return list(types)


def fits_float32(values: ndarray) -> bool:
    """Whether float32 still tells these values apart. It does not for a few hours of timestamps."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    size = max(-low, high)
    return bool(not low < high or 1e-30 < size < min(1e30, 1000 * (high - low)))


def as_matrix(x: Any, dtype: str = "float64") -> Any:
    """A numeric matrix, with categories as their codes. Boosters reject many common column names."""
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


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    return concat_columns([table, pd.DataFrame(added, index=table.index)]) if added else table


def concat_columns(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenates columns, renaming any that clash."""
    table = pd.concat(tables, axis=1)
    return table if table.columns.is_unique else table.set_axis(unique_names(table.columns), axis=1)


def unique_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name = f"{name}_{len(taken)}"
        taken[name] = None
    return list(taken)
