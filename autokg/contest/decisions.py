"""Turns predictions into the answers that a metric wants: labels, cut-offs, rankings or values."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from autokg.contest.competition import Competition
from autokg.contest.metrics import Metric, formulas

_TUNED_THRESHOLD = {"f1", "f2", "f1_macro", "f1_micro", "f1_weighted", "mcc", "kappa"}
_MOST_ROWS = 200_000
# A metric file is called for each rule that is tried, and may be slow.
_MOST_CUSTOM_ROWS = 30_000
_LOG_METRICS = {"rmsle", "msle"}
_LEAST_PROBABILITY = 1e-7


@dataclass
class Rule:
    """What was learnt from out-of-fold predictions. An empty rule takes the likeliest class, or the value as it is."""

    # Between neighbouring classes of the expected class number or, for several targets, one threshold for each.
    cuts: list[float] = field(default_factory=list)
    # Multiplies each class's probability.
    weights: list[float] = field(default_factory=list)


def is_learnt(competition: Competition) -> bool:
    """Whether the rule depends on the predictions, so that an honest score must fit it on other rows."""
    family = competition.scoring.family
    if competition.scoring.is_custom:
        return competition.scoring.needs == "labels" and family != "accuracy"
    if family.startswith("balanced"):
        return True
    if competition.kind == "multiclass":
        return family in ("qwk", "f1_macro")
    return family == "qwk" or family in _TUNED_THRESHOLD


def fit(
    competition: Competition,
    truth: ndarray,
    predictions: ndarray,
    custom: Callable[[slice, ndarray], float] | None = None,
) -> Rule:
    """`custom` scores the answers of some of these rows, where the metric comes from a file."""
    metric, step = competition.scoring, len(truth) // (_MOST_CUSTOM_ROWS if custom else _MOST_ROWS) + 1
    if not is_learnt(competition):
        return Rule()
    truth, predictions = truth[::step], predictions[::step]

    def merit(rule: Rule) -> float:
        answers = apply(competition, rule, predictions)
        score = custom(slice(None, None, step), answers) if custom else formulas.score(metric, truth, answers)
        return metric.sign * score

    def best(rules: list[Rule]) -> Rule:
        return _best(rules, [merit(rule) for rule in rules])

    rarity = _rarity(truth, competition.width) if truth.ndim == 1 else np.ones(1)
    if metric.family.startswith("balanced"):
        # Plain probabilities need the full correction, and those of a model that has weighted its classes need none.
        return max((Rule(weights=(rarity**power).tolist()) for power in (1, 0.5, 0)), key=merit)
    if competition.kind == "multilabel":
        return best([Rule(cuts=[float(cut)] * competition.width) for cut in np.linspace(0.05, 0.7, 27)])
    if competition.kind == "binary":
        cuts = np.quantile(predictions[:, 1], 1 - np.clip(truth.mean() * np.geomspace(0.3, 4, 41), 0, 1))
        rules = [Rule(cuts=[float(cut)]) for cut in cuts]
        return best(rules) if custom else _best(rules, _merits_of_cuts(metric, truth, predictions[:, 1], cuts))
    if metric.family == "qwk":
        return best(_stretches(truth, _expected(predictions), competition.width))
    return best([Rule(weights=(rarity**power).tolist()) for power in np.linspace(0, 1, 11)])


def apply(competition: Competition, rule: Rule, predictions: ndarray) -> ndarray:
    metric = competition.scoring
    if competition.kind == "regression":
        return np.maximum(predictions, 0) if metric.family in _LOG_METRICS else predictions
    if rule.weights:
        predictions = predictions * rule.weights
        predictions /= predictions.sum(axis=1, keepdims=True)
    if metric.needs == "probabilities":
        return _never_certain(metric, predictions)
    if metric.needs == "ranking":
        return np.argsort(-predictions, axis=1, kind="stable")[:, : metric.k]
    if competition.kind == "multilabel":
        return (predictions > (rule.cuts or 0.5)).astype(float)
    return np.searchsorted(rule.cuts, _expected(predictions)) if rule.cuts else predictions.argmax(axis=1)


def constant(competition: Competition, truth: ndarray, rows: int) -> ndarray:
    """The prediction that uses no input: the classes' shares, or the targets' means."""
    row = np.bincount(truth, minlength=competition.width) / len(truth) if truth.ndim == 1 else truth.mean(axis=0)
    return np.tile(row, (rows, 1))


def perfect(competition: Competition, truth: ndarray) -> ndarray:
    return np.eye(competition.width)[truth] if truth.ndim == 1 else truth


def _never_certain(metric: Metric, predictions: ndarray) -> ndarray:
    """One sure and wrong row would cost a log loss more than all the others."""
    if metric.is_custom and metric.family != "auc":
        # This keeps a row's sum, which a metric file may check.
        least = _LEAST_PROBABILITY
        return least + predictions * (1 - least * (2 if metric.kinds == ("multilabel",) else predictions.shape[1]))
    return np.clip(predictions, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY) if "log" in metric.family else predictions


def _rarity(truth: ndarray, classes: int) -> ndarray:
    return len(truth) / classes / np.maximum(np.bincount(truth, minlength=classes), 1)


def _expected(predictions: ndarray) -> ndarray:
    return predictions @ np.arange(predictions.shape[1])


def _stretches(truth: ndarray, expected: ndarray, classes: int) -> list[Rule]:
    """Rounding after stretching the predictions about their mean. One free number overfits less than a cut a class."""
    halves = np.arange(classes - 1) + 0.5 - truth.mean()
    full = expected.std() / max(truth.std(), 1e-9)
    return [Rule(cuts=(expected.mean() + halves * full * factor).tolist()) for factor in np.geomspace(0.7, 1.6, 21)]


def _merits_of_cuts(metric: Metric, truth: ndarray, chances: ndarray, cuts: ndarray) -> list[float]:
    sides = [np.sort(chances[truth == side]) for side in (0, 1)]
    below = [np.searchsorted(side, cuts, "right") for side in sides]
    counts = np.column_stack([below[0], len(sides[0]) - below[0], below[1], len(sides[1]) - below[1]])
    return [metric.sign * formulas.of_counts(metric, *np.divmod(np.arange(4), 2), row) for row in counts]


def _best(rules: list[Rule], found: list[float]) -> Rule:
    """The best of rules that lie in a row. Each is judged with its neighbours, since a lone peak is luck."""
    merits = np.where(np.isfinite(found), found, min([-1.0, *filter(np.isfinite, found)]))
    return rules[int(np.convolve(np.pad(merits, 2, mode="edge"), [1, 2, 3, 2, 1], "valid").argmax())]
