"""The user's decisions about the entry. The referee tries each, and one that it cannot follow changes nothing."""

import math
from pathlib import Path

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.controls import EXCLUDE, PIN, POSTPROCESS, Controls
from autokg.referee import entry, kept_entries
from autokg.runtime import mixing

Changes = dict[str, Json | None]


def decide(workspace: Workspace, changes: Changes) -> None:
    best = entry.decide(workspace, changes)
    # What the reviewer asked for before this decision must not go out after it.
    with leaderboard.changing(workspace) as rows:
        if waiting := [row for row in rows if row["status"] == "waiting" and row.get("by") != "hand"]:
            for row in (row for row in waiting if row["sha256"] != best.get("file")):
                row |= {"status": "refused", "detail": "the user changed the entry before it was sent"}
            leaderboard.save(workspace, rows)


def excluding(workspace: Workspace, refs: list[str], reason: str) -> Changes:
    changes: Changes = {EXCLUDE + ledger.find(workspace, ref): {"reason": reason} for ref in refs}
    controls = Controls.load(workspace).having(changes)
    if clash := controls.barred(workspace, ledger.rows(workspace)) & controls.pinned:
        raise UserError(f"the pinned entry needs {listing(sorted(clash))}.", "First: autokg entry unpin")
    return changes


def including(workspace: Workspace, refs: list[str]) -> Changes:
    excluded = Controls.load(workspace).excluded
    identities = [ref if ref in excluded else ledger.find(workspace, ref) for ref in refs]
    if others := [identity for identity in identities if identity not in excluded]:
        remedy = f"These are: {listing(excluded, 12)}." if excluded else "None is."
        raise UserError(f"{listing(others)} is not among the excluded experiments.", remedy)
    return dict.fromkeys(EXCLUDE + identity for identity in identities)


def pinning(workspace: Workspace, words: list[str]) -> Changes:
    """`words` is empty for the present entry, or names an earlier entry, or experiments as ID or ID=WEIGHT."""
    competition = Competition.load(workspace)
    if not words:
        # As the user last saw it: a blend now might take in newer experiments.
        return _of_entry(entry.read(workspace, competition) or entry.settle(workspace))
    if len(words) == 1 and not (workspace.models / words[0]).is_dir():
        for record in kept_entries.listed(workspace):
            if words[0] == record["id"] or Path(words[0]).name == record["kept"]["name"]:
                if record["hash"] != competition.hash:
                    raise UserError(
                        f"{words[0]} was scored on other data, folds or metric.", "Pin its weights instead."
                    )
                return _of_entry(record)
    weights: dict[str, float] = {}
    for word in words:
        ref, equals, number = word.partition("=")
        if (identity := ledger.find(workspace, ref)) in weights:
            raise UserError(f"{identity} is named twice.", "Give each experiment one weight.")
        if bool(equals) != ("=" in words[0]):
            raise UserError("only some of the experiments have a weight.", "Give each one, or none for equal weights.")
        weights[identity] = _weight(word, number) if equals else 1.0
    if not (total := sum(weights.values())):
        raise UserError("the weights are all 0.", "For example: autokg entry pin 3=0.7 5=0.3")
    return {PIN: {"weights": {name: weight / total for name, weight in weights.items() if weight}}}


def postprocessing(name: str, source: str) -> Changes:
    return {POSTPROCESS: {"name": name, "source": source}}


def _of_entry(record: Json) -> Changes:
    if not record["weights"]:
        raise UserError(f"the entry {record['id']} holds no scored experiment.", "Score one, and run `autokg blend`.")
    cv = record["postprocess"]["cv_without"] if record.get("postprocess") else record["cv"]
    known = {name: record.get(name) for name in ("id", "hash", "file", *mixing.RECIPE)}
    return {PIN: {**known, "cv": None if record.get("by_hand") else cv}}


def _weight(word: str, text: str) -> float:
    try:
        weight = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < 1e100:
        raise UserError(f"the weight in {word} is no number from 0 up.", "For example: autokg entry pin 3=0.7 5=0.3")
    return weight
