"""A text chart: the best CV so far as a line, each experiment as a dot, and leaderboard scores as diamonds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise

from rich.text import Text

from autokg.base.text import counted
from autokg.views.monitor.lines import line

CV, BOARD = "cyan", "yellow"

# An index into `Series.scores`, and a score.
Point = tuple[int, float]


@dataclass
class Series:
    """One value for each scored experiment, oldest first."""

    scores: list[float]
    best: list[float]
    board: list[Point]
    title: str = "CV"


def draw(series: Series, width: int, height: int) -> list[Text]:
    """The chart's lines. The last is the x axis, with the legend."""
    rows = height - 1
    if rows < 2 or not series.best:
        return []
    low, high = _range(series, rows)
    labels = _labels(low, high, rows)
    columns = width - len(labels[0]) - 1
    if columns < 4:
        return []
    count = len(series.best)
    cells = [[(" ", "")] * columns for _ in range(rows)]

    def row_of(score: float) -> int:
        return round((high - score) / (high - low) * (rows - 1))

    def put(row: int, column: int, mark: str, style: str) -> None:
        if 0 <= row < rows:
            cells[row][column] = mark, style

    def column_of(index: int) -> int:
        return min(columns - 1, (2 * index + 1) * columns // (2 * count))

    for index, score in enumerate(series.scores):
        put(row_of(score), column_of(index), "·", "dim")
    # Each column shows the best up to the last experiment that lies in it or before it.
    best_by_column = {column_of(index): score for index, score in enumerate(series.best)}
    levels = [row_of(series.best[0])]
    for column in range(columns):
        levels.append(row_of(best_by_column[column]) if column in best_by_column else levels[-1])
    _steps([max(-1, min(rows, level)) for level in levels], put)
    for index, score in series.board:
        put(row_of(score), column_of(index), "◆", f"bold {BOARD}")
    lines = [line((label, "dim"), ("┤" if label.strip() else "│", "dim"), *_runs(row))
             for label, row in zip(labels, cells, strict=True)]  # fmt: skip
    return [*lines, _axis(series, len(labels[0]), columns)]


def _range(series: Series, rows: int) -> tuple[float, float]:
    """The y range. It leaves out early outliers, which would flatten the rest of the curve."""
    shown = [*series.best[len(series.best) // 8 :], *(score for _, score in series.board)]
    spread = 2 * (max(shown) - min(shown)) or math.inf
    shown += [score for score in series.best if abs(score - shown[0]) <= spread]
    low, high = min(shown), max(shown)
    if high - low > 1e-9 * max(1e-3, abs(high)):
        return low, high
    # All scores are equal: centre them on the middle row.
    step = max(1e-3, abs(high)) / 200
    return high - step * (rows // 2), high + step * ((rows - 1) // 2)


def _labels(low: float, high: float, rows: int) -> list[str]:
    step = (high - low) / (rows - 1)
    digits = max(0, min(7, 2 - math.floor(math.log10(high - low))))
    form = f".{digits}f" if max(abs(low), abs(high)) < 1e8 else ".3e"
    marked = {rows - 1, *range(0, rows - 2, 2 if rows < 9 else 3)} | {0}
    labels = [format(high - row * step, form) if row in marked else "" for row in range(rows)]
    return [label.rjust(max(map(len, labels))) for label in labels]


def _steps(levels: list[int], put: Callable[[int, int, str, str], None]) -> None:
    for column, (before, after) in enumerate(pairwise(levels)):
        for row in range(min(before, after) + 1, max(before, after)):
            put(row, column, "│", CV)
        put(before, column, "╯" if after < before else "╮", CV)
        put(after, column, "─" if after == before else "╭" if after < before else "╰", CV)


def _runs(cells: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [("".join(mark for mark, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])]


def _axis(series: Series, indent: int, columns: int) -> Text:
    legend = line("  ", (f"─ best {series.title}", CV), ("  ◆ board" * bool(series.board), BOARD))
    count = line((f"  · {counted(len(series.scores), 'experiment')}", "dim"))
    if legend.cell_len + count.cell_len <= columns:
        legend = line(legend, count)
    return line((" " * indent + "└" + "─" * (columns - legend.cell_len), "dim"), legend)
