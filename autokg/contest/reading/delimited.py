"""Reads delimited text files. Arrow parses a regular UTF-8 file directly, and any other from a normalised copy."""

import csv
import re
import tempfile
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autokg.base import text
from autokg.base.errors import UserError
from autokg.contest.reading import dialects, layout, limits, numerals
from autokg.contest.reading.dialects import Dialect
from autokg.contest.reading.layout import Row

# From this size on, numbers are converted block by block: as text they take up to three times the memory.
LARGE_BYTES = 4 << 20
BLOCK_BYTES = 1 << 20

_ROWS_A_BLOCK = 1000
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b", b"%PDF")


def read(path: Path, notes: list[str], is_input: Callable[[str], bool]) -> tuple[pa.Table, Dialect]:
    """Cells are text, except that a large file's inputs are numbers where they plainly are."""
    encoding = _encoding(path, notes)
    dialect, table = dialects.detect(path, encoding), None
    is_large = path.stat().st_size >= LARGE_BYTES or len(dialect.names) >= limits.WIDE
    numeric = _likely_numbers(dialect, is_input) if is_large else set()
    usual = sum(len(cell) + 1 for row in dialect.head for cell in row) // max(1, len(dialect.head))
    block = min(max(BLOCK_BYTES, usual * _ROWS_A_BLOCK), 16 * BLOCK_BYTES)
    if encoding.startswith("utf_8") and not dialect.spaced:
        try:
            table = _parse(path, dialect, block, numeric)
        except pa.ArrowInvalid:
            table = None
    if table is None:
        with tempfile.TemporaryDirectory() as folder:
            longest = _tidy(path, dialect, copy := Path(folder) / "tidy.csv", notes)
            plain = replace(dialect, delimiter=",", quoted=True, skipped=1)
            table = _parse(copy, plain, max(block, 4 * longest + 100), numeric)
    # Only a cell with a line break can have swallowed the rows that follow a stray quotation mark.
    texts = (column for column in table.columns if pa.types.is_large_string(column.type))
    if dialect.quoted and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in texts):
        deque(dialects.rows(path, dialect, strict=True), maxlen=0)
    if not dialect.skipped:
        notes.append(f"{path.name} has no header row, so its first line is read as data.")
    layout.note_title(dialect.title, path.name, notes)
    return table, dialect


def _encoding(path: Path, notes: list[str]) -> str:
    raw = path.read_bytes()
    if raw.startswith(_SIGNATURES):
        raise UserError(
            f"{path.name} is no text file: it may be a workbook or an archive under the wrong name.",
            "Give it its own suffix, or save it as CSV.",
        )
    encoding = text.encoding(raw)
    if not encoding.startswith("utf") and (odd := re.search(rb"[\x80-\xff]", raw)):
        near = raw[max(0, odd.start() - 8) : odd.end() + 8].decode(encoding)
        notes.append(
            f"{path.name} is not UTF-8, and is read as {'Windows-1252' if encoding == 'cp1252' else 'Latin-1'}, "
            f"as in {text.one_line(near)!r}. If that looks wrong, save it as UTF-8."
        )
    return encoding


def _likely_numbers(dialect: Dialect, is_input: Callable[[str], bool]) -> set[str]:
    """Where the file may have decimal commas, 1.234 must stay text unless its column shows that it has points."""
    head = [row for row in dialect.head if len(row) >= len(dialect.names)]
    with_commas = (cell for row in head if "," in "".join(row) for cell in row)
    is_wide = len(dialect.names) >= limits.WIDE and dialect.delimiter != ";"
    is_plain = (dialect.delimiter in ", " or is_wide) and not any(map(numerals.needs_comma, with_commas))
    return {
        str(at)
        for at, name in enumerate(dialect.names)
        if at
        and is_input(name.strip())
        and all(layout.is_figure(row[at]) for row in head[1:3])
        and (is_plain or any(numerals.needs_point(row[at]) for row in head))
    }


def _tidy(path: Path, dialect: Dialect, copy: Path, notes: list[str]) -> int:
    """Write the rows again as plain CSV in UTF-8. Returns the length of the longest."""
    width, longest = len(dialect.names), 0
    head = [row for row in dialect.head if len(row) >= width]
    odd: list[tuple[int, Row]] = []
    with copy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        longest = writer.writerow(range(width))
        for line, row in dialects.rows(path, dialect):
            fits = len(row) == width or (len(row) > width and not any(map(str.strip, row[width:])))
            if fits and not odd:
                longest = max(longest, writer.writerow(row[:width]))
                continue
            odd.append((line, row))
            if len(odd) > layout.FOOTER_ROWS or not layout.is_afterword(row, head):
                raise _ragged(path, dialect, *odd[0])
    for _, row in odd:
        layout.note_afterword(row, path.name, notes)
    return longest


def _ragged(path: Path, dialect: Dialect, line: int, row: Row) -> UserError:
    remedy = "Mend that line. If it is the last, the download may have been cut short."
    if len(row) > len(dialect.names):
        remedy = f"Put quotation marks around a cell that holds {dialect.delimiter!r}, or add the missing name."
    if any("\n" in cell for cell in row):
        remedy = "Check that its quotation marks are closed."
    return UserError(
        f"line {line:,} of {path.name} has {text.counted(len(row), 'cell')}, and the header on line {dialect.skipped} "
        f"has {len(dialect.names):,}: {text.one_line(dialect.delimiter.join(row), 80)!r}.",
        remedy,
    )


def _parse(path: Path, dialect: Dialect, block: int, numeric: set[str]) -> pa.Table:
    names = [str(at) for at in range(len(dialect.names))]
    if not dialect.head:
        return pa.table({name: pa.array([], pa.large_string()) for name in names})

    def options(wanted: list[str]) -> tuple[Any, ...]:
        return (
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=dialect.skipped, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=dialect.quoted and '"', newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), include_columns=wanted),
        )

    with pa.OSFile(str(path)) as file:
        if not numeric:
            return pyarrow.csv.read_csv(file, *options(names))
        columns = _streamed(pyarrow.csv.open_csv(file, *options(names)), set(numeric))
    if late := [name for name in names if name not in columns]:
        with pa.OSFile(str(path)) as file:
            columns |= dict(zip(late, pyarrow.csv.read_csv(file, *options(late)).columns, strict=True))
    return pa.table({name: columns[name] for name in names})


def _streamed(batches: pa.RecordBatchReader, numeric: set[str]) -> dict[str, pa.ChunkedArray]:
    """The columns, less those that began with numbers and then held something else."""
    chunks: dict[str, list[pa.Array]] = {name: [] for name in batches.schema.names}
    for batch in batches:
        text = dict(zip(batch.schema.names, batch.columns, strict=True))
        wanted = [name for name in text if name in numeric]
        together = numerals.plain_together if len(wanted) >= limits.WIDE else partial(map, numerals.plain)
        converted = dict(zip(wanted, together([text[name] for name in wanted]), strict=True))
        for name, cells in text.items():
            if (numbers := converted.get(name)) is not None:
                cells = numbers
            elif name in numeric:
                numeric.remove(name)
                if chunks[name]:
                    del chunks[name]
            if name in chunks:
                chunks[name].append(cells)
    columns = {}
    for name, parts in chunks.items():
        kinds = {part.type for part in parts} or {pa.large_string()}
        kind = pa.float64() if len(kinds) > 1 else kinds.pop()
        columns[name] = pa.chunked_array(
            [part if part.type == kind else part.cast(kind, safe=False) for part in parts], kind
        )
    return columns
