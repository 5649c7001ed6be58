"""Runs one peer AutoML system on one competition, and writes submission.csv in the current folder.

    PEER_PYTHON benchmarks/peers.py PEER COMPETITION SECONDS CORES

The time limit excludes prediction, and several targets share it. competitions.py runs this for `--peers`.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peer_task import PeerTask

# AutoGluon's and FLAML's names for each metric, or for the nearest that they have. Relative ones have a log target.
_METRICS = {
    "accuracy": ("accuracy", "accuracy"),
    "auc": ("roc_auc", "roc_auc"),
    "balanced_log_loss": ("log_loss", "log_loss"),
    "f1": ("f1", "f1"),
    "f1_micro": ("f1_micro", "micro_f1"),
    "log_loss": ("log_loss", "log_loss"),
    "mae": ("mean_absolute_error", "mae"),
    "map@3": ("log_loss", "log_loss"),
    "mape": ("mean_absolute_error", "mae"),
    "pearson": ("pearsonr", "rmse"),
    "median_ae": ("median_absolute_error", "mae"),
    "qwk": ("quadratic_kappa", "kappa"),
    "r2": ("r2", "r2"),
    "rmse": ("root_mean_squared_error", "rmse"),
    "rmsle": ("root_mean_squared_error", "rmse"),
    "smape": ("mean_absolute_error", "mae"),
}


@dataclass
class Job:
    """One target. A peer returns its values, or its probabilities with a column for each class."""

    task: PeerTask
    y: np.ndarray
    classes: int
    seconds: float
    cores: int


def _autogluon(job: Job, **settings: Any) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    kind = {0: "regression", 2: "binary"}.get(job.classes, "multiclass")
    with tempfile.TemporaryDirectory() as models:
        predictor = TabularPredictor("y", problem_type=kind, eval_metric=_METRICS[job.task.metric][0], path=models)
        predictor.fit(job.task.train.assign(y=job.y), time_limit=job.seconds, num_cpus=job.cores, **settings)
        if not job.classes:
            return predictor.predict(job.task.test).to_numpy()
        proba = predictor.predict_proba(job.task.test).reindex(columns=range(job.classes), fill_value=0).to_numpy()
    if job.task.metric in ("accuracy", "f1") and job.classes == 2:
        # It tunes a threshold for these.
        return np.eye(2)[(proba[:, 1] > predictor.decision_threshold).astype(int)]
    return proba


def _autogluon_series(job: Job) -> np.ndarray:
    """TimeSeriesPredictor with its default preset. Its pretrained models are left out where they cannot be fetched."""
    from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

    sides = job.task.series()
    assert sides
    train, test = sides
    times = pd.DatetimeIndex(np.unique(pd.concat(sides).time))
    step = pd.infer_freq(times) or pd.Series(times).diff().min()
    past, ahead = pd.date_range(times[0], train.time.max(), freq=step), pd.date_range(*times[[0, -1]], freq=step)
    # Every series must end where the forecast begins.
    table = train.assign(target=job.y).pivot(index="time", columns="series", values="target").reindex(past)
    rows = table.rename_axis("time").melt(ignore_index=False, value_name="target").reset_index()
    rows = rows[rows.groupby("series").target.ffill().notna()]
    history = TimeSeriesDataFrame.from_data_frame(rows, id_column="series", timestamp_column="time")
    metric = "MAE" if _METRICS[job.task.metric][1] == "mae" else "RMSE"
    with tempfile.TemporaryDirectory() as models:
        predictor = TimeSeriesPredictor(prediction_length=len(ahead) - len(past), eval_metric=metric, path=models)
        forecast = predictor.fit(history, time_limit=job.seconds).predict(history)["mean"]
    return forecast.reindex(pd.MultiIndex.from_frame(test)).fillna(np.median(job.y)).to_numpy()


def _flaml(job: Job) -> np.ndarray:
    from flaml import AutoML

    automl, metric = AutoML(), _METRICS[job.task.metric][1]
    train, test = _with_categories(job.task, dates=True)
    automl.fit(
        train, job.y, task="classification" if job.classes else "regression", time_budget=job.seconds,
        metric=_kappa_loss if metric == "kappa" else metric, n_jobs=job.cores, seed=0,
    )  # fmt: skip
    return np.asarray(automl.predict_proba(test) if job.classes else automl.predict(test))


def _kappa_loss(x: Any, y: Any, estimator: Any, *_: Any, **__: Any) -> tuple[float, dict[str, float]]:
    from sklearn.metrics import cohen_kappa_score

    return 1 - cohen_kappa_score(y, estimator.predict(x), weights="quadratic"), {}


def _lightgbm(job: Job) -> np.ndarray:
    import lightgbm

    train, test = _with_categories(job.task, dates=False)
    kind = lightgbm.LGBMClassifier if job.classes else lightgbm.LGBMRegressor
    model: Any = kind(n_jobs=job.cores, verbose=-1).fit(train, job.y)
    return model.predict_proba(test) if job.classes else model.predict(test)


def _naive(job: Job, *, season: int, seasons: int) -> np.ndarray:
    """The median of the last `seasons` values at the same place in a season of so many days, or else the last value."""
    sides = job.task.series()
    assert sides
    train, test = (side.assign(place=(side.time - pd.Timestamp(0)) % pd.Timedelta(days=season)) for side in sides)
    train, keys = train.assign(y=job.y).sort_values("time"), ["series", "place"]
    medians = train.groupby(keys).tail(seasons).groupby(keys).y.median()
    last = test.series.map(train.groupby("series").y.last()).fillna(train.y.median())
    return test.join(medians, on=keys).y.fillna(last).to_numpy()


def _with_categories(task: PeerTask, *, dates: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test with text columns as categories, and dates too unless `dates` is set."""
    table = pd.concat([task.train, task.test])
    for name, column in table.items():
        if not (pd.api.types.is_numeric_dtype(column) or (dates and pd.api.types.is_datetime64_any_dtype(column))):
            table[name] = column.astype(str).where(column.notna()).astype("category")
    return table[: len(task.train)].copy(), table[len(task.train) :].copy()


# For each peer, the module that it needs and how it predicts.
PEERS: dict[str, tuple[str, Callable[[Job], np.ndarray]]] = {
    "autogluon-best": ("autogluon.tabular", partial(_autogluon, presets="best_quality_v150", dynamic_stacking=False)),
    "autogluon-medium": ("autogluon.tabular", _autogluon),
    "autogluon-series": ("autogluon.timeseries", _autogluon_series),
    "flaml": ("flaml.automl.automl", _flaml),
    "lightgbm": ("lightgbm", _lightgbm),
    "naive-last": ("pandas", partial(_naive, season=1, seasons=1)),
    "naive-weekday": ("pandas", partial(_naive, season=7, seasons=8)),
    "naive-year": ("pandas", partial(_naive, season=364, seasons=1)),
}


def enter(peer: str, competition: Path, seconds: float, cores: int) -> pd.DataFrame:
    task, (_, predict) = PeerTask.read(competition), PEERS[peer]
    share = seconds / len(task.targets)
    jobs = {name: Job(task, y, len(task.classes.get(name, ())), share, cores) for name, y in task.targets.items()}
    return task.submission({name: predict(job) for name, job in jobs.items()})


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in PEERS:
        sys.exit(f"{__doc__}\nPEER is one of: {', '.join(PEERS)}.")
    enter(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])).to_csv("submission.csv", index=False)
