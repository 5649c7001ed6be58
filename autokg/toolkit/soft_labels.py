"""The booster inside the models for masks, spans and tags."""

from typing import Any

from numpy import ndarray

from autokg.toolkit.boosters import Booster
from autokg.toolkit.early_stopping import Training

_SETTINGS = {
    "objective": "cross_entropy", "metric": "None", "num_leaves": 31, "max_bin": 63, "bin_construct_sample_cnt": 20_000,
}  # fmt: skip
# The learning rate times the rounds, below which probabilities have not yet left the prior.
_LEAST_DISTANCE = 4


class SoftBooster(Booster):
    """LightGBM on a target between 0 and 1, for a given number of rounds. `predict` gives probabilities."""

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        super()._fit(x, y.clip(0, 1), weights)

    def _settings(self, y: ndarray) -> dict[str, Any]:
        return super()._settings(y) | _SETTINGS | (self.params or {})

    def _is_late(self, training: Training) -> bool:
        """The features take most of the time, so stopping sooner would save little, and leave nothing to threshold."""
        return super()._is_late(training) and training.ran * training.rate >= _LEAST_DISTANCE
