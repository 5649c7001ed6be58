"""Compares two files that a task file has rendered, line by line. Fractions may differ in their last digits."""

import io
import math
import re
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from autokg.contest.items import rendered

_FRACTION = re.compile(rb"(?<![\w.])(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]\d+))(?![\w.])")


def compare(given: Path, expected: Path, name: str, tolerance: float) -> tuple[int, int, float | None]:
    """The number of rows, how many of them differ, and the largest difference between two fractions."""
    ours, theirs = (_lines(path.read_bytes(), name) for path in (given, expected))
    differing, gaps = 0, list[float]()
    for first, second in zip_longest(ours, theirs):
        if first is None or second is None:
            differing += 1
        elif first != second:
            parts, others = _FRACTION.split(first), _FRACTION.split(second)
            pairs = [(float(one), float(other)) for one, other in zip(parts[1::2], others[1::2], strict=False)]
            is_alike = parts[::2] == others[::2]
            gaps += [abs(one - other) for one, other in pairs if is_alike]
            differing += not (is_alike and all(math.isclose(*pair, rel_tol=tolerance, abs_tol=1e-7) for pair in pairs))
    has_header = name.endswith((".csv", ".tsv", ".parquet"))
    return max(len(ours), len(theirs)) - has_header, differing, max(gaps, default=None)


def _lines(content: bytes, name: str) -> list[bytes]:
    if name.endswith(rendered.ARCHIVES):
        members = sorted(rendered.members(content, name).items())
        return [line for member, one in members for line in (member.encode(), *_lines(one, member))]
    if name.endswith(".parquet"):
        content = pd.read_parquet(io.BytesIO(content)).to_csv(index=False).encode()
    return content.splitlines()
