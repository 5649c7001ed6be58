"""Runs a scikit-learn model as an experiment."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from autokg.base.text import listing
from autokg.contest import metrics, splits
from autokg.contest.forms.multiclass import between_classes
from autokg.runtime.task import Task
from autokg.toolkit import checks
from autokg.toolkit.parts import MANY_ROWS, TRAIN_ONLY, Transformer, categories_of, concat_columns, rescaling
from autokg.toolkit.steps import applied, predicted, shared_features, steps_of, transformed
from autokg.toolkit.table import TableFeatures

_STEP = "the tables given to fit_and_predict"
_ADDED = "row: added"


def fit_and_predict(
    model: Any,
    train: pd.DataFrame,
    test: pd.DataFrame,
    task: Task,
    features: Any = None,
    ordinal: bool = False,
    rows: int | None = None,
) -> ndarray:
    """Fits any scikit-learn model or pipeline, and returns what fit_predict should. `features` is a label-free
    transformer, fitted on train and test together (default: TableFeatures). It log-transforms the target for log and
    percentage metrics, passes on the metric's row weights, and fits one model per target. `ordinal` regresses on
    ordered classes, and `rows` trains on a random sample of that many.
    """
    _check(train, test, task)
    added = _added(train, task)
    if rows and rows < len(train):
        sample = np.sort(np.random.default_rng(task.seed).choice(len(train), rows, replace=False))
        train, added = train.iloc[sample], added[sample]
    task.groups, task.row_weights = _groups(train, added, task), task.weights(train)
    x_train, x_test = _features(TableFeatures(task) if features is None else features, train, test, added, task)
    if task.classes:
        classes = class_numbers(train[task.targets[0]], task)
        if ordinal:
            return between_classes(predicted(model, x_train, classes.astype(float), x_test, task), len(task.classes))
        return _probabilities(model, x_train, classes, x_test, task, len(task.classes))
    predict = _positive_probabilities if task.kind == "multilabel" else _values
    last = model[-1] if isinstance(model, Pipeline) else model
    if len(task.targets) > 1 and getattr(last, "takes_all_targets", False):
        return predict(model, x_train, train[task.targets].to_numpy(float), x_test, task)
    columns = []
    for done, name in enumerate(task.targets):
        task.fits_left = len(task.targets) - done
        columns.append(predict(model, x_train, train[name].to_numpy(), x_test, task))
    return np.column_stack(columns)


class Joined(Transformer):
    """A feature union: concatenates the outputs of a list of label-free transformers, such as a table's and its text's.
    It gives a DataFrame if all do, and otherwise a matrix; then end the table's pipeline with Scaled.
    """

    parts: list[Any]

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> Any:
        self.parts_ = [clone(part) for part in self.parts]
        blocks = [part.fit_transform(x) for part in self.parts_]
        for part, block in zip(self.parts_, blocks, strict=True):
            checks.rows_kept(f"{type(part).__name__} in Joined", x, block)
        return _concatenated(blocks)

    def transform(self, x: pd.DataFrame) -> Any:
        return _concatenated([part.transform(x) for part in self.parts_])


def _check(train: pd.DataFrame, test: pd.DataFrame, task: Task) -> None:
    checks.inputs(_STEP, train, test, task, width=len(task.columns) + 1)
    for name in task.targets:
        if name not in train.columns:
            raise checks.CheckError(_STEP, f"train lacks the target {name}", "Leave it in, and out of test")
        if gaps := int(train[name].isna().sum()):
            fault = f"the target {name} is missing in {gaps:,} of train's rows"
            raise checks.CheckError(_STEP, fault, "Drop those rows")
    unused = [name for name in train.columns if name not in test.columns and name not in task.targets]
    if unused and task.fold == 0:
        print(f"autokg: only train has {listing(unused)}, which the model therefore does not see.", flush=True)


def _added(train: pd.DataFrame, task: Task) -> ndarray:
    """`task.added` for these rows, matched by index if the experiment dropped or reordered some."""
    if task.added.any():
        index = train.index
        is_renumbered = index.equals(pd.RangeIndex(len(train))) or not index.isin(range(len(task.added))).all()
        if not is_renumbered:
            return task.added[index]
        if len(train) == len(task.added):
            return task.added
        print("autokg: train has other rows than task.added, so early stopping may go by added rows.", flush=True)
    return np.zeros(len(train), bool)


def _groups(train: pd.DataFrame, added: ndarray, task: Task) -> ndarray | None:
    groups = task.groups if task.groups is not None and len(task.groups) == len(train) else None
    if task.validation.scheme == "grouped" and task.validation.column in train.columns:
        groups = splits.groups(task.validation, train)
    return np.where(added, TRAIN_ONLY, 0 if groups is None else groups) if added.any() else groups


def _features(features: Any, train: pd.DataFrame, test: pd.DataFrame, added: ndarray, task: Task) -> tuple[Any, Any]:
    """The features of the train rows, and those of the test rows."""
    steps, rows = steps_of(features), len(train) + len(test)
    # An indicator column lets a model learn from the added rows despite their distribution shift.
    if added.any() and TableFeatures in map(type, steps) and type(steps[0]).__module__.startswith("autokg."):
        train, test = train.assign(**{_ADDED: added}), test.assign(**{_ADDED: False})

    def both() -> pd.DataFrame:
        return pd.concat([train[list(test.columns)], test], ignore_index=True)

    if task.kept_fits is not None:
        task.kept_fits.require_same(train)
        fitted, x_train = task.kept_fits.once(lambda: (steps, transformed(steps, both(), task)[: len(train)]))
        return x_train, applied(fitted, test.reset_index(drop=True))
    if rows >= MANY_ROWS and steps and type(steps[0]) is TableFeatures:
        columns = ((name, pd.concat([train[name], test[name]], ignore_index=True)) for name in test.columns)
        table = transformed(steps[1:], steps[0].fit_columns(columns, pd.RangeIndex(rows)), task)
    else:
        table = shared_features(features, both(), task)
    return table[: len(train)], table[len(train) :]


def class_numbers(labels: pd.Series, task: Task) -> ndarray:
    codes, distinct = pd.factorize(labels)
    numbers = pd.Index(task.classes).get_indexer(distinct)
    if (numbers < 0).any():
        fault = f"the target {labels.name} holds {listing(distinct[numbers < 0], 3)}, which is none of task.classes"
        raise checks.CheckError(_STEP, fault, "Leave the target as it came")
    return numbers[codes]


def log_shift(target: ndarray, task: Task) -> float | None:
    """What to add to a target before taking its logarithm. None where the metric is better served without one."""
    traits = metrics.traits(task.metric)
    if traits.relative and target.min() > 0:
        return 0.0
    return 1.0 if traits.log_space or (traits.relative and target.min() == 0) else None


def _concatenated(blocks: list[Any]) -> Any:
    tables = [block for block in blocks if isinstance(block, pd.DataFrame)]
    if len(tables) == len(blocks):
        return concat_columns(tables)
    if any(map(categories_of, tables)):
        raise TypeError("Joined cannot put categories beside a matrix. End the table's part with Scaled()")
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def _probabilities(model: Any, x_train: Any, classes: ndarray, x_test: Any, task: Task, count: int) -> ndarray:
    """A fold may lack a rare class, and its column is then 0."""
    present, result = np.unique(classes), np.zeros((x_test.shape[0], count))
    result[:, present] = predicted(model, x_train, classes, x_test, task, probabilities=True) if len(present) > 1 else 1
    return result


def _positive_probabilities(model: Any, x_train: Any, target: ndarray, x_test: Any, task: Task) -> ndarray:
    if target.ndim == 2:
        return predicted(model, x_train, target.astype(int), x_test, task, probabilities=True)
    return _probabilities(model, x_train, target, x_test, task, 2)[:, 1]


def _values(model: Any, x_train: Any, target: ndarray, x_test: Any, task: Task) -> ndarray:
    target = target.astype(float, copy=False)
    shift = log_shift(target, task)
    task.has_log_target = shift is not None
    if shift is None:
        return _rescaled(model, x_train, target, x_test, task)
    logs = np.log(target + shift)
    # A wild extrapolation would be far wilder once the log is undone.
    values = _rescaled(model, x_train, logs, x_test, task).clip(logs.min(axis=0) - 1, logs.max(axis=0) + 1)
    return (np.exp(values) - shift).clip(0)


def _rescaled(model: Any, x_train: Any, target: ndarray, x_test: Any, task: Task) -> ndarray:
    level, unit = rescaling(target)
    return predicted(model, x_train, (target - level) / unit, x_test, task) * unit + level
