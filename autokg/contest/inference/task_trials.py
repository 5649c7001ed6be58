"""Tries a task file before it is frozen. Passing does not prove its metric: only the overview and the board can."""

import math
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import figure
from autokg.contest import checks, submission
from autokg.contest.competition import Direction
from autokg.contest.dataset import Dataset
from autokg.contest.inference import giveaways, metric_trial, orientation
from autokg.contest.items import rendered
from autokg.contest.reading import tables
from autokg.contest.reading.sources import SHORT_SAMPLE
from autokg.contest.stages import stage
from autokg.contest.user_code import CodeFailed

_MAX_ITEMS, _MAX_OPAQUE_ITEMS = 10_000, 500

# The score of some predictions for the tried items.
Judge = Callable[[ndarray], float]


def run(data: Dataset, direction: Direction | None) -> str:
    """Raises StageError, or says what was found. It notes the submission's form, and the direction, in the task."""
    competition = data.competition
    if competition.traits.is_validated:
        with stage("inputs and targets"):
            checks.inputs(data)
            giveaways.check(data)
    with stage("blank"):
        blank = checks.constant_answers(data)
    with stage("render"), tempfile.TemporaryDirectory() as folder:
        _note_form(data, data.items.render(data.numbers(data.test), blank))
        submission.write(data, blank, Path(folder) / "blank")
    if not competition.traits.is_scored:
        return "the blank entry can be written"
    if not competition.traits.is_validated:
        with stage("score"):
            return f"the blank solution is feasible, and scores {figure(_feasible(data, blank))}"
    most = _MAX_ITEMS if data.form.is_numeric else _MAX_OPAQUE_ITEMS
    rows = np.sort(np.random.RandomState(0).permutation(len(data.train))[:most])
    numbers, form = data.numbers(data.train)[rows], data.form
    with stage("perfect"):
        perfect = form.perfect(data.truth[rows]) if form.is_numeric else data.items.perfect(numbers)
    plain = data.baseline(data.train.iloc[rows])
    with stage("render"):
        _check_render(data, numbers, form.answers(perfect), form.answers(plain))
    if not competition.is_scored_by_task_file:
        with stage("metric"):
            best, worst = checks.known_metric(data)
        if direction not in (None, competition.direction):
            raise UserError(f"DIRECTION is {direction}, which does not suit {competition.metric}.", "Leave it out.")
    else:
        with stage("score"):
            best, worst = _check_score(data, rows, perfect, plain, direction)
        if form.is_numeric:
            assert competition.metric_file
            competition.metric_file.like = metric_trial.stand_in(
                data, lambda places, answers: data.items.score(data.numbers(data.train)[places], answers)
            )
        else:
            with stage("combine"):
                _check_combine(data, numbers, perfect, best, worst)
    return (
        f"`prepare` repeats itself, perfect predictions score {figure(best)}, blank ones {figure(worst)}, "
        "and the blank entry validates"
    )


def _note_form(data: Dataset, blank: Any) -> None:
    competition, frozen = data.competition, data.competition.task_file
    assert frozen
    if Path(frozen.submission).name != frozen.submission or "." not in frozen.submission.strip("."):
        raise UserError(f"SUBMISSION is {frozen.submission!r}.", "Give a file's name, such as submission.zip.")
    if not frozen.submission.endswith(".csv"):
        return
    if not isinstance(blank, pd.DataFrame):
        raise UserError(
            f"`render` returned a {type(blank).__name__}.", "Return a DataFrame, or name another file in SUBMISSION."
        )
    sample = tables.read(data.raw / competition.files.sample) if competition.files.sample else None
    header = competition.submission.order = [*map(str, blank.columns if sample is None else sample.columns)]
    frozen.numeric = [str(name) for name in blank if blank[name].dtype.kind in "iuf" and str(name) in header]
    if sample is not None and not data.items.code.get("FREE_ROWS"):
        is_short = len(sample) <= SHORT_SAMPLE and len(sample) < min(len(blank), len(data.test))
        frozen.has_fixed_rows = not is_short


def _feasible(data: Dataset, blank: ndarray) -> float:
    try:
        score = data.items.score(data.numbers(data.test), blank)
    except CodeFailed as error:
        raise UserError(f"{error.cause}.", "Mend `score`, or have `blank` give a feasible solution.") from None
    if not math.isfinite(score):
        raise UserError("the blank solution's score is not finite.", "`blank` must give a feasible solution.")
    return score


