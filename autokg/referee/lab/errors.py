"""Error analysis of out-of-fold predictions: the worst rows, slices, and a confusion matrix or residuals."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.forms.losses import LogLoss
from autokg.contest.user_code import CodeFailed
from autokg.referee.lab import cells, residuals, stored, subjects
from autokg.referee.lab.residuals import Residuals
from autokg.referee.lab.slices import Slice, Slicer
from autokg.referee.scorer import Scorer

_SLICES, _BIASES = 8, 6
# Hundreds of slices are tried, so two standard errors would find some in pure noise.
_LOSS_DEVIATIONS, _BIAS_DEVIATIONS = 3.0, 4.0
_MOST_CLASSES, _CONFUSIONS, _MOST_INPUTS, _BINS = 12, 8, 60, 10


def analyse(workspace: Workspace, scorer: Scorer, ref: str | None = None, worst: int = 10, seconds: float = 10) -> Json:
    subjects.require_held_out(scorer, "analyse")
    subject = subjects.find(workspace, scorer, ref)
    places, (losses,) = residuals.losses(scorer, [subject.oof], seconds)
    slicer, order = Slicer(scorer, places), np.argsort(-losses, kind="stable")
    signed = Residuals.of(scorer, subject.oof) if scorer.form.is_numeric else None
    total, mean = losses.sum(), losses[slicer.sample].mean()

    def described(one: Slice) -> Json:
        share, ratio = len(one.rows) / len(slicer.sample), losses[one.rows].mean() / mean
        found = {"column": one.column, "condition": one.condition, "rows": round(share * len(scorer.truth))}
        return found | {"share_of_rows": share, "share_of_loss": share * ratio, "loss_ratio": ratio}

    found = {
        **subject.as_json(), "metric": scorer.competition.metric, "loss": residuals.loss_name(scorer),
        "rows": len(scorer.truth), "rows_analysed": len(places), "mean_loss": losses.mean(),
        "loss_in_worst": {f"{share:.0%}": losses[order[: max(1, round(share * len(order)))]].sum() / total
                          for share in (0.01, 0.1)},
        "slices": [*map(described, slicer.find((losses - mean)[:, None], _LOSS_DEVIATIONS, _SLICES))],
        "biases": [],
        "worst": _rows(scorer, subject.oof, places[order[:worst]], losses[order[:worst]]),
    }  # fmt: skip
    if signed:
        biased = slicer.find(_within_windows(scorer, signed.grad), _BIAS_DEVIATIONS, _BIASES, both_ways=True)
        found["biases"] = [described(one) | _typical(scorer, signed, one.rows, one.output) for one in biased]
        found |= _confusion(scorer, subject.oof) if scorer.form.has_classes else {}
        is_single = len(signed.outputs) == 1
        found |= _by_prediction(scorer, signed, losses) if is_single else _by_output(scorer, signed, subject.oof)
    if subject.weights is not None:
        stored.write(workspace, scorer.competition, cells.plain({**found, "worst": found["worst"][:10]}))
    return found


def _typical(scorer: Scorer, signed: Residuals, rows: Any, output: int) -> Json:
    """Means on the metric's scale. For an absolute error, the median prediction and that plus the median residual."""
    form, middle = scorer.form, np.median if scorer.metric.absolute else np.mean
    actual, predicted = (form.to_linear(one[rows, output]) for one in (signed.actual, signed.predicted))
    actual, predicted = form.from_linear(middle(predicted) + np.array([middle(actual - predicted), 0]))
    return {"output": signed.outputs[output], "actual": actual, "predicted": predicted}


def _within_windows(scorer: Scorer, grad: ndarray) -> ndarray:
    """A forecast's level is off in every window, and no feature knows by how much."""
    if not scorer.folds.forward:
        return grad
    windows = scorer.folds.assignment[0, scorer.folds.validated]
    return grad - pd.DataFrame(grad).groupby(windows).transform("mean").to_numpy()


def _by_prediction(scorer: Scorer, signed: Residuals, losses: ndarray) -> Json:
    """A calibration table: the rows in ten bins by their prediction."""
    predicted, errors = signed.predicted[:, 0], (signed.actual - signed.predicted)[:, 0]
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, _BINS) / _BINS), predicted)
    table = [
        _typical(scorer, signed, rows, 0) | {"rows": len(rows), "share_of_loss": losses[rows].sum() / losses.sum()}
        for rows in (np.flatnonzero(bins == one) for one in np.unique(bins))
    ]
    if isinstance(scorer.loss, LogLoss):
        return {"by_prediction": table}
    quantiles = {f"{share:.0%}": np.quantile(errors, share) for share in (0.01, 0.1, 0.5, 0.9, 0.99)}
    return {"by_prediction": table, "residuals": {"mean": errors.mean(), **quantiles}}


