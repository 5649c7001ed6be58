"""Turns every type of column into numbers and categories."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from autokg.contest.reading.columns import UNSPACED
from autokg.contest.splits import clock
from autokg.runtime.task import Task
from autokg.toolkit.images import ImageFeatures
from autokg.toolkit.parts import MANY_ROWS, Transformer, fits_float32
from autokg.toolkit.signals import ArrayFeatures, AudioFeatures

_SEPARATORS = r"[\s/_\-:|,;]+"
_MOST_PARTS = 4
_MOST_WORDS = 40
_MOST_ITEMS = 300
_MARKS = {"capitals": "[A-Z]", "digits": r"\d", "commas": ",", "stops": r"[.!?]", "other marks": r"[^\w\s,.!?]"}


class TableFeatures(Transformer):
    """The first step, which the other table parts need. It turns any inputs into a DataFrame of numbers and categories:
    calendar fields for dates, lengths and common words for text, multi-hot items for lists, and summaries of image,
    audio and array files. Columns that you added go by their dtype. `parts` also splits strings such as "B/12/P".
    Label-free.
    """

    task: Task
    parts: bool = False

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        return self.fit_columns(x.items(), x.index)

    def fit_columns(self, columns: Iterable[tuple[Any, pd.Series]], index: pd.Index) -> pd.DataFrame:
        """`fit_transform`, holding only one of the table's columns at a time."""
        self.learnt_: dict[str, Any] = {}
        varying: dict[str, Any] = {}
        constant: dict[str, Any] = {}
        for name, column in self._columns(columns):
            if _varies(column):
                varying[name] = _typed(column, _dtype(name, column))
            elif not varying:
                constant[name] = _typed(column, _dtype(name, column))
        self.dtypes_ = {name: values.dtype for name, values in (varying or constant).items()}
        return pd.DataFrame(varying or constant, index=index, copy=len(index) < MANY_ROWS)

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        made = dict(self._columns(x.items()))
        return pd.DataFrame({name: _typed(made[name], dtype) for name, dtype in self.dtypes_.items()}, index=x.index)

    def _columns(self, columns: Iterable[tuple[Any, pd.Series]]) -> Iterator[tuple[str, pd.Series]]:
        for name, column in columns:
            kind = self._type(str(name), column)
            if kind in ("number", "category"):
                yield str(name), column
            elif kind == "code":
                yield str(name), _as_category(column)
            derived = {"date": _calendar, "text": self._text, "list": self._items, "file": self._files}.get(kind)
            if self.parts and kind in ("category", "id") and column.dtype == "str":
                derived = self._parts
            if derived:
                yield from ((f"{name}: {part}", values) for part, values in derived(column).items())

    def _type(self, name: str, column: pd.Series) -> str:
        declared = self.task.columns.get(name, "id" if name == self.task.id_column else None)
        if pd.api.types.is_datetime64_any_dtype(column):
            return "date"
        # An experiment may have converted a column itself.
        if pd.api.types.is_numeric_dtype(column):
            return declared if declared in ("code", "id") else "number"
        return declared if declared in ("text", "list", "file", "id") else "category"

    def _learn(self, column: pd.Series, find: Any) -> Any:
        if column.name not in self.learnt_:
            self.learnt_[str(column.name)] = find()
        return self.learnt_[str(column.name)]

    def _text(self, column: pd.Series) -> dict[str, pd.Series]:
        text = column.astype("str").fillna("")
        made = {"characters": text.str.len(), "words": text.str.count(r"\S+")}
        made |= {name: text.str.count(pattern) for name, pattern in _MARKS.items()}
        padded = " " + text.str.lower().str.replace(r"[\s.,;:!?()\"]+", " ", regex=True) + " "
        common = self._learn(column, lambda: _commonest(padded.head(5000).str.split(), _MOST_WORDS))
        unspaced = self._learn(text.rename(f"{column.name}: unspaced"), lambda: _commonest_unspaced(text.head(5000)))
        made |= {f"holds {run}": text.str.contains(run, regex=False) for run in unspaced}
        return made | {f"has {word}": padded.str.contains(f" {word} ", regex=False) for word in common}

    def _items(self, column: pd.Series) -> dict[str, pd.Series]:
        lists = column.map(lambda cell: cell if isinstance(cell, list) else [])
        made = {"length": lists.map(len)}
        learnt = self._learn(column, lambda: _vector_length(lists) or _commonest(lists, _MOST_ITEMS))
        if isinstance(learnt, int):
            return made | {str(at): pd.to_numeric(lists.str.get(at), errors="coerce") for at in range(learnt)}
        sets = [set(map(str, items)) for items in lists]
        return made | {f"has {item}": pd.Series([item in items for items in sets]) for item in learnt}

    def _files(self, column: pd.Series) -> dict[str, pd.Series]:
        kind, cells = self.task.media.get(str(column.name), "image"), column.to_frame()
        if kind == "image":
            return dict(ImageFeatures(self.task).transform(cells).items())
        describer = self._learn(
            column, lambda: (AudioFeatures if kind == "audio" else ArrayFeatures)(self.task).fit(cells)
        )
        return dict(describer.transform(cells).items())

    def _parts(self, column: pd.Series) -> dict[str, pd.Series]:
        codes, distinct = pd.factorize(column)
        names = pd.Series(distinct, dtype="str")
        pieces = names.str.split(_SEPARATORS, n=_MOST_PARTS - 1, regex=True)

        def layout() -> list[bool] | None:
            """For each part, whether it is a number. None where the strings are too few to be worth splitting."""
            count = int(pieces.str.len().quantile(0.6)) if len(names) > 20 else 0
            numeric = [pieces.str.get(at).astype("str").str.isdecimal().mean() > 0.9 for at in range(count)]
            return (numeric if count > 1 else []) if count else None

        if (numeric := self._learn(column, layout)) is None:
            return {}
        made = {"first letter": names.str[0]} if column.name != self.task.id_column else {}
        for at, is_number in enumerate(numeric):
            part = pieces.str.get(at).astype("str")
            made[f"part {at}"] = pd.to_numeric(part, errors="coerce") if is_number else part
        if numeric and column.name == self.task.id_column:
            made["group"] = names.str.replace(f"{_SEPARATORS}[A-Za-z0-9]*$", "", regex=True)
        return {name: values.reindex(codes) for name, values in made.items()}


