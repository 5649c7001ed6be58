"""Fold files: an id and a fold for each train row. One that is given is frozen in data/folds/, under its digest."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest import forms
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.items.matching import Matcher
from autokg.contest.reading import columns, tables
from autokg.contest.reading.sources import Sources

FOLD, FORWARD = "fold", "forward_fold"
# Stands for the id where the train table has none that tells its rows apart. Rows count from 0.
_ROW = "row"
_MOST_FOLDS = 100
_REMEDY = "`autokg validation export FILE` writes today's folds in the right form."


def train_ids(competition: Competition, sources: Sources) -> pd.Series:
    """Those of the rows that have a target, as they are spelled."""
    form, train = forms.of(competition), sources.train
    ids = tables.as_text(train[competition.id_column]) if competition.id_column in train.columns else None
    if ids is None or not ids.is_unique:
        ids = pd.Series(range(len(train)), name=_ROW).astype(str)
    return ids[form.is_labelled(form.encode(train[competition.targets]))].reset_index(drop=True)


def table(ids: pd.Series, assignment: ndarray, forward: bool) -> pd.DataFrame:
    names = [FORWARD if forward else FOLD, *(f"{FOLD}_{at}" for at in range(2, len(assignment) + 1))]
    return pd.DataFrame({ids.name: ids, **dict(zip(names, assignment, strict=True))})


def with_own_ids(data: Dataset, folds: pd.DataFrame) -> pd.DataFrame:
    """Adds what a teammate knows a task file's items by: its `ids`, or else the first input that tells them apart."""
    if not data.competition.task_file:
        return folds
    inputs = data.items.inputs(data.numbers(data.train))
    keys = [name for name in inputs if inputs[name].dtype.kind in "iuM" or inputs[name].dtype == "str"]
    choices = (data.items.names, *([name] for name in keys), *(keys[:count] for count in (2, 3, 4)))
    names = next((names for names in choices if names and not inputs[names].astype(str).duplicated().any()), [])
    return pd.concat(
        [folds.iloc[:, :1], inputs[[name for name in names if name not in folds]], folds.iloc[:, 1:]], axis=1
    )


def read(path: Path, id_column: str, items: Dataset | None = None) -> pd.DataFrame:
    """Someone's file, in the form that `table` gives. It may be the whole train table, with a column of folds.

    A task file's `items` may be named by their own columns, and by several rows each.
    """
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give --file a table with the id and a column called fold.")
    given = tables.read(path)
    if items and (match := Matcher(items.items, numbers := items.numbers(items.train)).match(given)):
        given = match.numbered(id_column, numbers)
        of_folds = [name for name in given if "fold" in tables.key(name)]
        given = (given[[id_column, *of_folds]] if of_folds else given).drop_duplicates()
    identity = tables.match(id_column, given.columns) or tables.match(_ROW, given.columns)
    others = [name for name in given.columns if name != identity and not name.startswith("Unnamed: ")]
    named = [name for name in others if re.fullmatch(r"(k|cv|forward)?folds?(id|no|number)?", tables.key(name))]
    named = named or others
    if identity is None or len(named) != 1:
        wanted = f"column {id_column}" if identity is None else "single column of folds"
        raise UserError(f"{path.name} has no {wanted}: it has {listing(given.columns, 12)}.", _REMEDY)
    while repeat := tables.match(f"{named[0]}_{len(named) + 1}", others):
        named.append(repeat)
    ids = tables.as_text(given[identity]).rename(id_column if tables.match(id_column, [identity]) else _ROW)
    if not ids.is_unique and ids.name != _ROW and tables.match(_ROW, others):
        ids = tables.as_text(given[tables.match(_ROW, others)]).rename(_ROW)
    if not ids.is_unique:
        raise UserError(f"{path.name} repeats the ids {listing(ids[ids.duplicated()], 3)}.", "Give each row one fold.")
    assignment = np.array([_numbered(path, given[name]) for name in named])
    return table(ids, assignment, tables.key(named[0]) == tables.key(FORWARD))


def freeze(raw: Path, folds: pd.DataFrame) -> Path:
    text = folds.to_csv(index=False, lineterminator="\n")
    path = frozen(raw, _digest(text.encode()))
    statefile.write_text(path, text)
    return path


def frozen(raw: Path, name: str) -> Path:
    return raw.with_name("folds") / f"{name}.csv"


def assignment(raw: Path, competition: Competition, sources: Sources) -> tuple[ndarray, bool]:
    """The frozen file's folds for each repeat and train row, and whether it calls them forward ones."""
    path, ids = frozen(raw, competition.overrides.fold_file or ""), train_ids(competition, sources)
    if not path.is_file() or _digest(path.read_bytes()) != path.stem:
        raise UserError(
            f"data/folds/{path.name}, the frozen fold file, has been changed or removed.",
            "Give the original again: autokg validation set --file FILE",
        )
    folds = pd.read_csv(path, dtype=str, keep_default_na=False)
    if folds.columns[0] != ids.name:
        raise UserError(f"the fold file goes by {folds.columns[0]}, and the train rows by {ids.name}.", _REMEDY)
    places = pd.Index(folds.iloc[:, 0]).get_indexer(ids)
    if (places < 0).any():
        raise UserError(
            f"the fold file lacks {counted(int((places < 0).sum()), 'train row')}: {listing(ids[places < 0], 3)}.",
            "Give every train row a fold. -1 stands for a row that only ever trains.",
        )
    given = folds.iloc[places, 1:].to_numpy().astype("int16").T
    # Rows without a target may have had a fold to themselves.
    found = np.array([np.where(one < 0, -1, np.searchsorted(np.unique(one[one >= 0]), one)) for one in given], "int16")
    if (found[0] < 0).all() or len(np.unique(found[0])) < 2:
        raise UserError("the fold file puts all rows in one fold.", "Give two folds, or one and rows marked -1.")
    if len(set(found.max(axis=1))) > 1 or ((found < 0) != (found[0] < 0)).any():
        raise UserError("the fold file's repeats differ in their number of folds, or in the rows marked -1.", _REMEDY)
    return found, folds.columns[1] == FORWARD


def digest_of(assignment: ndarray) -> str:
    return _digest(assignment.astype("<i2").tobytes())


def _numbered(path: Path, column: pd.Series) -> ndarray:
    """Folds may be any whole numbers or names. They are numbered from 0, in their order."""
    text = tables.as_text(column)
    numbers = columns.as_numbers(text)
    if (empty := (text == "") if numbers is None else numbers.isna()).any():
        raise UserError(
            f"{column.name} is empty in {counted(int(empty.sum()), 'row')} of {path.name}.",
            "Give every row a fold. -1 stands for a row that only ever trains.",
        )
    if numbers is not None and ((numbers % 1 != 0) | (numbers < -1)).any():
        raise UserError(f"{column.name} in {path.name} holds fractions, or numbers below -1.", _REMEDY)
    codes = pd.factorize(text.mask(text == "-1") if numbers is None else numbers.mask(numbers < 0), sort=True)[0]
    if codes.max(initial=0) >= _MOST_FOLDS:
        raise UserError(f"{path.name} has {codes.max() + 1:,} folds, and {_MOST_FOLDS} is the most.", _REMEDY)
    return codes


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