def _check_render(data: Dataset, numbers: ndarray, perfect: ndarray, plain: ndarray) -> None:
    """`render` must work for train items, since CV passes through it."""
    frozen, order = data.competition.task_file, np.random.RandomState(0).permutation(len(numbers))
    assert frozen

    def lines(numbers: ndarray, answers: ndarray) -> list[bytes]:
        return sorted(rendered.as_bytes(data.items.render(numbers, answers), frozen.submission).splitlines())

    if not data.competition.is_scored_by_task_file:
        # With a known metric nothing is rendered in CV, so it is the test items that are tried.
        numbers, order = data.numbers(data.test), np.random.RandomState(0).permutation(len(data.test))
        perfect, plain = (answers[np.arange(len(numbers)) % len(answers)] for answers in (perfect, plain))
    straight = lines(numbers, perfect)
    if len(numbers) > SHORT_SAMPLE and straight == lines(numbers, plain):
        raise UserError("`render` writes the same for perfect predictions as for blank ones.", "Have it use them.")
    if frozen.has_fixed_rows and straight != lines(numbers[order], perfect[order]):
        raise UserError(
            "`render` gives the items other predictions when they come in another order.",
            "The n-th prediction is that of the n-th row of `items`. Take the ids from `items`, not from their place.",
        )


def _check_score(
    data: Dataset, rows: ndarray, perfect: ndarray, plain: ndarray, direction: Direction | None
) -> tuple[float, float]:
    competition, numbers, rng = data.competition, data.numbers(data.train)[rows], np.random.RandomState(0)
    assert competition.metric_file

    def judge(predictions: ndarray) -> float:
        return data.items.score(numbers, data.form.answers(predictions))

    best, worst = judge(perfect), judge(plain)
    if data.form.is_continuous and math.isnan(worst):
        # A correlation is undefined for constant predictions.
        worst = judge(plain + 1e-3 * perfect.std() * rng.rand(*plain.shape))
    found = f"perfect predictions score {figure(best)}, and blank ones {figure(worst)}"
    if not data.form.is_numeric and math.isfinite(best + worst):
        sign = 1 if direction == "maximize" or (not direction and best > worst) else -1
        orientation.check(data, rows, perfect, lambda masks: sign * judge(masks) > max(sign * best, sign * worst))
    if not math.isfinite(best + worst) or best == worst:
        raise UserError(f"{found}.", "Both must be finite, and differ. Check `score`, `perfect` and `render`.")
    if direction and (direction == "maximize") != (best > worst):
        raise UserError(
            f"the direction is {direction}, but {found}.", "Check DIRECTION against the overview, and then `perfect`."
        )
    competition.metric_file.higher_is_better = best > worst
    sign, halved = competition.scoring.sign, np.where(rng.rand(len(rows), 1) < 0.5, plain, perfect)
    spoiled = {"half of them are blanked": judge(halved)}
    # Another item's prediction may have a shape that this one cannot take.
    with suppress(CodeFailed):
        spoiled["they are shuffled between the items"] = judge(perfect[rng.permutation(len(rows))])
    # A metric of ranks may forgive a blanked half, but nothing that judges items may forgive a shuffle.
    for how, score in spoiled.items():
        if sign * (score - best) > 0 or (score == best and "shuffled" in how):
            raise UserError(
                f"perfect predictions score {figure(best)}, and {figure(score)} when {how}.",
                "`score` must compare each item's submission with its own labels, and `perfect` must be the best.",
            )
    if not math.isfinite(data.items.score(numbers[::2], data.form.answers(perfect[::2]))):
        raise UserError("`score` is not finite for half of the items.", "It must work on any subset of them.")
    return best, worst


def _check_combine(data: Dataset, numbers: ndarray, perfect: ndarray, best: float, worst: float) -> None:
    mixed = data.items.score(numbers, data.form.average([perfect, perfect], [0.75, 0.25]))
    if not abs(mixed - best) <= 0.02 * abs(best - worst):
        raise UserError(
            f"perfect predictions score {figure(best)}, and {figure(mixed)} when they are combined with themselves.",
            "`combine(predictions, weights)` must return one prediction in the form that `render` takes.",
        )
