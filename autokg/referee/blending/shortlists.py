"""Which experiments a blend is fitted to, and .autokg/shortlists.json, which carries that from round to round.

Each of the blender's views has a shortlist of its own, drawn up from its rows alone and never from another view's list.
Otherwise the choice among many experiments would flatter the score on the rows that the view leaves out.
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

if TYPE_CHECKING:
    from autokg.referee.blending.blend import Blender, Shares
    from autokg.referee.blending.oof_cache import Shelf
    from autokg.referee.scorer import Scorer

# Up to this many are all on every list.
FEW = 30
_LEADERS, _NEWEST, _MEMBERS = 20, 10, 30
# All are weighed again once there are this many times as many, so the cost for each new experiment stays the same.
_GROWTH = 1.25


@dataclass
class Shortlists:
    # For each view, best first by the metric.
    lists: list[list[str]]
    # Whether all experiments were weighed, and how many there were when that last happened.
    are_of_all: bool
    all_weighed_at: int


def draw(
    workspace: Workspace, scorer: "Scorer", blender: "Blender", shelf: "Shelf", rows: list[Json], afresh: bool
) -> Shortlists:
    """The leaders, the newest, the last blend's members, and what hill climbing finds among the rest."""
    from autokg.referee.blending.climb import climb

    before, views = _read(workspace, scorer.competition), len(blender.views)
    everyone = {row["id"] for row in rows}
    usable = {name for name in _listed(before) & everyone if shelf.has(name)}
    is_carried = len(before["members"]) == views
    blank: list[list[str]] = [[]] * views
    leaders, members = (before["leaders"], before["members"]) if is_carried else (blank, blank)
    is_due = len(rows) <= FEW or len(rows) >= _GROWTH * before["all_weighed_at"]
    afresh = afresh or is_due or not is_carried or not usable or usable != _listed(before)

    newest = {row["id"] for row in sorted(rows, key=lambda row: (row["finished"] or "", row["id"]))[-_NEWEST:]}
    unweighed = everyone if afresh else everyone - set(before["weighed"])
    open_to = [
        (unweighed | newest | {*ahead, *mixed}) & everyone for ahead, mixed in zip(leaders, members, strict=True)
    ]
    looked_at = set().union(*open_to)
    merits = _merits(workspace, scorer, blender, [row for row in rows if row["id"] in looked_at])
    ranked = [
        sorted(filter(shelf.has, own), key=lambda name: (-merits[name][view], name)) for view, own in enumerate(open_to)
    ]
    if not afresh or len(ranked[0]) > FEW:
        found = climb(blender, shelf.oof, ranked, _LEADERS) if len(unweighed) > _NEWEST else [[*unweighed]] * views
        for own, mixed, taken in zip(ranked, members, found, strict=True):
            listed = {*own[:_LEADERS], *newest, *mixed, *taken}
            own[:] = [name for name in own if name in listed]
    return Shortlists(ranked, afresh, len(rows) if afresh else before["all_weighed_at"])


def keep(
    workspace: Workspace, competition: Competition, drawn: Shortlists, shares: "list[Shares]", rows: list[Json]
) -> None:
    state = {
        "hash": competition.hash,
        "leaders": [own[:_LEADERS] for own in drawn.lists],
        "members": [sorted(own, key=lambda name: -own[name])[:_MEMBERS] for own in shares],
        "weighed": [row["id"] for row in rows],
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


def _merits(workspace: Workspace, scorer: "Scorer", blender: "Blender", rows: list[Json]) -> dict[str, list[float]]:
    """Each one's score on each view, with more being better.

    They follow from the recorded scores without each block: exactly for a mean over rows, and otherwise closely.
    """
    import numpy as np

    sizes = np.bincount(scorer.blocks)
    absent = np.array([np.bincount(scorer.blocks[view], minlength=len(sizes)) == 0 for view in blender.views])
    effects = absent * (sizes.sum() - sizes) / (sizes.sum() - absent @ sizes)[:, None]
    merits = {}
    for row in rows:
        changes = np.zeros(len(sizes))
        with suppress(UserError, KeyError, TypeError, ValueError):
            changes += np.nan_to_num(np.array(ledger.record(workspace, row["id"])["left_out"], float) - row["cv"])
        merits[row["id"]] = (scorer.metric.sign * (row["cv"] + effects @ changes)).tolist()
    return merits
