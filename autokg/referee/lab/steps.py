"""The steps that the worker's `lab` command runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.referee.lab import cells, comparison, errors, predictions, screening, variants
from autokg.referee.scorer import Scorer

_STEPS: dict[str, Callable[..., Json]] = {
    "errors": errors.analyse,
    "predictions": predictions.write,
    "compare": comparison.compare,
    "variants": variants.score,
    "screen": screening.screen,
}


def run(workspace: Workspace, scorer: Scorer, step: str, **arguments: Any) -> Json:
    with np.errstate(all="ignore"):
        return cells.plain(_STEPS[step](workspace, scorer, **arguments))
