"""Tells a sample submission by its content."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from autokg.base.errors import UserError
from autokg.contest.reading import tables

_FEWEST_ROWS = 3


def is_placeholder(path: Path) -> bool:
    """Whether it has a column of ids, and beside it only columns that hold the same in every row."""

    def holds(table: pd.DataFrame) -> bool:
        if len(table) < _FEWEST_ROWS or table.shape[1] < 2 or not tables.as_text(table.iloc[:, 0]).is_unique:
            return False
        return all(tables.as_text(table[name]).nunique() == 1 for name in table.columns[1:])

    with suppress(UserError):
        return holds(tables.head(path)) and holds(tables.read(path))
    return False


def asks_for(path: Path, targets: list[str], inputs: list[str]) -> bool:
    """Whether its header has some of the `targets`, and beside them only `inputs` and perhaps an id in front."""
    names = tables.head(path).columns
    others = [name for name in names if not tables.match(name, targets)]
    return len(others) < len(names) and all(name == names[0] or tables.match(name, inputs) for name in others)


def lists(path: Path, test: Callable[[], pd.DataFrame]) -> bool:
    """Whether its rows are the test rows: it has as many and, where it has their ids, the same."""
    with suppress(UserError):
        table = tables.read(path)
        key = tables.match(table.columns[0], test().columns)
        has_same_ids = not key or set(tables.as_text(table.iloc[:, 0])) == set(tables.as_text(test()[key]))
        return len(table) == len(test()) and has_same_ids
    return False
