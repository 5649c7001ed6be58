"""Puts predictions that carry a pandas index back into the order of `test`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autokg.contest.forms.validation import InvalidPredictions
from autokg.runtime.spec import MODULES, SOURCE

_RENUMBERS = re.compile(rb"reset_index|ignore_index|merge\w*\(|DataFrame\((?!.*index=)|\.index\s*=[^=]")


class RowOrder:
    def __init__(self, test: pd.DataFrame, id_column: str, folder: Path, was_scored: bool = False) -> None:
        """Make it before the experiment in `folder` gets `test`, which it may change.

        The first release read all predictions by position. So does a repeat of a scored fold, where there is doubt.
        """
        self._test, self._folder, self._id_column, self._was_scored = test, folder, id_column, was_scored
        self._ids = pd.Index(test[id_column], copy=True)

    def aligned(self, returned: Any) -> Any:
        if not isinstance(returned, pd.Series | pd.DataFrame) or len(returned) != len(self._ids):
            self._require_unmoved(returned)
            return returned
        index = returned.index
        numbers = np.sort(index.to_numpy()) if index.dtype.kind in "iu" and index.name is None else np.zeros(0)
        # A slice of train and test together is numbered from where the train rows end.
        is_numbered = len(numbers) and (np.diff(numbers) == 1).all()
        if not (is_numbered and numbers[0] == 0) and (places := self._places_by_id(index)) is not None:
            return returned.iloc[places]
        if not is_numbered or index.is_monotonic_increasing or index.equals(self._ids):
            self._require_unmoved(returned)
            return returned
        sources = (self._folder / SOURCE, *(self._folder / MODULES).rglob("*.py"))
        # Rows that were numbered anew and then sorted back are in the right order, under a wrong index.
        if any(_RENUMBERS.search(path.read_bytes()) for path in sources):
            if self._was_scored:
                return returned
            raise InvalidPredictions(
                "the predictions' index is in another order than that of `test`, and may have been reset. Return "
                "`.sort_index()` if it is still the index of `test`, or `.to_numpy()` if the rows are in test's order"
            )
        return returned.sort_index()

    def _places_by_id(self, index: pd.Index) -> np.ndarray | None:
        if (
            index.nlevels > 1
            or index.name not in (None, self._id_column)
            or not index.is_unique
            or not self._ids.is_unique
        ):
            return None
        return places if ((places := index.get_indexer(self._ids)) >= 0).all() else None

    def _require_unmoved(self, returned: Any) -> None:
        test = self._test
        ids = pd.Index(test[self._id_column]) if self._id_column in test else test.index
        by_id = self._places_by_id(ids) if ids.name == self._id_column else None
        # Where the ids repeat or are gone, the rows' numbers still show a move.
        if by_id is None and test.index.name is None and test.index.dtype.kind == "i" and not ids.equals(self._ids):
            by_id = np.argsort(test.index) if test.index.sort_values().equals(pd.RangeIndex(len(test))) else None
        if self._was_scored or by_id is None or not (np.diff(by_id) < 0).any():
            return
        # Predictions that were stored in `test` show whether they have been sorted back.
        values = returned.to_numpy() if isinstance(returned, pd.Series) else returned
        if not isinstance(values, np.ndarray) or not any(
            np.array_equal(values, column.to_numpy()[by_id]) for _, column in test.items()
        ):
            raise InvalidPredictions(
                "`test` was reordered in place, so the order of the predictions is in doubt. Sort a copy instead, "
                "and return them in the order of `test`"
            )
