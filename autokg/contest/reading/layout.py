"""Tells a table's header and rows from what people put around them: titles, units, totals and remarks."""

import math
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from autokg.base.text import counted, one_line
from autokg.contest.reading import numerals

# How many rows are looked at, how many of them may lie above the header, and how many may follow the data.
HEAD_ROWS = 80
_TITLE_ROWS = 30
FOOTER_ROWS = 10
# So many of a wide table's columns tell as much as all of them.
_COLUMNS = 300

_TOTAL = re.compile(r"(?i)(grand |sub)?totals?( général| general)?:?|(sum|summe|gesamt|totale|average|mean):?")
_PROSE = re.compile(r"[^\W\d]{2}[ :)]|^[#`*]")

Row = list[str]


def header(rows: list[Row]) -> int:
    """Which of a file's first rows, none of them blank, names the columns."""
    rows = [row[:_COLUMNS] for row in rows] if all(_filled(row[:_COLUMNS]) for row in rows) else rows
    width = usual_width(rows)
    used = sorted({at for row in rows if len(row) == width for at in _filled(row)})
    # A saved index has no name.
    needed = set(used[1:] or used)
    full = next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if needed <= set(_filled(row))), None)
    if full is None:
        return next((at for at, row in enumerate(rows) if 2 * len(_filled(row)) > len(used)), 0)
    numeric = numeric_columns(rows[full + 1 :])
    above_numbers = [is_figure(_cell(rows[full], at)) for at in numeric]
    if full == 0 or (numeric and not any(above_numbers)):
        return full + _facts_above(rows[full:])
    # That row is data, below a header with a gap or too few names.
    fullest = max(range(full), key=lambda at: (len(_filled(rows[at])), at))
    if (numeric and all(above_numbers)) or 2 * len(_filled(rows[fullest])) > max(2, len(used)):
        return fullest
    return full


def usual_width(rows: list[Row]) -> int:
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def note_title(rows: list[Row], name: str, notes: list[str]) -> None:
    if rows := [row for row in rows if not row[0].startswith("sep=")]:
        notes.append(f"Left out of {name}: {counted(len(rows), 'line')} above the header, from {_shown(rows[0])}.")


def is_afterword(row: Row, head: list[Row]) -> bool:
    """Whether a last row is a total or a remark, and not data. `head` holds the table's first rows."""
    cells = [cell.strip() for cell in row if cell.strip()]
    at = _filled(row)[0]
    usual = [_cell(other, at).strip() for other in head if other != row]
    if _TOTAL.fullmatch(cells[0]):
        return cells[0] not in usual and all(map(is_figure, cells[1:]))
    is_short = not head or len(cells) < len(head[0])
    return at == 0 and is_short and bool(_PROSE.search(cells[0])) and all(map(_is_unlike_prose, usual))


