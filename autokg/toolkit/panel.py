"""Time series: finds the series in a table, and lays the target out with a row for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest import metrics
from autokg.runtime.task import Task
from autokg.toolkit.parts import Model, Transformer, categories_of, with_columns

NUMBER, STEP, KEY = "series: number", "series: step", "series: key "
YEAR = 365.25

_MAX_CELLS, _MAX_STEPS, _MAX_KEYS = 60_000_000, 60_000, 5
_SAMPLED_ROWS = 100_000
# The seasons that a time index without dates is tried for.
_USUAL_CYCLES = (4, 5, 7, 12, 24, 48, 52, 168)


class Series(Transformer):
    """After TableFeatures, and needed by the forecasters: numbers each row's series and time step. `keys` are the
    columns that tell series apart; by default, the fewest that do. The folds must go forward in time. Label-free.
    """

    task: Task
    keys: list[str] | None = None

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        times = x[clock_of(self.task, x)].to_numpy(float)
        distinct = np.unique(times[~np.isnan(times)])
        gap = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
        # Months and years differ in length, and rounding to their mean length numbers them evenly.
        is_monthly = (
            clock_of(self.task, x).endswith(": days") and gap >= 29 and abs(gap / 30.4 - round(gap / 30.4)) < 0.1
        )
        self.start_, self.gap_ = distinct[0], round(gap / 30.4) * YEAR / 12 if is_monthly else gap
        self.keys_ = (
            _keys(x.drop(columns=_of_the_clock(self.task, x)), self._steps(x)) if self.keys is None else self.keys
        )
        self.series_ = pd.Index(np.unique(self._digests(x)))
        most = min(_MAX_STEPS, _MAX_CELLS // len(self.series_))
        self.gap_ *= np.ceil(max(1, (distinct[-1] - distinct[0]) / self.gap_ / most))
        self.levels_ = [pd.Index(x[name].unique()) for name in self.keys_]
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        keys = {KEY + name: levels.get_indexer(x[name]) for name, levels in zip(self.keys_, self.levels_, strict=True)}
        return with_columns(x, {NUMBER: self.series_.get_indexer(self._digests(x)), STEP: self._steps(x), **keys})

    def _steps(self, x: pd.DataFrame) -> ndarray:
        times = x[clock_of(self.task, x)].to_numpy(float)
        return np.nan_to_num(np.round((times - self.start_) / self.gap_)).astype(int)

    def _digests(self, x: pd.DataFrame) -> ndarray:
        return pd.util.hash_pandas_object(x[self.keys_], index=False).to_numpy() if self.keys_ else np.zeros(len(x))


@dataclass
class Panel:
    """A target with a row for each series and a column for each step, and NaN where it was not observed."""

    values: ndarray
    # For each key column, each series' value as a number.
    keys: dict[str, ndarray]
    # The first step's date and a step's length, in days. None for a time index without dates.
    start: float | None
    gap: float
    # Whether the values are logarithms, so that series of any size vary alike.
    is_log: bool

    @cached_property
    def is_seen(self) -> ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def is_multiplicative(self) -> bool:
        """Whether a series' swings are taken to grow with its level."""
        return not self.is_log and bool((self.values < 0).sum() < 0.02 * self.is_seen.sum())

    @cached_property
    def filled(self) -> ndarray:
        return last_seen(self.values)

    @property
    def steps(self) -> int:
        return self.values.shape[1]

    @cached_property
    def cycles(self) -> list[float]:
        """The lengths in steps of the seasons that the history covers, the shortest first."""
        if self.start is None:
            return self._detected_cycles()
        lengths = (days / self.gap for days in (1, 7, YEAR))
        exact = [round(length) if abs(length - round(length)) < 0.01 else length for length in lengths]
        return [length for length in exact if 1.9 < length < self.steps + 1]

    def in_whole_weeks(self, cycle: float) -> int:
        """A cycle's steps, rounded so that a year earlier is the same weekday too."""
        week = round(7 / self.gap) if self.start is not None and self.gap <= 1 and cycle * self.gap > 7 else 1
        return week * round(cycle / week)

    def phases(self, steps: ndarray, cycle: float) -> ndarray:
        """Each step's place in a cycle. For days in a year that is the date; otherwise it counts from the end."""
        if self.start is not None and self.gap <= 1 and cycle * self.gap > 300:
            dates = pd.to_datetime(self.start + steps * self.gap + 1e-6, unit="D")
            return np.asarray(dates.day_of_year - 1 - (dates.is_leap_year & (dates.day_of_year > 59)))
        return np.round((steps - self.steps) % cycle).astype(int) % round(cycle)

    def pooled(self, values: ndarray, weights: ndarray) -> list[tuple[ndarray, ndarray]]:
        """Splits a matrix into what all series share, each key's effect, and the rest. A part has a row for each
        group, and comes with each series' row.
        """
        parts, count = [], len(values)
        for groups in (np.zeros(count, int), *self.keys.values()):
            groups = np.unique(groups, return_inverse=True)[1]
            if groups.max() + 1 < count:
                known = pd.DataFrame(np.where(np.isnan(values), 0, weights))
                sums = (known * np.nan_to_num(values)).groupby(groups).sum()
                parts.append(((sums / known.groupby(groups).sum()).to_numpy(), groups))
                values = values - parts[-1][0][groups]
        return [*parts, (values, np.arange(count))]

    def _detected_cycles(self) -> list[float]:
        """The lag at which the changes from step to step repeat best."""
        changes = np.diff(self.values[:500], axis=1)
        changes = np.nan_to_num(changes / (np.sqrt(mean(changes**2))[:, None] + 1e-12))
        lags = [lag for lag in _USUAL_CYCLES if 2 * lag < self.steps]
        scores = {lag: (changes[:, lag:] * changes[:, :-lag]).mean() / ((changes**2).mean() + 1e-12) for lag in lags}
        enough = max(0.15, 3 / np.sqrt(self.is_seen[:500].sum()), 0.8 * max(scores.values(), default=0))
        return [float(lag) for lag in lags if scores[lag] >= enough][:1]


