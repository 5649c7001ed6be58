"""What all boosters share: early stopping on one fold sets the number of rounds for all, within the time limit."""

import sys
import time
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base import machine
from autokg.contest import metrics
from autokg.toolkit.parts import Model, categories_of
from autokg.toolkit.registry import BOOSTER_GPU_CELLS

_MOST_ROUNDS = 20_000
# The early-stopping run multiplies the learning rate by this, and the final fit takes that many more rounds.
_SEARCH_SPEEDUP = 2.5
_FASTEST_RATE = 0.2
# The final fit has more rows and a lower learning rate, so it overfits later.
_MORE_ROUNDS = 1.2
# A run that was still improving when its time ran out would have gone about this much further.
_UNFINISHED = 1.6
_SEARCH_SHARE = 0.4
_FEWEST_ROUNDS = 10
_ROUNDS_WITHOUT_HOLDOUT = 100


@dataclass
class Training:
    """One boosting run. With a `holdout` mask, it stops early after `patience` rounds without improvement."""

    rate: float
    rounds: int
    # Training stops when only this many seconds are left.
    keep: float = 0
    holdout: ndarray | None = None
    patience: int = 0
    ran: int = 0


class Boosted(Model):
    refuses: ClassVar[tuple[str, ...]] = ()
    learning_rate: float = 0.05
    rounds: int | None = None
    params: dict[str, Any] | None = None

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.categories_ = list(map(x.columns.get_loc, categories_of(x))) if isinstance(x, pd.DataFrame) else []
        data = self._data(x, y, weights)
        given = self.learning_rate, self.rounds or 0, 0.0
        rate, rounds, pace = given if self.rounds else self._once(lambda: self._search(data, y))
        # This fold may have less time than the one that searched.
        while pace and rounds > _FEWEST_ROUNDS and rate < _FASTEST_RATE and not self._has_time(pace * rounds):
            rate, rounds = 1.25 * rate, round(rounds / 1.25)
        self._train(data, y, Training(rate, rounds))

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        """The rows as the library's own dataset type."""
        raise NotImplementedError

    def _train(self, data: Any, y: ndarray, training: Training) -> int:
        """Sets `model_` and `training.ran`, and returns the best number of rounds."""
        raise NotImplementedError

    def _search(self, data: Any, y: ndarray) -> tuple[float, int, float]:
        """The learning rate, rounds and seconds per round, by early stopping. Short of time, the rate rises."""
        rate = max(self.learning_rate, min(_SEARCH_SPEEDUP * self.learning_rate, _FASTEST_RATE))
        seconds, began = self._seconds_left(), time.monotonic()
        keep = (1 - _SEARCH_SHARE) * seconds
        patience, ran = int(np.clip(2.5 / rate, 15, 60)), 0
        best: list[float] = []
        for holdout in self._holdouts(y):
            training = Training(rate, _MOST_ROUNDS, keep, holdout, patience)
            found = self._train(data, y, training)
            ran += training.ran
            is_cut = not self._has_time(keep)
            if not (is_cut and best):
                best.append(found * (_UNFINISHED if is_cut and training.ran - found < patience / 3 else 1))
            if is_cut:
                break
        if not best:
            return self.learning_rate, _ROUNDS_WITHOUT_HOLDOUT, 0.0
        distance = _MORE_ROUNDS * rate * float(np.mean(best))
        pace = (time.monotonic() - began) / ran
        rounds = max(_FEWEST_ROUNDS, min(distance / self.learning_rate, seconds / pace, _MOST_ROUNDS))
        return min(distance / rounds, max(rate, _FASTEST_RATE)), round(rounds), pace

    def _is_late(self, training: Training) -> bool:
        """Counts a finished round, and says whether time is up."""
        training.ran += 1
        return training.ran > 5 and not self._has_time(training.keep)

    def _min_delta(self, y: ndarray) -> float:
        """Early stopping's min_delta. On separable data the loss would never stop falling."""
        return 3e-5 * (1.0 if self.classifies_ else float(y.std()))

    def _objective(self, squared: str, absolute: str, binary: str, multiclass: str) -> str:
        if self.classifies_:
            return binary if len(self.classes_) == 2 else multiclass
        return absolute if metrics.traits(self.task.metric).absolute else squared

    def _shaped(self, predicted: Any) -> ndarray:
        predicted = np.asarray(predicted, float)
        return np.column_stack([1 - predicted, predicted]) if self.classifies_ and predicted.ndim == 1 else predicted

    def _on_gpu_or_cpu(self, cells: int, train: Any) -> Any:
        """`train(on_gpu)`, on a GPU if one is there, is worth it and works."""
        if cells >= BOOSTER_GPU_CELLS and machine.gpus():
            try:
                return train(True)
            except Exception as error:
                print(f"The GPU failed, so {type(self).__name__} uses the CPU: {error}", file=sys.stderr)
        return train(False)
