"""Looks at many columns in one call. With 20,000 of them, even fetching each in turn takes seconds."""

import numpy as np
import pandas as pd

from autokg.contest.competition import ColumnType
from autokg.contest.reading import columns, limits


def plain_types(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, ColumnType]:
    """The types of the shared columns that need no closer look: they hold small numbers, or a few short words."""
    numbers, words = _by_sort(train, test)
    largest = np.fmax(*(np.fmax.reduce(side[numbers].to_numpy(float), axis=0) for side in (train, test)))
    small = [name for name, top in zip(numbers, largest, strict=True) if columns.is_plain_number(name, top)]
    found: dict[str, ColumnType] = dict.fromkeys(small, "number")
    found.update(dict.fromkeys(_of_plain_words(words, train, test), "category"))
    return found


def unconverted(train: pd.DataFrame, test: pd.DataFrame, types: dict[str, ColumnType]) -> list[pd.DataFrame]:
    """Each table's columns that are already as these types want them. A column gets one dtype in both."""
    numbers, words = _by_sort(train, test)
    numbers = [name for name in numbers if types.get(name) in ("number", "code")]
    words = _of_plain_words([name for name in words if types.get(name) == "category"], train, test)
    differs = train.dtypes[numbers].to_numpy() != test.dtypes[numbers].to_numpy()
    same, mixed = ([name for name, odd in zip(numbers, differs, strict=True) if odd == wanted] for wanted in (0, 1))
    return [pd.concat([side[same + words], side[mixed].astype(float)], axis=1) for side in (train, test)]


def _by_sort(train: pd.DataFrame, test: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns that are numbers in both tables, and those that are text in both. None, unless they are wide."""
    if not limits.is_wide(*train.shape):
        return [], []
    ours, theirs = (dict(zip(side.columns.tolist(), map(_sort_of, side.dtypes), strict=True)) for side in (train, test))
    shared = {name: sort for name, sort in ours.items() if theirs.get(name) == sort}
    return [name for name in shared if shared[name] == "number"], [name for name in shared if shared[name] == "text"]


def _sort_of(dtype: object) -> str:
    if isinstance(dtype, np.dtype):
        return "number" if dtype.kind in "if" else ""
    return "text" if isinstance(dtype, pd.StringDtype) else ""


def _of_plain_words(names: list[str], train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    cells = np.vstack([side[names].to_numpy(object) for side in (train, test)])
    return [name for name, column in zip(names, cells.T, strict=True) if columns.are_plain_words(set(column))]
