"""Compares a replay's predictions with the recorded ones, allowing for run-to-run variance."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from autokg.referee.scorer import Scorer

_STANDARD_ERRORS = 3.5
_MAX_REPLAYS = 8
# Three replays are enough if the recorded loss leads theirs by this many times their range.
_DECISIVE_LEAD = 15
# A relative tolerance on the loss: time-limited training does a little worse on a busier machine.
_TOLERANCE = 0.02
_MANY_ROWS = 30


class Comparison:
    def __init__(self, scorer: Scorer, oof: ndarray, fold: int) -> None:
        self._scorer = scorer
        self._oof = oof[scorer.folds.repeat_of(fold)]
        self._rows = np.searchsorted(scorer.folds.validated, scorer.folds.rows(fold)[1])
        self.recorded = self._oof[self._rows]

    def losses(self, values: ndarray) -> ndarray:
        """The surrogate loss of each of the fold's validation rows."""
        oof = self._oof.copy()
        oof[self._rows] = values
        return self._scorer.losses(oof, self._rows)

    def is_same(self, values: ndarray) -> bool:
        return self._scorer.form.is_close(values, self.recorded)

    def is_irreproducible(self, values: ndarray | None, replay: Callable[[], ndarray | None]) -> bool:
        """Whether the recorded loss beats every replay's, by more than the replays' own spread."""
        before = self.losses(self.recorded)
        recorded, losses = before.mean(), []
        while values is not None and not self.is_same(values) and is_significant_rise(before, self.losses(values)):
            losses.append(self.losses(values).mean())
            lead, spread = min(losses) - recorded, max(losses) - min(losses)
            if len(losses) > 1 and spread < 1e-4 * lead:
                return True
            if len(losses) > 1 and lead < _TOLERANCE * recorded:
                break
            if len(losses) == _MAX_REPLAYS or (len(losses) > 2 and lead > _DECISIVE_LEAD * spread):
                return bool(lead > spread)
            values = replay()
        return False


def is_significant_rise(before: ndarray, after: ndarray) -> bool:
    """A one-sided paired test of whether the row losses have risen."""
    increase = after - before
    if increase.mean() * np.sqrt(len(increase) - 1) > _STANDARD_ERRORS * increase.std():
        return True
    # One outlier widens the standard error as much as it raises the mean.
    return bool(len(increase) >= _MANY_ROWS and (after > 2 * before).mean() > 0.8)
