"""The tokens of many texts in flat arrays, with label-free features for token classification."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.reading.columns import UNSPACED
from autokg.runtime.task import Task

# Some scripts have no spaces, and `\w` would cut Indic words at their vowel signs.
_ALONE = rf"\u2010-\u205e\u0964\u3000-\u303f\uff00-\uffef{UNSPACED}"
WORDS = re.compile(rf"[^\s{_ALONE}]+|\S")
WORDS_AND_MARKS = re.compile(rf"[^\s{_ALONE}!-/:-@\[-`{{-~]+|\S")
_PUNCTUATION = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
_MAX_CATEGORIES = 50
_STEM = 5


class Tokens:
    """`like` gives the train tokens, whose columns and word counts then apply to these."""

    def __init__(
        self, rows: pd.DataFrame, text: str, task: Task, pattern: re.Pattern[str], like: "Tokens | None" = None
    ) -> None:
        texts = rows[text].fillna("").tolist()
        # An empty text gets one empty token, so that every row has some.
        found = [[match.span() for match in pattern.finditer(one)] or [(0, 0)] for one in texts]
        self._lengths = np.array([*map(len, texts)])
        self.bounds = np.cumsum([0, *map(len, found)])
        self.row = np.repeat(np.arange(len(rows)), np.diff(self.bounds))
        self._place = np.arange(len(self.row)) - self.bounds[self.row]
        self._size = np.diff(self.bounds)[self.row]
        offsets = (np.cumsum(self._lengths) - self._lengths)[self.row]
        self._starts, self._stops = np.array([span for spans in found for span in spans]).T + offsets
        written = [one[start:stop] for one, spans in zip(texts, found, strict=True) for start, stop in spans]
        codes, distinct = pd.factorize(np.array(written, object))
        distinct = pd.Series(distinct, dtype=object)
        word, stem, shape = (_hashed(distinct.map(form))[codes] for form in (_word, _stem, _shape))

        others = [name for name in task.columns if name != text and task.columns[name] not in ("file", "list", "date")]
        self._questions: list[str] = like._questions if like else [name for name in others if _is_prose(rows[name])]
        self._categories: list[str] = (
            like._categories if like else [name for name in others if rows[name].nunique() <= _MAX_CATEGORIES]
        )
        kind = _hashed(rows[self._categories].assign(_=0))[self.row]
        self._counts: dict[str, pd.Series] = like._counts if like else {}
        count, kind_count = self._counted("stem", stem), self._counted("kind", kind)
        expected = count * kind_count / self._counts["kind"].sum()
        # Pointwise mutual information with the row's categories, such as a word's with a sentiment.
        self.salience = np.log((self._counted("both", _crossed(stem, kind)) + 2) / (expected + 2))
        self.stratum = _crossed(kind, np.log2(self._size).astype("uint64"))

        marks = (r"^\W", r"[.!?।。]\W*$", r"\W$", r"^\W*[^\W\d_a-z]", r"\d")
        opens, ends_sentence, closes, *looks = (distinct.str.contains(mark).to_numpy(float)[codes] for mark in marks)
        sentence = np.cumsum(self.shifted(ends_sentence, -1) != 0) - 1
        self.features = [
            self._place, self._size - 1 - self._place, self._size, self._place / self._size, self._stops - self._starts,
            np.log1p(count), kind_count, self.salience, opens, ends_sentence, closes, *looks, self.shifted(closes, -1),
            sentence - sentence[self.bounds[self.row]], sentence[self.bounds[self.row + 1] - 1] - sentence,
            *(rows[name].to_numpy(float)[self.row] for name in others if task.columns[name] == "number"),
        ]  # fmt: skip
        self._sentence = sentence
        asks = kind
        for name in self._questions:
            asked = [[match[0] for match in pattern.finditer(one)] for one in rows[name].fillna("")]
            self.features += self._overlap(asked, stem, np.log(len(self._counts["stem"]) / (count + 1) + 1))
            asks = _crossed(asks, _hashed(pd.Series([" ".join(one[:2]).lower() for one in asked]))[self.row])
        before, after = (np.where(self._has(by), np.roll(word, -by), 0) for by in (-1, 1))
        shape_before, shape_after = (np.where(self._has(by), np.roll(shape, -by), 0) for by in (-1, 1))
        # What to target-encode, and with which of the targets.
        self.keys = {
            "word": (_crossed(word, kind), ("inside", "share", "first", "last")),
            "stem": (_crossed(stem, kind), ("inside", "share")),
            "before": (_crossed(before, kind), ("first",)),
            "after": (_crossed(after, kind), ("last",)),
            "pair before": (_crossed(before, word, kind), ("share", "first")),
            "pair after": (_crossed(word, after, kind), ("share", "last")),
            "shape": (_crossed(shape, asks), ("share",)),
            "shapes before": (_crossed(shape_before, shape, asks), ("first",)),
            "shapes after": (_crossed(shape, shape_after, asks), ("last",)),
        }
        if self._questions:
            self.keys["asked before"] = (_crossed(before, asks), ("first",))

    def shifted(self, values: ndarray, by: int) -> ndarray:
        """The value of the token `by` places on, and NaN beyond the text."""
        return np.where(self._has(by), np.roll(values, -by), np.nan)

    def total(self, values: ndarray) -> ndarray:
        """For each token, the sum over its text."""
        return np.bincount(self.row, values)[self.row]

    def context(self, scores: ndarray) -> list[ndarray]:
        """Where each token lies, and how it scores, relative to the best of its text and of its sentence."""
        series = pd.Series(scores)
        by_text, backwards = series.groupby(self.row), series[::-1].groupby(self.row[::-1])
        best, peak = by_text.transform("max").to_numpy(), by_text.transform("idxmax").to_numpy()
        return [
            scores, best, scores - best, np.arange(len(scores)) - peak, self._sentence - self._sentence[peak],
            self.shifted(by_text.cummax().to_numpy(), -1), self.shifted(backwards.cummax().to_numpy()[::-1], 1),
            series.groupby(self._sentence).transform("max").to_numpy() - best, self.total(scores.clip(0)),
            *(self.shifted(scores, by) for by in (-2, -1, 1, 2)),
        ]  # fmt: skip

    def means(self, by_character: Sequence[ndarray]) -> ndarray:
        """Each token's mean of its characters' values."""
        sums = np.append(0, np.cumsum(np.concatenate(by_character), dtype=float))
        return (sums[self._stops] - sums[self._starts]) / np.maximum(self._stops - self._starts, 1)

    def by_character(self, values: ndarray) -> list[ndarray]:
        """For each text, an array in which each token's characters have its value, and spaces have 0."""
        edges = np.concatenate([[0], np.column_stack([self._starts, self._stops]).ravel(), [self._lengths.sum()]])
        levels = np.append(np.column_stack([np.zeros(len(values)), values]), 0).astype("float32")
        return np.split(np.repeat(levels, np.diff(edges)), np.cumsum(self._lengths)[:-1])

    def _has(self, by: int) -> ndarray:
        return (self._place + by >= 0) & (self._place + by < self._size)

    def _counted(self, name: str, hashes: ndarray) -> ndarray:
        if name not in self._counts:
            self._counts[name] = pd.Series(hashes).value_counts()
        return self._counts[name].reindex(hashes, fill_value=0).to_numpy(float)

    def _overlap(self, asked: list[list[str]], stem: ndarray, rarity: ndarray) -> list[ndarray]:
        """How much of the question, weighted by rarity, is in the token, on either side of it and in its sentence."""
        rows = np.repeat(np.arange(len(asked), dtype="uint64"), [*map(len, asked)])
        stems = _hashed(pd.Series([_stem(word) for words in asked for word in words], dtype=object))
        own = _crossed(stem, self.row.astype("uint64"))
        # A word that is all over the text says little about where the answer is.
        repeats = pd.Series(own).groupby(own).transform("size").to_numpy()
        matched = np.isin(own, _crossed(stems, rows)) * rarity / np.sqrt(repeats)
        sums, at = np.append(0, np.cumsum(matched)), np.arange(len(matched))
        low, high = self.bounds[self.row], self.bounds[self.row + 1]
        sides = [sums[at] - sums[np.maximum(at - width, low)] for width in (1, 3, 10)]
        sides += [sums[np.minimum(at + 1 + width, high)] - sums[at + 1] for width in (1, 3, 10)]
        in_sentence = np.bincount(self._sentence, matched)[self._sentence]
        near = [
            one - np.maximum.reduceat(one, self.bounds[:-1])[self.row] for one in (in_sentence, sides[2] + sides[5])
        ]
        return [matched, *sides, in_sentence, *near]


def _is_prose(cells: pd.Series) -> bool:
    return cells.dtype == "str" and (cells.nunique() > _MAX_CATEGORIES or cells.str.count(" ").mean() >= 2)


def _word(token: str) -> str:
    return token.lower().strip(_PUNCTUATION) or token[:2]


def _stem(token: str) -> str:
    return re.sub(r"(.)\1+", r"\1", _word(token))[:_STEM]


def _shape(token: str) -> str:
    """Aa for Paris, and 0000, for 1984,"""
    letters = re.sub(r"[^\W\d]+", lambda run: "a" if run[0].islower() else "A" if run[0].isupper() else "Aa", token)
    return re.sub(r"\d", "0", letters)[-6:]


def _hashed(values: pd.Series | pd.DataFrame) -> ndarray:
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


def _crossed(*hashes: ndarray) -> ndarray:
    crossed = hashes[0]
    for one in hashes[1:]:
        crossed = pd.util.hash_array(crossed) + one
    return crossed
