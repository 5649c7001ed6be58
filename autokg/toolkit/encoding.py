"""Encodings of TableFeatures' output."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import SplineTransformer

from autokg.toolkit.parts import Transformer, categories_of, numbers_of, with_columns

_DENSE_CELLS = 20_000_000
_DENSE_COLUMNS = 600
_MOST_RAMPS = 400


class Codes(Transformer):
    """Numbers as categories: adds a categorical copy of up to `most` numeric columns whose values occur `rows` times or
    more on average, for TargetEncoding or Scaled to encode. Label-free.
    """

    rows: int = 8
    most: int = 30

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        values = {name: pd.Index(np.unique(x[name].dropna())) for name in numbers_of(x)}
        recurring = [name for name in values if 6 < len(values[name]) <= len(x) / self.rows]
        richest = sorted(recurring, key=lambda name: -len(values[name]))
        self.values_ = {name: values[name] for name in richest[: self.most]}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return with_columns(x, {f"{name}: code": _category(values, x[name]) for name, values in self.values_.items()})


class Pairs(Transformer):
    """Feature crosses: adds a category for each pair of the `most` highest-cardinality categories. Label-free."""

    most: int = 9

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        rich = [name for name in categories_of(x) if x[name].nunique() < len(x) / 2]
        names = sorted(rich, key=lambda name: -x[name].nunique())[: self.most]
        self.values_ = {pair: pd.Index(np.unique(_paired(x, *pair))) for pair in combinations(names, 2)}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        pairs = self.values_.items()
        return with_columns(x, {" & ".join(pair): _category(values, _paired(x, *pair)) for pair, values in pairs})


class Counts(Transformer):
    """Count encoding: adds each value's frequency, for categories with at least `fewest` values. Label-free."""

    fewest: int = 10

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        names = [name for name in categories_of(x) if _size(x[name]) > self.fewest]
        self.counts_ = {name: np.bincount(_codes(x[name]), minlength=_size(x[name])).astype(float) for name in names}
        for counts in self.counts_.values():
            counts[0] = np.nan
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return with_columns(x, {f"{name}: count": counts[_codes(x[name])] for name, counts in self.counts_.items()})


class Repeats(Transformer):
    """Duplicate rows: adds how many rows have the same inputs, and a category for each such set, which TargetEncoding
    turns into the labels of a row's twins. Label-free.
    """

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        counts = pd.util.hash_pandas_object(x, index=False).value_counts().sort_index()
        self.counts_ = counts[counts > 1]
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        digests = pd.util.hash_pandas_object(x, index=False).to_numpy()
        copies = self.counts_.reindex(digests, fill_value=1).to_numpy(float)
        return with_columns(x, {"row: copies": copies, "row: twins": _category(self.counts_.index, digests)})


class GroupStatistics(Transformer):
    """Group-by features: for each of the `groups` highest-cardinality categories, adds the group means of up to
    `columns` numeric columns, the row's differences from them, and other categories' distinct counts. Label-free.
    """

    groups: int = 4
    columns: int = 6

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        distinct = x.nunique().sort_values(ascending=False, kind="stable")
        categories, numbers = set(categories_of(x)), set(numbers_of(x))
        keys = [name for name, count in distinct.items() if name in categories and 2 < count < 0.9 * len(x)]
        amounts = [name for name, count in distinct.items() if name in numbers and count > 2][: self.columns]
        self.means_, self.varieties_ = {}, {}
        for key in keys[: self.groups]:
            grouped, every = x.groupby(_codes(x[key])), range(_size(x[key]))
            self.means_[key] = grouped[amounts].mean().reindex(every)
            others = [name for name in keys[: self.columns] if name != key]
            self.varieties_[key] = grouped[others].nunique().reindex(every)
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        added = {}
        for key, means in self.means_.items():
            codes = _codes(x[key])
            for name, column in means.items():
                mean = added[f"{name}: mean by {key}"] = column.to_numpy(float)[codes]
                added[f"{name}: from mean by {key}"] = x[name] - mean
            for name, column in self.varieties_[key].items():
                added[f"{name}: values by {key}"] = column.to_numpy(float)[codes]
        return with_columns(x, added)


class TargetEncoding(Transformer):
    """Out-of-fold target encoding: replaces categories with at least `fewest` values by target means, shrunk to the
    prior by `smoothing` rows. Uses labels: put it in the model's pipeline, not in `features`.
    """

    fewest: int = 0
    smoothing: float = 5.0

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        target = target_columns(y)
        names = [name for name in categories_of(x) if _size(x[name]) > self.fewest]
        self.means_ = {name: self._means(_codes(x[name]), target, _size(x[name])) for name in names}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._replaced(x, {name: means[_codes(x[name])] for name, means in self.means_.items()})

    def fit_transform(self, x: pd.DataFrame, y: Any) -> pd.DataFrame:
        self.fit(x, y)
        target, encoded = target_columns(y), {}
        parts = list(KFold(min(10, len(x)), shuffle=True, random_state=0).split(target))
        for name, means in self.means_.items():
            codes, encoded[name] = _codes(x[name]), np.empty(target.shape)
            for fitted, held_out in parts:
                encoded[name][held_out] = self._means(codes[fitted], target[fitted], len(means))[codes[held_out]]
        return self._replaced(x, encoded)

    def _means(self, codes: ndarray, target: ndarray, size: int) -> ndarray:
        sums = np.column_stack([np.bincount(codes, column, size) for column in target.T])
        return sums / (np.bincount(codes, minlength=size)[:, None] + self.smoothing)

    def _replaced(self, x: pd.DataFrame, encoded: dict[str, ndarray]) -> pd.DataFrame:
        added = {f"{name}: mean {at}": column for name, means in encoded.items() for at, column in enumerate(means.T)}
        return with_columns(x.drop(columns=list(encoded)), added)


