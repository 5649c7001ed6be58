"""Which experiments are due for review. .autokg/reviews.json notes how far each of the last few reviews could see."""

from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments.record import Summary

_KEPT = 3


def due(workspace: Workspace, rows: list[Summary], number: int) -> list[Summary]:
    """This round's experiments, and the earlier ones that the last review before it did not see finished."""
    own = [row for row in rows if row.round is not None]
    if earlier := [mark for mark in _marks(workspace) if mark["round"] < number]:
        last, running = earlier[-1]["last"], earlier[-1]["running"]
        return [row for row in own if row.round == number or row.number > last or row.id in running]
    return [row for row in own if (row.round or 0) >= number]


def finished(rows: list[Summary]) -> list[Summary]:
    return [row for row in rows if row.status != "queued" and not row.smoke]


def note(workspace: Workspace, rows: list[Summary], number: int, entry: Json | None) -> None:
    """Records what a reviewer is about to be shown. A round's first call counts, since a later one may only tidy up."""
    marks = [mark for mark in _marks(workspace) if mark["round"] <= number]
    if not marks or marks[-1]["round"] < number:
        own = [row for row in rows if row.round is not None]
        last, running = max((row.number for row in own), default=0), [row.id for row in own if row.status == "queued"]
        marks.append({"round": number, "last": last, "running": running, "entry": entry and entry["id"]})
        statefile.write(workspace.state / "reviews.json", {"reviews": marks[-_KEPT:]})


def has_seen(workspace: Workspace, entry: Json) -> bool:
    return any(mark["entry"] == entry["id"] for mark in _marks(workspace)[-1:])


def _marks(workspace: Workspace) -> list[Json]:
    """Without the file, a review covers only its own round."""
    with suppress(UserError, KeyError, TypeError, ValueError):
        return [
            {"round": int(one["round"]), "last": int(one["last"]), "running": [*one["running"]], "entry": one["entry"]}
            for one in statefile.read(workspace.state / "reviews.json")["reviews"]
        ]
    return []
