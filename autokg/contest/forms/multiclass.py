"""One class per row. The truth is the class index, and a prediction has a probability for each class."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.base.text import listing
from autokg.contest.forms import classification
from autokg.contest.forms.classification import Classification, best_rule
from autokg.contest.forms.form import Rule, RuleScore
from autokg.contest.forms.losses import CrossEntropy, Loss, SquaredError
from autokg.contest.forms.validation import Cells, InvalidPredictions, with_columns


class Multiclass(Classification):
    has_classes = True

    def encode(self, labels: pd.DataFrame) -> ndarray:
        return classification.class_numbers(self.competition.classes, labels.iloc[:, 0], loosely=True)

    def is_labelled(self, truth: ndarray) -> ndarray:
        return truth >= 0

    def target_columns(self, truth: ndarray) -> dict[str, pd.Series]:
        return {self.competition.targets[0]: pd.Series(self.class_values).take(truth).reset_index(drop=True)}

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        return [*((truth == one).astype(float) for one in range(self.width)[:limit]), truth.astype(float)]

    def strata(self, truth: ndarray) -> ndarray:
        return truth

    def rows_of_each_class(self, truth: ndarray, shuffled: ndarray, count: int) -> ndarray:
        by_class = shuffled[np.argsort(truth[shuffled], kind="stable")]
        classes = truth[by_class]
        return by_class[np.arange(len(truth)) - np.searchsorted(classes, classes) < count]

    def encode_solution(self, cells: pd.DataFrame) -> ndarray:
        if not self.competition.submission.per_class:
            return self.encode(cells)
        return cells.apply(pd.to_numeric, errors="coerce").fillna(0).to_numpy().argmax(axis=1)

    def host_truth(self, truth: ndarray, scored: ndarray) -> ndarray:
        """Classes that the train table lacks become one more class, which no entry can get right."""
        return np.where(truth < 0, self.width, truth)

    def host_answers(self, truth: ndarray, answers: ndarray) -> ndarray:
        is_short = self.metric.needs == "probabilities" and truth.max() == self.width
        return np.pad(answers, ((0, 0), (0, 1))) if is_short else answers

    @property
    def classes(self) -> list[Any]:
        return self.class_values.tolist()

    def _conform(self, values: ndarray) -> ndarray:
        if values.shape[1] == 1 and self.metric.ordinal:
            numbers = np.arange(self.width)
            scale = numbers if isinstance(self.classes[0], str) else self.classes
            return between_classes(np.interp(values[:, 0], scale, numbers), self.width)
        values = with_columns(classification.as_probabilities(values), self.classes, "task.classes")
        totals = values.sum(axis=1, keepdims=True)
        if not totals.all():
            raise InvalidPredictions(f"{int((totals == 0).sum())} rows give every class the probability 0")
        return values / totals

    def constant(self, truth: ndarray, rows: int) -> ndarray:
        return np.tile(np.bincount(truth, minlength=self.width) / len(truth), (rows, 1))

    def perfect(self, truth: ndarray) -> ndarray:
        return (truth[:, None] == np.arange(self.width)).astype(float)

    def simulate_errors(self, truth: ndarray, rng: RandomState, seed: int) -> ndarray:
        calibrated = self._simulate(truth, RandomState(seed), rng.uniform(1.3, 1.8))
        odds = calibrated ** rng.uniform(0.4, 2.5) * np.exp(rng.normal(size=self.width))
        return odds / odds.sum(axis=1, keepdims=True)

    def import_headers(self) -> list[list[str]]:
        classes, headers = self.competition.classes, self.competition.submission.headers
        by_class = [classes, *([headers] if len(headers) == len(classes) else [])]
        return [*by_class, self.competition.targets, headers[-1:]] if self._takes_one_column else by_class

    @property
    def _takes_one_column(self) -> bool:
        return self.metric.ordinal

    def loss(self, truth: ndarray) -> Loss:
        if self.metric.ordinal:
            numbers = np.arange(self.width, dtype=float)[:, None]
            return SquaredError.standardised(truth[:, None].astype(float), lambda oof: oof @ numbers)
        weights = 1 / np.bincount(truth)[truth, None] if self.metric.balanced else np.ones((len(truth), 1))
        return CrossEntropy(truth[:, None], weights, self.from_logits)

    def to_logits(self, predictions: ndarray) -> ndarray:
        logs = np.log(predictions.astype(float) + classification.LOGIT_OFFSET)
        return logs - logs.mean(axis=-1, keepdims=True)

    def from_logits(self, logits: ndarray) -> ndarray:
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    @property
    def learns_rule(self) -> bool:
        metric = self.metric
        return super().learns_rule and (self.width == 2 or metric.is_custom or metric.ordinal or metric.macro)

    def fit_rule(self, truth: ndarray, predictions: ndarray, score: RuleScore) -> Rule:
        inverse_frequency = len(truth) / self.width / np.maximum(np.bincount(truth, minlength=self.width), 1)
        if self.metric.balanced:
            # Plain probabilities need the full prior correction, and those of a class-weighted model need none.
            return max((Rule(weights=(inverse_frequency**power).tolist()) for power in (1, 0.5, 0)), key=score)
        if self.metric.ordinal:
            rules = self._roundings(truth, _expected_class(predictions))
        else:
            rules = [Rule(weights=(inverse_frequency**power).tolist()) for power in np.linspace(0, 1, 11)]
        return best_rule(rules, [*map(score, rules)])

    def answers(self, predictions: ndarray, rule: Rule | None = None) -> ndarray:
        if rule and rule.weights:
            predictions = predictions * rule.weights
            predictions /= predictions.sum(axis=1, keepdims=True)
        if self.metric.needs == "probabilities":
            return self._clip_probabilities(predictions, self.width)
        if self.metric.needs == "ranking":
            return np.argsort(-predictions, axis=1, kind="stable")[:, : self.metric.k]
        if rule and rule.cuts:
            return np.searchsorted(rule.cuts, _expected_class(predictions))
        return predictions.argmax(axis=1)

    def to_cells(self, answers: ndarray, *, typed: bool = False) -> list[ndarray]:
        if self.metric.needs != "ranking":
            return super().to_cells(answers, typed=typed)
        classes = self.competition.classes
        return [np.array([" ".join(classes[at] for at in row if at >= 0) for row in answers.tolist()], dtype=object)]

    def from_cells(self, cells: Cells) -> ndarray:
        if self.metric.needs != "ranking":
            answers = super().from_cells(cells)
            return answers[:, 0] if self.metric.needs == "labels" else answers
        k, guesses = self.metric.k, cells.table.iloc[:, 0].map(self._parse_ranking)
        is_valid = guesses.map(lambda row: 0 < len(row) <= k and min(row) >= 0).to_numpy(bool)
        cells.require(is_valid, f"without 1 to {k} labels, each one of {listing(self.competition.classes)}")
        return np.array([(row + [-1] * k)[:k] for row in guesses])

    def solution(self, truth: ndarray) -> list[ndarray]:
        if self.metric.needs == "probabilities":
            return self.to_cells(self.perfect(truth).astype(int))
        return [self.class_values[truth]]

    def _roundings(self, truth: ndarray, expected: ndarray) -> list[Rule]:
        """Rounding after rescaling about the mean. One free parameter overfits less than a cut point per class."""
        halves = np.arange(self.width - 1) + 0.5 - truth.mean()
        full = expected.std() / max(truth.std(), 1e-9)
        return [Rule(cuts=(expected.mean() + halves * full * factor).tolist()) for factor in np.geomspace(0.7, 1.6, 21)]

    def _parse_ranking(self, cell: str) -> list[int]:
        """Class indices from space-separated labels. A label may hold spaces itself, so the longest match wins."""
        classes, words, found = self.competition.classes, cell.split(), []
        while words:
            length = next((n for n in range(len(words), 0, -1) if " ".join(words[:n]) in classes), 0)
            found.append(classes.index(" ".join(words[:length])) if length else -1)
            words = words[length or 1 :]
        return found


def between_classes(numbers: ndarray, classes: int) -> ndarray:
    """Probabilities whose expected class index is the given one, on the two classes around it."""
    return np.maximum(0, 1 - np.abs(numbers.clip(0, classes - 1)[:, None] - np.arange(classes)))


def _expected_class(predictions: ndarray) -> ndarray:
    return predictions @ np.arange(predictions.shape[1])


FORM = Multiclass
