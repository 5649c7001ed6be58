"""Reads predictions that were made elsewhere, and lines them up with the referee's rows and columns."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import counted, listing, one_line
from autokg.contest.forms.validation import InvalidPredictions
from autokg.contest.items.matching import Matcher
from autokg.contest.reading import tables
from autokg.referee import opaque_files
from autokg.referee.scorer import Scorer

_FOLD = re.compile(r"(k|cv)?fold(s|id|number|no)?")


@dataclass
class ImportedFile:
    # A column for each class or target, and a row for each validated or test row.
    values: ndarray
    is_matched_by_id: bool
    # The fold that the file names for each row, if it does.
    folds: ndarray | None = None
    # Whether it also predicts rows that the referee's folds only ever train on.
    covers_more: bool = False


def out_of_fold(path: Path, scorer: Scorer) -> ImportedFile:
    """Out-of-fold predictions, as (repeats, validated rows, columns)."""
    data, repeats = scorer.data, len(scorer.folds.assignment)
    ids, loaded = data.train[data.competition.id_column], _load(path)
    if isinstance(loaded, ndarray) and loaded.ndim == 3 and data.form.is_numeric:
        # As autokg's own oof.npy is.
        if len(loaded) != repeats:
            raise UserError(f"{path.name} holds {len(loaded)} repeats, and the folds have {repeats}.", "Give one.")
        each = [_read(path, one, scorer, ids, scorer.folds.validated, "train").values for one in loaded]
        return ImportedFile(np.stack(each), is_matched_by_id=False)
    found = _read(path, loaded, scorer, ids, scorer.folds.validated, "train")
    found.values = np.stack([found.values] * repeats)
    return found


def for_test(path: Path, scorer: Scorer) -> ImportedFile:
    return _read(path, _load(path), scorer, scorer.data.ids, np.arange(len(scorer.data.ids)), "test")


def _load(path: Path) -> ndarray | pd.DataFrame:
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give the predictions as .csv, .parquet or .npy.")
    if path.suffix.lower() in tables.SUFFIXES:
        return tables.read(path)
    if path.suffix.lower() != ".npy":
        raise UserError(f"{path.name} is of a kind that cannot be read.", "Save it as .csv, .parquet or .npy.")
    try:
        loaded = np.load(path, allow_pickle=False)
    except (ValueError, EOFError):
        loaded = None
    if not isinstance(loaded, ndarray) or loaded.dtype.kind not in "biuf" or not loaded.ndim:
        raise UserError(f"{path.name} is no array of numbers.", "Save it with numpy.save(path, values.astype(float)).")
    return loaded


def _read(
    path: Path, loaded: ndarray | pd.DataFrame, scorer: Scorer, ids: pd.Series, wanted: ndarray, side: str
) -> ImportedFile:
    competition, data, id_name = scorer.competition, scorer.data, None
    numbers = data.numbers(data.train if side == "train" else data.test)
    if not data.form.is_numeric:
        return ImportedFile(opaque_files.read(path, loaded, data, numbers, wanted), isinstance(loaded, pd.DataFrame))
    if isinstance(loaded, pd.DataFrame) and competition.task_file:
        loaded = _with_item_numbers(path, loaded, scorer, numbers)
        id_name = tables.match(competition.id_column, loaded.columns)
    elif isinstance(loaded, pd.DataFrame):
        spellings = filter(None, (competition.id_column, competition.submission.id_header, "id"))
        id_name = next(filter(None, (tables.match(name, loaded.columns) for name in spellings)), None)
    # A train table may have no ids of its own, or repeat them.
    has_ids = ids.is_unique and not (pd.api.types.is_integer_dtype(ids) and (ids < 0).all())
    if id_name and has_ids:
        rows = _rows_by_id(path, cast(pd.DataFrame, loaded)[id_name], ids.take(wanted), side, scorer)
    elif len(loaded) in (len(ids), len(wanted)):
        rows = wanted if len(loaded) == len(ids) else np.arange(len(wanted))
    else:
        raise UserError(
            f"{path.name} has {counted(len(loaded), 'row')}, and there are {counted(len(ids), side + ' row')}.",
            f"Give one for each, in the {side} table's order or with a column {competition.id_column}. "
            "The out-of-fold file comes first, and rows without a target do not count.",
        )
    found = ImportedFile(np.empty(0), bool(id_name and has_ids))
    if isinstance(loaded, pd.DataFrame):
        fold = next((name for name in loaded if _FOLD.fullmatch(tables.key(name))), None)
        found.folds = pd.factorize(loaded[fold].take(rows), use_na_sentinel=False)[0] if fold else None
        others = [name for name in loaded if name not in (id_name, fold) and not name.startswith("Unnamed: ")]
        loaded = _numbers(path, loaded[others], rows, scorer, side)
    if len(wanted) < len(ids) == len(loaded):
        rest = np.delete(loaded, rows, axis=0)
        found.covers_more = bool(np.isfinite(rest).all() and rest.std() > 0)
    found.values = _checked(path, loaded[rows], scorer)
    return found


def _with_item_numbers(path: Path, table: pd.DataFrame, scorer: Scorer, numbers: ndarray) -> pd.DataFrame:
    """A teammate knows a task file's items by their own ids, and never by their numbers."""
    items, number = scorer.data.items, scorer.competition.id_column
    if not (match := Matcher(items, numbers).match(table)):
        if ids := [name for name in table if tables.is_named_like_an_id(name) and not name.startswith("Unnamed: ")]:
            raise UserError(
                f"the {listing(ids)} of {path.name} does not name these items.",
                "The out-of-fold file comes first. Give the items' own ids, or no id and the items' order.",
            )
        return table
    numbered = match.numbered(number, numbers)
    if not numbered[number].is_unique:
        examples = dict.fromkeys(scorer.competition.submission.headers, 0.0)
        wide = match.by_item(examples, [name for name in table if not _FOLD.fullmatch(tables.key(name))])
        numbered = wide.assign(**{number: numbers[wide.index]})
    return numbered.drop(columns=list(items.test.columns), errors="ignore").reset_index(drop=True)


