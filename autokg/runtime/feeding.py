"""Feeds an experiment that defines `update` as the evaluation API does: batch by batch, with lagged labels."""

from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest import batches
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.reading import tables
from autokg.runtime import loading
from autokg.runtime.spec import MODULES, SOURCE
from autokg.runtime.task import Task

# Calls the experiment on some rows, and validates what it returns.
Checked = Callable[[pd.DataFrame, Callable[[pd.DataFrame], Any]], ndarray]
# The positions of a batch's rows, and the earlier rows whose labels arrive with it.
Batch = tuple[ndarray, pd.DataFrame | None]


def is_fed(module: ModuleType, competition: Competition) -> bool:
    """In any other competition, a function called `update` is the experiment's own helper."""
    api = competition.evaluation_api
    return bool(api and api.batch_by) and loading.is_split(module) and callable(getattr(module, "update", None))


def require_servable(module: ModuleType, data: Dataset, folder: Path) -> None:
    """Such an experiment would score well here, and then time out on Kaggle."""
    if not data.competition.evaluation_api or loading.is_split(module) or not data.form.is_numeric:
        return
    if not any(
        b"fit_and_predict" in path.read_bytes() for path in (folder / SOURCE, *(folder / MODULES).rglob("*.py"))
    ):
        raise AttributeError(
            "the evaluation API sends the test rows in batches, and this fit_predict would train again for each. "
            "Define fit(train, task) and predict(model, test, task) in its place, or use tk.fit_and_predict"
        )


class Feed:
    def __init__(self, module: ModuleType, model: Any, checked: Checked) -> None:
        self._module, self._model, self._checked = module, model, checked

    def predict(self, rows: pd.DataFrame, revealed: pd.DataFrame | None, task: Task) -> ndarray:
        if revealed is not None:
            updated = self._module.update(self._model, revealed, task)
            self._model = self._model if updated is None else updated
        return self._checked(rows, lambda test: self._module.predict(self._model, test, task))

    def predict_all(self, rows: pd.DataFrame, arriving: list[Batch], task: Task) -> ndarray:
        """The predictions, in the order of `rows`."""
        made = [
            self.predict(rows.iloc[at].reset_index(drop=True), revealed, task.for_batch(task.real_test[at], _at(at)))
            for at, revealed in arriving
        ]
        return np.vstack(made)[np.argsort(np.concatenate([at for at, _ in arriving]))]


def validation_batches(data: Dataset, rows: pd.DataFrame, validated: ndarray) -> list[Batch]:
    """A step's labels come with the first batch of the step that is `lag` steps later."""
    api, targets = data.competition.evaluation_api, data.competition.targets
    assert api
    labels = (data.train[targets] if data.lagged_labels is None else data.lagged_labels).iloc[validated]
    labelled = pd.concat([rows, labels.reset_index(drop=True)], axis=1)
    steps, found = list(_positions(rows, api.batch_by[:1])), list[Batch]()
    for number, step in enumerate(steps):
        revealed = labelled.iloc[steps[number - api.lag]].reset_index(drop=True) if 0 < api.lag <= number else None
        for at in _positions(rows.iloc[step], api.batch_by):
            found.append((step[at], revealed))
            revealed = None
    return found


def published_batches(data: Dataset, rows: pd.DataFrame, *, with_labels: bool) -> list[Batch]:
    """The published test rows, with the labels that the local gateway sends with them."""
    api = data.competition.evaluation_api
    assert api
    clock, labels, found = api.batch_by[0], batches.LaggedLabels(data), list[Batch]()
    # A task file's fold on another machine has no data/raw.
    sources = [one.files for one in api.lags if with_labels and (data.raw / one.files[0]).exists()]
    published = [pd.concat([tables.read(data.raw / name) for name in files], ignore_index=True) for files in sources]
    timed = [(table, batches.typed(data, clock, table[clock])) for table in published if clock in table]
    for at in _positions(rows, api.batch_by):
        sent = [table[(times == rows[clock].iloc[at[0]]).to_numpy()] for table, times in timed]
        found.append((at, labels.arrive(rows.iloc[at].reset_index(drop=True), sent)))
    return found


def _positions(rows: pd.DataFrame, by: list[str]) -> Iterator[ndarray]:
    """Of each group of rows, in time order."""
    numbers = rows.groupby(by, sort=True, dropna=False).ngroup().to_numpy()
    order = np.argsort(numbers, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _at(positions: ndarray) -> Callable[[str, ndarray], ndarray]:
    return lambda _, predictions: predictions[positions]
