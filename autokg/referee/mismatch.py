"""Finds where test predictions differ in kind from the out-of-fold ones, so that CV did not score what is sent."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from autokg.contest.folds import Folds

_MOST_ROWS, _MOST_COLUMNS, _MOST_ITEMS, _MOST_NUMBERS = 50_000, 20, 200, 2000
_FEWEST_ROWS = 20
# A value this near to a discrete one, in standard deviations of the column, is as good as that one.
_NEAR = 0.02
_SPREAD_RATIO = 3
_REMEDY = 'TEST_PREDICTIONS = "vote" or "refit" in an experiment\'s file keeps its test predictions of their kind.'


def find(folds: Folds, oof: ndarray, test: ndarray) -> str | None:
    """A sentence or two on the first difference, or None."""
    if not len(folds.validated):
        return None
    if oof.dtype == object:
        ours, theirs = (np.fromiter(_numbers(side[:_MOST_ITEMS]), float) for side in (oof[0], test))
        return _fractions(ours, theirs) if len(ours) and len(theirs) else None
    step = oof.shape[1] // _MOST_ROWS + 1
    fold_numbers = folds.assignment[0, folds.validated][::step]
    for column in range(oof.shape[2])[::-1][:_MOST_COLUMNS]:
        ours, theirs = oof[0, ::step, column].astype(float), test[:: len(test) // _MOST_ROWS + 1, column].astype(float)
        # Predictions that are constant in each fold say nothing of a kind.
        if len(ours) < _FEWEST_ROWS or not np.ptp(ours[fold_numbers == fold_numbers[0]]):
            continue
        found = _fractions(ours, theirs) or _off_values(ours, theirs, fold_numbers)
        if found := found or (None if folds.forward else _other_scale(ours, theirs)):
            return found
    return None


def _fractions(oof: ndarray, test: ndarray) -> str | None:
    ours, theirs = (np.abs(side - side.round()) < 1e-5 for side in (oof, test))
    if ours.all() and theirs.mean() < 0.98:
        return (
            f"The out-of-fold predictions are all whole numbers, and {1 - theirs.mean():.0%} of the test predictions "
            f"are not, so CV did not score what is sent. {_REMEDY}"
        )
    if theirs.all() and ours.mean() < 0.2 and min(len(oof), len(test)) >= _FEWEST_ROWS and np.ptp(test):
        return "The test predictions are all whole numbers, and the out-of-fold ones are not."
    return None


def _off_values(oof: ndarray, test: ndarray, fold_numbers: ndarray) -> str | None:
    """A value is discrete where the models of two folds both predict it, as with rounding or a threshold."""
    values, codes = np.unique(oof, return_inverse=True)
    in_folds = np.bincount(np.unique(np.column_stack([codes, fold_numbers]), axis=0)[:, 0])
    discrete, ours = values[in_folds > 1], float((in_folds > 1)[codes].mean())
    if ours < 0.2:
        return None
    above = np.searchsorted(discrete, test).clip(max=len(discrete) - 1)
    gaps = np.minimum(np.abs(discrete[above] - test), np.abs(discrete[(above - 1).clip(0)] - test))
    theirs = float((gaps <= _NEAR * oof.std()).mean())
    # The test rows may differ from the train rows, which moves a middling share most.
    error = math.sqrt(max(0.02, ours * (1 - ours)) * (1 / len(test) + 1 / len(oof)))
    slack = 0.02 + 0.15 * (1 - ours) + 4 * error
    if ours - theirs <= slack:
        return None
    return (
        f"{ours:.0%} of the out-of-fold predictions lie on {len(discrete):,} discrete "
        f"value{'s' * (len(discrete) > 1)}, and only {theirs:.0%} of the test predictions do, so CV did not score "
        f"what is sent. {_REMEDY}"
    )


def _other_scale(oof: ndarray, test: ndarray) -> str | None:
    """By the quartiles, which a heavy tail does not move."""
    (low, middle, high), (test_low, test_middle, test_high) = (np.percentile(one, [25, 50, 75]) for one in (oof, test))
    spread, test_spread = high - low, test_high - test_low
    if len(test) < 10 * _FEWEST_ROWS or min(spread, test_spread) <= 0:
        return None
    is_other_spread = max(spread / test_spread, test_spread / spread) > _SPREAD_RATIO
    if abs(test_middle - middle) > 2 * max(spread, oof.std()) or (
        is_other_spread and max(oof.std() / test.std(), test.std() / oof.std()) > _SPREAD_RATIO
    ):
        return (
            f"The middle half of the out-of-fold predictions runs from {low:.4g} to {high:.4g}, and that of the test "
            f"predictions from {test_low:.4g} to {test_high:.4g}. Check that the test rows are treated as the others."
        )
    return None


def _numbers(value: Any) -> Iterator[float]:
    """The numbers in opaque predictions. A large array is sampled."""
    if isinstance(value, ndarray) and value.dtype != object:
        yield from value.ravel()[:: value.size // _MOST_NUMBERS + 1].tolist()
    elif isinstance(value, ndarray | list | tuple | dict):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _numbers(one)
    elif isinstance(value, int | float):
        yield value
