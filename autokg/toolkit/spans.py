"""Span extraction by token classification."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit.soft_labels import SoftBooster
from autokg.toolkit.tokens import WORDS, WORDS_AND_MARKS, Tokens

_BUCKETS = 1 << 20
_ENCODING_FOLDS = 4
_SMOOTHING = 3.0
# Bounds on memory: the characters of text to learn from and to predict at once, and the tokens that the trees see.
_MAX_TRAIN_CHARACTERS, _BATCH_CHARACTERS, _MAX_ROWS = 5_000_000, 1_500_000, 400_000
_MAX_SPAN_TOKENS, _PROBED = 200, 1000


def predict_spans(
    train: pd.DataFrame, test: pd.DataFrame, task: Task, boundaries: bool = False, rounds: int = 60,
    learning_rate: float = 0.15, params: dict[str, Any] | None = None,
) -> list[ndarray]:  # fmt: skip
    """A whole experiment for a task whose prediction is each character's probability of lying in a span of a text.
    LightGBM classifies tokens by their position, shape, target-encoded words and overlap with any other text column,
    such as a question. With `boundaries` it predicts the span's first and last token instead.
    """
    text = text_column(train, task)
    train = train.sample(frac=1, random_state=task.seed)
    train = next(_batches(train, text, _MAX_TRAIN_CHARACTERS))
    truth = task.perfect(train)
    probed = Tokens(train[:_PROBED], text, task, WORDS)
    cut_words = probed.total(probed.means(truth[:_PROBED]) % 1)[probed.bounds[:-1]]
    # Punctuation is split off where spans often leave it out.
    pattern = WORDS_AND_MARKS if np.mean(cut_words > 0) > 0.15 else WORDS
    tokens = Tokens(train, text, task, pattern)
    inside = tokens.means(truth) > 0.5
    first, last = (inside & (tokens.shifted(inside, by) != 1) for by in (-1, 1))
    share = inside / np.maximum(tokens.total(inside), 1)
    encoder = _WordEncoder(tokens, {"inside": inside, "share": share, "first": first, "last": last})
    x = _features(tokens, encoder.out_of_fold)
    rows, weights = _sampled(inside, task.seed)
    targets, models = [first, last] if boundaries else [inside], []
    for done, target in enumerate(targets):
        task.fits_left = len(targets) - done + 1
        models.append(
            SoftBooster(task, learning_rate, rounds, params).fit(x[rows], target[rows].astype(float), weights)
        )
    longest = int(np.clip(tokens.total(inside).max(), 1, _MAX_SPAN_TOKENS))
    predictions: list[ndarray] = []
    for batch in _batches(test, text, _BATCH_CHARACTERS):
        tokens = Tokens(batch, text, task, pattern, like=tokens)
        x = _features(tokens, encoder.transform(tokens))
        chances = [np.split(model.predict(x), tokens.bounds[1:-1]) for model in models]
        by_text = map(partial(_between, longest=longest), *chances) if boundaries else chances[0]
        predictions += tokens.by_character(np.concatenate(list(by_text)))
    return predictions


class _WordEncoder:
    """Smoothed target means of each of the tokens' keys, cross-fitted by text for the train tokens."""

    def __init__(self, tokens: Tokens, targets: dict[str, ndarray]) -> None:
        self.out_of_fold: dict[tuple[str, str], ndarray] = {}
        self._tables: dict[tuple[str, str], ndarray] = {}
        fold, table = tokens.row % _ENCODING_FOLDS, pd.DataFrame(targets, dtype=float)
        # Less the mean of texts of that length and category, so that a word gets no credit for a short text.
        residuals = table - table.groupby(tokens.stratum).transform("mean")
        for name, (hashes, wanted) in tokens.keys.items():
            buckets, key = np.unique(hashes % _BUCKETS, return_inverse=True)
            cell, size = key * _ENCODING_FOLDS + fold, len(buckets) * _ENCODING_FOLDS
            counts = np.bincount(cell, minlength=size).reshape(-1, _ENCODING_FOLDS)
            for target in wanted:
                sums = np.bincount(cell, residuals[target], size).reshape(counts.shape)
                others = (sums.sum(1, keepdims=True) - sums) / (counts.sum(1, keepdims=True) - counts + _SMOOTHING)
                self.out_of_fold[name, target] = others[key, fold].astype("float32")
                self._tables[name, target] = np.zeros(_BUCKETS, "float32")
                self._tables[name, target][buckets] = sums.sum(1) / (counts.sum(1) + _SMOOTHING)

    def transform(self, tokens: Tokens) -> dict[tuple[str, str], ndarray]:
        return {name: table[tokens.keys[name[0]][0] % _BUCKETS] for name, table in self._tables.items()}


def _features(tokens: Tokens, encoded: dict[tuple[str, str], ndarray]) -> ndarray:
    columns = [*tokens.features, *encoded.values()]
    columns += tokens.context(encoded["word", "share"] + encoded["stem", "share"] + tokens.salience / 20)
    columns += [tokens.shifted(encoded["stem", "inside"], by) for by in (-1, 1)]
    return np.stack(columns, axis=1, dtype="float32")


def _between(first: ndarray, last: ndarray, longest: int) -> ndarray:
    """Each token's probability of lying in the span, where a span's is the product of its two ends'."""
    size = len(first)
    stops = np.arange(size)[:, None] + np.arange(min(size, longest))
    spans = first[:, None] * np.append(last, np.zeros(longest))[stops]
    opened, closed = spans.sum(axis=1), np.bincount(stops.ravel(), spans.ravel())[:size]
    # Where a text may have no span, the ends' probabilities sum to less than 1.
    scale = min(1.0, float(np.sqrt(first.sum() * last.sum()))) / max(spans.sum(), 1e-30)
    return ((np.cumsum(opened - closed) + closed) * scale).clip(0, 1)


def _sampled(inside: ndarray, seed: int) -> tuple[ndarray, ndarray | None]:
    """Negative sampling, with weights that keep the probabilities calibrated."""
    if len(inside) <= _MAX_ROWS:
        return np.arange(len(inside)), None
    rate = np.minimum(1, _MAX_ROWS / 2 / np.where(inside, max(inside.sum(), 1), max((~inside).sum(), 1)))
    rows = np.flatnonzero(np.random.RandomState(seed).rand(len(inside)) < rate)
    return rows, 1 / rate[rows]


def _batches(rows: pd.DataFrame, text: str, characters: int) -> Iterator[pd.DataFrame]:
    sizes = rows[text].fillna("").str.len().to_numpy()
    return (batch for _, batch in rows.groupby((np.cumsum(sizes) - sizes) // characters))


def text_column(train: pd.DataFrame, task: Task) -> str:
    rows = train.head(50)
    lengths = [np.size(blank) for blank in task.blank(rows)]
    for name in task.columns:
        if rows[name].dtype == "str" and rows[name].fillna("").str.len().tolist() == lengths:
            return name
    raise ValueError("predict_spans needs a task file whose `blank` gives a number for each character of a text column")
