"""Checks on cleaning and feature steps. Each failure names the step, the column and the fix."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from autokg.base.text import listing
from autokg.runtime.task import Task

Tables = tuple[pd.DataFrame, pd.DataFrame]

MISSING, INFINITE = "missing", "infinite"

# Checks look at this many rows first, and read a column in full only if it is suspect.
_SAMPLE_ROWS = 300
_FEWEST_ROWS = 20
_MANY_COLUMNS, _TOO_MANY_COLUMNS = 500, 20_000
_REMEDIES = {
    MISSING: "Fill them in, as Imputed() and Scaled() do, or use a model that takes them, such as Booster",
    INFINITE: "Look for a division by 0 or a log of 0, and make them NaN, as TableFeatures does",
}


def checked(
    step: Callable[[pd.DataFrame, pd.DataFrame], Tables],
    train: pd.DataFrame,
    test: pd.DataFrame,
    task: Task,
    finite: bool = False,
) -> Tables:
    """Runs your own preprocessing, `train, test = step(train, test)`, returns both, and fails if it dropped or
    reordered test rows, duplicated ids, gave the tables different columns, leaked the target, or made duplicate or far
    too many columns. `finite` also forbids NaN and infinity. `fit_and_predict` checks its own steps.
    """
    name = getattr(step, "__name__", type(step).__name__)
    # The step may change the tables that it is given, and is compared with them as they were.
    made = step(train.copy(deep=False), test.copy(deep=False))
    if not isinstance(made, tuple | list) or len(made) != 2 or not all(isinstance(one, pd.DataFrame) for one in made):
        raise CheckError(name, "it did not return two tables", "End it with `return train, test`")
    new_train, new_test = made
    rows_kept(name, test, new_test, task.id_column)
    inputs(name, new_train, new_test, task, width=test.shape[1])
    _ids_kept(name, (train, test), (new_train, new_test), task)
    own = {*task.targets, *train.columns.difference(test.columns)}
    if unmatched := [column for column in new_train.columns if column not in new_test.columns and column not in own]:
        raise CheckError(
            name, f"train has {listing(unmatched)}, which test lacks", "Make the same change to both tables"
        )
    _no_copies(name, (train, test), (new_train, new_test))
    if finite:
        columns = [column for column in new_test.columns if column != task.id_column]
        for side, table in (("train", new_train), ("test", new_test)):
            no_nan_or_inf(name, table[columns], (MISSING, INFINITE), side)
    return new_train, new_test


def _ids_kept(step: str, before: Tables, after: Tables, task: Task) -> None:
    """Cleaning may drop train rows. An id that is an input too, as a date or a file name is, may be converted."""
    name = task.id_column
    if after[0].empty:
        raise CheckError(step, "it left train no rows", "Fill gaps rather than drop rows")
    if name in task.columns or not all(name in table.columns for table in (*before, *after)):
        return
    had, has = before[1][name], after[1][name]
    if not np.array_equal(had, has) and not np.array_equal(had.astype("str"), has.astype("str")):
        raise CheckError(step, f"it changed the ids in {name}", "Put what it makes of them in a new column")
    repeated = after[0][name].duplicated()
    if repeated.any() and repeated.sum() > before[0][name].duplicated().sum():
        raise CheckError(
            step, f"it repeated train rows, such as {name} {after[0][name][repeated].iloc[0]}",
            "Join to keys that are unique, or use Aggregates. To weigh rows, use weights",
        )  # fmt: skip


def _no_copies(step: str, before: Tables, after: Tables) -> None:
    """Flags are often equal by chance, and so are columns as they come. Only a further copy of an input is a fault."""

    def fingerprints(table: pd.DataFrame) -> dict[Any, bytes]:
        few = table.iloc[:: len(table) // _SAMPLE_ROWS + 1]
        plain = ((name, column) for name, column in few.items() if sort_of(column.dtype) and column.nunique() > 2)
        return {name: pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes() for name, column in plain}

    had, has = Counter(fingerprints(before[1]).values()), fingerprints(after[1])
    for fingerprint, count in Counter(has.values()).items():
        if count > had[fingerprint] > 0:
            first, *_, last = (name for name in has if has[name] == fingerprint)
            if all(table[first].equals(table[last]) for table in after):
                raise CheckError(step, f"{last} repeats {first}", "Drop one, and join only the columns that are new")


class CheckError(ValueError):
    def __init__(self, step: str, fault: str, fix: str) -> None:
        super().__init__(f"{step}: {fault}. {fix}.")


def inputs(step: str, train: pd.DataFrame, test: pd.DataFrame, task: Task, width: int) -> None:
    """Checks that train and test agree and leak no target. `width` is the number of columns before the step."""
    for table in (train, test):
        names_unique(step, table)
    if unmatched := [name for name in test.columns if name not in train.columns]:
        raise CheckError(
            step, f"test has {listing(unmatched)}, which train lacks", "Make the same change to both tables"
        )
    if targets := [name for name in task.targets if name in test.columns]:
        raise CheckError(step, f"the target {targets[0]} is among the inputs", "Drop it from test")
    for name, ours, theirs in zip(test.columns, train.dtypes[test.columns], test.dtypes, strict=True):
        sorts = sort_of(ours), sort_of(theirs)
        differ = all(sorts) and sorts[0] != sorts[1] and name != task.id_column
        if differ and train[name].notna().any() and test[name].notna().any():
            raise CheckError(step, f"{name} holds {sorts[0]} in train and {sorts[1]} in test", "Convert both alike")
    _no_target_copy(step, train, test, task)
    no_explosion(step, width, train if train.shape[1] > width + _MANY_COLUMNS else test)


def rows_kept(step: str, before: Any, after: Any, identity: str | None = None) -> None:
    fix = "Every row needs its prediction, in its place: fill gaps rather than drop rows, and join with how='left'"
    if (had := _length(before)) != (has := _length(after)) and None not in (had, has):
        raise CheckError(step, f"it turned {had:,} rows into {has:,}", f"{fix} to keys that are unique")
    if not (isinstance(before, pd.DataFrame) and isinstance(after, pd.DataFrame)):
        return
    names_unique(step, after)
    if identity in before.columns and identity in after.columns:
        # With ids to go by, an index that was reset or replaced says nothing.
        marks = pd.Index(before[identity]), pd.Index(after[identity])
    elif isinstance(before.index, pd.RangeIndex) and after.index.names == [None]:
        marks = before.index, after.index
    else:
        return
    if not marks[0].equals(marks[1]) and marks[1].isin(marks[0]).all() and marks[0].isin(marks[1]).all():
        raise CheckError(
            step, f"it changed the order of the rows, by their {marks[1].name or 'index'}", "Sort them back"
        )


def names_unique(step: str, table: Any) -> None:
    if isinstance(table, pd.DataFrame) and not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()].unique()
        raise CheckError(step, f"more than one column is called {listing(twice)}", "Rename or drop the second")


def same_columns(step: str, x_train: Any, x_test: Any) -> None:
    fix = "Let it settle its columns in `fit`, and keep to them in `transform`"
    if isinstance(x_train, pd.DataFrame) and isinstance(x_test, pd.DataFrame):
        if odd := list(x_train.columns.symmetric_difference(x_test.columns, sort=False)):
            raise CheckError(step, f"it gave {listing(odd)} to only one of train and test", fix)
        if not x_train.columns.equals(x_test.columns):
            first = x_train.columns[x_train.columns != x_test.columns][0]
            raise CheckError(step, f"it put {first} in different places in train and test", fix)
    elif width_of(x_train) != width_of(x_test):
        raise CheckError(step, f"it gave train {width_of(x_train):,} columns and test {width_of(x_test):,}", fix)


def no_explosion(step: str, width: int, table: Any) -> None:
    """Fails on a blow-up of near-empty dense columns. Width alone is no fault: embeddings are wide too."""
    grown = width_of(table)
    if not isinstance(table, pd.DataFrame | ndarray) or not width or grown <= width + _MANY_COLUMNS:
        return
    frame = pd.DataFrame(table, copy=False)
    few = [frame.iloc[:, at] for at in np.linspace(0, grown - 1, 60).astype(int)]
    dense = [column for column in few if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"]
    unmatched = [column.name for column in dense if np.count_nonzero(column.to_numpy()) <= 1]
    fault = f"it turned {width:,} columns into {grown:,}"
    if len(unmatched) > len(few) / 2:
        raise CheckError(
            step, f"{fault}, and most, such as column {unmatched[-1]}, are set in one row at most",
            "Encode a column of many values with Counts() or TargetEncoding(), or keep the matrix sparse",
        )  # fmt: skip
    if len(dense) > len(few) / 2 and grown > max(_TOO_MANY_COLUMNS, 20 * width):
        raise CheckError(step, f"{fault}, up to column {few[-1].name}", "Make them from a few chosen columns")


def no_nan_or_inf(step: str, x: Any, refused: tuple[str, ...], side: str, names: Any = None) -> None:
    """Fails on the `refused` kinds of value. `names` are a matrix's column names, if known."""
    for kind in refused:
        if found := _first_bad_column(x, kind):
            at, count = found
            names = x.columns if isinstance(x, pd.DataFrame) else names
            column = f"column {at}" if names is None else names[at]
            fault = f"{column} is {kind} in {count:,} of {side}'s rows, which the model cannot take"
            raise CheckError(step, fault, _REMEDIES[kind])