def _calendar(column: pd.Series) -> dict[str, pd.Series]:
    dates = column.dt
    return {
        "days": pd.Series(clock(column)),
        "year": dates.year,
        "month": dates.month,
        "day of year": dates.day_of_year,
        "weekday": dates.day_of_week,
        "hour": dates.hour + dates.minute / 60,
    }


def _commonest(lists: pd.Series, most: int) -> list[str]:
    counts = Counter(item for items in lists for item in dict.fromkeys(map(str, items)))
    return [item for item, count in counts.most_common(most) if count >= 5]


def _commonest_unspaced(text: pd.Series) -> list[str]:
    """In a script without spaces, pairs of characters stand in for words."""
    if not text.str.contains(f"[{UNSPACED}]").any():
        return []
    return _commonest(text.map(re.compile(f"(?=([{UNSPACED}]{{2}}))").findall), _MOST_WORDS)


def _vector_length(lists: pd.Series) -> int:
    """The length of lists that all hold the same number of numbers, or else 0."""
    few = [items for items in lists.head(500) if items]
    numeric = all(isinstance(item, int | float | np.number) for items in few for item in items)
    return len(few[0]) if few and numeric and len(set(map(len, few))) == 1 else 0


def _varies(column: pd.Series) -> bool:
    return column.head(100).nunique(dropna=False) > 1 or column.nunique(dropna=False) > 1


def _as_category(column: pd.Series) -> pd.Series:
    """Numeric codes as a category of strings, converting each distinct value once."""
    codes, distinct = pd.factorize(column)
    names = pd.Series(distinct).astype("str").str.removesuffix(".0")
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)))


def _dtype(name: str, column: pd.Series) -> Any:
    if not pd.api.types.is_numeric_dtype(column):
        return pd.CategoricalDtype(sorted(column.dropna().unique(), key=str))
    # Timestamps and large integers, which may be ids, need float64.
    if len(column) >= MANY_ROWS and not name.endswith(": days"):
        values = _typed(column, float)
        if fits_float32(values) and not (np.abs(values) > 2**24).any():
            return np.float32
    return float


def _typed(column: pd.Series, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column)
        return pd.Categorical.from_codes(np.append(dtype.categories.get_indexer(distinct), -1)[codes], dtype=dtype)
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(dtype, copy=False)
