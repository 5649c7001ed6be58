"""Looks for what gives the target away: a column, its gaps, the id, a file's path or the order of the rows.

One measure serves them all. The rows are sorted by the suspect, and each is asked to predict the next: 1 means that
neighbours always share their target, and 0 that they are as unlike as any two rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import counted
from autokg.contest import splits
from autokg.contest.dataset import Dataset
from autokg.contest.exploring.figures import Sample
from autokg.contest.reading.tables import as_text

# An honest input explains nearly all of a quantity more often than it settles nearly every class.
_TELLING = {"classes": 0.9, "values": 0.97}
_MOST_TARGETS = 6
_FEWEST_PAIRS = 40
# Of neighbours that would differ by chance. With fewer, agreement proves nothing.
_FEWEST_UNLIKE = 15
_ROWS_IN_A_ROW = 3000
_FARTHEST = 3


@dataclass
class Leak:
    kind: Literal["column", "gaps", "path", "id", "order", "neighbour"]
    name: str
    # What was measured, in a few words.
    detail: str


class Search:
    def __init__(self, data: Dataset, sample: Sample) -> None:
        self._data, self._sample = data, sample
        competition, truth = data.competition, data.truth[sample.places]
        validation = competition.validation
        self._are_classes = not data.form.is_continuous
        self._targets = truth.reshape(len(truth), -1)[:, :_MOST_TARGETS].T
        if self._are_classes:
            self._targets = self._targets.astype(int)
            self._chance = np.array([1 - (np.bincount(one) ** 2).sum() / len(one) ** 2 for one in self._targets])
        else:
            self._targets = pd.DataFrame(self._targets.T).rank(pct=True).to_numpy().T
            self._chance = 2 * self._targets.var(axis=1)
        is_grouped = validation.scheme == "grouped" and validation.column in data.train.columns
        self._groups = splits.groups(validation, data.train.take(sample.places)) if is_grouped else None
        self._first_labels = {
            name: data.train[name].head(_ROWS_IN_A_ROW).to_numpy() for name in competition.targets[:_MOST_TARGETS]
        }
        # Where the rows follow time, the ones close together are expected to be alike.
        self._is_timed = validation.scheme == "time" or bool(validation.span)

    def in_column(self, name: str, values: ndarray) -> Leak | None:
        """`values` are the sample's train rows as numbers."""
        kind, cells = self._data.competition.columns[name], self._data.train[name]
        if self._is_timed and (kind == "date" or name == self._data.competition.validation.column):
            return None
        if kind == "file":
            found = [(self._data.files.find(str(cell)) or [str(cell)])[0] for cell in cells.take(self._sample.places)]
            return self._sorted_by("path", name, np.array(found, object))
        if kind == "text":
            return self._gaps(name, values) or self._sorted_by("column", name, self._spelled(cells))
        if self._is_timed and kind == "number" and cells.head(_ROWS_IN_A_ROW).is_monotonic_increasing:
            return None
        return self._gaps(name, values) or self._sorted_by("column", name, values) or self._in_neighbour(name, cells)

    def in_layout(self) -> Iterator[Leak]:
        if self._is_timed:
            return
        name, places = self._data.competition.id_column, self._sample.places
        ids = self._data.train[name]
        # Ids that merely count the rows say what the order says.
        if name not in self._data.competition.columns and not ids.is_monotonic_increasing:
            is_number = pd.api.types.is_numeric_dtype(ids)
            if leak := self._sorted_by("id", name, ids.take(places).to_numpy() if is_number else self._spelled(ids)):
                yield leak
        if leak := self._sorted_by("order", name if ids.is_monotonic_increasing else "", places):
            yield leak

    def _spelled(self, cells: pd.Series) -> ndarray:
        return as_text(cells.take(self._sample.places)).str[:60].to_numpy(object)

    def _sorted_by(self, kind: Literal["column", "path", "id", "order"], name: str, keys: ndarray) -> Leak | None:
        order = np.argsort(keys, kind="stable")
        first, second = order[:-1], order[1:]
        if self._groups is not None:
            # The folds keep groups whole, so that its rows are alike gives nothing away.
            apart = self._groups[first] != self._groups[second]
            first, second = first[apart], second[apart]
        if len(first) < _FEWEST_PAIRS:
            return None
        steps = self._targets[:, first] - self._targets[:, second]
        explained = 1 - np.mean(steps != 0 if self._are_classes else steps**2, axis=1) / (self._chance + 1e-12)
        explained[self._chance * len(first) < (_FEWEST_UNLIKE if self._are_classes else 1)] = 0
        if explained.max() < _TELLING["classes" if self._are_classes else "values"]:
            return None
        target = self._data.competition.targets[explained.argmax()]
        return Leak(kind, name, f"alone it explains {explained.max():.1%} of {target}")

    def _gaps(self, name: str, values: ndarray) -> Leak | None:
        """A cell that is only ever filled, or only ever empty, for one class, as a date of cancelling would be."""
        absent, competition = np.isnan(values), self._data.competition
        if not self._are_classes or absent.all() or not absent.any():
            return None
        for rows, state in ((~absent, "filled"), (absent, "empty")):
            cases = rows.sum() if self._groups is None else len(np.unique(self._groups[rows]))
            for target, labels in zip(competition.targets, self._targets, strict=False):
                counts = np.bincount(labels[rows])
                label, hits = counts.argmax(), counts.max()
                share = (labels == label).mean()
                is_pure = hits >= 0.99 * rows.sum() and share <= 0.6 and share**cases < 1e-10
                if is_pure and hits >= 0.25 * share * len(labels):
                    where = f"{target} is {competition.classes[label]}"
                    return Leak("gaps", name, f"{where} in {hits:,} of the {rows.sum():,} rows where it is {state}")
        return None

    def _in_neighbour(self, name: str, column: pd.Series) -> Leak | None:
        """A lag or a lead of the target. Each row's answer can then be read from the inputs of another."""
        cells = np.asarray(column.array[:_ROWS_IN_A_ROW])
        for target, labels in self._first_labels.items():
            if (cells.dtype.kind in "biuf") != (labels.dtype.kind in "biuf") or cells.dtype.kind in "mM":
                continue
            own, likeness = _share_equal(cells, labels), _share_equal(labels, np.roll(labels, len(labels) // 3))
            for offset in self._offsets(len(labels)):
                base = max(own, likeness)
                found = _share_equal(cells[max(0, -offset) :], labels[max(0, offset) :])
                # Rows that went to the test table break the chain, so not every row has to match.
                if (1 - base) * len(labels) >= 50 and found - base >= 0.5 * (1 - base):
                    where = f"{counted(abs(offset), 'row')} {'below' if offset > 0 else 'above'}"
                    return Leak("neighbour", name, f"in {found:.0%} of the rows it equals the {target} {where}")
        return None

    def _offsets(self, rows: int) -> list[int]:
        """A few rows either way and, where several series share each moment, one moment either way."""
        distances, validation = {*range(1, _FARTHEST + 1)}, self._data.competition.validation
        if validation.scheme == "time":
            moments = self._data.train[validation.column].head(rows)
            distances.add(max(1, min(int((moments == moments.iloc[0]).sum()), rows // 2)))
        return [way * distance for distance in sorted(distances) for way in (-1, 1)]


def _share_equal(first: ndarray, second: ndarray) -> float:
    rows = min(len(first), len(second))
    return np.count_nonzero(first[:rows] == second[:rows]) / max(1, rows)
