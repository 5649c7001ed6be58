"""How much each row counts in a weighted metric."""

import numpy as np
import pandas as pd

from autokg.contest.competition import Weighting
from autokg.contest.reading import columns
from autokg.contest.reading.tables import as_text, folded


def of(weighting: Weighting, cells: pd.Series) -> np.ndarray:
    """From the weighting's column, typed or as it was read. A cell that holds no number gives NaN."""
    if not weighting.values:
        numbers = columns.as_numbers(cells)
        return np.full(len(cells), np.nan) if numbers is None else numbers.to_numpy(float)
    codes, distinct = pd.factorize(as_text(cells))
    known = {key(value): float(weight) for value, weight in weighting.values.items()}
    return np.array([known.get(key(value), 1.0) for value in distinct])[codes]


def key(value: str) -> str:
    """Typing a column respells TRUE as True, and may respell 1 as 1.0."""
    return folded(value.strip()).removesuffix(".0")
