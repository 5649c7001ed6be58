"""Infers what type each column is, and converts it to that."""

import ast
import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autokg.base.errors import UserError
from autokg.contest.competition import ColumnType
from autokg.contest.media import FileIndex
from autokg.contest.tables import as_text

_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>"]
_MISSING_NUMBER = [*_MISSING, "None", "none", "na", "?", "-", "--", "."]
_THOUSANDS = r"[-+]?\d{1,3}(,\d{3})*(\.\d+)?"
_BOOLEANS = {"true": True, "false": False}
_SAMPLED = 2000
_DATE_LIKE = (
    r"\d{4}-\d\d|(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}).*"
)
_DAYS = ["%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m-%d-%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y",
         "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]  # fmt: skip
_HOURS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "category"}
_DATE_WORDS = {"date", "day", "dt"}


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def infer(name: str, column: pd.Series, files: FileIndex) -> tuple[ColumnType, list[str]]:
    """The column's type and, for a date, each format that reads all of it."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date", ["ISO8601"]
    present = column.dropna()
    few = present.iloc[:: max(1, len(present) // _SAMPLED)]
    if column.dtype == object and len(few) and few.map(lambda cell: isinstance(cell, list | np.ndarray)).all():
        return "list", []
    text = as_text(few)
    text = text[~text.isin(_MISSING)]
    if files.holds(text.head(200)):
        return "file", []
    if (numbers := as_numbers(column)) is not None and not text.str.fullmatch(r"0\d+").any():
        if words(name) & _DATE_WORDS and len(text) and text.str.fullmatch(r"(19|20)\d{6}").all():
            if formats := _date_formats(column, ["%Y%m%d"]):
                return "date", formats
        return ("code" if _is_code(name, numbers.dropna()) else "number"), []
    if text.empty:
        return "category", []
    if text.str.fullmatch(_DATE_LIKE).all():
        formats = _date_formats(column, ["ISO8601"]) if text.str.match(r"\d{4}-").all() else []
        if formats := formats or _date_formats(column, [day + hour for hour in _HOURS for day in _DAYS]):
            return "date", formats
    if text.str.fullmatch(r"(?s)\[.*\]").all() and text.head(50).map(_as_list).notna().all():
        return "list", []
    wordy = text.str.count(r"\s+").mean() >= 2.5 or text.str.len().mean() > 60
    return ("text" if wordy and text.nunique() > 0.3 * len(text) else "category"), []


def convert(name: str, column: pd.Series, kind: ColumnType, date_format: str = "ISO8601") -> pd.Series:
    if kind == "list":
        return column.map(_as_list)
    if kind == "date":
        converted = _as_dates(column, date_format)
    elif kind in ("number", "code"):
        converted = as_numbers(column)
    else:
        text = _without_missing(column, _MISSING)
        is_boolean = kind == "category" and text.head(50).dropna().str.lower().isin(_BOOLEANS).all()
        if is_boolean and text.notna().any() and text.dropna().str.lower().isin(_BOOLEANS).all():
            return text.str.lower().map(_BOOLEANS)
        return text
    if converted is None:
        raise UserError(f"the column {name} has cells that are no {kind}.", f"Use --type '{name}=category'.")
    return converted


def as_numbers(column: pd.Series) -> pd.Series | None:
    """The column as whole or real numbers, or None if some cell is neither a number nor missing."""
    if pd.api.types.is_bool_dtype(column):
        return None
    if pd.api.types.is_numeric_dtype(column):
        plain = isinstance(column.dtype, np.dtype)
        return column if plain else column.astype("float64" if column.hasnans else column.dtype.numpy_dtype)
    # Most columns that are not numbers show it within a few cells.
    if len(column) > _SAMPLED and as_numbers(column.head(200)) is None:
        return None
    text = _without_missing(column, _MISSING_NUMBER)
    numbers = _cast(text)
    if numbers is None and text.dropna().str.fullmatch(_THOUSANDS).all():
        return _cast(text.str.replace(",", ""))
    return numbers


def natural(text: pd.Series) -> pd.Series:
    """Ids and labels as pandas would give them, where no spelling is lost by that: numbers, booleans or text."""
    if text.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        return text.astype("int64")
    if text.str.lower().isin(_BOOLEANS).all():
        return text.str.lower() == "true"
    return text


def _cast(text: pd.Series) -> pd.Series | None:
    cells = pa.array(text)
    for kind in (pa.int64(), pa.float64()):
        try:
            pc.cast(cells[:200], kind)
            return pd.Series(pc.cast(cells, kind).to_numpy(zero_copy_only=False), index=text.index, name=text.name)
        except pa.ArrowInvalid:
            continue
    return None


def _without_missing(column: pd.Series, marks: list[str]) -> pd.Series:
    text = as_text(column)
    return text.mask(text.isin(marks))


def _is_code(name: str, values: pd.Series) -> bool:
    """Whole numbers that name things: their order means nothing."""
    if values.empty or values.min() < 0 or (values % 1 != 0).any():
        return False
    counts = values.value_counts().sort_index()
    if len(counts) < 3:
        return False
    if words(name) & _CODE_WORDS:
        return True
    # Large, far apart and not round, and one from the middle is far more common than a measurement would be.
    distinct = counts.index.to_numpy()
    scattered = len(counts) >= 10 and values.median() >= 1000 and np.ptp(distinct) > 10 * len(counts)
    popular = counts.iloc[1:-1].max() >= max(0.02 * len(values), 5 * counts.median(), 20)
    return bool(scattered and popular and (distinct % 5 == 0).mean() < 0.5)


def _as_dates(column: pd.Series, date_format: str) -> pd.Series | None:
    try:
        is_parsed = pd.api.types.is_datetime64_any_dtype(column)
        cells = column if is_parsed else _without_missing(column, _MISSING).str.removesuffix(" UTC")
        return pd.to_datetime(cells, format=date_format, utc=True).dt.tz_localize(None)
    except (ValueError, OverflowError):
        return None


def _date_formats(column: pd.Series, formats: list[str]) -> list[str]:
    distinct = column.drop_duplicates()
    likely = [one for one in formats if _as_dates(distinct.head(5), one) is not None]
    return [one for one in likely if _as_dates(distinct, one) is not None]


def _as_list(cell: Any) -> list[Any] | None:
    if isinstance(cell, list | np.ndarray):
        return list(cell)
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return value if isinstance(value, list) else None
    return None
