"""The metrics that autokg knows: what each needs from a submission, and which way is better.

The formulas are in `formulas`, so that commands which only rank results need not load numpy.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from autokg.base.errors import UserError
from autokg.contest.kinds import Kind

Needs = Literal["probabilities", "labels", "ranking", "values"]

_CLASSES: tuple[Kind, ...] = ("binary", "multiclass")
_ANY_CLASSES: tuple[Kind, ...] = (*_CLASSES, "multilabel")


@dataclass(frozen=True)
class Metric:
    """A metric's definition and traits. Other code asks for a trait where there is one."""

    name: str
    title: str
    needs: Needs
    higher_is_better: bool
    kinds: tuple[Kind, ...]
    # How overviews spell it: a regular expression over lower-case text whose punctuation became spaces.
    spelled: str
    # How many guesses a ranking may hold.
    k: int = 0
    # A metric file is custom. It takes the traits of the known metric that it is `like`, if there is one.
    is_custom: bool = False
    like: str | None = None

    # Errors are measured between log1p values.
    log_space: bool = False
    # Errors are absolute rather than squared.
    absolute: bool = False
    # Errors are divided by the true value.
    relative: bool = False
    # Classes are ordered, and a near miss costs less than a far one.
    ordinal: bool = False
    # Rows are weighted by the inverse frequency of their class.
    balanced: bool = False
    # The score is a plain mean over classes, so a rare class counts as much as a common one.
    macro: bool = False
    # Only the order of the predictions matters, not their calibration.
    order_only: bool = False
    # A probability of 0 for the true class has an infinite cost.
    unbounded: bool = False
    # The likeliest class is the best answer, so there is no threshold to tune.
    argmax_is_best: bool = False
    # Of two classes, it scores how well the positive one is found, and so changes when they are swapped.
    one_sided: bool = False

    @property
    def family(self) -> str:
        """The key of its formula, or of the formula of the metric that it is like."""
        return (self.like or "custom" if self.is_custom else self.name).partition("@")[0]

    @property
    def sign(self) -> int:
        """Multiplying a score by this makes higher better."""
        return 1 if self.higher_is_better else -1

    @property
    def is_stepped(self) -> bool:
        """Whether it scores hard decisions, so that a small change of a prediction moves it by a jump or not at all."""
        return self.needs in ("labels", "ranking")

    @property
    def has_known_traits(self) -> bool:
        """False for a metric file that is like no known metric, which the surrogate loss may then match poorly."""
        return not self.is_custom or self.like is not None

    def __str__(self) -> str:
        return self.name


def _labels(name: str, title: str, spelled: str, kinds: tuple[Kind, ...] = _ANY_CLASSES, **traits: Any) -> Metric:
    return Metric(name, title, "labels", True, kinds, spelled, **traits)


def _values(name: str, title: str, spelled: str, higher: bool = False, **traits: Any) -> Metric:
    return Metric(name, title, "values", higher, ("regression",), spelled, **traits)


_F = r"f ?1? ?(?:score|measure)|f ?1"
_AVERAGED = r"(?: averaged?)?"
_LOSS = r"log(?:arithmic)? ?loss"
_ROOT = r"root mean squared?"

