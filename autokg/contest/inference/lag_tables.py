"""Finds where the evaluation API's lagged labels are: in the test table's own columns, or in tables beside it."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from autokg.base.text import listing
from autokg.contest import batches, splits
from autokg.contest.dataset import Dataset
from autokg.contest.evaluation_api import LagTable
from autokg.contest.reading import tables
from autokg.contest.reading.media import FileIndex

_LAG = re.compile(r"(?i)(?<![a-z])(?:lag(?:s|ged)?|prev(?:ious)?|revealed)(?:_?(\d+))?(?![a-z])")
_MAX_KEYS, _MAX_KEY_COLUMNS, _SAMPLED_ROWS = 3, 12, 200_000


def candidates(data: Dataset) -> list[tuple[LagTable, list[str]]]:
    """Each table that has labels by the names of its columns, with its header. Files with one header are one table."""
    competition, paths = data.competition, FileIndex(data.raw).paths
    readable = [path for path in paths if path.endswith((".csv", ".parquet"))]
    tests = [path for path in readable if "test" in tables.words(path)] if competition.task_file else []
    by_header: dict[tuple[str, ...], list[str]] = {}
    for path in (path for path in readable if _LAG.search(path) or path in (*tests[:20], competition.files.test)):
        by_header.setdefault(tuple(tables.head(data.raw / path).columns), []).append(path)
    found = []
    for header, files in by_header.items():
        columns, lags = {}, set()
        for name in (name for name in header if name not in data.test):
            is_lagged = _LAG.search(name) or _LAG.search(files[0])
            if is_lagged and (target := tables.match(_LAG.sub("", name), competition.targets)):
                numbers = (match[1] for text in (name, files[0]) for match in _LAG.finditer(text))
                lag = max(1, int(next(filter(None, numbers), 1)))
                columns[name, lag] = target
                lags.add(lag)
        for lag in sorted(lags):
            of_lag = {name: target for (name, its_lag), target in columns.items() if its_lag == lag}
            found.append((LagTable(files, of_lag, lag, []), list(header)))
    return found if data.form.is_numeric else []


def find(data: Dataset) -> list[LagTable]:
    """The earliest source of each target's labels. None at all unless every target has one."""
    competition, clock = data.competition, str(data.competition.validation.column)
    found, covered = [], set[str]()
    for table, header in (offered := sorted(candidates(data), key=lambda pair: pair[0].lag)):
        table.columns = {name: target for name, target in table.columns.items() if target not in covered}
        if not table.columns or (keys := _keys(data, clock, header)) is None:
            continue
        table.keys = keys
        table.labelled_at = next((name for name in header if name != clock and clock in name), None)
        if table.labelled_at and clock in header:
            table.lag = _measured_lag(data, clock, table) or table.lag
        found.append(table)
        covered |= set(table.columns.values())
    if offered and (lacking := [name for name in competition.targets if name not in covered]):
        competition.warnings.append(
            f"Lagged labels are not used, since those of {listing(lacking)} cannot be matched to earlier test rows."
        )
        return []
    return found


def _keys(data: Dataset, clock: str, header: list[str]) -> list[str] | None:
    """The fewest of the table's columns that recur from step to step, and tell the rows of each step apart."""
    rows = data.train.tail(_SAMPLED_ROWS)
    shared = [name for name in header if name in data.test and name != clock and rows[name].dtype.kind != "f"]
    usable = [name for name in shared if data.competition.columns.get(name) != "list"]
    recurring = [name for name in usable if 2 * rows[name].nunique() <= len(rows)][:_MAX_KEY_COLUMNS]
    for keys in (keys for count in range(_MAX_KEYS + 1) for keys in combinations(recurring, count)):
        if not rows.duplicated([clock, *keys]).any():
            return list(keys)
    return None


def _measured_lag(data: Dataset, clock: str, table: LagTable) -> int:
    """A label that looks k steps ahead arrives later than a file name with `lag_k` says."""
    published = tables.read(data.raw / table.files[0])
    served, labelled = (
        splits.clock(batches.typed(data, clock, published[name])) for name in (clock, table.labelled_at)
    )
    known = pd.concat([data.train[clock], data.test[clock]])
    steps = np.unique(np.concatenate([splits.clock(known), served, labelled]))
    return int((np.searchsorted(steps, served) - np.searchsorted(steps, labelled)).max(initial=0))
