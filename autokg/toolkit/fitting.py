"""From a scikit-learn model to what an experiment returns."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import clone

from autokg.contest.task import Task
from autokg.toolkit.table import TableFeatures

_RELATIVE = ("mape", "smape", "rmspe")


def fit_and_predict(
    model: Any, train: pd.DataFrame, test: pd.DataFrame, task: Task, features: Any = None, ordinal: bool = False
) -> ndarray:
    """Fits any scikit-learn model or pipeline, and returns what fit_predict should. `features` is a label-free
    transformer, fitted on train and test together (default: TableFeatures). It learns the log of the target where
    the metric is relative, and one model for each target. `ordinal` regresses on ordered classes.
    """
    rows = len(train)
    inputs = pd.concat([train[list(test.columns)], test], ignore_index=True)
    table = (TableFeatures(task) if features is None else features).fit_transform(inputs)
    known, unknown = table[:rows], table[rows:]
    if task.classes:
        classes = pd.Index(task.classes).get_indexer(train[task.targets[0]])
        if ordinal:
            return _between(clone(model).fit(known, classes.astype(float)).predict(unknown), len(task.classes))
        return _probabilities(model, known, classes, unknown, len(task.classes))
    columns = []
    for done, name in enumerate(task.targets):
        task.fits_left = len(task.targets) - done
        target = train[name].to_numpy()
        if task.kind == "multilabel":
            columns.append(_probabilities(model, known, target, unknown, 2)[:, 1])
        else:
            columns.append(_values(model, known, target.astype(float), unknown, task.metric))
    return np.column_stack(columns)


def _probabilities(model: Any, known: Any, classes: ndarray, unknown: Any, count: int) -> ndarray:
    """A fold may lack a rare class, and its column is then 0."""
    present, result = np.unique(classes), np.zeros((unknown.shape[0], count))
    result[:, present] = clone(model).fit(known, classes).predict_proba(unknown) if len(present) > 1 else 1
    return result


def _values(model: Any, known: Any, target: ndarray, unknown: Any, metric: str) -> ndarray:
    if not (metric in ("rmsle", "msle") or (metric in _RELATIVE and target.min() >= 0)):
        return clone(model).fit(known, target).predict(unknown)
    shift = 0 if metric in _RELATIVE and target.min() > 0 else 1
    logs = np.log(target + shift)
    # A wild extrapolation would be far wilder once the log is undone.
    predicted = clone(model).fit(known, logs).predict(unknown).clip(logs.min() - 1, logs.max() + 1)
    return np.exp(predicted) - shift


def _between(places: ndarray, count: int) -> ndarray:
    """Shares each number out between the two classes around it, so that it stays the expected class."""
    return np.maximum(0, 1 - np.abs(places.clip(0, count - 1)[:, None] - np.arange(count)))