# Where two spellings start at the same word, the earlier row wins, so the specific ones come first.
_TABLE = (
    _labels("balanced_accuracy", "balanced accuracy", r"balanced accuracy|(?:macro|average) recall", _CLASSES,
            balanced=True, macro=True),
    _labels("accuracy", "accuracy", r"accuracy|(?:percentage|proportion|fraction) of (?:\w+ ){0,6}correct(?:ly)?",
            argmax_is_best=True),
    _labels("f1_macro", "macro F1", rf"macro{_AVERAGED} (?:{_F})|(?:mean )?(?:{_F}) (?:\w+ ){{0,3}}(?:macro|classes)",
            macro=True),
    # Kaggle's "mean F-score" is a mean over the rows, which with one label in each is the micro average.
    _labels("f1_micro", "micro F1", rf"micro{_AVERAGED} (?:{_F})|(?:{_F}) (?:\w+ ){{0,3}}micro|mean ?(?:{_F})"),
    _labels("f1_weighted", "weighted F1", rf"weighted{_AVERAGED} (?:{_F})|(?:{_F}) weighted"),
    _labels("f2", "F2", r"f ?2(?: score)?", ("binary", "multilabel"), one_sided=True),
    _labels("f0.5", "F0.5", r"f ?0 ?5(?: score)?", ("binary", "multilabel"), one_sided=True),
    _labels("f1", "F1", _F, ("binary", "multilabel"), one_sided=True),
    _labels("mcc", "Matthews correlation", r"matthews? ?s? correlation|mcc", _CLASSES),
    _labels("qwk", "quadratic weighted kappa", r"(?:quadratic(?:ally)? )?weighted (?:cohen ?s? )?kappa|qwk", _CLASSES,
            ordinal=True),
    _labels("kappa", "Cohen's kappa", r"(?:cohen ?s? )?kappa", _CLASSES),
    Metric("map@k", "mean average precision", "ranking", True, _CLASSES,
           r"(?:mean average precision|map|mpa) ?(?:@|at) ?(?:k|\d+)", 3),
    Metric("ndcg@k", "normalised discounted cumulative gain", "ranking", True, _CLASSES,
           r"(?:ndcg|normali[sz]ed discounted cumulative gain)(?: ?(?:@|at) ?(?:k|\d+))?", 5),
    Metric("average_precision", "area under the precision-recall curve", "probabilities", True, _ANY_CLASSES,
           r"area under (?:the )?(?:precision recall|pr)|average precision|pr ?auc|auc ?pr|auprc", order_only=True,
           one_sided=True),
    Metric("auc", "area under the ROC curve", "probabilities", True, _ANY_CLASSES,
           r"area under (?:the )?(?:roc|receiver|curve)|roc ?auc|auc ?roc|auroc|auc", order_only=True),
    Metric("gini", "normalised Gini", "probabilities", True, ("binary", "regression"), r"(?:normali[sz]ed )?gini",
           order_only=True),
    Metric("balanced_log_loss", "balanced log loss", "probabilities", False, _CLASSES,
           rf"balanced (?:multi ?class )?{_LOSS}", balanced=True, macro=True, unbounded=True),
    Metric("mean_log_loss", "column-wise log loss", "probabilities", False, ("multilabel",),
           rf"(?:mean )?column ?wise {_LOSS}", unbounded=True),
    Metric("log_loss", "log loss", "probabilities", False, _ANY_CLASSES,
           rf"(?:multi ?class )?{_LOSS}|cross entropy|binomial deviance", unbounded=True),
    Metric("brier", "Brier score", "probabilities", False, _ANY_CLASSES, r"brier"),
    _values("rmsle", "root mean squared logarithmic error",
            rf"{_ROOT} log(?:arithmic)? error|rmsle|(?:{_ROOT} error|rmse) (?:\w+ ){{0,4}}log(?:arithm)?s?",
            log_space=True),
    _values("rmspe", "root mean squared percentage error", rf"{_ROOT} percent(?:age)? error|rmspe", relative=True),
    _values("rmse", "root mean squared error", rf"{_ROOT} (?:error|deviation)|(?:mc)?rmse"),
    _values("msle", "mean squared logarithmic error", r"mean squared? log(?:arithmic)? error|msle", log_space=True),
    _values("mse", "mean squared error", r"mean squared? error|mse"),
    _values("smape", "symmetric mean absolute percentage error", r"symmetric mean absolute percent(?:age)?|smape",
            absolute=True, relative=True),
    _values("wape", "weighted absolute percentage error", r"weighted (?:mean )?absolute percent(?:age)?|wm?ape",
            absolute=True),
    _values("mape", "mean absolute percentage error", r"mean absolute percent(?:age)?(?: error)?|mape",
            absolute=True, relative=True),
    _values("median_ae", "median absolute error", r"median absolute (?:error|deviation)|medae", absolute=True),
    _values("mae", "mean absolute error", r"mean absolute (?:error|deviation)|mae", absolute=True),
    _values("r2", "R²", r"r ?2(?: score)?|r squared?|coefficient of determination", higher=True),
    _values("pearson", "Pearson correlation", r"pearson", higher=True),
    _values("spearman", "Spearman correlation", r"spearman", higher=True),
)  # fmt: skip

METRICS = {metric.name: metric for metric in _TABLE}


def plain(text: str) -> str:
    """Text as `Metric.spelled` expects it."""
    return re.sub(r"[^a-z0-9@]+", " ", text.lower().replace("²", "2").replace("β", " beta ")).strip()


def mentions(words: str) -> list[tuple[Metric, re.Match[str]]]:
    """Each metric that a `plain` text names, in order, with the place that names it."""
    pattern = "|".join(rf"\b({metric.spelled})\b" for metric in _TABLE)
    return [
        (_with_k(_TABLE[(found.lastindex or 1) - 1], words[found.start() :]), found)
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
        f"there is no metric called {name!r}.",
        f"Give --metric a FILE.py, or one of: {', '.join(METRICS)}. --weight COLUMN weights any of them.",
    )


def traits(name: str) -> Metric:
    """The metric behind `task.metric`. A name that is unknown, as a metric file's is, has no traits."""
    return METRICS.get(name) or Metric(name, name, "values", False, (), "", is_custom=True)


def custom(name: str, kind: Kind, needs: Needs, higher_is_better: bool, k: int, like: str | None) -> Metric:
    """A metric file's metric."""
    return replace(
        traits(like or ""), name=name, title=name, needs=needs, higher_is_better=higher_is_better, kinds=(kind,),
        spelled="", k=k, is_custom=True, like=like,
    )  # fmt: skip


def _with_k(metric: Metric, words: str) -> Metric:
    if not metric.k:
        return metric
    found = re.search(r"(?:@|\bat\b|\bk\b) ?([1-9]\d*)", words[:150])
    k = int(found[1]) if found else metric.k
    return replace(metric, name=f"{metric.family}@{k}", k=k)
