"""Detects target leakage in a lookup table: a target encoding that was fitted on the validation labels.

External data can know a group's true mean, but not the sampling noise in this train table's mean. A column that
explains that noise too was computed from these labels.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.reading import tables
from autokg.referee.audit.lookups import KEY
from autokg.referee.scorer import Scorer

_MIN_ROWS = 20
_MAX_COLUMNS = 100
_MAX_TARGETS = 10
# A leak leaves less than this share of the sampling variance unexplained, at this significance level.
_UNEXPLAINED, _P_VALUE = 0.05, 1e-8


class TargetEncodings:
    def __init__(self, scorer: Scorer, fold: int) -> None:
        self._data, self._folds, self._fold = scorer.data, scorer.folds, fold
        self._validated = scorer.folds.rows(fold)[1]

    def find(self, table: pd.DataFrame) -> str | None:
        """A description of the leak, if there is one."""
        values = {name: _as_numbers(table[name]) for name in table.columns[:_MAX_COLUMNS] if name != KEY}
        for key, matches in self._joins(table):
            is_by_row = len(np.unique(matches[matches >= 0])) > 0.7 * (matches >= 0).sum()
            for name, column in values.items():
                if column is None or name == key or name in self._data.test.columns:
                    continue
                looked_up = np.where(matches >= 0, column[matches], np.nan)
                for by, groups in self._groupings(looked_up) if is_by_row else [(key, matches)]:
                    if self._is_target_mean(looked_up, groups):
                        return f"the target's mean by {by}, computed with the validation rows' labels"
        return None

    @cached_property
    def _keys(self) -> dict[str, pd.Series]:
        kinds = self._data.competition.columns
        return {name: _as_keys(self._data.train[name]) for name in self._data.test if kinds.get(name) != "list"}

    @cached_property
    def _targets(self) -> list[ndarray]:
        return self._data.form.label_features(self._data.truth, _MAX_TARGETS)

    def _joins(self, table: pd.DataFrame) -> Iterator[tuple[str, ndarray]]:
        """Each way to join the train rows to the table: the key's name, and each train row's match or -1."""
        rows = len(self._data.train)
        if len(table) in (rows, rows + len(self._data.test)):
            yield "row", np.arange(rows)
        shared = {own: name for own in table.columns if (name := tables.match(own, self._keys))}
        pairs = [[pair] for pair in shared.items()] + [list(shared.items())] * (len(shared) > 1)
        for own in {KEY, table.columns[0]}.intersection(table.columns).difference(shared):
            pairs += [[(own, name)] for name in self._keys]
        for pair in pairs:
            theirs = pd.MultiIndex.from_arrays([_as_keys(table[own]) for own, _ in pair])
            if theirs.nunique() > 0.9 * len(theirs):
                first = np.flatnonzero(~theirs.duplicated())
                found = theirs[first].get_indexer(pd.MultiIndex.from_arrays([self._keys[name] for _, name in pair]))
                if (found[self._validated] >= 0).sum() >= min(_MIN_ROWS, len(self._validated)):
                    yield " and ".join(name for _, name in pair), np.where(found >= 0, first[found], -1)

    def _groupings(self, looked_up: ndarray) -> Iterator[tuple[str, ndarray]]:
        """The train columns of which the looked-up values are a function, as group codes."""
        levels = pd.factorize(looked_up)[0]
        for name, groups in self._groups.items():
            if levels.max() <= groups.max():
                last = np.zeros(groups.max() + 1, int)
                last[groups] = levels
                if (last[groups] == levels).mean() > 0.99:
                    yield name, groups

    @cached_property
    def _groups(self) -> dict[str, ndarray]:
        coded = {name: pd.factorize(column)[0] for name, column in self._keys.items()}
        return {name: groups for name, groups in coded.items() if groups.max() < 0.7 * len(groups)}

    def _is_target_mean(self, looked_up: ndarray, groups: ndarray) -> bool:
        """Whether this is a target encoding fitted on all rows or, as a shared cache would be, on another fold's."""
        others = [fold for fold in range(self._folds.count) if fold != self._fold][:_MAX_TARGETS]
        for rows in (np.arange(len(groups)), *(self._folds.rows(fold)[0] for fold in others)):
            rows = rows[np.isfinite(looked_up[rows])]
            if np.isin(self._validated, rows).mean() > 0.3:
                codes = np.unique(groups[rows], return_inverse=True)[1]
                if any(_explains_noise(looked_up[rows], target[rows], codes) for target in self._targets):
                    return True
        return False


def _explains_noise(value: ndarray, target: ndarray, groups: ndarray) -> bool:
    """A smoothed mean is (sum + m * prior) / (n + m), so the sum is linear in value * n, value, n and 1."""
    sizes, sums = np.bincount(groups), np.bincount(groups, target)
    value = np.bincount(groups, value) / sizes
    squares = np.bincount(groups, (target - (sums / sizes)[groups]) ** 2)
    varied = squares > 1e-12 * target.var()
    if (dof := int(varied.sum()) - 4) < 2:
        return False
    # The pooled variance includes pure groups, or mixed groups of two would all have the same sum.
    variance = np.full(len(sizes), squares.sum() / (sizes - 1).sum())
    if len(np.unique(target)) > 2:
        variance[varied] = np.minimum(variance[varied], squares[varied] / (sizes[varied] - 1))
    weights = 1 / np.sqrt(sizes * variance)
    terms = np.column_stack([value * sizes, value, sizes, np.ones(len(sizes))]) * weights[:, None]
    residuals = sums * weights - terms @ np.linalg.lstsq(terms, sums * weights, rcond=None)[0]
    share = max(float(residuals @ residuals) / dof, 1e-300)
    # Chernoff's bound on the chi-squared distribution.
    return share < _UNEXPLAINED and dof / 2 * (math.log(share) + 1 - share) < math.log(_P_VALUE)


def _as_keys(column: pd.Series) -> pd.Series:
    return tables.as_text(column).str.removesuffix(".0").str.removesuffix(" 00:00:00")


def _as_numbers(column: pd.Series) -> ndarray | None:
    try:
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).mean() > 0.5 else None
