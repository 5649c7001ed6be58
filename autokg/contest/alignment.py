"""Makes a column of another table like the competition's own: the same spellings, and the same dtype."""

from collections.abc import Callable

import pandas as pd

from autokg.contest.competition import ColumnType, Competition
from autokg.contest.reading.tables import without_zeros

_ANSWERS = {**dict.fromkeys(("1", "true", "t", "yes", "y"), "1"), **dict.fromkeys(("0", "false", "f", "no", "n"), "0")}


def with_zeros(text: pd.Series, known: pd.Series) -> pd.Series:
    """Whole numbers as `known` spells them, where a spreadsheet has made 7 or 7.0 of 007."""
    return _respelled(text, known, without_zeros)


def loosely(text: pd.Series, known: pd.Series) -> pd.Series:
    """Words as `known` spells them, whatever their case and spacing. Signs count: A+ is not A-."""
    return _respelled(text, known, _plain)


def as_answers(text: pd.Series, known: pd.Series) -> pd.Series:
    """Yes and no as `known` spells them, be it 1, True or Y. Where either side has other values too, none changes."""

    def answer(cells: pd.Series) -> pd.Series:
        return _plain(cells).map(_ANSWERS)

    ours, theirs = (answer(_distinct(cells)) for cells in (known, text))
    return text if ours.hasnans or theirs.hasnans or len(ours) != 2 else _respelled(text, known, answer)


def date_format(formats: list[str], competition: Competition, name: str) -> str:
    """Of the formats that read a column, the one that the competition uses. 1/2/2020 could be either month."""
    usual = [competition.date_formats.get(name, ""), *competition.date_formats.values()]
    return next((one for one in (*usual, *formats) if one in formats), "ISO8601")


def kind_of(model: pd.Series, declared: ColumnType | None) -> ColumnType:
    """How to read cells so that they are like `model`'s. Categories that look like True and False may be text."""
    if pd.api.types.is_datetime64_any_dtype(model):
        return "date"
    if is_boolean(model):
        return "category"
    return "number" if pd.api.types.is_numeric_dtype(model) else "list" if declared == "list" else "text"


def is_boolean(model: pd.Series) -> bool:
    return model.dtype == bool or (model.dtype == object and pd.api.types.infer_dtype(model) == "boolean")


def cast(column: pd.Series, model: pd.Series) -> pd.Series:
    """With `model`'s dtype, if no value is changed by that."""
    dates, numbers = pd.api.types.is_datetime64_any_dtype(model), model.dtype.kind in "iuf"
    if column.dtype == model.dtype or not (dates or numbers) or (model.dtype.kind in "iu" and column.hasnans):
        return column
    same = column.astype(model.dtype)
    return same if ((same == column) | column.isna()).all() else column


def _respelled(text: pd.Series, known: pd.Series, key: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """A cell that `known` has stays as it is, and so does one that could be either of two."""
    ours, theirs = _distinct(known), _distinct(text)
    strays = theirs[~theirs.isin(ours)]
    if strays.empty or ours.empty:
        return text
    by_key = ours.set_axis(key(ours))
    found = key(strays).map(by_key[~by_key.index.duplicated(keep=False)]).set_axis(strays).dropna()
    return text.where(~text.isin(found.index), text.map(found)) if len(found) else text


def _distinct(cells: pd.Series) -> pd.Series:
    distinct = cells.dropna().drop_duplicates().astype("str")
    return distinct[distinct != ""]


def _plain(cells: pd.Series) -> pd.Series:
    joined = without_zeros(cells).str.normalize("NFKC").str.lower().str.replace(r"([a-z])-([a-z])", r"\1\2", regex=True)
    return joined.str.replace(r"[\s_]+|\.$", "", regex=True)
