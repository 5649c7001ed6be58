"""Finds the metrics that a name or a sentence speaks of, and what else it says of them that is not understood."""

import re
from typing import NamedTuple

from autokg.contest import metrics
from autokg.contest.metrics import Metric

VERDICT = re.compile(r"(?i)\b(?:evaluated|scored|judged|ranked|graded|assessed|measured by|your score|metric)\b")
WEIGHTED = "weighted"

# Words beside a name that leave the metric as it is.
_HARMLESS = re.compile(
    "s|scores?|error|loss|coef(?:ficient)?|correlation|corrcoef|rank|order|index|metric|measure|function|curve|r|rho"
    "|mean|averaged?|standard|plain|simple|ordinary|usual|overall|classic|binary|multi|(?:multi)?(?:class|label)|column"
    "|wise|columnwise|classification|categorization|prediction|receiver|operating|characteristic|roc|product|moment"
    "|sklearn|unweighted|k|@"
)
# Words with which a name does not begin.
_BEFORE_A_NAME = re.compile(
    "the|an?|on|by|using|use[sd]?|is|are|be|being|of|to|in|at|for|from|with|via|as|and|or|their|your|its|our|this|that"
    "|called|namely|e|i|evaluation|scoring|evaluated|scored|judged|ranked|graded|measured|m(?:ax|in)imi[sz]e|best"
    "|better|(?:high|low)(?:er|est)?|upon"
)
_ANOTHER_SUBJECT = re.compile(r"\b(?:which|where|since|because|unlike|like|not|rather|instead|than)\b")
_ANOTHER_METRIC = re.compile(
    r"\b(?:loss|error|index|coefficient|distance|similarity|likelihood|divergence|log|logarithm|root|harmonic|geometric"
    r"|sum|ratio|product|combination|difference|minimum|maximum|worst|median|minus|weighted|stratified|groups?)\b"
)
# A mean over these is what the formulas take anyway.
_NOT_THE_ROWS = (
    r"(?! (?:\w+ ){0,5}(?:(?:target|column|label|row|sample|observation|example|image|prediction|id|variable|output)s?"
    r"|class(?:es)?|categor(?:y|ies)|test|cent)\b)"
)
_VARIATION = re.compile(
    rf"\b(?:stratified|beta|minus|plus|divided by|penalty|at (?:different|several)|(?:above|top) \d+"
    rf"|(?:per|within|averaged? (?:over|across|by)|(?:computed|calculated|taken) (?:separately )?for each)"
    rf"{_NOT_THE_ROWS}(?: (?:the|all|each))* \w+)\b"
)
_BETA = re.compile(r"\bbeta (?:(?:is|of|value|set|to|equals?) )*(2|1|0 5)\b")
_ABBREVIATED = re.compile(r"\b(n?)w(?=(?:mae|rmse|rmsle|mse|auc|rmsse)\b)")
_KAGGLE_WORDS = {"multiclass loss": "log loss", "matthews corrcoef": "mcc", "mcauc": "auc", "mcrmsle": "rmsle"}


class Mention(NamedTuple):
    metric: Metric
    words: str
    # What else is said of it. With any, it is only near the real metric.
    unread: tuple[str, ...] = ()
    # Whether the text names it without saying that it is the metric.
    is_passing: bool = False


def in_name(name: str) -> Mention | None:
    """A host's name for its metric, every word of which counts."""
    words = _spelled_out(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name))
    for theirs, ours in _KAGGLE_WORDS.items():
        words = words.replace(theirs, ours)
    if not (found := metrics.mentions(words)):
        return None
    metric = found[0][0]
    for other, place in found:
        words = words.replace(place[0], " ") if other == metric else words
    return Mention(metric, name, _unknown(words.split()))


def in_sentence(sentence: str, page: str) -> list[Mention]:
    """Each metric once. `page` is the text around the sentence, which may give the value of beta."""
    words = _spelled_out(sentence)
    if beta := _BETA.search(metrics.plain(page)):
        words = re.sub(r"\bf ?(?:score )?beta\b", f"f{beta[1]}", _BETA.sub("", words))
    found, mentions = metrics.mentions(re.sub(r"\bf ?beta(?: score)?\b", "f score beta", words)), {}
    for at, (metric, place) in enumerate(found):
        if metric in mentions:
            continue
        before, after = place.string[: place.start()], place.string[place.end() :]
        name = before[found[at - 1][1].end() if at else 0 :].split()
        name = name[max((place + 1 for place, word in enumerate(name) if _BEFORE_A_NAME.fullmatch(word)), default=0) :]
        unread = [*_unknown(name), *(one[0] for one in _VARIATION.finditer(after))]
        unread += [
            f"and {later[0]}" for other, later in found[at + 1 :]
            if other != metric and re.search(r" and (?:the )?$", after[: later.start() - place.end()])
        ]  # fmt: skip
        lead = " ".join(VERDICT.split(before)[-1].split()[: -len(name) or None])
        if other_metric := _ANOTHER_METRIC.search(re.split(r"\b(?:is|are|be)\b", lead)[-1]):
            unread.append(other_metric[0])
        # "Accuracy" is an everyday word too, as in "evaluated for accuracy using the pinball loss".
        is_everyday = place[0] == "accuracy" and bool(
            other_metric or re.match(r"(?: \w+){0,4}? (?:using|via|with|measured by|in terms of)\b", after)
        )
        is_passing = is_everyday or bool(_ANOTHER_SUBJECT.search(lead))
        mentions[metric] = Mention(metric, " ".join([*name, place[0]]), tuple(dict.fromkeys(unread)), is_passing)
    return list(mentions.values())


def _spelled_out(text: str) -> str:
    return _ABBREVIATED.sub(lambda found: "normalized " * bool(found[1]) + f"{WEIGHTED} ", metrics.plain(text))


def _unknown(words: list[str]) -> tuple[str, ...]:
    return tuple(word for word in words if not _HARMLESS.fullmatch(word) and not _BEFORE_A_NAME.fullmatch(word))
