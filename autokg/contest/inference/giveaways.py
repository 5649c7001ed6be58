"""Finds a label among a task file's inputs, or in a table that it shares uncut."""

import filecmp
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.contest.dataset import Dataset
from autokg.contest.items import folder as layout
from autokg.contest.reading import tables

_MAX_ITEMS, _MIN_ITEMS, _MAX_FILES = 2000, 10, 20
_NEARLY_ALL = 0.99
_MAX_TABLE_BYTES = 300 << 20


def check(data: Dataset) -> None:
    competition, frozen = data.competition, data.competition.task_file
    assert frozen
    train = data.train.iloc[np.sort(np.random.RandomState(0).permutation(len(data.train))[:_MAX_ITEMS])]
    for label in competition.targets:
        for name in competition.columns:
            if {label, name} <= {*frozen.file_columns}:
                is_given = _have_the_same_files(data, train[[label]], train[[name]])
            else:
                is_given = _gives_away(train[name], train[label])
            if is_given:
                raise UserError(
                    f"the input {name} gives the label {label} away.",
                    "Drop it from `test`, or list it in `ids` if only `render` and `score` need it.",
                )
    for path, key, joined in _shared_rows(data, train):
        for label in competition.targets:
            for name in joined.columns:
                if _gives_away(joined[name], train[label]):
                    raise UserError(
                        f"the shared {path} gives the label {label} away, in {name} by {key}.",
                        "Give it a key or time column in `shared`, to cut it for each fold, or do not share it.",
                    )


def _gives_away(cells: pd.Series, labels: pd.Series) -> bool:
    """Whether these are the labels, be it rescaled, renamed, or as a word of a name."""
    is_known = (cells.notna() & labels.notna()).to_numpy()
    given, wanted = _text(cells[is_known]), _text(labels[is_known])
    is_unusual = wanted != (wanted.mode().iloc[0] if len(wanted) else "")
    if is_known.mean() < 0.5 or is_unusual.sum() < _MIN_ITEMS / 2:
        return False
    if (given == wanted)[is_unusual].mean() > _NEARLY_ALL and (given == wanted).mean() > _NEARLY_ALL:
        return True
    if wanted.nunique() > len(wanted) / _MIN_ITEMS:
        are_numbers = cells.dtype.kind in "iuf" and labels.dtype.kind in "iuf"
        return are_numbers and given.nunique() > 1 and abs(cells.corr(labels, method="spearman")) > 1 - 1e-6
    if given.nunique() == wanted.nunique() == (given + "\0" + wanted).nunique():
        return True
    classes = set(wanted.str.lower())
    named = given.str.lower().str.findall(r"[^\W_]+").map(classes.intersection)
    is_name = cells.dtype == "str" and not given.str.contains(" ").any()
    return is_name and (named == wanted.str.lower().map(lambda label: {label})).mean() > _NEARLY_ALL


def _have_the_same_files(data: Dataset, labels: pd.DataFrame, inputs: pd.DataFrame) -> bool:
    pairs = zip(*(layout.files_in(side.head(_MAX_FILES)) for side in (labels, inputs)), strict=False)
    same = [filecmp.cmp(data.files.folder / one, data.files.folder / other, shallow=False) for one, other in pairs]
    return bool(same) and all(same)


def _shared_rows(data: Dataset, train: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each uncut shared table, the inputs that it can be joined on, and its row for each of these items."""
    frozen = data.competition.task_file
    skipped = {layout.TRAIN, layout.TEST, *(cut.name for cut in (frozen.cut if frozen else ()))}
    for name in data.files.paths:
        path = data.files.folder / name
        if name in skipped or name.startswith(f"{layout.INPUTS}/") or not name.lower().endswith(tables.SUFFIXES):
            continue
        with suppress(UserError):
            table = tables.read(path) if path.stat().st_size < _MAX_TABLE_BYTES else pd.DataFrame()
            common = [column for column in table.columns if column in data.competition.columns]
            for keys in {*((column,) for column in common), tuple(common)} - {()}:
                theirs, ours = (
                    pd.MultiIndex.from_arrays([_text(side[key]) for key in keys]) for side in (table, train)
                )
                if theirs.is_unique and ours.nunique() > 0.7 * len(ours):
                    yield (
                        name,
                        " and ".join(keys),
                        table.drop(columns=common).set_axis(theirs).reindex(ours).set_axis(train.index),
                    )


def _text(cells: pd.Series) -> pd.Series:
    text = cells.map(str).astype("str") if cells.dtype == object else tables.as_text(cells)
    return text.str.removesuffix(".0").str.removesuffix(" 00:00:00")
