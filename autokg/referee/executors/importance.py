"""Notes the feature importance of the models that an experiment fits, whether through the toolkit or by itself.

The libraries' `predict` methods are wrapped in one fold's process. Nothing that goes wrong here reaches the experiment.
"""

import importlib.util
import inspect
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import wraps
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.folds import Folds
from autokg.experiments import probes
from autokg.runtime.spec import FoldSpec

# By module: its classes, where not all of them count, and their methods that take the features first.
_WATCHED: dict[str, tuple[list[str] | None, tuple[str, ...]]] = {
    "lightgbm": (["Booster"], ("predict",)),
    "xgboost": (["Booster"], ("predict", "inplace_predict")),
    "catboost": (["CatBoost", "CatBoostClassifier", "CatBoostRegressor"], ("predict", "predict_proba")),
    "sklearn.ensemble": (None, ("predict", "predict_proba")),
    "sklearn.linear_model": (None, ("predict", "predict_proba", "decision_function")),
}
_MOST_MODELS, _MOST_FEATURES, _MOST_UNNAMED = 3, 500, 200
# What it may cost, for models that predict the fold's `test` and for the others.
_SECONDS = {True: 1.0, False: 0.1}
_CALLERS, _COMPARED_ROWS = 8, 300
_USE_LOCALS = {"locals", "vars", "eval", "exec"}


def watcher_for(spec: FoldSpec, test_rows: int, folds: Folds) -> "Watcher | None":
    """One fold of an experiment is watched: the first or, of forward folds, the latest. So is each fold of a probe."""
    is_chosen = spec.fold == (max(0, folds.per_repeat - 1) if folds.forward else 0)
    if spec.earlier or not (is_chosen or probes.is_probe(spec.folder.name)):
        return None
    validated = len(folds.rows(spec.fold)[1])
    return Watcher({validated, test_rows, validated + test_rows})


