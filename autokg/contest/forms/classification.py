"""What the forms with classes share: the spelling of labels, probabilities, and the search for a decision rule."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.base.text import listing
from autokg.contest.forms.form import Form, Rule
from autokg.contest.forms.validation import Cells, InvalidPredictions
from autokg.contest.reading import columns
from autokg.contest.reading.tables import as_text, folded

# Added to a probability before a stack takes its logarithm.
LOGIT_OFFSET = 1e-4
SIMULATED_SKILL = 1.5
_TOLERANCE = 1e-4
_MIN_PROBABILITY = 1e-7


class Classification(Form):
    @cached_property
    def class_values(self) -> ndarray:
        """The classes as pandas would read them: numbers, booleans or text."""
        labels = pd.Series(self.competition.classes, dtype="str")
        numbers = columns.as_numbers(labels) if labels.str.contains(".", regex=False).any() else None
        return (columns.natural(labels) if numbers is None or numbers.hasnans else numbers).to_numpy()

    def parse_labels(self, cells: pd.Series) -> ndarray:
        return class_numbers(self.competition.classes, cells)

    def simulate(self, truth: ndarray) -> ndarray:
        return self._simulate(truth, RandomState(0), SIMULATED_SKILL)

    def _simulate(self, truth: ndarray, rng: RandomState, skill: float) -> ndarray:
        return posterior(truth, self.width, rng, skill)

    @property
    def learns_rule(self) -> bool:
        metric = self.metric
        return not metric.argmax_is_best if metric.needs == "labels" else metric.balanced and not metric.is_custom

    def to_cells(self, answers: ndarray, *, typed: bool = False) -> list[ndarray]:
        if self.metric.needs != "labels":
            return list(answers.T)
        classes = self.class_values if typed else np.array(self.competition.classes, dtype=object)
        return list(classes[answers.astype(int).reshape(len(answers), -1)].T)

    def from_cells(self, cells: Cells) -> ndarray:
        if self.metric.needs == "labels":
            codes = np.column_stack([self.parse_labels(cells.table[name]) for name in cells.table])
            cells.require(codes >= 0, f"empty or not one of {listing(self.competition.classes)}")
            return codes
        values, per_class = cells.numbers(), self.competition.submission.per_class
        if not self.metric.higher_is_better:
            cells.require(~(values < 0) & ~((values > 1) & (not per_class)), "outside 0 to 1")
            if per_class and (values.sum(axis=1) == 0).any():
                cells.problems.append("a row gives every class the probability 0")
        return values

    def _clip_probabilities(self, probabilities: ndarray, outcomes: int) -> ndarray:
        """Keeps probabilities off 0 and 1, where one wrong row would cost a log loss more than all the others."""
        epsilon = _MIN_PROBABILITY
        if self.metric.is_custom and not self.metric.order_only:
            # Smoothing keeps a row's sum, which a metric file may check.
            return epsilon + probabilities * (1 - epsilon * outcomes)
        return np.clip(probabilities, epsilon, 1 - epsilon) if self.metric.unbounded else probabilities


def class_numbers(classes: list[str], labels: pd.Series, *, loosely: bool = False) -> ndarray:
    """Each label's index in `classes`, or -1. Numbers match by value and, `loosely`, words match in any case."""
    positions, distinct = pd.factorize(as_text(labels))
    text = pd.Series(distinct)
    codes = pd.Index(classes).get_indexer(text)
    if (codes < 0).any() and (values := columns.as_numbers(pd.Series(classes))) is not None and values.is_unique:
        unmatched = pd.to_numeric(text[codes < 0], errors="coerce")
        codes[codes < 0] = pd.Index(values.astype(float)).get_indexer(unmatched.astype(float))
    if loosely and (codes < 0).any() and (known := pd.Index(map(folded, classes))).is_unique:
        codes[codes < 0] = known.get_indexer([folded(label) for label in text[codes < 0]])
    return codes[positions]


def as_probabilities(values: ndarray) -> ndarray:
    if values.min() < -_TOLERANCE or values.max() > 1 + _TOLERANCE:
        raise InvalidPredictions(
            f"probabilities must lie between 0 and 1, and these run from {values.min():g} to {values.max():g}. "
            "Return predict_proba, not labels or margins"
        )
    return values.clip(0, 1)


def posterior(codes: ndarray, classes: int, rng: RandomState, skill: float) -> ndarray:
    """Class probabilities after seeing the one-hot truth through Gaussian noise."""
    seen = skill * (codes[:, None] == np.arange(classes)) + rng.normal(size=(len(codes), classes))
    odds = np.exp(skill * seen) * (np.bincount(codes, minlength=classes) + 1e-3)
    return odds / odds.sum(axis=1, keepdims=True)


def best_rule(rules: list[Rule], scores: list[float]) -> Rule:
    """The best of a grid of rules. Scores are smoothed over neighbours, since a lone peak is noise."""
    finite = np.where(np.isfinite(scores), scores, min([-1.0, *filter(np.isfinite, scores)]))
    return rules[int(np.convolve(np.pad(finite, 2, mode="edge"), [1, 2, 3, 2, 1], "valid").argmax())]
