"""Gradient-boosted trees. Early stopping on one fold sets the number of rounds for all.

Each library is imported on use, so that a missing one costs only its own model.
"""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from autokg.toolkit.checks import INFINITE
from autokg.toolkit.early_stopping import Boosted, Training
from autokg.toolkit.parts import MANY_ROWS, as_matrix, fits_float32

_PREDICTED_AT_ONCE = 20_000
_BINNED_ROWS = 50_000
_TIMED_ROUNDS = 100


class Booster(Boosted):
    """LightGBM, with an objective that matches the metric. Unless `rounds` is given, early stopping on one fold sets it
    for all. It keeps to the fold's time limit, and takes categories and NaN. `params` go to LightGBM.
    """

    _predict_cost = 0.5

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        import lightgbm

        is_large = isinstance(x, pd.DataFrame) and len(x) >= MANY_ROWS
        numbers = (column.to_numpy(float) for _, column in x.items() if column.dtype.kind in "iuf") if is_large else ()
        matrix = as_matrix(x, "float32" if is_large and all(map(fits_float32, numbers)) else "float64")
        # The sample from which bins are made takes more memory than the matrix. Only rare categories need all of it.
        is_plain = is_large and all(len(x.iloc[:, at].cat.categories) < _BINNED_ROWS / 25 for at in self.categories_)
        self.binning_ = {"bin_construct_sample_cnt": _BINNED_ROWS} if is_plain else {}
        data = lightgbm.Dataset(
            matrix, y, weight=weights, categorical_feature=self.categories_, params=self._settings(y)
        )
        # Binning now frees the matrix.
        return data.construct()

    def _train(self, data: Any, y: ndarray, training: Training) -> int:
        import lightgbm

        def clock(state: Any) -> None:
            if self._is_late(training):
                raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list or [])

        callbacks: list[Any] = [clock]
        holdouts = []
        if training.holdout is not None:
            data, *holdouts = (_subset(data, rows) for rows in (~training.holdout, training.holdout))
            callbacks.append(lightgbm.early_stopping(training.patience, verbose=False, min_delta=self._min_delta(y)))
        settings = self._settings(y) | {"learning_rate": training.rate}
        self.model_ = lightgbm.train(settings, data, training.rounds, holdouts, callbacks=callbacks)
        return self.model_.best_iteration or training.ran

    def _predict(self, x: Any) -> ndarray:
        def predicted(rows: Any) -> ndarray:
            matrix = as_matrix(rows)
            by_row = matrix if sparse.issparse(matrix) else np.ascontiguousarray(matrix)
            return np.asarray(self.model_.predict(by_row, num_threads=self.task.threads))

        if not isinstance(x, pd.DataFrame) or len(x) <= _PREDICTED_AT_ONCE:
            return self._shaped(predicted(x))
        starts = range(0, len(x), _PREDICTED_AT_ONCE)
        return self._shaped(np.concatenate([predicted(x.iloc[at : at + _PREDICTED_AT_ONCE]) for at in starts]))

    def _settings(self, y: ndarray) -> dict[str, Any]:
        return {
            "objective": self._objective("l2", "l1", "binary", "multiclass"),
            "metric": self._objective("rmse", "l1", "binary", "multiclass"),
            "num_class": len(self.classes_) if self.classifies_ and len(self.classes_) != 2 else 1,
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
            **self.binning_,
            **(self.params or {}),
        }


def _subset(data: Any, rows: ndarray) -> Any:
    """`Dataset.subset` would make a Python int of each row number, at ten times the memory."""
    part = data.subset([0])
    part.used_indices = np.flatnonzero(rows).astype("int32")
    return part


