"""Forecasting. Trees cannot extrapolate, so a linear model fits the trend and seasonality."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import clone

from autokg.runtime.task import Task
from autokg.toolkit.panel import STEP
from autokg.toolkit.parts import Estimator, Transformer, categories_of, fitted, with_columns

_MOST_SERIES = 30


class Seasons(Transformer):
    """Seasonal features for a linear model, after TableFeatures: `waves` yearly Fourier terms, also crossed with small
    categories, and the weekday and hour of the week as categories. Label-free.
    """

    waves: int = 3

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.dates_ = [name.removesuffix(": days") for name in x.columns if name.endswith(": days")]
        self.yearly_ = [name for name in self.dates_ if _spans_years(x[f"{name}: days"])]
        self.series_ = [name for name in categories_of(x) if len(x[name].cat.categories) <= _MOST_SERIES][:4]
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        added: dict[str, Any] = {}
        for name in self.dates_:
            days = x[f"{name}: days"].to_numpy()
            added[f"{name}: day of week"] = _category(days % 7, 7)
            if f"{name}: hour" in x.columns:
                added[f"{name}: hour of day"] = _category(np.round(days * 24, 6) % 24, 24)
                added[f"{name}: hour of week"] = _category(np.round(days * 24, 6) % 168, 168)
            for wave in range(1, self.waves + 1) if name in self.yearly_ else []:
                for shape in (np.sin, np.cos):
                    title = f"{name}: {shape.__name__} {wave}"
                    added[title] = shape(2 * np.pi * wave * days / 365.25)
                    for series in self.series_ if wave <= 2 else []:
                        for value in x[series].cat.categories:
                            added[f"{title}, {series} {value}"] = added[title] * (x[series] == value).to_numpy()
        # A linear model would mistake the steps of the year and month columns for a trend.
        steps = [f"{name}: {part}" for name in self.dates_ for part in ("year", "month")]
        return with_columns(x.drop(columns=steps, errors="ignore"), added)


class Trend(Transformer):
    """A damped trend: past the last train date, the time index advances at `carry` times its speed. None drops the
    index, which suits trees; it is also dropped beside Seasons' terms with under 1.5 years of data. It must see only
    train rows: put it in the model's pipeline.
    """

    carry: float | None = 1.0

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.ends_: dict[str, float] = {}
        self.dropped_: list[str] = [STEP] if self.carry is None and STEP in x.columns else []
        for name in (name for name in x.columns if name.endswith(": days")):
            is_confounded = f"{name.removesuffix('days')}sin 1" in x.columns and not _spans_years(x[name])
            if (self.carry is None or is_confounded) and len(self.dropped_) < x.shape[1] - 1:
                self.dropped_.append(name)
            else:
                year = f"{name.removesuffix('days')}year"
                self.ends_ |= {one: x[one].max() for one in (name, year) if one in x.columns}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        lag = 1 - (self.carry or 0)
        slowed = {name: x[name] - lag * (x[name] - end).clip(lower=0) for name, end in self.ends_.items()}
        return x.drop(columns=self.dropped_).assign(**slowed)


class Residuals(Estimator):
    """Two-stage regression: `second` fits the residuals of `first`. Put a Linear first, to extrapolate."""

    first: Any
    second: Any

    def fit(self, x: Any, y: Any, sample_weight: ndarray | None = None) -> Self:
        self.first_ = fitted(clone(self.first), x, y, sample_weight)
        self.second_ = fitted(clone(self.second), x, y - self.first_.predict(x), sample_weight)
        return self

    def predict(self, x: Any) -> ndarray:
        return self.first_.predict(x) + self.second_.predict(x)


class Shares(Estimator):
    """Top-down forecasting of many series, on TableFeatures' output: `model` forecasts their common level per date, and
    each series gets its recent share of it, weighted with a half-life of `memory` days.
    """

    task: Task
    model: Any
    memory: float = 365

    def fit(self, x: pd.DataFrame, y: Any) -> Self:
        time_columns = [name for name in x.columns if name.endswith(": days")]
        if not time_columns:
            raise ValueError("Shares needs a date column, and TableFeatures before it")
        self.clock_ = next(
            (name for name in time_columns if name == f"{self.task.validation.column}: days"), time_columns[0]
        )
        days, y = x[self.clock_].fillna(x[self.clock_].min()).to_numpy(), pd.Series(np.asarray(y, float))
        within_a_date = x.groupby(days).nunique().mean()
        self.series_ = [name for name in categories_of(x) if within_a_date[name] > max(1, x[name].nunique() / 2)]
        self.common_ = [name for name in x.columns if within_a_date[name] <= 1]
        # Where the metric is relative, `y` holds logarithms, in which a share is a difference.
        self.multiplies_ = not self.task.has_log_target and y.min() >= 0 and y.mean() > 0

        series = self._series(x)
        # Series come and go, so the level is measured relative to each series' own mean.
        usual = y.groupby(series).transform("mean")
        if self.multiplies_:
            level = y.groupby(days).transform("sum") / usual.groupby(days).transform("sum").clip(lower=1e-12)
        else:
            level = (y - usual).groupby(days).transform("mean")
        first = ~pd.Series(days).duplicated().to_numpy()
        self.model_ = clone(self.model).fit(x.loc[first, self.common_], level[first].to_numpy())

        recency = pd.Series(0.5 ** np.minimum((days.max() - days) / self.memory, 100))
        above, below = (y, level) if self.multiplies_ else (y - level, 1.0)
        self.shares_ = (above * recency).groupby(series).sum() / (below * recency).groupby(series).sum()
        return self

    def predict(self, x: pd.DataFrame) -> ndarray:
        shares = self.shares_.reindex(self._series(x)).fillna(self.shares_.median()).to_numpy()
        level = self.model_.predict(x[self.common_])
        return shares * level.clip(0) if self.multiplies_ else shares + level

    def _series(self, x: pd.DataFrame) -> ndarray:
        if not self.series_:
            return np.zeros(len(x), "uint64")
        return pd.util.hash_pandas_object(x[self.series_], index=False).to_numpy()


def _spans_years(days: pd.Series) -> bool:
    return bool(days.max() - days.min() > 1.5 * 365)


def _category(values: ndarray, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.RangeIndex(count))