def _rows_by_id(path: Path, given: pd.Series, wanted: pd.Series, side: str, scorer: Scorer) -> ndarray:
    texts = tables.as_text(given)
    if not texts.is_unique:
        again = listing(map(repr, texts[texts.duplicated()].unique()), 3)
        raise UserError(f"{path.name} repeats the ids {again}.", "Give each one row. Average any repeats first.")
    rows = pd.Index(texts).get_indexer(tables.as_text(wanted))
    if (rows < 0).any() and (by_value := _by_value(texts, wanted, scorer)) is not None:
        rows = np.where(rows < 0, by_value, rows)
    if (rows < 0).any():
        lacking = tables.as_text(wanted)[rows < 0]
        raise UserError(
            f"{path.name} lacks {len(lacking):,} of the {len(wanted):,} {side} ids: {listing(map(repr, lacking), 3)}.",
            "The out-of-fold file comes first and has the train rows; the second file has the test rows.",
        )
    return rows


def _by_value(texts: pd.Series, wanted: pd.Series, scorer: Scorer) -> ndarray | None:
    """Matches ids as numbers or dates, since other programs write 7 as 7.0, and dates in their own format."""
    if pd.api.types.is_datetime64_any_dtype(wanted):
        form = scorer.competition.date_formats.get(scorer.competition.id_column, "ISO8601")
        readings = [pd.to_datetime(texts, format=one, errors="coerce", utc=True) for one in (form, "ISO8601")]
        theirs, ours = readings[0].fillna(readings[1]).dt.tz_localize(None), wanted
    else:
        theirs, ours = (pd.to_numeric(side, errors="coerce").astype(float) for side in (texts, wanted))
    is_exact = theirs.is_unique and ours.is_unique and not ours.hasnans
    return pd.Index(theirs).get_indexer(pd.Index(ours)) if is_exact else None


def _numbers(path: Path, table: pd.DataFrame, rows: ndarray, scorer: Scorer, side: str) -> ndarray:
    # Out-of-fold files often carry the true target beside the prediction.
    labels = [name for name in table if side == "train" and _is_target(name, table[name].take(rows), scorer)]
    if labels and len(labels) == table.shape[1]:
        raise UserError(f"{path.name} holds the true {listing(labels)}, and no predictions.", "Give the right file.")
    names = _columns(path, [name for name in table if name not in labels], scorer)
    values = np.column_stack([pd.to_numeric(table[name], errors="coerce") for name in names]).astype(float)
    for row, column in np.argwhere(~np.isfinite(values[rows]))[:1]:
        cell = one_line(str(table[names[column]].iloc[rows[row]]), 40)
        raise UserError(
            f"{path.name} has {cell!r} for {names[column]} in row {rows[row] + 1:,}, which is no finite number.",
            scorer.form.import_advice,
        )
    return scorer.form.from_import(names, values)


def _is_target(name: str, cells: pd.Series, scorer: Scorer) -> bool:
    competition, truth = scorer.competition, scorer.truth.reshape(len(scorer.truth), -1)
    target = tables.match(name, competition.targets)
    if target is None and (len(competition.targets) > 1 or not re.search("true|target|label|actual", name.lower())):
        return False
    known = truth[:, competition.targets.index(target) if target else 0]
    return bool(np.allclose(scorer.form.parse_labels(cells), known, rtol=1e-5, atol=0))


def _columns(path: Path, names: list[str], scorer: Scorer) -> list[str]:
    """The columns for the classes or targets, in the referee's order. They are matched by name, never by position."""
    choices = scorer.form.import_headers()
    for choice in choices:
        found = [_named(name, names) for name in choice]
        if None not in found and len(set(found)) == len(found):
            return cast(list[str], found)
    if len(names) == 1 and any(len(choice) == 1 for choice in choices):
        return names
    fewest = min(choices, key=len)
    raise UserError(
        f"it is not clear which columns of {path.name} are the predictions: it has {listing(names, 8) or 'none'}.",
        f"Name them {listing(fewest, 12)}, and the ids {scorer.competition.id_column}.",
    )


def _named(wanted: str, names: list[str]) -> str | None:
    """The one column with this name, alone or with a word such as `pred_` or `_oof` attached."""
    pattern = rf"(?:[^\W\d]+[ _.:]){{1,2}}{re.escape(wanted)}|{re.escape(wanted)}[ _.:][^\W\d]+"
    close = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    return tables.match(wanted, names) or (close[0] if len(close) == 1 else None)


def _checked(path: Path, values: ndarray, scorer: Scorer) -> ndarray:
    """The same checks as an experiment's predictions get."""
    try:
        return scorer.form.stored(scorer.form.check(values, len(values)))
    except InvalidPredictions as error:
        cause = re.sub(r"\. Return .*", "", str(error)).replace("task.", "the ").replace("`test`", "the table")
        raise UserError(f"{path.name}: {cause}.", "Mend the file, and import it again.") from None
