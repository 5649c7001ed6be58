"""Chooses the entry from the one so far, the best experiment, a new blend and a stack, and writes best.csv."""

from dataclasses import asdict, dataclass

from numpy import ndarray

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks
from autokg.experiments import ledger, noise
from autokg.experiments.record import Score, Summary
from autokg.referee import entry
from autokg.referee.blending import carry_over, greedy, shortlists, stack
from autokg.referee.blending.blend import Blender, Weights
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.item_scorer import ItemScorer
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_AVERAGED = 3

Predictions = tuple[ndarray, ndarray]


@dataclass
class _Candidate:
    record: Json
    # None for the entry so far, whose file is already written.
    predictions: Predictions | None = None


def choose(workspace: Workspace, scorer: Scorer, afresh: bool = False) -> Json:
    """Weighs new experiments against the last blend's shortlists, and all of them now and then, or if `afresh`."""
    competition, stored = scorer.competition, OofCache(workspace, scorer)
    if not scorer.form.is_numeric:
        return _choose_opaque(workspace, scorer, stored)
    rows, blender = ledger.audited(workspace, competition), Blender(scorer)
    drawn = shortlists.draw(workspace, scorer, blender, stored, rows, afresh)
    if not drawn.lists[0]:
        return (not rows and carry_over.carried(workspace, scorer.data)) or _enter_constant(workspace, scorer, rows)
    weights = blender.fit(stored.oof, drawn.lists)
    candidates = _challengers(scorer, blender, stored, drawn.lists, weights, rows)
    record = _enter_best(
        workspace, scorer, [*_incumbent(workspace, scorer, stored, rows), *candidates], rows, drawn.are_of_all
    )
    shortlists.keep(workspace, competition, drawn, weights, rows)
    return record


def _choose_opaque(workspace: Workspace, scorer: Scorer, stored: OofCache) -> Json:
    """The blank entry competes too, since a weak model may lose to it. Without scores, the first contender wins."""
    competition = scorer.competition
    contenders = ledger.contenders(workspace, ledger.rows(workspace), competition)
    rows = [row for row in contenders if row.audit or row.cv is None]
    if not (top := next((row.id for row in rows if stored.has(row.id)), None)):
        return (not rows and carry_over.carried(workspace, scorer.data)) or _enter_constant(workspace, scorer, rows)

    def candidate(name: str, weights: Weights, oof: ndarray, score: Score) -> _Candidate:
        test = mixing.combine(scorer.form, {"weights": weights}, {member: stored.test(member) for member in weights})
        return _Candidate({"id": name, "weights": weights, **score}, (oof, test))

    candidates = [candidate(top, {top: 1.0}, stored.oof(top), scorer.score(stored.oof(top)))]
    if isinstance(scorer, ItemScorer) and (
        blend := greedy.blend(scorer, stored.oof, [row for row in rows if stored.has(row.id)])
    ):
        candidates.append(candidate(f"blend-{max(row.number for row in rows):04d}", *blend))
    if competition.traits.is_scored:
        candidates[:0] = _incumbent(workspace, scorer, stored, rows) or [_constant(scorer)]
    return _enter_best(workspace, scorer, candidates, rows, weighed_all=True)


def _incumbent(workspace: Workspace, scorer: Scorer, stored: OofCache, rows: list[Summary]) -> list[_Candidate]:
    """The entry so far, if its file and its members are still sound."""
    known, audited = entry.read(workspace, scorer.competition), {row.id for row in rows}
    is_intact = known and known["weights"] and known["file"] == entry.digest(workspace.best)
    if known and is_intact and all(name in audited and stored.has(name) for name in known["weights"]):
        return [_Candidate(known)]
    return []


def _enter_best(
    workspace: Workspace, scorer: Scorer, candidates: list[_Candidate], rows: list[Summary], weighed_all: bool
) -> Json:
    chosen = candidates[0]
    for challenger in candidates[1:]:
        if _is_better(scorer, challenger.record, chosen.record):
            chosen = challenger
    unverified = [row.id for row in rows if row.audit == "unverified" and row.id in chosen.record["weights"]]
    record = {**chosen.record, "weighed_all": weighed_all, "unverified": unverified}
    if chosen.predictions:
        answers, rule = scorer.test_answers(*chosen.predictions)
        record["rule"] = asdict(rule)
        entry.write_file(workspace, scorer.data, answers, rule.knobs, forget=True)
    return entry.write(workspace, scorer.competition, record, rows)