class CatBoost(Boosted):
    """CatBoost, used like Booster. Slower, and often better with many categories or few rows. It uses a GPU on large
    tables.
    """

    def _train(self, data: Any, y: ndarray, training: Training) -> int:
        import catboost

        settings = {
            "loss_function": self._objective("RMSE", "MAE", "Logloss", "MultiClass"),
            "depth": 4 if len(y) < 2000 else 6,
            "border_count": 48 if len(y) < 2000 else 128,
            "rsm": float(np.clip(16 / data.num_col(), 0.1, 1)),
            "one_hot_max_size": 12,
            "max_ctr_complexity": 1,
            "boosting_type": "Plain",
            "leaf_estimation_iterations": 1,
            "thread_count": self.task.threads,
            "random_seed": self.task.seed,
            "allow_writing_files": False,
            "logging_level": "Silent",
            **(self.params or {}),
            "learning_rate": training.rate,
            "iterations": training.rounds,
        }
        data, holdout = _split(data, training.holdout)
        stopping = {} if holdout is None else {"eval_set": holdout, "early_stopping_rounds": training.patience}
        min_delta = self._min_delta(y)

        def goes_on(progress: Any) -> bool:
            done, patience = training.ran + 1, training.patience
            # CatBoost's own early stopping has no min_delta.
            if patience and done > 2 * patience and done % patience == 0:
                losses = next(iter(progress.metrics["validation"].values()))
                if min(losses[: -2 * patience]) - min(losses) < 5 * min_delta:
                    training.ran = done
                    return False
            return not self._is_late(training)

        def train(on_gpu: bool) -> Any:
            if not on_gpu:
                callbacks = [SimpleNamespace(after_iteration=goes_on)]
                return catboost.CatBoost(settings).fit(data, callbacks=callbacks, **stopping)
            # On a GPU, CatBoost supports neither column sampling nor a callback that could stop it in time.
            device, rounds, began = settings | {"task_type": "GPU", "rsm": 1}, training.rounds, time.monotonic()
            if rounds > _TIMED_ROUNDS:
                catboost.CatBoost(device | {"iterations": _TIMED_ROUNDS}).fit(data)
            pace = (time.monotonic() - began) / _TIMED_ROUNDS
            while rounds > _TIMED_ROUNDS and not self._has_time(training.keep + pace * rounds):
                rounds = round(0.8 * rounds)
            return catboost.CatBoost(device | {"iterations": rounds}).fit(data, **stopping)

        self.model_ = self._on_gpu_or_cpu(data.num_row() * data.num_col(), train)
        training.ran = training.ran or self.model_.tree_count_ + training.patience
        return self.model_.tree_count_

    def _predict(self, x: Any) -> ndarray:
        form = "Probability" if self.classifies_ else "RawFormulaVal"
        return self._shaped(self.model_.predict(self._data(x), prediction_type=form, thread_count=self.task.threads))

    def _data(self, x: Any, y: ndarray | None = None, weights: ndarray | None = None) -> Any:
        import catboost

        rows = as_matrix(x)
        if self.categories_:
            codes = {at: np.nan_to_num(rows[:, at], nan=-1).astype(int) for at in self.categories_}
            rows = pd.DataFrame({at: codes.get(at, rows[:, at]) for at in range(rows.shape[1])})
        return catboost.Pool(rows, y, self.categories_, weight=weights, thread_count=self.task.threads)


class XGBoost(Boosted):
    """XGBoost, used like Booster. It uses a GPU on large tables. Needs the extra `xgboost`."""

    refuses = (INFINITE,)

    def _train(self, data: Any, y: ndarray, training: Training) -> int:
        import xgboost

        objective = self._objective("reg:squarederror", "reg:absoluteerror", "binary:logistic", "multi:softprob")
        settings = {
            "objective": objective,
            **({"num_class": len(self.classes_)} if objective == "multi:softprob" else {}),
            "max_depth": 4 if len(y) < 5000 else 6,
            "subsample": 0.8,
            "colsample_bytree": 0.5,
            "lambda": 5.0,
            "nthread": self.task.threads,
            "seed": self.task.seed,
            "verbosity": 0,
            **(self.params or {}),
            "eta": training.rate,
        }
        data, holdout = _split(data, training.holdout)
        evals = [] if holdout is None else [(holdout, "holdout")]

        def train(on_gpu: bool) -> Any:
            training.ran, clock = 0, xgboost.callback.TrainingCallback()
            vars(clock)["after_iteration"] = lambda *_: self._is_late(training)
            stopping = xgboost.callback.EarlyStopping(rounds=training.patience, min_delta=self._min_delta(y))
            params, callbacks = settings | {"device": "cuda" if on_gpu else "cpu"}, [stopping] if evals else []
            return xgboost.train(
                params, data, training.rounds, evals=evals, callbacks=[*callbacks, clock], verbose_eval=False
            )

        self.model_ = self._on_gpu_or_cpu(data.num_row() * data.num_col(), train)
        training.ran = self.model_.num_boosted_rounds()
        return int(self.model_.attr("best_iteration") or training.ran - 1) + 1

    def _predict(self, x: Any) -> ndarray:
        return self._shaped(self.model_.predict(self._data(x)))

    def _data(self, x: Any, y: ndarray | None = None, weights: ndarray | None = None) -> Any:
        import xgboost

        types = ["c" if at in self.categories_ else "q" for at in range(x.shape[1])]
        return xgboost.DMatrix(
            as_matrix(x), y, weight=weights, feature_types=types, enable_categorical=True, nthread=self.task.threads
        )


def _split(data: Any, holdout: ndarray | None) -> tuple[Any, Any]:
    """The train and holdout rows of a Pool or DMatrix."""
    if holdout is None:
        return data, None
    return data.slice(np.flatnonzero(~holdout)), data.slice(np.flatnonzero(holdout))
