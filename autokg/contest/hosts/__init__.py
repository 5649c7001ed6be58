"""Who scores a submission. Each host is the module of its kind's name, with an `open_host` function."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

from autokg.contest.competition import Competition


@dataclass
class Verdict:
    public_score: float
    rank: int | None = None


class Host(Protocol):
    def submit(self, path: Path) -> Verdict:
        """Raises UserError with the host's reason if it refuses the file."""
        ...


def host_of(competition: Competition) -> Host | None:
    if competition.host is None:
        return None
    return import_module(f"{__name__}.{competition.host['kind']}").open_host(competition)
