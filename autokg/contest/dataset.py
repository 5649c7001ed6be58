"""The competition's tables, typed and ready for experiments."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autokg.base.errors import DamagedFile, UserError
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest import forms, weights
from autokg.contest.competition import ColumnType, Competition
from autokg.contest.items import folder as items_layout
from autokg.contest.items import prepared
from autokg.contest.reading import columns, dates, limits, sources, wide
from autokg.contest.reading.media import FileIndex
from autokg.contest.reading.sources import Sources, joined
from autokg.contest.reading.tables import as_text
from autokg.contest.stages import stage

# A long numeric id that a spreadsheet has saved in scientific notation.
ROUNDED_ID = r"\d(?:[.,]\d+)?[eE]\+\d\d"
# pandas is slow, and warns, with more separate arrays than this in one table.
_MAX_BLOCKS = 80


@dataclass
class Dataset:
    competition: Competition
    # Rows with a missing target are left out.
    train: pd.DataFrame
    test: pd.DataFrame
    # The train rows' labels, as the form encodes them.
    truth: np.ndarray
    # The test rows' ids as they are spelled, and the order in which a submission lists them.
    ids: pd.Series
    order: np.ndarray
    files: FileIndex
    # What the task file's `perfect` and `blank` give, by item, for a replay that lacks the files to call them.
    precomputed: dict[str, dict[int, Any]] = field(default_factory=dict)
    # The test table's cells that a submission repeats, as they are spelled, by header.
    copied: dict[str, pd.Series] = field(default_factory=dict)
    # In a replay whose `train` lacks the validation labels: the targets that are fed to the experiment's `update`.
    lagged_labels: pd.DataFrame | None = None
    # For a sample: the whole data's validated rows, and where the sample's train and test rows lie in the whole.
    in_whole: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @cached_property
    def items(self) -> prepared.Prepared:
        """Only a task file has them."""
        return prepared.Prepared(self.competition, self.raw, self.files.folder)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The train rows' weights in the metric, if it has any."""
        weighting = self.competition.weight
        return weights.of(weighting, self.train[weighting.column]) if weighting else None

    @property
    def raw(self) -> Path:
        return self.files.folder.with_name("raw") if self.competition.task_file else self.files.folder

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """The numbers of the items in some rows of `train` or `test`."""
        return table[self.competition.id_column].to_numpy()

    def baseline(self, table: pd.DataFrame) -> np.ndarray:
        """The predictions for these rows that need no model: a constant, or the task file's blank ones."""
        if self.form.is_numeric:
            return self.form.constant(self.truth, len(table))
        return self.items.blank(self.numbers(table))

    @property
    def form(self) -> forms.Form:
        return forms.of(self.competition)

    @classmethod
    def load(cls, workspace: Workspace, competition: Competition | None = None) -> "Dataset":
        competition = competition or Competition.load(workspace)
        require_known(competition)
        workspace.require_data()
        with stage("files"):
            require_unchanged(competition, workspace.raw)
            tables = read_sources(competition, workspace.raw)
        data = cls.build(competition, tables, FileIndex(competition.data_folder(workspace.raw)))
        # The worker forks next, and the reader's buffers would count towards each fork's memory.
        del tables
        pa.default_memory_pool().release_unused()
        return data

    @classmethod
    def build(cls, competition: Competition, tables: Sources, files: FileIndex) -> "Dataset":
        with stage("ids"):
            copied = {header: as_text(tables.test[name]) for header, name in competition.submission.copied.items()}
            ids, order = _test_ids(competition, tables)
            if copied and not competition.submission.id_header:
                order = _order_by_cells(copied, tables.sample, order)
        with stage("inputs and targets"):
            limits.require_classes(
                listing(competition.targets), len(competition.classes), len(tables.train) + len(tables.test)
            )
            form = forms.of(competition)
            truth = form.encode(tables.train[competition.targets])
            labelled = form.is_labelled(truth)
            ready = wide.unconverted(tables.train, tables.test, {} if competition.task_file else competition.columns)
            if competition.task_file:
                train, test = _as_prepared(competition, tables)
            else:
                train, test = _typed(competition, tables, ids, files, set(ready[0].columns.tolist()))
            if not labelled.all():
                ready[0] = ready[0][labelled].reset_index(drop=True)
                for name, cells in train.items():
                    train[name] = cells[labelled].reset_index(drop=True)
            truth = truth[labelled]
            train |= {name: column.copy() for name, column in form.target_columns(truth).items()}
        as_read = tables.train.columns.tolist()
        of_test = [name for name in test if name not in competition.columns] + list(competition.columns)
        frames = map(_frame, (train, test), ready, ([*sorted(train.keys() - set(as_read)), *as_read], of_test))
        return cls(competition, next(frames), next(frames), truth, ids, order, files, copied=copied)


