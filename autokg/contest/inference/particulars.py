"""What decides a score beside the metric's formula: the positive class and the rows' weights, and what is in doubt."""

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest.competition import Competition
from autokg.contest.inference import kinds, positive_class, weighting
from autokg.contest.inference.kinds import Goal
from autokg.contest.inference.metric_names import WEIGHTED
from autokg.contest.inference.targets import Targets
from autokg.contest.reading import columns

# With more targets than this below 0, it is likelier that the metric is wrong than that they are refunds.
_MOST_NEGATIVE = 0.1


def assign(competition: Competition, goal: Goal, train: pd.DataFrame, targets: Targets, text: str) -> None:
    """Gives the competition its kind, classes, metric and weights, with their evidence and warnings."""
    competition.kind, competition.classes, competition.metric = goal.kind, goal.classes, goal.metric.name
    labels = train[targets.columns]
    competition.is_one_hot = goal.kind == "multilabel" and not goal.metric.is_custom and kinds.is_one_hot(labels)
    _assign_positive(competition, goal, labels, targets, text)
    are_weights_lacking = _assign_weights(competition, goal, train, text)
    competition.evidence["metric"] = _evidence(competition, goal, are_weights_lacking)
    if goal.metric.log_space or (goal.metric.relative and goal.metric.name != "smape"):
        _note_undefined_rows(competition, goal, labels)


def _assign_positive(competition: Competition, goal: Goal, labels: pd.DataFrame, targets: Targets, text: str) -> None:
    told, metric = competition.overrides.positive, goal.metric
    if len(goal.classes) != 2:
        # A metric such as RMSE makes numbers of two classes, and a later one may make classes of them again.
        if told is not None and (goal.classes or columns.masked(labels.iloc[:, 0]).nunique() > 2):
            raise UserError(f"--positive is for two classes, and this task is {goal.kind}.", "Leave it out.")
        return
    matters = metric.one_sided or (metric.needs == "probabilities" and not targets.class_headers)
    # A task file's own `render` and `score` were written for the classes in sort order.
    if told is None and (not (matters or goal.kind == "multilabel") or (metric.is_custom and competition.task_file)):
        return
    place, evidence = positive_class.find(goal.classes, labels, targets.headers, text, told)
    other, positive = competition.classes = [goal.classes[1 - place], goal.classes[place]]
    if not (goal.kind == "multilabel" and goal.classes == competition.classes == ["0", "1"]):
        competition.evidence["positive"] = evidence
    if evidence.startswith(positive_class.GUESS):
        competition.warnings.append(
            f"Nothing says which class is the positive one, and {positive} is taken. If the host means {other}, CV "
            f"will look right and the entry will be wrong: add --positive '{other}'."
        )


def _assign_weights(competition: Competition, goal: Goal, train: pd.DataFrame, text: str) -> bool:
    """Returns whether the metric is said to have weights that were not found."""
    told, targets = competition.overrides.weight, competition.targets
    labelled = np.all([columns.masked(train[name]).notna() for name in targets], axis=0)
    if told:
        competition.weight, competition.evidence["weight"] = weighting.told(told, train, labelled), "--weight"
        return False
    if goal.metric.is_custom:
        return False
    others = [name for name in train.columns if name not in (*targets, competition.id_column)]
    said = weighting.spoken_of(text, goal.metric, targets)
    if not said and not (goal.mention and WEIGHTED in goal.mention.unread):
        return False
    if found := weighting.by_condition(text, train, others) or weighting.inferred(said, train, labelled, others):
        competition.weight, competition.evidence["weight"] = found
    return not found


def _evidence(competition: Competition, goal: Goal, are_weights_lacking: bool) -> str:
    """The metric is stated as a fact only where all that is said of it was understood."""
    mention, doubts = goal.mention, []
    if mention and (unread := [word for word in mention.unread if word not in (WEIGHTED, kinds.AVERAGING)]):
        doubts.append(f'"{" ".join(unread)}" is not understood')
    if mention and kinds.AVERAGING in mention.unread:
        doubts.append("it is not said how the classes are averaged")
    if mention and mention.is_passing:
        doubts.append("only in passing")
    if are_weights_lacking:
        doubts.append("it is weighted, and no weights were found")
        competition.warnings.append(
            "The metric is said to be weighted, and CV counts all rows alike. Give the weights with --weight COLUMN or "
            "--weight 'COLUMN=VALUE:5', or say --weight none."
        )
    if not doubts or not mention:
        return goal.evidence
    return f"a guess: {goal.evidence}, but {', and '.join(doubts)}. Change it with --metric NAME or --metric FILE.py"


def _note_undefined_rows(competition: Competition, goal: Goal, labels: pd.DataFrame) -> None:
    values = np.column_stack([columns.convert(name, labels[name], "number") for name in labels]).astype(float)
    odd = (values < 0 if goal.metric.log_space else values == 0).any(axis=1)
    rows, names = counted(int(odd.sum()), "train row"), listing(labels.columns)
    if odd.any() and not goal.metric.log_space:
        competition.warnings.append(f"{names} is 0 in {rows}, which {goal.metric} cannot divide by, and leaves out.")
    elif odd.mean() > _MOST_NEGATIVE:
        raise UserError(
            f"{goal.metric} takes logarithms, and the target is below 0 in {rows}, down to {np.nanmin(values):g}.",
            "Use --metric rmse.",
        )
    elif odd.any():
        competition.warnings.append(
            f"{names} is below 0 in {rows}, down to {np.nanmin(values):g}. {goal.metric} takes logarithms, so those "
            "count as 0 in training and in CV."
        )
