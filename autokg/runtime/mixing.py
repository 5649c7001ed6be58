"""Combines members' predictions as an entry says. This needs no labels, so an export does it too."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.forms import Form


def combine(form: Form, entry: Json, predictions: Mapping[str, ndarray]) -> ndarray:
    """`predictions` has an array for each id in the entry's `weights`, with a class or a target on its last axis."""
    if stack := entry.get("stack"):
        total = sum(np.array(slope) * form.to_logits(predictions[name]) for name, slope in stack["slopes"].items())
        return form.from_logits(total + np.array(stack["bias"]))
    weights = entry["weights"]
    if len(weights) == 1:
        return form.widened(predictions[next(iter(weights))])
    return form.average([predictions[name] for name in weights], list(weights.values()))