def _constant(scorer: Scorer) -> _Candidate:
    oof = scorer.baseline()
    return _Candidate(
        {"id": "constant", "weights": {}, **scorer.score(oof)}, (oof, scorer.data.baseline(scorer.data.test))
    )


def _enter_constant(workspace: Workspace, scorer: Scorer, rows: list[Summary]) -> Json:
    record = _constant(scorer).record
    entry.write_file(workspace, scorer.data, checks.constant_answers(scorer.data), forget=True)
    return entry.write(workspace, scorer.competition, record, rows)


def _challengers(
    scorer: Scorer,
    blender: Blender,
    stored: OofCache,
    lists: list[list[str]],
    weights: list[Weights],
    rows: list[Summary],
) -> list[_Candidate]:
    newest, top = max(row.number for row in rows), lists[0][0]

    def candidate(name: str, made: Json, oof: ndarray) -> _Candidate:
        test = mixing.combine(scorer.form, made, {member: stored.test(member) for member in made["weights"]})
        return _Candidate({"id": name, **made, **_scored(scorer, oof)}, (oof, test))

    oof = stored.oof(top)
    if len(rows) > shortlists.FEW and any(own[0] != top for own in lists):
        # The best of many owes some of its lead to luck, so it is the choice of a leader that is scored.
        oof = blender.held_out(stored.oof, [{own[0]: 1.0} for own in lists])
    found = [candidate(top, {"weights": {top: 1.0}}, oof)]
    if len(lists[0]) == 1 or len(lists) == 1:
        return found
    if not scorer.metric.has_known_traits:
        even = [dict.fromkeys(own[:_AVERAGED], 1 / len(own[:_AVERAGED])) for own in lists]
        found.append(candidate(f"blend-{newest:04d}", {"weights": even[0]}, blender.held_out(stored.oof, even)))
    blended = blender.held_out(stored.oof, weights)
    if len(weights[0]) > 1:
        found.append(candidate(f"blend-{newest:04d}", {"weights": weights[0]}, blended))
    if stacked := stack.fit(scorer, blender, stored.oof, lists, weights, blended):
        challenger = candidate(f"stack-{newest:04d}", *stacked)
        if _is_clearly_better(scorer, challenger.record, found[-1].record):
            found.append(challenger)
    return found


def _is_guided_by_loss(scorer: Scorer) -> bool:
    return scorer.metric.is_stepped and scorer.metric.has_known_traits


def _scored(scorer: Scorer, oof: ndarray) -> Json:
    losses = scorer.loss.row_losses(oof)
    smooth = {"loss": float(losses.mean()), "loss_left_out": scorer.leave_blocks_out(lambda rows: losses[rows].mean())}
    return {**scorer.score(oof), **smooth}


def _is_better(scorer: Scorer, challenger: Json, incumbent: Json) -> bool:
    """By CV. Stepped metrics are noisy, so the surrogate loss decides where it alone can tell two apart."""
    if challenger["cv"] is None or incumbent["cv"] is None:
        return challenger["cv"] is not None
    gain = scorer.metric.sign * (challenger["cv"] - incumbent["cv"])
    error = noise.paired_error(challenger["left_out"], incumbent["left_out"])
    if _is_guided_by_loss(scorer) and noise.verdict(gain, error) == "within noise":
        drop = incumbent["loss"] - challenger["loss"]
        if abs(drop) > (noise.paired_error(challenger["loss_left_out"], incumbent["loss_left_out"]) or 0):
            return drop > 0
    return gain > 0


def _is_clearly_better(scorer: Scorer, challenger: Json, incumbent: Json) -> bool:
    """Beyond noise. A stack has more freedom than a blend, and so has more to prove."""
    if challenger["cv"] is None or incumbent["cv"] is None:
        return False
    gain = scorer.metric.sign * (challenger["cv"] - incumbent["cv"])
    if noise.verdict(gain, noise.paired_error(challenger["left_out"], incumbent["left_out"])) == "better":
        return True
    drop = incumbent["loss"] - challenger["loss"]
    error = noise.paired_error(challenger["loss_left_out"], incumbent["loss_left_out"])
    return _is_guided_by_loss(scorer) and gain > 0 and noise.verdict(drop, error) == "better"
