"""Plain-text tables and numbers, for terminals, pipes and prompts."""

from collections.abc import Sequence

from autokg.base.text import one_line


def table(header: Sequence[str] | None, rows: Sequence[Sequence[object]], widest: int = 70) -> str:
    if not rows:
        return ""
    lines = [header, *rows] if header else rows
    cells = [[one_line("" if cell is None else str(cell), widest) for cell in row] for row in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def fields(rows: Sequence[tuple[str, str]]) -> str:
    """Aligned name-value rows. A value's continuation lines are indented under its first."""
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(name.ljust(width) + value.replace("\n", "\n" + " " * width) for name, value in rows)


def abbreviated(count: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return str(count)