def data_rows(table: pa.Table, names: Row, name: str, notes: list[str]) -> pa.Table:
    """Less blank rows, the header said again, a row of units, and what follows the data."""
    if len(names) > 1:
        table = _without(table, [""] * len(names))
        if repeats := len(table) - len(table := _without(table, names)):
            notes.append(f"Left out of {name}: the header, said again in {counted(repeats, 'row')}.")
    if len(names) < 2 or len(table) < 4:
        return table
    head = _rows(table, 0, min(HEAD_ROWS, len(table) // 2 + 1))
    if _is_units(head[0], head[1:]):
        notes.append(f"Left out of {name}: the row below the header, {_shown(head[0])}.")
        table, head = table.slice(1), head[1:]
    for _ in range(min(FOOTER_ROWS, len(table) // 2 - 1)):
        (last,), rest = _rows(table, len(table) - 1, 1), table.slice(0, len(table) - 1)
        if not (_is_padded_afterword(last, head, rest) or _is_sum(last, rest)):
            break
        note_afterword(last, name, notes)
        table = rest
    # Among numbers, such a word is no value of the column, wherever it stands.
    if all(numerals.is_number(row[0]) or _TOTAL.fullmatch(row[0].strip()) for row in head) and is_figure(head[0][0]):
        is_total = numerals.matches(table.column(0), rf"\s*(?:{_TOTAL.pattern})\s*")
        if count := pc.sum(is_total).as_py():
            notes.append(f"Left out of {name}: {counted(count, 'row')} of totals among the data.")
            table = table.filter(pc.invert(is_total))
    return table


def note_afterword(row: Row, name: str, notes: list[str]) -> None:
    notes.append(f"Left out of {name}: a row below the data, {_shown(row)}.")


def _is_padded_afterword(row: Row, head: list[Row], rest: pa.Table) -> bool:
    filled = _filled(row)
    if not filled or not is_afterword(row, head):
        return False
    label, column = row[filled[0]], rest.column(filled[0])
    recurs = pa.types.is_large_string(column.type) and pc.any(pc.equal(column, label)).as_py()
    return not recurs and (len(filled) == 1 or bool(_TOTAL.fullmatch(label.strip())))


def _is_sum(row: Row, rest: pa.Table) -> bool:
    """Totals with no label: the first cell is empty, and another is the sum of its column."""
    if row[0].strip() or not all(map(is_figure, row)):
        return False
    for at in _filled(row):
        cells, total = rest.column(at), numerals.plain(pa.array([row[at].replace(",", ".")]))
        if pa.types.is_large_string(cells.type):
            cells = numerals.plain(pc.replace_substring(cells, ",", "."))
        if cells is not None and total is not None and (value := total[0].as_py()):
            if math.isclose(pc.sum(cells).as_py() or 0, value, rel_tol=1e-6) and value != pc.max(cells).as_py():
                return True
    return False


def _is_units(row: Row, body: list[Row]) -> bool:
    cells = [row[at].strip() for at in numeric_columns(body)]
    return len(cells) > 1 and not any(map(numerals.is_number, row)) and not all(map(is_figure, cells))


def _facts_above(rows: list[Row]) -> int:
    """A line such as "Source,Census" fills a table of two numbers as its header does. The header is the last such."""
    first = next((at for at, row in enumerate(rows) if all(map(is_figure, row))), 0)
    is_narrow = first > 1 and len(rows[first - 1]) == len(rows[first]) == len(numeric_columns(rows[first:])) == 2
    return first - 1 if is_narrow and not any(map(is_figure, rows[first - 1])) else 0


def _without(table: pa.Table, row: Row) -> pa.Table:
    found = None
    for column, cell in zip(table.columns, row, strict=True):
        if pa.types.is_large_string(column.type):
            same = pc.equal(pc.utf8_trim_whitespace(column), cell.strip())
        else:
            same = pc.and_(pc.is_null(column), not cell)
        found = same if found is None else pc.and_(found, same)
        if not pc.any(found).as_py():
            return table
    return table.filter(pc.invert(found))


def numeric_columns(rows: list[Row]) -> list[int]:
    numeric = []
    for at in range(min(max(map(len, rows), default=0), _COLUMNS)):
        held = [cell for row in rows[:20] if (cell := _cell(row, at).strip()) not in numerals.NO_NUMBER]
        if held and sum(map(numerals.is_number, held)) >= 0.8 * len(held):
            numeric.append(at)
    return numeric


def is_figure(cell: str) -> bool:
    return cell.strip() in numerals.NO_NUMBER or numerals.is_number(cell)


def _is_unlike_prose(cell: str) -> bool:
    return not _PROSE.search(cell)


def _rows(table: pa.Table, start: int, count: int) -> list[Row]:
    part = table.select(range(min(table.num_columns, _COLUMNS))).slice(start, count)
    columns = [["" if value is None else str(value) for value in column.to_pylist()] for column in part.columns]
    return [list(row) for row in zip(*columns, strict=True)]


def _filled(row: Row) -> list[int]:
    return [at for at, cell in enumerate(row) if cell.strip()]


def _cell(row: Row, at: int) -> str:
    return row[at] if at < len(row) else ""


def _shown(row: Row) -> str:
    return repr(one_line(" ".join(row), 60))
