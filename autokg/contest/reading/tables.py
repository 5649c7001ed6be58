"""Reads a table from a file. Cells of text formats stay text, so that ids and labels keep their spelling."""

import json
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from autokg.base.errors import UserError
from autokg.base.text import decode, encoding, listing, one_line
from autokg.contest.reading import archives, delimited, dialects, layout, limits, numerals, workbooks

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".feather", ".json", ".jsonl", ".ndjson", ".xlsx")
WRITABLE = (".csv", ".tsv", ".parquet", ".pq", ".feather")

_ID_WORDS = {"id", "index", "key", "uid", "uuid", "unnamed"}


def read(path: Path, notes: list[str] | None = None, is_input: Callable[[str], bool] = lambda _: False) -> pd.DataFrame:
    """`notes` is told what was left out or assumed. A column that `is_input` need not keep its spelling."""
    suffix, notes = path.suffix.lower(), [] if notes is None else notes
    limits.require_memory(path.name, path.stat().st_size)
    try:
        if suffix in (".parquet", ".pq", ".feather"):
            table = pd.read_feather(path) if suffix == ".feather" else _read_parquet(path)
            table = table.reset_index(drop=not any(table.index.names))
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = _read_json(path)
        elif suffix == ".xlsx":
            table = _frame(*workbooks.read(path, notes), None, path, notes)
        else:
            cells, dialect = delimited.read(path, notes, is_input)
            table = _frame(cells, dialect.names, dialect.delimiter, path, notes)
            del cells
    except (ValueError, RecursionError, pa.ArrowException) as error:
        raise UserError(
            f"{path.name} could not be read as a table: {one_line(str(error))}", "Mend it, or download it again."
        ) from None
    limits.require_columns(path.name, table.shape[1])
    pa.default_memory_pool().release_unused()
    return _with_clean_header(table, path)


def head(path: Path) -> pd.DataFrame:
    """A table's first rows as text, without reading a large file to its end. Empty where it is no table."""
    with suppress(UserError, ValueError, pa.ArrowException):
        if path.suffix.lower() in (".parquet", ".pq"):
            first = next(pyarrow.parquet.ParquetFile(path).iter_batches(layout.HEAD_ROWS), None)
            table = pd.DataFrame() if first is None else first.to_pandas()
        elif path.suffix.lower() in (".csv", ".tsv", ".tab", ".txt"):
            with path.open("rb") as file:
                start = file.read(1 << 21)
            dialect = dialects.detect(path, encoding(start.rpartition(b"\n")[0] if len(start) == 1 << 21 else start))
            rows = [row for row in dialect.head if len(row) == len(dialect.names)]
            table = pd.DataFrame(rows, columns=_titles(dialect.names, path), dtype=object)
        else:
            table = read(path).head(layout.HEAD_ROWS)
        return table
    return pd.DataFrame()


def read_packed(file: Path) -> pd.DataFrame:
    """A table that may be compressed, or the one table in an archive."""
    if not archives.is_archive(file):
        return read(file).reset_index(drop=True)
    with tempfile.TemporaryDirectory(prefix="autokg-") as folder:
        archives.gather(file, Path(folder))
        inside = archives.visible_files(Path(folder))
        found = inside if len(inside) == 1 else [path for path in inside if path.suffix.lower() in SUFFIXES]
        found = [path for path in found if path.suffix.lower() != ".txt"] or found
        if len(found) != 1:
            names = listing(path.name for path in found or inside) or "nothing"
            raise UserError(f"{file.name} holds {names}, and not one table.", "Unpack it, and give the one you mean.")
        return read(found[0]).reset_index(drop=True)


def copy_rows(path: Path, table: pd.DataFrame, rows: Any, target: Path) -> None:
    """Writes some rows of a `WRITABLE` file, in its format. `table` is what `read` gave for it."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        table.iloc[rows].to_csv(target, index=False, sep="\t" if suffix == ".tsv" else ",")
    elif suffix == ".feather":
        pd.read_feather(path).iloc[rows].reset_index(drop=True).to_feather(target)
    else:
        pd.read_parquet(path).iloc[rows].to_parquet(target)


@lru_cache(maxsize=2 * limits.COLUMNS)
def key(name: str) -> str:
    """Names that differ only in case, spacing or punctuation have the same key."""
    return re.sub(r"[\W_]+", "", folded(name)) or name


def folded(text: str) -> str:
    """Less its case, and the difference between an accented letter and a letter followed by an accent."""
    return unicodedata.normalize("NFC", text.casefold())


@lru_cache(maxsize=limits.COLUMNS)
def words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_named_like_an_id(name: str) -> bool:
    return bool(words(name) & _ID_WORDS)


def match(name: str, among: Iterable[str]) -> str | None:
    """The one name in `among` that is `name`, however spelled."""
    names = among if isinstance(among, pd.Index | dict | set) else list(among)
    if name in names:
        return name
    close = [other for other in (names.tolist() if isinstance(names, pd.Index) else names) if key(other) == key(name)]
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
    if (
        pd.api.types.is_float_dtype(column)
        and (column.dropna() % 1 == 0).all()
        and not (column.abs() > numerals.EXACT).any()
    ):
        column = column.astype("Int64")
    return column.astype("str").fillna("").str.strip()


def without_zeros(text: pd.Series) -> pd.Series:
    """007, 7 and 7.0 are one key, however each was read."""
    return text.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)


def _frame(cells: pa.Table, names: list[str], delimiter: str | None, path: Path, notes: list[str]) -> pd.DataFrame:
    cells = layout.data_rows(cells, names, path.name, notes)
    titles = _titles(names, path)
    columns = dict(zip(titles, cells.columns, strict=True))
    figures = {title: column for title, column in columns.items() if not is_named_like_an_id(title)}
    columns |= numerals.with_points(figures, path.name, delimiter, notes)
    # An array for each column saves a copy of a long table, and makes every step slow on a wide one.
    return pa.table(columns).to_pandas(split_blocks=not limits.is_wide(len(cells), len(titles)), use_threads=False)


def _titles(header: Iterable[object], path: Path) -> list[str]:
    names = [str(name).strip() or f"Unnamed: {at}" for at, name in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        places = [at + 1 for at, name in enumerate(names) if name == twice[0]]
        raise UserError(
            f"{path.name} has more than one column called {listing(twice)} (see its columns {listing(places)}).",
            "Rename or remove one. If that line is data, put a header above it.",
        )
    return names


def _with_clean_header(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = _titles(table.columns.tolist(), path)
    table.columns = pd.Index(names)
    empty = [name for name in names if name.startswith("Unnamed: ") and (as_text(table[name]) == "").all()]
    return table.drop(columns=empty) if empty else table


def _read_parquet(path: Path) -> pd.DataFrame:
    facts = pyarrow.parquet.read_metadata(path)
    limits.require_columns(path.name, facts.num_columns)
    limits.require_memory(path.name, facts.num_rows * facts.num_columns)
    return pd.read_parquet(path)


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
