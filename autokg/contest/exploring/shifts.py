"""Finds columns whose test values are spread otherwise than their train values, where the folds do not mirror that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import one_line
from autokg.contest import splits
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import figures
from autokg.contest.exploring.figures import Sample
from autokg.contest.reading import columns, limits

# The share of the test rows that would have to change for the two to look alike.
_NOTABLE = 0.2
_CALENDAR = {"time", "timestamp", "date", "day", "week", "month", "quarter", "year", "season", "period"}
_FEWEST_ROWS = 20


@dataclass
class Shift:
    name: str
    size: float
    detail: str
    # The flag whose folds would mirror it, if there is one.
    flag: str = ""


class Search:
    def __init__(self, data: Dataset, sample: Sample) -> None:
        self._data, self._rows = data, sample.rows
        validation = data.competition.validation
        self._is_timed = validation.scheme == "time" or bool(validation.span)
        self._train, self._test = np.arange(sample.rows), sample.rows + np.arange(sample.test_rows)
        self._is_late: ndarray | None = None
        if validation.scheme == "grouped" and validation.column in data.test.columns:
            # The rows of a group rise and fall together, and so count as one.
            for_train, for_test = (
                np.unique(splits.groups(validation, table[[validation.column]].take(places)), return_index=True)[1]
                for table, places in ((data.train, sample.places), (data.test, sample.test_places))
            )
            self._train, self._test = self._train[for_train], self._test[for_test]
        elif validation.scheme == "time":
            moments = splits.clock(data.train[validation.column].take(sample.places))
            self._is_late = moments > np.nanmax(moments) - (validation.span or 0)

    def in_column(self, name: str, values: ndarray, levels: list[str] | None) -> Shift | None:
        if min(len(self._train), len(self._test)) < _FEWEST_ROWS:
            return None
        bins = figures.binned(values, levels)
        train, test = bins[self._train], bins[self._test]
        size = beyond = figures.shift(train, test, 4 if len(self._data.competition.columns) < limits.WIDE else 6)
        if size >= _NOTABLE and self._is_late is not None and 0 < self._is_late.sum() < len(train):
            # What has drifted as far within the train rows is in the forward folds' scores already.
            beyond -= figures.shift(train[~self._is_late], train[self._is_late])
        if beyond < _NOTABLE or self._is_expected(name, values[: self._rows]):
            return None
        sides = values[: self._rows], values[self._rows :]
        return Shift(name, size, self._difference(name, *sides, levels), self._flag(name, *sides, levels))

    def _flag(self, name: str, train: ndarray, test: ndarray, levels: list[str] | None) -> str:
        train, test = train[~np.isnan(train)], test[~np.isnan(test)]
        if not len(train) or not len(test) or self._data.competition.columns[name] in ("text", "list"):
            return ""
        if levels is None and (test > train.max()).mean() >= _NOTABLE and len(np.unique(train)) > 10:
            return f"--time '{name}'"
        is_new = (~np.isin(test, train)).mean() >= _NOTABLE
        return f"--group '{name}'" if is_new and 1 < len(np.unique(train)) < len(train) / 2 else ""

    def _is_expected(self, name: str, train: ndarray) -> bool:
        """The column that the folds go by, a forecast's calendar, and ids and counters."""
        competition, cells = self._data.competition, self._data.train[name].head(5000)
        kind, words = competition.columns[name], columns.words(name)
        if kind == "file" or name in (competition.validation.column, competition.id_column):
            return True
        if self._is_timed and (kind == "date" or words & _CALENDAR):
            return True
        is_distinct = len(np.unique(train[~np.isnan(train)])) > 0.95 * len(train)
        counts_up = kind == "number" and cells.is_monotonic_increasing and cells.nunique() > _FEWEST_ROWS
        return counts_up or (is_distinct and (kind in ("category", "code") or "id" in words))

    def _difference(self, name: str, train: ndarray, test: ndarray, levels: list[str] | None) -> str:
        kind, gaps = self._data.competition.columns[name], [np.isnan(side).mean() for side in (train, test)]
        if abs(gaps[0] - gaps[1]) >= _NOTABLE / 2 or max(gaps) == 1:
            return f"missing in {gaps[0]:.0%} of the train rows and {gaps[1]:.0%} of the test rows"
        if levels is None:
            ours, theirs = (
                " to ".join(_spelled(end, kind) for end in np.nanquantile(side, [0.1, 0.9])) for side in (train, test)
            )
            what = "its length is " if kind in ("text", "list") else ""
            return f"{what}mostly {ours} in the train rows, and {theirs} in the test rows"
        if (unseen := (~np.isin(test, train) & ~np.isnan(test)).mean()) >= _NOTABLE:
            return f"{unseen:.0%} of the test rows have a value that the sampled train rows lack"
        shares = np.array([[(side == level).mean() for side in (train, test)] for level in range(len(levels))])
        most = int(np.abs(shares[:, 0] - shares[:, 1]).argmax())
        in_train, in_test = shares[most]
        return f"{in_train:.0%} of the train rows and {in_test:.0%} of the test rows are {one_line(levels[most], 40)}"


def _spelled(number: float, kind: str) -> str:
    return str(pd.Timestamp(number, unit="D").date()) if kind == "date" else f"{number:.4g}"
