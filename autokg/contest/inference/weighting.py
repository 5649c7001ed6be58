"""Finds the rows' weights in the metric, from --weight or from what the overview says."""

import re

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest import metrics, weights
from autokg.contest.competition import Weighting
from autokg.contest.inference import overview
from autokg.contest.reading.tables import as_text, match, required, words

_SPEAKS_OF_WEIGHTS = re.compile(
    r"\b(?:(?<!un)weigh(?:ted|ting|ed)|(?:sample|row|instance|observation|case) weights?|(?:its|their|a) weights?"
    r"|(?:is|are) (?:the )?weights?|counts? (?:\w+ times|twice|double))\b"
)
_NAMES = {"weight", "weights", "wt", "wgt", "w"}
# "w = 5 if the week is a holiday week", or "holiday weeks are weighted five times".
_BY_CONDITION = re.compile(
    r"(\d+(?:\.\d+)?) (?:if|for|when|on|times)\b|\bweights? of (\d+(?:\.\d+)?)|\b(twice|double|\w+(?= times))\b"
)
_NUMBER_WORDS = {"twice": 2, "double": 2, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10}
_YES = ("true", "yes", "1", "y")
_FILLERS = {"is", "has", "flag", "was"}


def told(flag: str, train: pd.DataFrame, labelled: np.ndarray) -> Weighting | None:
    """`COLUMN`, `COLUMN=VALUE:WEIGHT,...` or `none`."""
    if match(flag, train.columns) or "=" not in flag:
        if flag == "none" and flag not in train.columns:
            return None
        found = Weighting(required(flag, train, "--weight"))
    else:
        name, _, listed = flag.partition("=")
        found = Weighting(required(name, train, "--weight"))
        held = {*map(weights.key, as_text(train[found.column]).unique())}
        for value, _, number in (pair.rpartition(":") for pair in listed.split(",")):
            if weights.key(value) not in held or not re.fullmatch(r"\d+\.?\d*|\.\d+", number.strip()):
                raise UserError(
                    f"--weight {flag} should give values of {found.column} and their weights, as in COLUMN=a:5,b:2.",
                    f"Its values are {listing(sorted(held), 10)}.",
                )
            found.values[value.strip()] = float(number)
    if not _is_usable(found, train, labelled):
        raise UserError(
            f"--weight {found.column} needs a number of 0 or more in each train row, and not 0 in all.",
            f"Mend the column, or give its values' weights, as in --weight '{found.column}=VALUE:5'.",
        )
    return found


def spoken_of(text: str, metric: metrics.Metric, targets: list[str]) -> list[str]:
    """The overview's sentences on scoring that speak of weights, other than those in the metric's own definition."""
    if "weighted" in metric.title or metric.balanced or any("weight" in words(name) for name in targets):
        return []
    about_scoring = (sentence for sentence, weight in overview.sentences(text) if weight)
    return [one for one in about_scoring if _SPEAKS_OF_WEIGHTS.search(metrics.plain(one))]


def inferred(
    said: list[str], train: pd.DataFrame, labelled: np.ndarray, others: list[str]
) -> tuple[Weighting, str] | None:
    """For a metric that is said to be weighted: the weights and the evidence. `others` are the columns to consider."""
    for sentence in said:
        quoted = re.findall(r"[`\"']([^`\"']+)[`\"']", sentence)
        after_by = re.findall(r"(?i)\b(?:by|column|in|to) (?:(?:the|its|their|each|row's) )*(\w+)", sentence)
        named = {found for name in quoted + after_by if (found := match(name, others))}
        named = {name for name in named if _is_usable(Weighting(name), train, labelled) and not _is_flag(train[name])}
        if len(named) == 1:
            return Weighting(named.pop()), f'the overview says "{one_line(sentence, 120)}"'
    alike = [name for name in named_like_weights(others) if _is_usable(Weighting(name), train, labelled)]
    if len(alike) == 1:
        return Weighting(alike[0]), "the metric is weighted, and this column is named like the weights"
    return None


def by_condition(text: str, train: pd.DataFrame, others: list[str]) -> tuple[Weighting, str] | None:
    """Where the overview gives one weight to the rows for which a yes-or-no column holds."""
    for sentence, _ in overview.sentences(text):
        lower = sentence.lower()
        if not re.search(r"\bw ?=|\bweigh|\bcounts?\b", lower) or not (found := _BY_CONDITION.search(lower)):
            continue
        number = found[1] or found[2] or _NUMBER_WORDS.get(found[3])
        heard = {word.removesuffix("s") for word in words(sentence)}
        named = [
            name for name in others
            if (own := {word.removesuffix("s") for word in words(name) - _FILLERS}) and own <= heard
            and _is_flag(train[name])
        ]  # fmt: skip
        if number and float(number) != 1 and len(named) == 1:
            yes = next(value for value in as_text(train[named[0]]).unique() if weights.key(value) in _YES)
            return Weighting(named[0], {yes: float(number)}), f'the overview says "{one_line(sentence, 120)}"'
    return None


def named_like_weights(names: list[str]) -> list[str]:
    return [name for name in names if "weight" in name.lower() or name.lower() in _NAMES]


def _is_flag(cells: pd.Series) -> bool:
    values = {*map(weights.key, as_text(cells).unique()[:3])}
    return len(values) == 2 and bool(values & {*_YES}) and bool(values & {"false", "no", "0", "n"})


def _is_usable(weighting: Weighting, train: pd.DataFrame, labelled: np.ndarray) -> bool:
    values = weights.of(weighting, train[weighting.column])[labelled]
    return bool(np.isfinite(values).all() and (values >= 0).all() and values.any())
