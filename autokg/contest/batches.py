"""Test rows that arrive in batches: gives them the task's types, and matches lagged labels to the rows before."""

import pandas as pd

from autokg.base.errors import UserError
from autokg.contest import alignment
from autokg.contest.dataset import Dataset
from autokg.contest.evaluation_api import LagTable
from autokg.contest.reading import columns, dates
from autokg.contest.reading.tables import as_text


def typed(data: Dataset, name: str, cells: pd.Series) -> pd.Series:
    """The cells with the type of the test column `name`. A batch is too small to infer it from, and one stray cell
    must not cost the submission, so it counts as missing.
    """
    competition, model = data.competition, data.test[name]
    if model.dtype.kind in "iuf" and cells.dtype.kind in "iuf":
        return alignment.cast(cells, model)
    kind = alignment.kind_of(model, competition.columns.get(name))
    date_format = competition.date_formats.get(name, dates.ISO)
    try:
        made = columns.convert(name, cells, kind, date_format)
    except UserError:
        readable = as_text(cells).mask(columns.strays(cells, kind, date_format), "")
        made = columns.convert(name, readable, kind, date_format)
    if kind == "text" and cells.dtype.kind in "iuf":
        # The gateway has read 007 as a number.
        return alignment.with_zeros(made, pd.concat([data.train[name], model]))
    # Categories have their accents stored in one way.
    if kind == "text" and competition.columns.get(name) == "category":
        return columns.composed(made)
    return alignment.cast(made, model)


class LaggedLabels:
    """Holds served rows back until their labels have arrived."""

    def __init__(self, data: Dataset) -> None:
        assert data.competition.evaluation_api
        self._data, self._api = data, data.competition.evaluation_api
        self._steps: list[object] = []
        self._waiting: pd.DataFrame | None = None

    def arrive(self, rows: pd.DataFrame, tables: list[pd.DataFrame]) -> pd.DataFrame | None:
        """Takes a batch and the tables that came with it. Returns the earlier rows that now have their labels."""
        if not (lag := self._api.lag):
            return None
        clock, targets = self._api.batch_by[0], self._data.competition.targets
        if rows[clock].iloc[0] not in self._steps[-1:]:
            self._steps = [*self._steps[-lag:], rows[clock].iloc[0]]
        unlabelled = rows.assign(**dict.fromkeys(targets, None))
        waiting = unlabelled[:0] if self._waiting is None else self._waiting[self._waiting[clock].isin(self._steps)]
        for source in self._api.lags:
            table = next((one for one in tables if {*source.columns, *source.keys} <= set(one.columns)), None)
            if table is not None and len(table) and len(waiting):
                waiting = self._labelled(waiting, source, table.reset_index(drop=True))
        is_due = (waiting[clock] == self._steps[0]) & waiting[targets].notna().all(axis=1) & (len(self._steps) > lag)
        self._waiting = pd.concat([waiting[~is_due], unlabelled], ignore_index=True)
        return self._as_train_rows(waiting[is_due].reset_index(drop=True)) if is_due.any() else None

    def _labelled(self, waiting: pd.DataFrame, source: LagTable, table: pd.DataFrame) -> pd.DataFrame:
        clock = self._api.batch_by[0]
        labels = pd.DataFrame({name: typed(self._data, name, table[name]) for name in source.keys}, table.index)
        if source.labelled_at:
            labels[clock] = typed(self._data, clock, table[source.labelled_at])
        elif len(self._steps) > source.lag:
            labels[clock] = self._steps[-1 - source.lag]
        else:
            return waiting
        keys = list(labels.columns)
        labels = labels.assign(**{target: columns.masked(table[name]) for name, target in source.columns.items()})
        found = waiting[keys].merge(labels.drop_duplicates(keys), "left", keys).set_axis(waiting.index)
        return waiting.assign(
            **{name: waiting[name].mask(found[name].notna(), found[name]) for name in source.columns.values()}
        )

    def _as_train_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        form = self._data.form
        truth = form.encode(rows[self._data.competition.targets].astype("str"))
        is_labelled = form.is_labelled(truth)
        return rows[is_labelled].reset_index(drop=True).assign(**form.target_columns(truth[is_labelled]))