def require_known(competition: Competition) -> None:
    if not competition.is_known:
        raise UserError(
            "the task is not known yet, so nothing can be run or scored.",
            "Give a task file with `autokg task --task FILE.py`, or let a model write one with `autokg run`.",
        )


def require_unchanged(competition: Competition, raw: Path) -> None:
    remedy = "Put the originals back, or take on the new ones with `autokg task --refresh`."
    try:
        if not competition.task_file and sources.fingerprint(raw, competition.files) != competition.data_hash:
            raise UserError("the tables in data/raw have changed since init.", remedy)
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} is missing.", remedy) from None


def read_sources(competition: Competition, raw: Path) -> Sources:
    if not competition.task_file:
        return sources.read(raw, competition.files, [competition.id_column, *competition.targets])
    folder = prepared.ensure(competition, raw)
    train, test = (items_layout.read_table(folder / name) for name in (items_layout.TRAIN, items_layout.TEST))
    return Sources(train, test, None)


def require_intact(ids: pd.Series, where: str) -> None:
    rounded = ids[ids.str.contains("+", regex=False)]
    if len(rounded := rounded[rounded.str.fullmatch(ROUNDED_ID)]):
        raise DamagedFile(
            f"{where} has ids that a spreadsheet has rounded, such as {rounded.iloc[0]!r}, and their digits are lost.",
            "Use the file as it was downloaded. A spreadsheet keeps long ids only in a column imported as text.",
        )


def _test_ids(competition: Competition, tables: Sources) -> tuple[pd.Series, np.ndarray]:
    name, header, sample = competition.id_column, competition.submission.id_header, tables.sample
    listed = as_text(sample[header]) if sample is not None and header in sample.columns else None
    if name in tables.test.columns:
        ids = as_text(tables.test[name])
    else:
        numbers = pd.Series(range(len(tables.test))) + competition.submission.first_id
        ids = as_text(numbers) if listed is None else listed
    if listed is not None:
        require_intact(listed, f"the sample's {header}")
    require_intact(ids, f"the test table's {name}")
    if not ids.is_unique or (ids == "").any():
        invalid = ids[ids.duplicated() | (ids == "")]
        raise UserError(
            f"{name} is empty or repeated in the test rows ({listing(map(repr, invalid.unique()), 3)}).",
            "Each test row needs an id of its own. Name the right column with --id.",
        )
    order = np.arange(len(ids))
    if listed is not None and not listed.equals(ids):
        positions = pd.Index(ids).get_indexer(listed)
        if len(listed) == len(ids) and (positions >= 0).all() and listed.is_unique:
            order = positions
        # A short sample submission only illustrates the format, so its ids need not match.
        elif len(listed) >= len(ids) or ((positions < 0).any() and len(listed) > max(20, len(ids) / 10)):
            raise UserError(
                f"the sample's {header} and the test table's {name} hold different ids: the sample has "
                f"{listing(map(repr, listed[(positions < 0) | listed.duplicated()]), 3)}, and the table "
                f"{listing(map(repr, ids), 3)}.",
                "Check that both come from one download, or name the right ones with --id, --test or --sample.",
            )
    return ids, order


def _order_by_cells(copied: dict[str, pd.Series], sample: pd.DataFrame | None, order: np.ndarray) -> np.ndarray:
    """The sample's order, where the columns that it repeats tell its rows apart."""
    if sample is None or len(sample) != len(order):
        return order
    ours = pd.MultiIndex.from_arrays(list(copied.values()))
    theirs = pd.MultiIndex.from_arrays([as_text(sample[header]) for header in copied])
    places = ours.get_indexer(theirs) if ours.is_unique and theirs.is_unique else order
    return places if (places >= 0).all() else order


