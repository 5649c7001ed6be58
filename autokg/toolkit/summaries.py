"""Point-in-time aggregates of a side table.

The table is sorted by key and time, so that the records that a row may see are one contiguous window. Each statistic is
cumulative within a key, and read at the window's end, so no later record can leak into it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.reading.tables import words
from autokg.contest.splits import clock
from autokg.toolkit.parts import MANY_ROWS

Made = Iterator[tuple[str, Any]]

_RECENT_DAYS = (7, 30, 365)
# Columns past this many get only their mean or their mode.
_FULL_COLUMNS = 40
_MOST_SHARES = 8
_FEWEST_NAMES = 50


def of(
    title: str, facts: pd.DataFrame, keys: ndarray, moments: pd.Series | None, asked: ndarray, now: pd.Series | None
) -> pd.DataFrame:
    """A row of aggregates for each key in `asked`. With `moments`, each sees only the records before its `now`."""
    dates = [name for name, dtype in facts.dtypes.items() if dtype.kind == "M"]
    order = moments if moments is not None else facts[dates[0]] if dates else None
    windows = _Windows(keys, order, asked, None if moments is None else now)
    today = clock(now) if now is not None and now.dtype.kind == "M" else None
    is_one_to_one = is_unique(keys)
    made = {f"{title}: rows": windows.counts.astype(float)}
    if moments is not None and today is not None and not is_one_to_one:
        made |= {f"{title}: rows in {days} days": windows.since(today - days) for days in _RECENT_DAYS}
    for at, (name, column) in enumerate(facts.items()):
        if column.dtype.kind == "M" or (moments is not None and name == moments.name):
            own = clock(now) if now is not None and column.dtype.kind != "M" else today
            parts = _recency(windows, clock(column), own, is_one_to_one)
        elif _is_numeric(str(name), column):
            values = column.to_numpy(float, na_value=np.nan)
            parts = _statistics(windows, values, order is not None, is_one_to_one)
        elif column.dtype == object and pd.api.types.infer_dtype(column) not in ("boolean", "string"):
            continue
        else:
            parts = _category_statistics(windows, column, is_one_to_one)
        for part, values in parts:
            is_single = len(asked) >= MANY_ROWS and values.dtype == float
            made[f"{name} in {title}{part and ': '}{part}"] = values.astype("float32") if is_single else values
            if at >= _FULL_COLUMNS:
                break
    return pd.DataFrame(made, copy=False)


def is_unique(keys: ndarray) -> bool:
    return np.bincount(keys[keys >= 0], minlength=1).max() <= 1


class _Windows:
    def __init__(self, keys: ndarray, order: pd.Series | None, asked: ndarray, now: pd.Series | None) -> None:
        # A fact with no time is never known to have come before, and a row with none has no past.
        moments = np.zeros(len(keys)) if order is None else np.nan_to_num(clock(order), nan=np.inf)
        until = np.full(len(asked), np.nan) if now is None else np.nan_to_num(clock(now), nan=-np.inf)
        self._moments, ranks = np.unique(moments, return_inverse=True)
        places = keys * (len(self._moments) + 1) + ranks
        self._order = np.argsort(places, kind="stable")
        self._places, self.keys = places[self._order], keys[self._order]
        # A missing key comes after all others, where there is nothing.
        self._asked = np.where(asked < 0, keys.max(initial=0) + 1, asked)
        self._ends = self._place_of(until)
        self.counts = self._ends - np.searchsorted(self.keys, self._asked)

    def since(self, moments: ndarray) -> ndarray:
        return (self._ends - self._place_of(moments)).clip(0).astype(float)

    def sorted(self, values: ndarray) -> ndarray:
        return values[self._order]

    def running(self, how: str, values: ndarray) -> ndarray:
        """A cumulative statistic of sorted values, within each key."""
        return pd.Series(values, copy=False).groupby(self.keys, sort=False).transform(how).to_numpy()

    def last(self, values: ndarray, empty: float = np.nan) -> ndarray:
        """The sorted value at the end of each row's window."""
        return np.append(values, empty)[np.where(self.counts > 0, self._ends - 1, -1)]

    def total(self, values: ndarray) -> ndarray:
        return self.last(self.running("cumsum", values.astype(float)), 0)

    def highest(self, values: ndarray) -> ndarray:
        found = self.last(self.running("cummax", np.where(np.isnan(values), -np.inf, values)))
        return np.where(np.isinf(found), np.nan, found)

    def _place_of(self, moments: ndarray) -> ndarray:
        """The sorted index at which each row's key reaches this time. NaN comes after all times."""
        return self._places.searchsorted(self._asked * (len(self._moments) + 1) + self._moments.searchsorted(moments))


def _is_numeric(name: str, column: pd.Series) -> bool:
    is_name = column.dtype.kind in "iuf" and words(name) & {"id", "code"} and (column.dropna() % 1 == 0).all()
    return False if is_name else column.dtype.kind in "biuf"


def _statistics(windows: _Windows, values: ndarray, has_order: bool, is_one_to_one: bool) -> Made:
    if is_one_to_one:
        yield "", windows.last(windows.sorted(values))
        return
    values = windows.sorted(np.where(np.abs(values) < 1e30, values, np.nan))
    present = ~np.isnan(values)
    count, total = windows.total(present), windows.total(np.where(present, values, 0))
    count[count == 0] = np.nan
    yield "mean", total / count
    yield "sum", total
    yield "min", -windows.highest(-values)
    yield "max", windows.highest(values)
    # Measured from the key's first value, so that the squares of large numbers do not swallow their differences.
    steps = np.where(present, values - windows.running("first", values), 0)
    squares = windows.total(steps**2) - windows.total(steps) ** 2 / count
    yield "std", np.sqrt(squares.clip(0) / np.where(count > 1, count - 1, np.nan))
    if has_order:
        yield "last", windows.last(windows.running("ffill", values))


def _recency(windows: _Windows, moments: ndarray, now: ndarray | None, is_one_to_one: bool) -> Made:
    """The time since the first and last record. Without `now`, it counts from the column's latest value."""
    moments, until = windows.sorted(moments), np.fmax.reduce(moments, initial=-np.inf) if now is None else now
    yield "since" if is_one_to_one else "since the last", until - windows.highest(moments)
    if not is_one_to_one:
        yield "since the first", until + windows.highest(-moments)


def _category_statistics(windows: _Windows, column: pd.Series, is_one_to_one: bool) -> Made:
    codes, distinct = pd.factorize(column, sort=True)
    # A column with a value for nearly each row is an id.
    if len(distinct) > max(_FEWEST_NAMES, 0.9 * len(column)) or not len(distinct):
        return
    codes, size, names = windows.sorted(codes), len(distinct), pd.Index(distinct)
    if is_one_to_one:
        yield "", pd.Categorical.from_codes(windows.last(codes, -1), names)
        return
    earlier = pd.Series(codes).groupby(windows.keys * (size + 1) + codes, sort=False).cumcount()
    seen = np.where(codes < 0, 0, earlier + 1)
    # The count comes first in this number, and among equals the earlier value wins.
    best = windows.last(windows.running("cummax", seen * size + (size - 1 - codes.clip(0))), 0)
    yield "mode", pd.Categorical.from_codes(np.where(best < size, -1, size - 1 - best % size), names)
    yield "values", windows.total(seen == 1)
    rows = np.where(windows.counts, windows.counts, np.nan)
    for code in range(size) if size <= _MOST_SHARES else []:
        yield f"share of {names[code]}", windows.total(codes == code) / rows
