"""Takes the metric from the host, which gives only a name, and often a vague one."""

import re
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from autokg.base.errors import UserError
from autokg.contest import metrics
from autokg.contest.competition import Overrides
from autokg.contest.inference import kinds, overview
from autokg.contest.inference.targets import Targets
from autokg.contest.metrics import Metric

# Kaggle's own words for some of them.
_ALIASES = {
    "multiclass loss": "log loss",
    "mean f score": "micro f1",
    "matthews corrcoef": "mcc",
    "mcauc": "auc",
    "mcrmsle": "rmsle",
}
# A name that Kaggle also gives to variants, whose options only the overview tells.
_VARIANTS = {
    "accuracy": ("balanced_accuracy",),
    "f1": ("f1_macro", "f1_micro", "f1_weighted"),
    "f1_micro": ("f1", "f1_macro"),
    "kappa": ("qwk",),
    "log_loss": ("balanced_log_loss", "mean_log_loss"),
    "mse": ("rmse", "rmsle"),
    "msle": ("rmsle",),
    "rmse": ("rmsle",),
}


def goal(
    name: str, train: pd.DataFrame, targets: Targets, sample: pd.DataFrame | None, text: str, told: Overrides
) -> tuple[kinds.Goal, str]:
    """As `kinds.infer`, for a host that calls its metric `name`. Also returns a warning, or nothing."""
    inferred = kinds.infer(train, targets, sample, text, told)
    if told.metric or not name:
        return inferred, ""
    said, is_written = f'Kaggle says "{name}"', inferred.evidence.startswith("the overview")
    if meant := recognised(name):
        if is_written and inferred.metric.family in (meant.family, *_VARIANTS.get(meant.name, ())):
            return replace(inferred, evidence=f"{said}, and {inferred.evidence}"), ""
        with suppress(UserError):
            found = kinds.infer(train, targets, sample, text, replace(told, metric=meant.name))
            is_disputed = is_written and found.metric not in (metric for metric, _ in overview.named_metrics(text))
            return replace(found, evidence=said), f"{said}, but {inferred.evidence}." if is_disputed else ""
    return inferred, f"{said}, which is no metric known here for this task. CV uses {inferred.metric}; see --metric."


def recognised(name: str) -> Metric | None:
    words = metrics.plain(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name))
    found = metrics.mentions(_ALIASES.get(words, words))
    return found[0][0] if found else None
