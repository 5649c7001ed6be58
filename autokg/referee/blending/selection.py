"""Chooses the entry from the one so far, the best experiment, a new blend and a stack, and writes best.csv."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, decisions, metrics, submission
from autokg.experiments import ledger, noise
from autokg.referee import entry
from autokg.referee.blending import carry_over, shortlists, stack
from autokg.referee.blending.blend import Blender, Shares
from autokg.referee.blending.oof_cache import Shelf
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_AVERAGED = 3

Predictions = tuple[ndarray, ndarray]


@dataclass
class _Candidate:
    record: Json
    # None for the entry so far, whose file is already written.
    predictions: Predictions | None = None


def stored(workspace: Workspace, identity: str) -> Predictions:
    """An experiment's out-of-fold and test predictions."""
    try:
        return np.load(workspace.models / identity / "oof.npy"), np.load(workspace.models / identity / "test.npy")
    except (OSError, ValueError, EOFError):
        remedy = f"To make them again: autokg experiment run models/{identity}/{ledger.SOURCE}"
        raise UserError(f"the predictions of {identity} have been removed or damaged.", remedy) from None


def settle(workspace: Workspace, scorer: Scorer, afresh: bool = False) -> Json:
    """Weighs new experiments against the last blend's shortlists, and all of them now and then, or if `afresh`."""
    competition, blender, shelf = scorer.competition, Blender(scorer), Shelf(workspace, scorer)
    rows = ledger.cleared(workspace, competition)
    drawn = shortlists.draw(workspace, scorer, blender, shelf, rows, afresh)
    if not drawn.lists[0]:
        return (not rows and carry_over.carried(workspace, scorer.data)) or _enter_constant(workspace, scorer, rows)

    shares = blender.weigh(shelf.oof, drawn.lists)
    candidates = _challengers(scorer, blender, shelf, drawn.lists, shares, rows)
    known, cleared = entry.read(workspace, competition), {row["id"] for row in rows}
    is_intact = known and known["weights"] and known["file"] == entry.digest(workspace.best)
    if known and is_intact and all(name in cleared and shelf.has(name) for name in known["weights"]):
        candidates.insert(0, _Candidate(known))
    chosen = candidates[0]
    for challenger in candidates[1:]:
        if _is_better(scorer, challenger.record, chosen.record):
            chosen = challenger

    unverified = [row["id"] for row in rows if row["audit"] == "unverified" and row["id"] in chosen.record["weights"]]
    record = {**chosen.record, "weighed_all": drawn.are_of_all, "unverified": unverified}
    if chosen.predictions:
        rule, test = scorer.rule(chosen.predictions[0]), chosen.predictions[1].astype(float)
        record["rule"] = asdict(rule)
        _replace_file(
            workspace, lambda path: submission.write(scorer.data, decisions.apply(competition, rule, test), path)
        )
    record = entry.write(workspace, competition, record, rows)
    shortlists.keep(workspace, competition, drawn, shares, rows)
    return record


def _enter_constant(workspace: Workspace, scorer: Scorer, rows: list[Json]) -> Json:
    constant = decisions.constant(scorer.competition, scorer.data.truth, len(scorer.truth))
    score = scorer.score(np.stack([constant] * len(scorer.folds.assignment)))
    _replace_file(workspace, lambda path: checks.write_constant(scorer.data, path))
    return entry.write(workspace, scorer.competition, {"id": "constant", "weights": {}, **score}, rows)


def _replace_file(workspace: Workspace, write: Callable[[Path], None]) -> None:
    """The old record goes just before its file does. Wherever this is cut short, no record describes another file."""
    draft = workspace.submissions / ".next.csv"
    for leftover in workspace.submissions.glob(f".*{draft.name}"):
        leftover.unlink(missing_ok=True)
    write(draft)
    (workspace.state / "entry.json").unlink(missing_ok=True)
    draft.replace(workspace.best)


