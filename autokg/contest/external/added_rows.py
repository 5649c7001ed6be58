"""Gives a fold the rows of the added tables that it may train on, with the columns and dtypes of `train`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from autokg.base.statefile import Json
from autokg.contest import alignment, side_tables, splits
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_tables
from autokg.contest.reading import columns


def joined(
    data: Dataset, tables: list[Json], train: pd.DataFrame, validated: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """A fold's `train` with the added rows, and a mask of those."""
    external = data.files.folder.with_name("external")
    rows = pd.concat([typed(data, _cells(external, table)) for table in tables], ignore_index=True)
    allowed = _allowed(data, rows, validated)
    if (identity := data.competition.id_column) not in data.competition.columns:
        rows[identity] = _ids(data, rows[identity])
    both = pd.concat([train, rows[allowed]], ignore_index=True)
    mask = np.arange(len(both)) >= len(train)
    validation = data.competition.validation
    # A forecast takes the last rows for the latest.
    if validation.scheme == "time" and train[validation.column].is_monotonic_increasing:
        order = np.argsort(splits.clock(both[validation.column]), kind="stable")
        return both.iloc[order].reset_index(drop=True), mask[order]
    return both, mask


def typed(data: Dataset, cells: pd.DataFrame) -> pd.DataFrame:
    """From cells of text, as they are stored. A column that they lack is missing in every row."""
    competition, form, made = data.competition, data.form, {}
    labels = form.target_columns(form.encode(cells[competition.targets]))
    for name, model in data.train.items():
        if name not in cells.columns:
            made[name] = model.iloc[:0].reindex(cells.index)
        elif name in labels:
            made[name] = labels[name].set_axis(cells.index).astype(model.dtype)
        else:
            kind = alignment.kind_of(model, {**competition.columns, **competition.train_only}.get(name))
            made[name] = alignment.cast(columns.convert(name, cells[name], kind), model)
    return pd.DataFrame(made)


def are_free(data: Dataset, ids: pd.Series) -> bool:
    """Whether these ids are like the competition's, and none of them is taken."""
    ours = pd.concat([side[data.competition.id_column] for side in (data.train, data.test)])
    return ids.dtype == ours.dtype and ids.is_unique and not ids.hasnans and not ids.isin(ours).any()


def _cells(external: Path, table: Json) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(added_tables.content(external, table)))
    return file.read(use_threads=False).to_pandas(use_threads=False)


def _allowed(data: Dataset, rows: pd.DataFrame, validated: np.ndarray) -> np.ndarray:
    """The rows that could have been train rows of this fold."""
    validation = data.competition.validation
    if validation.scheme == "time":
        moments, start = splits.clock(rows[validation.column]), side_tables.window_start(data, validated)
        if start is not None:
            return moments < start
        past, future = (splits.clock(side[validation.column]) for side in (data.train, data.test))
        return (moments <= np.nanmax(past)) | (moments < np.nanmin(future))
    if validation.scheme == "grouped":
        column = [validation.column]
        groups = splits.groups(validation, pd.concat([rows[column], data.train[column].iloc[validated]]))
        return ~np.isin(groups[: len(rows)], groups[len(rows) :])
    return np.ones(len(rows), bool)


def _ids(data: Dataset, own: pd.Series) -> pd.Series:
    """Their own, or else new ones."""
    if are_free(data, own):
        return own
    ours, theirs = (side[data.competition.id_column] for side in (data.train, data.test))
    numbers = pd.Series(np.arange(1, len(own) + 1))
    if ours.dtype.kind == "i":
        return (min(0, ours.min(), theirs.min()) - numbers).astype(ours.dtype)
    # Features and groups are made from an id's parts, so a new one has as many. Its first is too long to be taken.
    first = re.match(r"[^\W_]*", model := str(ours.iloc[0]))
    assert first
    width = int(ours.astype("str").str.len().max())
    start = "9" if first[0].isdecimal() else "added"
    return start + numbers.astype("str").str.zfill(width) + model[first.end() :]
