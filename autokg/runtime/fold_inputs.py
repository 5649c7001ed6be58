"""What one fold of an experiment is given: its `train` and `test`, and a `task` for each call."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd

from autokg.base.statefile import Json
from autokg.contest import side_tables
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_rows
from autokg.contest.folds import Folds
from autokg.runtime import loading
from autokg.runtime.base_predictions import Lineage
from autokg.runtime.choices import Choices
from autokg.runtime.task import Agree, Task

# `predict` is called for the real test rows, and for the validation rows.
Part = Literal["real", "validation"]


class Setting:
    def __init__(
        self,
        data: Dataset,
        folds: Folds,
        fold: int,
        *,
        added: list[Json],
        lineage: Lineage,
        new_task: Callable[..., Task],
        earlier: Choices | None,
    ) -> None:
        """`new_task` makes a Task from what differs between the calls. `added` lists the added tables."""
        validated = folds.rows(fold)[1]
        self.train, self.test = loading.frames(data, folds, fold)
        self._added = np.zeros(len(self.train), bool)
        if added:
            self.train, self._added = added_rows.joined(data, added, self.train, validated)
            # A missing cell among the added rows makes floats of whole numbers, and so it must in `test`.
            self.test = self.test.astype({name: self.train[name].dtype for name in self.test.columns})
        self.real_test = loading.real_rows(data, self.test)
        self._start = side_tables.window_start(data, validated)
        self._lineage = lineage
        self._new_task = new_task
        self._earlier = earlier
        # Those of every call. An id is looked up once, for all of them.
        self.choices = Choices(stacked=dict(earlier.stacked) if earlier else {})

    def rows(self, part: Part) -> pd.DataFrame:
        return self.test[self._mask(part)].reset_index(drop=True)

    def task(self, seconds: float, part: Part | None = None) -> Task:
        """For `fit_predict` or `fit` or, with `part`, for a call of `predict`."""
        mask = self._mask(part)
        earlier = self._earlier and (self._earlier.calls.get(part) if part else self._earlier)

        def stacked(spoken: str, agree: Agree) -> tuple[np.ndarray, np.ndarray]:
            if spoken not in self.choices.stacked:
                # All folds get the same experiment, though a namesake be scored between two of them.
                self.choices.stacked[spoken] = agree(f"task.oof {spoken}", lambda: self._lineage.find(spoken))
            fitted, rest = self._lineage.predictions(self.choices.stacked[spoken])
            spread = np.full((len(self._added), fitted.shape[1]), np.nan)
            spread[~self._added] = fitted
            return spread, rest[mask]

        task = self._new_task(
            real_test=self.real_test[mask], seconds=seconds, earlier=earlier, added=self._added.copy(),
            window_start=self._start, stacked=stacked,
        )  # fmt: skip
        if part:
            self.choices.calls[part] = task.choices
        else:
            self.choices.refusals, self.choices.values = task.choices.refusals, task.choices.values
        return task

    def predicted(self, module: ModuleType, model: Any, task: Task) -> np.ndarray:
        """What `predict` gives for `test`. The real rows go first and by themselves, as they do in most exports."""
        values = loading.predicted(module, model, self.rows("real"), task)
        if self.real_test.all():
            return values
        validating = self.task(task.seconds_left, "validation")
        return np.vstack([loading.predicted(module, model, self.rows("validation"), validating), values])

    def _mask(self, part: Part | None) -> np.ndarray:
        return self.real_test == (part == "real") if part else np.ones(len(self.real_test), bool)
