"""Combines members' predictions as an entry says. This needs no labels, so an export does it too."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.forms import Form

# The keys of an entry's record that say how it is made.
RECIPE = ("weights", "stack", "calibration")
# Added to each row's probabilities in all, so that a temperature can lift those that are 0.
_OFFSET = 2e-4


def combine(form: Form, entry: Json, predictions: Mapping[str, ndarray]) -> ndarray:
    """`predictions` has an array for each id in the entry's `weights`, with a class or a target on its last axis."""
    if stack := entry.get("stack"):
        total = sum(np.array(slope) * form.to_logits(predictions[name]) for name, slope in stack["slopes"].items())
        return form.from_logits(total + np.array(stack["bias"]))
    weights = entry["weights"]
    members = [predictions[name] for name in weights]
    blend = form.widened(members[0]) if len(members) == 1 else form.average(members, list(weights.values()))
    return calibrated(entry.get("calibration") or {}, blend)


def calibrated(calibration: Json, predictions: ndarray) -> ndarray:
    """Probabilities under a `temperature`, or numbers clipped to a `range` and rounded to the nearest of `values`."""
    if temperature := calibration.get("temperature"):
        prior = np.asarray(calibration["prior"])
        odds = prior * ((predictions + _OFFSET / len(prior)) / prior) ** (1 / temperature)
        return odds / odds.sum(axis=-1, keepdims=True)
    if bounds := calibration.get("range"):
        predictions = predictions.clip(*bounds)
    if len(values := np.array(calibration.get("values", ()))):
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, predictions)]
        predictions = np.where(predictions > values[-1], predictions, nearest)
    return predictions
