"""Semantic segmentation without a neural network."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit import pixels
from autokg.toolkit.parts import path_of
from autokg.toolkit.soft_labels import SoftBooster

_CHUNK = 128
# Bounds the memory of the train images' maps.
_MAX_TRAIN_CELLS = 4_000_000
_FIRST_ROUNDS, _FIRST_RATE = 30, 0.3
_FITS_A_CLASS = 4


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
    if column is None or np.ndim(task.blank(test.head(1))[0]) not in (2, 3):
        raise ValueError("predict_masks needs a column of image files, and a task file whose `blank` gives a mask")
    images = _Images(task, pd.concat([train[column], test[column]]), side)
    numbers = _numbers(pd.concat([train[list(test.columns)], test], ignore_index=True), task)
    sampled = np.random.RandomState(task.seed).permutation(len(train))[: max(2, _MAX_TRAIN_CELLS // side**2)]
    rows, maps, masks = [], [], []
    for places, chunk in images.chunks(train[column].iloc[sampled]):
        rows.append(sampled[places])
        maps.append(chunk)
        masks += [pixels.resized(_by_class(mask), images.grid) for mask in task.perfect(train.iloc[rows[-1]])]
    known = np.concatenate(maps), numbers[np.concatenate(rows)]
    models = []
    for done, truth in enumerate(by_class := np.stack(masks, axis=1)):
        # As much time again is kept for predicting.
        task.fits_left = _FITS_A_CLASS * (2 * len(by_class) - done)
        booster = SoftBooster(task, learning_rate, rounds, params)
        models.append(_Segmenter(booster, samples).fit(*known, truth) if truth.any() else None)
    predictions: dict[int, ndarray] = {}
    for places, chunk in images.chunks(test[column]):
        x = pixels.features(chunk, numbers[len(train) + places])
        chances = np.stack([model.predict(x) if model else np.zeros(x.shape[:-1]) for model in models], axis=1)
        for place, one, blank in zip(places, chances.astype("float32"), task.blank(test.iloc[places]), strict=True):
            predictions[place] = pixels.resized(one, blank.shape[-2:]).reshape(blank.shape).astype("float16")
    return [predictions[place] for place in range(len(test))]


class _Images:
    """Each image's maps. Every fold has the same images, so chunks in the order of their names are computed once."""

    def __init__(self, task: Task, names: pd.Series, side: int) -> None:
        self._task, self._names = task, pd.Index(names.fillna("").unique()).sort_values()
        self._plan = pixels.plan([path_of(task, name) for name in self._names[:30]], side)
        self.grid = self._plan[0]

    def chunks(self, names: pd.Series) -> Iterator[tuple[ndarray, ndarray]]:
        """Some places in `names`, and their maps."""
        chunk, inner = np.divmod(self._names.get_indexer(names.fillna("")), _CHUNK)
        # Folds that start at opposite ends share the work, rather than wait for each other.
        for number in np.unique(chunk)[:: -1 if self._task.fold % 2 else 1]:
            paths = [path_of(self._task, name) for name in self._names[number * _CHUNK : (number + 1) * _CHUNK]]
            places = np.flatnonzero(chunk == number)
            yield places, self._task.cache(pixels.maps, paths, *self._plan)[inner[places]]


class _Segmenter:
    """One class: P(the image has it) times P(a cell has it | the image does), both on a cross-fitted first stage."""

    def __init__(self, booster: SoftBooster, samples: int) -> None:
        self._second, self._samples, self._task = booster, samples, booster.task
        self._first = [SoftBooster(self._task, _FIRST_RATE, _FIRST_ROUNDS, booster.params) for _ in range(2)]
        self._gate: SoftBooster | None = None

    def fit(self, maps: ndarray, numbers: ndarray, masks: ndarray) -> Self:
        rng, is_present = np.random.RandomState(self._task.seed), masks.max(axis=(1, 2)) > 0
        # Each half gets its share of the images that have the class.
        half = np.argsort(np.argsort(is_present, kind="stable")) % 2
        chunks = np.array_split(np.arange(len(masks)), len(masks) // _CHUNK + 1)
        weights = _sampled(masks, np.ones(len(masks), bool), self._samples, rng)
        x = np.concatenate([pixels.features(maps[at], numbers[at])[weights[at] > 0] for at in chunks])
        for side, model in enumerate(self._first):
            own = half[np.nonzero(weights)[0]] == side
            self._fit(model, x[own], masks[weights > 0][own], weights[weights > 0][own])
        weights, cells, wholes = _sampled(masks, is_present, self._samples, rng), [], []
        for at in chunks:
            x, first = pixels.features(maps[at], numbers[at]), np.zeros_like(masks[at])
            for side in np.unique(half[at]):
                first[half[at] == side] = _predicted(self._first[1 - side], x[half[at] == side])
            cells.append(np.hstack([x[weights[at] > 0], pixels.context(first)[weights[at] > 0]]))
            wholes.append(pixels.summary(first, x))
        self._fit(self._second, np.concatenate(cells), masks[weights > 0], weights[weights > 0])
        if not is_present.all():
            self._gate = SoftBooster(self._task, 0.05, 150, {"feature_fraction": 0.25, "num_leaves": 7})
            self._fit(self._gate, np.concatenate(wholes), is_present, None)
        return self

    def predict(self, x: ndarray) -> ndarray:
        first = _predicted(self._first[0], x)
        second = _predicted(self._second, np.concatenate([x, pixels.context(first)], axis=-1))
        return second * self._gate.predict(pixels.summary(first, x))[:, None, None] if self._gate else second

    def _fit(self, model: SoftBooster, x: ndarray, y: ndarray, weights: ndarray | None) -> None:
        model.fit(x, y.astype(float), weights)
        self._task.fits_left -= 1


def _sampled(masks: ndarray, images: ndarray, samples: int, rng: np.random.RandomState) -> ndarray:
    """Each cell's weight, or 0 if it is left out. Half of the sample lies in the masks, however small they are."""
    inside = masks > 0
    counts = np.bincount(inside[images].ravel(), minlength=2)
    rate = np.minimum(1, samples / 2 / np.maximum(counts, 1)).astype("float32")[inside.astype("int8")]
    return images[:, None, None] * (rng.rand(*masks.shape) < rate) * rate.max() / rate


def _predicted(model: SoftBooster, x: ndarray) -> ndarray:
    return model.predict(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1]).astype("float32")


def _by_class(mask: ndarray) -> ndarray:
    return np.asarray(mask, "float32").reshape(-1, *np.shape(mask)[-2:])


def _numbers(rows: pd.DataFrame, task: Task) -> ndarray:
    """The other inputs, with a category as its code."""
    codes = {name: pd.factorize(rows[name], sort=True)[0] for name in rows if task.columns.get(name) == "category"}
    numbers = [name for name, kind in task.columns.items() if kind in ("number", "code")]
    return rows[numbers].assign(**codes).to_numpy("float32", na_value=np.nan)
