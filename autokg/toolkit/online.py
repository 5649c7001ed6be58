"""Learning from the labels that Kaggle's evaluation API reveals as time goes on."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import clone
from sklearn.linear_model import Ridge

from autokg.runtime.task import Task
from autokg.toolkit.boosters import Booster
from autokg.toolkit.parts import Estimator, fitted
from autokg.toolkit.table import TableFeatures

# In time steps. The first makes the mean the latest label.
_HALF_LIVES = np.array([1e-9, 2, 8, 32])
_DECAYS = 0.5 ** (1 / _HALF_LIVES)


class Online(Estimator):
    """For numeric targets whose labels an evaluation API reveals. A ridge regression on each series' latest label and
    moving averages gives a level, and `model` (default: Booster) fits the residuals from those and the inputs. Have
    `fit` return `Online(task).fit(train)`, `update` call `model.update(revealed)`, and `predict` `model.predict(test)`.
    """

    task: Task
    model: Any = None

    def fit(self, train: pd.DataFrame) -> Self:
        task, api = self.task, self.task.evaluation_api
        if not api or not api.lag or task.kind != "regression":
            raise ValueError("Online needs numeric targets whose labels an evaluation API reveals. See `autokg task`.")
        keys, y = api.lags[0].keys, train[task.targets].to_numpy(float)
        groupings = dict.fromkeys([tuple(keys), *((key,) for key in keys), ()])
        self.averages_ = [_MovingAverages(list(one), y.mean(axis=0)) for one in groupings]
        history = self._history(train, y, list(train.groupby(api.batch_by[0]).indices.values()), api.lag)
        self.inputs_ = [name for name in task.columns if name != api.batch_by[0]]
        self.features_, weights = TableFeatures(task), task.weights(train)
        table, self.stages_ = self.features_.fit_transform(train[self.inputs_].reset_index(drop=True)), []
        for at in range(y.shape[1]):
            task.fits_left = y.shape[1] - at
            level = Ridge(alpha=y[:, at].var()).fit(history[:, at], y[:, at], weights)
            base = level.predict(history[:, at])
            model = Booster(task, learning_rate=0.08) if self.model is None else clone(self.model)
            self.stages_.append((level, fitted(model, _joined(table, history[:, at], base), y[:, at] - base, weights)))
        return self

    def update(self, revealed: pd.DataFrame) -> Self:
        for averages in self.averages_:
            averages.add(averages.series(revealed), revealed[self.task.targets].to_numpy(float))
        return self

    def predict(self, test: pd.DataFrame) -> ndarray:
        history = np.concatenate([one.at(one.series(test)) for one in self.averages_], axis=2)
        table, columns = self.features_.transform(test[self.inputs_].reset_index(drop=True)), []
        for at, (level, model) in enumerate(self.stages_):
            base = level.predict(history[:, at])
            columns.append(base + model.predict(_joined(table, history[:, at], base)))
        return np.column_stack(columns)

    def _history(self, train: pd.DataFrame, y: ndarray, steps: list[ndarray], lag: int) -> ndarray:
        """What each train row would have known, as (rows, targets, averages). It leaves all labels in the averages."""
        blocks = []
        for averages in self.averages_:
            series, block = averages.series(train), np.zeros((*y.shape, len(_DECAYS)))
            for number in range(len(steps) + lag):
                if number >= lag:
                    averages.add(series[steps[number - lag]], y[steps[number - lag]])
                if number < len(steps):
                    block[steps[number]] = averages.at(series[steps[number]])
            blocks.append(block)
        return np.concatenate(blocks, axis=2)


class _MovingAverages:
    """Exponential moving averages of the targets, for each combination of `keys`. A new one starts at `prior`."""

    def __init__(self, keys: list[str], prior: ndarray) -> None:
        self._keys, self._prior = keys, np.repeat(prior[None, :, None], len(_DECAYS), axis=2)
        self._digests, self._values = np.zeros(0, "uint64"), self._prior[:0]

    def series(self, rows: pd.DataFrame) -> ndarray:
        """The number of each row's series."""
        digests = np.zeros(len(rows), "uint64")
        if self._keys:
            # A missing cell turns a batch's integers into floats.
            cells = rows[self._keys].apply(lambda column: column.astype(float) if column.dtype.kind in "iu" else column)
            digests = pd.util.hash_pandas_object(cells, index=False).to_numpy()
        if len(new := np.setdiff1d(digests, self._digests)):
            self._digests = np.concatenate([self._digests, new])
            self._values = np.concatenate([self._values, self._prior.repeat(len(new), axis=0)])
        return pd.Index(self._digests).get_indexer(digests)

    def at(self, series: ndarray) -> ndarray:
        return self._values[series]

    def add(self, series: ndarray, labels: ndarray) -> None:
        """One time step's labels."""
        present, places, counts = np.unique(series, return_inverse=True, return_counts=True)
        np.add.at(sums := np.zeros((len(present), labels.shape[1])), places, labels)
        self._values[present] = _DECAYS * self._values[present] + (1 - _DECAYS) * (sums / counts[:, None])[..., None]


def _joined(table: pd.DataFrame, history: ndarray, base: ndarray) -> pd.DataFrame:
    """Relative to the level, so that trees need not extrapolate when a series drifts."""
    relative = pd.DataFrame(history - base[:, None]).add_prefix("lagged label ")
    return pd.concat([table, relative], axis=1)