class Scaled(Transformer):
    """The input matrix for linear, kernel and neural models: numbers imputed, log-transformed if skewed and
    standardised, and categories one-hot (values with at least `fewest_rows` rows). `knots` adds splines, for Linear;
    `ramps` adds a piecewise-linear encoding with that many quantile bins, for NeuralNet. With many rows the
    matrix is sparse, unless `dense` is on. Label-free.
    """

    knots: int = 0
    fewest_rows: int = 2
    ramps: int = 0
    dense: bool = False

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        numbers = x[numbers_of(x)]
        self.gaps_ = numbers.isna().mean().to_numpy() > 0.005
        self.medians_ = numbers.median().fillna(0).to_numpy()
        distinct = numbers.nunique().to_numpy()
        self.skewed_ = ((numbers.skew() > 1) & (numbers.min() >= 0)).to_numpy(bool) & (distinct > 2)
        self.units_ = np.minimum(numbers[numbers > 0].quantile(0.1).fillna(1).to_numpy(), 1e30)
        values = self._unskewed(numbers.to_numpy(float))
        self.centres_, self.spreads_ = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-12)
        # Scaling a rare 0/1 column to unit variance would let it outweigh everything else.
        flags = distinct <= 2
        self.spreads_[flags] = np.maximum(np.ptp(values[:, flags], axis=0) / 2, 1e-12)
        self.curved_ = (distinct > 4) & bool(self.knots)
        stepped = np.flatnonzero((distinct > 2) & bool(self.ramps))
        shares = np.linspace(0, 1, min(self.ramps, max(2, _MOST_RAMPS // max(1, len(stepped)))) + 1)
        standard = self._standard(values)
        self.edges_ = {at: np.unique(np.quantile(standard[:, at], shares, method="nearest")) for at in stepped}
        if self.curved_.any():
            self.splines_ = SplineTransformer(self.knots, degree=2, knots="quantile", extrapolation="constant")
            self.splines_.fit(standard[:, self.curved_])
        self.kept_ = {
            name: np.flatnonzero(np.bincount(_codes(x[name]), minlength=_size(x[name])) >= self.fewest_rows)
            for name in categories_of(x)
        }
        hot = sum(map(len, self.kept_.values()))
        self.dense_ = hot <= _DENSE_COLUMNS and (self.dense or hot * len(x) <= _DENSE_CELLS)
        return self

    def transform(self, x: pd.DataFrame) -> Any:
        raw = x[numbers_of(x)].to_numpy(float)
        values = self._standard(self._unskewed(raw))
        blocks = [values, np.isnan(raw[:, self.gaps_])]
        if self.curved_.any():
            blocks.append(self.splines_.transform(values[:, self.curved_]))
        for at, edges in self.edges_.items():
            starts, widths = edges[:-1].astype("float32"), np.diff(edges).astype("float32").clip(1e-9)
            blocks.append(((values[:, [at]].astype("float32") - starts) / widths - 0.5).clip(-0.5, 0.5))
        # Ramps make many columns, and are for a neural net, which needs only float32.
        numbers = np.hstack(blocks, dtype="float32" if self.ramps or self.dense else float)
        if self.dense_:
            return np.hstack([numbers, *(_codes(x[name])[:, None] == kept for name, kept in self.kept_.items())])
        hot = [
            sparse.identity(_size(x[name]), format="csr")[:, kept][_codes(x[name])] for name, kept in self.kept_.items()
        ]
        return sparse.hstack([sparse.csr_matrix(numbers), *hot], format="csr")

    def _unskewed(self, raw: ndarray) -> ndarray:
        values = np.where(np.isnan(raw), self.medians_, raw)
        values[:, self.skewed_] = np.log1p(values[:, self.skewed_].clip(0) / self.units_[self.skewed_])
        return values

    def _standard(self, values: ndarray) -> ndarray:
        return ((values - self.centres_) / self.spreads_).clip(-6, 6)


def _category(values: pd.Index, column: Any) -> pd.Categorical:
    return pd.Categorical.from_codes(values.get_indexer(column), pd.RangeIndex(len(values)))


def _codes(column: pd.Series) -> ndarray:
    """0 stands for a missing value."""
    return column.array.codes.astype("int64") + 1


def _size(column: pd.Series) -> int:
    return len(column.dtype.categories) + 1


def _paired(x: pd.DataFrame, first: str, second: str) -> ndarray:
    return _codes(x[first]) * _size(x[second]) + _codes(x[second])


def target_columns(y: Any) -> ndarray:
    """The centred target: its values, or one-hot columns of the most frequent classes."""
    y = np.asarray(y)
    if y.dtype.kind == "f" or y.ndim == 2:
        columns = y.reshape(len(y), -1)
    else:
        classes, counts = np.unique(y, return_counts=True)
        columns = y[:, None] == (classes[1:] if len(classes) == 2 else classes[np.argsort(-counts)[:12]])
    return columns - columns.mean(axis=0)
