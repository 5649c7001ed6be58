"""Gradient-boosted trees. Each library is imported on use, so that a missing one costs only its own model."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from autokg.toolkit.boosting import Boosted, Training
from autokg.toolkit.checks import INFINITE
from autokg.toolkit.parts import MANY_ROWS, as_matrix, survives_single

_PREDICTED_AT_ONCE = 20_000
_BINNED_ROWS = 50_000


class Booster(Boosted):
    """LightGBM with a loss that matches the metric. Unless `rounds` is given, one fold finds them for all. It fits
    itself into the fold's time. `params` go to the library.
    """

    _predicting = 0.5

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        import lightgbm

        is_large = isinstance(x, pd.DataFrame) and len(x) >= MANY_ROWS
        numbers = (column.to_numpy(float) for _, column in x.items() if column.dtype.kind in "iuf") if is_large else ()
        matrix = as_matrix(x, "float32" if is_large and all(map(survives_single, numbers)) else "float64")
        # The sample from which bins are made takes more memory than the matrix. Only rare categories need all of it.
        is_plain = is_large and all(len(x.iloc[:, at].cat.categories) < _BINNED_ROWS / 25 for at in self.categories_)
        self.binning_ = {"bin_construct_sample_cnt": _BINNED_ROWS} if is_plain else {}
        data = lightgbm.Dataset(
            matrix, y, weight=weights, categorical_feature=self.categories_, params=self._settings(y)
        )
        # Once its values are binned, the matrix is let go.
        return data.construct()

    def _train(self, data: Any, y: ndarray, training: Training) -> tuple[int, int]:
        import lightgbm

        ran = 0

        def clock(state: Any) -> None:
            nonlocal ran
            ran += 1
            if self._is_late(ran, training):
                raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list or [])

        callbacks: list[Any] = [clock]
        checks = []
        if training.checked is not None:
            data, *checks = (_subset(data, rows) for rows in (~training.checked, training.checked))
            callbacks.append(lightgbm.early_stopping(training.patience, verbose=False, min_delta=self._least_gain(y)))
        settings = self._settings(y) | {"learning_rate": training.rate}
        self.model_ = lightgbm.train(settings, data, training.rounds, checks, callbacks=callbacks)
        return self.model_.best_iteration or ran, ran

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
        losses = {"squared": "l2", "absolute": "l1", "binary": "binary", "classes": "multiclass"}
        return {
            "objective": losses[self._loss()],
            "metric": "rmse" if self._loss() == "squared" else losses[self._loss()],
            "num_class": len(self.classes_) if self._loss() == "classes" else 1,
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
    """`subset` would make a Python number of each row, at ten times the memory."""
    part = data.subset([0])
    part.used_indices = np.flatnonzero(rows).astype("int32")
    return part


class CatBoost(Boosted):
    """CatBoost, used as Booster is. Slower, and often better where there are many categories or few rows. It takes
    a large table to a GPU.
    """

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        return self._pool(x, label=y, weight=weights)

    def _train(self, data: Any, y: ndarray, training: Training) -> tuple[int, int]:
        import catboost

        losses = {"squared": "RMSE", "absolute": "MAE", "binary": "Logloss", "classes": "MultiClass"}
        settings = {
            "loss_function": losses[self._loss()],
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
        checks: dict[str, Any] = {}
        if training.checked is not None:
            checks = {
                "eval_set": data.slice(np.flatnonzero(training.checked)),
                "early_stopping_rounds": training.patience,
            }
            data = data.slice(np.flatnonzero(~training.checked))
        clock = _CatClock(self, training, self._least_gain(y))

        def train(on_gpu: bool) -> Any:
            # Folds share the GPU, where CatBoost takes neither callbacks nor a share of the columns.
            device = {"task_type": "GPU", "gpu_ram_part": 0.15, "rsm": 1} if on_gpu else {}
            return catboost.CatBoost(settings | device).fit(data, callbacks=None if on_gpu else [clock], **checks)

        self.model_ = self._train_anywhere(data.num_row() * data.num_col(), train)
        return self.model_.tree_count_, clock.ran or self.model_.tree_count_ + training.patience

    def _predict(self, x: Any) -> ndarray:
        form = "Probability" if self.classifies_ else "RawFormulaVal"
        return self._shaped(self.model_.predict(self._pool(x), prediction_type=form, thread_count=self.task.threads))

    def _pool(self, x: Any, **labels: Any) -> Any:
        import catboost

        rows = as_matrix(x)
        if self.categories_:
            codes = {at: np.nan_to_num(rows[:, at], nan=-1).astype(int) for at in self.categories_}
            rows = pd.DataFrame({at: codes.get(at, rows[:, at]) for at in range(rows.shape[1])})
        return catboost.Pool(rows, cat_features=self.categories_, thread_count=self.task.threads, **labels)


class _CatClock:
    def __init__(self, model: CatBoost, training: Training, least_gain: float) -> None:
        self.ran = 0
        self._least_gain = least_gain
        self._model = model
        self._training = training

    def after_iteration(self, progress: Any) -> bool:
        self.ran += 1
        if (patience := self._training.patience) and self.ran > 2 * patience and self.ran % patience == 0:
            losses = next(iter(progress.metrics["validation"].values()))
            if min(losses[: -2 * patience]) - min(losses) < 5 * self._least_gain:
                return False
        return not self._model._is_late(self.ran, self._training)


class XGBoost(Boosted):
    """XGBoost, used as Booster is. It grows trees level by level, and takes a large table to a GPU. Needs the extra
    `xgboost`.
    """

    refuses = (INFINITE,)

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        return self._rows(x, label=y, weight=weights)

    def _train(self, data: Any, y: ndarray, training: Training) -> tuple[int, int]:
        import xgboost

        losses = {
            "squared": "reg:squarederror", "absolute": "reg:absoluteerror", "binary": "binary:logistic",
            "classes": "multi:softprob",
        }  # fmt: skip
        settings = {
            "objective": losses[self._loss()],
            **({"num_class": len(self.classes_)} if self._loss() == "classes" else {}),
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
        checks: dict[str, Any] = {}
        if training.checked is not None:
            checked = data.slice(np.flatnonzero(training.checked))
            checks = {"evals": [(checked, "checked")]}
            data = data.slice(np.flatnonzero(~training.checked))

        def train(on_gpu: bool) -> Any:
            clock = xgboost.callback.TrainingCallback()
            vars(clock)["after_iteration"] = lambda _model, epoch, _log: self._is_late(epoch + 1, training)
            device = {"device": "cuda" if on_gpu else "cpu"}
            patience = xgboost.callback.EarlyStopping(rounds=training.patience, min_delta=self._least_gain(y))
            return xgboost.train(
                settings | device,
                data,
                training.rounds,
                callbacks=[patience, clock] if checks else [clock],
                verbose_eval=False,
                **checks,
            )

        self.model_ = self._train_anywhere(data.num_row() * data.num_col(), train)
        ran = self.model_.num_boosted_rounds()
        return int(self.model_.attr("best_iteration") or ran - 1) + 1, ran

    def _predict(self, x: Any) -> ndarray:
        return self._shaped(self.model_.predict(self._rows(x)))

    def _rows(self, x: Any, **labels: Any) -> Any:
        import xgboost

        types = ["c" if at in self.categories_ else "q" for at in range(x.shape[1])]
        return xgboost.DMatrix(
            as_matrix(x), feature_types=types, enable_categorical=True, nthread=self.task.threads, **labels
        )
