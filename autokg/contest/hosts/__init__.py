"""Who scores a submission. Each host is the module of its kind's name, with an `open_host` function."""

import os
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Literal, Protocol

from autokg.base.errors import UserError
from autokg.contest.competition import Competition


class Unreachable(UserError):
    """No usable answer came, so nobody knows whether the host acted. Trying later may help."""

    # Whether the host may still be at work on the request.
    is_slow = False
    # The pause that the host asked for, in seconds.
    pause = 0.0


class NeedsUser(UserError):
    """The host will do nothing until a person has logged in or accepted its rules."""


class Refused(UserError):
    """The host said no, and would say so again."""


class NoSlot(Refused):
    """The host said no, until tomorrow."""


@dataclass
class Parcel:
    # What tells this submission from all others, and a name for whatever has to be made for it on the host.
    key: str
    name: str
    file: Path
    # Where the host runs code and takes no file: the notebook, and a folder of the models that it loads.
    code: Path | None = None
    models: Path | None = None
    # What the host notes down in one call of `stage`, for the next.
    notes: dict[str, float] = field(default_factory=dict)


@dataclass
class Verdict:
    status: Literal["pending", "scored", "error"]
    # The host's id of the submission.
    ref: int | None = None
    public_score: float | None = None
    error: str = ""
    # When the host received it.
    at: str | None = None


@dataclass
class Allowance:
    """Today's counts, for the whole team."""

    used: int
    left: int


class Host(Protocol):
    """Every call but `submit` may be repeated without harm."""

    # Whether a call that was cut off here may still take effect there.
    is_remote: bool

    def allowance(self) -> Allowance | None:
        """None where the host keeps no count."""

    def stage(self, parcel: Parcel) -> str | None:
        """Do all that comes before submitting. Returns what `submit` needs, or None while the host is at work."""

    def submit(self, staged: str, key: str, note: str) -> Verdict:
        """Use a slot."""

    def find(self, key: str) -> Verdict | None:
        """The submission that was made with this key, by whomever."""

    def verdict(self, ref: int) -> Verdict:
        """What has become of a pending submission."""


def host_of(competition: Competition, until: float | None = None) -> Host | None:
    """`until` is when the caller's time is up, which shortens the wait for an answer."""
    if competition.host is None:
        return None
    return import_module(f"{__name__}.{competition.host['kind']}").open_host(competition, until)


def back_off() -> float:
    """The first pause after a failure, in seconds. Every other pause in dealing with a host is a multiple of it."""
    return int(os.environ.get("AUTOKG_BACK_OFF_MS") or 30_000) / 1000
