"""What a small model makes of the data: which columns it leans on, and whether it can tell test rows from train's."""

import lightgbm
import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.dataset import Dataset
from autokg.contest.exploring.figures import Sample

_ROWS = 8000
_FEWEST_ROWS = 40
_MOST_COLUMNS = 100
_SHUFFLED = 25
_LEVELS = 60


def gather(data: Dataset, columns: list[Json]) -> Json:
    """`columns` are those of `figures.gather`. Of a wide table, the model sees the most telling and most shifted."""
    if not columns or (sample := Sample(data, _ROWS)).rows < _FEWEST_ROWS:
        return {"importance": {}, "apart": None}
    names = [one["name"] for one in sorted(columns, key=lambda one: -one["signal"] - one["shift"])][:_MOST_COLUMNS]
    cells, levels = zip(*map(sample.values, names), strict=True)
    table, categories = np.column_stack(cells), [at for at, named in enumerate(levels) if named is not None]
    table[:, categories] = np.minimum(table[:, categories], _LEVELS)
    losses = _losses(table[: sample.rows], sample.targets, categories) if sample.targets.size else {}
    return {
        "importance": {names[at]: round(loss, 4) for at, loss in losses.items()},
        "apart": _apart(table, sample.rows, categories) if sample.test_rows >= _FEWEST_ROWS else None,
    }


def _losses(table: ndarray, targets: ndarray, categories: list[int]) -> dict[int, float]:
    """What shuffling each column adds to the squared error on held-out rows, over the target's variance."""
    cut = len(table) * 3 // 4
    models = [_fitted(table[:cut], target[:cut], categories) for target in targets.T]

    def error(rows: ndarray) -> float:
        predicted = np.column_stack([model.predict(rows, num_threads=1) for model in models])
        return float(((predicted - targets[cut:]) ** 2).sum() / max((targets[cut:] ** 2).sum(), 1e-12))

    gains = np.sum([model.feature_importance("gain") for model in models], axis=0)
    intact, losses = error(table[cut:]), {}
    for at in np.argsort(-gains)[:_SHUFFLED]:
        shuffled = table[cut:].copy()
        shuffled[:, at] = np.roll(shuffled[:, at], 1)
        losses[int(at)] = max(0.0, error(shuffled) - intact)
    return losses


def _apart(table: ndarray, train_rows: int, categories: list[int]) -> float:
    """The AUC of a model that guesses which table a row is from."""
    is_test = np.arange(len(table)) >= train_rows
    guesses = np.asarray(_fitted(table[::2], is_test[::2], categories).predict(table[1::2], num_threads=1))
    of_train, of_test = np.sort(guesses[~is_test[1::2]]), guesses[is_test[1::2]]
    beaten = np.searchsorted(of_train, of_test, "left") + np.searchsorted(of_train, of_test, "right")
    return round(float(beaten.mean() / 2 / len(of_train)), 3)


def _fitted(table: ndarray, target: ndarray, categories: list[int]) -> lightgbm.Booster:
    settings = {"num_leaves": 15, "max_bin": 63, "min_data_in_leaf": 10, "num_threads": 1, "verbose": -1, "seed": 0}
    rows = lightgbm.Dataset(table, target.astype(float), categorical_feature=categories)
    return lightgbm.train({**settings, "feature_pre_filter": False}, rows, num_boost_round=60)
