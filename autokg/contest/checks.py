"""Checks, stage by stage, that an inferred task can be trained on, scored and submitted."""

import math
import tempfile
from pathlib import Path

import numpy as np

from autokg.base.errors import UserError
from autokg.base.text import figure, listing
from autokg.contest import custom_metric, submission
from autokg.contest.dataset import Dataset
from autokg.contest.metrics import formulas
from autokg.contest.stages import stage

_MIN_ROWS = 10


def run(data: Dataset) -> str:
    """Raises StageError, or returns a summary. Files and ids were checked while `data` was built."""
    if data.competition.task_file:
        return data.competition.evidence["checks"]
    with stage("inputs and targets"):
        inputs(data)
    with stage("metric"):
        best, baseline = known_metric(data)
    with stage("submission"), tempfile.TemporaryDirectory() as folder:
        submission.write(data, constant_answers(data), Path(folder) / "constant.csv")
    return f"perfect predictions score {figure(best)}, constant ones {figure(baseline)}, and a constant entry validates"


def constant_answers(data: Dataset) -> np.ndarray:
    return data.form.answers(data.baseline(data.test))


def inputs(data: Dataset) -> None:
    competition = data.competition
    if leaked := [name for name in competition.targets if name in data.test.columns]:
        raise UserError(f"{listing(leaked)} is both a target and an input or the id.", "Check --target and --id.")
    if not competition.columns:
        raise UserError(
            "the train and test tables share no column to predict from.",
            "Check --train and --test. If the ids name files, those files belong in the data folder.",
        )
    if len(data.train) < _MIN_ROWS:
        raise UserError(f"only {len(data.train)} train rows have a target.", f"At least {_MIN_ROWS} are needed.")


def known_metric(data: Dataset) -> tuple[float, float]:
    """The scores of perfect and of constant predictions."""
    form, truth, metric = data.form, data.truth, data.competition.scoring

    def score(answers: np.ndarray) -> float:
        if metric.is_custom:
            return custom_metric.CustomMetric.of(data).score_leniently(np.arange(len(truth)), answers)
        return formulas.score(metric, truth, answers, data.weights)

    best, baseline = (score(form.answers(one)) for one in (form.perfect(truth), form.constant(truth, len(truth))))
    if not (math.isfinite(best) and math.isfinite(baseline) and metric.sign * (best - baseline) > 0):
        raise UserError(
            f"{metric} gives {best:g} for perfect predictions and {baseline:g} for constant ones.",
            "Check that each target varies, and check --metric and --target.",
        )
    return best, baseline
