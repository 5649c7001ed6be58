"""What one fold of an experiment is given: its `train` and `test`, and a `task` for each call."""

from typing import Literal

import numpy as np
import pandas as pd

from autokg.contest import side_tables
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_rows
from autokg.contest.folds import Folds
from autokg.runtime import base_predictions
from autokg.runtime.choices import FoldChoices
from autokg.runtime.confinement import Confinement
from autokg.runtime.hooks import Hooks
from autokg.runtime.kept_work import KeptWork
from autokg.runtime.spec import FoldSpec
from autokg.runtime.task import Agree, Task

# `predict` is called for the real test rows, and for the validation rows.
Part = Literal["real", "validation"]


def frames(data: Dataset, folds: Folds, fold: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `train` and `test` of a fold. Validation rows come first in `test`, with only the real test's columns."""
    fitted, validated = folds.rows(fold)
    if not len(validated) and not len(fitted):
        return data.train.copy(), data.test.copy()
    held_out = data.train[list(data.test.columns)].iloc[validated]
    return data.train.iloc[fitted].reset_index(drop=True), pd.concat([held_out, data.test], ignore_index=True)


class FoldInputs:
    def __init__(self, spec: FoldSpec, data: Dataset, folds: Folds, hooks: Hooks) -> None:
        self._spec, self._data, self._hooks = spec, data, hooks
        fitted, validated = folds.rows(spec.fold)
        self.confinement = Confinement(data, fitted, validated)
        self.train, self.test = frames(data, folds, spec.fold)
        self._added = np.zeros(len(self.train), bool)
        if spec.added_tables:
            self.train, self._added = added_rows.joined(data, spec.added_tables, self.train, validated)
            # A missing cell among the added rows turns integers into floats, and `test` must have the same dtypes.
            self.test = self.test.astype({name: self.train[name].dtype for name in self.test.columns})
        self.real_test = np.arange(len(self.test)) >= len(validated)
        self._window_start = side_tables.window_start(data, validated)
        self._bases = base_predictions.Aligner(data, folds, spec.fold)
        # Filled in by every call's task. A base experiment is looked up once for all of them.
        self.choices = FoldChoices(stacked=dict(spec.earlier.stacked) if spec.earlier else {})
        self.stacked_on: set[str] = set()
        self.kept = KeptWork(spec.cache_dir, spec.cache_scope, spec.folder, hooks.on_path) if spec.cache_scope else None

    def rows(self, part: Part) -> pd.DataFrame:
        return self.test[self._mask(part)].reset_index(drop=True)

    def task(self, seconds: float, part: Part | None = None) -> Task:
        """The task for `fit_predict` or `fit` or, with `part`, for a call of `predict`."""
        spec, mask = self._spec, self._mask(part)

        def stacked(ref: str, agree: Agree) -> tuple[np.ndarray, np.ndarray]:
            if ref not in self.choices.stacked:
                # All folds get the same experiment, even if another of that name is scored between two of them.
                self.choices.stacked[ref] = agree(f"task.oof {ref}", lambda: self._hooks.find_base(ref))
            identity = self.choices.stacked[ref]
            with self.confinement.lifted():
                for_train, for_test = self._bases.align(*self._hooks.read_base(identity))
            self.stacked_on.add(identity)
            with_added = np.full((len(self._added), for_train.shape[1]), np.nan, for_train.dtype)
            with_added[~self._added] = for_train
            return with_added, for_test[mask]

        task = Task(
            self._data, fold=spec.fold if spec.scored_as is None else spec.scored_as, real_test=self.real_test[mask],
            threads=spec.resources.threads, seconds=seconds, folder=spec.folder, shared=spec.shared,
            cache_dir=spec.cache_dir, earlier=spec.earlier and (spec.earlier.calls.get(part) if part else spec.earlier),
            added=self._added.copy(), window_start=self._window_start, stacked=stacked, agree=self._hooks.agree,
            on_path=self._hooks.on_path, confinement=self.confinement, kept=self.kept,
        )  # fmt: skip
        if part:
            self.choices.calls[part] = task.choices
        else:
            self.choices.refusals, self.choices.values = task.choices.refusals, task.choices.values
        return task

    def _mask(self, part: Part | None) -> np.ndarray:
        return self.real_test == (part == "real") if part else np.ones(len(self.real_test), bool)
