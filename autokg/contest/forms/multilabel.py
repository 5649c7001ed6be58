"""Several yes-or-no targets. The truth has a 0 or 1 for each, and a prediction the probability of 1."""

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.contest.forms import classification
from autokg.contest.forms.classification import Classification
from autokg.contest.forms.form import Rule, RuleScore
from autokg.contest.forms.losses import BinaryCrossEntropy, Loss
from autokg.contest.forms.validation import Cells, with_columns


class Multilabel(Classification):
    def encode(self, labels: pd.DataFrame) -> ndarray:
        classes = self.competition.classes
        codes = np.column_stack([classification.class_numbers(classes, labels[name], loosely=True) for name in labels])
        return np.where(codes < 0, np.nan, codes)

    def target_columns(self, truth: ndarray) -> dict[str, pd.Series]:
        return super().target_columns(truth.astype("int64"))

    def _conform(self, values: ndarray) -> ndarray:
        return with_columns(classification.as_probabilities(values), self.outputs, "task.targets")

    def _simulate(self, truth: ndarray, rng: RandomState, skill: float) -> ndarray:
        return np.column_stack([classification.posterior(one.astype(int), 2, rng, skill)[:, 1] for one in truth.T])

    def simulate_errors(self, truth: ndarray, rng: RandomState, seed: int) -> ndarray:
        calibrated = self._simulate(truth, RandomState(seed), rng.uniform(1.3, 1.8))
        return 1 / (1 + (1 / calibrated - 1) ** rng.uniform(0.4, 2.5) * np.exp(rng.normal()))

    def loss(self, truth: ndarray) -> Loss:
        return BinaryCrossEntropy(truth, np.ones_like(truth), self.from_logits)

    def to_logits(self, predictions: ndarray) -> ndarray:
        positive, offset = predictions.astype(float), classification.LOGIT_OFFSET
        return np.log(positive + offset) - np.log(1 - positive + offset)

    def from_logits(self, logits: ndarray) -> ndarray:
        return 1 / (1 + np.exp(-logits.clip(-50, 50)))

    @property
    def learns_rule(self) -> bool:
        return super().learns_rule and not self.competition.is_one_hot

    def fit_rule(self, truth: ndarray, predictions: ndarray, score: RuleScore) -> Rule:
        """One threshold for all the targets."""
        rules = [Rule(cuts=[float(cut)] * self.width) for cut in np.linspace(0.05, 0.7, 27)]
        return classification.best_rule(rules, [*map(score, rules)])

    def answers(self, predictions: ndarray, rule: Rule | None = None) -> ndarray:
        is_one_hot = self.competition.is_one_hot or self.competition.metric == "log_loss"
        if self.metric.needs == "probabilities":
            clipped = self._clip_probabilities(predictions, 2)
            if not is_one_hot:
                return clipped
            # The offset keeps a row of zeros from being divided by 0.
            odds = clipped.astype(float) + 1e-12
            return odds / odds.sum(axis=1, keepdims=True)
        if is_one_hot:
            return np.eye(self.width)[predictions.argmax(axis=1)]
        return (predictions > ((rule and rule.cuts) or 0.5)).astype(float)

    def from_cells(self, cells: Cells) -> ndarray:
        return super().from_cells(cells).astype(float)

    def solution(self, truth: ndarray) -> list[ndarray]:
        return super().solution(truth.astype(int))


FORM = Multilabel
