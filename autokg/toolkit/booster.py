"""Gradient-boosted trees."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.task import Task
from autokg.toolkit.parts import Model, categories_of

_ABSOLUTE = ("mae", "median_ae", "wape")
_MOST_ROUNDS = 20_000
# Up to this many rows, those that found the number of rounds are worth a second fit that includes them.
_REFIT_ROWS = 6000


class Booster(Model):
    """LightGBM with a loss that matches the metric. It finds its number of rounds on a part of the train rows, unless
    `rounds` is given, and stops when the fold's time is up. `params` go to LightGBM.
    """

    def __init__(
        self, task: Task, learning_rate: float = 0.05, rounds: int | None = None, params: dict[str, Any] | None = None
    ) -> None:
        self.task = task
        self.learning_rate = learning_rate
        self.rounds = rounds
        self.params = params

    def _fit(self, x: Any, y: ndarray) -> None:
        matrix, settings = _matrix(x), self._settings(y)
        categories = [x.columns.get_loc(name) for name in categories_of(x)] if isinstance(x, pd.DataFrame) else []
        everything = lightgbm.Dataset(matrix, y, categorical_feature=categories, params=settings, free_raw_data=False)
        rounds, held_out = self.rounds, self._held_out(y, 0.2 if len(y) <= _REFIT_ROWS else 0.1)
        if rounds is None and held_out.any():
            refits = len(y) <= _REFIT_ROWS or self.task.validation.scheme == "time"
            # On data that can be learnt perfectly the loss never stops falling, so a gain must be worth having.
            scale = 1.0 if self.classifies_ else float(y.std() if settings["objective"] == "l1" else y.var())
            wait = int(np.clip(1.5 / self.learning_rate, 15, 100))
            patience = lightgbm.early_stopping(wait, verbose=False, min_delta=3e-5 * scale)
            fitted, checked = (everything.subset(np.flatnonzero(rows).tolist()) for rows in (~held_out, held_out))
            callbacks: list[Any] = [patience, self._clock(self._seconds_left() * (0.55 if refits else 0))]
            self.model_ = lightgbm.train(settings, fitted, _MOST_ROUNDS, [checked], callbacks=callbacks)
            if not refits:
                return
            rounds = round(1.15 * (self.model_.best_iteration or self.model_.current_iteration()))
        self.model_ = lightgbm.train(settings, everything, rounds or 100, callbacks=[self._clock(0)])

    def _predict(self, x: Any) -> ndarray:
        predicted = np.asarray(self.model_.predict(_matrix(x), num_threads=self.task.threads))
        return np.column_stack([1 - predicted, predicted]) if self.classifies_ and predicted.ndim == 1 else predicted

    def _settings(self, y: ndarray) -> dict[str, Any]:
        if not self.classifies_:
            loss: dict[str, Any] = {"objective": "l1" if self.task.metric in _ABSOLUTE else "l2"}
        elif len(self.classes_) == 2:
            loss = {"objective": "binary"}
        else:
            loss = {"objective": "multiclass", "num_class": len(self.classes_)}
        return {
            **loss,
            "learning_rate": self.learning_rate,
            "num_leaves": int(np.clip(len(y) ** 0.5 / 5, 6, 127)),
            "min_data_in_leaf": int(np.clip(len(y) // 80, 2, 20)),
            "min_data_per_group": int(np.clip(len(y) // 50, 5, 100)),
            "feature_fraction": 0.5,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "lambda_l2": 2.0,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "num_threads": self.task.threads,
            "seed": self.task.seed,
            "verbosity": -1,
            **(self.params or {}),
        }

    def _clock(self, keep: float) -> Callable[[Any], None]:
        """Ends the training when only `keep` seconds are left."""

        def check(state: Any) -> None:
            if self._seconds_left() < keep and state.iteration >= 5:
                raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list or [])

        return check


def _matrix(x: Any) -> Any:
    """Plain numbers, since LightGBM refuses many of the column names that people use."""
    if not isinstance(x, pd.DataFrame):
        return x
    matrix = np.empty(x.shape)
    for at, (_, column) in enumerate(x.items()):
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        matrix[:, at] = column.cat.codes.where(column.notna()) if is_category else column
    return matrix
