"""The replays that audits have asked the worker for. Each is a file in the queue, which ends up holding the outcome."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments.record import Verdict, number_of


@dataclass
class State:
    is_running: bool = False
    # Exactly one of these is set when it ends.
    verdict: Verdict | None = None
    rejected: str | None = None
    postponed: str | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self.verdict or self.rejected or self.postponed)


def path(workspace: Workspace, identity: str) -> Path:
    return workspace.queue / f"{identity}.replay"


def ids(workspace: Workspace) -> list[str]:
    return sorted((one.stem for one in workspace.queue.glob("[0-9]*-*.replay")), key=number_of)


def read(workspace: Workspace, identity: str) -> State | None:
    with suppress(UserError, TypeError):
        return State(**statefile.read(path(workspace, identity)))
    return None


def write(workspace: Workspace, identity: str, state: State) -> None:
    statefile.write(path(workspace, identity), asdict(state))


def request(workspace: Workspace, identity: str) -> State:
    """The replay's state. It is queued first, if it is not yet."""
    if (state := read(workspace, identity)) is None:
        write(workspace, identity, state := State())
    return state


def withdraw(workspace: Workspace, identity: str) -> None:
    path(workspace, identity).unlink(missing_ok=True)
