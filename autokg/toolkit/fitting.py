"""From a scikit-learn model to what an experiment returns."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from autokg.contest import splits
from autokg.contest.task import Task
from autokg.toolkit.parts import Transformer, categories_of
from autokg.toolkit.sharing import made_once
from autokg.toolkit.table import TableFeatures

_IN_LOGS = ("rmsle", "msle")
_RELATIVE = ("mape", "smape", "rmspe")


def fit_and_predict(
    model: Any, train: pd.DataFrame, test: pd.DataFrame, task: Task, features: Any = None, ordinal: bool = False
) -> ndarray:
    """Fits any scikit-learn model or pipeline, and returns what fit_predict should. `features` is a label-free
    transformer, fitted on train and test together (default: TableFeatures). It learns the log of the target where
    the metric is relative, and one model for each target. `ordinal` regresses on ordered classes.
    """
    rows = len(train)
    if task.validation.scheme == "grouped" and task.validation.column in train.columns:
        task.groups = splits.groups(task.validation, train)
    inputs = pd.concat([train[list(test.columns)], test], ignore_index=True)
    table = made_once(TableFeatures(task) if features is None else features, inputs, task)
    known, unknown = table[:rows], table[rows:]
    if task.classes:
        classes = pd.Index(task.classes).get_indexer(train[task.targets[0]])
        if ordinal:
            return _between(clone(model).fit(known, classes.astype(float)).predict(unknown), len(task.classes))
        return _probabilities(model, known, classes, unknown, len(task.classes))
    last = model[-1] if isinstance(model, Pipeline) else model
    if len(task.targets) > 1 and getattr(last, "takes_all_targets", False):
        targets = train[task.targets].to_numpy(float)
        if task.kind == "multilabel":
            return clone(model).fit(known, targets.astype(int)).predict_proba(unknown)
        return _values(model, known, targets, unknown, task.metric)
    columns = []
    for done, name in enumerate(task.targets):
        task.fits_left = len(task.targets) - done
        target = train[name].to_numpy()
        if task.kind == "multilabel":
            columns.append(_probabilities(model, known, target, unknown, 2)[:, 1])
        else:
            columns.append(_values(model, known, target.astype(float), unknown, task.metric))
    return np.column_stack(columns)


class Joined(Transformer):
    """The columns of several label-free `parts` side by side, which fuses a table with its text or images. The result
    is a table if all give one, and otherwise a matrix.
    """

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(x)
        return self

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> Any:
        self.parts_ = [clone(part) for part in self.parts]
        return _side_by_side([part.fit_transform(x) for part in self.parts_])

    def transform(self, x: pd.DataFrame) -> Any:
        return _side_by_side([part.transform(x) for part in self.parts_])


def in_logs(metric: str) -> bool:
    """Whether models learn the logarithm of a target that is never negative."""
    return metric in _IN_LOGS or metric in _RELATIVE


def _side_by_side(blocks: list[Any]) -> Any:
    tables = [block for block in blocks if isinstance(block, pd.DataFrame)]
    if len(tables) == len(blocks):
        table = pd.concat(tables, axis=1)
        again = table.columns.duplicated()
        return table.set_axis([f"{name} ({at})" if again[at] else name for at, name in enumerate(table)], axis=1)
    if any(map(categories_of, tables)):
        raise TypeError("Joined cannot put categories beside a matrix. End the table's part with Scaled()")
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def _probabilities(model: Any, known: Any, classes: ndarray, unknown: Any, count: int) -> ndarray:
    """A fold may lack a rare class, and its column is then 0."""
    present, result = np.unique(classes), np.zeros((unknown.shape[0], count))
    result[:, present] = clone(model).fit(known, classes).predict_proba(unknown) if len(present) > 1 else 1
    return result


def _values(model: Any, known: Any, target: ndarray, unknown: Any, metric: str) -> ndarray:
    if not in_logs(metric) or (metric in _RELATIVE and target.min() < 0):
        return clone(model).fit(known, target).predict(unknown)
    shift = 0 if metric in _RELATIVE and target.min() > 0 else 1
    logs = np.log(target + shift)
    # A wild extrapolation would be far wilder once the log is undone.
    predicted = clone(model).fit(known, logs).predict(unknown).clip(logs.min(axis=0) - 1, logs.max(axis=0) + 1)
    return np.exp(predicted) - shift


def _between(places: ndarray, count: int) -> ndarray:
    """Shares each number out between the two classes around it, so that it stays the expected class."""
    return np.maximum(0, 1 - np.abs(places.clip(0, count - 1)[:, None] - np.arange(count)))
