"""For folds that go by time: whether an experiment's score rests on what is only known afterwards."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest import side_tables, splits
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_tables
from autokg.contest.reading import tables
from autokg.referee.audit.comparison import Comparison, is_beyond_noise
from autokg.referee.audit.replay import Replay
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer

# Flags, counters and calendars are known in advance, and a forecast may look ahead at them.
_FEWEST_LEVELS = 32
# How many times the loss must rise, on many rows or on only a few.
_RISE, _STEEP_RISE = 2, 30
_PLACE = "\0place"


def check_side_tables(scorer: Scorer, replay: Replay, comparison: Comparison, asked: list[Path]) -> None:
    """Replays it with the side tables cut as `task.table` cuts them, in case it reads their files itself."""
    begins = side_tables.window_start(scorer.data, scorer.folds.rows(replay.fold)[1])
    folders = (replay.workspace.raw, replay.workspace.external)
    beside = (
        path for path in asked if any(map(path.is_relative_to, folders)) and path.parent.name != added_tables.FOLDER
    )
    cuts = {path: write for path in beside if (write := _cut(scorer.data, path, begins))}
    if not cuts:
        return
    outcome = replay.run(scorer.data, scorer.folds, cuts)
    if outcome.values is None:
        is_worse = bool(outcome.error) and not outcome.lacked_room
    else:
        is_worse = comparison.is_out_of_reach(
            outcome.values, lambda: replay.run(scorer.data, scorer.folds, cuts).values
        )
    if is_worse:
        raise Rejected(
            f"it looks ahead: it needs rows of {listing(path.name for path in cuts)} from the validation period, and "
            "the real test period has no such rows. Read it with task.table, and use only lags of at least the horizon"
        )


def check_later_rows(scorer: Scorer, replay: Replay, comparison: Comparison) -> None:
    """Replays it with the measurements after one moment swapped about, which must not harm that moment's rows."""
    data, validated = scorer.data, scorer.folds.rows(replay.fold)[1]
    moments = _moments(data)
    distinct = np.unique(moments[validated])
    if len(distinct) < 3 or not (names := _measurements(data, moments)):
        return
    cut = distinct[(len(distinct) - 1) // 2]
    later, train = validated[moments[validated] > cut], data.train.copy(deep=False)
    for name in names:
        # Each row gets a value from the other end of the range, and the column's statistics stay as they were.
        ordered, source = later[np.argsort(train[name].to_numpy(float)[later])], np.arange(len(train))
        source[ordered] = np.roll(ordered, len(ordered) // 2)
        train[name] = train[name].iloc[source].reset_index(drop=True)
    if (values := replay.run(replace(data, train=train), scorer.folds).values) is None:
        return
    before, after = comparison.losses(comparison.recorded), comparison.losses(values)
    at, earlier = moments[validated] == cut, moments[validated] < cut
    # The earlier rows show how far randomness, and statistics over all rows, move the loss.
    usual = max(
        before[at].mean(), before.mean(), min(after[earlier].mean(), 3 * np.median(after[earlier]) + before.mean())
    )
    if after[at].mean() > usual * (_RISE if is_beyond_noise(before[at], after[at]) else _STEEP_RISE):
        raise Rejected(
            f"it looks ahead: a row's prediction rests on later rows' values of {listing(names)}. "
            "Use shift(k) with a positive k, and windows that end at the row rather than centred ones"
        )


def _moments(data: Dataset) -> np.ndarray:
    return splits.clock(data.train[data.competition.validation.column])


def _measurements(data: Dataset, moments: np.ndarray) -> list[str]:
    """Numbers that vary freely, and are no mere clock."""
    numbers = [name for name, kind in data.competition.columns.items() if kind == "number"]
    order = np.argsort(moments, kind="stable")

    def is_free(column: pd.Series) -> bool:
        steps = np.diff(column.to_numpy(float)[order])
        return (
            column.nunique() >= _FEWEST_LEVELS
            and min((steps > 0).mean(), (steps < 0).mean()) > 0.05 * (steps != 0).mean()
        )

    return [name for name in numbers if is_free(data.train[name])]


def _cut(data: Dataset, path: Path, begins: float | None) -> Callable[[Path], None] | None:
    """A function that writes the file without the rows that the fold may not see, or None if it may see them all."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".pq", ".feather") or not path.is_file():
        return None
    try:
        table = tables.read(path)
        if (visible := side_tables.visible(data, table.assign(**{_PLACE: np.arange(len(table))}), begins)) is None:
            return None
    except UserError:
        return None

    def write(target: Path) -> None:
        if suffix in (".csv", ".tsv"):
            visible.drop(columns=_PLACE).to_csv(target, index=False, sep="\t" if suffix == ".tsv" else ",")
        elif suffix == ".feather":
            pd.read_feather(path).iloc[visible[_PLACE]].reset_index(drop=True).to_feather(target)
        else:
            pd.read_parquet(path).iloc[visible[_PLACE]].to_parquet(target)

    return write
