"""Runs a pipeline a step at a time, with the checks between its steps."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from numpy import ndarray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from autokg.runtime.task import Task
from autokg.toolkit import checks
from autokg.toolkit.parts import Model, unique_names

# How scikit-learn, SciPy and XGBoost refuse such values. Whether another library's part will is known only by trying.
_REFUSALS = {checks.MISSING: r"contains? (infs or )?NaN", checks.INFINITE: r"contains? `?inf"}
_PARTICULAR_LIBRARIES = ("lightgbm", "xgboost")


def steps_of(pipeline: Any) -> list[Any]:
    """A subclass, or a pipeline with a memory, has its own way of running, and counts as one step."""
    if type(pipeline) is not Pipeline or pipeline.memory:
        return [pipeline]
    return [inner for _, step in pipeline.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def transformed(steps: list[Any], x: Any, task: Task) -> Any:
    """Fits label-free steps, and returns what they make."""
    for step in steps:
        x = _fit_transform(step, x, None, None, task)
    return x


def predicted(model: Any, known: Any, y: ndarray, unknown: Any, task: Task, *, probabilities: bool = False) -> ndarray:
    """Fits a copy of the model to the known rows, and predicts the unknown ones."""
    *steps, last = steps_of(clone(model))
    names = getattr(known, "columns", None)
    for step in steps:
        known = _fit_transform(step, known, y, names, task)
        before = _as_it_is(unknown)
        with _explained(step, unknown, "test", names):
            unknown = step.transform(unknown)
        checks.rows_kept(_name(step), before, unknown, task.id_column)
        checks.same_columns(_name(step), known, unknown)
        # A scaler gives a bare matrix, whose columns are still the same.
        names = getattr(known, "columns", names if names is not None and len(names) == checks.width_of(known) else None)
    inner = last
    while isinstance(inner, Model) and isinstance(getattr(inner, "model", None), Model):
        inner = inner.model
    for side, rows in (("train", known), ("test", unknown)):
        checks.no_gaps(_name(inner), rows, inner.refuses if isinstance(inner, Model) else (), side, names)
    if type(last).__module__.startswith(_PARTICULAR_LIBRARIES) and isinstance(known, pd.DataFrame):
        known, unknown = (_plainly_named(rows) for rows in (known, unknown))
    with _explained(last, known, "train", names):
        last.fit(known, y)
    with _explained(last, unknown, "test", names):
        return last.predict_proba(unknown) if probabilities else last.predict(unknown)


def _fit_transform(step: Any, x: Any, y: ndarray | None, names: Any, task: Task) -> Any:
    before = _as_it_is(x)
    with _explained(step, x, "train" if y is not None else "the table", names):
        made = step.fit_transform(x, y) if hasattr(step, "fit_transform") else step.fit(x, y).transform(x)
    checks.rows_kept(_name(step), before, made, task.id_column)
    checks.names_unique(_name(step), made)
    # The toolkit's own parts set themselves limits.
    if not type(step).__module__.startswith("autokg."):
        checks.no_explosion(_name(step), checks.width_of(before), made)
    return made


def _as_it_is(x: Any) -> Any:
    """A step may change the table that it is given."""
    return x.copy(deep=False) if isinstance(x, pd.DataFrame) else x


@contextmanager
def _explained(step: Any, x: Any, side: str, names: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        refused = tuple(kind for kind, words in _REFUSALS.items() if re.search(words, str(error)))
        checks.no_gaps(_name(step), x, refused, side, names)
        raise


def _name(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return f"{type(step).__name__}({function})" if function else type(step).__name__


def _plainly_named(table: pd.DataFrame) -> pd.DataFrame:
    """These libraries' own estimators refuse marks that are common in names, and in all that the toolkit makes."""
    return table.set_axis(unique_names(re.sub(r'[\s\[\]{}<>":,]', "_", str(name)) for name in table.columns), axis=1)
