"""Reads the table of an xlsx workbook, with its cells as a CSV file would spell them."""

import re
import warnings
import zipfile
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.reading import archives, layout, limits
from autokg.contest.reading.layout import Row

# A sheet with this many times the cells of any other is the table, and the others are notes about it.
_DWARFS = 10


def read(path: Path, notes: list[str]) -> tuple[pa.Table, Row]:
    """The rows, and the header."""
    sheets = _sheets(path)
    if not sheets:
        raise UserError(f"{path.name} is empty.", "Download it again.")
    rows = sheets[_chosen(sheets, path, notes)]
    width = max(map(len, rows))
    limits.require_memory(path.name, 16 * width * len(rows))
    for row in rows:
        row += [""] * (width - len(row))
    at = layout.header(rows[: layout.HEAD_ROWS])
    layout.note_title(rows[:at], path.name, notes)
    body = rows[at + 1 :]
    columns = {str(place): pa.array([row[place] for row in body], pa.large_string()) for place in range(width)}
    return pa.table(columns), rows[at]


def _sheets(path: Path) -> dict[str, list[Row]]:
    """The rows that hold anything, of each visible sheet that has some."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as zipped:
            archives.Allowance(path).spend(sum(item.file_size for item in zipped.infolist()))
        with warnings.catch_warnings(), closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            # They are about styles and extensions, which hold no data.
            warnings.filterwarnings("ignore", module="openpyxl")
            sheets = {}
            for sheet in book.worksheets:
                # Programs other than Excel often declare the wrong extent.
                sheet.reset_dimensions()
                rows = ([_text(cell) for cell in row] for row in sheet.rows) if sheet.sheet_state == "visible" else ()
                sheets[sheet.title] = [row for row in rows if any(map(str.strip, row))]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise UserError(
            f"{path.name} is no xlsx workbook, or is damaged or locked with a password ({error}).",
            "Open it in a spreadsheet program, and save it as xlsx or CSV.",
        ) from None
    return {title: rows for title, rows in sheets.items() if rows}


def _chosen(sheets: dict[str, list[Row]], path: Path, notes: list[str]) -> str:
    cells = {title: sum(map(len, rows)) for title, rows in sheets.items()}
    ranked = sorted(sheets, key=lambda title: -cells[title])
    rivals = [title for title in ranked if cells[title] * _DWARFS > cells[ranked[0]]]
    fitting = [title for title in ranked if title.strip().casefold() == path.stem.casefold()] or rivals
    if len(fitting) > 1:
        raise UserError(
            f"{path.name} has a table on each of the sheets {listing(map(repr, fitting))}.",
            f"Save each as a file of its own, or name the one to read {path.stem!r}.",
        )
    if others := [title for title in ranked if title != fitting[0]]:
        notes.append(f"Of {path.name}, the sheet {fitting[0]!r} is read, and not {listing(map(repr, others))}.")
    return fitting[0]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    # A spreadsheet keeps 15 digits, so a longer whole number is left looking like the approximation that it is.
    if isinstance(value, float) and abs(value) >= 1e15:
        return f"{value:.14E}"
    if isinstance(value, int | float) and value % 1 == 0:
        # The format 00000 is how a spreadsheet shows leading zeros.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0)
    return str(value)
