"""How an experiment is loaded and called. An exported entry carries this module, and so calls it the same way."""

import importlib.util
import os
import random
import sys
from functools import partial
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.runtime import predictions
from autokg.runtime.task import Task


def frames(data: Dataset, folds: Folds, fold: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `train` and `test` of a fold. Validation rows come first in `test`, with only the real test's columns."""
    fitted, validated = folds.rows(fold)
    held_out = data.train[list(data.test.columns)].iloc[validated]
    return data.train.iloc[fitted].reset_index(drop=True), pd.concat([held_out, data.test], ignore_index=True)


def real_rows(data: Dataset, test: pd.DataFrame) -> np.ndarray:
    return np.arange(len(test)) >= len(test) - len(data.test)


def limit_threads(pools: ThreadpoolController, threads: int) -> None:
    pools.limit(limits=threads)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
        os.environ[name] = str(threads)


def seed(task: Task) -> None:
    random.seed(task.seed)
    np.random.seed(task.seed)


def load(source: Path, src: Path) -> ModuleType:
    """It imports the modules that were frozen beside it, and none from `src`."""
    frozen = source.with_name("modules")
    sys.path += [str(source.parent), str(frozen)]
    sys.path_hooks.insert(0, partial(_in_place_of, src.resolve(), frozen))
    sys.path_importer_cache.pop(str(src), None)
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(source.stem, source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    has_fit, has_predict = _defines(module, "fit"), _defines(module, "predict")
    if is_split(module) and not (has_fit and has_predict):
        if has_fit or has_predict:
            missing = "predict(model, test, task)" if has_fit else "fit(train, task)"
            raise AttributeError(f"the file defines {'fit' if has_fit else 'predict'}, but no function {missing}")
        raise AttributeError("the file defines no function fit_predict(train, test, task), nor fit and predict")
    return module


def is_split(module: ModuleType) -> bool:
    """Whether it has `fit` and `predict` apart. Beside a `fit_predict`, functions of those names are its own affair."""
    return not _defines(module, "fit_predict")


def predicted(module: ModuleType, model: Any, rows: pd.DataFrame, task: Task) -> np.ndarray:
    # So that the result is the same whether or not `fit` ran in this process.
    seed(task)
    returned = module.predict(model, rows, task)
    if returned is None:
        raise predictions.InvalidPredictions("predict returned nothing. End it with `return predictions`")
    return predictions.checked(returned, task)


def as_stored(values: np.ndarray, kind: str) -> np.ndarray:
    return values if kind == "regression" else values.astype("float32")


def _in_place_of(src: Path, frozen: Path, entry: str) -> FileFinder:
    """Where an experiment puts src/ on the path itself, or the workspace, it still gets what was frozen."""
    place = Path(entry).resolve()
    if not place.is_relative_to(src) and place != src.parent:
        raise ImportError
    return FileFinder(
        str(frozen / place.relative_to(src) if place != src.parent else frozen), (SourceFileLoader, [".py"])
    )


def _defines(module: ModuleType, name: str) -> bool:
    return callable(getattr(module, name, None))
