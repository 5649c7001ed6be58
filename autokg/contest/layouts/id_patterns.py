"""Finds how a submission's ids are put together from a table's columns and fixed text."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pandas as pd

from autokg.contest.layouts.source import Code, fill, literal
from autokg.contest.reading import columns, dates, tables

_PROBES, _MOST_COLUMNS, _MOST_FIELDS = 60, 60, 6
_MOST_STEPS, _MOST_PATTERNS = 3000, 24
_LONGEST_ID = 400
_TIME_WORDS = {"time", "day", "week", "month", "year", "period", "step", "hour", "season", "quarter", "t"}
_DATE_FORMATS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d", "%Y%m%d%H", "%Y%m%d", "%Y_%m_%d", "%Y/%m/%d",
                 "%d-%m-%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y-%m", "%Y%m")  # fmt: skip
# Where a word or a number ends. No field ends elsewhere.
_EDGE = re.compile(r"(?<!\d)(?=\d)|(?<=\d)(?!\d)|(?<=[\W_])|(?=[\W_])|$")


@dataclass(frozen=True, eq=False)
class Field:
    """A column as the ids spell it: as it is, padded with zeros to `width`, or as a date that is `written` so."""

    column: str
    # The column's distinct cells, and their spellings in the same order.
    cells: tuple[str, ...]
    spellings: tuple[str, ...]
    width: int = 0
    read: str = ""
    written: str = ""
    # Whether the ids may hold values that the table does not, as later dates are.
    is_open: bool = False
    is_time: bool = False
    # Whether it is a short list of names, and no column of the table.
    is_listed: bool = False

    @cached_property
    def values(self) -> set[str]:
        return set(self.spellings)

    @cached_property
    def regex(self) -> str:
        if self.is_listed:
            return "|".join(map(re.escape, sorted(self.spellings, key=len, reverse=True)))
        if self.written:
            return re.sub(r"%[mdHMS]", r"\\d\\d", self.written).replace("%Y", r"\d{4}")
        if all(re.fullmatch(r"-?\d+", one) for one in self.spellings):
            return r"-?\d+" if any(one[0] == "-" for one in self.spellings) else r"\d+"
        gaps = {len(re.findall(r"[\W_]", one)) for one in self.spellings}
        if len(gaps) > 1 or not all(re.fullmatch(r"[^\W_]+(?:[\W_][^\W_]+)*", one) for one in self.spellings):
            return ".+"
        return r"[^\W_]+" + r"[\W_][^\W_]+" * gaps.pop()

    def length_in(self, text: str, ends: list[int], start: int) -> int:
        """The length of the longest value at `start`, or 0."""
        if self.is_open:
            found = re.compile(self.regex).match(text, start)
            return len(found[0]) if found and found.end() in ends else 0
        return next((end - start for end in reversed(ends) if end > start and text[start:end] in self.values), 0)

    def spelled(self, table: pd.DataFrame) -> pd.Series:
        return tables.as_text(table[self.column]).map(dict(zip(self.cells, self.spellings, strict=True))).astype("str")

    @property
    def code(self) -> Code:
        if self.written:
            return fill("rows[$column].dt.strftime($written)", column=self.column, written=self.written)
        padded = f".str.zfill({self.width})" if self.width else ""
        return fill(f"rows[$column].astype(str){padded}", column=self.column)


@dataclass(frozen=True)
class Pattern:
    pieces: tuple[Field | str, ...]

    @property
    def fields(self) -> list[Field]:
        return [piece for piece in self.pieces if isinstance(piece, Field)]

    @property
    def columns(self) -> list[str]:
        return [field.column for field in self.fields]

    @property
    def is_one_column(self) -> bool:
        """Whether the ids are simply a column's cells."""
        return len(self.pieces) == 1 and self.fields[0].cells == self.fields[0].spellings

    def field(self, column: str) -> Field:
        return self.fields[self.columns.index(column)]

    @property
    def code(self) -> Code:
        """The ids of a DataFrame called `rows`."""
        return Code(" + ".join(literal(piece) if isinstance(piece, str) else piece.code for piece in self.pieces))

    @property
    def regex(self) -> str:
        pieces = (re.escape(piece) if isinstance(piece, str) else f"({piece.regex})" for piece in self.pieces)
        return f"^{''.join(pieces)}$"

    def ids(self, table: pd.DataFrame) -> pd.Series:
        ids = pd.Series("", table.index, dtype="str")
        for piece in self.pieces:
            ids += piece if isinstance(piece, str) else piece.spelled(table)
        return ids

    def parsed(self, ids: pd.Series) -> pd.DataFrame:
        return ids.str.extract(self.regex).set_axis(self.columns, axis=1)

    def is_named_in(self, text: str) -> bool:
        """Whether the text lists the columns in this order, as in Store_Dept_Date."""
        names = [re.escape(tables.key(name)) for name in self.columns]
        plain = re.sub(r"[\W_]+", "", re.sub(r"\b(?:and|the)\b", "", tables.folded(text)))
        return len(names) > 1 and bool(re.search("(?:id)?".join(names), plain))


