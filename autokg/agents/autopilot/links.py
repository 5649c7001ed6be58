"""Detects the join keys of side tables, from the values that their columns share with train and test."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.contest import side_tables
from autokg.contest.dataset import Dataset
from autokg.contest.reading import tables

# A table must match this share of both train and test rows. Renamed labels or a submission match only one.
_LEAST_COVER = 0.02
# An extra key column must keep this share of the matches.
_KEPT_COVER = 0.8
_MOST_KEYS = 4
_SAMPLE_ROWS = 20_000
# String columns with this many distinct values may be joined by their values, whatever their names.
_FEWEST_STRINGS = 20


def find(data: Dataset, paths: dict[str, Path]) -> list[Json]:
    """The arguments of Aggregates for each table that joins, directly or through another."""
    rows = [
        side[data.test.columns].sample(min(len(side), _SAMPLE_ROWS), random_state=0) for side in (data.train, data.test)
    ]
    found: list[tuple[Json, pd.DataFrame]] = []
    apart = []
    for names, table in _concatenated(data, paths):
        if on := _keys(rows, table, PurePosixPath(names[0]).stem, data.competition.id_column):
            if table.shape[1] > len(on) or table.duplicated().any():
                found.append(({"table": names, "on": on}, table))
        else:
            apart.append((names, table))
    further = []
    for names, table in apart:
        for link, between in found:
            if column := _bridge(between.drop(columns=list(link["on"].values())), table):
                further.append({"table": names, "on": link["on"], "via": [link["table"], column]})
                break
    return [link for link, _ in found] + further


def _concatenated(data: Dataset, paths: dict[str, Path]) -> Iterator[tuple[list[str], pd.DataFrame]]:
    """Concatenates files with the same columns, such as a table's train and test halves."""
    parts: dict[frozenset[str], dict[str, pd.DataFrame]] = {}
    for name, path in paths.items():
        # One that cannot be read is no side table.
        with suppress(UserError, OSError):
            table = side_tables.read(path, data)
            if len(table) and not _is_copy(data, table):
                parts.setdefault(frozenset(map(tables.key, table.columns)), {})[name] = table
    for same in parts.values():
        spelling = {tables.key(name): name for name in next(iter(same.values())).columns}
        renamed = [table.set_axis([spelling[tables.key(name)] for name in table], axis=1) for table in same.values()]
        yield list(same), pd.concat(renamed, ignore_index=True)


def _is_copy(data: Dataset, table: pd.DataFrame) -> bool:
    """Whether the table holds labels or predictions, or is a copy of the inputs."""
    competition = data.competition
    if any(tables.match(name, table.columns) for name in (*competition.targets, *competition.submission.headers)):
        return True
    shared = [name for name in competition.columns if tables.match(name, table.columns)]
    if len(shared) < 0.8 * len(competition.columns):
        return False
    if len(shared) > _MOST_KEYS:
        return True
    if all(_may_be_key(data.test[name]) for name in shared):
        return False
    # A table of events may have an amount, as train has, but not train's very amounts.
    theirs = _hashed(table[[tables.match(name, table.columns) for name in shared]])
    is_like_train = np.isin(_hashed(data.train[shared].head(_SAMPLE_ROWS)), theirs).mean() > 0.5
    return is_like_train or all(tables.match(name, data.train.columns) for name in table.columns)


def _keys(rows: list[pd.DataFrame], table: pd.DataFrame, title: str, identity: str) -> dict[str, str]:
    """The highest-cardinality key that matches enough rows, plus columns that refine it and lose few matches."""

    def covers(keys: dict[str, str]) -> list[float]:
        known = _hashed(table[list(keys.values())].drop_duplicates().dropna())
        return [np.isin(_hashed(side[list(keys)]), known).mean() for side in rows]

    def cover(keys: dict[str, str]) -> float:
        return min(covers(keys))

    pairs = dict(_pairs(rows[0], table, title))
    # Train rows under their own ids, and no test rows: whatever else the table holds may be their labels.
    if identity in pairs and (both := covers(pairs))[0] > 0.5 and both[1] < _LEAST_COVER:
        return {}
    pairs = {ours: theirs for ours, theirs in pairs.items() if cover({ours: theirs}) >= _LEAST_COVER}
    others = {ours: theirs for ours, theirs in pairs.items() if ours != identity and rows[0][ours].dtype.kind != "M"}
    # Two tables that each number their own rows from 1 agree on those numbers, and on nothing else.
    if identity in pairs and others:
        alone = {identity: pairs[identity]}
        if max(cover(alone | {ours: theirs}) for ours, theirs in others.items()) < _KEPT_COVER * cover(alone):
            del pairs[identity]
    keys: dict[str, str] = {}
    for ours in sorted(pairs, key=lambda name: (rows[0][name].dtype.kind == "M", -table[pairs[name]].nunique())):
        more = keys | {ours: pairs[ours]}
        if not keys or (_count(table, more) > _count(table, keys) and cover(more) >= _KEPT_COVER * cover(keys)):
            keys = more
    return keys if keys and _count(table, keys) > 1 else {}


def _pairs(rows: pd.DataFrame, table: pd.DataFrame, title: str) -> Iterator[tuple[str, str]]:
    """Candidate keys: columns of one name, `shop_id` and the `id` of `shops`, or columns with the same strings."""
    keys = [name for name in table.columns if _may_be_key(table[name])]
    prefixes = {tables.key(title), tables.key(title).removesuffix("s"), tables.key(title).removesuffix("es")}
    titled = {prefix + tables.key(name): name for name in keys for prefix in prefixes}
    claimed = {ours: titled[tables.key(ours)] for ours in rows.columns if tables.key(ours) in titled}
    for ours in (name for name in rows.columns if _may_be_key(rows[name])):
        theirs = claimed.get(ours) or tables.match(ours, (name for name in keys if name not in claimed.values()))
        if not theirs and rows[ours].dtype == "str" and len(words := rows[ours].dropna().unique()) >= _FEWEST_STRINGS:
            worded = (name for name in keys if table[name].dtype == "str" and not tables.match(name, rows.columns))
            theirs = next((name for name in worded if pd.Series(words).isin(table[name].unique()).mean() > 0.5), None)
        if theirs:
            yield ours, theirs


def _bridge(between: pd.DataFrame, table: pd.DataFrame) -> str | None:
    """A column that joins the two tables and is unique in one of them."""
    for name in between.columns:
        if (other := tables.match(name, table.columns)) and _may_be_key(between[name]) and _may_be_key(table[other]):
            near, far = between[name].dropna(), table[other].dropna()
            if near.dtype.kind != "M" and (near.is_unique or far.is_unique) and near.nunique() > 1:
                found = np.isin(_hashed(near.head(_SAMPLE_ROWS).to_frame()), _hashed(far.drop_duplicates().to_frame()))
                if found.mean() > 0.2:
                    return str(name)
    return None


def _may_be_key(column: pd.Series) -> bool:
    if column.dtype.kind == "f":
        return bool((column.dropna() % 1 == 0).all())
    return column.dtype.kind in "iuM" or column.dtype == "str"


def _count(table: pd.DataFrame, keys: dict[str, str]) -> int:
    return len(table[list(keys.values())].drop_duplicates())


def _hashed(keys: pd.DataFrame) -> np.ndarray:
    """Row hashes that are equal for equal keys, whatever their dtypes."""
    plain = [key.dt.as_unit("us") if key.dtype.kind == "M" else tables.as_text(key) for _, key in keys.items()]
    return pd.util.hash_pandas_object(pd.concat(plain, axis=1, ignore_index=True), index=False).to_numpy()