def _challengers(
    scorer: Scorer, blender: Blender, shelf: Shelf, lists: list[list[str]], shares: list[Shares], rows: list[Json]
) -> list[_Candidate]:
    newest, top = max(int(row["id"].partition("-")[0]) for row in rows), lists[0][0]

    def candidate(name: str, made: Json, oof: ndarray) -> _Candidate:
        test = mixing.combine(scorer.competition, made, {member: shelf.test(member) for member in made["weights"]})
        return _Candidate({"id": name, **made, **_judged(scorer, blender, oof)}, (oof, test))

    oof = shelf.oof(top)
    if len(rows) > shortlists.FEW and any(own[0] != top for own in lists):
        # The best of many owes some of its lead to luck, so it is the choice of a leader that is scored.
        oof = blender.held_out(shelf.oof, [{own[0]: 1.0} for own in lists])
    found = [candidate(top, {"weights": {top: 1.0}}, oof)]
    if len(lists[0]) == 1 or len(lists) == 1:
        return found
    if not _has_stand_in(scorer):
        even = [dict.fromkeys(own[:_AVERAGED], 1 / len(own[:_AVERAGED])) for own in lists]
        found.append(candidate(f"blend-{newest:04d}", {"weights": even[0]}, blender.held_out(shelf.oof, even)))
    blended = blender.held_out(shelf.oof, shares)
    if len(shares[0]) > 1:
        found.append(candidate(f"blend-{newest:04d}", {"weights": shares[0]}, blended))
    if stacked := stack.fit(scorer, blender, shelf.oof, lists, shares, blended):
        challenger = candidate(f"stack-{newest:04d}", *stacked)
        if _is_clearly_better(scorer, challenger.record, found[-1].record):
            found.append(challenger)
    return found


def _has_stand_in(scorer: Scorer) -> bool:
    """Whether the smooth loss was chosen to match the metric. It may be a poor guide to a custom one."""
    return any(scorer.metric.family == known.family for known in metrics.METRICS.values())


def _is_guided_by_loss(scorer: Scorer) -> bool:
    return scorer.metric.is_stepped and _has_stand_in(scorer)


def _judged(scorer: Scorer, blender: Blender, oof: ndarray) -> Json:
    losses = blender.row_losses(oof)
    smooth = {"loss": float(losses.mean()), "loss_left_out": scorer.leave_blocks_out(lambda rows: losses[rows].mean())}
    return {**scorer.score(oof), **smooth}


def _is_better(scorer: Scorer, challenger: Json, holder: Json) -> bool:
    """By CV. Accuracy and its kin are noisy: where they cannot tell two apart and the smooth loss can, it decides."""
    if challenger["cv"] is None or holder["cv"] is None:
        return challenger["cv"] is not None
    gain = scorer.metric.sign * (challenger["cv"] - holder["cv"])
    error = noise.paired_error(challenger["left_out"], holder["left_out"])
    if _is_guided_by_loss(scorer) and noise.verdict(gain, error) == "within noise":
        drop = holder["loss"] - challenger["loss"]
        if abs(drop) > (noise.paired_error(challenger["loss_left_out"], holder["loss_left_out"]) or 0):
            return drop > 0
    return gain > 0


def _is_clearly_better(scorer: Scorer, challenger: Json, holder: Json) -> bool:
    """Beyond noise. A stack has more freedom than a blend, and so has more to prove."""
    if challenger["cv"] is None or holder["cv"] is None:
        return False
    gain = scorer.metric.sign * (challenger["cv"] - holder["cv"])
    if noise.verdict(gain, noise.paired_error(challenger["left_out"], holder["left_out"])) == "better":
        return True
    error = noise.paired_error(challenger["loss_left_out"], holder["loss_left_out"])
    return (
        _is_guided_by_loss(scorer)
        and gain > 0
        and noise.verdict(holder["loss"] - challenger["loss"], error) == "better"
    )
