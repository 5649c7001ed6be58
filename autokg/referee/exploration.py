"""The figures of the data that the report draws, kept in .autokg/exploration.json."""

from contextlib import suppress
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import queue

if TYPE_CHECKING:
    from autokg.contest.dataset import Dataset

_COLUMNS_IN_A_RUN = 80
_COLUMNS_ON_REQUEST = 1000


def read(workspace: Workspace, competition: Competition) -> Json | None:
    """The stored figures, if they are of the current data and task."""
    with suppress(UserError):
        found = statefile.read(workspace.state / "exploration.json")
        if found.get("of") == _subject(competition):
            return found
    return None


def sketch(workspace: Workspace, data: "Dataset") -> None:
    """Computes the figures that are cheap enough for a run, unless they are stored."""
    from autokg.contest.exploring import figures

    if read(workspace, data.competition) is None:
        _write(workspace, data.competition, figures.gather(data, _COLUMNS_IN_A_RUN))


def study(workspace: Workspace, data: "Dataset") -> None:
    """Computes all the figures, feature importance included."""
    from autokg.contest.exploring import figures, importance

    found = figures.gather(data, _COLUMNS_ON_REQUEST)
    _write(workspace, data.competition, found | importance.gather(data, found["columns"]))


def is_complete(workspace: Workspace, competition: Competition) -> bool:
    return "importance" in (read(workspace, competition) or {})


def complete(workspace: Workspace, competition: Competition) -> None:
    """Runs `study`, in the worker if there is one: a second copy of the data might not fit in memory."""
    if queue.worker_pids(workspace):
        queue.ask(workspace, "study")
    else:
        from autokg.contest.dataset import Dataset

        study(workspace, Dataset.load(workspace, competition))


def _write(workspace: Workspace, competition: Competition, found: Json) -> None:
    statefile.write(workspace.state / "exploration.json", {"of": _subject(competition), **found}, compact=True)


def _subject(competition: Competition) -> Json:
    return {"hash": competition.hash, "columns": competition.columns}
