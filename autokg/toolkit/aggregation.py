"""Features from the competition's side tables."""

import hashlib
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import listing
from autokg.contest.reading import tables
from autokg.contest.splits import clock
from autokg.runtime.task import Task
from autokg.toolkit import summaries
from autokg.toolkit.checks import CheckError
from autokg.toolkit.parts import Transformer, with_columns

# The time columns of the inputs and of the side table. Either may be None.
TimeColumns = tuple[str | None, str | None]

# A date that comes before nearly all of a key's rows, as a birthday does, is not the moment of the prediction.
_LEAST_WITH_A_PAST = 0.2


class Aggregates(Transformer):
    """Group-by aggregates of a side `table` (a file name, or a list to concatenate), joined by `on`: a column, a list,
    or `{"ours": "theirs"}`. A table with one row per key is left-joined. Otherwise it adds counts, mean, sum, min, max,
    std, mode, distinct counts, category shares and recency, from records before the row's own time only. `time` is
    detected, or is `("ours", "theirs")`, or False. `via=("orders", "order_id")` joins through another table.
    Label-free; goes before TableFeatures.
    """

    task: Task
    table: str | Sequence[str]
    on: str | Sequence[str] | dict[str, str]
    time: bool | str | Sequence[str] = True
    via: tuple[str | Sequence[str], str] | None = None

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self.clocks_, made = self._shared(x, None)
        return made

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._shared(x, self.clocks_)[1]

    @property
    def _keys(self) -> dict[str, str]:
        return dict(self.on) if isinstance(self.on, dict) else {name: name for name in _listed(self.on)}

    def _shared(self, x: pd.DataFrame, time_columns: TimeColumns | None) -> tuple[TimeColumns, pd.DataFrame]:
        """Aggregates the sorted distinct keys, so that all folds hit the same cache entry."""
        wanted = [self._named(name, x, "the inputs") for name in self._keys] + self._own_times(x)
        rows = x[list(dict.fromkeys(wanted))]
        digests = pd.util.hash_pandas_object(rows, index=False).to_numpy()
        distinct, first, places = np.unique(digests, return_index=True, return_inverse=True)
        files = [self.task.stamp(name) for name in (*_listed(self.table), *_listed(self.via[0] if self.via else []))]
        fold = self.task.fold if self.task.tables_differ_by_fold else None
        settings = (
            self.table,
            self.on,
            self.time,
            self.via,
            time_columns,
            list(rows.dtypes.items()),
            self.task.targets,
            fold,
        )
        key = repr(settings), files, hashlib.sha256(distinct.tobytes()).hexdigest()
        asked = rows.iloc[first].reset_index(drop=True)
        time_columns, made = self.task.cache(
            lambda _: self._summarised(asked, time_columns), repr(key), keep=fold is None
        )
        return time_columns, with_columns(x, {name: column.array.take(places) for name, column in made.items()})

    def _summarised(self, asked: pd.DataFrame, time_columns: TimeColumns | None) -> tuple[TimeColumns, pd.DataFrame]:
        side = self._side()
        keys = {self._named(a, asked, "the inputs"): self._named(b, side, "the table") for a, b in self._keys.items()}
        ours, theirs = _key_codes(asked[list(keys)], side[list(keys.values())])
        if time_columns is None:
            if self.task.validation.scheme != "time" and not np.isin(ours[ours >= 0], theirs).any():
                first, second = next(iter(keys.items()))
                have, has = listing(asked[first].dropna().head(2)), listing(side[second].dropna().head(2))
                fault = f"no row matches on {listing(keys)}: the inputs have {have}, and the table {has}"
                raise CheckError(self._step, fault, "Name the columns that hold the same keys")
            time_columns = self._time_columns(asked, side, keys, (ours, theirs))
        now, moments = asked.get(time_columns[0]), side.get(time_columns[1])
        # Another table's labels may be those of the very rows that are being validated.
        left_out = [*keys.values(), *(tables.match(name, side.columns) for name in self.task.targets)]
        facts = side.drop(columns=[name for name in left_out if name])
        title = PurePosixPath(_listed(self.table)[0]).stem
        return time_columns, summaries.of(title, facts, theirs, moments, ours, now)

    def _side(self) -> pd.DataFrame:
        side = self._read(self.table)
        if not self.via:
            return side
        between = self._read(self.via[0])
        near, far = self._named(self.via[1], between, "the table in `via`"), self._named(self.via[1], side, "the table")
        links = _key_codes(between[[near]], side[[far]])
        if not any(map(summaries.is_unique, links)):
            raise CheckError(self._step, f"{near} repeats in both tables", "Go by a column that is unique in one")
        keys = [self._named(name, between, "the table in `via`") for name in self._keys.values()]
        times = [
            name for name in between.columns if self._may_be_time(name, between[name]) and name not in side.columns
        ]
        pairs = pd.merge(*(pd.DataFrame({"link": link}).reset_index()[link >= 0] for link in links), on="link")
        brought = between[list(dict.fromkeys(keys + times))].iloc[pairs["index_x"]].reset_index(drop=True)
        own = side.drop(columns=[far, *keys], errors="ignore").iloc[pairs["index_y"]].reset_index(drop=True)
        return pd.concat([brought, own], axis=1)

    def _read(self, names: str | Sequence[str]) -> pd.DataFrame:
        first, *others = (self.task.table(name) for name in _listed(names))
        others = [one.rename(columns=lambda name: tables.match(name, first.columns) or name) for one in others]
        return pd.concat([first, *others], ignore_index=True)

    def _own_times(self, x: pd.DataFrame) -> list[str]:
        """The input columns that could be a row's prediction time."""
        if not isinstance(self.time, bool):
            return [self._named(_listed(self.time)[0], x, "the inputs")]
        validation = self.task.validation
        if self.time and validation.scheme == "time" and validation.column in x.columns:
            return [str(validation.column)]
        return [str(name) for name, dtype in x.dtypes.items() if dtype.kind == "M" and self.time]

    def _may_be_time(self, name: str, column: pd.Series) -> bool:
        named = [] if isinstance(self.time, bool) else _listed(self.time)
        return column.dtype.kind == "M" or name in (*named, self.task.validation.column)

    def _time_columns(
        self, asked: pd.DataFrame, side: pd.DataFrame, keys: dict[str, str], numbers: tuple[ndarray, ndarray]
    ) -> TimeColumns:
        times, (ours, theirs) = self._own_times(asked), numbers
        if not isinstance(self.time, bool):
            named = self._named(_listed(self.time)[-1], side, "the table")
            if not _are_alike(asked[times[0]], side[named]):
                fault = f"{times[0]} and {named} are not both dates, nor both numbers"
                raise CheckError(self._step, fault, "Mend `time`")
            return times[0], named
        if joined := [name for name in times if name in keys]:
            return joined[0], None
        dates = [str(name) for name, dtype in side.dtypes.items() if dtype.kind == "M"]
        # With one row for each key, a date of another name is an attribute of the key, not an event's time.
        event = dates[0] if dates and not summaries.is_unique(theirs) else None
        for name in times:
            other = tables.match(name, side.columns) or event
            if other is None or not _are_alike(asked[name], side[other]):
                continue
            earliest = pd.Series(clock(side[other])).groupby(theirs).min().reindex(ours[ours >= 0]).to_numpy()
            with_a_past = (earliest < clock(asked[name])[ours >= 0]).sum()
            if self.task.validation.scheme == "time" or with_a_past > _LEAST_WITH_A_PAST * np.isfinite(earliest).sum():
                return name, other
        return next(iter(times), None), None

    @property
    def _step(self) -> str:
        return f"Aggregates of {listing(_listed(self.table))}"

    def _named(self, name: str, table: pd.DataFrame, where: str) -> str:
        if found := tables.match(name, map(str, table.columns)):
            return found
        raise CheckError(self._step, f"{name} is no column of {where}", f"Name one of {listing(table.columns, 12)}")


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _are_alike(ours: pd.Series, theirs: pd.Series) -> bool:
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    return kinds == {"M"} or kinds <= set("iuf")


def _key_codes(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[ndarray, ndarray]:
    """Integer key codes that agree across both tables. A key with a missing part gets -1, and matches nothing."""
    numbers = np.zeros(len(ours) + len(theirs), "int64")
    for (_, first), (_, second) in zip(ours.items(), theirs.items(), strict=True):
        # As floats, large whole numbers would run together.
        if first.dtype != second.dtype and not first.dtype.kind == second.dtype.kind == "M":
            first, second = (tables.as_text(column).where(column.notna()) for column in (first, second))
        codes, distinct = pd.factorize(pd.concat([first, second], ignore_index=True))
        is_whole = (numbers >= 0) & (codes >= 0)
        numbers[is_whole] = pd.factorize(numbers[is_whole] * len(distinct) + codes[is_whole])[0]
        numbers[~is_whole] = -1
    return numbers[: len(ours)], numbers[len(ours) :]
