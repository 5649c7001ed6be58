"""Blends an entry again without its members that have no code: imports, and whatever builds on them."""

from dataclasses import asdict

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import controls, ledger
from autokg.referee.blending import candidates, greedy
from autokg.referee.blending.blend import Blender
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing


def entry(workspace: Workspace, scorer: Scorer, whole: Json) -> Json:
    """The other members and the best experiment that has code, with weights, a rule and a CV of their own."""
    if not (dropped := [name for name in whole["weights"] if not _has_code(workspace, name)]):
        return whole
    stored, usable = (
        OofCache(workspace, scorer),
        controls.allowed(workspace, ledger.audited(workspace, scorer.competition)),
    )
    best = next((row for row in usable if _has_code(workspace, row.id) and stored.has(row.id)), None)
    if best is None:
        raise UserError(
            "no scored experiment has code.", "Score one with `autokg run`, or `autokg experiment run FILE`."
        )
    rows = [row for row in usable if row is best or (row.id in whole["weights"] and row.id not in dropped)]
    weights, oof = {best.id: 1.0}, stored.oof(best.id)
    score: Json = {}
    if len(rows) > 1 and scorer.form.is_numeric and len((blender := Blender(scorer)).splits) > 1:
        fitted = blender.fit(stored.oof, [[row.id for row in rows]] * len(blender.splits))
        weights, oof = fitted[0], blender.held_out(stored.oof, fitted)
    elif isinstance(scorer, ItemScorer) and (blend := greedy.blend(scorer, stored.oof, rows)):
        weights, oof, score = blend[0], blend[1], {**blend[2]}
    made = {"id": f"{whole['id']}-code-only", "weights": weights, "dropped": dropped, **(score or scorer.score(oof))}
    test = mixing.combine(scorer.form, made, {name: stored.test(name) for name in weights})
    step = controls.Controls.load(workspace).step if whole.get("postprocess") else None
    chosen = candidates.postprocessed(scorer, step, candidates.Candidate(made, (oof, test)))
    assert chosen.predictions
    return {**chosen.record, "rule": asdict(scorer.rule(chosen.predictions[0]))}


def _has_code(workspace: Workspace, identity: str) -> bool:
    waiting, seen = [identity], {identity}
    while waiting:
        if (record := ledger.record(workspace, waiting.pop())).imported:
            return False
        waiting += set(record.stacked_on or ()) - seen
        seen.update(waiting)
    return True
