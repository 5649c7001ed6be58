"""Lets an inference server call `fit_predict` for each batch, while the toolkit fits its models only once."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pandas as pd

T = TypeVar("T")
_COMPARED_ROWS = 50


class NotRepeatable(Exception):
    """This call of the experiment would have fitted something else than the first did."""


class KeptFits:
    """The first call keeps what it fits, and each later one takes the same back in the same order."""

    def __init__(self) -> None:
        self._fits: list[Any] = []
        self._remaining: Iterator[Any] | None = None

    def __len__(self) -> int:
        return len(self._fits)

    def rewind(self) -> None:
        self._remaining = iter(self._fits)

    def once(self, fit: Callable[[], T]) -> T:
        """What `fit` returned at this point of the first call."""
        if self._remaining is None:
            self._fits.append(fit())
            return self._fits[-1]
        if (kept := next(self._remaining, None)) is None:
            raise NotRepeatable("it fits more models than in its first call")
        return kept

    def require_same(self, train: pd.DataFrame) -> None:
        """Features that the experiment computes from `train` and `test` together change with each batch."""
        sample = train.iloc[:: len(train) // _COMPARED_ROWS + 1]
        if not sample.equals(self.once(sample.copy)):
            raise NotRepeatable("the train rows' features depend on the test rows")
