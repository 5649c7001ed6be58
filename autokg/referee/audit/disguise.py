"""Disguises a fold's held-out rows, so that they cannot be looked up but mean what they meant to a model."""

import re
import string
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.dataset import Dataset
from autokg.referee.audit.copies import Copies

# Added to numeric ids. Every small number divides it, so remainders and blocks of ids stay as they were.
_ID_OFFSET = 720_720 * 10**6
_MIN_LEVELS, _SAMPLE = 100, 20_000
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


@dataclass
class Disguise:
    data: Dataset
    copies: Copies
    # The files that get another's content, which so follows its row to the row's new name.
    moved: dict[Path, Path] = field(default_factory=dict)


def disguised(data: Dataset, validated: ndarray, copies: Copies, *, renames: bool) -> Disguise:
    """The held-out rows swap their keys, and all rows' measurements and texts change a little.

    Swapping keeps every key valid, so that no join fails. With `renames`, all rows get new ids instead, which keep
    the relations between them.
    """
    competition, frozen, count = data.competition, data.competition.task_file, len(data.train)
    fixed = {competition.validation.column, *(cut.column for cut in (frozen.cut if frozen else ()))}
    columns = {name: pd.concat([data.train[name], data.test[name]], ignore_index=True) for name in data.test}
    files = {name: found for name in _file_columns(data) if (found := _files(data, columns[name]))}
    source = np.arange(count + len(data.test))
    rng, ids = np.random.RandomState(0), columns[competition.id_column].iloc[validated]
    # The next id is nearly the same to a model that has learnt a trend. The test rows, as the control, go further.
    by_id = rng.permutation(validated) if files else ids.sort_values(kind="stable").index.to_numpy()
    for rows in (by_id, rng.permutation(source[count:])):
        source[rows] = np.roll(rows, -1)
    train, test = data.train.copy(deep=False), data.test.copy(deep=False)
    for name, cells in columns.items():
        kind = competition.columns.get(name)
        is_key = kind is None or (kind in ("category", "code") and cells.nunique() > 0.9 * len(cells))
        is_key |= name == competition.id_column and kind in ("number", "text")
        if name in files or (is_key and not renames and name not in fixed):
            changed = cells.iloc[source].reset_index(drop=True)
        elif is_key and name not in fixed:
            changed = _renamed(cells)
        elif name in fixed or (changed := _nudged(cells, kind)) is cells:
            continue
        train[name], test[name] = changed[:count], changed[count:].reset_index(drop=True)
    rows = np.flatnonzero(source != np.arange(len(source)))
    moved = {paths[source[row]]: paths[row] for paths in files.values() for row in rows}
    made = replace(data, train=train, test=test)
    if data.precomputed:
        numbers = dict(zip(columns[competition.id_column], [*made.numbers(train), *made.numbers(test)], strict=True))
        made.precomputed = {
            function: {numbers[number]: value for number, value in values.items()}
            for function, values in data.precomputed.items()
        }
    return Disguise(made, copies, moved)


def has_telling_names(data: Dataset, validated: ndarray) -> bool:
    """Whether the validation rows' files lie in folders, or have prefixes, that the test rows' files do not."""
    for name in _file_columns(data):
        ours, theirs = (
            cells.astype("str").str.replace(_LAST_NUMBER, "", regex=True)
            for cells in (data.train[name].iloc[validated], data.test[name])
        )
        if 1 < ours.nunique() < len(ours) / 2 and ours.isin(theirs).mean() < 0.5:
            return True
    return False


def _file_columns(data: Dataset) -> list[str]:
    return [name for name, kind in data.competition.columns.items() if kind == "file"]


def _files(data: Dataset, cells: pd.Series) -> list[Path]:
    """Each row's file. Empty unless every row has one of its own."""
    found = [data.files.find(cell) if isinstance(cell, str) else [] for cell in cells]
    paths = [data.files.folder / one[0] for one in found if one]
    return paths if len(set(paths)) == len(cells) else []


def _renamed(ids: pd.Series) -> pd.Series:
    """Ids that share a part, such as a group's number, still do."""
    if ids.dtype.kind in "iuf":
        return ids.astype(float if ids.hasnans or ids.dtype.kind == "f" else "int64") + _ID_OFFSET
    has_digits = ids.astype("str").str.contains(r"\d").any()
    alphabets = [string.digits] if has_digits else [string.ascii_lowercase, string.ascii_uppercase]
    shift = str.maketrans("".join(alphabets), "".join(one[1:] + one[0] for one in alphabets))
    return ids.astype("str").str.translate(shift)


def _nudged(cells: pd.Series, kind: str | None) -> pd.Series:
    """Equal cells stay equal, and numbers keep their order. Zeros and whole numbers may be codes, and stay."""
    if kind == "text" and cells.dtype == "str":
        return cells + " "
    if kind != "number" or not isinstance(cells.dtype, np.dtype) or cells.dtype.kind != "f":
        return cells
    levels = np.unique(cells.iloc[:: len(cells) // _SAMPLE + 1].dropna())
    if len(levels) < _MIN_LEVELS or (levels % 1 == 0).all():
        return cells
    # More than half of the last digit, so that rounding does not undo it.
    step = np.maximum(0.6 * np.diff(levels).min(), 1e-6 * cells.abs())
    return (cells + step * (cells != 0)).astype(cells.dtype)
