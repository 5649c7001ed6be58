"""Real values. The truth and a prediction each have a column for each target."""

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.contest.forms.classification import SIMULATED_SKILL, posterior
from autokg.contest.forms.form import Form, Rule
from autokg.contest.forms.losses import Loss, PseudoHuber, SquaredError
from autokg.contest.forms.validation import Cells, with_columns
from autokg.contest.reading import columns

_FEW_VALUES = 20


class Regression(Form):
    is_continuous = True
    storage_dtype = "float64"
    import_advice = "Give a number in every row."

    def encode(self, labels: pd.DataFrame) -> ndarray:
        return np.column_stack([columns.convert(name, labels[name], "number") for name in labels]).astype(float)

    def parse_labels(self, cells: pd.Series) -> ndarray:
        return pd.to_numeric(cells, errors="coerce").to_numpy(float)

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        plain = super().label_features(truth, limit)
        return plain + [np.log1p(column) for column in plain if column.min() >= 0]

    def _conform(self, values: ndarray) -> ndarray:
        return with_columns(values, self.outputs, "task.targets")

    def simulate(self, truth: ndarray) -> ndarray:
        """A target with few values gets the same model as it would as classes, so that the two can be compared."""
        rng, (values, codes) = RandomState(0), np.unique(truth[:, 0], return_inverse=True)
        if self.width == 1 and len(values) <= _FEW_VALUES:
            return (posterior(codes, len(values), rng, SIMULATED_SKILL) @ values)[:, None]
        return _within_range(truth, rng.normal(size=truth.shape) * truth.std(axis=0) / SIMULATED_SKILL)

    def simulate_errors(self, truth: ndarray, rng: RandomState, seed: int) -> ndarray:
        """The errors are sparse or dense, and grow or shrink with the target."""
        is_wrong = rng.rand(*truth.shape) < (share := rng.choice([0.1, 0.3, 1]))
        size, spread = np.abs(truth) + 1e-9, truth.std(axis=0)
        scale = (size / size.mean()) ** rng.uniform(-0.3, 1) * spread * rng.uniform(0.15, 0.3)
        return _within_range(truth, is_wrong * scale.clip(max=3 * spread) * rng.normal(size=truth.shape) / share**0.4)

    def loss(self, truth: ndarray) -> Loss:
        metric, target = self.metric, self.to_linear(truth)
        if not metric.absolute and not metric.relative:
            return SquaredError.standardised(target, self.to_linear)
        weights = np.ones_like(target)
        if metric.relative:
            weights = np.maximum(np.abs(target), 0.01 * np.abs(target).mean()) ** (-1.0 if metric.absolute else -2.0)
        if metric.absolute:
            return PseudoHuber(target, weights, self.to_linear, float(0.003 * target.std() + 1e-12))
        return SquaredError(target, weights, self.to_linear)

    def to_linear(self, predictions: ndarray) -> ndarray:
        values = predictions.astype(float)
        return np.log1p(np.maximum(values, 0)) if self.metric.log_space else values

    def from_linear(self, values: ndarray) -> ndarray:
        return np.expm1(values) if self.metric.log_space else values

    def answers(self, predictions: ndarray, rule: Rule | None = None) -> ndarray:
        return np.maximum(predictions, 0) if self.metric.log_space else predictions

    def jitter(self, answers: ndarray) -> ndarray:
        return answers + 1e-3 * (answers.std() or abs(answers.mean()) or 1) * RandomState(0).rand(*answers.shape)

    def from_cells(self, cells: Cells) -> ndarray:
        values = cells.numbers()
        if self.metric.log_space:
            cells.require(~(values < 0), "below 0, which has no logarithm")
        return values


def _within_range(truth: ndarray, errors: ndarray) -> ndarray:
    return (truth + errors).clip(truth.min(axis=0), truth.max(axis=0))


FORM = Regression
