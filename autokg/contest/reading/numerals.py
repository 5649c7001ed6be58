"""Reads numbers as people write them: 1,234.5 and 1.234,5, with a currency, in brackets, or as a mark for none."""

import re
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from autokg.base.errors import UserError

# Beyond this, a float no longer tells one whole number from the next.
EXACT = 2**53
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>"]
_SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]
NO_NUMBER = [*MISSING, *_SPREADSHEET_ERRORS, "None", "none", "na", "?", "-", "--", "."]

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_NO_NUMBER = pa.array(NO_NUMBER, pa.large_string())
_SYMBOLS = "$€£¥"
_GAPS = "'’\xa0\u202f"


def _pattern(between_thousands: str, mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{between_thousands}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"[-+−(]?(?:[{_SYMBOLS}] ?)?[-−]?{digits}(?:[ {_GAPS}]?[{_SYMBOLS}%])?[-)]?"


WITH_POINT = _pattern(f",{_GAPS}", ".")
_WITH_COMMA = _pattern(f". {_GAPS}", ",")
_AS_POINT, _AS_COMMA = re.compile(WITH_POINT), re.compile(_WITH_COMMA)
_LOOKED_AT = 200


def is_number(cell: str) -> bool:
    return bool(_AS_POINT.fullmatch(cell.strip()) or _AS_COMMA.fullmatch(cell.strip()))


def needs_comma(cell: str) -> bool:
    """Whether it is a number only with a decimal comma."""
    return "," in cell and is_number(cell) and not _AS_POINT.fullmatch(cell.strip())


def needs_point(cell: str) -> bool:
    return is_number(cell) and not _AS_COMMA.fullmatch(cell.strip())


def matches(cells: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def cast(cells: Cells) -> Cells | None:
    """Whole or real numbers, or None if some cell is not plainly one."""
    for kind in (pa.int64(), pa.float64()):
        try:
            # A cast goes on to the end after a failure, and slowly.
            for rows in (5, _LOOKED_AT):
                pc.cast(cells[:rows], kind)
            return pc.cast(cells, kind)
        except pa.ArrowInvalid:
            continue
    return None


def plain(cells: Cells) -> Cells | None:
    """As `cast`, with marks for none as gaps. A leading zero makes a code, whose spelling counts."""
    if pc.any(pc.match_substring_regex(cells, r"^0[\dxX]")).as_py():
        return None
    is_missing = pc.is_in(cells, _NO_NUMBER)
    return cast(pc.if_else(is_missing, pa.scalar(None, cells.type), cells) if pc.any(is_missing).as_py() else cells)


def plain_together(columns: list[pa.Array]) -> list[Cells | None]:
    """`plain` of each of many columns of one length, in a few calls."""
    cells, rows = pa.concat_arrays(columns), len(columns[0])
    numbers = plain(cells)
    if len(columns) == 1:
        return [numbers]
    if (
        numbers is None
        or not rows
        or (pa.types.is_floating(numbers.type) and (pc.max(pc.abs(numbers)).as_py() or 0) > EXACT)
    ):
        return plain_together(columns[: len(columns) // 2]) + plain_together(columns[len(columns) // 2 :])
    parts = [numbers.slice(start, rows) for start in range(0, len(cells), rows)]
    if pa.types.is_integer(numbers.type):
        return parts
    is_real = pc.and_(pc.is_valid(numbers), pc.match_substring_regex(cells, r"[^-\d]")).to_numpy(zero_copy_only=False)
    are_real = is_real.reshape(-1, rows).any(axis=1)
    return [part if real else part.cast(pa.int64()) for part, real in zip(parts, are_real, strict=True)]


def undressed(cells: Cells) -> Cells:
    """Numbers with a decimal point, less what a spreadsheet shows around them. 12% is 0.12."""
    if sum(bool(pc.any(pc.match_substring(cells, symbol)).as_py()) for symbol in _SYMBOLS) > 1:
        return cells
    bare = pc.replace_substring_regex(cells, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    bare = pc.replace_substring_regex(bare, f"[, {_GAPS}{_SYMBOLS}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, "−", "-"), "%", "e-2")
    return pc.if_else(matches(cells, WITH_POINT), bare, cells)


def with_points(columns: dict[str, Cells], name: str, delimiter: str | None, notes: list[str]) -> dict[str, Cells]:
    """Those of a file's columns that have decimal commas, respelled with points.

    1.234 and 1,234 can be read both ways. The column's other cells decide, then the file's other columns, then its
    delimiter, which is None for a workbook.
    """
    texts = {
        title: cells for title, cells in columns.items() if pa.types.is_large_string(cells.type) and _is_numeric(cells)
    }
    if delimiter != ";" and not any(pc.any(pc.match_substring(cells, ",")).as_py() for cells in texts.values()):
        return {}
    examples = {title: _examples(cells) for title, cells in texts.items()}
    has_comma = any(comma for comma, _, _ in examples.values())
    has_point = any(point for _, point, _ in examples.values())
    has_point = has_point or any(pa.types.is_floating(cells.type) for cells in columns.values())
    changed = {}
    for title, (comma, point, either) in examples.items():
        if comma and point and either:
            raise UserError(
                f"{title} in {name} has both {comma!r} and {point!r}, so {either!r} can be read in two ways.",
                "Save the column with one decimal mark.",
            )
        if comma and not point and has_point and delimiter == ",":
            notes.append(f"{title} in {name} stays text: it has cells like {comma!r} beside numbers with points.")
            continue
        is_comma = bool(comma) or (not point and has_comma and not has_point)
        if either and not (comma or point):
            # A workbook's own numbers always have a point.
            if delimiter is None and "." in either:
                continue
            if has_comma == has_point:
                is_comma = _by_delimiter(either, f"{title} in {name}", delimiter, notes)
        if is_comma:
            cells = pc.utf8_trim_whitespace(texts[title])
            swapped = pc.replace_substring(pc.replace_substring_regex(cells, f"[. {_GAPS}]", ""), ",", ".")
            changed[title] = pc.if_else(matches(cells, _WITH_COMMA), swapped, cells)
    return changed


def _is_numeric(cells: Cells) -> bool:
    """By most of the cells that hold anything."""
    held = [cell for cell in cells[:_LOOKED_AT].to_pylist() if cell.strip() not in NO_NUMBER]
    if not held:
        held = cells.filter(pc.invert(pc.is_in(cells, _NO_NUMBER)))[:_LOOKED_AT].to_pylist()
    return any(map(is_number, held[:10])) and sum(map(is_number, held)) >= 0.9 * len(held)


def _examples(cells: Cells) -> tuple[str, str, str]:
    """A cell that needs a decimal comma, one that needs a point, and one that allows both. Each may be empty."""
    marked = pc.utf8_trim_whitespace(cells.filter(pc.match_substring_regex(cells, "[.,]")))
    comma, point = matches(marked, _WITH_COMMA), matches(marked, WITH_POINT)
    masks = pc.and_not(comma, point), pc.and_not(point, comma), pc.and_(comma, point)
    first, second, third = ("".join(marked.filter(mask)[:1].to_pylist()) for mask in masks)
    return first, second, third


def _by_delimiter(cell: str, where: str, delimiter: str | None, notes: list[str]) -> bool:
    """Whether the decimal mark is a comma. Spreadsheets write semicolons where it is, and commas where it is not."""
    if "." in cell and delimiter != ";":
        return False
    small, large = cell.replace(",", "."), re.sub("[.,]", "", cell)
    if "," in cell and delimiter in (",", ";"):
        notes.append(f"{cell!r} of {where} is read as {small if delimiter == ';' else large}.")
        return delimiter == ";"
    raise UserError(
        f"{cell!r} of {where} could be {small} or {large}, and the rest of the file does not tell.",
        "Save that column without thousands separators, or with four decimals.",
    )
