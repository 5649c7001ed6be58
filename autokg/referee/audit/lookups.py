"""Extracts lookup tables from what an experiment has loaded: tables, JSON, pickles and arrays."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import decode
from autokg.contest.reading import tables
from autokg.sandbox import remote

# The column that a mapping's keys become, which may stand for any column of the train table.
KEY = "\0key"
_MIN_ROWS = 6
_MAX_BYTES = 1 << 30
_MAX_DEPTH = 4
_MAX_PARTS = 200


def in_file(path: Path) -> list[pd.DataFrame]:
    """Read in the sandbox, if there is one, since loading a pickle runs its code."""
    with suppress(UserError):
        return remote.call(partial(_in_file, path))
    return []


def _in_file(path: Path) -> list[pd.DataFrame]:
    suffix = path.suffix.lower()
    # The experiment has loaded it already, so unpickling runs nothing new. What cannot be read holds no evidence.
    with suppress(Exception):
        if path.stat().st_size > _MAX_BYTES:
            return []
        if suffix in (".pkl", ".pickle", ".joblib"):
            return within(joblib.load(path))
        if suffix in (".npy", ".npz"):
            return within(np.load(path))
        if suffix == ".json" and isinstance(content := json.loads(decode(path.read_bytes())), dict):
            return within(content)
        if suffix in tables.SUFFIXES:
            return [tables.read(path)]
        if suffix in (".gz", ".bz2", ".xz", ".zip"):
            return [pd.read_csv(path)]
    return []


def within(value: Any) -> list[pd.DataFrame]:
    return [table for table in _tables(value, _MAX_DEPTH) if len(table) >= _MIN_ROWS]


def _tables(value: Any, depth: int) -> Iterator[pd.DataFrame]:
    if isinstance(value, pd.Series | pd.DataFrame):
        names = [KEY if name is None else str(name) for name in value.index.names]
        table = value.to_frame("value") if isinstance(value, pd.Series) else value.rename(columns=str)
        table = table.rename_axis(names).reset_index(allow_duplicates=True)
        yield table.loc[:, ~table.columns.duplicated()]
    elif isinstance(value, np.ndarray):
        if value.ndim in (1, 2) and value.dtype.kind in "fiub" and value.size // max(1, len(value)) <= _MAX_PARTS:
            yield pd.DataFrame(value).rename(columns=str)
    elif isinstance(value, Mapping) and all(np.isscalar(one) for one in value.values()):
        yield pd.DataFrame({KEY: [str(key) for key in value], "value": list(value.values())})
    elif hasattr(value, "encodings_") and hasattr(value, "categories_"):
        for keys, values in zip(value.categories_, value.encodings_, strict=False):
            yield from _tables(dict(zip(keys, values, strict=False)), depth)
    elif depth:
        parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else None
        for part in list(getattr(value, "__dict__", {}).values() if parts is None else parts)[:_MAX_PARTS]:
            yield from _tables(part, depth - 1)
