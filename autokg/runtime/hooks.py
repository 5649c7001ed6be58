"""What differs between the places where a fold runs: the worker, a replay, a Ray node and an export."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy import ndarray

from autokg.runtime.task import Agree, Task


@dataclass
class Hooks:
    # For `task.oof`: a base experiment's id from its id, number or name; and its out-of-fold and test predictions.
    find_base: Callable[[str], str]
    read_base: Callable[[str], tuple[ndarray, ndarray]]
    # See `Task`.
    agree: Agree | None = None
    on_path: Callable[[Path], object] | None = None
    # Loads the model that `fit` returned when the fold was scored.
    restore_model: Callable[[Task], Any] | None = None
