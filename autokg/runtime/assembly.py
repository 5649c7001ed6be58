"""Puts the predictions of an experiment's folds together. `outputs` has each fold's file, by its number."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import Form, storage
from autokg.runtime.spec import Method


def out_of_fold(data: Dataset, folds: Folds, outputs: Mapping[int, Path]) -> np.ndarray:
    """As (repeats, validated rows, columns). Where nothing is validated, the test rows' predictions stand in."""
    if not data.competition.traits.is_validated:
        return test(data, folds, outputs)[None]
    oof = data.form.stored(np.zeros((*folds.assignment.shape, data.competition.width)))
    for fold, path in outputs.items():
        validated = folds.rows(fold)[1]
        oof[folds.repeat_of(fold), validated] = storage.load(path)[: len(validated)]
    return oof[:, folds.validated]


def test(data: Dataset, folds: Folds, outputs: Mapping[int, Path], method: Method = "mean") -> np.ndarray:
    """The mean or the vote of the folds, or the predictions of the last fit where that is on all rows.

    An export that is short of time has only some of the folds.
    """
    paths = [outputs[fold] for fold in test_fits(folds, method) if fold in outputs]
    return combined(data.form, [storage.load(path)[-len(data.test) :] for path in paths], method)


def combined(form: Form, each: list[np.ndarray], method: Method) -> np.ndarray:
    """Several fits' predictions for the same rows, as one."""
    return form.stored(_vote(form, each) if method == "vote" else form.mean(each))


def fits(folds: Folds, method: Method) -> range:
    """The fits of an experiment. A refit is one more, unless the folds end with one anyway."""
    return range(folds.count + (method == "refit" and not folds.forward))


def test_fits(folds: Folds, method: Method) -> range:
    """Those that make its test predictions."""
    return fits(folds, method)[-1:] if folds.forward or method == "refit" else fits(folds, method)


def _vote(form: Form, members: list[np.ndarray]) -> np.ndarray:
    """For each row, what most folds predict, so that it is always a prediction of one of them.

    Class probabilities vote by their likeliest class, and several targets each by themselves. A tie goes to the
    prediction that is nearest to the median or, for opaque ones, to the first.
    """
    if not form.is_numeric:
        items = zip(*members, strict=True)
        return np.stack([max(item, key=lambda one: sum(form.is_close(one, other) for other in item)) for item in items])
    values = np.stack(members)
    ballots, distances = values, np.abs(values - np.median(values, axis=0))
    if form.has_classes:
        ballots, distances = values.argmax(axis=2, keepdims=True), distances.sum(axis=2, keepdims=True)
    votes = np.stack([(ballots == ballot).sum(axis=0) for ballot in ballots])
    winners = np.where(votes == votes.max(axis=0), distances, np.inf).argmin(axis=0, keepdims=True)
    return np.take_along_axis(values, winners, axis=0)[0]
