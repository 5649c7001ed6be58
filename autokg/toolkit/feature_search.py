"""Automatic feature engineering: many candidates are screened against a booster's residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit.encoding import TargetEncoding, target_columns
from autokg.toolkit.parts import Transformer, as_matrix, categories_of, holdout_masks, with_columns

_SCREENED_ROWS, _FEWEST_ROWS, _TARGETS, _BINS = 30_000, 200, 3, 10
# A group's statistics on the train rows include the row itself, which only a large group hides.
_ROWS_A_GROUP = 20
_SMOOTHING = 10.0
# In standard errors. Of a thousand useless candidates, the best gets about this far.
_LEAST_EVIDENCE = 3.0
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_STATISTICS = ("mean", "std", "from mean", "over mean")


@dataclass(frozen=True)
class Candidate:
    """`kind` is an arithmetic operation, a group statistic of the first column by the second, `count` or `target`."""

    kind: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        if self.kind in _OPERATIONS:
            return f" {self.kind} ".join(self.columns)
        if self.kind in _STATISTICS:
            return f"{self.columns[0]}: {self.kind} by {self.columns[1]}"
        return f"{' & '.join(self.columns)}: {self.kind}"


class FeatureSearch(Transformer):
    """Searches hundreds of features of the `top` most important columns: arithmetic of pairs, group statistics, and
    count and target encodings of pairs and triples. It adds up to `most` that explain a quick booster's out-of-fold
    residuals beyond chance, and only if that booster then scores better. Uses labels: put it in the model's pipeline.
    """

    task: Task
    top: int = 10
    most: int = 12

    def fit_transform(self, x: pd.DataFrame, y: Any) -> pd.DataFrame:
        y = np.asarray(y)
        rows = np.sort(np.random.RandomState(self.task.seed).permutation(len(x))[:_SCREENED_ROWS])
        # Groups stay whole, or the residuals would show nothing of what new groups need.
        holdout = np.any([*holdout_masks(self.task, y)][::2] or [np.zeros(len(y), bool)], axis=0)[rows]
        self.chosen_ = self._search(x.iloc[rows], y[rows], holdout) if holdout.sum() >= _FEWEST_ROWS / 2 else []
        if self.task.fold == 0:
            print(f"FeatureSearch adds: {'; '.join(map(str, self.chosen_)) or 'nothing'}", flush=True)
        self.features_ = _Features(x, self.chosen_)
        return self.features_.of_train(x, y)

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self.features_.of_new(x)

    def _search(self, x: pd.DataFrame, y: ndarray, holdout: ndarray) -> list[Candidate]:
        target = target_columns(y)[:, :_TARGETS].astype(float)
        target /= target.std(axis=0) + 1e-300
        residuals, importance = _residuals(TargetEncoding(fewest=30).fit_transform(x, y), target, holdout, self.task)
        ranked = sorted(x.columns, key=lambda name: -importance.get(name, importance.get(f"{name}: mean 0", 0)))
        features = _Features(x, [])
        bins = {one: features.bins(one, x) for one in _candidates(x, ranked, self.top)}
        chosen = _selected(bins, residuals, self.most)
        if not chosen:
            return []
        richer = TargetEncoding(fewest=30).fit_transform(_Features(x, chosen).of_train(x, y), y)
        return chosen if (_residuals(richer, target, holdout, self.task)[0] ** 2).sum() < (residuals**2).sum() else []


class _Features:
    """Computes candidates from what the train rows show."""

    def __init__(self, train: pd.DataFrame, chosen: list[Candidate]) -> None:
        self._chosen, self._tables = chosen, {one: self._table(one, train) for one in chosen}
        self._encoding = TargetEncoding(smoothing=_SMOOTHING)

    def of_train(self, x: pd.DataFrame, y: ndarray) -> pd.DataFrame:
        return self._added(x, self._encoding.fit_transform(self._keys(x), y), own=1)

    def of_new(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._added(x, self._encoding.transform(self._keys(x)), own=0)

    def bins(self, candidate: Candidate, x: pd.DataFrame) -> ndarray:
        """A number for each train row: its key's, or that of the quantile of its value."""
        if candidate.kind == "target":
            return pd.factorize(_key(x, candidate.columns))[0].astype("int32")
        values = self._values(candidate, self._table(candidate, x), x, own=1)
        few = values[:: len(values) // 2000 + 1]
        cuts = np.nanquantile(few, np.arange(1, _BINS) / _BINS) if not np.isnan(few).all() else []
        return np.where(np.isnan(values), _BINS, np.searchsorted(cuts, values)).astype("int8")

    def _added(self, x: pd.DataFrame, encoded: pd.DataFrame, own: int) -> pd.DataFrame:
        plain = (one for one in self._chosen if one.kind != "target")
        added = {str(one): self._values(one, self._tables[one], x, own) for one in plain}
        return with_columns(x, added | dict(encoded.items()))

    def _keys(self, x: pd.DataFrame) -> pd.DataFrame:
        keys = {}
        for one in (one for one in self._chosen if one.kind == "target"):
            known = self._tables[one].index
            keys[str(one)] = pd.Categorical.from_codes(known.get_indexer(_key(x, one.columns)), range(len(known)))
        return pd.DataFrame(keys, index=x.index)

    @staticmethod
    def _table(candidate: Candidate, train: pd.DataFrame) -> Any:
        if candidate.kind in _OPERATIONS:
            return None
        if candidate.kind in _STATISTICS:
            groups = train[candidate.columns[0]].groupby(_key(train, candidate.columns[1:]))
            return groups.std() if candidate.kind == "std" else groups.mean()
        return pd.Series(_key(train, candidate.columns)).value_counts(sort=False)

    def _values(self, candidate: Candidate, table: Any, x: pd.DataFrame, own: int) -> ndarray:
        """`own` is 1 for the train rows, which must not count themselves."""
        kind, columns = candidate.kind, candidate.columns
        if kind == "count":
            return table.reindex(_key(x, columns), fill_value=0).to_numpy(float) - own
        first = x[columns[0]].to_numpy(float)
        with np.errstate(all="ignore"):
            if kind in _OPERATIONS:
                values = _OPERATIONS[kind](first, x[columns[1]].to_numpy(float))
            else:
                found = table.reindex(_key(x, columns[1:])).to_numpy(float)
                values = first - found if kind == "from mean" else first / found if kind == "over mean" else found
        return np.where(np.abs(values) < 1e30, values, np.nan)


def _candidates(x: pd.DataFrame, ranked: list[str], top: int) -> Iterator[Candidate]:
    categories, distinct = set(categories_of(x)), x.nunique()
    amounts = [name for name in ranked if name not in categories and distinct[name] > 5][:top]
    keys = [name for name in ranked if 1 < distinct[name] <= len(x) / (2 if name in categories else 8)][:top]
    yield from (Candidate(kind, pair) for pair, kind in product(combinations(amounts, 2), _OPERATIONS))
    singles = [(name,) for name in keys if name not in categories and distinct[name] > 5]
    for columns in (*singles, *combinations(keys, 2), *combinations(keys[: top * 2 // 3], 3)):
        yield from (Candidate(kind, columns) for kind in ("target", "count"))
    groups = [name for name in keys if 2 < distinct[name] <= len(x) / _ROWS_A_GROUP]
    for pair, kind in product(product(amounts[: top // 2 + 1], groups[: top // 2 + 1]), _STATISTICS):
        if pair[0] != pair[1]:
            yield Candidate(kind, pair)


def _key(x: pd.DataFrame, columns: tuple[str, ...]) -> ndarray:
    key = np.zeros(len(x), "uint64")
    for name in columns:
        column = x[name]
        values = column.array.codes if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy(float)
        key = key * np.uint64(1_000_003) + pd.util.hash_array(values)
    return key


def _residuals(x: pd.DataFrame, target: ndarray, holdout: ndarray, task: Task) -> tuple[ndarray, dict[str, float]]:
    """Of a quick booster under two-fold CV, with each column's share of its gains."""
    import lightgbm

    settings = {
        "learning_rate": 0.15, "num_leaves": int(np.clip(len(x) ** 0.5 / 6, 6, 31)), "feature_fraction": 0.6,
        "max_bin": 63, "lambda_l2": 5, "num_threads": task.threads, "seed": task.seed, "verbosity": -1,
        "deterministic": True, "force_col_wise": True,
    }  # fmt: skip
    matrix, residuals, gains = as_matrix(x), target.copy(), np.zeros(x.shape[1])
    categories = [*map(x.columns.get_loc, categories_of(x))]
    for held, column in product((holdout, ~holdout), range(target.shape[1])):
        data = lightgbm.Dataset(matrix[~held], target[~held, column], categorical_feature=categories)
        watched = [data.create_valid(matrix[held], target[held, column])]
        model = lightgbm.train(settings, data, 150, watched, callbacks=[lightgbm.early_stopping(8, verbose=False)])
        residuals[held, column] -= model.predict(matrix[held], num_threads=task.threads)
        gains += model.feature_importance("gain")
    return residuals - residuals.mean(axis=0), dict(zip(x.columns, gains, strict=True))


def _selected(bins: dict[Candidate, ndarray], residuals: ndarray, most: int) -> list[Candidate]:
    """Forward selection. What a chosen one explains is taken from the residuals, so that its near copies drop out."""
    chosen: list[Candidate] = []
    pool = list(bins)
    while len(chosen) < most:
        evidence = {one: _evidence(bins[one], residuals) for one in pool}
        if not (pool := sorted((one for one in pool if evidence[one] > _LEAST_EVIDENCE), key=lambda k: -evidence[k])):
            break
        chosen.append(pool.pop(0))
        own = bins[chosen[-1]]
        sizes = np.bincount(own) + _SMOOTHING
        residuals = residuals - np.column_stack([(np.bincount(own, one) / sizes)[own] for one in residuals.T])
    return chosen


def _evidence(bins: ndarray, residuals: ndarray) -> float:
    """How far the residuals of different rows in one bin agree, in standard errors."""
    weights, agreement, variance = 1 / (np.bincount(bins) + _SMOOTHING), 0.0, 1e-300
    for column in residuals.T:
        squared = column * column
        sums, squares, fourths = (np.bincount(bins, one) for one in (column, squared, squared * squared))
        agreement += weights @ (sums**2 - squares)
        variance += 2 * weights**2 @ (squares**2 - fourths)
    return float(agreement / np.sqrt(max(variance, 1e-300)))
