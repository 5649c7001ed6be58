"""Sums up a side table for each row that asks.

The table is sorted by key and time, so that what a row may see is one stretch of it. Each statistic is kept running
within a key, and read off at the end of the row's stretch. No row's figures depend on anything that comes after it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.reading.columns import words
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
    """A row for each of the keys `asked`. With the `moments` of the facts, each sees only those before its `now`."""
    dates = [name for name, dtype in facts.dtypes.items() if dtype.kind == "M"]
    order = moments if moments is not None else facts[dates[0]] if dates else None
    stretches = _Stretches(keys, order, asked, None if moments is None else now)
    today = clock(now) if now is not None and now.dtype.kind == "M" else None
    is_plain = is_unique(keys)
    made = {f"{title}: rows": stretches.counts.astype(float)}
    if moments is not None and today is not None and not is_plain:
        made |= {f"{title}: rows in {days} days": stretches.since(today - days) for days in _RECENT_DAYS}
    for at, (name, column) in enumerate(facts.items()):
        if column.dtype.kind == "M" or (moments is not None and name == moments.name):
            own = clock(now) if now is not None and column.dtype.kind != "M" else today
            parts = _recency(stretches, clock(column), own, is_plain)
        elif _is_amount(str(name), column):
            values = column.to_numpy(float, na_value=np.nan)
            parts = _joined(stretches, values) if is_plain else _statistics(stretches, values, order is not None)
        elif column.dtype == object and pd.api.types.infer_dtype(column) not in ("boolean", "string"):
            continue
        else:
            parts = _kinds(stretches, column, is_plain)
        for part, values in parts:
            is_single = len(asked) >= MANY_ROWS and values.dtype == float
            made[f"{name} in {title}{part and ': '}{part}"] = values.astype("float32") if is_single else values
            if at >= _FULL_COLUMNS:
                break
    return pd.DataFrame(made, copy=False)


def is_unique(keys: ndarray) -> bool:
    return np.bincount(keys[keys >= 0], minlength=1).max() <= 1


class _Stretches:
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
        """Over sorted values, starting again with each key."""
        return pd.Series(values, copy=False).groupby(self.keys, sort=False).transform(how).to_numpy()

    def last(self, values: ndarray, empty: float = np.nan) -> ndarray:
        """Of sorted values, the one at the end of each row's stretch."""
        return np.append(values, empty)[np.where(self.counts > 0, self._ends - 1, -1)]

    def total(self, values: ndarray) -> ndarray:
        return self.last(self.running("cumsum", values.astype(float)), 0)

    def highest(self, values: ndarray) -> ndarray:
        found = self.last(self.running("cummax", np.where(np.isnan(values), -np.inf, values)))
        return np.where(np.isinf(found), np.nan, found)

    def _place_of(self, moments: ndarray) -> ndarray:
        """NaN comes after every moment."""
        return np.searchsorted(
            self._places, self._asked * (len(self._moments) + 1) + self._moments.searchsorted(moments)
        )


def _is_amount(name: str, column: pd.Series) -> bool:
    is_name = column.dtype.kind != "b" and words(name) & {"id", "code"} and (column.dropna() % 1 == 0).all()
    return False if is_name else column.dtype.kind in "biuf"


def _joined(stretches: _Stretches, values: ndarray) -> Made:
    yield "", stretches.last(stretches.sorted(values))


def _statistics(stretches: _Stretches, values: ndarray, has_order: bool) -> Made:
    values = stretches.sorted(np.where(np.abs(values) < 1e30, values, np.nan))
    present = ~np.isnan(values)
    count, total = stretches.total(present), stretches.total(np.where(present, values, 0))
    count[count == 0] = np.nan
    yield "mean", total / count
    yield "sum", total
    yield "min", -stretches.highest(-values)
    yield "max", stretches.highest(values)
    # Measured from the key's first value, so that the squares of large numbers do not swallow their differences.
    steps = np.where(present, values - stretches.running("first", values), 0)
    squares = stretches.total(steps**2) - stretches.total(steps) ** 2 / count
    yield "std", np.sqrt(squares.clip(0) / np.where(count > 1, count - 1, np.nan))
    if has_order:
        yield "last", stretches.last(stretches.running("ffill", values))


def _recency(stretches: _Stretches, moments: ndarray, now: ndarray | None, is_plain: bool) -> Made:
    """Where the row has no time of its own, from the column's latest."""
    moments, until = stretches.sorted(moments), np.fmax.reduce(moments, initial=-np.inf) if now is None else now
    yield "since" if is_plain else "since the last", until - stretches.highest(moments)
    if not is_plain:
        yield "since the first", until + stretches.highest(-moments)


def _kinds(stretches: _Stretches, column: pd.Series, is_plain: bool) -> Made:
    codes, distinct = pd.factorize(column, sort=True)
    # With a value for nearly each row, it names the rows and says nothing of them.
    if len(distinct) > max(_FEWEST_NAMES, 0.9 * len(column)) or not len(distinct):
        return
    codes, size, names = stretches.sorted(codes), len(distinct), pd.Index(distinct)
    if is_plain:
        yield "", pd.Categorical.from_codes(stretches.last(codes, -1), names)
        return
    seen = np.where(
        codes < 0, 0, pd.Series(codes).groupby(stretches.keys * (size + 1) + codes, sort=False).cumcount() + 1
    )
    # The count comes first in this number, and among equals the earlier value wins.
    best = stretches.last(stretches.running("cummax", seen * size + (size - 1 - codes.clip(0))), 0)
    yield "mode", pd.Categorical.from_codes(np.where(best < size, -1, size - 1 - best % size), names)
    yield "values", stretches.total(seen == 1)
    for code in range(size) if size <= _MOST_SHARES else []:
        yield (
            f"share of {names[code]}",
            stretches.total(codes == code) / np.where(stretches.counts, stretches.counts, np.nan),
        )
