"""Detects look-ahead bias under forward folds: a score that depends on data from after the predicted row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest import side_tables, splits
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_tables
from autokg.contest.reading import tables
from autokg.referee.audit.comparison import Comparison, is_significant_rise
from autokg.referee.audit.replay import Replay
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer

# Flags, counters and calendars are known in advance, and a forecast may look ahead at them.
_MIN_LEVELS = 32
# The factor by which the loss must rise, if the rise is significant and if it is not.
_RISE, _STEEP_RISE = 2, 30
_ROW = "\0row"


def check_side_tables(scorer: Scorer, replay: Replay, comparison: Comparison, accessed: list[Path]) -> None:
    """Replays with the side tables truncated as `task.table` does, in case the experiment reads their files itself."""
    begins = side_tables.window_start(scorer.data, scorer.folds.rows(replay.fold)[1])
    folders = (scorer.data.files.folder, replay.workspace.external)
    paths = (path for path in accessed if any(map(path.is_relative_to, folders)))
    cuts = {path: write for path in paths if (write := _truncated(scorer.data, path, begins))}
    if not cuts:
        return
    run = partial(replay.run, scorer.data, scorer.folds, cuts)
    result = run()
    if result.crashed or comparison.is_irreproducible(result.values, lambda: run().values):
        raise Rejected(
            f"it looks ahead: it needs rows of {listing(path.name for path in cuts)} from the validation period, and "
            "the real test period has no such rows. Read it with task.table, and use only lags of at least the horizon"
        )


def check_later_rows(scorer: Scorer, replay: Replay, comparison: Comparison) -> None:
    """Replays with the features after a cutoff time permuted, which must not raise the loss at the cutoff."""
    data, validated = scorer.data, scorer.folds.rows(replay.fold)[1]
    times = splits.clock(data.train[data.competition.validation.column])
    distinct = np.unique(times[validated])
    if not data.form.is_numeric or len(distinct) < 3 or not (names := _measurements(data, times)):
        return
    cutoff = distinct[(len(distinct) - 1) // 2]
    later, train = validated[times[validated] > cutoff], data.train.copy(deep=False)
    for name in names:
        # Each row gets a value from the other end of the range, and the column's statistics stay as they were.
        ordered, source = later[np.argsort(train[name].to_numpy(float)[later])], np.arange(len(train))
        source[ordered] = np.roll(ordered, len(ordered) // 2)
        train[name] = train[name].iloc[source].reset_index(drop=True)
    if (values := replay.run(replace(data, train=train), scorer.folds).values) is None:
        return
    before, after = comparison.losses(comparison.recorded), comparison.losses(values)
    at, earlier = times[validated] == cutoff, times[validated] < cutoff
    # The earlier rows show how far randomness, and statistics over all rows, move the loss.
    control = min(after[earlier].mean(), 3 * np.median(after[earlier]) + before.mean())
    baseline = max(before[at].mean(), before.mean(), control)
    if after[at].mean() > baseline * (_RISE if is_significant_rise(before[at], after[at]) else _STEEP_RISE):
        raise Rejected(
            f"it looks ahead: a row's prediction rests on later rows' values of {listing(names)}. "
            "Use shift(k) with a positive k, and windows that end at the row rather than centred ones"
        )


def _measurements(data: Dataset, times: np.ndarray) -> list[str]:
    """The numeric features that have many levels and are not monotonic in time."""
    numbers = [name for name, kind in data.competition.columns.items() if kind == "number"]
    order = np.argsort(times, kind="stable")

    def is_measurement(column: pd.Series) -> bool:
        steps = np.diff(column.to_numpy(float)[order])
        goes_both_ways = min((steps > 0).mean(), (steps < 0).mean()) > 0.05 * (steps != 0).mean()
        return column.nunique() >= _MIN_LEVELS and goes_both_ways

    return [name for name in numbers if is_measurement(data.train[name])]


def _truncated(data: Dataset, path: Path, begins: float | None) -> Callable[[Path], None] | None:
    """A function that writes the file without the rows that the fold may not see, or None if it may see them all."""
    if path.suffix.lower() not in tables.WRITABLE or not path.is_file() or path.parent.name == added_tables.FOLDER:
        return None
    try:
        table = tables.read(path)
        if (visible := side_tables.visible(data, table.assign(**{_ROW: np.arange(len(table))}), begins)) is None:
            return None
    except UserError:
        return None
    return partial(tables.copy_rows, path, table, visible[_ROW].to_numpy())
