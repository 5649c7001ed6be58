"""Infers the kind of task and its metric, each of which constrains the other."""

from dataclasses import dataclass, replace

import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest import metrics
from autokg.contest.competition import Overrides
from autokg.contest.inference import overview
from autokg.contest.inference.metric_names import Mention
from autokg.contest.inference.targets import Targets, class_names
from autokg.contest.kinds import Kind
from autokg.contest.metrics import Metric, Needs
from autokg.contest.reading import columns
from autokg.contest.reading.tables import as_text

# Stands among a mention's unread words where it does not say how the classes' scores are averaged.
AVERAGING = "(averaging)"
_FEW_VALUES = 20
_MOST_FRACTIONAL_CLASSES = 1000


@dataclass
class Goal:
    kind: Kind
    classes: list[str]
    metric: Metric
    evidence: str
    # The words from which the metric was taken. None where it was told, or is only the usual one.
    mention: Mention | None = None

    def is_per_class(self, targets: Targets) -> bool:
        """Whether a submission has a column for each class."""
        return bool(targets.class_headers) or (self.kind == "multiclass" and self.metric.needs == "probabilities")


def infer(train: pd.DataFrame, targets: Targets, sample: pd.DataFrame | None, text: str, told: Overrides) -> Goal:
    labels = train[targets.columns]
    if told.metric:
        named = [(Mention(metrics.named(told.metric), ""), "--metric")]
    else:
        # An accuracy in passing says nothing of the metric.
        heard = [one for one in overview.named_metrics(text) if not (one.is_passing and one.metric.name == "accuracy")]
        named = [(one, f'the overview says "{one.words}"') for one in heard]
    if goal := fitting(train, targets, named, told):
        return replace(goal, mention=None) if told.metric else goal
    classes = _classes(labels, targets)
    kinds = _possible_kinds(labels, classes, targets, told.kind)
    if told.metric:
        raise UserError(
            f"{named[0][0].metric.title} cannot score {listing(targets.columns)}, which is a {kinds[0]} target"
            f"{' submitted as a probability for each class' if targets.class_headers else ''}.",
            "Choose another --metric, or another --target.",
        )

    guesses = as_text(sample[targets.headers[0]]) if sample is not None and targets.headers else None
    kind, metric_name, why = _usual(kinds, classes, targets, guesses)
    if kind == "multilabel" and is_one_hot(labels):
        metric_name, why = "log_loss", "a column for each class"
    said = overview.scoring_sentence(text)
    cause = f'no metric that fits is known for "{one_line(said, 120)}"' if said else "no metric is named"
    evidence = f"a guess: {cause}, and this is usual for {why}. Change it with --metric"
    return Goal(kind, [] if kind == "regression" else classes, metrics.named(metric_name), evidence)


def fitting(train: pd.DataFrame, targets: Targets, named: list[tuple[Mention, str]], told: Overrides) -> Goal | None:
    """The first of these metrics that can score the targets. Each comes with its evidence."""
    labels = train[targets.columns]
    classes = _classes(labels, targets)
    kinds = _possible_kinds(labels, classes, targets, told.kind)
    # Numbers that mostly occur once are still classes to a metric that ranks them.
    could_rank = kinds == ["regression"] and not told.kind and labels.shape[1] == 1 and all(map(str.isdigit, classes))
    for at, (mention, evidence) in enumerate(named):
        ranked: list[Kind] = ["multiclass"] if could_rank and mention.metric.needs == "ranking" else []
        for kind in kinds + ranked:
            metric = _for_kind(mention, kind, labels)
            if kind in metric.kinds and (not targets.class_headers or metric.needs == "probabilities"):
                if (mention.metric.name, metric.name) == ("f1", "f1_macro"):
                    mention = mention._replace(unread=(*mention.unread, AVERAGING))
                found = mention._replace(is_passing=mention.is_passing or at > 0)
                return Goal(kind, [] if kind == "regression" else classes, metric, evidence, found)
    return None


def is_one_hot(labels: pd.DataFrame) -> bool:
    """Whether exactly one of these yes-or-no columns holds in each row that has labels."""
    text = labels.apply(as_text)
    text = text[(text != "").all(axis=1)]
    yes = class_names(pd.concat([text[name].drop_duplicates() for name in text]))[-1:]
    return bool(text.isin([*yes, *(f"{one}.0" for one in yes)]).sum(axis=1).eq(1).all())


