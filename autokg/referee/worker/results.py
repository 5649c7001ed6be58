"""Puts an experiment's finished folds together, and scores them."""

from contextlib import suppress

import numpy as np

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import ledger, noise
from autokg.referee.blending.blend import Blender
from autokg.referee.scorer import Scorer
from autokg.runtime.spec import Order


def scored(workspace: Workspace, request: Json, scorer: Scorer, orders: list[Order]) -> Json:
    """Its predictions are stored too, except a smoke run's, which nothing may build on."""
    folds, test_rows, folder = scorer.folds, len(scorer.data.test), orders[0].folder
    for order in orders:
        values = np.load(order.output)
        if order.fold == 0:
            oof = np.zeros((*folds.assignment.shape, values.shape[1]), values.dtype)
            test = np.zeros((test_rows, values.shape[1]))
        oof[folds.repeat_of(order.fold), folds.rows(order.fold)[1]] = values[:-test_rows]
        test = values[-test_rows:] if folds.forward else test + values[-test_rows:].astype(float) / folds.count
    oof = oof[:, folds.validated]
    score = scorer.score(oof)
    reports = [statefile.read(order.report, {}) for order in orders]
    stacked_on = sorted({identity for one in reports for identity in one.get("stacked_on", [])})
    if score["cv"] is None:
        why = f": {score['undefined']}" if score.get("undefined") else ""
        return {"status": "failed", "stage": "format", "error": f"{scorer.metric} is undefined for them{why}"}
    if request.get("smoke"):
        return {"status": "scored", **score, "stacked_on": stacked_on}
    for name, values in (("oof.npy", oof), ("test.npy", test.astype(oof.dtype))):
        with statefile.replacing(folder / name) as draft:
            np.save(draft, values)
    statefile.write(folder / "choices.json", {"folds": [one.get("choices") for one in reports]}, compact=True)
    loss = float(Blender(scorer).row_losses(oof).mean())
    gain = _gain(workspace, request["parent"], scorer, score)
    return {"status": "scored", **score, **gain, "loss": loss, "stacked_on": stacked_on}


def _gain(workspace: Workspace, identity: str | None, scorer: Scorer, score: Json) -> Json:
    """Over its parent, counted so that more is better whichever way the metric runs."""
    with suppress(UserError):
        parent = ledger.record(workspace, identity or "none")
        if parent["status"] == "scored" and parent["hash"] == scorer.competition.hash:
            gain = scorer.metric.sign * (score["cv"] - parent["cv"])
            return {"gain": gain, "gain_se": noise.paired_error(score["left_out"], parent["left_out"])}
    return {}
