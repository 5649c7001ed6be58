"""Predictions that only the task file understands, such as spans, masks, boxes or text.

A prediction is an object array with one column. The truth holds only each label's size, which stratifies the folds.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.contest import task_code
from autokg.contest.forms import storage
from autokg.contest.forms.form import Form, Rule
from autokg.contest.forms.validation import InvalidPredictions


class Opaque(Form):
    is_numeric = False
    storage_dtype = "object"

    def encode(self, labels: pd.DataFrame) -> ndarray:
        sizes = [labels[name].map(lambda cell: len(cell) if hasattr(cell, "__len__") else 0) for name in labels]
        return sum((size.to_numpy(float) for size in sizes), np.zeros(len(labels)))[:, None]

    def target_columns(self, truth: ndarray) -> dict[str, pd.Series]:
        return {}

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        return []

    @property
    def outputs(self) -> list[Any]:
        return ["prediction"]

    def check(self, returned: Any, rows: int) -> ndarray:
        values = returned.to_dict("records") if isinstance(returned, pd.DataFrame) else returned
        if not isinstance(values, list | tuple | ndarray | pd.Series) or getattr(values, "shape", None) == ():
            raise InvalidPredictions(
                f"predictions must be a list with one for each row of `test`, and not a {type(returned).__name__}"
            )
        if len(values) != rows:
            raise InvalidPredictions(f"there are {len(values)} predictions, and `test` has {rows} rows")
        return storage.cells([_plain(value) for value in values])

    def average(self, members: Sequence[ndarray], weights: Sequence[float]) -> ndarray:
        if len(members) == 1:
            return members[0]
        code, shares = task_code.of(self.competition), [weight / sum(weights) for weight in weights]
        items = zip(*(member.flat for member in members), strict=True)
        mixed = code.combine(members, shares) if code.has("combine") else None
        with code.running():
            if mixed is None:
                mixed = [_mean_or_vote(item, shares) for item in items]
            return self.check(mixed, len(mixed)).reshape(members[0].shape)

    def mean(self, members: Sequence[ndarray]) -> ndarray:
        return self.average(members, [1.0] * len(members))

    def is_close(self, first: ndarray, second: ndarray) -> bool:
        return all(map(_is_close, first.flat, second.flat))

    def widened(self, predictions: ndarray) -> ndarray:
        return predictions

    def answers(self, predictions: ndarray, rule: Rule | None = None) -> ndarray:
        return predictions

    def _needs_numbers(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("this step needs predictions that are numbers or classes, and the task file's are neither.")

    parse_labels = _conform = simulate = simulate_errors = loss = from_cells = _needs_numbers


def _plain(value: Any) -> Any:
    """A value in the types that can be stored. A Path stands for its file's bytes, or for its folder's files."""
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if isinstance(value, np.generic) or (
        isinstance(value, ndarray) and (value.dtype.kind not in "biuf" or not value.ndim)
    ):
        value = value.tolist()
    if isinstance(value, float | ndarray) and not np.isfinite(value).all():
        raise InvalidPredictions("a prediction is not finite (NaN or infinite)")
    if isinstance(value, ndarray):
        return value.astype("float32", copy=False) if value.dtype == float and value.size > 1000 else value
    if isinstance(value, Path) and value.is_dir():
        files = sorted(path for path in value.rglob("*") if path.is_file())
        return {path.relative_to(value).as_posix(): path.read_bytes() for path in files}
    if isinstance(value, Path):
        return value.read_bytes()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)] if isinstance(value, list) else tuple(map(_plain, value))
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    raise InvalidPredictions(
        f"a prediction holds a {type(value).__name__}. Use numbers, text, numpy arrays, lists and dictionaries"
    )


def _mean_or_vote(values: Sequence[Any], weights: list[float]) -> Any:
    """The weighted mean of arrays, of floats, or of dictionaries of scores. For anything else, a weighted vote."""
    pairs = list(zip(values, weights, strict=True))
    if all(isinstance(value, dict) and all(isinstance(one, float) for one in value.values()) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: sum(weight * value.get(key, 0) for value, weight in pairs) for key in keys}
    is_soft = [np.asarray(value).dtype.kind == "f" for value in values if _is_numeric(value)]
    is_grid = all(isinstance(value, ndarray) and (value.ndim > 1 or value.dtype.kind in "bf") for value in values)
    if len(is_soft) == len(values) and (any(is_soft) or is_grid) and len({np.shape(one) for one in values}) == 1:
        mean = sum(weight * np.asarray(value) for value, weight in pairs)
        return np.asarray(mean).tolist() if isinstance(values[0], list) else mean
    return max(values, key=lambda value: sum(weight for other, weight in pairs if _is_close(value, other)))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, ndarray | int | float) or (
        isinstance(value, list) and all(isinstance(one, float) for one in value)
    )


def _is_close(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, ndarray):
        return first.shape == second.shape and bool(np.allclose(first, second, rtol=1e-5, atol=1e-6))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_is_close(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_close, first, second))
    return math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-9) if isinstance(first, float) else first == second


FORM = Opaque
