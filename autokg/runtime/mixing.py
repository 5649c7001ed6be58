"""Combines the members' predictions as an entry says. It needs no labels, so an exported entry can do it too."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.competition import Competition

_IN_LOGS = ("rmsle", "msle")
_LEAST_PROBABILITY = 1e-4


def combine(competition: Competition, entry: Json, predictions: Mapping[str, ndarray]) -> ndarray:
    """`predictions` has an array for each id in the entry's `weights`, with a class or a target on its last axis."""
    if stack := entry.get("stack"):
        total = sum(np.array(by) * to_scores(competition, predictions[name]) for name, by in stack["slopes"].items())
        return from_scores(competition, total + np.array(stack["bias"]))
    if len(entry["weights"]) == 1:
        return predictions[next(iter(entry["weights"]))].astype(float)
    total = sum(weight * to_linear(competition, predictions[name]) for name, weight in entry["weights"].items())
    return from_linear(competition, np.asarray(total))


def to_linear(competition: Competition, predictions: ndarray) -> ndarray:
    """The scale on which a blend averages."""
    values = predictions.astype(float)
    return np.log1p(np.maximum(values, 0)) if competition.scoring.family in _IN_LOGS else values


def from_linear(competition: Competition, values: ndarray) -> ndarray:
    return np.expm1(values) if competition.scoring.family in _IN_LOGS else values


def to_scores(competition: Competition, predictions: ndarray) -> ndarray:
    """The scale on which a stack is linear: logarithms of probabilities or of odds, and otherwise the blend's."""
    if competition.kind == "regression":
        return to_linear(competition, predictions)
    logs = np.log(predictions.astype(float) + _LEAST_PROBABILITY)
    if competition.kind == "multilabel":
        return logs - np.log(1 - predictions.astype(float) + _LEAST_PROBABILITY)
    return logs - logs.mean(axis=-1, keepdims=True)


def from_scores(competition: Competition, scores: ndarray) -> ndarray:
    if competition.kind == "regression":
        return from_linear(competition, scores)
    if competition.kind == "multilabel":
        return 1 / (1 + np.exp(-scores.clip(-50, 50)))
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
