"""Reads opaque predictions that were made elsewhere: an array, or a table with a column of predictions."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest.dataset import Dataset
from autokg.contest.forms import storage
from autokg.contest.forms.validation import InvalidPredictions
from autokg.contest.items import rendered
from autokg.contest.items.matching import Matcher, example_of
from autokg.contest.reading import tables

_REMEDY = (
    "Give what an experiment would return: a .npy array with one prediction for each item, in their order, or a table "
    "with their ids and a column called prediction."
)
_EXAMPLES = 50


def read(path: Path, loaded: ndarray | pd.DataFrame, data: Dataset, numbers: ndarray, wanted: ndarray) -> ndarray:
    """The predictions for the items at the `wanted` places among `numbers`."""
    if isinstance(loaded, pd.DataFrame):
        return _from_table(path, loaded, data, numbers, wanted)
    if loaded.dtype == "uint8" and loaded.ndim == 1:
        # As autokg's own oof.npy and test.npy are.
        with suppress(ValueError, TypeError):
            loaded = storage.load(path).ravel()
    if len(numbers) == 1 < len(loaded):
        loaded = loaded[None]
    if len(loaded) not in (len(numbers), len(wanted)):
        raise UserError(f"{path.name} has {counted(len(loaded), 'prediction')} for {len(wanted):,} items.", _REMEDY)
    return _checked(path, data, loaded[wanted] if len(loaded) == len(numbers) else loaded)


def _from_table(path: Path, table: pd.DataFrame, data: Dataset, numbers: ndarray, wanted: ndarray) -> ndarray:
    items, header = data.items, data.competition.submission.order
    if not (match := Matcher(items, numbers).match(table)):
        raise UserError(f"no column of {path.name} names the items: it has {listing(table.columns)}.", _REMEDY)
    is_validated = data.competition.traits.is_validated
    shown = items.perfect(data.numbers(data.train)[:_EXAMPLES]) if is_validated else items.blank(numbers[:_EXAMPLES])
    values = [name for name in table if tables.match(name, header)]
    try:
        found = match.by_item({"prediction": example_of(shown.flat)}, values)
    except UserError as error:
        raise UserError(f"in {path.name}, {error.cause}", _REMEDY) from None
    if "prediction" not in found:
        raise UserError(f"it is not clear which column of {path.name} holds the predictions.", _REMEDY)
    if lacking := int((~np.isin(wanted, found.index)).sum()):
        raise UserError(f"{path.name} lacks {lacking:,} of the {len(wanted):,} items.", _REMEDY)
    predictions = _checked(path, data, found["prediction"].loc[wanted].tolist())
    if not tables.match("prediction", table.columns):
        # A submission's cells stand for predictions only if they render as themselves.
        def rows(content: Any) -> list[str]:
            return sorted(
                items.read(rendered.as_bytes(content, data.competition.submission_name))
                .to_csv(index=False)
                .splitlines()
            )

        again = items.render(numbers[wanted], predictions)
        if not set(again.columns) <= set(table.columns) or rows(again) != rows(match.rows_of(wanted)[again.columns]):
            raise UserError(f"{path.name} is a submission, which cannot be turned back into predictions.", _REMEDY)
    return predictions


def _checked(path: Path, data: Dataset, values: Any) -> ndarray:
    try:
        return data.form.check(values, len(values))
    except InvalidPredictions as error:
        raise UserError(f"{path.name}: {error}.", _REMEDY) from None