def _by_output(scorer: Scorer, signed: Residuals, oof: ndarray) -> Json:
    """Each class's or target's share of the loss. A class has the loss of its own rows."""
    form, loss, names = scorer.form, scorer.loss, [*map(str, scorer.form.outputs)]
    each = loss.with_grad(loss.reduce(oof, np.arange(len(scorer.truth))))[0].mean(axis=0)
    shares = np.bincount(scorer.truth, each[:, 0], form.width) if form.has_classes else each.sum(axis=0)
    table = [
        _typical(scorer, signed, slice(None), at) | {"share_of_loss": shares[names.index(name)] / shares.sum()}
        for at, name in enumerate(signed.outputs)
    ]
    return {"by_output": sorted(table, key=lambda one: -one["share_of_loss"])}


def _confusion(scorer: Scorer, oof: ndarray) -> Json:
    """By the fitted decision rule where the metric scores labels, and otherwise by the likeliest class."""
    form, truth, classes = scorer.form, scorer.truth, scorer.competition.classes
    predictions = form.widened(oof[0])
    is_labels = scorer.metric.needs == "labels" and not scorer.competition.is_scored_by_task_file
    answers = form.answers(predictions, scorer.rule(oof)) if is_labels else predictions.argmax(axis=1)
    counts, sizes = Counter(zip(truth.tolist(), answers.tolist(), strict=True)), np.bincount(truth)
    mistakes = [
        {"actual": classes[actual], "predicted": classes[given], "rows": rows, "share_of_class": rows / sizes[actual]}
        for (actual, given), rows in counts.most_common()
        if actual != given
    ]
    each = range(form.width)
    matrix = [[counts[actual, given] for given in each] for actual in each] if form.width <= _MOST_CLASSES else None
    return {"confusion": {"classes": matrix and classes, "matrix": matrix, "commonest": mistakes[:_CONFUSIONS]}}


def _rows(scorer: Scorer, oof: ndarray, places: ndarray, losses: ndarray) -> list[Json]:
    if not len(places):
        return []
    data, rows = scorer.data, scorer.folds.validated[places]
    table, ids = cells.as_given(data, data.train.iloc[rows]), cells.id_columns(data)
    inputs = [name for name in table if name not in (*ids, *data.competition.targets)][:_MOST_INPUTS]
    knobs = {} if scorer.form.is_numeric else scorer.rule(oof).knobs
    return [
        {
            "ids": {name: cells.short(table[name].iloc[at]) for name in ids},
            "fold": scorer.folds.assignment[0, rows[at]], "loss": losses[at],
            **(_numbers(scorer, oof, place) if scorer.form.is_numeric else _rendered(scorer, oof, place, knobs)),
            "inputs": {name: cells.short(table[name].iloc[at]) for name in inputs},
        }
        for at, place in enumerate(places)
    ]  # fmt: skip


def _numbers(scorer: Scorer, oof: ndarray, place: int) -> Json:
    """Of several targets, the one that is furthest off."""
    form, truth = scorer.form, scorer.truth[place]
    predicted = form.mean(list(oof[:, place]))
    if form.has_classes:
        classes = scorer.competition.classes
        return {"actual": classes[truth], "predicted": classes[predicted.argmax()], "p_actual": predicted[truth]}
    row = np.array([place])
    at = int(scorer.loss.on(row).with_grad(scorer.loss.reduce(oof, row))[0][0, 0].argmax())
    return {"actual": truth[at], "predicted": predicted[at]} | ({"output": form.outputs[at]} if form.width > 1 else {})


def _rendered(scorer: Scorer, oof: ndarray, place: int, knobs: Json) -> Json:
    """An opaque prediction as the submission would have it, without the columns that only name the item."""
    items, number = scorer.data.items, scorer.data.numbers(scorer.data.train)[scorer.folds.validated[[place]]]
    pair: list[Any] = [items.perfect(number)[0, 0], oof[0, place, 0]]
    with suppress(CodeFailed):
        pair = [items.render(number, items.perfect(number)), items.render(number, oof[0, [place]], knobs)]
        if all(isinstance(one, pd.DataFrame) for one in pair):
            names = [name for name in pair[0] if not pair[0][name].equals(pair[1].get(name))] or pair[0].columns[-1:]
            pair = [one.reindex(columns=names).to_numpy().squeeze().tolist() for one in pair]
    return {"actual": cells.short(pair[0]), "predicted": cells.short(pair[1])}
