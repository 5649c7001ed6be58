"""Tests candidate features against out-of-fold errors, with no model to train. See `boosting_step`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import splits
from autokg.contest.exploring import figures
from autokg.contest.folds import BLOCKS
from autokg.experiments import probes
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.executors import probe_run
from autokg.referee.lab import boosting_step, residuals, subjects
from autokg.referee.lab.boosting_step import Gradients, Step
from autokg.referee.lab.residuals import Residuals
from autokg.referee.scorer import Scorer

_VERDICTS = ("helps", "may help", "no")
_FALSE_DISCOVERIES = 0.05
# A gain of this many times a free parameter's may be real even where it comes from too few blocks to prove it.
_LARGE = 25
_SHORTLIST = 60
_ITEM_SECONDS = 15


def screen(workspace: Workspace, scorer: Scorer, identity: str, against: str | None) -> Json:
    subjects.require_held_out(scorer, "screen against")
    base = subjects.find(workspace, scorer, against)
    table = _Candidates(scorer, probes.finished_notes(ExperimentFolder.of(workspace, identity)))
    places, (losses,) = residuals.losses(scorer, [base.oof], _ITEM_SECONDS, table.places)
    used = np.flatnonzero(np.isin(table.places, places))
    gradients = _gradients(scorer, base.oof, table.places[used], losses[np.searchsorted(places, table.places[used])])
    found = ranked(gradients, table.is_category, lambda name: table.validation(name)[used])
    for one in found:
        one["shift"] = None if one["verdict"] == "no" else table.shift(one["name"])
    return {
        "against": base.as_json(), "rows": len(used), "loss": residuals.loss_name(scorer),
        "explains_loss": not scorer.form.is_numeric, "candidates": found, "not_in_every_fold": table.partial,
        "selected": [one["name"] for one in found if one["gain_after_others"] and one["verdict"] == "helps"],
    }  # fmt: skip


def ranked(gradients: Gradients, is_category: dict[str, bool], values: Callable[[str], ndarray]) -> list[Json]:
    """`helps` is at a false discovery rate of 5%. At most about one useless candidate of a file `may help`."""

    def step_of(name: str) -> Step:
        return gradients.best_step(values(name), is_category[name])

    def is_likely(step: Step) -> bool:
        return (
            step.p <= max(sure, min(_FALSE_DISCOVERIES, 1 / len(steps))) or step.gain > _LARGE * gradients.chance_gain
        )

    steps = {name: replace(step_of(name), values=None, codes=None) for name in is_category}
    # Benjamini and Hochberg's procedure.
    ordered = sorted(step.p for step in steps.values())
    sure = max((p for rank, p in enumerate(ordered, 1) if p <= _FALSE_DISCOVERIES * rank / len(steps)), default=0)
    found: list[Json] = [
        {
            "name": name, "gain": step.gain, "se": step.se, "p": step.p, "shape": step.shape,
            "verdict": _VERDICTS[0 if step.p <= sure else 1 if is_likely(step) else 2], "gain_after_others": None,
        }
        for name, step in steps.items()
    ]  # fmt: skip
    found.sort(key=lambda one: (_VERDICTS.index(one["verdict"]), -one["gain"]))
    # Forward selection, so that of many variants of one idea only the first is kept.
    for one in [one for one in found if one["verdict"] != "no"][:_SHORTLIST]:
        if is_likely(step := step_of(one["name"])):
            gradients.take(step)
        one["gain_after_others"] = step.gain if is_likely(step) else 0.0
    return found


def _gradients(scorer: Scorer, oof: ndarray, places: ndarray, losses: ndarray) -> Gradients:
    """As shares of the total loss, less what a new level or calibration would gain, since that needs no feature.

    An opaque prediction has no gradient. There the target is each item's loss, and the gain is a share of its variance.
    """
    blocks, rows = scorer.blocks[places], scorer.folds.validated[places]
    if scorer.folds.forward:
        # Of these windows alone, and with each moment whole.
        times = splits.clock(scorer.data.train[scorer.competition.validation.column].iloc[rows])
        moments = np.unique(times, return_inverse=True)[1]
        blocks = moments * BLOCKS // (moments.max() + 1) if moments.max() >= BLOCKS // 2 else blocks
    if len(np.unique(blocks)) < 4 or not np.ptp(losses) > 0:
        raise UserError("the rows or groups are too few, or all have the same loss, so nothing can be screened.")
    if not scorer.form.is_numeric:
        centred = (losses - losses.mean())[:, None]
        return Gradients(-2 * centred / (centred**2).sum(), np.full_like(centred, 2 / (centred**2).sum()), blocks)
    signed, windows = Residuals.of(scorer, oof), scorer.folds.assignment[0, rows] * scorer.folds.forward
    grad, curvature, margin = (one[places] / losses.sum() for one in (signed.grad, signed.curvature, signed.margin))
    for at, root in enumerate(np.sqrt(curvature.T)):
        level = (margin[:, at] - margin[:, at].mean()) / (margin[:, at].std() or 1)
        design = np.column_stack([np.eye(windows.max() + 1)[windows], level])
        fit = np.linalg.lstsq(design * root[:, None], np.nan_to_num(grad[:, at] / root), rcond=None)[0]
        grad[:, at] -= curvature[:, at] * (design @ fit)
    return Gradients(grad, curvature, blocks)


class _Candidates:
    """What the folds of a screen's probe wrote. See `probe_run`."""

    def __init__(self, scorer: Scorer, notes: dict[int, Path]) -> None:
        folds, read = scorer.folds, {fold: statefile.read(path) for fold, path in notes.items()}
        own = [folds.rows(fold)[1][probe_run.screened(folds, fold)] for fold in notes]
        self.places = np.searchsorted(folds.validated, np.concatenate(own))
        self._sizes = [*map(len, own)]
        self._files = [
            np.memmap(path.with_suffix(".values"), float, "r").reshape(-1, read[fold]["rows"])
            for fold, path in notes.items()
        ]
        kinds = [one["is_category"] for one in read.values()]
        self._numbers = [{name: at for at, name in enumerate(one)} for one in kinds]
        names = dict.fromkeys(name for one in kinds for name in one)
        self.partial = [name for name in names if any(name not in one for one in kinds)]
        self.is_category = {name: any(one[name] for one in kinds) for name in names if name not in self.partial}

    def validation(self, name: str) -> ndarray:
        each = zip(self._files, self._numbers, self._sizes, strict=True)
        return np.concatenate([file[numbers[name], :size] for file, numbers, size in each])

    def shift(self, name: str) -> float:
        """Between the last fold's validation rows and the real test rows."""
        values, size = np.array(self._files[-1][self._numbers[-1][name]]), self._sizes[-1]
        if self.is_category[name]:
            codes = boosting_step.by_frequency(pd.factorize(values, use_na_sentinel=False)[0])
        else:
            codes = boosting_step.bins(values, 10)
        return figures.shift(codes[:size], codes[size:])
