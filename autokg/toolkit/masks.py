"""Semantic segmentation without a neural network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit import pixels
from autokg.toolkit.boosters import Booster
from autokg.toolkit.parts import path_of

_CHUNK = 128
# Bounds the memory of the train images' maps.
_MAX_TRAIN_CELLS = 4_000_000
_FIRST_ROUNDS, _FIRST_RATE = 30, 0.3


def predict_masks(
    train: pd.DataFrame, test: pd.DataFrame, task: Task, side: int = 24, samples: int = 60_000, rounds: int = 60,
    learning_rate: float = 0.2, params: dict[str, Any] | None = None,
) -> list[ndarray]:  # fmt: skip
    """A whole experiment for a task whose prediction is an image's mask of probabilities, as (height, width) or
    (classes, height, width). LightGBM classifies the cells of a grid of about `side` x `side` by multi-scale colour and
    texture, and again with its first predictions as context. It learns from `samples` cells. An image-level model
    then fades the masks that are likely to be empty.
    """
    column = next((name for name, kind in task.columns.items() if kind == "file"), None)
    if column is None:
        raise ValueError("predict_masks needs an input column of image files")
    images = _Images(task, pd.concat([train[column], test[column]]), side)
    train = train.sample(min(len(train), max(2, _MAX_TRAIN_CELLS // side**2)), random_state=task.seed)
    maps = np.concatenate([chunk for _, chunk in images.chunks(train[column])])
    train = train.iloc[np.concatenate([places for places, _ in images.chunks(train[column], load=False)])]
    masks = np.stack([pixels.resized(_by_class(mask), images.grid) for mask in task.perfect(train)])
    settings = {"objective": "cross_entropy", "metric": "None", "num_leaves": 31, "max_bin": 63} | (params or {})
    models = []
    for number in range(masks.shape[1]):
        model = _Segmenter(task, samples, rounds, learning_rate, settings, classes_left=masks.shape[1] - number)
        models.append(model.fit(maps, _numbers(train, task), masks[:, number]))
    predictions: dict[int, ndarray] = {}
    for places, maps in images.chunks(test[column]):
        rows = test.iloc[places]
        x = pixels.features(maps, _numbers(rows, task))
        chances = np.stack([model.predict(x) for model in models], axis=1)
        for place, one, blank in zip(places, chances, task.blank(rows), strict=True):
            predictions[place] = pixels.resized(one, blank.shape[-2:]).reshape(blank.shape).astype("float16")
    return [predictions[place] for place in range(len(test))]


class _Images:
    """Each image's maps. Every fold has the same images, so chunks in the order of their names are computed once."""

    def __init__(self, task: Task, names: pd.Series, side: int) -> None:
        self._task, self._names = task, pd.Index(names.fillna("").unique()).sort_values()
        self.grid, self._pool, self._is_grey = pixels.plan([path_of(task, name) for name in self._names[:30]], side)

    def chunks(self, names: pd.Series, load: bool = True) -> Iterator[tuple[ndarray, Any]]:
        """Some places in `names`, and their maps."""
        chunk, inner = np.divmod(self._names.get_indexer(names.fillna("")), _CHUNK)
        # Folds that start at different chunks share the work rather than wait for each other.
        for number in np.unique(chunk)[:: -1 if self._task.fold % 2 else 1]:
            paths = [path_of(self._task, name) for name in self._names[number * _CHUNK : (number + 1) * _CHUNK]]
            places = np.flatnonzero(chunk == number)
            yield places, self._task.cache(pixels.maps, paths, self.grid, self._pool, self._is_grey)[inner[places]] if load else None


class _Segmenter:
    """One class's models: auto-context with a cross-fitted first stage, and whether an image has the class at all."""

    def __init__(self, task: Task, samples: int, rounds: int, rate: float, settings: dict[str, Any], classes_left: int) -> None:
        self._task, self._samples, self._rounds, self._rate, self._settings = task, samples, rounds, rate, settings
        self._fits_left = 5 * classes_left

    def fit(self, maps: ndarray, numbers: ndarray, masks: ndarray) -> "_Segmenter":
        rng = np.random.RandomState(self._task.seed)
        half = np.arange(len(masks)) % 2
        is_present = masks.max(axis=(1, 2)) > 0
        chunks = np.array_split(np.arange(len(masks)), len(masks) // _CHUNK + 1)
        weights = _sampled(masks, self._samples, rng)
        x = np.concatenate([pixels.features(maps[at], numbers[at])[weights[at] > 0] for at in chunks])
        owner = np.nonzero(weights)[0]
        y, w = masks[weights > 0], weights[weights > 0]
        self._first = [self._fitted(x[rows], y[rows], w[rows], _FIRST_ROUNDS, _FIRST_RATE) for rows in (half[owner] == 0, half[owner] == 1)]
        weights = _sampled(masks, self._samples, rng, is_present)
        cells, wholes = [], []
        for at in chunks:
            x = pixels.features(maps[at], numbers[at])
            first = np.zeros(x.shape[:-1], "float32")
            for side in (0, 1):
                first[half[at] == side] = _predicted(self._first[1 - side], x[half[at] == side])
            cells.append(np.concatenate([x[weights[at] > 0], pixels.context(first, x)[weights[at] > 0]], axis=-1))
            wholes.append(pixels.summary(first, x))
        self._second = self._fitted(np.concatenate(cells), masks[weights > 0], weights[weights > 0], self._rounds, self._rate)
        self._gate = Booster(self._task, 0.05, 150, {"objective": "cross_entropy", "metric": "None", "feature_fraction": 0.25, "max_bin": 31}).fit(np.concatenate(wholes), is_present.astype(float))
        return self

    def predict(self, x: ndarray) -> ndarray:
        first = _predicted(self._first[0], x)
        second = _predicted(self._second, np.concatenate([x, pixels.context(first, x)], axis=-1))
        gate = self._gate.predict(pixels.summary(first, x))
        DEBUG.append((first, second, gate))
        return second * gate[:, None, None]

    def _fitted(self, x: ndarray, y: ndarray, weights: ndarray, rounds: int, rate: float) -> Booster:
        self._task.fits_left, self._fits_left = self._fits_left, self._fits_left - 1
        return Booster(self._task, rate, rounds, self._settings).fit(x, y.astype(float), weights)

DEBUG = []

def _sampled(masks: ndarray, samples: int, rng: np.random.RandomState, images: Any = True) -> ndarray:
    """Each cell's weight, or 0 if it is left out. Cells of a rare class are oversampled, and weigh less."""
    allowed = np.broadcast_to(np.reshape(images, (-1, 1, 1)), masks.shape)
    inside = masks > 0
    rate = np.minimum(1, samples / 2 / np.where(inside, max((inside & allowed).sum(), 1), max((~inside & allowed).sum(), 1)))
    weights = allowed * (rng.rand(*masks.shape) < rate) / rate
    return weights / weights[weights > 0].mean()


def _predicted(model: Booster, x: ndarray) -> ndarray:
    return model.predict(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1]).astype("float32")


def _by_class(mask: ndarray) -> ndarray:
    return np.asarray(mask, "float32").reshape(-1, *np.shape(mask)[-2:])


def _numbers(rows: pd.DataFrame, task: Task) -> ndarray:
    return rows[[name for name, kind in task.columns.items() if kind == "number"]].to_numpy("float32")
