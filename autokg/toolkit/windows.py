"""Features of a position's surroundings in its sequence."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer, with_columns

_POSITION = "position"
_SMALL_ALPHABET = 8
_BRACKETS = ("()", "[]", "{}", "<>")


class Windows(Transformer):
    """For items that are positions of sequences: adds each input's values up to `width` positions away, its runs and
    its composition nearby, and, where brackets pair positions, the partner's values. `table` has a row for each
    position: its sequence, `position` and the inputs. Put it before TableFeatures. Label-free.
    """

    task: Task
    width: int = 4
    table: str = "positions.parquet"

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        inputs = self._inputs().iloc[:, 2:]
        symbols = {name: cells for name, cells in inputs.items() if cells.dtype.kind not in "iuf"}
        self.alphabets_ = {name: pd.Index(sorted(cells.dropna().unique())) for name, cells in symbols.items()}
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        inputs = self._inputs()
        key = inputs.columns[0]
        line = _Line(pd.factorize(inputs[key])[0])
        at = x[[key, _POSITION]].merge(inputs[[key, _POSITION]].assign(at=range(len(inputs))), how="left")["at"]
        rows = at.fillna(-1).to_numpy(int)
        columns = {name: self._encoded(inputs[name]) for name in inputs.columns[2:]}
        made: dict[str, Any] = {"to the end": line.at(line.ends - np.arange(len(inputs)), rows)}
        for name, values in columns.items():
            for step in (step for step in range(-self.width, self.width + 1) if step):
                made[f"{name} {step:+}"] = self._decoded(name, line.at(values, line.moved(rows, step)))
            made |= {f"{name} {part}": line.at(one, rows) for part, one in self._surroundings(name, values, line)}
        for name, alphabet in self.alphabets_.items():
            if (partners := _partners(columns[name], alphabet, line)) is not None:
                made |= self._paired(name, partners, columns, line, rows)
        # A held-out sequence's name is new, so a model can learn nothing from it.
        return with_columns(x.drop(columns=key), made)

    def _inputs(self) -> pd.DataFrame:
        table = self.task.table(self.table)
        if list(table.columns[1:2]) != [_POSITION]:
            raise ValueError(f"Windows needs a table whose first columns are the sequence and `{_POSITION}`")
        return table

    def _encoded(self, cells: pd.Series) -> ndarray:
        if cells.name not in self.alphabets_:
            return cells.to_numpy("float32", na_value=np.nan)
        codes = self.alphabets_[cells.name].get_indexer(cells)
        return np.where(codes < 0, np.nan, codes).astype("float32")

    def _decoded(self, name: str, values: ndarray) -> Any:
        if name not in self.alphabets_:
            return values
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), self.alphabets_[name])

    def _surroundings(self, name: str, values: ndarray, line: "_Line") -> Iterator[tuple[str, ndarray]]:
        if name not in self.alphabets_:
            for reach in (self.width, 4 * self.width):
                yield f"mean within {reach}", line.mean(np.nan_to_num(values), reach)
            return
        is_new = (np.diff(values, prepend=np.nan) != 0) | (line.starts == np.arange(len(values)))
        runs = _Line(np.cumsum(is_new))
        yield "run before", np.arange(len(values)) - runs.starts
        yield "run after", runs.ends - np.arange(len(values))
        for code, symbol in enumerate(self.alphabets_[name] if len(self.alphabets_[name]) <= _SMALL_ALPHABET else []):
            yield f"share of {symbol} nearby", line.mean(values == code, 3 * self.width)

    def _paired(
        self, name: str, partners: ndarray, columns: dict[str, ndarray], line: "_Line", rows: ndarray
    ) -> dict[str, Any]:
        own = np.where(rows < 0, -1, partners[rows])
        made = {f"{name}: distance to the partner": np.where(own < 0, 0, own - rows).astype("float32")}
        # The first of the other inputs is taken for the sequence itself.
        for other, values in [(other, values) for other, values in columns.items() if other != name][:1]:
            for step in (-1, 1):
                beside = line.at(values, line.moved(own, step))
                made[f"{name}: {other} {step:+} from the partner"] = self._decoded(other, beside)
            for step in range(-3, 4):
                theirs = line.at(line.at(values, partners), line.moved(rows, step))
                made[f"{name}: {other} of the partner of {step:+}"] = self._decoded(other, theirs)
        return made


class _Line:
    """Sequences laid end to end. A place is an index into them all, and -1 is no place."""

    def __init__(self, numbers: ndarray) -> None:
        """`numbers` tells each place's sequence, and never falls."""
        self.starts, self.ends = (np.searchsorted(numbers, numbers, side) for side in ("left", "right"))

    def moved(self, places: ndarray, step: int) -> ndarray:
        is_inside = (places >= 0) & (self.starts[places] <= places + step) & (places + step < self.ends[places])
        return np.where(is_inside, places + step, -1)

    def at(self, values: ndarray, places: ndarray) -> ndarray:
        return np.where(places < 0, np.nan, values[places]).astype("float32")

    def mean(self, values: ndarray, reach: int) -> ndarray:
        totals, places = np.r_[0, np.cumsum(values, dtype=float)], np.arange(len(values))
        low, high = np.maximum(places - reach, self.starts), np.minimum(places + reach + 1, self.ends)
        return (totals[high] - totals[low]) / (high - low)


def _partners(codes: ndarray, alphabet: pd.Index, line: _Line) -> ndarray | None:
    """The place of each bracket's match, and -1 elsewhere. None for a column that is no bracket notation."""
    kinds = [alphabet.get_indexer(list(pair)) for pair in _BRACKETS if {*pair} <= {*alphabet}]
    if not kinds or len(alphabet) > 2 * len(kinds) + 4:
        return None
    partners = np.full(len(codes), -1)
    for opening, closing in kinds:
        waiting: list[int] = []
        places = np.flatnonzero((codes == opening) | (codes == closing))
        for place, start, opens in zip(
            *(one.tolist() for one in (places, line.starts[places], codes[places] == opening)), strict=True
        ):
            if opens:
                waiting.append(place)
            elif waiting and waiting[-1] >= start:
                partners[place] = match = waiting.pop()
                partners[match] = place
    return partners
