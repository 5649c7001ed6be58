"""The competition's other tables: typed so that their keys join, and cut where they would show a fold its future."""

from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.contest import alignment, splits
from autokg.contest.dataset import Dataset
from autokg.contest.reading import columns, dates, numerals, tables


def read(path: Path, data: Dataset) -> pd.DataFrame:
    table = tables.read(path)
    for name in table.columns:
        table[name] = _typed(data, name, table[name])
    return table


def window_start(data: Dataset, validated: np.ndarray) -> float | None:
    """The first moment of these train rows, as `splits.clock` gives it. None unless they are a forward fold's."""
    validation = data.competition.validation
    if validation.scheme != "time" or not len(validated):
        return None
    return float(np.nanmin(splits.clock(data.train[validation.column].iloc[validated])))


def visible(data: Dataset, table: pd.DataFrame, start: float | pd.Timestamp | None) -> pd.DataFrame | None:
    """The rows that a forward fold may see, if its validation begins at `start`. None if it may see them all.

    A table that stops where the train rows stop tells the real test rows nothing of their own time, so it must not tell
    the validation rows either. One that goes on into the test rows' time, as a calendar does, is known ahead.
    `table` may be typed or as `tables.read` gives it, and its rows come back as they are.
    """
    validation = data.competition.validation
    if validation.scheme != "time" or start is None or (moments := _moments(data, table)) is None:
        return None
    past, future = (splits.clock(side[validation.column]) for side in (data.train, data.test))
    last = np.nanmax(moments)
    stops_early = last < np.nanmin(future) or last <= np.nanmax(past) < np.nanmedian(future)
    later = moments >= splits.clock(pd.Series([start]))[0]
    return table[~later].reset_index(drop=True) if stops_early and later.any() else None


def _moments(data: Dataset, table: pd.DataFrame) -> np.ndarray | None:
    """By the folds' own column or, where that holds dates, by the table's only column of dates."""
    name = str(data.competition.validation.column)
    kind = data.train[name].dtype.kind
    if own := tables.match(name, table.columns):
        found = [_typed(data, own, table[own])]
    elif kind == "M":
        # A few rows tell most columns from dates.
        likely = [
            other
            for other, cells in table.items()
            if _is_date(data, other, cells.dropna().iloc[:: 1 + len(cells) // 200])
        ]
        found = [cells for other in likely if (cells := _typed(data, other, table[other])).dtype.kind == "M"]
    else:
        return None
    if len(found) != 1 or found[0].dtype.kind not in ("M" if kind == "M" else "iuf") or found[0].isna().all():
        return None
    return splits.clock(found[0] if kind == "M" else found[0].astype(float))


def _is_date(data: Dataset, name: str, cells: pd.Series) -> bool:
    return cells.dtype.kind not in "fb" and columns.infer(name, cells, data.files)[0] == "date"


def _typed(data: Dataset, name: str, column: pd.Series) -> pd.Series:
    competition = data.competition
    ours = tables.match(name, data.train.columns.difference(competition.targets))
    if ours and (key := _as_key(data, ours, column)) is not None:
        return key
    kind, formats = columns.infer(name, column, data.files)
    # Where the competition has no dates, its counts of seconds are numbers, and these must compare with them.
    if not competition.date_formats and formats and formats[0] in dates.UNITS:
        kind = "number"
    return _exact(columns.convert(name, column, kind, alignment.date_format(formats, competition, name)), column)


def _as_key(data: Dataset, name: str, column: pd.Series) -> pd.Series | None:
    """Like the train column of that name. None if it holds something else, and only shares the name."""
    competition, model = data.competition, data.train[name]
    kind = alignment.kind_of(model, {**competition.columns, **competition.train_only}.get(name))
    formats = columns.infer("date", column, data.files)[1] if kind == "date" else []
    formats = formats or [*filter(None, [competition.date_formats.get(name)])]
    try:
        key = columns.convert(name, column, kind, alignment.date_format(formats, competition, name))
    except UserError:
        return None
    if kind != "text":
        key = _exact(key, column)
        return alignment.cast(key, model) if isinstance(key.dtype, np.dtype) else key
    # Categories have their accents stored in one way.
    if competition.columns.get(name) == "category" and (plain := columns.convert(name, key, "category")).dtype == "str":
        key = plain
    known = pd.concat([model, data.test[name]]) if name in data.test.columns else model
    # Where some keys match as they are, two that differ in case are two things.
    spelled = (alignment.with_zeros if key.isin(known.dropna().unique()).any() else alignment.loosely)(key, known)
    return spelled if spelled.nunique() == key.nunique() else key


def _exact(converted: pd.Series, cells: pd.Series) -> pd.Series:
    """One missing cell makes floats of whole numbers, and large ids would then run together."""
    if converted.dtype.kind != "f" or cells.dtype.kind == "f" or not (converted.abs() >= numerals.EXACT).any():
        return converted
    text = tables.as_text(cells).mask(converted.isna())
    if not text.dropna().str.fullmatch(r"-?\d+").all():
        return converted
    if (converted.abs() >= 2**63).any():
        return text
    return text.fillna("0").astype("int64").astype("Int64").mask(converted.isna())
