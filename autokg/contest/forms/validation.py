"""Checks that the forms share: of what an experiment returns, and of a submission's cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import counted, listing
from autokg.contest.reading.tables import as_text


class InvalidPredictions(Exception):
    pass


def as_matrix(returned: Any, rows: int, outputs: list[Any]) -> ndarray:
    if returned is None:
        raise InvalidPredictions("fit_predict returned nothing. End it with `return predictions`")
    # Columns named after the classes or targets are matched by name. Pandas' default 0, 1, 2 are only positions.
    if isinstance(returned, pd.DataFrame) and set(returned.columns) == set(outputs):
        returned = returned if isinstance(returned.columns, pd.RangeIndex) else returned.reindex(columns=outputs)
    try:
        values = np.asarray(returned, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidPredictions(f"predictions must be numbers, and probabilities for classes ({error})") from None
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise InvalidPredictions(f"predictions have the shape {values.shape}, and `test` has {rows} rows")
    values = values.reshape(rows, -1)
    # Predictions may be stored in single precision, where anything larger is infinite.
    unusable = ~(np.abs(values) < 1e30).all(axis=1)
    if unusable.any():
        raise InvalidPredictions(
            f"predictions are not finite (NaN or infinite) in {int(unusable.sum())} of {rows} rows, "
            f"first in row {int(unusable.argmax())}"
        )
    return values


def with_columns(values: ndarray, names: list[Any], source: str) -> ndarray:
    if values.shape[1] != len(names):
        raise InvalidPredictions(
            f"predictions have {values.shape[1]} columns, and need one for each of {source} ({listing(names)})"
        )
    return values


@dataclass
class Cells:
    """A submission's answer columns as text, and the problems found so far."""

    table: pd.DataFrame
    problems: list[str]

    def require(self, is_valid: ndarray, fault: str) -> None:
        bad = np.argwhere(~is_valid.reshape(self.table.shape))
        if len(bad):
            row, column = bad[0]
            first = f"line {row + 2}, {self.table.columns[column]}: {self.table.iat[row, column]!r}"
            self.problems.append(f"{counted(len(bad), 'cell')} {fault} ({first})")

    def numbers(self) -> ndarray:
        parsed = [pd.to_numeric(as_text(self.table[name]), errors="coerce") for name in self.table]
        values = np.column_stack(parsed).astype(float)
        self.require(np.isfinite(values), "empty or not a finite number")
        return values
