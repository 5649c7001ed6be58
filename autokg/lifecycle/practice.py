"""Splits a labelled table into a practice competition: train, test and the withheld answers."""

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
_MIN_ROWS = 30


def cut(table_path: Path, overrides: Overrides, raw: Path, answers_path: Path) -> list[str]:
    """Writes the split. Sets the id and the targets' exact names in `overrides`, and returns the reader's warnings."""
    if not table_path.is_file():
        raise UserError(f"{table_path} is no file.", "Give --from-table a CSV, TSV, Parquet, JSON or xlsx table.")
    notes: list[str] = []
    table = tables.read(table_path, notes)
    if not overrides.targets:
        raise UserError("--from-table needs to know the target.", f"Add --target with one of: {listing(table, 30)}.")
    overrides.targets = [tables.required(name, table, "--target") for name in tables.names_in(overrides.targets, table)]
    labelled = np.all([_has_label(table[name]) for name in overrides.targets], axis=0)
    if not labelled.all():
        notes.append(f"Left out, for a missing target: {counted(int((~labelled).sum()), 'row')}.")
        table = table[labelled].reset_index(drop=True)
    if len(table) < _MIN_ROWS:
        raise UserError(f"{table_path.name} has {len(table)} labelled rows.", f"At least {_MIN_ROWS} are needed.")
    named = overrides.id_column
    overrides.id_column = tables.required(named, table, "--id") if named else _with_id(table, overrides.targets)
    raw.mkdir(parents=True, exist_ok=True)

    draws = _stratified_draws(table[overrides.targets[0]])
    held_out = _held_out(table, overrides, draws, FileIndex(raw))
    answers = table.loc[held_out, [overrides.id_column, *overrides.targets]]
    public = _stratified_draws(answers[overrides.targets[0]]) < _PUBLIC_SHARE
    answers.assign(Usage=np.where(public, "Public", "Private")).to_csv(answers_path, index=False)
    for name, part in (("train", table[~held_out]), ("test", table[held_out].drop(columns=overrides.targets))):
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
    # Shuffled, since a table that is sorted by its target would otherwise leak it through the id.
    table.insert(0, name, np.random.RandomState(1).permutation(len(table)))
    return name


def _stratified_draws(target: pd.Series) -> np.ndarray:
    """A low-discrepancy number in [0, 1) for each row, so that any threshold gives a stratified split."""
    numbers = columns.as_numbers(target)
    keys = pd.factorize(tables.as_text(target), sort=True)[0] if numbers is None else numbers.to_numpy()
    order = np.lexsort((np.random.RandomState(0).rand(len(keys)), keys))
    return ((np.argsort(order) + 1) * 0.6180339887498949) % 1


def _held_out(table: pd.DataFrame, overrides: Overrides, draws: np.ndarray, files: FileIndex) -> np.ndarray:
    if overrides.time:
        name = tables.required(overrides.time, table, "--time")
        types = {tables.match(other, table.columns): kind for other, kind in overrides.types.items()}
        kind, formats = column_types.examine(name, table[name], types.get(name), files, [])
        date_format = [column_types.date_format(name, table[name], formats, [])] if formats else []
        times = splits.clock(converted(name, table[name], "date" if kind == "date" else "number", *date_format))
        return times > np.nanquantile(times, 1 - _TEST_SHARE)
    if overrides.group:
        codes, groups = pd.factorize(tables.as_text(table[tables.required(overrides.group, table, "--group")]))
        return np.random.RandomState(0).permutation(len(groups))[codes] < _TEST_SHARE * len(groups)
    return draws < _TEST_SHARE
