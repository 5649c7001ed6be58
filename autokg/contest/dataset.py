"""The competition's tables, typed and ready for experiments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest import columns, sources
from autokg.contest.competition import Competition
from autokg.contest.media import FileIndex
from autokg.contest.sources import Sources
from autokg.contest.stages import stage
from autokg.contest.tables import as_text


@dataclass
class Dataset:
    competition: Competition
    # Rows with a missing target are left out.
    train: pd.DataFrame
    test: pd.DataFrame
    # A class number for each train row, or a column for each target.
    truth: np.ndarray
    # The test rows' ids as they are spelled, and the order in which a submission lists them.
    ids: pd.Series
    order: np.ndarray
    files: FileIndex

    @classmethod
    def load(cls, workspace: Workspace, competition: Competition | None = None) -> "Dataset":
        competition = competition or Competition.load(workspace)
        with stage("files"):
            tables = sources.read(workspace.raw, competition.files)
            if sources.fingerprint(workspace.raw, competition.files) != competition.data_hash:
                raise UserError(
                    "the tables in data/raw have changed since init.",
                    "Put the originals back, or take on the new ones with `autokg task --refresh`.",
                )
        return cls.build(competition, tables, FileIndex(workspace.raw))

    @classmethod
    def build(cls, competition: Competition, tables: Sources, files: FileIndex) -> "Dataset":
        with stage("ids"):
            ids, order = _test_ids(competition, tables)
        with stage("inputs and targets"):
            train, test = _typed(competition, tables, ids, files)
            truth = encode(competition, tables.train[competition.targets])
            labelled = truth >= 0 if truth.ndim == 1 else np.isfinite(truth).all(axis=1)
            train, truth = train[labelled].reset_index(drop=True), truth[labelled]
            values = class_values(competition)
            for position, name in enumerate(competition.targets):
                train[name] = values[truth] if truth.ndim == 1 else truth[:, position]
                if competition.kind == "multilabel":
                    train[name] = train[name].astype("int64")
        in_order = [name for name in tables.train.columns if name in train.columns]
        return cls(competition, train[[*train.columns.difference(in_order), *in_order]], test, truth, ids, order, files)


def class_values(competition: Competition) -> np.ndarray:
    """The classes as experiments see them in `train`: numbers, booleans or text."""
    spelled = pd.Series(competition.classes, dtype="str")
    numbers = columns.as_numbers(spelled) if spelled.str.contains(".", regex=False).any() else None
    return (columns.natural(spelled) if numbers is None or numbers.hasnans else numbers).to_numpy()


def class_numbers(classes: list[str], labels: pd.Series) -> np.ndarray:
    """Each label's place among the classes, or -1. Labels that are numbers match by value."""
    text = as_text(labels)
    codes = pd.Index(classes).get_indexer(text)
    if (codes < 0).any() and (values := columns.as_numbers(pd.Series(classes))) is not None and values.is_unique:
        strays = pd.to_numeric(text[codes < 0], errors="coerce")
        codes[codes < 0] = pd.Index(values.astype(float)).get_indexer(strays.astype(float))
    return codes


def encode(competition: Competition, labels: pd.DataFrame) -> np.ndarray:
    """The targets as the metrics take them. A missing one is -1 among class numbers, and NaN elsewhere."""
    if competition.kind == "regression":
        return np.column_stack([columns.convert(name, labels[name], "number") for name in labels]).astype(float)
    codes = np.column_stack([class_numbers(competition.classes, labels[name]) for name in labels])
    return np.where(codes < 0, np.nan, codes) if competition.kind == "multilabel" else codes[:, 0]


def _test_ids(competition: Competition, tables: Sources) -> tuple[pd.Series, np.ndarray]:
    name, header, sample = competition.id_column, competition.submission.id_header, tables.sample
    listed = as_text(sample[header]) if sample is not None and header in sample.columns else None
    if name in tables.test.columns:
        ids = as_text(tables.test[name])
    else:
        ids = as_text(pd.Series(range(len(tables.test)))) if listed is None else listed
    if not ids.is_unique or (ids == "").any():
        odd = ids[ids.duplicated() | (ids == "")]
        raise UserError(
            f"{name} is empty or repeated in the test rows ({listing(map(repr, odd.unique()), 3)}).",
            "Each test row needs an id of its own. Name the right column with --id.",
        )
    order = np.arange(len(ids))
    if listed is not None:
        places = pd.Index(ids).get_indexer(listed)
        if len(listed) == len(ids) and (places >= 0).all() and listed.is_unique:
            order = places
        # A short sample only shows the form.
        elif len(listed) >= len(ids) or ((places < 0).any() and len(listed) > max(20, len(ids) / 10)):
            raise UserError(
                f"the sample's {header} and the test table's {name} hold different ids: the sample has "
                f"{listing(map(repr, listed[(places < 0) | listed.duplicated()]), 3)}, and the table "
                f"{listing(map(repr, ids), 3)}.",
                "Check that both come from one download, or name the right ones with --id, --test or --sample.",
            )
    return ids, order


def _typed(
    competition: Competition, tables: Sources, ids: pd.Series, files: FileIndex
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables are converted as one, so that a column has the same dtype in each."""
    rows, identity = len(tables.train), competition.id_column
    train, test = {}, {}
    if identity not in competition.columns:
        # Validation rows are handed over as test rows, so they need ids even where the train table has none.
        own = as_text(tables.train[identity] if identity in tables.train.columns else pd.Series(range(-rows, 0)))
        both = columns.natural(pd.concat([own, ids], ignore_index=True))
        train[identity], test[identity] = both[:rows], both[rows:].reset_index(drop=True)
    for name, kind in {**competition.columns, **competition.train_only}.items():
        if name not in tables.train.columns:
            raise UserError(
                f"competition.json lists {name}, which the train table lacks.", "Run `autokg task --refresh`."
            )
        cells = tables.train[name] if name in competition.train_only else joined(tables, name)
        both = columns.convert(name, cells, kind, competition.date_formats.get(name, "ISO8601"))
        train[name] = files.unambiguous(both[:rows], "train") if kind == "file" else both[:rows]
        if name in competition.columns:
            cells = both[rows:].reset_index(drop=True)
            test[name] = files.unambiguous(cells, "test") if kind == "file" else cells
    return pd.DataFrame(train), pd.DataFrame(test)


def joined(tables: Sources, name: str) -> pd.Series:
    """A column of the train table, followed by the same of the test table."""
    return pd.concat([tables.train[name], tables.test[name]], ignore_index=True)
