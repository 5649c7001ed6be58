"""Tells when a file has no header row. Its columns are then called column_1, column_2 and so on."""

import re

import numpy as np

from autokg.contest.reading import layout, numerals
from autokg.contest.reading.layout import Row

_FEWEST_ROWS = 4
_LOOKED_AT = 300


def names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, count + 1)]


def starts_with_data(rows: list[Row]) -> bool:
    """Whether the first row is like those below it. Numbers may be names too: 0, 1, 2, or years, or wavelengths."""
    if len(rows) < _FEWEST_ROWS or len(rows[0]) != layout.usual_width(rows) or not rows[0][0].strip():
        return False
    first, *body = [[cell.strip() for cell in row[:_LOOKED_AT]] for row in rows if len(row) == len(rows[0])]
    numeric = layout.numeric_columns(body)
    if not all(layout.is_figure(first[at]) for at in numeric):
        return False
    unlike = [at for at in range(len(first)) if at not in numeric and not _fits(first[at], [row[at] for row in body])]
    if not (numeric := [at for at in numeric if numerals.is_number(first[at])]):
        # A header may be said again further down.
        return not unlike and (len(first) == 1 or first not in body)
    values = np.array([[_value(row[at]) for at in numeric] for row in (first, *body)])
    if len(unlike) > (len(first) - len(numeric)) / 3 and not (values[0] % 1 > 0).any():
        return False
    return not _are_names(values[0], values[1:])


def _fits(cell: str, column: list[str]) -> bool:
    shape = re.sub(r"\d+", "9", cell)
    is_prose = min(cell.count(" "), np.median([other.count(" ") for other in column])) > 4
    return cell in column or is_prose or (shape != cell and shape in {re.sub(r"\d+", "9", one) for one in column})


def _are_names(first: np.ndarray, body: np.ndarray) -> bool:
    steps = np.diff(first)
    if (first % 1 == 0).all() and (body % 1 > 0).mean(axis=0).min() > 0.9:
        return True
    if len(first) == 2:
        return bool(steps[0] == 1 and not 0 < first[0] < 1900 and (body[:2, 0] != first[0] + [1, 2]).any())
    is_even = len(first) > 2 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02)
    is_sorted = len(first) > 7 and ((steps > 0).all() or (steps < 0).all())
    return bool((is_even or is_sorted) and (np.sign(np.diff(body[:5])) != np.sign(steps)).any(axis=1).mean() > 0.5)


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
