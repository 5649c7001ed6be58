"""Runs the user's post-processing file. The referee and an export both apply it to the test rows with `applied`."""

import base64
import lzma
import pickle
import random
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest import task_code, user_code
from autokg.contest.forms import Form
from autokg.contest.forms.validation import InvalidPredictions
from autokg.contest.user_code import CodeFailed

_REMEDY = "See `autokg entry postprocess --help`."


def needs_fit(step: Json) -> bool:
    return hasattr(_load(step), "fit")


def fitted(form: Form, step: Json, predictions: ndarray, train: pd.DataFrame) -> Json:
    """The step, with the `state` that its `fit` returned, pickled."""
    module = _load(step)
    with _running(step):
        state = module.fit(_as_returned(form, predictions), train.reset_index(drop=True).copy())
        return {**step, "state": base64.b64encode(lzma.compress(pickle.dumps(state, 4), preset=0)).decode()}


def applied(form: Form, step: Json | None, predictions: ndarray, rows: pd.DataFrame) -> ndarray:
    """`rows` has the inputs of each prediction. With no step, the predictions stay as they are."""
    if not step:
        return predictions
    module = _load(step)
    with _running(step):
        state = [pickle.loads(lzma.decompress(base64.b64decode(step["state"])))] if "state" in step else []
        returned = module.postprocess(_as_returned(form, predictions), rows.reset_index(drop=True).copy(), *state)
    try:
        return form.check(returned, len(rows))
    except InvalidPredictions as error:
        raise CodeFailed(f"{step['name']} returned no valid predictions: {error}.", _REMEDY) from None


def _load(step: Json) -> ModuleType:
    """A new module for each call, so that no labels pass from one fit to another through its globals."""
    module = user_code.load(step["name"], step["source"])
    if not callable(getattr(module, "postprocess", None)):
        raise CodeFailed(f"{step['name']} defines no function postprocess(predictions, test).", _REMEDY)
    return module


def _running(step: Json) -> AbstractContextManager[None]:
    random.seed(0)
    np.random.seed(0)
    return user_code.contained(step["name"], _REMEDY)


def _as_returned(form: Form, predictions: ndarray) -> Any:
    """As an experiment would return them: a list, one number for each row, or a column for each class or target."""
    if not form.is_numeric:
        return [*map(task_code.copied, predictions.flat)]
    values = predictions[:, -len(form.stacked_outputs) :].astype(float)
    return values[:, 0] if values.shape[1] == 1 else values
