"""Executors run folds: in forks of the worker (`local`), or on a Ray cluster (`cluster`)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from autokg.runtime.spec import FoldSpec

if TYPE_CHECKING:
    from autokg.referee.scorer import Scorer

# In place of an exit code: the fold's node went away, or the cluster as a whole failed.
LOST, RETURNED = 1000, 1001


@dataclass
class Capacity:
    """All that an executor has, in use or not."""

    cores: int
    # The most that one fold can be given.
    threads: int
    gpus: int
    # The bytes that all folds have between them, where they share one machine.
    memory: int | None = None


class Run(Protocol):
    """One fold under way. By the time that it has an exit code, its files are in the experiment's folder."""

    @property
    def exit_code(self) -> int | None: ...

    @property
    def has_begun(self) -> bool: ...

    def memory(self) -> int: ...

    def core_seconds(self) -> float: ...

    def deprioritise(self) -> None:
        """Lower its CPU priority, for a more urgent fold."""

    def end(self) -> None: ...


class Executor(Protocol):
    # Whether an urgent fold can start on cores that are taken.
    can_preempt: bool

    def capacity(self) -> Capacity | None:
        """None while it can take no work."""

    def free_memory(self) -> float: ...

    def start(self, spec: FoldSpec, scorer: "Scorer") -> Run: ...

    def sentinels(self) -> list[int]:
        """Descriptors that become readable when a fold's state changes."""

    def close(self) -> None: ...
