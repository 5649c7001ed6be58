"""Takes the metric from the host, which gives only a name, and often a vague one."""

from dataclasses import replace

import pandas as pd

from autokg.contest.competition import Overrides
from autokg.contest.inference import kinds, metric_names, overview
from autokg.contest.inference.targets import Targets

# A name that Kaggle also gives to variants, whose options only the overview tells.
_VARIANTS = {
    "accuracy": ("balanced_accuracy",),
    "f1": ("f1_macro", "f1_micro", "f1_weighted"),
    "f1_micro": ("f1_macro",),
    "kappa": ("qwk",),
    "log_loss": ("balanced_log_loss", "mean_log_loss"),
    "mse": ("rmse", "rmsle"),
    "msle": ("rmsle",),
    "rmse": ("rmsle",),
}
_F_SCORES = ("f0.5", "f1", "f2")


def goal(
    name: str, train: pd.DataFrame, targets: Targets, sample: pd.DataFrame | None, text: str, told: Overrides
) -> tuple[kinds.Goal, str]:
    """As `kinds.infer`, for a host that calls its metric `name`. Also returns a warning, or nothing."""
    inferred = kinds.infer(train, targets, sample, text, told)
    if told.metric or not name:
        return inferred, ""
    said, ours, theirs = f'Kaggle says "{name}"', inferred.mention, metric_names.in_name(name)
    if theirs:
        written = ours.metric.family if ours and not ours.is_passing else None
        if "beta" in theirs.unread and written in _F_SCORES:
            return replace(inferred, evidence=f"{said}, and {inferred.evidence}"), ""
        if ours and written in (theirs.metric.family, *_VARIANTS.get(theirs.metric.name, ())):
            both = ours._replace(unread=tuple(dict.fromkeys(theirs.unread + ours.unread)))
            return replace(inferred, mention=both, evidence=f"{said}, and {inferred.evidence}"), ""
        if found := kinds.fitting(train, targets, [(theirs, said)], told):
            on_page = {one.metric.name for one in overview.named_metrics(text)}
            # A page's bare "F1" agrees with every average of it.
            agrees = on_page & {found.metric.name, theirs.metric.name, theirs.metric.name.partition("_")[0]}
            return found, f"{said}, but {inferred.evidence}." if written and not agrees else ""
    if ours:
        inferred = replace(inferred, mention=ours._replace(unread=(*ours.unread, name)))
    return inferred, f"{said}, which is no metric known here for this task. CV uses {inferred.metric}; see --metric."
