"""Meta-estimators. Each wraps any model or pipeline."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse, special
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from autokg.runtime.task import Task
from autokg.toolkit import search
from autokg.toolkit.parts import TRAIN_ONLY, Model, as_matrix, fitted, loss_of, rows_of, train_only_rows

# Far from the seeds of the other folds.
_SEED_STEP = 1000
_ADVERSARIAL_ROWS, _MOST_LOGIT = 20_000, 3


class _Wrapper(Model):
    model: Any
    # The wrapped model decides.
    refuses = ()


class Seeds(_Wrapper):
    """Seed averaging: the mean of up to `count` fits with different seeds, as time allows."""

    count: int = 3

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.models_: list[Any] = []
        before = self._seconds_left()
        for seed in range(self.task.seed, self.task.seed + _SEED_STEP * self.count, _SEED_STEP):
            seeded = {name: seed for name in self.model.get_params() if name.endswith("random_state")}
            with _overridden(self.task, "seed", seed):
                self.models_.append(fitted(clone(self.model).set_params(**seeded), x, y, weights))
            if not self._has_time((before - self._seconds_left()) / len(self.models_)):
                break

    def _predict(self, x: Any) -> ndarray:
        return np.mean([_predicted(model, x, self.classifies_) for model in self.models_], axis=0)


class Balanced(_Wrapper):
    """Class weights, as class frequency to the power `-power`. The probabilities then overstate rare classes, which
    suits balanced metrics but not log loss.
    """

    power: float = 1.0

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if not self.classifies_:
            raise ValueError("Balanced weighs classes, and this target is a number")
        rarity = np.bincount(y)[y] ** -float(self.power) * (1 if weights is None else weights)
        self.model_ = fitted(clone(self.model), x, y, rarity / rarity.mean())


class Calibrated(_Wrapper):
    """Calibrates a classifier by temperature scaling, fitted on a holdout of one fold."""

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        if not self.classifies_:
            raise ValueError("Calibrated corrects probabilities, and this target is a number")
        self.sharpness_ = self._once(lambda: self._inverse_temperature(x, y, weights))
        self.model_ = fitted(clone(self.model), x, y, weights)

    def _inverse_temperature(self, x: Any, y: ndarray, weights: ndarray | None) -> float:
        holdouts = self._holdouts(y, most=2)
        with _time_shared(self.task, len(holdouts) + 1):
            found = [(_holdout_predictions(self.task, self.model, x, y, weights, rows), y[rows]) for rows in holdouts]
        tried = [1.0, *np.geomspace(0.1, 5, 41)]
        return min(tried, key=lambda by: sum(loss_of(_temperature_scaled(one, by), truth, "") for one, truth in found))

    def _predict(self, x: Any) -> ndarray:
        return _temperature_scaled(self.model_.predict_proba(x), self.sharpness_)


class PseudoLabels(_Wrapper):
    """Pseudo-labelling: refits with the most confident `share` of the test rows in each class. The labels come from
    this fold's own model, so no validation label leaks.
    """

    share: float = 0.5

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.known_ = x, y, weights
        with _time_shared(self.task, 3):
            self.model_ = fitted(clone(self.model), x, y, weights)

    def _predict(self, x: Any) -> ndarray:
        x_train, y, weights = self.known_
        first = super()._predict(x)
        labels = first.argmax(axis=1) if self.classifies_ else first
        # A regressor gives no confidence, so its rows are drawn at random.
        rng = np.random.RandomState(self.task.seed)
        confidence = pd.Series(first.max(axis=1) if self.classifies_ else rng.rand(len(first)))
        ranks = (confidence.groupby(labels) if self.classifies_ else confidence).rank(method="first", pct=True)
        rows = np.flatnonzero(ranks > 1 - self.share)
        stack = pd.concat if isinstance(x, pd.DataFrame) else sparse.vstack if sparse.issparse(x) else np.vstack
        weights = None if weights is None else np.append(weights, np.ones(len(rows)))
        with _grouped(self.task, len(y), lambda groups: np.append(groups, np.full(len(rows), TRAIN_ONLY))):
            again = fitted(clone(self.model), stack([x_train, rows_of(x, rows)]), np.append(y, labels[rows]), weights)
        return _predicted(again, x, self.classifies_)


class ShiftWeighted(_Wrapper):
    """Importance weighting against covariate shift: adversarial validation weights each train row by its odds of being
    among those to predict, to the `power`. Validation rows and real test rows each get a fit of their own.
    """

    power: float = 0.5

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.known_ = x, y, np.ones(len(y)) if weights is None else weights

    def _predict(self, x: Any) -> ndarray:
        x_train, y, weights = self.known_
        is_real = self.task.real_test if len(self.task.real_test) == x.shape[0] else np.ones(x.shape[0], bool)
        sides = [rows for rows in (np.flatnonzero(~is_real), np.flatnonzero(is_real)) if len(rows)]
        predictions = []
        for done, rows in enumerate(sides):
            odds = self._odds(x_train, rows_of(x, rows)) ** self.power
            with _time_shared(self.task, len(sides) - done):
                model = fitted(clone(self.model), x_train, y, weights * odds / odds.mean())
            predictions.append(_predicted(model, rows_of(x, rows), self.classifies_))
        return np.concatenate(predictions)[np.argsort(np.concatenate(sides))]

    def _odds(self, x_train: Any, x_new: Any) -> ndarray:
        """Relative to an even chance, and out of fold, so that no row is told apart by its own noise."""
        import lightgbm

        train, new = as_matrix(x_train), as_matrix(rows_of(x_new, np.arange(x_new.shape[0])[:_ADVERSARIAL_ROWS]))
        settings = {
            "objective": "binary", "num_leaves": 8, "min_data_in_leaf": 40, "lambda_l2": 10, "is_unbalance": True,
            "boost_from_average": False, "num_threads": self.task.threads, "deterministic": True,
            "force_col_wise": True, "verbosity": -1,
        }  # fmt: skip
        stack = sparse.vstack if sparse.issparse(train) else np.vstack
        order = np.random.RandomState(self.task.seed).permutation(train.shape[0])
        logits = np.zeros(len(order))
        for seen, held in permutations((order[::2], order[1::2])):
            rows = stack([train[seen[:_ADVERSARIAL_ROWS]], new])
            data = lightgbm.Dataset(rows, np.arange(rows.shape[0]) >= rows.shape[0] - new.shape[0])
            logits[held] = lightgbm.train(settings, data, 40).predict(train[held], raw_score=True)
        return np.exp((logits - np.median(logits)).clip(-_MOST_LOGIT, _MOST_LOGIT))


class Tuned(_Wrapper):
    """Hyperparameter search with Optuna, on one fold for all, in up to `trials` fits and half of its time. `space` maps
    each name to a list of choices or a (low, high) range, as in `{"params.num_leaves": (4, 64)}`.
    """

    space: search.Space
    trials: int = 30

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.settings_ = search.restored(self.space, self._once(lambda: self._search(x, y, weights)))
        self.model_ = fitted(self._with(self.settings_), x, y, weights)

    def _search(self, x: Any, y: ndarray, weights: ndarray | None) -> search.Settings:
        keep, holdouts = self._seconds_left() / 2, self._holdouts(y, most=2)

        def loss(settings: search.Settings) -> float:
            with _time_shared(self.task, 4 * len(holdouts)):
                found = [
                    (_holdout_predictions(self.task, self._with(settings), x, y, weights, rows), y[rows])
                    for rows in holdouts
                ]
            return sum(loss_of(predicted, truth, self.task.metric) for predicted, truth in found)

        # The first trial is the untuned model.
        trials: list[search.Trial] = [({}, loss({}))]
        while holdouts and len(trials) < self.trials and self._has_time(keep):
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


def _predicted(model: Any, x: Any, classifies: bool) -> ndarray:
    return model.predict_proba(x) if classifies else model.predict(x)


def _holdout_predictions(task: Task, model: Any, x: Any, y: ndarray, weights: ndarray | None, rows: ndarray) -> ndarray:
    """Predictions for the holdout `rows`, from a fit on the others."""
    with _grouped(task, len(y), lambda groups: groups[~rows]):
        inner = fitted(clone(model), rows_of(x, ~rows), y[~rows], rows_of(weights, ~rows))
    return _predicted(inner, rows_of(x, rows), y.dtype.kind != "f")


def _temperature_scaled(probabilities: ndarray, by: float) -> ndarray:
    return special.softmax(by * np.log(probabilities + 1e-4), axis=1)


def _grouped(task: Task, rows: int, change: Callable[[ndarray], ndarray]) -> AbstractContextManager[None]:
    """Keeps the mask of added rows aligned while an inner model is fitted on fewer or more rows."""
    groups = task.groups
    if (added := train_only_rows(task, rows)).any():
        groups = change(groups if groups is not None and len(groups) == rows else np.where(added, TRAIN_ONLY, 0))
    return _overridden(task, "groups", groups)


def _time_shared(task: Task, fits: int) -> AbstractContextManager[None]:
    """Limits each inner model to its share of the time."""
    return _overridden(task, "fits_left", task.fits_left * max(1, fits))


@contextmanager
def _overridden(task: Task, name: str, value: Any) -> Iterator[None]:
    before = getattr(task, name)
    setattr(task, name, value)
    try:
        yield
    finally:
        setattr(task, name, before)
