"""Hosts score submissions. Each is a module named after its kind, with an `open_host` function."""

import os
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Literal, Protocol

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition


class Unreachable(UserError):
    """No usable response came, so the host may or may not have acted. A retry may help."""

    # Whether the host may still be at work on the request.
    is_slow = False
    # The host's Retry-After, in seconds.
    pause = 0.0


class NeedsUser(UserError):
    """The host will do nothing until a person has logged in or accepted its rules."""


class Busy(UserError):
    """The host takes no submission until it has scored an earlier one."""


class Refused(UserError):
    """The host rejected the request, and a retry will not help."""


class NoSlot(Refused):
    """The daily submission limit is reached."""


@dataclass
class Payload:
    # The submission's idempotency key, and the name of its notebook on the host.
    key: str
    name: str
    file: Path
    # In a code competition: the notebook, and a folder of the archives that it loads.
    code: Path | None = None
    models: Path | None = None
    # State that one call of `stage` keeps for the next.
    notes: dict[str, float] = field(default_factory=dict)
    # The host's name for the notebook's machine, and whether the CPU will do once the quota for that is used up.
    accelerator: str | None = None
    is_accelerator_optional: bool = False


@dataclass
class Submission:
    status: Literal["pending", "scored", "error"]
    # The host's id of the submission.
    ref: int | None = None
    public_score: float | None = None
    error: str = ""
    # When the host received it.
    at: str | None = None
    # Whether an error gives its slot back.
    is_refunded: bool = True


@dataclass
class Allowance:
    """Today's submission counts for the whole team."""

    used: int
    left: int


class Host(Protocol):
    """Every method but `submit` is idempotent."""

    # Whether an interrupted call may still take effect on the host.
    is_remote: bool

    def allowance(self) -> Allowance | None:
        """None where the host keeps no count."""

    def stage(self, payload: Payload) -> str | None:
        """Uploads the file or runs the notebook. Returns the token for `submit`, or None while the host is busy."""

    def submit(self, staged: str, key: str, note: str) -> Submission:
        """Makes the submission, which uses one of the day's slots."""

    def find(self, key: str) -> Submission | None:
        """The submission made with this key, from any workspace."""

    def state(self, ref: int) -> Submission:
        """Polls a pending submission."""


def host_of(workspace: Workspace, competition: Competition, until: float | None = None) -> Host | None:
    """`until` is the caller's deadline, which shortens timeouts."""
    if competition.host is None:
        return None
    return import_module(f"{__name__}.{competition.host['kind']}").open_host(workspace, competition, until)


def back_off() -> float:
    """The base back-off in seconds. Every wait on a host is a multiple of it."""
    return int(os.environ.get("AUTOKG_BACK_OFF_MS") or 30_000) / 1000