class Forecaster(Model):
    """A model of the output of `Series`. A subclass defines `_forecast`, and may add to `_fit`."""

    refuses: ClassVar[tuple[str, ...]] = ()

    def _fit(self, x: pd.DataFrame, y: ndarray, weights: ndarray | None) -> None:
        if self.classifies_ or NUMBER not in getattr(x, "columns", ()):
            raise ValueError(f"{type(self).__name__} forecasts a number, and needs Series(task) among the features")
        self.series_, self.first_ = pd.Index(np.unique(x[NUMBER])), int(x[STEP].min())
        series, steps = self._places(x)
        times = x[clock := clock_of(self.task, x)].to_numpy(float)
        dated = ~np.isnan(times)
        gap, start = np.polyfit(steps[dated], times[dated], 1) if steps[dated].any() else (1.0, np.nanmin(times))
        keys = {name: x[name].groupby(series).first().to_numpy() for name in x.columns if name.startswith(KEY)}
        is_log = self.task.has_log_target
        self.panel_ = Panel(
            self._matrix(x, y), keys, start if clock.endswith(": days") else None, round(gap, 9), is_log
        )
        self.horizon_ = max(1, round((self.task.validation.span or gap) / gap))
        self.is_absolute_ = metrics.traits(self.task.metric).absolute

    def _predict(self, x: pd.DataFrame) -> ndarray:
        series, steps = self._places(x)
        values, is_known = np.full(len(x), np.nan), series >= 0
        if is_known.any():
            values[is_known] = self._forecast(x[is_known], series[is_known], steps[is_known].clip(0))
        # A new series gets the latest level of those that share its keys.
        if (is_new := np.isnan(values)).any():
            levels = pd.Series(mean(self.panel_.filled[:, -max(4, self.horizon_) :]))
            alike = [x[name][is_new].map(levels.groupby(codes).median()) for name, codes in self.panel_.keys.items()]
            values[is_new] = pd.DataFrame(alike, columns=x.index[is_new]).mean().fillna(levels.median())
        return values.clip(min(0, np.nanmin(self.panel_.values))) if self.panel_.is_multiplicative else values

    def _forecast(self, x: pd.DataFrame, series: ndarray, steps: ndarray) -> ndarray:
        """For rows of known series, which are rows of the panel. A step within the panel asks for the fitted value."""
        raise NotImplementedError

    def _places(self, x: pd.DataFrame) -> tuple[ndarray, ndarray]:
        return self.series_.get_indexer(x[NUMBER]), x[STEP].to_numpy(int) - self.first_

    def _matrix(self, x: pd.DataFrame, values: ndarray) -> ndarray:
        """Rows that share a series and a step are averaged."""
        series, steps = self._places(x)
        shape, is_known = (len(self.series_), steps.max() + 1), ~np.isnan(values)
        cells = np.ravel_multi_index((series, steps), shape)[is_known]
        sums, counts = (np.bincount(cells, each, np.prod(shape)) for each in (values[is_known], None))
        return ratio(sums, counts).reshape(shape)


