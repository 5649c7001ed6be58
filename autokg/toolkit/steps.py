"""Runs a pipeline step by step, with checks between the steps, and shares label-free features between folds."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from autokg.runtime.task import Task
from autokg.toolkit import checks
from autokg.toolkit.parts import Model, rows_of, unique_names

# How scikit-learn, SciPy and XGBoost reject such values. Only a failed fit shows that a third-party step does.
_REFUSALS = {checks.MISSING: r"contains? (infs or )?NaN", checks.INFINITE: r"contains? `?inf"}
_STRICT_ABOUT_NAMES = ("lightgbm", "xgboost")
# On a larger table, reading the features back takes as long as making them.
_MOST_CELLS = 600_000
# The parts of these modules ignore row order, and have no cache of their own.
_MODULES = {f"autokg.toolkit.{name}" for name in ("table", "cleaning", "encoding", "arithmetic", "selection", "trend")}


def steps_of(pipeline: Any) -> list[Any]:
    """The flattened steps. A Pipeline subclass, or one with `memory`, runs in its own way and counts as one."""
    if type(pipeline) is not Pipeline or pipeline.memory:
        return [pipeline]
    return [inner for _, step in pipeline.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def transformed(steps: list[Any], x: Any, task: Task) -> Any:
    """Fits label-free steps, and returns their output."""
    for step in steps:
        x = _fit_transform(step, x, None, None, task)
    return x


def predicted(model: Any, x_train: Any, y: ndarray, x_test: Any, task: Task, *, probabilities: bool = False) -> ndarray:
    """Fits a clone of the model, and predicts the test rows."""
    if task.kept_fits is None:
        return _fit_and_predict(steps_of(clone(model)), x_train, y, x_test, task, probabilities)

    def fit() -> list[Any]:
        _fit_and_predict(fitted := steps_of(clone(model)), x_train, y, x_test, task, probabilities)
        return fitted

    *steps, last = task.kept_fits.once(fit)
    rows = _named_for(last, applied(steps, x_test))
    return last.predict_proba(rows) if probabilities else last.predict(rows)


def applied(steps: list[Any], x: Any) -> Any:
    """The output of steps that have been fitted."""
    for step in steps:
        x = step.transform(x)
    return x


def _fit_and_predict(
    pipeline: list[Any], x_train: Any, y: ndarray, x_test: Any, task: Task, probabilities: bool
) -> ndarray:
    *steps, last = pipeline
    names = getattr(x_train, "columns", None)
    for step in steps:
        x_train = _fit_transform(step, x_train, y, names, task)
        before = _snapshot(x_test)
        with _explained(step, x_test, "test", names):
            x_test = step.transform(x_test)
        checks.rows_kept(_name(step), before, x_test, task.id_column)
        checks.same_columns(_name(step), x_train, x_test)
        # A scaler gives a bare matrix, whose columns are still the same.
        names = getattr(
            x_train, "columns", names if names is not None and len(names) == checks.width_of(x_train) else None
        )
    inner = last
    while isinstance(inner, Model) and isinstance(getattr(inner, "model", None), Model):
        inner = inner.model
    for side, rows in (("train", x_train), ("test", x_test)):
        checks.no_nan_or_inf(_name(inner), rows, inner.refuses if isinstance(inner, Model) else (), side, names)
    x_train, x_test = _named_for(last, x_train), _named_for(last, x_test)
    with _explained(last, x_train, "train", names):
        last.fit(x_train, y, **_weighting(last, y, task))
    with _explained(last, x_test, "test", names):
        return last.predict_proba(x_test) if probabilities else last.predict(x_test)


def _weighting(model: Any, y: ndarray, task: Task) -> dict[str, ndarray]:
    if task.row_weights is None or len(task.row_weights) != len(y):
        return {}
    if has_fit_parameter(model, "sample_weight"):
        return {"sample_weight": task.row_weights}
    if task.fold == 0:
        print(f"autokg: {_name(model)} takes no sample_weight, so it is fitted without the metric's weights.")
    return {}


def _fit_transform(step: Any, x: Any, y: ndarray | None, names: Any, task: Task) -> Any:
    before = _snapshot(x)
    with _explained(step, x, "train" if y is not None else "the table", names):
        made = step.fit_transform(x, y) if hasattr(step, "fit_transform") else step.fit(x, y).transform(x)
    checks.rows_kept(_name(step), before, made, task.id_column)
    checks.names_unique(_name(step), made)
    # The toolkit's own parts set themselves limits.
    if not type(step).__module__.startswith("autokg."):
        checks.no_explosion(_name(step), checks.width_of(before), made)
    return made


def _snapshot(x: Any) -> Any:
    """A shallow copy, since a step may change its input in place."""
    return x.copy(deep=False) if isinstance(x, pd.DataFrame) else x


@contextmanager
def _explained(step: Any, x: Any, side: str, names: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        refused = tuple(kind for kind, words in _REFUSALS.items() if re.search(words, str(error)))
        checks.no_nan_or_inf(_name(step), x, refused, side, names)
        raise


def _name(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return f"{type(step).__name__}({function})" if function else type(step).__name__


def _named_for(model: Any, table: Any) -> Any:
    """LightGBM's and XGBoost's own estimators reject punctuation that the toolkit's column names contain."""
    if not type(model).__module__.startswith(_STRICT_ABOUT_NAMES) or not isinstance(table, pd.DataFrame):
        return table
    return table.set_axis(unique_names(re.sub(r'[\s\[\]{}<>":,]', "_", str(name)) for name in table.columns), axis=1)


def shared_features(features: Any, inputs: pd.DataFrame, task: Task) -> Any:
    """`features.fit_transform(inputs)`, cached across folds, which have the same rows in another order."""
    steps = steps_of(features)
    is_shared = not task.tables_differ_by_fold and all(type(step).__module__ in _MODULES for step in steps)
    digests = None
    # Lists cannot be hashed.
    with suppress(TypeError):
        if is_shared and inputs.size <= _MOST_CELLS:
            digests = pd.util.hash_pandas_object(inputs, index=False).to_numpy()
    if digests is None:
        return transformed(steps, inputs, task)
    order = np.argsort(digests, kind="stable")
    settings = [(type(step).__name__, step.get_params(deep=False) | {"task": None}) for step in steps]
    key = repr((settings, list(inputs.dtypes.items()), task.columns)), hashlib.sha256(digests[order]).hexdigest()
    made = task.cache(lambda _: transformed(steps, inputs.iloc[order].reset_index(drop=True), task), key, keep=False)
    made = rows_of(made, np.argsort(order))
    return made.reset_index(drop=True) if isinstance(made, pd.DataFrame) else made
