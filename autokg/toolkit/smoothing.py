"""Forecasts of each series from its own past, after TableFeatures and Series."""

from collections.abc import Iterator
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.toolkit.panel import Forecaster, Windows, mean, ratio
from autokg.toolkit.seasonality import Seasonality, centred_mean

_HALF_LIVES = (0.15, 0.7, 2, 5, 14, 40, 120, 400, 2000)
# The share of a slope that is carried on, and after how many horizons it has faded. A half is the Theta method.
_TRENDS = ((0.5, 100.0), (1.0, 1.0), (1.0, 100.0))
_ORIGINS, _HORIZONS, _MAX_CELLS = 32, 6, 1_500_000
# A method that is this much worse in the backtest gets 1/e of the best one's weight.
_TEMPERATURE = 0.05
# In horizons.
_LONG_RUN = 4


class NaiveForecast(Forecaster):
    """The baselines that a forecast must beat: the `last` value, the same step of the last `season` (a year, if the
    history has one), the `median` of that step over the last `window` short seasons, or the last value with `drift`.
    """

    method: Literal["last", "season", "median", "drift"] = "last"
    window: int = 8

    def _forecast(self, x: pd.DataFrame, series: ndarray, steps: ndarray) -> ndarray:
        panel, cycles = self.panel_, self.panel_.cycles or [1]
        origins = (steps - 1).clip(0, panel.steps - 1)
        last = panel.filled[series, origins]
        if self.method == "last":
            return last
        if self.method == "drift":
            first = panel.is_seen.argmax(axis=1)[series]
            return last + (last - panel.values[series, first]) * (steps - origins) / (origins - first).clip(1)
        if self.method == "season":
            cycle, count = panel.in_whole_weeks(cycles[-1]), 1
        elif self.method == "median":
            cycle, count = (
                round(max((one for one in cycles if one * self.window <= 1.5 * panel.steps), default=1)),
                self.window,
            )
        else:
            raise ValueError(f"the method must be last, season, median or drift, and not {self.method!r}")
        latest = steps - cycle * np.ceil((steps - origins) / cycle).astype(int)
        earlier = latest[:, None] - cycle * np.arange(count)
        found = pd.DataFrame(np.where(earlier >= 0, panel.values[series[:, None], earlier.clip(0)], np.nan))
        return found.median(axis=1).fillna(pd.Series(last)).to_numpy()


