"""Names the columns of a table without a header row after those of the competition's other tables."""

import numpy as np
import pandas as pd

from autokg.contest.reading import columns, headerless
from autokg.contest.reading.tables import as_text

LABEL = "label"


def is_unnamed(table: pd.DataFrame) -> bool:
    return table.columns[0] == "column_1" and list(table.columns) == headerless.names(table.shape[1])


def paired(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Where the train table has one more column, that is the target, and it lies where the others then match best."""
    extra = train.shape[1] - test.shape[1]
    if not (is_unnamed(train) or is_unnamed(test)) or extra not in (0, 1):
        return train, test
    place = _place_of_extra(train, test) if extra else train.shape[1]
    if not is_unnamed(train):
        return train, test.set_axis([name for at, name in enumerate(train.columns) if at != place], axis=1)
    return train.set_axis([*test.columns[:place], *[LABEL] * extra, *test.columns[place:]], axis=1), test


def labels(table: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """A table of labels. With one column, only its length can tell whether its first line is a header."""
    if table.shape[1] == 1 and is_unnamed(train) and not is_unnamed(table) and len(table) == len(train) - 1:
        return pd.DataFrame({LABEL: [table.columns[0], *as_text(table.iloc[:, 0])]})
    if not is_unnamed(table):
        return table
    has_header = table.shape[1] == 1 and len(table) == len(train) + 1
    return _by_first_column(table.iloc[1:] if has_header else table, train, None)


def sample(table: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    return _by_first_column(table, test, "id")


def _by_first_column(table: pd.DataFrame, other: pd.DataFrame, fallback: str | None) -> pd.DataFrame:
    """A first column of ids takes the name of the other table's first. If that lacks them, it takes `fallback`."""
    ids, first = as_text(table.iloc[:, 0]), list[str]()
    if table.shape[1] > 1 and ids.is_unique and not ids.str.contains(r"\d\.\d").any():
        key = str(other.columns[0]) if set(ids) == set(as_text(other.iloc[:, 0])) else fallback
        table, first = (table, [key]) if key else (table.iloc[:, 1:], [])
    count = table.shape[1] - len(first)
    rest = [LABEL] if count == 1 else [f"{LABEL}_{number}" for number in range(1, count + 1)]
    return table.set_axis(first + rest, axis=1).reset_index(drop=True)


def _place_of_extra(train: pd.DataFrame, test: pd.DataFrame) -> int:
    ours, theirs = (np.array([_signature(cells.head(500)) for _, cells in side.items()]) for side in (train, test))
    in_place, shifted = (np.abs(part - theirs).sum(axis=1) for part in (ours[:-1], ours[1:]))
    costs = np.r_[0, np.cumsum(in_place)] + np.r_[np.cumsum(shifted[::-1])[::-1], 0]
    # Among columns that look alike, a target is mostly the last, or else the first.
    costs[[-1, 0]] -= 0.6, 0.5
    return int(costs.argmin())


def _signature(cells: pd.Series) -> list[float]:
    numbers, distinct = columns.as_numbers(cells), min(cells.nunique(), 10) / 5
    if numbers is None or numbers.isna().all():
        return [3, distinct, 0, 0, np.log1p(as_text(cells).str.len().mean())]
    return [0, distinct, float((numbers.dropna() % 1 == 0).all()), *np.arcsinh(numbers.quantile([0.25, 0.75]))]
