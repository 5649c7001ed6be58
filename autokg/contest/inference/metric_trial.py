"""Tries a metric file, to find which way is better, what it wants submitted, and which known metric is like it."""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import figure, listing
from autokg.contest import custom_metric, metrics, user_code
from autokg.contest.competition import MetricFile
from autokg.contest.dataset import Dataset
from autokg.contest.inference.kinds import Goal
from autokg.contest.metrics import formulas
from autokg.contest.user_code import CodeFailed

_MOST_ROWS = 10_000
_PROBES = 24
# The least rank correlation, over made-up models, at which a known metric stands in for the file.
_ALIKE = 0.9
# The plainest comes first, and wins a tie.
_STAND_INS = {
    "values": ("rmse", "mae", "rmsle", "mape"),
    "probabilities": ("auc", "mean_log_loss", "log_loss", "balanced_log_loss"),
    "labels": ("accuracy", "f1", "f1_macro", "balanced_accuracy", "qwk"),
    "ranking": ("map",),
}


@dataclass
class _Passed:
    data: Dataset
    # What a fair model scores, signed so that more is better.
    merit: float


def choose(goals: list[Goal], build: Callable[[Goal], Dataset]) -> tuple[Dataset, str]:
    """Of the forms of submission that the file can score, the one in which a well calibrated model does best."""
    passed: list[_Passed] = []
    refusals = []
    for goal in goals:
        if passed and passed[0].data.form.is_continuous:
            break
        try:
            passed.append(_try(build(goal), goal))
        except UserError as error:
            refusals.append(error)
    if not passed:
        raise refusals[0]
    data = max(passed, key=lambda one: one.merit).data
    frozen, told = data.competition.metric_file, data.competition.overrides.direction
    assert frozen
    if told and told != data.competition.direction:
        way = "higher" if frozen.higher_is_better else "lower"
        raise UserError(
            f"--direction is {told}, but {data.competition.metric} scores perfect predictions {way} than a constant.",
            "Mend the file, or leave out --direction.",
        )
    frozen.like = stand_in(data, custom_metric.CustomMetric.of(data).score)
    notes = [
        f"your file, frozen as {frozen.digest[:8]}",
        "direction from --direction" if told else "direction by trial",
    ]
    notes += [f"it scores {frozen.needs} best"] * (len(passed) > 1)
    notes += [f"its solution also has {listing(frozen.columns)}"] * bool(frozen.columns)
    return data, "; ".join(
        [*notes, f"it ranks models as {frozen.like} does" if frozen.like else "like no known metric"]
    )


def _try(data: Dataset, goal: Goal) -> _Passed:
    competition, source = data.competition, data.competition.overrides.metric_source or ""
    custom_metric.check(competition.metric, source)
    rows, refusals = _rows(data), []
    truth = data.truth[rows]
    for columns, has_train_names in _solutions(data, source):
        competition.metric_file = MetricFile(
            user_code.digest(source), True, goal.metric.needs, goal.metric.k, columns, has_train_names=has_train_names
        )
        try:
            judge = custom_metric.CustomMetric.of(data)
            form = data.form
            best, plain, fair = (
                judge.score_leniently(rows, form.answers(predictions))
                for predictions in (form.perfect(truth), form.constant(truth, len(truth)), form.simulate(truth))
            )
        except CodeFailed as error:
            refusals.append(error)
            continue
        if not all(map(math.isfinite, (best, plain, fair))) or best == plain:
            raise UserError(
                f"{competition.metric} gives {figure(best)} for perfect predictions, {figure(fair)} for fair ones and "
                f"{figure(plain)} for constant ones.",
                "All must be finite, and perfect ones must do better than constant ones. Check the file and --target.",
            )
        competition.metric_file.higher_is_better = best > plain
        return _Passed(data, competition.scoring.sign * fair)
    raise refusals[0]


def _rows(data: Dataset) -> ndarray:
    return np.sort(np.random.RandomState(0).permutation(len(data.truth))[:_MOST_ROWS])


def _solutions(data: Dataset, source: str) -> Iterator[tuple[list[str], bool]]:
    """The solutions to try. A file that names the train table's target gets it in place of the submission's column."""
    competition = data.competition
    for columns in _further_columns(data, source):
        if competition.submission.headers == competition.targets:
            yield columns, False
        else:
            names_a_target = bool({*columns} & {*competition.targets})
            yield from ((columns, names_a_target), (columns, not names_a_target))


def _further_columns(data: Dataset, source: str) -> list[list[str]]:
    """The train columns that the file names, such as weights; and then fewer, in case a name meant something else."""
    layout, nodes = data.competition.submission, list(ast.walk(ast.parse(source)))
    taken = {layout.id_header or data.competition.id_column, *layout.headers}
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    dotted = {node.attr for node in nodes if isinstance(node, ast.Attribute) and not hasattr(pd.DataFrame, node.attr)}
    choices = (tuple(name for name in data.train if name in named - taken) for named in (texts | dotted, texts, set()))
    return [list(choice) for choice in dict.fromkeys(choices)]


def stand_in(data: Dataset, judge: Callable[[ndarray, ndarray], float]) -> str | None:
    """The known metric that ranks models as `judge` does, which scores the answers for some train rows."""
    competition, rows = data.competition, _rows(data)
    truth, metric = data.truth[rows], competition.scoring
    form, rng = data.form, np.random.RandomState(0)
    probes = [form.answers(form.simulate_errors(truth, rng, seed)) for seed in range(_PROBES)]
    try:
        own = pd.Series([metric.sign * judge(rows, answers) for answers in probes]).rank()
    except CodeFailed:
        return None
    likeness = {}
    for name in _STAND_INS[metric.needs]:
        known = metrics.named(f"map@{metric.k}" if name == "map" else name)
        if competition.kind in known.kinds and (not known.log_space or truth.min() >= 0):
            theirs = pd.Series([known.sign * formulas.score(known, truth, answers) for answers in probes]).rank()
            likeness[known.name] = round(own.corr(theirs), 2) if min(own.nunique(), theirs.nunique()) > 1 else 0
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best and likeness[best] >= _ALIKE else None