class Smoothing(Forecaster):
    """Exponential smoothing of each series, after its daily, weekly and yearly seasons are taken out. It averages
    levels and trends (none, Theta's, damped, full) by their errors over the horizon from many origins. Series with
    the same keys share their seasons as far as that pays. Without `trend` the level stays, and without `yearly` only
    the shorter seasons count. With `reverting`, the level returns to its long-run mean within the horizon.
    """

    trend: bool = True
    yearly: bool = True
    reverting: bool = False

    def _fit(self, x: pd.DataFrame, y: ndarray, weights: ndarray | None) -> None:
        super()._fit(x, y, weights)
        panel = self.panel_
        panel.cycles = [cycle for cycle in panel.cycles if self.yearly or cycle * panel.gap < 300]
        self.seasons_ = Seasonality(panel)
        adjusted, end = self.seasons_.adjusted, np.array([panel.steps - 1])
        errors = self._backtest(adjusted)
        # Each series leans on the others' errors as far as its own history is short.
        own = min(0.6, 0.08 * panel.steps / self.horizon_)
        merits = np.exp(-(own * errors + (1 - own) * errors.mean(axis=1, keepdims=True)) / _TEMPERATURE)
        methods = list(self._methods(adjusted, end))
        # The few methods without a trend start with as much weight as the many with one.
        is_flat = np.array([not slope.any() for _, slope, _ in methods])
        merits = (merits + 1e-300) / np.where(is_flat, is_flat.sum(), (~is_flat).sum())[:, None]
        merits /= merits.sum(axis=0)
        self.level_, self.slopes_ = np.zeros(len(adjusted)), {fade: np.zeros(len(adjusted)) for _, fade in _TRENDS}
        for merit, (level, slope, fade) in zip(merits, methods, strict=True):
            self.level_ += merit * level[:, 0]
            self.slopes_[fade] += merit * slope[:, 0]
        self.usual_ = mean(adjusted[:, -_LONG_RUN * self.horizon_ :]) if self.reverting else None
        self.is_cumulative_ = (np.nan_to_num(np.diff(panel.filled, axis=1)) >= 0).all(axis=1) & (
            panel.is_seen.sum(axis=1) > 8
        )

    def _forecast(self, x: pd.DataFrame, series: ndarray, steps: ndarray) -> ndarray:
        panel, seasons = self.panel_, self.seasons_
        ahead, inside = (steps - panel.steps + 1).clip(0), steps.clip(max=panel.steps - 1)
        level = self.level_[series] + sum(
            slope[series] * self._faded(ahead, fade) for fade, slope in self.slopes_.items()
        )
        if self.usual_ is not None:
            level += np.nan_to_num(self.usual_[series] - level) * (1 - np.exp(-2 * ahead / self.horizon_))
        if not ahead.all():
            fitted = centred_mean(seasons.adjusted, max(9, self.horizon_ / 4))[series, inside]
            level = np.where(ahead > 0, level, fitted)
        values = seasons.restored(level, series, steps)
        return np.where(self.is_cumulative_[series] & (ahead > 0), np.fmax(values, panel.filled[series, -1]), values)

    def _backtest(self, values: ndarray) -> ndarray:
        """For each method and series, the logarithm of its error over the best method's."""
        count, steps = values.shape
        reach = min(self.horizon_, max(1, steps // 3))
        first = max(min(steps // 4, steps - 2), steps - max(8 * reach, 200), 0)
        origins = np.unique(
            np.linspace(first, max(0, steps - 2), np.clip(_MAX_CELLS // count // _HORIZONS, 6, _ORIGINS)).astype(int)
        )
        ahead = np.unique(np.ceil((np.arange(_HORIZONS) + 0.5) * reach / _HORIZONS).astype(int))
        targets, span = origins[:, None] + ahead, max(1, reach // (2 * _HORIZONS))
        truth = np.where(targets < steps, Windows(values).mean(slice(None), targets + span // 2, span), np.nan)
        power = 1 if self.is_absolute_ else 2
        errors = np.zeros((0, count))
        for level, slope, fade in self._methods(values, origins):
            misses = np.abs(level[..., None] + slope[..., None] * self._faded(ahead, fade) - truth)
            errors = np.vstack([errors, mean(misses.reshape(count, -1) ** power) ** (1 / power)])
        errors = np.log(np.nan_to_num(errors) + 0.02 * np.nan_to_num(mean(errors, axis=0)) + 1e-12)
        return errors - errors.min(axis=0)

    def _methods(self, values: ndarray, origins: ndarray) -> Iterator[tuple[ndarray, ndarray, float]]:
        """Each method's level and slope for each series and origin, and how soon its slope fades."""
        is_seen, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
        age = origins - np.arange(values.shape[1])[:, None]
        levels, slopes = [], []
        for half_life in (one for one in _HALF_LIVES if one < 4 * len(age)):
            # The floor lets a series that has been silent for long keep a level.
            weights = (age >= 0) * (0.5 ** (age.clip(0) / half_life) + 1e-30)
            total = is_seen @ weights
            level, lag = ratio(filled @ weights, total), ratio(is_seen @ (weights * age), total)
            levels.append((level, lag))
            if self.trend and half_life >= max(2, self.horizon_ / 8):
                spread = ratio(is_seen @ (weights * age**2), total) - lag**2
                slopes.append(np.nan_to_num((level * lag - ratio(filled @ (weights * age), total)) / (spread + 0.1)))
        for level, lag in levels:
            yield level, np.zeros(level.shape), _TRENDS[0][1]
            for slope, (share, fade) in product(slopes[::-2], _TRENDS):
                yield level + share * slope * lag, share * slope, fade

    def _faded(self, ahead: ndarray, fade: float) -> ndarray:
        reach = fade * self.horizon_
        return reach * (1 - np.exp(-ahead / reach))
