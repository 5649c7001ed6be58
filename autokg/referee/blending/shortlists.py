"""Which experiments a blend is fitted to, and .autokg/shortlists.json, which carries that from round to round.

Each split of the nested CV has its own shortlist, drawn up from its rows alone and never from another split's list.
Otherwise the choice among many experiments would flatter the score on the rows that the split leaves out.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.record import Summary

if TYPE_CHECKING:
    from autokg.referee.blending.blend import Blender, Weights
    from autokg.referee.blending.oof_cache import OofCache
    from autokg.referee.scorer import Scorer

# Up to this many are all on every list.
FEW = 30
_LEADERS, _NEWEST, _MEMBERS = 20, 10, 30
# All are weighed again once there are this many times as many, so the cost for each new experiment stays the same.
_GROWTH = 1.25


@dataclass
class Shortlists:
    # For each split, best first by the metric.
    lists: list[list[str]]
    # Whether all experiments were weighed, and how many there were when that last happened.
    are_of_all: bool
    all_weighed_at: int


def draw(
    workspace: Workspace, scorer: "Scorer", blender: "Blender", stored: "OofCache", rows: list[Summary], afresh: bool
) -> Shortlists:
    """The leaders, the newest, the last blend's members, and what hill climbing finds among the rest."""
    from autokg.referee.blending import admission
    from autokg.referee.blending.climb import climb

    before, splits = _read(workspace, scorer.competition), len(blender.splits)
    everyone = {row.id for row in rows}
    usable = {name for name in _listed(before) & everyone if stored.has(name)}
    is_carried = len(before["members"]) == splits
    blank: list[list[str]] = [[]] * splits
    leaders, members = (before["leaders"], before["members"]) if is_carried else (blank, blank)
    is_due = len(rows) <= FEW or len(rows) >= _GROWTH * before["all_weighed_at"]
    afresh = afresh or is_due or not is_carried or not usable or usable != _listed(before)

    newest = {row.id for row in sorted(rows, key=lambda row: (row.finished or "", row.id))[-_NEWEST:]}
    unweighed = everyone if afresh else everyone - set(before["weighed"])
    open_to = [
        (unweighed | newest | {*ahead, *mixed}) & everyone for ahead, mixed in zip(leaders, members, strict=True)
    ]
    looked_at = set().union(*open_to)
    merits = _merits(workspace, scorer, blender, [row for row in rows if row.id in looked_at])
    ranked = [
        sorted(filter(stored.has, own), key=lambda name: (-merits[name][split], name))
        for split, own in enumerate(open_to)
    ]
    if not afresh or len(ranked[0]) > FEW:
        found = climb(blender, stored.oof, ranked, _LEADERS) if len(unweighed) > _NEWEST else [[*unweighed]] * splits
        for own, mixed, taken in zip(ranked, members, found, strict=True):
            listed = {*own[:_LEADERS], *newest, *mixed, *taken}
            own[:] = [name for name in own if name in listed]
    ranked = admission.shortlisted(scorer, blender, stored, ranked, rows)
    return Shortlists(ranked, afresh, len(rows) if afresh else before["all_weighed_at"])


def keep(
    workspace: Workspace, competition: Competition, drawn: Shortlists, weights: "list[Weights]", rows: list[Summary]
) -> None:
    state = {
        "hash": competition.hash,
        "leaders": [own[:_LEADERS] for own in drawn.lists],
        "members": [sorted(own, key=lambda name: -own[name])[:_MEMBERS] for own in weights],
        "weighed": [row.id for row in rows],
        "all_weighed_at": drawn.all_weighed_at,
    }
    statefile.write(workspace.state / "shortlists.json", state, compact=True)


def listed(workspace: Workspace, competition: Competition) -> set[str]:
    """Those that the next blend starts from."""
    return _listed(_read(workspace, competition))


def weighed(workspace: Workspace, competition: Competition) -> set[str]:
    return set(_read(workspace, competition)["weighed"])


def _listed(state: Json) -> set[str]:
    return {name for own in (*state["leaders"], *state["members"]) for name in own}


def _read(workspace: Workspace, competition: Competition) -> Json:
    """A file that is missing or damaged only costs a climb over all."""
    with suppress(UserError, KeyError, TypeError):
        state = statefile.read(workspace.state / "shortlists.json")
        names = [*_listed(state), *state["weighed"]]
        is_sound = len(state["leaders"]) == len(state["members"]) and all(isinstance(name, str) for name in names)
        if state["hash"] == competition.hash and is_sound and state["all_weighed_at"] >= 0:
            return state
    return {"leaders": [], "members": [], "weighed": [], "all_weighed_at": 0}


def _merits(workspace: Workspace, scorer: "Scorer", blender: "Blender", rows: list[Summary]) -> dict[str, list[float]]:
    """Each one's score on each split, with more being better.

    They follow from the recorded scores without each block: exactly for a mean over rows, and otherwise closely.
    """
    import numpy as np

    sizes = np.bincount(scorer.blocks)
    absent = np.array([np.bincount(scorer.blocks[split], minlength=len(sizes)) == 0 for split in blender.splits])
    effects = absent * (sizes.sum() - sizes) / (sizes.sum() - absent @ sizes)[:, None]
    merits = {}
    for row in rows:
        changes = np.zeros(len(sizes))
        with suppress(UserError, KeyError, TypeError, ValueError):
            changes += np.nan_to_num(np.array(ledger.record(workspace, row.id).left_out, float) - row.score)
        merits[row.id] = (scorer.metric.sign * (row.score + effects @ changes)).tolist()
    return merits
