"""Ways to get more out of any model or pipeline. Each wraps one, and is a model itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse, special
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from autokg.runtime.task import Task
from autokg.toolkit import search
from autokg.toolkit.parts import ONLY_TRAINS, Model, loss_of, outsiders, rows_of

# Far from the seeds of the other folds.
_SEED_STEP = 1000


class _Wrapper(Model):
    # That is for the model within to say.
    refuses = ()


class Seeds(_Wrapper):
    """The mean of up to `count` fits with different seeds, as many as the fold's time allows."""

    def __init__(self, task: Task, model: Any, count: int = 3) -> None:
        self.task = task
        self.model = model
        self.count = count

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.models_: list[Any] = []
        seed, before = self.task.seed, self._seconds_left()
        try:
            while len(self.models_) < self.count:
                self.task.seed = seed + _SEED_STEP * len(self.models_)
                seeded = {name: self.task.seed for name in self.model.get_params() if name.endswith("random_state")}
                self.models_.append(_fitted(clone(self.model).set_params(**seeded), x, y, weights))
                if not self._has_time((before - self._seconds_left()) / len(self.models_)):
                    break
        finally:
            self.task.seed = seed

    def _predict(self, x: Any) -> ndarray:
        return np.mean([_predicted(model, x, self.classifies_) for model in self.models_], axis=0)


class Balanced(_Wrapper):
    """Class weights: each class counts the same in the loss, or nearer to that the closer `power` is to 1. The
    probabilities then overstate rare classes, which suits balanced metrics and not log loss.
    """

    def __init__(self, task: Task, model: Any, power: float = 1.0) -> None:
        self.task = task
        self.model = model
        self.power = power

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if not self.classifies_:
            raise ValueError("Balanced weighs classes, and this target is a number")
        rarity = np.bincount(y)[y] ** -float(self.power) * (1 if weights is None else weights)
        self.model_ = _fitted(clone(self.model), x, y, rarity / rarity.mean())


class Calibrated(_Wrapper):
    """Sharpens or softens a model's probabilities, by as much as held-out rows of one fold ask for."""

    def __init__(self, task: Task, model: Any) -> None:
        self.task = task
        self.model = model

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if not self.classifies_:
            raise ValueError("Calibrated corrects probabilities, and this target is a number")
        self.sharpness_ = self._once(lambda: self._sharpness(x, y, weights))
        self.model_ = _fitted(clone(self.model), x, y, weights)

    def _sharpness(self, x: Any, y: ndarray, weights: ndarray | None) -> float:
        checks = self._checks(y, most=2)
        with _sharing(self.task, len(checks) + 1):
            found = [(_checked(self.task, self.model, x, y, weights, rows), y[rows]) for rows in checks]
        tried = [1.0, *np.geomspace(0.1, 5, 41)]
        return min(tried, key=lambda by: sum(loss_of(_sharpened(one, by), truth, "") for one, truth in found))

    def _predict(self, x: Any) -> ndarray:
        return _sharpened(self.model_.predict_proba(x), self.sharpness_)


class PseudoLabels(_Wrapper):
    """Fits again with the `share` of the rows to be predicted that the first fit is surest of, in each class. Their
    labels come from this fold's own model, so no validation label can reach them.
    """

    def __init__(self, task: Task, model: Any, share: float = 0.5) -> None:
        self.task = task
        self.model = model
        self.share = share

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.known_ = x, y, weights
        with _sharing(self.task, 3):
            self.model_ = _fitted(clone(self.model), x, y, weights)

    def _predict(self, x: Any) -> ndarray:
        known, y, weights = self.known_
        first = super()._predict(x)
        labels = first.argmax(axis=1) if self.classifies_ else first
        # A value has no confidence, so a regression takes its rows at random.
        dice = np.random.RandomState(self.task.seed)
        sureness = pd.Series(first.max(axis=1) if self.classifies_ else dice.rand(len(first)))
        ranks = (sureness.groupby(labels) if self.classifies_ else sureness).rank(method="first", pct=True)
        rows = np.flatnonzero(ranks > 1 - self.share)
        stack = pd.concat if isinstance(x, pd.DataFrame) else sparse.vstack if sparse.issparse(x) else np.vstack
        weights = None if weights is None else np.append(weights, np.ones(len(rows)))
        with _grouped(self.task, len(y), lambda groups: np.append(groups, np.full(len(rows), ONLY_TRAINS))):
            again = _fitted(clone(self.model), stack([known, rows_of(x, rows)]), np.append(y, labels[rows]), weights)
        return _predicted(again, x, self.classifies_)


