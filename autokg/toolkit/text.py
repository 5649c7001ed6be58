"""Bags of words and of characters."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB

from autokg.contest.task import Task
from autokg.toolkit.parts import Model, Transformer

_MOST_TERMS = 200_000
_MOST_CHARACTERS = 5000
_UNITS: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]"},
    "characters": {"ngram_range": (2, 5), "analyzer": "char_wb", "lowercase": False},
}


class Tfidf(Transformer):
    """A sparse TF-IDF matrix of text and list columns, over `"words"` (with pairs) or `"characters"`. Label-free."""

    def __init__(self, task: Task, unit: str = "words") -> None:
        self.task = task
        self.unit = unit

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(x)
        return self

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> Any:
        self.vectorisers_, blocks = {}, []
        for name in (name for name in x.columns if self.task.columns.get(name) in ("text", "list")):
            # Every fold sees the same texts in another order, so sorting them lets the folds share the work.
            places, texts = pd.factorize(_cleaned(x[name]), sort=True)
            self.vectorisers_[name], matrix = self.task.cache(_vectorised, list(texts), self.unit)
            blocks.append(matrix[places])
        if not blocks:
            raise ValueError("Tfidf found no text column. `autokg task --type COLUMN=text` makes one")
        return sparse.hstack(blocks, format="csr")

    def transform(self, x: pd.DataFrame) -> Any:
        return sparse.hstack(
            [one.transform(_cleaned(x[name])) for name, one in self.vectorisers_.items()], format="csr"
        )


class NaiveBayes(Model):
    """Multinomial naive Bayes on a Tfidf matrix, with its confidence set right on a part of the train rows."""

    def __init__(self, task: Task, smoothing: float = 0.03) -> None:
        self.task = task
        self.smoothing = smoothing

    def _fit(self, x: Any, y: ndarray) -> None:
        held_out, self.sharpness_ = self._held_out(y, 0.15), 1.0
        if held_out.any():
            logs = MultinomialNB(alpha=self.smoothing).fit(x[~held_out], y[~held_out]).predict_log_proba(x[held_out])
            truth = np.arange(len(logs)), y[held_out]
            self.sharpness_ = max(
                np.geomspace(0.1, 5, 30), key=lambda by: special.log_softmax(by * logs, 1)[truth].sum()
            )
        self.model_ = MultinomialNB(alpha=self.smoothing).fit(x, y)

    def _predict(self, x: Any) -> ndarray:
        return special.softmax(self.sharpness_ * self.model_.predict_log_proba(x), axis=1)


def _cleaned(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("").str[:_MOST_CHARACTERS]


def _vectorised(texts: list[str], unit: str) -> tuple[TfidfVectorizer, Any]:
    vectoriser = TfidfVectorizer(min_df=min(2, len(texts)), max_features=_MOST_TERMS, sublinear_tf=True, **_UNITS[unit])
    return vectoriser, vectoriser.fit_transform(texts)
