"""Blends an entry again without some of its members: those that have no code, or take too long."""

from collections.abc import Callable, Iterator
from dataclasses import asdict

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import controls, ledger
from autokg.experiments.record import Summary
from autokg.referee.blending import candidates, greedy
from autokg.referee.blending.blend import Blender
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing


def code_only(workspace: Workspace, scorer: Scorer, whole: Json) -> Json:
    """Without imports, and whatever builds on them, but with the best experiment that has code."""
    if not (dropped := [name for name in whole["weights"] if not _has_code(workspace, name)]):
        return whole
    if not (best := next(usable(workspace, scorer), None)):
        raise UserError(
            "no scored experiment has code.", "Score one with `autokg run`, or `autokg experiment run FILE`."
        )
    made = blend(workspace, scorer, whole, lambda name: name == best.id or name in whole["weights"])
    return {**made, "id": f"{whole['id']}-code-only", "dropped": dropped}


def usable(workspace: Workspace, scorer: Scorer) -> Iterator[Summary]:
    """The experiments that an exported blend may have, best first."""
    stored, rows = OofCache(workspace, scorer), ledger.audited(workspace, scorer.competition)
    return (row for row in controls.allowed(workspace, rows) if _has_code(workspace, row.id) and stored.has(row.id))


def blend(workspace: Workspace, scorer: Scorer, whole: Json, is_kept: Callable[[str], bool]) -> Json:
    """Weights, a rule and a nested CV of their own, for those of the usable experiments that are kept."""
    stored, rows = OofCache(workspace, scorer), [row for row in usable(workspace, scorer) if is_kept(row.id)]
    weights, oof = {rows[0].id: 1.0}, stored.oof(rows[0].id)
    score: Json = {}
    if len(rows) > 1 and scorer.form.is_numeric and len((blender := Blender(scorer)).splits) > 1:
        fitted = blender.fit(stored.oof, [[row.id for row in rows]] * len(blender.splits))
        weights, oof = fitted[0], blender.held_out(stored.oof, fitted)
    elif isinstance(scorer, ItemScorer) and (found := greedy.blend(scorer, stored.oof, rows)):
        weights, oof, score = found[0], found[1], {**found[2]}
    made = {"weights": weights, **(score or scorer.score(oof))}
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
