"""Finds how a delimited file is written, and reads its rows one by one, with their line numbers."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from autokg.base.errors import UserError
from autokg.base.text import size
from autokg.contest.reading import headerless, layout, limits, numerals
from autokg.contest.reading.layout import Row

_HEAD_LINES = 1000
_HEAD_CHARACTERS = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))


@dataclass
class Dialect:
    encoding: str
    delimiter: str
    quoted: bool
    # A space follows each delimiter.
    spaced: bool
    # The number of lines up to and including the header. 0 where there is none.
    skipped: int
    title: list[Row]
    names: Row
    head: list[Row]


def detect(path: Path, encoding: str) -> Dialect:
    with path.open(encoding=encoding, newline="") as file:
        lines, characters = [], 0
        for line in islice(_lines(file, path), _HEAD_LINES):
            lines.append(line)
            if (characters := characters + len(line)) > _HEAD_CHARACTERS and len(lines) > 10:
                break
    present = [one for one in ",\t;|" if one == "," or any(one in line for line in lines)]
    delimiter = max(present, key=lambda one: _merit(lines, one)) if len(present) > 1 else ","
    if _is_a_spaced_matrix(lines):
        delimiter = " "
    quoted = delimiter != "\t" or _obeys_quoting(lines, delimiter)
    numbered = _head(lines, delimiter, quoted)
    if not numbered:
        raise UserError(f"{path.name} is empty.", "Download it again.")
    rows = [row for _, row in numbered]
    limits.require_columns(path.name, max(map(len, rows)))
    if headerless.starts_with_data(rows):
        spaced = delimiter == " " or f"{delimiter} " in lines[0]
        return Dialect(encoding, delimiter, quoted, spaced, 0, [], headerless.names(len(rows[0])), rows)
    at = layout.header(rows)
    skipped, names = numbered[at]
    while len(names) > layout.usual_width(rows) and not names[-1].strip():
        names.pop()
    spaced = 0 < lines[skipped - 1].count(f"{delimiter} ") == lines[skipped - 1].count(delimiter)
    return Dialect(encoding, delimiter, quoted, spaced, skipped, rows[:at], names, rows[at + 1 :])


def rows(path: Path, dialect: Dialect, *, strict: bool = False) -> Iterator[tuple[int, Row]]:
    """Each row below the header that is not blank, with the line on which it starts."""
    with path.open(encoding=dialect.encoding, newline="") as file:
        reader = csv.reader(
            islice(_lines(file, path), dialect.skipped, None), delimiter=dialect.delimiter, strict=strict,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE, skipinitialspace=dialect.spaced,
        )  # fmt: skip
        start = dialect.skipped + 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield start, row
                start = dialect.skipped + reader.line_num + 1
        except csv.Error:
            raise UserError(
                f"line {start:,} of {path.name} opens a quotation mark that is not closed where the cell ends.",
                'Close it, and write a quotation mark inside a cell as "".',
            ) from None


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(limits.ROW_BYTES + 1):
        if len(line) > limits.ROW_BYTES:
            raise UserError(
                f"{path.name} has a line that is longer than the limit of {size(limits.ROW_BYTES)}.",
                "Check that it is a table. Keep such long cells in files, and their names in a column.",
            )
        yield line


def _head(lines: Iterable[str], delimiter: str, quoted: bool = True) -> list[tuple[int, Row]]:
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )
    return list(islice(((reader.line_num, row) for row in reader if any(map(str.strip, row))), layout.HEAD_ROWS))


def _is_a_spaced_matrix(lines: list[str]) -> bool:
    """Numbers with spaces between them, as numpy.savetxt writes."""
    rows = [line.split(None, 20) for line in lines[:20] if line.strip()]
    is_even = len({*map(len, rows)}) == 1 and len(rows[0]) > 1 and not any(mark in lines[0] for mark in ",;|\t")
    return is_even and all(numerals.is_number(cell) for row in rows for cell in row[:20])


def _merit(lines: list[str], delimiter: str) -> tuple[bool, float, bool]:
    """The right delimiter cuts the most rows into the same number of cells."""
    found = [row for _, row in _head(lines, delimiter, delimiter != "\t" or _obeys_quoting(lines, delimiter))]
    width = layout.usual_width(found) if found else 0
    share = sum(len(row) == width for row in found) / max(1, len(found))
    is_in_header = width > 1 and len(found[layout.header(found)]) > 1 if width <= limits.COLUMNS else True
    # Cells hold commas far more often than they hold the others.
    return is_in_header, share, width > 1 and delimiter != ","


def _obeys_quoting(lines: list[str], delimiter: str) -> bool:
    """A tab-separated file often has quotation marks that are only text."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for _ in reader:
            pass
    except csv.Error as error:
        # These lines may end inside a cell. One that has swallowed whole rows was never quoted.
        return "end of data" in str(error) and delimiter not in lines[-1]
    return True