def clock_of(task: Task, x: pd.DataFrame) -> str:
    """The column of TableFeatures' output by which the folds go forward."""
    name = task.validation.column
    if task.validation.scheme != "time" or not (found := [one for one in (f"{name}: days", name) if one in x.columns]):
        raise ValueError("forecasting needs folds that go forward in time, and TableFeatures(task) first")
    return str(found[0])


def ratio(above: Any, below: Any) -> ndarray:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)


def mean(values: ndarray, axis: int = -1) -> ndarray:
    """Ignores NaN, and gives NaN without a warning where there is nothing else."""
    return ratio(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))


def last_seen(values: ndarray) -> ndarray:
    """Each step's last observed value."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, latest, axis=1)


class Windows:
    """Means of a matrix over any windows of steps, in constant time."""

    def __init__(self, values: ndarray) -> None:
        padded = np.pad(values, ((0, 0), (1, 0)), constant_values=np.nan)
        self._sums, self._counts = np.nancumsum(padded, axis=1), np.cumsum(~np.isnan(padded), axis=1, dtype="int32")

    def mean(self, series: Any, ends: ndarray, length: float) -> ndarray:
        """Over the `length` steps up to and including `ends`."""
        first, last = ((ends + 1 - back).clip(0, self._sums.shape[1] - 1) for back in (round(length), 0))
        return ratio(*(totals[series, last] - totals[series, first] for totals in (self._sums, self._counts)))


def _of_the_clock(task: Task, x: pd.DataFrame) -> list[str]:
    return [name for name in x.columns if name.partition(": ")[0] == task.validation.column]


def _keys(x: pd.DataFrame, steps: ndarray) -> list[str]:
    """Greedily, the columns that part rows of the same step while they cut the fewest series short."""
    # Whole steps are sampled, from all over the history.
    distinct = np.random.RandomState(0).permutation(np.unique(steps))
    rows = np.isin(steps, distinct[: max(12, len(distinct) * _SAMPLED_ROWS // len(steps))])
    x, steps = x[rows], pd.factorize(steps[rows])[0]
    names = [
        *categories_of(x),
        *(name for name in x.columns if x[name].dtype.kind in "iuf" and (x[name] % 1 == 0).all()),
    ]
    codes = {name: pd.factorize(x[name], use_na_sentinel=False)[0] for name in names}

    def counts(keys: list[str]) -> tuple[int, int]:
        """How many series these make, and how many cells of the panel they fill."""
        series = np.zeros(len(steps), "int64")
        for key in keys:
            series = pd.factorize(series * len(steps) + codes[key])[0]
        return series.max() + 1, len(pd.unique(series * len(steps) + steps))

    keys: list[str] = []
    while len(keys) < _MAX_KEYS and (now := counts(keys))[1] < len(steps):
        gains = {}
        for name in codes.keys() - keys:
            series, cells = counts([*keys, name])
            if cells > 1.02 * now[1] and cells >= min(3, steps.max()) * series:
                gains[name] = round(np.log(cells / now[1]) / np.log(series / now[0]), 1), cells, -names.index(name)
        if not gains or max(gains.values())[0] < 0.5:
            break
        keys.append(max(gains, key=gains.__getitem__))
    for name in list(keys):
        if counts(others := [key for key in keys if key != name])[1] == counts(keys)[1]:
            keys = others
    return keys
