"""An experiment's time: what it has used, and what its next fold may have."""

import math
import time

from autokg.base.statefile import Json
from autokg.experiments.record import Record

# The worker polls many times a second. A longer gap is a suspend, which every clock of a virtual machine counts.
_LONGEST_GAP = 10
# A fold that takes more than this share of its time has most likely been held back by it.
_RUSHED = 0.7
# Seconds before a deadline, for the scoring.
_MARGIN = 0.6
_FIRST_FOLD_BONUS = 1.25


class TimeBudget:
    def __init__(self, request: Record, limit: float, earlier: Json) -> None:
        """`earlier` is the progress that another worker noted."""
        self.limit = request.time_limit or limit
        self.seconds = earlier.get("seconds", 0.0)
        self.was_rushed = earlier.get("rushed", False)
        self._budget = request.budget or math.inf
        self._deadline = request.deadline or 0
        self._since: float | None = None
        self._overrun = 0.0

    def tick(self, is_working: bool) -> None:
        """The clock runs only while one of the experiment's folds does."""
        now = time.monotonic()
        if self._since is not None:
            self.seconds += min(now - self._since, _LONGEST_GAP)
        self._since = now if is_working else None

    def note_fold(self, given: float, took: float) -> None:
        self.was_rushed |= took > _RUSHED * given
        self._overrun = max(0, took - given)

    def for_a_fold(self, folds_left: int, concurrency: int, ahead: int, is_first: bool) -> float:
        left = min(self.limit, self._budget) - self.seconds
        # The first folds may run early stopping or tuning for the others (`task.once`), and so get more time.
        share = left * min(1, (_FIRST_FOLD_BONUS if is_first else 1) * concurrency / folds_left)
        # A deadline that has passed was that of an earlier run.
        if (until_deadline := self._deadline - time.time()) <= 0:
            return share
        # One fold that ends too late wastes them all.
        return min(share, (until_deadline - _MARGIN) / math.ceil((folds_left + ahead) / concurrency) - self._overrun)
