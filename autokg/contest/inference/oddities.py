"""What in a competition's files deserves a second look."""

import numpy as np
import pandas as pd

from autokg.base.text import counted, listing
from autokg.contest.dataset import ROUNDED_ID, Dataset
from autokg.contest.evaluation_api import server_files
from autokg.contest.inference import weighting
from autokg.contest.reading import dates
from autokg.contest.reading.sources import Sources
from autokg.contest.reading.tables import as_text, folded, is_named_like_an_id

_LOOKED_AT = 5000
_MOST_COLUMNS = 300


def find(data: Dataset, tables: Sources) -> list[str]:
    competition, found = data.competition, list(tables.notes)
    if dropped := len(tables.train) - len(data.train):
        found.append(f"Left out of training, for a missing target: {counted(dropped, 'row')}.")
    known = {competition.id_column, *competition.columns, *competition.targets, *competition.dropped}
    unused = [name for name in tables.test.columns if name not in known and not name.startswith("Unnamed: ")]
    # An evaluation API puts its lagged labels and its bookkeeping there.
    if unused and not server_files(data.raw):
        found.append(f"Not used, since only the test table has it: {listing(unused)}.")
    if given := [name for name in competition.targets if name in tables.test.columns]:
        found.append(f"The test table has the target {listing(given)}, which is not used.")
    if tables.sample is not None and len(tables.sample) != len(tables.test):
        found.append(f"The sample has {counted(len(tables.sample), 'row')}; entries will have one for each test row.")
    if (
        data.form.has_classes
        and (lone := np.flatnonzero(np.bincount(data.truth, minlength=competition.width) < 2)).size
    ):
        found.append(f"Too few train rows to learn the class {listing(competition.classes[at] for at in lone)}.")
    if twins := _twins(competition.classes):
        found.append(f"These count as different classes, though they look alike: {listing(map(repr, twins))}.")
    if not competition.weight and not competition.overrides.weight and not competition.metric_file:
        if weights := weighting.named_like_weights(list(competition.train_only)):
            found.append(f"CV counts all rows alike. If the metric is weighted by it: --weight '{weights[0]}'.")
    for name in tables.train.columns[:_MOST_COLUMNS]:
        if is_named_like_an_id(name):
            found += _about_an_id(name, tables.train[name].head(_LOOKED_AT), name in known)
        if competition.columns.get(name) == "category" and data.train[name].dtype == "str":
            found += _respelled(name, data.train[name], data.test[name])
            found += _half_dated(name, data.train[name], data.test[name])
    return found


def _twins(names: list[str]) -> list[str]:
    keys = pd.Series([folded(name) for name in names])
    return [name for name, is_twin in zip(names, keys.duplicated(keep=False), strict=True) if is_twin]


def _about_an_id(name: str, column: pd.Series, is_used: bool) -> list[str]:
    text = as_text(column)
    if len(rounded := text[text.str.fullmatch(ROUNDED_ID)]):
        return [
            f"A spreadsheet seems to have rounded {name}, as in {rounded.iloc[0]!r}, so some values may have merged."
        ]
    if name.startswith("Unnamed: ") and not is_used and not text.is_unique:
        return [f"Not used, since it has no name: a train column that holds {listing(map(repr, text.unique()), 3)}."]
    return []


def _half_dated(name: str, train: pd.Series, test: pd.Series) -> list[str]:
    """A spreadsheet that has lost a column's format saves its dates as counts of days."""
    sides = [side.head(_LOOKED_AT).dropna().astype(str) for side in (train, test)]
    if not all(map(len, sides)):
        return []
    fewer, more = sorted(side.str.fullmatch(dates.LOOKS_LIKE).mean() for side in sides)
    if fewer > 0.1 or more < 0.9:
        return []
    cells = f"{sides[0].iloc[0]!r} in train, {sides[1].iloc[0]!r} in test"
    return [f"{name} is read as a category, since only one table has dates in it: {cells}. Save both as dates."]


def _respelled(name: str, train: pd.Series, test: pd.Series) -> list[str]:
    """Saving one table anew can change the case of its categories, or strip their leading zeros."""
    seen, unseen = (set(side.head(_LOOKED_AT).dropna().unique()) for side in (train, test))
    loose = {folded(value).lstrip("0"): value for value in seen}
    pairs = [(value, twin) for value in sorted(unseen - seen) if (twin := loose.get(folded(value).lstrip("0")))]
    if 2 * sum(twin not in unseen for _, twin in pairs) <= len(unseen - seen):
        return []
    return [f"{name} is spelled differently in the two tables: {pairs[0][1]!r} in train, {pairs[0][0]!r} in test."]
