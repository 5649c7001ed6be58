"""Cleaning of TableFeatures' output. All of it is label-free."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd

from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer, as_matrix, categories_of, numbers_of, with_columns

_NUMBER = r"((?<!\w)-?\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?<!\w)-\d+(?:\.\d+)?|\d+(?:\.\d+)?)"


def without_duplicates(train: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Returns `train` without duplicate rows (equal in every input and target), and updates `task.added`."""
    compared = train[[name for name in train.columns if name != task.id_column or name in task.columns]]
    hashable = {name: column.map(repr) if column.dtype == object else column for name, column in compared.items()}
    kept = ~pd.DataFrame(hashable).duplicated().to_numpy()
    if len(task.added) == len(train):
        task.added = task.added[kept]
    return train[kept].reset_index(drop=True)


class Pruned(Transformer):
    """Drops constant columns, duplicate columns and id-like categories. Label-free."""

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        seen, self.kept_ = set(), []
        for name, values in zip(x.columns, as_matrix(x).T, strict=True):
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            is_category = isinstance(x[name].dtype, pd.CategoricalDtype)
            # Categories that divide the rows alike are the same, whatever their values are called.
            content = hash((is_category, (codes if is_category else values).tobytes()))
            if len(distinct) > 1 and content not in seen and not (is_category and len(distinct) > 0.98 * len(x) > 20):
                self.kept_.append(name)
            seen.add(content)
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return x[self.kept_ or list(x.columns)]


class Imputed(Transformer):
    """Median and mode imputation, with a missing-value indicator for each column that had gaps. Label-free."""

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.fillings_ = x[numbers_of(x)].median().fillna(0).to_dict()
        self.fillings_ |= {name: x[name].mode().iloc[0] for name in categories_of(x) if x[name].notna().any()}
        self.flagged_ = list(x.columns[x.isna().any()])
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        flags = {f"{name}: missing": x[name].isna().astype(float) for name in self.flagged_}
        return with_columns(x.fillna(self.fillings_), flags)


class Clipped(Transformer):
    """Winsorises: clips each numeric column to its `share` and `1 - share` quantiles. Label-free."""

    share: float = 0.005

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        numbers = x[numbers_of(x)].astype(float)
        bounds = numbers.loc[:, numbers.nunique() > 10].quantile([self.share, 1 - self.share])
        self.bounds_ = {name: (low, high) for name, (low, high) in bounds.items() if low < high}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        clipped = x.copy()
        for name, bounds in self.bounds_.items():
            clipped[name] = x[name].clip(*bounds)
        return clipped


class Numbers(Transformer):
    """Adds the number parsed from a category's strings, such as "$1,200" or "3.5 L", if most have one. Label-free."""

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.values_ = {}
        for name in categories_of(x):
            found = (re.search(_NUMBER, str(value)) for value in x[name].dtype.categories.tolist())
            numbers = np.array([float(one[0].replace(",", "")) if one else np.nan for one in found])
            usable = np.abs(numbers) < 1e30
            if len(np.unique(numbers[usable])) > 2 and usable.mean() > 0.6:
                self.values_[name] = np.append(np.where(usable, numbers, np.nan), np.nan)
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return with_columns(x, {f"{name}: number": values[x[name].cat.codes] for name, values in self.values_.items()})