class Watcher:
    def __init__(self, test_sizes: Collection[int]) -> None:
        """`test_sizes` are the numbers of rows of the fold's `test`, and of its two parts."""
        self._sizes = test_sizes
        self._awaited = set(_WATCHED)
        self._wrapped: set[object] = set()
        self._seen: set[tuple[int, int]] = set()
        self._spent = dict.fromkeys(_SECONDS, 0.0)
        # The summed shares of models with the same features. Those that predicted `test` are kept apart.
        self._shares: dict[bool, dict[tuple[str, str, tuple[str, ...]], ndarray]] = {True: {}, False: {}}
        for name in self._awaited & sys.modules.keys():
            self._watch(sys.modules[name])
        sys.meta_path.insert(0, self)

    def found(self) -> list[Json]:
        """The widest models first, and then the latest. A feature's value is its share of the model's total."""
        groups = sorted((self._shares[True] or self._shares[False]).items(), key=lambda one: len(one[1]))[::-1]
        return [
            {
                "model": model, "measure": measure, "features": len(names), "unused": int((total == 0).sum()),
                "shares": {
                    names[at]: round(float(total[at] / total.sum()), 5)
                    for at in np.argsort(-total, kind="stable")[:_MOST_FEATURES]
                },
            }
            for (model, measure, names), total in groups[:_MOST_MODELS]
        ]  # fmt: skip

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """An import hook, for a library that the experiment loads later."""
        if name not in self._awaited:
            return None
        self._awaited.remove(name)
        spec = importlib.util.find_spec(name)
        self._awaited.add(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                execute(module)
                self._watch(module)

            vars(spec.loader)["exec_module"] = execute_and_watch
        return spec

    def _watch(self, module: ModuleType) -> None:
        self._awaited.discard(module.__name__)
        with suppress(Exception):
            names, methods = _WATCHED[module.__name__]
            classes = [one for name in names or module.__all__ if inspect.isclass(one := getattr(module, name, None))]
            for owner in {base for one in classes for base in one.__mro__} - self._wrapped:
                self._wrapped.add(owner)
                for method in methods:
                    if inspect.isfunction(original := vars(owner).get(method)):
                        setattr(owner, method, self._noting(original))

    def _noting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def predict(model: Any, *arguments: Any, **options: Any) -> Any:
            result = original(model, *arguments, **options)
            with suppress(Exception):
                self._note(model, arguments[0] if arguments else options.get("data", options.get("X")))
            return result

        return predict

    def _note(self, model: Any, x: Any) -> None:
        shape = x.shape if hasattr(x, "shape") else (x.num_row(), x.num_col())
        if (id(model), shape[0]) in self._seen and shape[0] not in self._sizes:
            return
        self._seen.add((id(model), shape[0]))
        if self._spent[True] > _SECONDS[True]:
            return
        began, around = time.process_time(), list(_callers_values(sys._getframe(2)))
        tables = [one for one in around if isinstance(one, pd.DataFrame)]
        # A large table is predicted in chunks.
        is_test = shape[0] in self._sizes or any(len(one) in self._sizes and one.shape[1] == shape[1] for one in tables)
        if self._spent[is_test] <= _SECONDS[is_test]:
            with warnings.catch_warnings(action="ignore"):
                measure, values = _own_importance(model, x)
                names = (
                    _names(x, shape, tables, around) if len(values) == shape[1] and 0 < values.sum() < np.inf else ()
                )
            if names:
                library = type(model).__module__.partition(".")[0]
                key = type(model).__name__ if library == "sklearn" else library, measure, names
                self._shares[is_test][key] = self._shares[is_test].get(key, 0) + values / values.sum()
            self._spent[is_test] += time.process_time() - began


def _own_importance(model: Any, x: Any) -> tuple[str, ndarray]:
    if hasattr(model, "feature_importance"):
        return "gain", model.feature_importance("gain")
    if hasattr(model, "get_score"):
        gains = model.get_score(importance_type="total_gain")
        names = model.feature_names or [f"f{at}" for at in range(model.num_features())]
        return "gain", np.array([np.sum(gains.get(name, 0.0)) for name in names])
    if hasattr(model, "get_feature_importance"):
        return "change of prediction", model.get_feature_importance(type="PredictionValuesChange", thread_count=1)
    if hasattr(model, "coef_") and not hasattr(x, "nnz"):
        spread = np.asarray(x[:5000], float).std(axis=0)
        return "standardised coefficient", np.abs(np.atleast_2d(model.coef_)).sum(axis=0) * spread
    if hasattr(model, "_predictors") and model.is_categorical_ is None:
        nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
        splits = nodes[nodes["is_leaf"] == 0]
        return "gain", np.bincount(splits["feature_idx"], splits["gain"], model.n_features_in_)
    return "gain", np.asarray(getattr(model, "feature_importances_", ()))


def _callers_values(frame: FrameType | None) -> Iterator[Any]:
    for _ in range(_CALLERS):
        if frame:
            yield from list((named := frame.f_locals).values())
            # Before Python 3.13 the frame keeps this snapshot, and with it any table that the caller then deletes.
            is_snapshot = frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(named, dict)
            if is_snapshot and _USE_LOCALS.isdisjoint(frame.f_code.co_names):
                named.clear()
            frame = frame.f_back


def _names(x: Any, shape: tuple[int, int], tables: list[pd.DataFrame], around: list[Any]) -> tuple[str, ...]:
    """A bare matrix takes the names of a caller's table, or of a list of its columns, whose values go with its own."""
    if isinstance(x, pd.DataFrame):
        return tuple(map(str, x.columns))
    lists = [one for one in around if isinstance(one, list | pd.Index) and len(one) == shape[1]]
    tables = [one for one in tables if len(one) == shape[0]]
    for table in tables:
        for columns in (table.columns, *lists):
            with suppress(Exception):
                if len(columns) == shape[1] and _goes_with(x, table.head(_COMPARED_ROWS)[columns]):
                    return tuple(map(str, columns))
    if shape[1] > _MOST_UNNAMED:
        return ()
    # Column by column, where just one of the tables' columns orders the rows alike.
    known: dict[bytes, set[str]] = {}
    for table in (one for one in tables if one.shape[1] <= _MOST_FEATURES):
        for name, column in table.head(_COMPARED_ROWS).select_dtypes(["number", "bool"]).items():
            known.setdefault(_ranks(column.to_numpy(float, na_value=np.nan)), set()).add(str(name))
    matches = [known.get(_ranks(one), set()) for one in x[:_COMPARED_ROWS].T] if isinstance(x, ndarray) else []
    named = {at: min(one) for at, one in enumerate(matches) if len(one) == 1 and matches.count(one) == 1}
    return tuple(named.get(at, f"column {at}") for at in range(shape[1]))


def _ranks(values: ndarray) -> bytes:
    """Values that differ only by rounding are tied."""
    distinct, places = np.unique(values.astype(float), return_inverse=True)
    gaps = np.nan_to_num(np.diff(distinct), nan=np.inf)
    return np.cumsum(np.r_[0, gaps > 1e-9 * gaps[np.isfinite(gaps)].sum()])[places].tobytes()


def _goes_with(x: Any, table: pd.DataFrame) -> bool:
    """Whether each numeric column rises with the matrix's, as it still does after scaling or filling in gaps."""
    if not isinstance(x, ndarray):
        # A library's own container, whose cells cannot be read.
        return not hasattr(x, "nnz")
    places = [at for at, dtype in enumerate(table.dtypes) if dtype.kind in "iufb"]
    ours, theirs = table.iloc[:, places].to_numpy(float, na_value=np.nan), x[: len(table), places].astype(float)
    order = np.argsort(ours, axis=0)
    ours, theirs = (np.diff(np.take_along_axis(one, order, axis=0), axis=0) for one in (ours, theirs))
    return not ((ours > 0) & (theirs < 0)).any()