def for_a_file(train: pd.DataFrame, targets: Targets, sample: pd.DataFrame | None, told: Overrides) -> list[Goal]:
    """All that a custom metric could want, the likeliest first. The sample's cells rule some of it out."""
    labels = train[targets.columns]
    classes = _classes(labels, targets)
    kinds = _possible_kinds(labels, classes, targets, told.kind)
    guesses = as_text(sample[targets.headers[0]]) if sample is not None and targets.headers else None
    usual_kind, usual, _ = _usual(kinds, classes, targets, guesses)
    shown, goals, name = metrics.named(usual), [], told.metric or ""
    for kind in sorted(kinds[:1] if len(classes) == 2 else kinds, key=lambda kind: kind != usual_kind):
        forms: list[Needs] = ["labels", "probabilities"]
        if kind == "regression":
            forms = ["values"]
        elif shown.needs == "ranking" or (shown.needs == "probabilities" and kind != "multilabel"):
            forms = [shown.needs]
        elif kind == "multiclass" and targets.headers:
            forms = ["labels"]
        for needs in forms:
            metric = metrics.custom(name, kind, needs, True, shown.k, None)
            goals.append(Goal(kind, [] if kind == "regression" else classes, metric, ""))
    return goals


def _classes(labels: pd.DataFrame, targets: Targets) -> list[str]:
    if targets.class_headers:
        return list(targets.class_headers)
    return class_names(pd.concat([as_text(labels[name]).drop_duplicates() for name in labels]))


def _possible_kinds(labels: pd.DataFrame, classes: list[str], targets: Targets, told: Kind | None) -> list[Kind]:
    """The likeliest comes first."""
    names = listing(labels.columns)
    if len(classes) < 2:
        raise UserError(f"{names} has fewer than two different values.", "Name the right column with --target.")
    numbers = columns.as_numbers(pd.Series(classes))
    kinds: list[Kind] = []
    if len(classes) == 2:
        kinds.append("binary" if labels.shape[1] == 1 else "multilabel")
    elif labels.shape[1] == 1 and len(classes) <= max(_FEW_VALUES, len(labels) // 2):
        if numbers is None or len(classes) <= _MOST_FRACTIONAL_CLASSES or (numbers % 1 == 0).all():
            kinds.append("multiclass")
    if numbers is not None and not targets.class_headers:
        like_classes = len(classes) <= min(_FEW_VALUES, len(labels) // 5) and (numbers % 1 == 0).all()
        like_classes = like_classes and not columns.are_amounts(labels.columns[0], numbers.to_numpy())
        kinds.insert(len(kinds) if like_classes or len(classes) == 2 else 0, "regression")
    if not kinds:
        odd = [name for name in classes if columns.as_numbers(pd.Series([name])) is None] if len(classes) < 5000 else []
        raise UserError(
            f"{names} holds neither numbers nor a set of classes: it has {len(classes):,} different values, such as "
            f"{listing(map(repr, odd or classes), 3)}.",
            "autokg predicts numbers, one column of classes, or several yes-or-no columns. Check --target.",
        )
    if told and told not in kinds:
        raise UserError(f"{names} cannot be a {told} target.", f"It can be: {', '.join(kinds)}.")
    return [told] if told else kinds


def _for_kind(mention: Mention, kind: Kind, labels: pd.DataFrame) -> Metric:
    """Overviews use one name for several metrics."""
    metric = mention.metric
    if metric.name == "f1_micro" and kind == "multilabel" and mention.words and "micro" not in mention.words.lower():
        return metrics.named("f1")
    if metric.name == "f1" and kind == "multiclass":
        return metrics.named("f1_macro")
    if metric.name == "log_loss" and kind == "multilabel":
        return metric if is_one_hot(labels) else metrics.named("mean_log_loss")
    return metric


def _usual(kinds: list[Kind], classes: list[str], targets: Targets, guesses: pd.Series | None) -> tuple[Kind, str, str]:
    """The kind, the usual metric, and what it is usual for. The sample's own cells show what is wanted."""
    kind = kinds[0]
    strange = guesses is not None and not guesses.isin(classes).all()
    numbers = columns.as_numbers(guesses) if guesses is not None and strange else None
    fractional = numbers is not None and bool((numbers.dropna() % 1 != 0).any())
    if targets.class_headers:
        return kind, "log_loss", "a probability for each class"
    if kind == "multilabel":
        return kind, "auc", "several yes-or-no targets"
    if kind == "binary" and fractional:
        return kind, "auc", "a sample that holds probabilities"
    ranked = guesses.iloc[0].split() if guesses is not None and strange else []
    if len(ranked) > 1 and {*ranked} <= {*classes} and (of_classes := [one for one in kinds if one != "regression"]):
        return of_classes[0], f"map@{len(ranked)}", "a sample that ranks several classes"
    if kind == "regression" or (fractional and "regression" in kinds):
        return "regression", "rmse", "a numeric target"
    return kind, "accuracy", "class labels"
