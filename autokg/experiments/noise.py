"""Standard errors, from a score's values with each block of rows left out in turn (a jackknife)."""

import math
from collections.abc import Sequence

LeftOut = Sequence[float | None] | None


def standard_error(left_out: LeftOut) -> float | None:
    values = [value for value in left_out or () if value is not None]
    if len(values) < 2:
        return None
    mean = sum(values) / len(values)
    return math.sqrt((len(values) - 1) / len(values) * sum((value - mean) ** 2 for value in values))


def paired_error(first: LeftOut, second: LeftOut) -> float | None:
    """The error of a difference of two scores on the same rows, which is far smaller than either's own."""
    pairs = zip(first or (), second or (), strict=False)
    return standard_error([a - b for a, b in pairs if a is not None and b is not None])


def verdict(gain: float | None, error: float | None) -> str:
    """`better` or `worse` beyond two standard errors, or else `within noise`."""
    if gain is None or error is None or abs(gain) <= 2 * error:
        return "within noise"
    return "better" if gain > 0 else "worse"
