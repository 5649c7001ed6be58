"""Runs one fold of one experiment. The worker, a replay, a Ray node and an export all use `FoldRun`."""

import os
import random
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from autokg.base.text import one_line
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms.validation import InvalidPredictions
from autokg.runtime import feeding, loading, row_order, saved_models
from autokg.runtime.choices import Conditions, FoldChoices
from autokg.runtime.fold_inputs import FoldInputs, Part
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import SOURCE, FoldSpec
from autokg.runtime.task import Task

# Finding the native libraries takes a while, so a parent calls this before it forks.
thread_pools = cache(ThreadpoolController)


@dataclass
class FoldResult:
    # For the validation rows, unless the spec leaves them out, followed by the test rows.
    predictions: np.ndarray
    choices: FoldChoices
    stacked_on: list[str]


class FoldRun:
    """Make one in a process of its own: it sets the seeds, the thread limits and the import path."""

    def __init__(self, spec: FoldSpec, data: Dataset, folds: Folds, hooks: Hooks) -> None:
        """Builds the inputs and imports the experiment. A failure here is one of set-up."""
        self._began = time.monotonic()
        limit_threads(spec.resources.threads)
        self._spec, self._form, self._hooks = spec, data.form, hooks
        self._data, self._validated = data, folds.rows(spec.fold)[1]
        self._inputs = FoldInputs(spec, data, folds, hooks)
        self._conditions = Conditions(spec.resources.threads, spec.seconds, gpu=spec.resources.gpu)
        self._task = self._inputs.task(spec.seconds)
        seed(self._task)
        self._inputs.confinement.begin()
        self._module = self._load(spec.folder / SOURCE, spec.root / "src")

    def run(self) -> FoldResult:
        inputs = self._inputs
        if loading.is_split(self._module):
            values = self._fit_and_predict()
        else:
            values = self._checked(inputs.test, lambda test: self._module.fit_predict(inputs.train, test, self._task))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self._conditions.seconds_saved = inputs.kept.seconds_saved if inputs.kept else 0
        conditions = replace(self._conditions, memory=peak, took=round(time.monotonic() - self._began, 3))
        choices = replace(inputs.choices, conditions=conditions)
        return FoldResult(self._form.stored(values), choices, sorted(inputs.stacked_on))

    def _load(self, source: Path, src: Path) -> ModuleType:
        module = loading.load(source, src)
        feeding.require_servable(module, self._data, source.parent)
        return module

    def _fit_and_predict(self) -> np.ndarray:
        spec, task = self._spec, self._task
        recorded = spec.earlier.conditions.predict_seconds if spec.earlier else None
        if self._hooks.restore_model:
            try:
                predicting = self._inputs.task(spec.seconds if recorded is None else recorded, "real")
                return self._predict_all(self._hooks.restore_model(predicting), predicting)
            except Exception as error:
                # Most often, another version of its library saved it.
                reason = one_line(f"{type(error).__name__}: {error}")
                print(f"note: fold {task.fold} of {spec.folder.name} is trained again: its saved model gave {reason}")
        model = self._module.fit(self._inputs.train, task)
        if spec.saves_model and (unsaved := saved_models.keep(model, spec.folder, spec.fold)):
            print(f"autokg: fold {spec.fold} is not saved, so an export will train it again: {unsaved}.", flush=True)
            self._conditions.unsaved = unsaved
        seconds = self._conditions.predict_seconds = task.seconds_left if recorded is None else recorded
        return self._predict_all(model, self._inputs.task(seconds, "real"))

    def _predict_all(self, model: Any, task: Task) -> np.ndarray:
        """The real rows go first and by themselves, so that an export which predicts only them gets the same."""
        if feeding.is_fed(self._module, self._data.competition):
            return self._feed_all(model, task)
        real = self._predict(model, "real", task)
        if self._inputs.real_test.all() or not self._spec.validates:
            return real
        validating = self._inputs.task(task.seconds_left, "validation")
        return np.vstack([self._predict(model, "validation", validating), real])

    def _feed_all(self, model: Any, task: Task) -> np.ndarray:
        """In time order. The published labels may be the validation rows' own, so only the last fit gets them."""
        inputs, data, feed = self._inputs, self._data, feeding.Feed(self._module, model, self._checked)
        seed(task)
        made, real = [], inputs.rows("real")
        if len(self._validated) and self._spec.validates:
            rows, validating = inputs.rows("validation"), inputs.task(task.seconds_left, "validation")
            batches = feeding.validation_batches(data, rows, self._validated)
            made.append(self._timed(lambda: feed.predict_all(rows, batches, validating)))
        with inputs.confinement.lifted():
            published = feeding.published_batches(data, real, with_labels=not len(self._validated))
        return np.vstack([*made, self._timed(lambda: feed.predict_all(real, published, task))])

    def _predict(self, model: Any, part: Part, task: Task) -> np.ndarray:
        # So that the result is the same whether or not `fit` ran in this process.
        seed(task)
        rows = self._inputs.rows(part)
        return self._timed(lambda: self._checked(rows, lambda test: self._module.predict(model, test, task)))

    def _timed(self, predict: Callable[[], np.ndarray]) -> np.ndarray:
        """So that an export's time on a larger test set can be estimated."""
        began, values = time.monotonic(), predict()
        self._conditions.predicted.append([len(values), round(time.monotonic() - began, 4)])
        return values

    def _checked(self, test: pd.DataFrame, predict: Callable[[pd.DataFrame], Any]) -> np.ndarray:
        order = row_order.RowOrder(test, self._task.id_column, self._spec.folder, bool(self._spec.earlier))
        count, returned = len(test), predict(test)
        if returned is None and loading.is_split(self._module):
            raise InvalidPredictions("predict returned nothing. End it with `return predictions`")
        return self._form.check(order.aligned(returned), count)


def limit_threads(threads: int) -> None:
    thread_pools().limit(limits=threads)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
        os.environ[name] = str(threads)


def seed(task: Task) -> None:
    random.seed(task.seed)
    np.random.seed(task.seed)
