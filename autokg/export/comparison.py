"""Compares an export's file with the one that was scored. Fractions may differ in their last digits."""

import io
import math
import re
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from autokg.contest.items import rendered
from autokg.contest.reading.tables import as_text

_FRACTION = re.compile(rb"(?<![\w.])(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]\d+))(?![\w.])")


def compare(given: Path, expected: Path, name: str, tolerance: float) -> tuple[int, int, float | None]:
    """Line by line. The number of rows, how many of them differ, and the largest difference between two fractions."""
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


def compare_served(given: Path, expected: Path, name: str, tolerance: float) -> tuple[int, int, float | None]:
    """The same for a gateway's table, which has its own order of rows and may have its own column names."""
    ours = pd.read_parquet(given)
    is_parquet = name.endswith(".parquet")
    theirs = pd.read_parquet(expected) if is_parquet else pd.read_csv(expected, dtype=str, na_filter=False)
    if len(ours) != len(theirs):
        return (rows := max(len(ours), len(theirs))), rows, None
    ids, key = as_text(theirs.iloc[:, 0]), theirs.columns[0]
    if key in ours and ids.is_unique and (places := pd.Index(ids).get_indexer(as_text(ours[key]))).min() >= 0:
        theirs = theirs.iloc[places]
    names = list(theirs.columns[1:] if theirs.shape[1] > 1 else theirs.columns)
    if not set(names) <= set(ours.columns):
        ours = ours.iloc[:, -len(names) :].set_axis(names, axis=1)
    first, second = (table[names].apply(pd.to_numeric, errors="coerce").to_numpy(float) for table in (ours, theirs))
    is_same = ours[names].apply(as_text).to_numpy() == theirs[names].apply(as_text).to_numpy()
    is_same |= np.isclose(first, second, tolerance, tolerance * min(1.0, np.abs(np.nan_to_num(second)).mean()))
    gaps = np.abs(first - second)[~np.isnan(first - second)]
    return len(ours), int((~is_same).any(axis=1).sum()), float(gaps.max()) if gaps.size else None


def _lines(content: bytes, name: str) -> list[bytes]:
    if name.endswith(rendered.ARCHIVES):
        members = sorted(rendered.members(content, name).items())
        return [line for member, one in members for line in (member.encode(), *_lines(one, member))]
    if name.endswith(".parquet"):
        content = pd.read_parquet(io.BytesIO(content)).to_csv(index=False).encode()
    return content.splitlines()
