"""Where folds run: in forks of the worker (`local`), or on a Ray cluster (`cluster`)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from autokg.runtime.spec import Order

if TYPE_CHECKING:
    from autokg.referee.scorer import Scorer

# In place of an exit code, for a fold whose node went away, and for one that the cluster as a whole let down.
LOST, RETURNED = 1000, 1001


@dataclass
class Room:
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

    def give_way(self) -> None:
        """Leave its cores to whatever else wants them."""

    def end(self) -> None: ...


class Executor(Protocol):
    # Whether an urgent fold can start on cores that are taken.
    can_give_way: bool

    def room(self) -> Room | None:
        """None while it can take no work."""

    def free_memory(self) -> float: ...

    def start(self, order: Order, scorer: "Scorer", memory: int) -> Run:
        """`memory` is the most that a fold of this experiment has needed so far."""

    def sentinels(self) -> list[int]:
        """Descriptors that can be read when there is news."""

    def close(self) -> None: ...
