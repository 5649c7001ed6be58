"""Plain-text tables. They read the same in a terminal, a pipe and a prompt."""

from collections.abc import Sequence

from autokg.base.text import one_line


def table(header: Sequence[str] | None, rows: Sequence[Sequence[object]], widest: int = 70) -> str:
    if not rows:
        return ""
    cells = [[one_line(str(cell), widest) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def fields(rows: Sequence[tuple[str, str]]) -> str:
    """Names and their values. A value's further lines are set under its first."""
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(name.ljust(width) + value.replace("\n", "\n" + " " * width) for name, value in rows)
