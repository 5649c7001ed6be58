"""Infers what type each column is, and converts it to that."""

import ast
import json
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.competition import ColumnType
from autokg.contest.reading import dates, numerals
from autokg.contest.reading.media import FileIndex
from autokg.contest.reading.numerals import MISSING, NO_NUMBER
from autokg.contest.reading.tables import as_text, words

BOOLEANS = {"true": True, "false": False}

_SAMPLED = 2000
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "category"}
_DATE_WORDS = {"date", "day", "dt"}


def infer(name: str, column: pd.Series, files: FileIndex) -> tuple[ColumnType, list[str]]:
    """The column's type and, for a date, each format that reads all of it."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date", ["ISO8601"]
    few = sampled(column)
    if column.dtype == object and len(few) and few.map(lambda cell: isinstance(cell, list | np.ndarray)).all():
        return "list", []
    text = as_text(few)
    text = text[~text.isin(MISSING)]
    if files.holds(text.head(200)):
        return "file", []
    if (numbers := as_numbers(column)) is not None and not text.str.fullmatch(r"0\d+").any():
        if words(name) & _DATE_WORDS and len(text) and text.str.fullmatch(r"(19|20)\d{6}").all():
            if _as_dates(column, "%Y%m%d") is not None:
                return "date", ["%Y%m%d"]
        # From 1982 to 2050.
        if words(name) & _DATE_WORDS and numbers.min() >= 30_000 and numbers.max() < 55_000:
            return "date", [dates.SERIAL]
        return ("code" if _is_code(name, numbers.dropna()) else "number"), []
    if text.empty:
        return "category", []
    if text.str.fullmatch(dates.LOOKS_LIKE).all():
        if formats := [one.format for one in dates.readings(masked(column)) if one.unread.empty]:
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
        text = masked(column)
        is_boolean = kind == "category" and text.head(50).dropna().str.lower().isin(BOOLEANS).all()
        if is_boolean and text.notna().any() and text.dropna().str.lower().isin(BOOLEANS).all():
            return text.str.lower().map(BOOLEANS)
        return _composed(text) if kind == "category" else text
    if converted is None:
        odd = as_text(column[strays(column, kind, date_format)].head(100)).unique()
        raise UserError(
            f"the column {name} has cells that are no {kind} ({listing(map(repr, odd), 3)}).",
            f"Mend them, or use --type '{name}=category'.",
        )
    return converted


def strays(column: pd.Series, kind: ColumnType, date_format: str = dates.ISO) -> pd.Series:
    """For each cell, whether it holds something that is no date or no number."""
    if kind == "date":
        text = masked(column)
        return text.notna() & dates.parse(text, date_format).isna()
    text = masked(column, NO_NUMBER)
    bare = pd.Series(numerals.undressed(pa.array(text)).to_pandas().array, index=text.index)
    return text.notna() & ~bare.fillna("").str.fullmatch(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf)")


def sampled(column: pd.Series) -> pd.Series:
    """Some of the cells that are there, from all parts of the column."""
    present = column.dropna() if column.hasnans else column
    return present.iloc[:: max(1, len(present) // _SAMPLED)]


def masked(column: pd.Series, marks: list[str] = MISSING) -> pd.Series:
    """The cells as text, with a gap for each mark of a missing one."""
    text = as_text(column)
    is_missing = text.isin(marks)
    return text.mask(is_missing) if is_missing.any() else text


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
    cells = pa.array(masked(column, NO_NUMBER))
    numbers = numerals.cast(cells)
    if numbers is None and numerals.cast(numerals.undressed(cells[:200])) is not None:
        numbers = numerals.cast(numerals.undressed(cells))
    if numbers is None:
        return None
    return pd.Series(numbers.to_numpy(zero_copy_only=False), index=column.index, name=column.name, copy=True)


def natural(text: pd.Series) -> pd.Series:
    """Ids and labels as pandas would give them, where no spelling is lost by that: numbers, booleans or text."""
    if text.str.fullmatch(r"(?:0|-?[1-9]\d{0,17})").all():
        return pd.Series(np.array(pa.array(text).cast(pa.int64())), index=text.index, name=text.name)
    if text.head(50).str.lower().isin(BOOLEANS).all() and text.str.lower().isin(BOOLEANS).all():
        return text.str.lower() == "true"
    return text


def _composed(text: pd.Series) -> pd.Series:
    """An accent stored as a character of its own, or a no-break space, would make two categories of one."""
    if not text.str.contains("[\xa0\u0300-\u036f]", na=False).any():
        return text
    plain = {cell: unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in text.dropna().unique()}
    return text.map(plain).astype(text.dtype)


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
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    text = masked(column)
    moments = dates.parse(text, date_format)
    return moments if moments.count() == text.count() else None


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
