"""Checks what fit_predict returned, and puts it in one shape: a column for each class or target."""

from typing import Any

import numpy as np
import pandas as pd

from autokg.base.text import listing
from autokg.runtime.task import Task

_SLACK = 1e-4


class InvalidPredictions(Exception):
    pass


def checked(returned: Any, task: Task) -> np.ndarray:
    values = _numbers(returned, task)
    names = task.classes or task.targets
    if task.kind == "regression":
        return _with_columns(values, names, "task.targets")
    if values.shape[1] == 1 and task.kind == "multiclass" and task.metric == "qwk":
        return _between_classes(values[:, 0], task.classes)
    if values.min() < -_SLACK or values.max() > 1 + _SLACK:
        raise InvalidPredictions(
            f"probabilities must lie between 0 and 1, and these run from {values.min():g} to {values.max():g}. "
            "Return predict_proba, not labels or margins"
        )
    values = values.clip(0, 1)
    if task.kind == "multilabel":
        return _with_columns(values, names, "task.targets")
    if task.kind == "binary" and values.shape[1] == 1:
        return np.hstack([1 - values, values])
    totals = _with_columns(values, names, "task.classes").sum(axis=1, keepdims=True)
    if not totals.all():
        raise InvalidPredictions(f"{int((totals == 0).sum())} rows give every class the probability 0")
    return values / totals


def _numbers(returned: Any, task: Task) -> np.ndarray:
    if returned is None:
        raise InvalidPredictions("fit_predict returned nothing. End it with `return predictions`")
    names = task.classes or task.targets
    # Columns that are named after the classes or targets are taken at their word. Pandas' own 0, 1, 2 say nothing.
    if isinstance(returned, pd.DataFrame) and set(returned.columns) == set(names):
        returned = returned if isinstance(returned.columns, pd.RangeIndex) else returned.reindex(columns=names)
    try:
        values = np.asarray(returned, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidPredictions(f"predictions must be numbers, and probabilities for classes ({error})") from None
    rows = len(task.real_test)
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise InvalidPredictions(f"predictions have the shape {values.shape}, and `test` has {rows} rows")
    values = values.reshape(rows, -1)
    # Predictions are stored in single precision, where anything larger is infinite.
    unusable = ~(np.abs(values) < 1e30).all(axis=1)
    if unusable.any():
        raise InvalidPredictions(
            f"predictions are not finite (NaN or infinite) in {int(unusable.sum())} of {rows} rows, "
            f"first in row {int(unusable.argmax())}"
        )
    return values


def _with_columns(values: np.ndarray, names: list[Any], source: str) -> np.ndarray:
    if values.shape[1] != len(names):
        raise InvalidPredictions(
            f"predictions have {values.shape[1]} columns, and need one for each of {source} ({listing(names)})"
        )
    return values


def _between_classes(values: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Ordered classes may be predicted as a number, which is shared out between the two classes around it."""
    places = np.arange(len(classes))
    numeric = not isinstance(classes[0], str)
    place = np.interp(values, classes if numeric else places, places)
    return np.maximum(0, 1 - np.abs(place[:, None] - places))
