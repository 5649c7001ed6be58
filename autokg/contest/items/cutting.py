"""Cuts a shared table for a fold, so that it tells the validation items no more than it tells the test items."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.competition import CutTable
from autokg.contest.reading import tables
from autokg.items import Items

_MAX_UNASKED_BYTES = 300 << 20


def plan(
    path: Path, name: str, column: str | None, items: Items, train: pd.DataFrame, test: pd.DataFrame
) -> CutTable | None:
    """None where every fold may see the whole table."""
    if not len(train):
        return None
    if column is None:
        return _of_the_past(path, name, items, train, test)
    if not path.is_file() or path.suffix.lower() not in tables.WRITABLE:
        raise UserError(
            f"the shared {name} is no CSV, Parquet or Feather file, so it cannot be cut by {column}.",
            "Convert it in `prepare`, and write it into `out`.",
        )
    table = tables.read(path)
    if column not in table.columns:
        raise UserError(f"the shared {name} has no column {column}.", f"It has {listing(table.columns, 20)}.")
    if column in train.columns and column != items.time:
        if column in items.ids:
            raise UserError(f"{name} is cut by {column}, which experiments never see.", "Take it out of `ids`.")
        is_known_ahead = column in test.columns and _keys(test[column]).isin(_keys(table[column])).mean() > 0.5
        return None if is_known_ahead else CutTable(name, column, "key")
    if not items.time or items.time not in test.columns:
        raise UserError(
            f"{name} is to be cut by {column}, which is no column of the items, and the test items have no time.",
            "For a key, give the items that column. For a time, give Items a `time`.",
        )
    overhang = np.nanmax(_moments(table[column], train[items.time])) - np.nanmin(_moments(test[items.time]))
    return CutTable(name, column, "time", float(overhang) if overhang >= 0 else None)


def _of_the_past(path: Path, name: str, items: Items, train: pd.DataFrame, test: pd.DataFrame) -> CutTable | None:
    """A table with the items' time that ends before the test items may hold outcomes, so it is cut unasked."""
    with suppress(UserError):
        if items.time and path.is_file() and path.stat().st_size < _MAX_UNASKED_BYTES:
            cut = plan(path, name, items.time, items, train, test)
            return cut if cut and cut.overhang is None else None
    return None


def visible(cut: CutTable, table: pd.DataFrame, validation: pd.DataFrame, time: str | None) -> np.ndarray:
    """A mask of the rows that a fold with these validation items may see."""
    if not len(validation):
        return np.ones(len(table), bool)
    if cut.by == "key":
        return ~_keys(table[cut.column]).isin(_keys(validation[cut.column])).to_numpy()
    moments, start = _moments(table[cut.column], validation[time]), np.nanmin(_moments(validation[time]))
    return moments < start if cut.overhang is None else moments <= start + cut.overhang


def _keys(cells: pd.Series) -> pd.Series:
    return tables.without_zeros(tables.as_text(cells))


def _moments(cells: pd.Series, like: pd.Series | None = None) -> np.ndarray:
    """Numbers as they are, and dates in days. `like` is the items' time, which says which of the two these are."""
    is_number = pd.api.types.is_numeric_dtype(cells if like is None else like)
    try:
        if is_number and cells.dtype.kind != "M":
            return pd.to_numeric(cells).to_numpy(float)
        if not is_number and not pd.api.types.is_numeric_dtype(cells):
            moments = pd.to_datetime(cells, format="ISO8601", utc=True)
            return ((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
    except ValueError:
        pass
    raise UserError(
        f"{cells.name} must hold {'numbers' if is_number else 'dates such as 2024-01-31'}, as the items' time does.",
        "Convert it in `prepare`, and write the table into `out`.",
    )
