"""Real values. The truth and a prediction each have a column for each target."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.contest import metrics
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
        """A target below 0, such as a refund, has no logarithm, and counts as 0 in a metric that takes one."""
        truth = np.column_stack([columns.convert(name, labels[name], "number") for name in labels]).astype(float)
        return np.maximum(truth, 0) if metrics.traits(self.competition.metric).log_space else truth

    def parse_labels(self, cells: pd.Series) -> ndarray:
        return pd.to_numeric(cells, errors="coerce").to_numpy(float)

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        plain = super().label_features(truth, limit)
        return plain + [np.log1p(column) for column in plain if column.min() >= 0]

    def _conform(self, values: ndarray) -> ndarray:
        return with_columns(values, self.outputs, "task.targets")

    def is_close(self, first: ndarray, second: ndarray) -> bool:
        """By their spread, since a tolerance relative to 1.7e9 would cover all of it."""
        level = _far_level(second)
        return super().is_close(first - level, second - level)

    def constant(self, truth: ndarray, rows: int) -> ndarray:
        values = self.to_linear(truth)
        middle = np.median(values, axis=0) if self.metric.absolute else values.mean(axis=0)
        return np.tile(self.from_linear(middle), (rows, 1))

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
        level, weights = _far_level(target), np.ones_like(target)
        if not metric.absolute and not metric.relative:
            return replace(SquaredError.standardised(target - level, self.to_linear), level=level)
        if metric.relative:
            weights = np.maximum(np.abs(target), 0.01 * np.abs(target).mean()) ** (-1.0 if metric.absolute else -2.0)
        if metric.absolute:
            return PseudoHuber(
                target - level, weights, self.to_linear, float(0.003 * target.std() or 1e-12), level=level
            )
        return SquaredError(target - level, weights, self.to_linear, level=level)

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


def _far_level(values: ndarray) -> ndarray:
    """Each column's mean where that dwarfs its spread, and otherwise 0."""
    mean, spread = values.mean(axis=0), values.std(axis=0)
    return np.where((np.abs(mean) > 100 * spread) & (spread > 1e-14 * np.abs(mean)), mean, 0.0)


def _within_range(truth: ndarray, errors: ndarray) -> ndarray:
    return (truth + errors).clip(truth.min(axis=0), truth.max(axis=0))


FORM = Regression
