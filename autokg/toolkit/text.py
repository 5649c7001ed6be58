"""Bags of words and of character n-grams."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse, special
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from autokg.contest.reading.columns import UNSPACED
from autokg.runtime.task import Task
from autokg.toolkit.characters import CharacterRuns
from autokg.toolkit.parts import Model, Transformer, rows_of

_MOST_TERMS = 200_000
_MOST_CHARACTERS = 5000
# A word, a mark, or one character of a script without spaces, whose words the 2-grams then find.
_TOKEN = rf"[^\W{UNSPACED}]+|\S"


class _Vectoriser(Transformer):
    """A subclass defines `_fit_texts`, which gives a vectoriser and its matrix, and `_joined`, for all columns."""

    task: Task

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> Any:
        self.vectorisers_, blocks = {}, []
        for name in (name for name in x.columns if self.task.columns.get(name) in ("text", "list")):
            # Every fold sees the same texts in another order, so sorting them lets the folds share the work.
            places, texts = pd.factorize(_cleaned(x[name]), sort=True)
            self.vectorisers_[name], matrix = self._fit_texts(list(texts))
            blocks.append(matrix[places])
        if not blocks:
            raise ValueError("Tfidf found no text column. `autokg task --type COLUMN=text` makes one")
        return self._joined(blocks, x.index)

    def transform(self, x: pd.DataFrame) -> Any:
        return self._joined([one.transform(_cleaned(x[name])) for name, one in self.vectorisers_.items()], x.index)


class Tfidf(_Vectoriser):
    """Sparse TF-IDF of the raw text and list columns, over `"words"` (1- and 2-grams) or `"characters"` (2- to
    5-grams). Use it in place of TableFeatures. Label-free.
    """

    unit: str = "words"

    def _fit_texts(self, texts: list[str]) -> tuple[Any, Any]:
        return self.task.cache(_vectorised, texts, self.unit)

    def _joined(self, blocks: list[Any], index: pd.Index) -> Any:
        return sparse.hstack(blocks, format="csr")


class Topics(_Vectoriser):
    """LSA: a DataFrame of `count` SVD components of each raw text column's TF-IDF, for trees and neural nets. Use
    Joined to put it beside TableFeatures. Label-free.
    """

    count: int = 64

    def _fit_texts(self, texts: list[str]) -> tuple[Any, Any]:
        return self.task.cache(_lsa, texts, self.count)

    def _joined(self, blocks: list[Any], index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(np.hstack(blocks), index=index).add_prefix("topic ")


class Telling(Transformer):
    """NB-SVM weighting for a Linear classifier: binarises a Tfidf matrix, and scales each term by its naive Bayes
    log-count ratio. Uses labels: put it in the model's pipeline.
    """

    def fit(self, x: Any, y: Any = None) -> Self:
        logs = MultinomialNB(alpha=1.0).fit(x > 0, y).feature_log_prob_
        self.weights_ = sparse.diags(np.sqrt(np.ptp(logs, axis=0)), format="csr")
        return self

    def transform(self, x: Any) -> Any:
        return normalize((x > 0) @ self.weights_)


class NaiveBayes(Model):
    """Multinomial naive Bayes (alpha is `smoothing`) on a Tfidf matrix, temperature-scaled on a holdout."""

    smoothing: float = 0.03

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        self.sharpness_ = 1.0
        for rows in self._holdouts(y, most=1):
            model = MultinomialNB(alpha=self.smoothing).fit(x[~rows], y[~rows], rows_of(weights, ~rows))
            logs, truth = model.predict_log_proba(x[rows]), (np.arange(rows.sum()), y[rows])
            tried = np.geomspace(0.1, 5, 30)
            self.sharpness_ = tried[np.argmax([special.log_softmax(by * logs, 1)[truth].sum() for by in tried])]
        self.model_ = MultinomialNB(alpha=self.smoothing).fit(x, y, weights)

    def _predict(self, x: Any) -> ndarray:
        return special.softmax(self.sharpness_ * self.model_.predict_log_proba(x), axis=1)


def _cleaned(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("").str[:_MOST_CHARACTERS]


def _vectorised(texts: list[str], unit: str) -> tuple[Any, Any]:
    limits = {"min_df": min(2, len(texts)), "max_features": _MOST_TERMS}
    # Sequences and addresses are one word each, which no other text has.
    few = texts[:: len(texts) // 500 + 1]
    if (
        unit == "words"
        and np.median([len(re.findall(_TOKEN, text)) for text in few]) <= 1 < np.median([*map(len, few)]) / 30
    ):
        unit = "characters"
    if unit == "words":
        vectoriser = TfidfVectorizer(ngram_range=(1, 2), token_pattern=_TOKEN, sublinear_tf=True, **limits)
    elif unit == "characters":
        vectoriser = make_pipeline(CharacterRuns(**limits), TfidfTransformer(sublinear_tf=True))
    else:
        raise ValueError(f'the unit of Tfidf is "words" or "characters", and not {unit!r}')
    return vectoriser, vectoriser.fit_transform(texts)


def _lsa(texts: list[str], count: int) -> tuple[Any, ndarray]:
    vectoriser, matrix = _vectorised(texts, "words")
    directions = TruncatedSVD(max(1, min(count, min(matrix.shape) - 1)), n_iter=3, random_state=0)
    return make_pipeline(vectoriser, directions), directions.fit_transform(matrix.astype("float32"))
