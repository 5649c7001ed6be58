"""The faults that a step of cleaning or features can have, and the error that names each with its fix."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from autokg.base.text import listing
from autokg.runtime.task import Task

MISSING, INFINITE = "missing", "infinite"

# Most questions are settled by this many rows, and only a suspect is read in full.
GLANCE = 300
_FEWEST_ROWS = 20
_MANY_COLUMNS, _TOO_MANY_COLUMNS = 500, 20_000
_REMEDIES = {
    MISSING: "Fill them in, as Imputed() and Scaled() do, or use a model that takes them, such as Booster",
    INFINITE: "Look for a division by 0 or a log of 0, and make them NaN, as TableFeatures does",
}


class CheckError(ValueError):
    def __init__(self, step: str, fault: str, fix: str) -> None:
        super().__init__(f"{step}: {fault}. {fix}.")


def inputs(step: str, train: pd.DataFrame, test: pd.DataFrame, task: Task, width: int) -> None:
    """The columns of `test` are the inputs. `width` is how many there were before the step."""
    for table in (train, test):
        names_unique(step, table)
    if lonely := [name for name in test.columns if name not in train.columns]:
        raise CheckError(step, f"test has {listing(lonely)}, which train lacks", "Make the same change to both tables")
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


def same_columns(step: str, known: Any, unknown: Any) -> None:
    fix = "Let it settle its columns in `fit`, and keep to them in `transform`"
    if isinstance(known, pd.DataFrame) and isinstance(unknown, pd.DataFrame):
        if odd := list(known.columns.symmetric_difference(unknown.columns, sort=False)):
            raise CheckError(step, f"it gave {listing(odd)} to only one of train and test", fix)
        if not known.columns.equals(unknown.columns):
            first = known.columns[known.columns != unknown.columns][0]
            raise CheckError(step, f"it put {first} in different places in train and test", fix)
    elif width_of(known) != width_of(unknown):
        raise CheckError(step, f"it gave train {width_of(known):,} columns and test {width_of(unknown):,}", fix)


def no_explosion(step: str, width: int, table: Any) -> None:
    """Width alone says little, since an embedding has thousands of columns. Columns for a single row each do."""
    grown = width_of(table)
    if not isinstance(table, pd.DataFrame | ndarray) or not width or grown <= width + _MANY_COLUMNS:
        return
    frame = pd.DataFrame(table, copy=False)
    few = [frame.iloc[:, at] for at in np.linspace(0, grown - 1, 60).astype(int)]
    dense = [column for column in few if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"]
    lonely = [column.name for column in dense if np.count_nonzero(column.to_numpy()) <= 1]
    fault = f"it turned {width:,} columns into {grown:,}"
    if len(lonely) > len(few) / 2:
        raise CheckError(
            step, f"{fault}, and most, such as column {lonely[-1]}, are set in one row at most",
            "Encode a column of many values with Counts() or TargetEncoding(), or keep the matrix sparse",
        )  # fmt: skip
    if len(dense) > len(few) / 2 and grown > max(_TOO_MANY_COLUMNS, 20 * width):
        raise CheckError(step, f"{fault}, up to column {few[-1].name}", "Make them from a few chosen columns")


def no_gaps(step: str, x: Any, refused: tuple[str, ...], side: str, names: Any = None) -> None:
    """`names` are those of a matrix's columns, where they are known."""
    for kind in refused:
        if found := _first_gap(x, kind):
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


def _first_gap(x: Any, kind: str) -> tuple[int, int] | None:
    """The place of the first column with such values, and how many it has."""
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
    """A made column that follows the target exactly in train, and that test has next to no values for. One that test
    has true values for is a discovery, and a column of the data's own is no fault of the experiment's.
    """
    made = [name for name in test.columns if name not in task.columns and name != task.id_column]
    if not made or len(train) < _FEWEST_ROWS:
        return
    for target in (name for name in task.targets if name in train.columns):
        few = train.iloc[:: len(train) // GLANCE + 1]
        for name in made:
            if _follows(few[name], few[target]) and _follows(train[name], train[target]):
                ours, theirs = (table[name].value_counts(normalize=True, dropna=False).max() for table in (train, test))
                if theirs > (1 + ours) / 2:
                    raise CheckError(
                        step, f"{name} is the target {target} under another name, which test cannot have",
                        "Drop it. To encode a category by the target, put TargetEncoding() in the model's pipeline",
                    )  # fmt: skip


def _follows(column: pd.Series, target: pd.Series) -> bool:
    """Whether it rises or falls just where a numeric target does, or else divides the rows as the target does."""
    if column.dtype.kind in "biuf" and target.dtype.kind == "f":
        order = np.argsort(target.to_numpy(float, na_value=np.nan))
        ours, theirs = (np.sign(np.diff(one.to_numpy(float, na_value=np.nan)[order])) for one in (column, target))
        return bool(theirs.any()) and (np.array_equal(ours, theirs) or np.array_equal(ours, -theirs))
    try:
        (ours, _), (theirs, classes) = pd.factorize(column), pd.factorize(target)
    except TypeError:  # Lists cannot be hashed.
        return False
    return 1 < len(classes) <= len(target) / 2 and np.array_equal(ours, theirs)
