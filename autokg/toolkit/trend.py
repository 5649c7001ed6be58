"""Forecasting. Trees cannot go beyond the values they have seen, so a linear model carries trend and seasons."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from sklearn.base import BaseEstimator, clone

from autokg.toolkit.parts import Transformer, categories_of, with_columns

_MOST_SERIES = 30


class Seasons(Transformer):
    """Adds to TableFeatures' calendar fields what a linear model needs: yearly waves, also for each value of the
    smaller categories, and the weekday and the hour of the week as categories. Label-free.
    """

    def __init__(self, waves: int = 3) -> None:
        self.waves = waves

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.dates_ = [name.removesuffix(": days") for name in x.columns if name.endswith(": days")]
        self.yearly_ = [name for name in self.dates_ if x[f"{name}: days"].max() - x[f"{name}: days"].min() > 540]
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
        # These would let a linear model take a step at each new year or month for a trend.
        steps = [f"{name}: {part}" for name in self.dates_ for part in ("year", "month")]
        return with_columns(x.drop(columns=steps, errors="ignore"), added)


class Residuals(BaseEstimator):
    """A regression in two steps: `second` learns what `first` leaves over. Put a Linear first, to extrapolate."""

    def __init__(self, first: Any, second: Any) -> None:
        self.first = first
        self.second = second

    def fit(self, x: Any, y: Any) -> Self:
        self.first_ = clone(self.first).fit(x, y)
        self.second_ = clone(self.second).fit(x, y - self.first_.predict(x))
        return self

    def predict(self, x: Any) -> ndarray:
        return self.first_.predict(x) + self.second_.predict(x)


def _category(values: ndarray, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.RangeIndex(count))
