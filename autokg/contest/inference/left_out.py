"""Takes columns out of the inputs: those that the user drops, and those that the test rows do not really have."""

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.dataset import Dataset
from autokg.contest.evaluation_api import server_files
from autokg.contest.reading.tables import match, names_in

# The test rows may have a column filled this much less often than the train rows, and it is still of use.
_LEAST_FILLED = 0.03
_FEWEST_ROWS = 20
_MANY_VALUES = 32
_FILLERS = {"0", "-1", "-99", "-999", "-9999", "999", "9999", "unknown", "none", "?", "-", "tbd", "missing", "hidden"}


def drop_unknown_in_test(data: Dataset) -> None:
    """A column that is filled in after the outcome helps in CV, and then fails the entry. `train` keeps it."""
    if server_files(data.raw):
        return
    competition = data.competition
    chosen = [*_named(data, "kept"), competition.id_column, competition.overrides.time]
    # One row's cells rule out nearly every column of a wide table at once.
    first = data.test.iloc[0]
    likely = first.index[first.isna() | first.map(_spelled).isin(_FILLERS)]
    is_sparse = data.test.isna().mean() > 1 - _LEAST_FILLED
    for name in likely.union(is_sparse.index[is_sparse], sort=False):
        if name in competition.columns and name not in chosen:
            if reason := _why_unknown(data.train[name], data.test[name]):
                _drop(data, name, reason, is_in_train=True)
    if competition.dropped:
        competition.warnings.append(
            f"Left out, since the test rows have no values in it: {listing(competition.dropped)}. A model that used "
            "it would do well only in CV. To use it all the same: --keep COLUMN."
        )


def drop_as_told(data: Dataset) -> None:
    """The folds are made first, since leaving out a column of groups is no reason to split those."""
    competition = data.competition
    validation, own = competition.validation, competition.metric_file
    needed = {validation.column, competition.weight and competition.weight.column, *(own.columns if own else ())}
    for name in _named(data, "dropped"):
        is_id = name == competition.id_column
        if name in competition.targets or (is_id and name not in competition.columns):
            raise UserError(f"--drop {name} is the {'id' if is_id else 'target'}, which is no input.", "Leave it out.")
        if name == validation.column and (validation.scheme == "time" or is_id):
            raise UserError(f"--drop {name}: the folds go by that column.", "Keep it, or add --stratified.")
        _drop(data, name, "--drop", is_in_train=name in needed)


def _named(data: Dataset, setting: str) -> list[str]:
    told = [name for name, value in data.competition.overrides.types.items() if value == setting]
    return [found for name in names_in(told, data.train) if (found := match(name, data.train.columns))]


def _drop(data: Dataset, name: str, reason: str, *, is_in_train: bool) -> None:
    competition = data.competition
    kind = competition.columns.pop(name, None) or competition.train_only.pop(name)
    competition.dropped[name] = reason
    if name == competition.id_column:
        return
    data.test = data.test.drop(columns=name, errors="ignore")
    if is_in_train:
        competition.train_only[name] = kind
    else:
        data.train = data.train.drop(columns=name)


def _why_unknown(train: pd.Series, test: pd.Series) -> str:
    if train.dtype.kind in "iuf" and test.dtype.kind in "iuf" and np.ptp(test.to_numpy(float)) > 0:
        return ""
    filled, in_train = test.notna().mean(), train.notna().mean()
    # By chance, a rarely filled column may be empty in a small test table.
    if filled <= _LEAST_FILLED * in_train and in_train * len(test) >= min(10, 0.9 * len(test)):
        return "nearly empty in the test rows" if filled else "empty in the test rows"
    if len(test) < _FEWEST_ROWS or train.dtype == object or test.nunique(dropna=False) > 1 or not filled:
        return ""
    share = (train == test.iloc[0]).mean()
    is_filler = _spelled(test.iloc[0]) in _FILLERS and share < 0.5 and (not share or train.nunique() >= _MANY_VALUES)
    return f"{_spelled(test.iloc[0])} in every test row" if is_filler and train.nunique() > 1 else ""


def _spelled(cell: object) -> str:
    return str(cell).lower().removesuffix(".0")
