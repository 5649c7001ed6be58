"""What the boosters share: one fold finds the number of rounds, and all train on whole folds."""

import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from autokg.base import machine
from autokg.contest import metrics
from autokg.runtime.task import Task
from autokg.toolkit.parts import Model, category_places
from autokg.toolkit.registry import BOOSTER_GPU_CELLS

MOST_ROUNDS = 20_000
# The search learns this much faster than the real fit, which then takes that many more rounds, up to the fastest rate.
_HASTE = 2.5
_FASTEST_RATE = 0.2
# The whole fold has more rows than the search had, and slower steps go further before they overfit.
_MORE_ROUNDS = 1.2
# A search that was still gaining when its time ran out would have gone about this much further.
_UNFINISHED = 1.6
_SEARCH_SHARE = 0.4
_FEWEST_ROUNDS = 10
_ROUNDS_WITHOUT_A_CHECK = 100


@dataclass
class Training:
    """One fit. With `checked`, those rows are held out and end it once they have not gained for `patience` rounds."""

    rate: float
    rounds: int
    # It ends when only this many seconds are left.
    keep: float = 0
    checked: ndarray | None = None
    patience: int = 0


class Boosted(Model):
    refuses: tuple[str, ...] = ()

    def __init__(
        self, task: Task, learning_rate: float = 0.05, rounds: int | None = None, params: dict[str, Any] | None = None
    ) -> None:
        self.task = task
        self.learning_rate = learning_rate
        self.rounds = rounds
        self.params = params

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.categories_ = category_places(x)
        data = self._data(x, y, weights)
        given = self.learning_rate, self.rounds or 0, 0.0
        rate, rounds, pace = given if self.rounds else self._once(lambda: self._search(data, y))
        # This fold may have less time than the one that searched.
        while pace and rounds > _FEWEST_ROUNDS and rate < _FASTEST_RATE and not self._has_time(pace * rounds):
            rate, rounds = 1.25 * rate, round(rounds / 1.25)
        self._train(data, y, Training(rate, rounds))

    def _data(self, x: Any, y: ndarray, weights: ndarray | None) -> Any:
        """The rows, in the library's own form."""
        raise NotImplementedError

    def _train(self, data: Any, y: ndarray, training: Training) -> tuple[int, int]:
        """Sets `model_`, and returns its best number of rounds and how many it ran."""
        raise NotImplementedError

    def _search(self, data: Any, y: ndarray) -> tuple[float, int, float]:
        """The rate, the rounds and the seconds a round. Where time is short, the steps get longer."""
        rate = max(self.learning_rate, min(_HASTE * self.learning_rate, _FASTEST_RATE))
        seconds, began = self._seconds_left(), time.monotonic()
        keep = (1 - _SEARCH_SHARE) * seconds
        patience, ran = int(np.clip(2.5 / rate, 15, 60)), 0
        best: list[float] = []
        for checked in self._checks(y):
            found, took = self._train(data, y, Training(rate, MOST_ROUNDS, keep, checked, patience))
            ran += took
            is_cut = not self._has_time(keep)
            if not (is_cut and best):
                best.append(found * (_UNFINISHED if is_cut and took - found < patience / 3 else 1))
            if is_cut:
                break
        if not best:
            return self.learning_rate, _ROUNDS_WITHOUT_A_CHECK, 0.0
        distance = _MORE_ROUNDS * rate * float(np.mean(best))
        pace = (time.monotonic() - began) / ran
        rounds = max(_FEWEST_ROUNDS, min(distance / self.learning_rate, seconds / pace, MOST_ROUNDS))
        return min(distance / rounds, max(rate, _FASTEST_RATE)), round(rounds), pace

    def _is_late(self, done: int, training: Training) -> bool:
        return done > 5 and not self._has_time(training.keep)

    def _least_gain(self, y: ndarray) -> float:
        """On data that can be learnt perfectly the loss never stops falling, so a gain must be worth having."""
        return 3e-5 * (1.0 if self.classifies_ else float(y.std()))

    def _loss(self) -> str:
        if self.classifies_:
            return "binary" if len(self.classes_) == 2 else "classes"
        return "absolute" if metrics.traits(self.task.metric).absolute else "squared"

    def _shaped(self, predicted: Any) -> ndarray:
        predicted = np.asarray(predicted, float)
        return np.column_stack([1 - predicted, predicted]) if self.classifies_ and predicted.ndim == 1 else predicted

    def _train_anywhere(self, cells: int, train: Any) -> Any:
        """`train(on_gpu)`, on a GPU if one is there, is worth it and works."""
        if cells >= BOOSTER_GPU_CELLS and has_gpu():
            try:
                return train(True)
            except Exception as error:
                print(f"The GPU failed, so {type(self).__name__} uses the CPU: {error}", file=sys.stderr)
        return train(False)


def has_gpu() -> bool:
    """Whether this process may use an NVIDIA GPU."""
    return bool(machine.gpus())
