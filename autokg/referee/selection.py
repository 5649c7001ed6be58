"""Chooses the entry from the one so far, the best experiment, a new blend and a stack, and writes best.csv."""

from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, decisions, mixing, submission
from autokg.referee import entry, ledger, noise, stack
from autokg.referee.blend import Blender
from autokg.referee.scorer import Scorer

_MOST_MEMBERS = 40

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


def settle(workspace: Workspace, scorer: Scorer) -> Json:
    competition = scorer.competition
    rows = ledger.cleared(workspace, competition)
    known = entry.read(workspace, competition)
    members = _members(workspace, rows, known["weights"] if known else {})
    if not members:
        checks.write_constant(scorer.data, workspace.best)
        constant = decisions.constant(competition, scorer.data.truth, len(scorer.truth))
        score = scorer.score(np.stack([constant] * len(scorer.folds.assignment)))
        return entry.write(workspace, competition, {"id": "constant", "weights": {}, **score}, rows)

    blender = Blender(scorer)
    candidates = []
    intact = known and known["weights"] and known["file"] == entry.digest(workspace.best)
    if known and intact and known["weights"].keys() <= members.keys():
        candidates.append(_Candidate(known))
    top = next(iter(members))
    candidates.append(_judged(scorer, blender, top, {top: 1.0}, members[top]))
    if len(members) > 1 and scorer.blocks.any():
        weights, oof = blender.fit([oof for oof, _ in members.values()])
        shares = {name: float(weight) for name, weight in zip(members, weights, strict=True) if weight}
        newest = max(int(row["id"].partition("-")[0]) for row in rows)
        tests = {name: test for name, (_, test) in members.items()}
        if len(shares) > 1:
            test = mixing.combine(competition, {"weights": shares}, tests)
            candidates.append(_judged(scorer, blender, f"blend-{newest:04d}", shares, (oof, test)))
        if stacked := stack.fit(scorer, blender, {name: oof for name, (oof, _) in members.items()}, shares, oof):
            made, oof = stacked
            test = mixing.combine(competition, made, tests)
            candidate = _judged(scorer, blender, f"stack-{newest:04d}", made["weights"], (oof, test))
            candidate.record["stack"] = made["stack"]
            if _is_clearly_better(scorer, candidate.record, candidates[-1].record):
                candidates.append(candidate)

    chosen = candidates[0]
    for challenger in candidates[1:]:
        if _is_better(scorer, challenger.record, chosen.record):
            chosen = challenger
    if chosen.predictions:
        # Were this cut short, the old record must not describe the new file.
        (workspace.state / "entry.json").unlink(missing_ok=True)
        rule, test = scorer.rule(chosen.predictions[0]), chosen.predictions[1].astype(float)
        chosen.record["rule"] = asdict(rule)
        submission.write(scorer.data, decisions.apply(competition, rule, test), workspace.best)
    return entry.write(workspace, competition, chosen.record, rows)


def _members(workspace: Workspace, rows: list[Json], blended: Json) -> dict[str, Predictions]:
    """The best, the newest and those in the blend, best first. A weak model of a new kind can still help."""
    newest = sorted(rows, key=lambda row: row["finished"])[-_MOST_MEMBERS // 4 :]
    members = {}
    for place, row in enumerate(rows):
        if place < _MOST_MEMBERS // 2 or row in newest or row["id"] in blended:
            with suppress(UserError):
                members[row["id"]] = stored(workspace, row["id"])
    return members


def _judged(scorer: Scorer, blender: Blender, name: str, weights: Json, predictions: Predictions) -> _Candidate:
    losses = blender.row_losses(predictions[0])
    smooth = {"loss": float(losses.mean()), "loss_left_out": scorer.jackknife(lambda rows: losses[rows].mean())}
    return _Candidate({"id": name, "weights": weights, **scorer.score(predictions[0]), **smooth}, predictions)


def _is_better(scorer: Scorer, challenger: Json, holder: Json) -> bool:
    """By CV. Accuracy and its kin are noisy: where they cannot tell two apart and the smooth loss can, it decides."""
    if challenger["cv"] is None:
        return False
    gain = scorer.metric.sign * (challenger["cv"] - holder["cv"])
    error = noise.paired_error(challenger["left_out"], holder["left_out"])
    if scorer.metric.is_stepped and noise.verdict(gain, error) == "within noise":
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
        scorer.metric.is_stepped and gain > 0 and noise.verdict(holder["loss"] - challenger["loss"], error) == "better"
    )