def width_of(x: Any) -> int:
    shape: tuple[int, ...] = getattr(x, "shape", ())
    return shape[1] if len(shape) == 2 else 0


def _length(x: Any) -> int | None:
    return next(iter(getattr(x, "shape", ())), None)


def sort_of(dtype: Any) -> str | None:
    if isinstance(dtype, pd.StringDtype):
        return "text"
    return {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates"}.get(dtype.kind)


def _first_bad_column(x: Any, kind: str) -> tuple[int, int] | None:
    """The index of the first column with such values, and their count."""
    find = np.isnan if kind == MISSING else np.isinf
    if isinstance(x, pd.DataFrame):
        floats = [dtype.kind == "f" for dtype in x.dtypes]
        counts = np.zeros(x.shape[1], int) if kind == INFINITE else x.isna().sum().to_numpy()
        for at in np.flatnonzero(floats) if kind == INFINITE else []:
            counts[at] = find(x.iloc[:, at].to_numpy(float, na_value=np.nan)).sum()
    elif sparse.issparse(x) or isinstance(x, ndarray):
        with np.errstate(all="ignore"):
            if x.dtype.kind != "f" or x.ndim != 2 or np.isfinite(x.sum()):
                return None
        cells = x.tocoo() if sparse.issparse(x) else None
        counts = find(x).sum(axis=0) if cells is None else np.bincount(cells.col[find(cells.data)])
    else:
        return None
    return next(((int(at), int(counts[at])) for at in np.flatnonzero(counts)), None)


def _no_target_copy(step: str, train: pd.DataFrame, test: pd.DataFrame, task: Task) -> None:
    """Fails on target leakage: a new column that mirrors the target in train and is nearly constant in test."""
    made = [name for name in test.columns if name not in task.columns and name != task.id_column]
    if not made or len(train) < _FEWEST_ROWS:
        return
    for target in (name for name in task.targets if name in train.columns):
        few = train.iloc[:: len(train) // _SAMPLE_ROWS + 1]
        for name in made:
            if _follows(few[name], few[target]) and _follows(train[name], train[target]):
                ours, theirs = (table[name].value_counts(normalize=True, dropna=False).max() for table in (train, test))
                if theirs > (1 + ours) / 2:
                    raise CheckError(
                        step, f"{name} is the target {target} under another name, which test cannot have",
                        "Drop it. To encode a category by the target, put TargetEncoding() in the model's pipeline",
                    )  # fmt: skip


def _follows(column: pd.Series, target: pd.Series) -> bool:
    """Whether the column is monotone in a numeric target, or partitions the rows as the classes do."""
    if column.dtype.kind in "biuf" and target.dtype.kind == "f":
        order = np.argsort(target.to_numpy(float, na_value=np.nan))
        ours, theirs = (np.sign(np.diff(one.to_numpy(float, na_value=np.nan)[order])) for one in (column, target))
        return bool(theirs.any()) and (np.array_equal(ours, theirs) or np.array_equal(ours, -theirs))
    try:
        (ours, _), (theirs, classes) = pd.factorize(column), pd.factorize(target)
    except TypeError:  # Lists cannot be hashed.
        return False
    return 1 < len(classes) <= len(target) / 2 and np.array_equal(ours, theirs)
