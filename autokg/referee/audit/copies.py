"""Takes the held-out rows' copies out of every table that a replay reads, whatever its format or its column names.

This runs in the replay's process, which has no validation labels. A table that copies the validation rows copies the
fold's train rows too, and their labels show which of its columns is the label.
"""

import functools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest import side_tables
from autokg.contest.dataset import Dataset
from autokg.contest.reading import tables

# The file in which a replay lists the tables that it changed.
FINDINGS = "copies"
_MAX_KEYS, _MAX_COLUMNS, _SAMPLE = 30, 200, 20_000
_MIN_ROWS = 10
# With fewer values than this, a good feature may be in the labels' order too.
_MIN_LEVELS = 30
# Columns identify rows if this share of the rows differ in them.
_DISTINCT = 0.7
# A table is lopsided if it has this many times as large a share of the validation rows as of the test rows.
_LOPSIDED = 3
_TRAIN, _VALIDATION, _TEST = range(3)


@dataclass
class Finding:
    """A table that was changed."""

    # Empty for one that was not read from a named file.
    path: str
    has_labels: bool
    # Whether it has the test rows rather than the validation rows.
    is_for_test: bool = False


@dataclass
class Copies:
    # A sample of the fold's train rows, its validation rows and the test rows, and which of these each row is.
    rows: pd.DataFrame
    sides: ndarray
    # Of the train rows.
    labels: pd.Series
    id_column: str
    # The name of the folder with the competition's own files.
    own_folder: str
    # Whether rows are also dropped from tables in which no label is recognised.
    drops: bool

    @classmethod
    def of(cls, data: Dataset, fitted: ndarray, validated: ndarray, *, drops: bool) -> "Copies":
        competition, fitted = data.competition, fitted[:: len(fitted) // _SAMPLE + 1]
        names = [name for name, kind in competition.columns.items() if kind != "list" and _is_flat(data.test[name])]
        names = [name for name in names if name != competition.id_column]
        levels = data.train[names].iloc[fitted[:2000]].nunique().sort_values(ascending=False, kind="stable")
        keys = [competition.id_column, *levels.index[:_MAX_KEYS]]
        parts = [data.train[keys].iloc[fitted], data.train[keys].iloc[validated], data.test[keys]]
        sides = np.repeat([_TRAIN, _VALIDATION, _TEST], [len(part) for part in parts])
        labels = data.train[competition.targets[0]].iloc[fitted]
        rows = pd.concat(parts, ignore_index=True)
        return cls(rows, sides, labels, competition.id_column, data.files.folder.name, drops)

    def install(self, log: Path) -> None:
        """Wraps pandas' readers and that of `task.table`. Each `Finding` becomes a line of `log`."""
        self._log = log
        for name in dir(pd):
            if name.startswith("read_"):
                setattr(pd, name, self._filtering(getattr(pd, name)))
        side_tables.read = self._filtering(side_tables.read)

    def _filtering(self, read: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(read)
        def filtered(*arguments: Any, **named: Any) -> Any:
            table, source = read(*arguments, **named), next(iter([*arguments, *named.values()]))
            path = os.path.abspath(source) if isinstance(source, str | Path) and os.path.exists(source) else ""
            # A table that cannot be compared holds no evidence, and must not fail the experiment.
            with suppress(Exception):
                if isinstance(table, pd.DataFrame) and (found := self.without(table, path)):
                    with self._log.open("a") as log:
                        print(json.dumps(vars(found[1])), file=log)
                    return found[0]
            return table

        return filtered

    def without(self, table: pd.DataFrame, path: str) -> tuple[pd.DataFrame, Finding] | None:
        """The table with its copies of held-out labels shuffled, or else without its copies of held-out rows.

        Test rows are treated as validation rows are, so that a join to a table for each side loses the same for both.
        """
        plain = table.reset_index(drop=table.index.name is None or table.index.name in table.columns)
        dropped, is_for_test = np.zeros(len(table), bool), False
        for pairs in self._keys(plain):
            if (matches := self._matches(plain, pairs)) is None:
                continue
            is_held_out = (matches >= 0) & (self.sides[matches] != _TRAIN)
            counts = np.bincount(self.sides[np.unique(matches[matches >= 0])], minlength=3)
            _, validation, test = counts / np.bincount(self.sides, minlength=3).clip(1)
            # An outside table with most rows of both kinds may hold the answers as well.
            is_suspect = validation > _LOPSIDED * test or (validation > 0.5 and self.own_folder not in Path(path).parts)
            if is_suspect and (names := self._label_columns(table, pairs, matches)):
                source, table = np.arange(len(table)), table.copy()
                source[is_held_out] = np.random.RandomState(0).choice(len(table), is_held_out.sum())
                for name in names:
                    table[name] = table[name].iloc[source].set_axis(table.index)
                return table, Finding(path, has_labels=True)
            if self.drops and self.id_column not in pairs and max(validation, test) > _LOPSIDED * min(validation, test):
                dropped, is_for_test = dropped | is_held_out, bool(test > validation)
        return (table[~dropped], Finding(path, False, is_for_test)) if dropped.any() else None

    def _keys(self, table: pd.DataFrame) -> Iterator[dict[str, Any]]:
        """Ways to join, as {our column: theirs}: by the id, by columns named alike, and by their values too."""
        theirs = {str(name): name for name in table.columns[:_MAX_COLUMNS] if _is_flat(table[name])}
        named = {name: theirs[found] for name in self.rows if (found := tables.match(name, theirs))}
        if self.id_column in named:
            yield {self.id_column: named[self.id_column]}
        others = [name for name in theirs.values() if name not in named.values()]
        named.pop(self.id_column, None)
        yield named
        sample, renamed = table.iloc[:: len(table) // _SAMPLE + 1], {}
        for name, ours in list(self.rows.items())[1:9]:
            if others and name not in named and ours.nunique() > len(ours) / 4:
                known = _hashed(ours, ours)
                shared = [len(np.intersect1d(_hashed(sample[other], ours), known)) for other in others]
                if max(shared) >= _MIN_ROWS:
                    renamed[name] = others.pop(int(np.argmax(shared)))
        if renamed:
            yield named | renamed

    def _matches(self, table: pd.DataFrame, pairs: dict[str, Any]) -> ndarray | None:
        """For each row of the table, its place in `rows` or -1. None unless the columns identify rows."""
        ours, theirs = np.zeros(len(self.rows), "uint64"), np.zeros(len(table), "uint64")
        for name, other in pairs.items():
            own, found = _hashed(self.rows[name], self.rows[name]), _hashed(table[other], self.rows[name])
            # A column that is spelled otherwise has no value in common, and is left out.
            if np.isin(found[:_SAMPLE], own).any():
                ours, theirs = ours * np.uint64(31) + own, theirs * np.uint64(31) + found
        # Of equal rows, a held-out one counts.
        distinct, last = np.unique(ours[::-1], return_index=True)
        if len(distinct) < _DISTINCT * len(ours):
            return None
        places = pd.Index(distinct).get_indexer(pd.Index(theirs))
        return np.where(places >= 0, len(ours) - 1 - last[places], -1)

    def _label_columns(self, table: pd.DataFrame, pairs: dict[str, Any], matches: ndarray) -> list[Any]:
        rows = np.flatnonzero((matches >= 0) & (matches < len(self.labels)))[:_SAMPLE]
        names = [name for name in table.columns[:_MAX_COLUMNS] if name not in pairs.values()]
        names = [name for name in names if not tables.match(str(name), self.rows.columns)]
        labels = self.labels.iloc[matches[rows]]
        return [name for name in names if len(rows) >= _MIN_ROWS and _repeats(table[name].iloc[rows], labels)]


def _repeats(column: pd.Series, labels: pd.Series) -> bool:
    """Whether the column is the labels: as they are, under other names, or on another scale."""
    spelled = [tables.as_text(cells.map(str) if cells.dtype == object else cells) for cells in (column, labels)]
    theirs, ours = (pd.factorize(cells)[0] for cells in spelled)
    rarer = len(ours) - np.bincount(ours).max()
    if rarer < _MIN_ROWS / 2:
        return False
    if (spelled[0].to_numpy() != spelled[1].to_numpy()).sum() <= 0.05 * rarer:
        return True
    if max(theirs.max(), ours.max()) < len(ours) / 5:
        counts = pd.DataFrame({"theirs": theirs, "ours": ours}).value_counts()
        return all(len(ours) - counts.groupby(level=side).max().sum() <= 0.05 * rarer for side in (0, 1))
    if labels.dtype.kind not in "iuf" or ours.max() < _MIN_LEVELS:
        return False
    order = np.argsort(labels.to_numpy(float))
    steps = np.diff(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)[order])
    return bool(abs(np.nan_to_num(np.sign(steps))[np.diff(labels.to_numpy(float)[order]) > 0].mean()) > 0.9)


def _hashed(column: pd.Series, like: pd.Series) -> ndarray:
    """A hash of each cell, read as the kind of value that `like` has."""
    if like.dtype.kind in "iuf":
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        # Single precision forgives the last digits, which a round trip through text changes.
        cells = np.nan_to_num(numbers.astype("float32") if like.dtype.kind == "f" else numbers, nan=-np.pi)
        return pd.util.hash_array(cells + 0)
    text = column.astype("str").fillna("").str.strip().str.casefold().str.removesuffix(" 00:00:00")
    return pd.util.hash_array(text.to_numpy(object))


def _is_flat(column: pd.Series) -> bool:
    return isinstance(column, pd.Series) and all(map(pd.api.types.is_scalar, column.iloc[:100]))
