"""Infers what type each column is, and converts it to that."""

import ast
import json
import re
import unicodedata
from functools import lru_cache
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
_DATE_WORDS = {"date", "day", "dt", "datetime", "timestamp"}
_MONTH_WORDS = {"date", "dt", "month", "period", "yearmonth", "yyyymm", "ym"}
_FILE_WORDS = {"id", "image", "img", "file", "filename", "fname", "photo", "audio", "clip"}
_TIME_NAME = re.compile(r"(?i)time|date|stamp|epoch|unix|creat|modif|(?:\b|_)(?:t|ts|at|on|when|start|end)(?:\b|_)")
_AMOUNT_WORDS = {
    "amount", "amt", "price", "cost", "salary", "income", "wage", "revenue", "sales", "balance", "loan", "payment",
    "fee", "fare", "charge", "charges", "spend", "spent", "budget", "profit", "rent", "premium", "deposit", "limit",
    "bonus", "tip", "usd", "eur", "gbp", "dollars", "euros",
}  # fmt: skip
# A script that puts no spaces between its words: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_SHORT_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_/|-]{0,20}|\d[/|]\d")
_FEW_WORDS = 30


def infer(name: str, column: pd.Series, files: FileIndex) -> tuple[ColumnType, list[str]]:
    """The column's type and, for a date, each format that reads all of it."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date", ["ISO8601"]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" and not files.has_numbered_files:
        return _of_numbers(name, column)
    few = sampled(column)
    if column.dtype == object and len(few) and few.map(lambda cell: isinstance(cell, list | np.ndarray)).all():
        return "list", []
    text = filled_text(few)
    if names_files(name, column, text, files):
        return "file", []
    if (numbers := as_numbers(column)) is not None and not text.str.fullmatch(r"0\d+").any():
        return _of_numbers(name, numbers)
    if text.empty:
        return "category", []
    if text.str.fullmatch(f"{dates.LOOKS_LIKE}|{dates.COUNT}").all():
        if formats := [one.format for one in dates.readings(masked(column)) if one.unread.empty]:
            return "date", formats
    if text.str.fullmatch(r"(?s)\[.*\]").all() and text.head(50).map(_as_list).notna().all():
        return "list", []
    # A word of an unspaced script has about two characters, and a name has up to four words.
    gaps = text.str.count(r"\s+").mean() + max(0.0, text.str.count(f"[{UNSPACED}]").mean() / 2 - 2)
    wordy = gaps >= 2.5 or text.str.len().mean() > 60
    return ("text" if wordy and text.nunique() > 0.3 * len(text) else "category"), []


def filled_text(cells: pd.Series) -> pd.Series:
    text = as_text(cells)
    return text[~text.isin(MISSING)]


def names_files(name: str, column: pd.Series, text: pd.Series, files: FileIndex) -> bool:
    """`text` is a sample of the column.

    Beside numbered files any small count names one, so numbers must also tell the rows or the files apart.
    """
    if not files.holds(text := text.head(200)):
        return False
    least = (0.05 if words(name) & _FILE_WORDS else 0.5) * min(column.count(), files.numbers)
    return not text.str.isdecimal().all() or column.nunique() > least


def are_months(name: str, column: pd.Series) -> bool:
    """Whether a column of numbers spells months as 202401. As a counter, it would jump by 89 at each new year."""
    if not words(name) & _MONTH_WORDS or (numbers := as_numbers(column)) is None or not numbers.count():
        return False
    return bool(as_text(numbers.dropna().drop_duplicates()).str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])").all())


def is_plain_number(name: str, largest: float) -> bool:
    """Whether a column of numbers is too small for a time, and for a code that is not named as one."""
    return not largest >= 1000 and not words(name) & _CODE_WORDS


def are_plain_words(distinct: set[Any]) -> bool:
    """Whether these are a few short words, and so a category that needs no conversion."""
    return len(distinct) <= _FEW_WORDS and all(map(_is_plain_word, distinct))


def are_amounts(name: str, values: np.ndarray) -> bool:
    """Whether a few different whole numbers are sums of money or the like, by their name or by being round."""
    return bool(words(name) & _AMOUNT_WORDS and values.max() > 20) or bool(
        len(values) > 5 and values.max() >= 500 and (values % 50 == 0).all() and len({*np.diff(values)}) > 1
    )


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
        return composed(text) if kind == "category" else text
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
        text = dates.real(masked(column))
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


def composed(text: pd.Series) -> pd.Series:
    """An accent stored as a character of its own, or a no-break space, would make two categories of one."""
    if not text.str.contains("[\xa0\u0300-\u036f]", na=False).any():
        return text
    plain = {cell: unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in text.dropna().unique()}
    return text.map(plain).astype(text.dtype)


@lru_cache(maxsize=4096)
def _is_plain_word(cell: object) -> bool:
    if not isinstance(cell, str) or cell in NO_NUMBER or cell.lower() in (*BOOLEANS, "inf", "infinity", "nan"):
        return False
    return bool(_SHORT_WORD.fullmatch(cell))


def _of_numbers(name: str, numbers: pd.Series) -> tuple[ColumnType, list[str]]:
    values = numbers.to_numpy()
    values = values[~np.isnan(values)] if values.dtype.kind == "f" else values
    if len(values) and values.max() >= 30_000 and (form := _time_format(name, values)):
        if _as_dates(sampled(numbers), form) is not None:
            return "date", [form]
    return ("code" if _is_code(name, values) else "number"), []


def _time_format(name: str, values: np.ndarray) -> str | None:
    """Large numbers are common, so a time must also be named like one, or tick like a clock."""
    few = values[:: len(values) // _SAMPLED + 1]
    if not dates.counted_in(few) or not (form := dates.counted_in(values)):
        return None
    if form.startswith((dates.SERIAL, "%")):
        return form if words(name) & _DATE_WORDS and (values > 0).mean() > 0.5 else None
    if _TIME_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)):
        return form
    if form not in dates.UNITS or words(name) & (_CODE_WORDS | _AMOUNT_WORDS) or len(np.unique(few)) < _FEW_WORDS:
        return None
    seconds = few * dates.UNITS[form] / 1e6
    return form if (np.diff(seconds).round(3) % 60 == 0).all() and (seconds % 1000 != 0).any() else None


def _is_code(name: str, values: np.ndarray) -> bool:
    """Whole numbers that name things: their order means nothing."""
    is_named = bool(words(name) & _CODE_WORDS)
    if not len(values) or values.min() < 0 or not (is_named or values.max() >= 1000) or (np.modf(values)[0] != 0).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if len(counts) < 3 or is_named:
        return len(counts) >= 3
    # Large, far apart and not round, and one from the middle is far more common than a measurement would be.
    scattered = len(counts) >= 10 and np.median(values) >= 1000 and np.ptp(distinct) > 10 * len(counts)
    popular = distinct[1:-1][counts[1:-1] >= max(0.02 * len(values), 5 * np.median(counts), 20)]
    # People favour amounts such as 5,000 and 1,999.
    are_prices = len(popular) and ((popular % 50 == 0) | (popular % 100 >= 95)).mean() > 0.5
    is_amount = are_prices or words(name) & _AMOUNT_WORDS or (distinct % 5 == 0).mean() >= 0.5
    return bool(scattered and len(popular) and not is_amount)


def _as_dates(column: pd.Series, date_format: str) -> pd.Series | None:
    if pd.api.types.is_datetime64_any_dtype(column):
        return dates.without_placeholders(pd.to_datetime(column, utc=True).dt.tz_localize(None), date_format)
    text = dates.real(masked(column))
    moments = dates.parse(text, date_format)
    return dates.without_placeholders(moments, date_format) if moments.count() == text.count() else None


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
