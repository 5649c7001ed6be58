"""Lets the folds share their label-free features. Each has the same rows, only in another order."""

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from autokg.runtime.task import Task
from autokg.toolkit.parts import rows_of
from autokg.toolkit.steps import steps_of, transformed

# On a larger table, reading the features back takes as long as making them.
_MOST_CELLS = 600_000
# Their parts heed no row's place, and have no store of their own.
_MODULES = {f"autokg.toolkit.{name}" for name in ("table", "cleaning", "encoding", "arithmetic", "selection", "trend")}


def made_once(features: Any, inputs: pd.DataFrame, task: Task) -> Any:
    """`features.fit_transform(inputs)`, from one fold for all where that is sure to be the same."""
    steps = steps_of(features)
    is_shared = task.validation.scheme != "time" and all(type(step).__module__ in _MODULES for step in steps)
    digests = None
    # Lists cannot be hashed.
    with suppress(TypeError):
        if is_shared and inputs.size <= _MOST_CELLS:
            digests = pd.util.hash_pandas_object(inputs, index=False).to_numpy()
    if digests is None:
        return transformed(steps, inputs, task)
    order = np.argsort(digests, kind="stable")
    settings = [(type(step).__name__, step.get_params(deep=False) | {"task": None}) for step in steps]
    key = repr((settings, list(inputs.dtypes.items()), task.columns)), hashlib.sha256(digests[order]).hexdigest()
    made = task.cache(lambda _: transformed(steps, inputs.iloc[order].reset_index(drop=True), task), key, keep=False)
    made = rows_of(made, np.argsort(order))
    return made.reset_index(drop=True) if isinstance(made, pd.DataFrame) else made
