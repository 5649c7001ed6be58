"""Slice finding: the values or ranges of one input over which some quantity, such as the loss, stands out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import one_line
from autokg.contest import splits
from autokg.contest.folds import BLOCKS
from autokg.referee.scorer import Scorer

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS = 100_000, 4_000_000, 400
_FEW_VALUES, _MOST_LEVELS = 12, 60
_QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
_FEWEST_ROWS = 10
# A slice that shares more of its rows than this with a better one says nothing new.
_OVERLAP = 0.7
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass
class Slice:
    column: str
    # Such as "is missing" or "from 3 to 7".
    condition: str
    # Places in the arrays that `Slicer.find` was given.
    rows: ndarray
    # Which column of those arrays stands out.
    output: int


class Slicer:
    def __init__(self, scorer: Scorer, places: ndarray) -> None:
        """`places` are among the validated rows. A sample of them is sliced, and `sample` has its places in those."""
        competition, folds = scorer.competition, scorer.folds
        kinds = {**competition.columns, **competition.train_only}
        names = [name for name in kinds if name in scorer.data.train and name not in competition.targets]
        names = names[:_MOST_COLUMNS]
        most = min(_MOST_ROWS, _MOST_CELLS // max(1, len(names)))
        self.sample = np.sort(np.random.RandomState(0).permutation(len(places))[:most])
        rows = folds.validated[places[self.sample]]
        self._blocks = scorer.blocks[places[self.sample]]
        self._cuts = [cut for name in names for cut in _cuts(name, scorer.data.train[name].iloc[rows], kinds[name])]
        if folds.forward:
            self._cuts.append(("the validation window", *_levels(pd.Series(folds.assignment[0, rows]))))

    def find(self, values: ndarray, deviations: float, most: int, *, both_ways: bool = False) -> list[Slice]:
        """Slices whose mean lies that many standard errors above both 0 and the mean of all rows.

        `values` has a column for each output. With `both_ways`, a mean below both counts too.
        """
        values, found = values[self.sample], list[tuple[float, int, int, int]]()
        for output, column in enumerate(values.T):
            low, high = sorted((0.0, column.mean()))
            for at, (_, codes, labels) in enumerate(self._cuts):
                counts, sums, error = self._totals(codes, len(labels), column)
                excess = np.maximum(sums - high * counts, (low * counts - sums) * both_ways)
                is_found = (excess > deviations * error) & (counts >= _FEWEST_ROWS) & (counts < len(codes))
                # By the effect size weighted with the rows, which is what mending a slice could gain.
                found += [
                    (excess[one] ** 2 / counts[one], at, one, output) for one in np.flatnonzero(is_found).tolist()
                ]
        chosen: list[tuple[Slice, ndarray]] = []
        for _, at, level, output in sorted(found, reverse=True):
            name, codes, labels = self._cuts[at]
            if sum(one.column == name for one, _ in chosen) >= 2:
                continue
            mask = codes == level
            if all((mask & other).sum() <= _OVERLAP * (mask | other).sum() for _, other in chosen):
                chosen.append((Slice(name, labels[level], self.sample[mask], output), mask))
            if len(chosen) == most:
                break
        return [one for one, _ in chosen]

    def _totals(self, codes: ndarray, levels: int, column: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        """Each level's number of rows, its sum, and the standard error of that."""
        cells = self._blocks * levels + codes
        rows, parts = (np.bincount(cells, one, BLOCKS * levels).reshape(BLOCKS, levels) for one in (None, column))
        counts, sums = rows.sum(axis=0), parts.sum(axis=0)
        means = sums / np.maximum(counts, 1)
        # Its own spread, so that one outlier makes no slice; and between blocks, since a group's rows err together.
        of_rows, of_blocks = np.bincount(codes, column**2, levels) - sums * means, ((parts - rows * means) ** 2).sum(0)
        # A few rows may agree by chance.
        return counts, sums, np.sqrt(np.maximum(of_rows, of_blocks) + 5 * column.var())


def _cuts(name: str, column: pd.Series, kind: str) -> Iterator[tuple[str, ndarray, list[str]]]:
    """Ways to split the rows: each a name, a level for each row, and what the levels mean."""
    if kind == "date":
        yield name, *_ranges(splits.clock(column), lambda days: f"{pd.Timestamp(days, unit='D'):%Y-%m-%d}")
        yield f"the weekday of {name}", *_levels(column.dt.day_of_week.map(dict(enumerate(_WEEKDAYS))))
        yield f"the month of {name}", *_levels(column.dt.month)
        yield f"the hour of {name}", *_levels(column.dt.hour)
    elif kind in ("text", "list"):
        lengths = [len(cell) if hasattr(cell, "__len__") else np.nan for cell in column]
        yield f"the length of {name}", *_ranges(np.array(lengths, float), "{:.0f}".format)
        if kind == "text":
            yield name, *_levels(column)
    elif kind == "number" and column.nunique() > _FEW_VALUES:
        yield name, *_ranges(column.to_numpy(float, na_value=np.nan), "{:.5g}".format)
    elif kind != "file":
        yield name, *_levels(column)


def _levels(column: pd.Series) -> tuple[ndarray, list[str]]:
    codes, distinct = pd.factorize(column)
    common = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(distinct)), kind="stable")[:_MOST_LEVELS]
    # The last is for the code -1.
    renumbered = np.r_[np.ones(len(distinct), "uint8"), 0].astype("uint8")
    renumbered[common] = np.arange(len(common)) + 2
    names = (f"{one:g}" if isinstance(one, float) else one_line(str(one), 40) for one in distinct[common])
    return renumbered[codes], ["is missing", f"is none of its {_MOST_LEVELS} commonest", *(f"= {one}" for one in names)]


def _ranges(values: ndarray, spelled: Callable[[float], str]) -> tuple[ndarray, list[str]]:
    is_known = np.isfinite(values)
    if not is_known.any():
        return np.zeros(len(values), "uint8"), ["is missing"]
    edges = np.unique(np.quantile(values[is_known], _QUANTILES, method="lower"))
    names = [*map(spelled, edges)]
    between = (f"in ({low}, {high}]" for low, high in pairwise(names))
    codes = np.where(is_known, np.searchsorted(edges, values) + 1, 0).astype("uint8")
    return codes, ["is missing", f"<= {names[0]}", *between, f"> {names[-1]}"]
