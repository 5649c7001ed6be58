"""What a comment asks for and rules out, as names of the toolkit's parts."""

import re
from collections.abc import Iterable
from dataclasses import replace

from autokg.agents.autopilot.recipe import Move, parts_in
from autokg.base.statefile import Json

_ANY_BOOSTER = r"boost(?:ers?|ing|ed)|gbm|gbdt"
_PRETRAINED = r"pre-?trained|embeddings?"
SPOKEN = {
    "Booster": rf"light ?gbm|lgbm?|{_ANY_BOOSTER}",
    "CatBoost": rf"cat ?boost|{_ANY_BOOSTER}",
    "XGBoost": rf"xg ?boost|xgb|{_ANY_BOOSTER}",
    "Forest": r"forests?|extra ?trees",
    "Linear": r"linear|logistic|ridge",
    "NeuralNet": r"neural|mlp|perceptron|nn",
    "Kernel": r"kernels?|svms?|svr|support vectors?",
    "NaiveBayes": r"bayes",
    "Neighbours": r"neighbou?rs?|knn",
    "TargetEncoding": r"(?:target|mean)[- ]encod\w+",
    "Counts": r"(?:count|frequency)[- ]encod\w+",
    "Pairs": r"(?:category|categorical) (?:pairs|combinations)|(?:pairs|combinations) of categor\w+",
    "Codes": r"as (?:codes|categor\w+)",
    "Ratios": r"ratios?|interactions?",
    "GroupStatistics": r"group(?:[- ]?by| (?:stat\w+|means?|features))|aggregat\w+",
    "Aggregates": r"(?:side|other|extra) tables?",
    "Components": r"pca|principal components?",
    "Selected": r"feature selection|select(?:ing)? (?:the )?(?:best )?features",
    "Clipped": r"outliers?",
    "Imputed": r"imput\w+",
    "Tuned": r"(?<!fine.)tun(?:e|ing)|optuna|hyper-?parameters?",
    "Seeds": r"seeds|seed[- ]averag\w+",
    "PseudoLabels": r"pseudo[- ]?label\w*",
    "Balanced": r"class[- ]weight\w*|balanc(?:e|ing) the classes",
    "Calibrated": r"calibrat\w+",
    "Tfidf": r"tf-?idf|bags? of words|n-?grams?",
    "Topics": r"topics?|lsa",
    "TextEmbeddings": rf"sentence[- ]transformers?|{_PRETRAINED}",
    "ImageEmbeddings": rf"timm|backbones?|resnet|{_PRETRAINED}",
    "Seasons": r"season\w*|trends?",
    "Shares": r"shares per series|series shares",
}
# The referee does these by itself.
ENSEMBLES = re.compile(r"(?i)\b(?:stack|blend|ensembl)\w*")

_REFUSAL = re.compile(r"(?i)\b(?:no|not|don.?t|never|avoid|skip|stop|without|instead of|rather than)\b")
# A move is whole without these.
_DISPENSABLE = {"TargetEncoding", "Counts"}


def of(comment: str) -> tuple[set[str], set[str]]:
    """The parts that a comment asks for, and those that it rules out."""
    wanted: set[str] = set()
    unwanted: set[str] = set()
    for clause in re.split(r"(?i)[.;\n]|\bbut\b|(?:,|\band) (?=try|use|more|add)", comment):
        before, *after = _REFUSAL.split(clause, maxsplit=1)
        for found, text in ((wanted, before), (unwanted, "".join(after))):
            found.update(part for part, words in SPOKEN.items() if re.search(rf"(?i)\b(?:{words})\b", text))
    return wanted - unwanted, unwanted


def asked(comments: Iterable[Json]) -> set[str]:
    """By the comments that no plan has answered yet."""
    return {part for comment in comments if not comment["read"] for part in of(comment["text"])[0]}


def refused(comments: Iterable[Json]) -> set[str]:
    """A refusal holds until it is withdrawn, or a later comment asks for the thing."""
    found: set[str] = set()
    for comment in comments:
        if not comment.get("withdrawn"):
            wanted, unwanted = of(comment["text"])
            found = (found - wanted) | unwanted
    return found


def without(move: Move, parts: set[str]) -> Move | None:
    """The move without these parts, or None if it cannot do without them."""
    if move.parts & parts - _DISPENSABLE:
        return None
    features, steps = (tuple(one for one in some if not parts_in(one) & parts) for some in (move.features, move.steps))
    return replace(move, features=features, steps=steps)