class Tuned(_Wrapper):
    """Bayesian tuning with Optuna, by one fold for all, in up to `trials` fits and half of its time. `space` maps
    each setting to a list of choices or a (low, high) range, as in `{"params.num_leaves": (4, 64)}`.
    """

    def __init__(self, task: Task, model: Any, space: search.Space, trials: int = 30) -> None:
        self.task = task
        self.model = model
        self.space = space
        self.trials = trials

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.settings_ = search.restored(self.space, self._once(lambda: self._search(x, y, weights)))
        self.model_ = _fitted(self._with(self.settings_), x, y, weights)

    def _search(self, x: Any, y: ndarray, weights: ndarray | None) -> search.Settings:
        keep, checks = self._seconds_left() / 2, self._checks(y, most=2)

        def loss(settings: search.Settings) -> float:
            with _sharing(self.task, 4 * len(checks)):
                found = [(_checked(self.task, self._with(settings), x, y, weights, rows), y[rows]) for rows in checks]
            return sum(loss_of(predicted, truth, self.task.metric) for predicted, truth in found)

        # The model as it came is the one to beat.
        trials: list[search.Trial] = [({}, loss({}))]
        while checks and len(trials) < self.trials and self._has_time(keep):
            settings = search.suggest(self.space, trials[1:], self.task.seed + len(trials))
            trials.append((settings, loss(settings)))
        return min(trials, key=lambda trial: trial[1])[0]

    def _with(self, settings: search.Settings) -> Any:
        model = clone(self.model)
        last = model[-1] if isinstance(model, Pipeline) else model
        model.set_params(**{name: value for name, value in settings.items() if "__" in name})
        own = {name: value for name, value in settings.items() if "__" not in name}
        last.set_params(**search.applied(last.get_params(deep=False), own))
        return model


def _fitted(model: Any, x: Any, y: ndarray, weights: ndarray | None) -> Any:
    name = f"{model.steps[-1][0]}__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
    return model.fit(x, y, **({} if weights is None else {name: weights}))


def _predicted(model: Any, x: Any, classifies: bool) -> ndarray:
    return model.predict_proba(x) if classifies else model.predict(x)


def _checked(task: Task, model: Any, x: Any, y: ndarray, weights: ndarray | None, rows: ndarray) -> ndarray:
    """Predictions for `rows`, from a fit on the others."""
    with _grouped(task, len(y), lambda groups: groups[~rows]):
        fitted = _fitted(clone(model), rows_of(x, ~rows), y[~rows], rows_of(weights, ~rows))
    return _predicted(fitted, rows_of(x, rows), y.dtype.kind != "f")


def _sharpened(probabilities: ndarray, by: float) -> ndarray:
    return special.softmax(by * np.log(probabilities + 1e-4), axis=1)


@contextmanager
def _grouped(task: Task, rows: int, change: Callable[[ndarray], ndarray]) -> Iterator[None]:
    """A model fitted within, to fewer rows or more, still knows which of them were added."""
    before = task.groups
    if (added := outsiders(task, rows)).any():
        task.groups = change(before if before is not None and len(before) == rows else np.where(added, ONLY_TRAINS, 0))
    try:
        yield
    finally:
        task.groups = before


@contextmanager
def _sharing(task: Task, fits: int) -> Iterator[None]:
    """A model fitted within takes no more than its share of the time."""
    before = task.fits_left
    task.fits_left *= max(1, fits)
    try:
        yield
    finally:
        task.fits_left = before