def listed(column: str, values: list[str]) -> Field:
    return Field(column, tuple(values), tuple(values), is_listed=True)


def fields_of(table: pd.DataFrame, *, are_open: bool = False) -> list[Field]:
    """Every likely spelling of each column. With `are_open`, times and a row's own key may take new values."""
    found = []
    for name in [name for name in table.columns if table[name].dtype != object][:_MOST_COLUMNS]:
        text = tables.as_text(table[name])
        if text.head(200).str.fullmatch(r"-?\d*\.\d+|").any() or text.head(200).str.len().max() > _LONGEST_ID:
            continue
        cells = text.drop_duplicates()
        distinct, are_whole = tuple(cells.tolist()), cells.str.fullmatch(r"\d+").all()
        are_dates = cells.head(200).str.fullmatch(dates.LOOKS_LIKE).all()
        is_time = bool(are_dates or (are_whole and tables.words(name) & _TIME_WORDS))
        is_open = are_open and (is_time or len(cells) == len(table))
        if not (are_dates and are_open):
            found.append(Field(name, distinct, distinct, is_open=is_open, is_time=is_time))
        if are_whole:
            widths = range(cells.str.len().min() + 1, cells.str.len().max() + 6) if len(cells) < 100_000 else ()
            found += [Field(name, distinct, tuple(cells.str.zfill(one).tolist()), one) for one in widths]
        for reading in dates.readings(columns.masked(cells)) if are_dates else []:
            if reading.unread.empty and "|" not in reading.format:
                moments = dates.parse(cells, reading.format)
                spellings = {one: tuple(moments.dt.strftime(one).tolist()) for one in _DATE_FORMATS}
                found += [
                    Field(name, distinct, spelled, 0, reading.format, written, is_open, is_time)
                    for written, spelled in spellings.items()
                    if len(set(spelled)) == len(cells) and (are_open or spelled != distinct)
                ]
    return found


def find(ids: pd.Series, fields: list[Field]) -> list[Pattern]:
    """The patterns that fit some of the ids, the plainest first. Whether they make the right rows is not checked."""
    probes = ids.sample(min(len(ids), _PROBES), random_state=0).tolist()
    if not probes or max(map(len, probes)) > _LONGEST_ID:
        return []
    ends, steps = [sorted({edge.end() for edge in _EDGE.finditer(probe)}) for probe in probes], iter(range(_MOST_STEPS))

    def lengths(field: Field, starts: list[int]) -> list[int] | None:
        found = []
        for probe, own, start in zip(probes, ends, starts, strict=True):
            found.append(field.length_in(probe, own, start))
            if not found[-1]:
                return None
        return found

    def extended(pieces: tuple[Field | str, ...], starts: list[int]) -> Iterator[Pattern]:
        rests = [probe[start:] for probe, start in zip(probes, starts, strict=True)]
        used = {piece.column for piece in pieces if isinstance(piece, Field)}
        if used and len(set(rests)) == 1:
            yield Pattern((*pieces, rests[0]) if rests[0] else pieces)
        if len(used) == _MOST_FIELDS or not any(rests) or next(steps, None) is None:
            return
        common = os.path.commonprefix(rests)
        for size in (size for size in range(len(common) + 1) if not size or starts[0] + size in ends[0]):
            moved, text = [start + size for start in starts], (common[:size],) * bool(size)
            for field in (field for field in fields if field.column not in used):
                if found := lengths(field, moved):
                    yield from extended((*pieces, *text, field), [a + b for a, b in zip(moved, found, strict=True)])

    def plainness(pattern: Pattern) -> tuple[int, int, float]:
        fixed = sum(sum(map(str.isalnum, piece)) for piece in pattern.pieces if isinstance(piece, str))
        changed = sum(bool(field.width) for field in pattern.fields)
        return fixed, changed, round(sum(math.log(len(field.cells)) for field in pattern.fields), 6)

    return sorted(islice(extended((), [0] * len(probes)), 20 * _MOST_PATTERNS), key=plainness)[:_MOST_PATTERNS]
