"""Reads a table from a file. Cells of text formats stay text, so that ids and labels keep their spelling."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from autokg.base.errors import UserError
from autokg.base.text import decode, listing, one_line

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".feather", ".json", ".jsonl", ".ndjson", ".xlsx")

_HEAD_BYTES = 1 << 20
_HEAD_ROWS = 60
_DECIMAL_COMMA = r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?|NA|"

csv.field_size_limit(1 << 30)


def read(path: Path) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq", ".feather"):
            table = pd.read_feather(path) if suffix == ".feather" else pd.read_parquet(path)
            table = table.reset_index(drop=not any(table.index.names))
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = _read_json(path)
        elif suffix == ".xlsx":
            table = pd.read_excel(path, dtype=str, keep_default_na=False)
        else:
            table = _read_delimited(path)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise UserError(
            f"{path.name} could not be read as a table: {one_line(str(error))}", "Mend it, or download it again."
        ) from None
    return _with_clean_header(table, path)


def key(name: str) -> str:
    """Names that differ only in case, spacing or punctuation have the same key."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def match(name: str, among: Iterable[str]) -> str | None:
    """The one name in `among` that is `name`, however spelled."""
    names = list(among)
    close = [name] if name in names else [other for other in names if key(other) == key(name)]
    return close[0] if len(close) == 1 else None


def required(name: str, table: pd.DataFrame, flag: str) -> str:
    """The column that a flag names."""
    found = match(name, table.columns)
    if found is None:
        raise UserError(f"{flag} names {name}, which is no column.", f"The columns are: {listing(table.columns, 30)}.")
    return found


def names_in(given: list[str], table: pd.DataFrame) -> list[str]:
    """Split `a,b` into two names, unless a column has that very name."""
    return [part for name in given for part in ([name] if match(name, table.columns) else name.split(","))]


def as_text(column: pd.Series) -> pd.Series:
    """Cells as a CSV would spell them, with an empty text for a missing one."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("str").fillna("").str.strip()


def _with_clean_header(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = [str(name).strip() or f"Unnamed: {at}" for at, name in enumerate(table.columns)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path.name} has more than one column called {listing(twice)}.", "Rename or remove one.")
    table.columns = pd.Index(names)
    empty = [name for name in names if name.startswith("Unnamed: ") and (as_text(table[name]) == "").all()]
    return table.drop(columns=empty)


def _read_json(path: Path) -> pd.DataFrame:
    text = decode(path.read_bytes())
    content: Any
    try:
        content = json.loads(text)
    except json.JSONDecodeError:
        content = [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(content, dict):
        if {"columns", "data"} <= content.keys():
            return pd.DataFrame(content["data"], columns=content["columns"])
        records = [value for value in content.values() if isinstance(value, list) and value and type(value[0]) is dict]
        content = records[0] if len(records) == 1 else content
    if not isinstance(content, dict | list):
        raise ValueError("it holds neither records nor columns")
    return pd.DataFrame(content).reset_index(drop=True)


def _read_delimited(path: Path) -> pd.DataFrame:
    try:
        return _parse(path, None)
    except (UnicodeDecodeError, pa.ArrowInvalid) as error:
        if isinstance(error, pa.ArrowInvalid) and "UTF8" not in str(error):
            raise
        return _parse(path, decode(path.read_bytes()).encode())


def _parse(path: Path, recoded: bytes | None) -> pd.DataFrame:
    with path.open("rb") if recoded is None else io.BytesIO(recoded) as file:
        head = file.read(_HEAD_BYTES) + file.readline()
        lines = head.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        delimiter, skipped, names = _shape(lines, path)
        file.seek(0)
        # Arrow has no escape from quoting rules, and a tab-separated file usually has none.
        quoted = delimiter != "\t" or all(line.count('"') % 2 == 0 for line in lines) or '\t"' in "".join(lines[:2])
        numbered = [str(at) for at in range(len(names))]
        arrow = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=numbered, skip_rows=skipped, block_size=8 << 20, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                invalid_row_handler=_skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.large_string())),
        )
    table = arrow.to_pandas()
    blank = table["0"] == ""
    if blank.any() and len(names) > 1:
        table = table[~(blank & (table == "").all(axis=1))].reset_index(drop=True)
    if delimiter != ",":
        for name in numbered:
            if table[name].str.fullmatch(_DECIMAL_COMMA).all():
                table[name] = table[name].str.replace(",", ".")
    table.columns = pd.Index(names)
    return table


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(" ,;\t") else "skip"


def _shape(lines: list[str], path: Path) -> tuple[str, int, list[str]]:
    """The delimiter, the number of lines up to and including the header, and the header."""
    best: tuple[tuple[bool, float, int], str, int, list[str]] | None = None
    for delimiter in ",\t;|":
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
        rows = [(reader.line_num, row) for row in islice(reader, _HEAD_ROWS) if "".join(row).strip()]
        if not rows:
            continue
        width, agreeing = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0]
        # A title above the header has too few cells, or a spreadsheet has padded it with empty ones.
        headers = [(line, row) for line, row in rows[:6] if len(row) == width and (width < 3 or any(row[1:]))]
        line, names = headers[0] if headers else rows[0]
        if len(rows[0][1]) > 1 and len(rows[0][1]) != width and all(rows[0][1]):
            line, names = rows[0]
        merit = (width > 1 and len(names) > 1, agreeing / len(rows), width)
        if best is None or merit > best[0]:
            best = merit, delimiter, line, names
    if best is None:
        raise UserError(f"{path.name} is empty.", "Download it again.")
    return best[1:]
