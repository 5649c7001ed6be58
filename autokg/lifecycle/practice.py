"""Cuts a labelled table into a practice competition: train, test, and answers to keep back."""

from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest import splits
from autokg.contest.competition import Overrides
from autokg.contest.dataset import converted
from autokg.contest.inference import column_types
from autokg.contest.reading import columns, tables
from autokg.contest.reading.media import FileIndex

_TEST_SHARE = 0.3
_PUBLIC_SHARE = 0.3
_FEWEST_ROWS = 30


def cut(table_path: Path, told: Overrides, raw: Path, answers_path: Path) -> list[str]:
    """Fills in `told.id_column`, and spells `told.targets` as the table does. Returns the reader's warnings."""
    if not table_path.is_file():
        raise UserError(f"{table_path} is no file.", "Give --from-table a CSV, TSV, Parquet, JSON or xlsx table.")
    notes: list[str] = []
    table = tables.read(table_path, notes)
    if not told.targets:
        raise UserError("--from-table needs to know the target.", f"Add --target with one of: {listing(table, 30)}.")
    told.targets = [tables.required(name, table, "--target") for name in tables.names_in(told.targets, table)]
    labelled = np.all([_has_label(table[name]) for name in told.targets], axis=0)
    if not labelled.all():
        notes.append(f"Left out, for a missing target: {counted(int((~labelled).sum()), 'row')}.")
        table = table[labelled].reset_index(drop=True)
    if len(table) < _FEWEST_ROWS:
        raise UserError(f"{table_path.name} has {len(table)} labelled rows.", f"At least {_FEWEST_ROWS} are needed.")
    told.id_column = tables.required(told.id_column, table, "--id") if told.id_column else _with_id(table, told.targets)
    raw.mkdir(parents=True, exist_ok=True)

    rank = _spread(table[told.targets[0]])
    held_out = _held_out(table, told, rank, FileIndex(raw))
    answers = table.loc[held_out, [told.id_column, *told.targets]]
    public = _spread(answers[told.targets[0]]) < _PUBLIC_SHARE
    answers.assign(Usage=np.where(public, "Public", "Private")).to_csv(answers_path, index=False)
    for name, part in (("train", table[~held_out]), ("test", table[held_out].drop(columns=told.targets))):
        if table_path.suffix.lower() in (".parquet", ".pq", ".feather"):
            part.to_parquet(raw / f"{name}.parquet", index=False)
        else:
            part.to_csv(raw / f"{name}.csv", index=False)
    return notes


def _has_label(column: pd.Series) -> pd.Series:
    """NA is a missing target among numbers, and a class among words."""
    numbers = columns.as_numbers(column)
    return np.isfinite(numbers) if numbers is not None and numbers.nunique() > 1 else tables.as_text(column) != ""


def _with_id(table: pd.DataFrame, targets: list[str]) -> str:
    for name in table.columns.difference(targets, sort=False):
        if "id" in tables.words(name) and tables.as_text(table[name]).is_unique:
            return name
    name = "row_id" if tables.match("id", table.columns) else "id"
    # Shuffled, since a table that is sorted by its target would otherwise give it away through the id.
    table.insert(0, name, np.random.RandomState(1).permutation(len(table)))
    return name


def _spread(target: pd.Series) -> np.ndarray:
    """A number from 0 to 1 for each row, spread evenly within each class or stretch of values."""
    numbers = columns.as_numbers(target)
    keys = pd.factorize(tables.as_text(target), sort=True)[0] if numbers is None else numbers.to_numpy()
    order = np.lexsort((np.random.RandomState(0).rand(len(keys)), keys))
    return ((np.argsort(order) + 1) * 0.6180339887498949) % 1


def _held_out(table: pd.DataFrame, told: Overrides, rank: np.ndarray, files: FileIndex) -> np.ndarray:
    if told.time:
        name = tables.required(told.time, table, "--time")
        types = {tables.match(other, table.columns): kind for other, kind in told.types.items()}
        kind, formats = column_types.examine(name, table[name], types.get(name), files, [])
        form = [column_types.settled(name, table[name], formats, [])] if formats else []
        moments = splits.clock(converted(name, table[name], "date" if kind == "date" else "number", *form))
        return moments > np.nanquantile(moments, 1 - _TEST_SHARE)
    if told.group:
        codes, groups = pd.factorize(tables.as_text(table[tables.required(told.group, table, "--group")]))
        return np.random.RandomState(0).permutation(len(groups))[codes] < _TEST_SHARE * len(groups)
    return rank < _TEST_SHARE
