"""Multilabel prediction over a large vocabulary: retrieve candidate tags, then rerank them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from autokg.runtime.task import Task
from autokg.toolkit.encoding import Scaled
from autokg.toolkit.soft_labels import SoftBooster
from autokg.toolkit.steps import shared_features
from autokg.toolkit.table import TableFeatures

# Bounds on time and memory: the train rows that are searched, those that teach the reranker, and a batch's scores.
_MAX_INDEXED, _MAX_QUERIES, _BATCH_CELLS = 60_000, 6000, 10_000_000
_PARTS = 5
_WORD = r"[\w#+]+"


def predict_tags(
    train: pd.DataFrame, test: pd.DataFrame, task: Task, features: Any = None, neighbours: int = 30,
    candidates: int = 30, rounds: int = 100, learning_rate: float = 0.1, params: dict[str, Any] | None = None,
) -> list[dict[Any, float]]:  # fmt: skip
    """A whole experiment for a task whose prediction is a dictionary of tags' probabilities. `features` is a label-free
    transformer that gives a matrix, such as Tfidf (default: Scaled TableFeatures). Each row's `candidates` come from
    its nearest neighbours, the tags' centroids and the tags that its text names, and LightGBM reranks them.
    """
    features = make_pipeline(TableFeatures(task), Scaled()) if features is None else features
    train = train.sample(min(len(train), _MAX_INDEXED), random_state=task.seed)
    rows = pd.concat([train[list(test.columns)], test], ignore_index=True)
    x = shared_features(features, rows, task)
    x = normalize(x if sparse.issparse(x) else np.asarray(x) - np.asarray(x).mean(axis=0)).astype("float32")
    vocabulary = DictVectorizer(dtype=np.float32)
    y = vocabulary.fit_transform(task.perfect(train)).tocsr()
    tags = vocabulary.feature_names_
    named = _named(rows, tags, task)

    def pairs(indexed: ndarray, asked: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        index = _Index(x[indexed], y[indexed], named[indexed], neighbours, min(candidates, len(tags)))
        batches = np.array_split(asked, len(asked) * max(len(indexed), len(tags)) // _BATCH_CELLS + 1)
        found, table = zip(*(index.candidates(x[batch], named[batch]) for batch in batches), strict=True)
        return np.repeat(asked, found[0].shape[1]), np.concatenate(found).ravel(), np.concatenate(table)

    # Cross-fitting: a train row's candidates come from the other parts, as a test row's come from other rows.
    own, part = np.arange(len(train)), np.arange(len(train)) % _PARTS
    parts = [pairs(own[part != at], own[(part == at) & (own < _MAX_QUERIES)]) for at in np.unique(part)]
    row, tag, table = map(np.concatenate, zip(*parts, strict=True))
    settings = {"num_leaves": 15, "feature_fraction": 0.8} | (params or {})
    task.fits_left = 2
    model = SoftBooster(task, learning_rate, rounds, settings).fit(table, np.ravel(y[row, tag]).astype(float))
    _, tag, table = pairs(own, len(train) + np.arange(len(test)))
    found, chances = (values.reshape(len(test), -1).tolist() for values in (tag, model.predict(table).round(5)))
    return [{tags[at]: chance for at, chance in zip(*one, strict=True)} for one in zip(found, chances, strict=True)]


class _Index:
    def __init__(self, x: Any, y: Any, named: Any, neighbours: int, candidates: int) -> None:
        self._x, self._y, self._neighbours, self._candidates = x, y, min(neighbours, x.shape[0]), candidates
        self._centroids = normalize(y.T @ x)
        self._shares = np.ravel(y.mean(axis=0))
        self._precision = (np.ravel(named.multiply(y).sum(axis=0)) + 0.5) / (np.ravel(named.sum(axis=0)) + 2)

    def candidates(self, x: Any, named: Any) -> tuple[ndarray, ndarray]:
        """Each row's likeliest tags, and a row of features for each such pair."""
        alike = _dense(x @ self._x.T)
        nearest = np.argpartition(-alike, self._neighbours - 1, axis=1)[:, : self._neighbours]
        close = np.take_along_axis(alike, nearest, axis=1).clip(1e-3)
        votes = []
        for power in (1, 4, 16):
            weights = normalize((close / close.max(axis=1, keepdims=True)) ** power, "l1")
            starts = np.arange(0, weights.size + 1, self._neighbours)
            votes.append(_dense(sparse.csr_matrix((weights.ravel(), nearest.ravel(), starts), alike.shape) @ self._y))
        central, said = _dense(x @ self._centroids.T), _dense(named) * self._precision
        behind = central - central.max(axis=1, keepdims=True)
        merit = votes[1] + said + 0.3 * central + 0.1 * self._shares
        found = np.argpartition(-merit, self._candidates - 1, axis=1)[:, : self._candidates]
        found = np.take_along_axis(found, np.argsort(-np.take_along_axis(merit, found, axis=1), axis=1), axis=1)
        columns = [np.take_along_axis(one, found, axis=1) for one in (*votes, central, behind, said, merit)]
        columns += [self._shares[found], np.arange(self._candidates), close.max(axis=1, keepdims=True)]
        columns += [columns[0] / (self._shares[found] + 1e-6), merit.max(axis=1, keepdims=True)]
        return found, np.stack(np.broadcast_arrays(*columns), axis=-1, dtype="float32").reshape(found.size, -1)


def _named(rows: pd.DataFrame, tags: list[Any], task: Task) -> Any:
    """Which tags each row's texts spell out, in up to three words."""
    numbers = {" ".join(re.findall(_WORD, str(tag).lower().replace("_", " "))): at for at, tag in enumerate(tags)}
    found = sparse.dok_matrix((len(rows), len(tags)), dtype="float32")
    for name in (name for name, kind in task.columns.items() if kind == "text"):
        for row, text in enumerate(rows[name].fillna("")):
            words = re.findall(_WORD, text[:5000].lower())
            phrases = {" ".join(words[at : at + size]) for size in (1, 2, 3) for at in range(len(words))}
            for phrase in phrases & numbers.keys():
                found[row, numbers[phrase]] = 1
    return found.tocsr()


def _dense(matrix: Any) -> ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
