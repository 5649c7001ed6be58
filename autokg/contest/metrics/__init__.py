"""The metrics that autokg knows: what each needs from a submission, and which way is better.

The formulas are in `formulas`, so that commands which only rank results need not load numpy.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from autokg.base.errors import UserError

Kind = Literal["binary", "multiclass", "multilabel", "regression"]
Needs = Literal["probabilities", "labels", "ranking", "values"]

_CLASSES: tuple[Kind, ...] = ("binary", "multiclass")
_ANY_CLASSES: tuple[Kind, ...] = (*_CLASSES, "multilabel")


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    needs: Needs
    higher_is_better: bool
    kinds: tuple[Kind, ...]
    # How overviews spell it: a regular expression over lower-case text whose punctuation became spaces.
    spelled: str
    # How many guesses a ranking may hold.
    k: int = 0
    # Whether it comes from a file, and then the known metric that guides models and blends in its place, if any.
    is_custom: bool = False
    like: str | None = None

    @property
    def family(self) -> str:
        return (self.like or "custom" if self.is_custom else self.name).partition("@")[0]

    @property
    def sign(self) -> int:
        """Multiplying a score by this makes higher better."""
        return 1 if self.higher_is_better else -1

    @property
    def is_stepped(self) -> bool:
        """Whether it counts decisions, so that small changes of a prediction move it by jumps or not at all."""
        return self.needs in ("labels", "ranking")

    def __str__(self) -> str:
        return self.name


def _labels(name: str, title: str, spelled: str, kinds: tuple[Kind, ...] = _ANY_CLASSES) -> Metric:
    return Metric(name, title, "labels", True, kinds, spelled)


def _values(name: str, title: str, spelled: str, higher: bool = False) -> Metric:
    return Metric(name, title, "values", higher, ("regression",), spelled)


_F = r"f ?1?(?: score| measure)|f ?1"
_AVERAGED = r"(?: averaged?)?"
_LOSS = r"log(?:arithmic)? ?loss"
_ROOT = r"root mean squared?"

# Where two spellings start at the same word, the earlier row wins, so the specific ones come first.
_TABLE = (
    _labels("balanced_accuracy", "balanced accuracy", r"balanced accuracy|(?:macro|average) recall", _CLASSES),
    _labels("accuracy", "accuracy", r"accuracy|(?:percentage|proportion|fraction) of (?:\w+ ){0,6}correct(?:ly)?"),
    _labels("f1_macro", "macro F1", rf"macro{_AVERAGED} (?:{_F})|(?:{_F}) (?:\w+ ){{0,3}}macro"),
    _labels("f1_micro", "micro F1", rf"micro{_AVERAGED} (?:{_F})|(?:{_F}) (?:\w+ ){{0,3}}micro"),
    _labels("f1_weighted", "weighted F1", rf"weighted{_AVERAGED} (?:{_F})|(?:{_F}) weighted"),
    _labels("f2", "F2", r"f ?2(?: score)?", ("binary", "multilabel")),
    _labels("f1", "F1", _F, ("binary", "multilabel")),
    _labels("mcc", "Matthews correlation", r"matthews? ?s? correlation|mcc", _CLASSES),
    _labels("qwk", "quadratic weighted kappa", r"(?:quadratic(?:ally)? )?weighted (?:cohen ?s? )?kappa|qwk", _CLASSES),
    _labels("kappa", "Cohen's kappa", r"(?:cohen ?s? )?kappa", _CLASSES),
    Metric("map@k", "mean average precision", "ranking", True, _CLASSES,
           r"(?:mean average precision|map|mpa) ?(?:@|at) ?(?:k|\d+)", 3),
    Metric("ndcg@k", "normalised discounted cumulative gain", "ranking", True, _CLASSES,
           r"(?:ndcg|normali[sz]ed discounted cumulative gain)(?: ?(?:@|at) ?(?:k|\d+))?", 5),
    Metric("average_precision", "area under the precision-recall curve", "probabilities", True, _ANY_CLASSES,
           r"area under (?:the )?(?:precision recall|pr)|average precision|pr ?auc|auc ?pr|auprc"),
    Metric("auc", "area under the ROC curve", "probabilities", True, _ANY_CLASSES,
           r"area under (?:the )?(?:roc|receiver|curve)|roc ?auc|auc ?roc|auroc|auc"),
    Metric("gini", "normalised Gini", "probabilities", True, ("binary", "regression"), r"(?:normali[sz]ed )?gini"),
    Metric("balanced_log_loss", "balanced log loss", "probabilities", False, _CLASSES,
           rf"balanced (?:multi ?class )?{_LOSS}"),
    Metric("mean_log_loss", "column-wise log loss", "probabilities", False, ("multilabel",),
           rf"(?:mean )?column ?wise {_LOSS}"),
    Metric("log_loss", "log loss", "probabilities", False, _ANY_CLASSES,
           rf"(?:multi ?class )?{_LOSS}|cross entropy|binomial deviance"),
    Metric("brier", "Brier score", "probabilities", False, _ANY_CLASSES, r"brier"),
    _values("rmsle", "root mean squared logarithmic error",
            rf"{_ROOT} log(?:arithmic)? error|rmsle|(?:{_ROOT} error|rmse) (?:\w+ ){{0,4}}log(?:arithm)?s?"),
    _values("rmspe", "root mean squared percentage error", rf"{_ROOT} percent(?:age)? error|rmspe"),
    _values("rmse", "root mean squared error", rf"{_ROOT} (?:error|deviation)|(?:mc)?rmse"),
    _values("msle", "mean squared logarithmic error", r"mean squared? log(?:arithmic)? error|msle"),
    _values("mse", "mean squared error", r"mean squared? error|mse"),
    _values("smape", "symmetric mean absolute percentage error", r"symmetric mean absolute percent(?:age)?|smape"),
    _values("wape", "weighted absolute percentage error", r"weighted (?:mean )?absolute percent(?:age)?|wm?ape"),
    _values("mape", "mean absolute percentage error", r"mean absolute percent(?:age)?(?: error)?|mape"),
    _values("median_ae", "median absolute error", r"median absolute (?:error|deviation)|medae"),
    _values("mae", "mean absolute error", r"mean absolute (?:error|deviation)|mae"),
    _values("r2", "R²", r"r ?2(?: score)?|r squared?|coefficient of determination", higher=True),
    _values("pearson", "Pearson correlation", r"pearson", higher=True),
    _values("spearman", "Spearman correlation", r"spearman", higher=True),
)  # fmt: skip

METRICS = {metric.name: metric for metric in _TABLE}


def plain(text: str) -> str:
    """Text as `Metric.spelled` expects it."""
    return re.sub(r"[^a-z0-9@]+", " ", text.lower().replace("²", "2")).strip()


def mentions(text: str) -> list[tuple[Metric, str]]:
    """Each metric that a text names, in order, with the words that name it."""
    pattern = "|".join(rf"\b({metric.spelled})\b" for metric in _TABLE)
    words = plain(text)
    return [
        (_with_k(_TABLE[(found.lastindex or 1) - 1], words[found.start() :]), found[0])
        for found in re.finditer(pattern, words)
    ]


def named(name: str) -> Metric:
    """The metric of this name, or of a usual other spelling such as `logloss` or `MAP@5`."""
    family, _, k = name.partition("@")
    if name in METRICS or (k.isdigit() and f"{family}@k" in METRICS):
        return _with_k(METRICS.get(name) or METRICS[f"{family}@k"], name)
    for metric in _TABLE:
        if re.fullmatch(rf"(?:{metric.spelled})(?: score)?", plain(name)):
            return _with_k(metric, plain(name))
    raise UserError(
        f"there is no metric called {name!r}.", f"Give --metric a FILE.py, or one of: {', '.join(METRICS)}."
    )


def _with_k(metric: Metric, words: str) -> Metric:
    if not metric.k:
        return metric
    found = re.search(r"(?:@|\bat\b|\bk\b) ?([1-9]\d*)", words[:150])
    k = int(found[1]) if found else metric.k
    return replace(metric, name=f"{metric.family}@{k}", k=k)