def _frame(typed: dict[str, pd.Series], ready: pd.DataFrame, order: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({name: typed[name] for name in order if name in typed}, copy=len(typed) > _MAX_BLOCKS)
    if ready.shape[1]:
        table = pd.concat([table, ready], axis=1)
        table = table[pd.Index(order).intersection(table.columns, sort=False)].copy()
    return table


def _typed(
    competition: Competition, tables: Sources, ids: pd.Series, files: FileIndex, skipped: set[str]
) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """Both tables are converted as one, so that a column has the same dtype in each."""
    rows, id_column = len(tables.train), competition.id_column
    train, test = {}, {}
    if id_column not in competition.columns:
        # Validation rows are handed over as test rows, so they need ids even where the train table has none.
        own = as_text(tables.train[id_column] if id_column in tables.train.columns else pd.Series(range(-rows, 0)))
        both = columns.natural(pd.concat([own, ids], ignore_index=True))
        train[id_column], test[id_column] = both[:rows], both[rows:].reset_index(drop=True)
    for name, kind in {**competition.columns, **competition.train_only}.items():
        if name in skipped:
            continue
        if name not in tables.train.columns:
            raise UserError(
                f"competition.json lists {name}, which the train table lacks.", "Run `autokg task --refresh`."
            )
        is_input, cells = name in competition.columns, tables.train[name]
        if is_input and kind in ("number", "code") and _are_same_numeric_dtype(cells, others := tables.test[name]):
            train[name], test[name] = cells, others
            continue
        date_format = competition.date_formats.get(name, dates.ISO)
        both = converted(name, joined(tables, name) if is_input else cells, kind, date_format)
        train[name] = files.unambiguous(both[:rows], "train") if kind == "file" else both[:rows]
        if is_input:
            cells = both[rows:].reset_index(drop=True)
            test[name] = files.unambiguous(cells, "test") if kind == "file" else cells
    return train, test


def _as_prepared(competition: Competition, tables: Sources) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """A task file's cells keep their values. A column has the same dtype on both sides, and one that suits its type."""
    rows, train, test = len(tables.train), {}, {}
    for name, cells in tables.train.items():
        if name in competition.dropped and name not in competition.train_only:
            continue
        kind = competition.columns.get(name) or competition.train_only.get(name)
        both = pd.concat([cells, tables.test[name]], ignore_index=True) if name in tables.test else cells
        if isinstance(both.dtype, pd.CategoricalDtype):
            both = pd.Series(both.tolist(), name=name)
        is_text = both.dtype == "str"
        needs_conversion = {
            "date": True,
            "category": not is_text,
            "text": not is_text,
            "number": both.dtype.kind not in "iuf",
        }
        if kind and (needs_conversion.get(kind) or name in competition.overrides.types):
            both = converted(name, both, kind, competition.date_formats.get(name, dates.ISO))
        train[name] = both[:rows]
        if name in tables.test and name not in competition.dropped:
            test[name] = both[rows:].reset_index(drop=True)
    return train, test


def _are_same_numeric_dtype(train: pd.Series, test: pd.Series) -> bool:
    """Such columns need no conversion, which saves a copy of most of a large table."""
    return isinstance(train.dtype, np.dtype) and train.dtype.kind in "iuf" and train.dtype == test.dtype


def converted(name: str, cells: pd.Series, kind: ColumnType, date_format: str = dates.ISO) -> pd.Series:
    """The column in its type. Stray cells, which do not parse, become missing: type inference has warned of them."""
    return converted_with_strays(name, cells, kind, date_format)[0]


def converted_with_strays(
    name: str, cells: pd.Series, kind: ColumnType, date_format: str
) -> tuple[pd.Series, pd.Series]:
    """The converted column and a mask of its stray cells. Raises if most cells are strays."""
    try:
        return columns.convert(name, cells, kind, date_format), pd.Series(False, cells.index)
    except UserError:
        strays = columns.strays(cells, kind, date_format)
        if 2 * strays.sum() > columns.masked(cells).count():
            raise
        return columns.convert(name, as_text(cells).mask(strays, ""), kind, date_format), strays
