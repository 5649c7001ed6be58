"""Checks on cleaning and features. Each failure names the step, the column and the fix."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from autokg.base.text import listing
from autokg.runtime.task import Task
from autokg.toolkit import checks
from autokg.toolkit.checks import CheckError

Tables = tuple[pd.DataFrame, pd.DataFrame]


def checked(
    step: Callable[[pd.DataFrame, pd.DataFrame], Tables],
    train: pd.DataFrame,
    test: pd.DataFrame,
    task: Task,
    finite: bool = False,
) -> Tables:
    """Runs your own cleaning or features, `train, test = step(train, test)`, and fails if that lost or moved test
    rows, repeated ids, gave the tables different columns, made an input of the target, or made duplicate or exploding
    columns. With `finite`, no input may be missing or infinite. `fit_and_predict` checks its own steps unasked.
    """
    name = getattr(step, "__name__", type(step).__name__)
    # The step may change the tables that it is given, and is compared with them as they were.
    made = step(train.copy(deep=False), test.copy(deep=False))
    if not isinstance(made, tuple | list) or len(made) != 2 or not all(isinstance(one, pd.DataFrame) for one in made):
        raise CheckError(name, "it did not return two tables", "End it with `return train, test`")
    new_train, new_test = made
    checks.rows_kept(name, test, new_test, task.id_column)
    checks.inputs(name, new_train, new_test, task, width=test.shape[1])
    _ids_kept(name, (train, test), (new_train, new_test), task)
    own = {*task.targets, *train.columns.difference(test.columns)}
    if lonely := [column for column in new_train.columns if column not in new_test.columns and column not in own]:
        raise CheckError(name, f"train has {listing(lonely)}, which test lacks", "Make the same change to both tables")
    _no_copies(name, (train, test), (new_train, new_test))
    if finite:
        columns = [column for column in new_test.columns if column != task.id_column]
        for side, table in (("train", new_train), ("test", new_test)):
            checks.no_gaps(name, table[columns], (checks.MISSING, checks.INFINITE), side)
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

    def glances(table: pd.DataFrame) -> dict[Any, bytes]:
        few = table.iloc[:: len(table) // checks.GLANCE + 1]
        plain = (
            (name, column) for name, column in few.items() if checks.sort_of(column.dtype) and column.nunique() > 2
        )
        return {name: pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes() for name, column in plain}

    had, has = Counter(glances(before[1]).values()), glances(after[1])
    for glance, count in Counter(has.values()).items():
        if count > had[glance] > 0:
            first, *_, last = (name for name in has if has[name] == glance)
            if all(table[first].equals(table[last]) for table in after):
                raise CheckError(step, f"{last} repeats {first}", "Drop one, and join only the columns that are new")
