"""Arithmetic features, which trees cannot derive themselves."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from autokg.toolkit.parts import Transformer, numbers_of, with_columns
from autokg.toolkit.selection import importances


class RowTotals(Transformer):
    """Row-wise sums: adds counts of missing values and of set 0/1 flags, and the total of often-zero amounts.
    Label-free.
    """

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        numbers = x[numbers_of(x)]
        distinct, lowest = numbers.nunique(), numbers.min()
        self.flags_ = list(numbers.columns[(distinct == 2) & (lowest == 0) & (numbers.max() == 1)])
        self.amounts_ = list(numbers.columns[(distinct > 20) & (lowest == 0) & ((numbers == 0).mean() > 0.2)])
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        added = {"row: missing": x.isna().sum(axis=1)}
        if len(self.flags_) > 2:
            added["row: flags"] = x[self.flags_].sum(axis=1)
        if len(self.amounts_) > 1:
            added |= {"row: total": x[self.amounts_].sum(axis=1), "row: amounts": (x[self.amounts_] > 0).sum(axis=1)}
        return with_columns(x, added)


class Ratios(Transformer):
    """Pairwise interactions: adds the ratio, product, sum and difference of each pair of the `top` most important
    numeric columns. Uses labels: put it in the model's pipeline.
    """

    top: int = 5

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        numbers = x[numbers_of(x)]
        numbers = numbers.loc[:, numbers.head(5000).nunique() > 5]
        self.spreads_ = numbers.std()
        ranked = numbers.columns[np.argsort(-importances(numbers, y))] if numbers.shape[1] > 1 else []
        self.names_ = list(ranked[: self.top])
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        added = {}
        for first, second in combinations(self.names_, 2):
            a, b = x[first] / self.spreads_[first], x[second] / self.spreads_[second]
            added[f"{first} / {second}"] = (a / b.where(b != 0)).clip(-1e30, 1e30)
            added[f"{first} * {second}"] = (a * b).clip(-1e30, 1e30)
            added[f"{first} + {second}"] = a + b
            added[f"{first} - {second}"] = a - b
        return with_columns(x, added)
