"""Numbers that describe texts, for trees: how two columns resemble each other, and how one is written."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer

_MAX_COLUMNS, _MAX_CHARACTERS, _DIRECTIONS, _MIN_PHRASES = 3, 3000, 48, 50
_WORD = r"\w+"
# Words that share this many first letters are taken to share a stem.
_STEM = 5


class _OfWholeTable(Transformer):
    """Its features depend on all the rows that it is given, and not on their order. A subclass defines `_features`."""

    task: Task

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        texts = x[self._columns(x)].astype("str").fillna("").apply(lambda cells: cells.str[:_MAX_CHARACTERS])
        if texts.columns.empty:
            return pd.DataFrame(index=x.index)
        # In one order, so that the folds share the work.
        order = np.argsort(pd.util.hash_pandas_object(texts, index=False).to_numpy(), kind="stable")
        made = self.task.cache(self._features, texts.iloc[order].reset_index(drop=True))
        return made.iloc[np.argsort(order)].set_axis(x.index)

    def _columns(self, x: pd.DataFrame) -> list[str]:
        return [name for name in x.columns if self.task.columns.get(name) == "text"][:_MAX_COLUMNS]


class Similarities(_OfWholeTable):
    """For each pair of raw columns of text or phrases: shared words and stems, TF-IDF and LSA cosines, and how typical
    the second is of the rows with the same first. Use Joined to put it beside TableFeatures. Label-free.
    """

    def _columns(self, x: pd.DataFrame) -> list[str]:
        named = [name for name in x.columns if self.task.columns.get(name) == "category" and x[name].dtype == "str"]
        phrases = [
            name
            for name in named
            if (cells := x[name].drop_duplicates()).str.contains(" ").sum() > max(_MIN_PHRASES, len(cells) / 4)
        ]
        names = [*super()._columns(x), *phrases][:_MAX_COLUMNS]
        return sorted(names, key=lambda name: (x[name].nunique(), name)) if len(names) > 1 else []

    @staticmethod
    def _features(texts: pd.DataFrame) -> pd.DataFrame:
        pairs = combinations((texts[name].str.lower() for name in texts), 2)
        return pd.concat(
            [_compared(*pair).add_prefix(f"{pair[0].name} and {pair[1].name}: ") for pair in pairs], axis=1
        )


class Style(_OfWholeTable):
    """For each raw text column: the lengths of words and sentences, the variety of words, and how rare they are among
    all the rows. Use Joined to put it beside TableFeatures. Label-free.
    """

    @staticmethod
    def _features(texts: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([_style(texts[name]).add_prefix(f"{name}: ") for name in texts], axis=1)


def _compared(first: pd.Series, second: pd.Series) -> pd.DataFrame:
    places, distinct = pd.factorize(pd.concat([first, second]) + " _")
    groups, made = pd.factorize(first)[0], dict[str, ndarray]()
    stems = distinct.str.replace(rf"(\w{{{_STEM}}})\w+", r"\1", regex=True)
    members = sparse.csr_array((np.ones(len(first)), (groups, np.arange(len(first)))))

    def sides(matrix: Any) -> tuple[Any, Any]:
        return matrix[places[: len(first)]], matrix[places[len(first) :]]

    for name, units in (("words", distinct), ("stems", stems)):
        ours, theirs = sides(sparse.csr_array(CountVectorizer(token_pattern=_WORD, binary=True).fit_transform(units)))
        shared, sizes = _dots(ours, theirs) - 1, [side.sum(axis=1) - 1 for side in (ours, theirs)]
        made |= {f"{name} only in {side}": size - shared for side, size in zip(("first", "second"), sizes, strict=True)}
        made |= {f"shared {name}": shared, f"Jaccard of {name}": shared / (sum(sizes) - shared).clip(1)}
    for end, at in (("start", 0), ("end", -2)):
        word = sides(np.array([(text.split() * 2)[at] for text in stems]))
        made[f"same {end}"] = word[0] == word[1]
    made["is an acronym"] = first.str.replace(r"(\w)\w*\W*", r"\1", regex=True).to_numpy() == second.to_numpy()
    weighted = {
        "stems": TfidfVectorizer(token_pattern=_WORD, sublinear_tf=True).fit_transform(stems),
        "characters": TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True).fit_transform(
            distinct.str[:300]
        ),
    }
    # Texts that go with the same first one are taken to be about the same thing.
    topics = TruncatedSVD(
        max(1, min(_DIRECTIONS, members.shape[0] - 1, weighted["stems"].shape[1] - 1)), n_iter=3, random_state=0
    )
    topics.fit(normalize(members @ sum(sides(weighted["stems"]))))
    for name, matrix in {**weighted, "topics": normalize(topics.transform(weighted["stems"]))}.items():
        ours, theirs = sides(sparse.csr_array(matrix))
        cosines = pd.Series(_dots(ours, theirs))
        usual = cosines.groupby(groups).transform("mean")
        # The sum of a group's second texts is compared through the groups, which takes far less memory.
        among = _dots_with_groups(theirs, members @ theirs, groups) - _dots(theirs, theirs)
        typical = pd.Series(among / np.bincount(groups)[groups])
        made |= {f"cosine of {name}": cosines, f"usual cosine of {name}": usual, f"typical {name}": typical}
        made[f"rank of typical {name}"] = typical.groupby(groups).rank(pct=True)
    made["rows with the first"] = np.bincount(groups)[groups]
    made["firsts with the second"] = pd.Series(groups).groupby(second.to_numpy()).transform("nunique")
    return pd.DataFrame(made).astype(float)


def _dots(first: Any, second: Any) -> ndarray:
    return first.multiply(second).sum(axis=1)


def _dots_with_groups(rows: Any, sums: Any, groups: ndarray) -> ndarray:
    cells = rows.tocoo()
    sums.sort_indices()
    return np.bincount(cells.row, cells.data * sums[groups[cells.row], cells.col], rows.shape[0])


def _style(texts: pd.Series) -> pd.DataFrame:
    words = texts.str.lower().str.findall(r"[^\W\d_]+").explode().dropna().astype("str")
    each = pd.DataFrame({"word length": words.str.len(), "syllables": words.str.count("[aeiouy]+")})
    each["log frequency"] = np.log(words.map(words.value_counts()) / max(1, len(words)))
    each["long words"], each["unique words"] = each["word length"] > 6, ~words.duplicated(keep=False)
    rows = each.astype(float).groupby(level=0)
    made = pd.concat([rows.mean(), rows[["word length", "log frequency"]].std().add_prefix("spread of ")], axis=1)
    made["rare words' log frequency"] = rows["log frequency"].quantile(0.15)
    made["variety"] = words.groupby(level=0).nunique() / np.sqrt(rows.size())
    made = made.reindex(texts.index)
    made["sentence length"] = rows.size() / texts.str.count(r"[.!?]+(?:\s|$)").clip(1)
    return made
