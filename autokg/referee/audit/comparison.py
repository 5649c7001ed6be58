"""Compares a replay's predictions with the recorded ones, allowing for honest randomness."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from autokg.referee.scorer import Scorer

_STANDARD_ERRORS = 3.5
_MOST_REPLAYS = 8
# Three replays are enough where the recorded fold is ahead of them by this many times their range.
_PLAINLY_AHEAD = 15
# Code that trains against the clock does a little worse on a busier machine. This is a share of the loss.
_SLACK = 0.02
_MANY_ROWS = 30


class Comparison:
    def __init__(self, scorer: Scorer, oof: ndarray, fold: int) -> None:
        self._loss = scorer.loss
        self._oof = oof[scorer.folds.repeat_of(fold)]
        self._rows = np.searchsorted(scorer.folds.validated, scorer.folds.rows(fold)[1])
        self.recorded = self._oof[self._rows]

    def losses(self, values: ndarray) -> ndarray:
        """The surrogate loss of each of the fold's validation rows."""
        oof = self._oof.copy()
        oof[self._rows] = values
        return self._loss.row_losses(oof[None])[self._rows]

    def is_same(self, values: ndarray) -> bool:
        return bool(np.allclose(values, self.recorded, rtol=1e-5, atol=1e-5 * self.recorded.std()))

    def is_worse(self, values: ndarray) -> bool:
        """Whether these are worse than the recorded predictions, by more than the rows' noise explains."""
        return not self.is_same(values) and is_beyond_noise(self.losses(self.recorded), self.losses(values))

    def is_out_of_reach(self, first: ndarray, again: Callable[[], ndarray | None]) -> bool:
        """Whether the recorded fold is better than any replay gets, and by more than replays differ from each other."""
        recorded, found, values = self.losses(self.recorded).mean(), [], first
        while self.is_worse(values):
            found.append(self.losses(values).mean())
            lead, spread = min(found) - recorded, max(found) - min(found)
            if len(found) > 1 and spread < 1e-4 * lead:
                return True
            if len(found) > 1 and lead < _SLACK * recorded:
                break
            if len(found) == _MOST_REPLAYS or (len(found) > 2 and lead > _PLAINLY_AHEAD * spread):
                return bool(lead > spread)
            if (further := again()) is None:
                break
            values = further
        return False


def is_beyond_noise(before: ndarray, after: ndarray) -> bool:
    """Whether these rows' losses have risen."""
    harm = after - before
    if harm.mean() * np.sqrt(len(harm) - 1) > _STANDARD_ERRORS * harm.std():
        return True
    # One wild row widens the standard error as much as it raises the mean.
    return bool(len(harm) >= _MANY_ROWS and (after > 2 * before).mean() > 0.8)
