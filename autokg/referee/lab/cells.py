"""Rows and predictions as values that JSON can hold and people can read."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import one_line
from autokg.contest.dataset import Dataset

_LARGEST_ARRAY = 1000


def plain(value: Any) -> Any:
    """A missing or infinite number becomes None, and a large array its description."""
    if isinstance(value, ndarray) and value.size > _LARGEST_ARRAY:
        return f"array of shape {value.shape}, mean {value.mean():.4g}"
    if isinstance(value, ndarray | np.generic):
        # By way of text, so that single precision does not grow digits.
        value = value.astype(str).astype(float) if value.dtype == "float32" else value
        return plain(value.tolist())
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return value if isinstance(value, str | int) else str(value).removesuffix(" 00:00:00")


def short(value: Any, width: int = 300) -> Any:
    value = plain(value)
    return one_line(str(value), width) if len(str(value)) > width else value


def as_given(data: Dataset, rows: pd.DataFrame) -> pd.DataFrame:
    """Some rows of train or of test. A task file's items get back their `ids`, and their files' own paths."""
    if not data.competition.task_file:
        return rows.reset_index(drop=True)
    table, root = data.items.labelled(data.numbers(rows)), data.raw.absolute().parent.parent
    for name in table.columns.intersection(data.competition.task_file.file_columns):
        table[name] = table[name].map(lambda one: str(one).removeprefix(f"{root}/") if isinstance(one, Path) else one)
    return table.assign(**{data.competition.id_column: data.numbers(rows)})


def id_columns(data: Dataset) -> list[str]:
    return [data.competition.id_column, *(data.items.names if data.competition.task_file else [])]
