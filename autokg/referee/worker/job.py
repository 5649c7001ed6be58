"""A job is what the scheduler places: an experiment with its folds, or an audit's replay."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from autokg.referee.executors import Executor, Run
from autokg.runtime.spec import Resources


@dataclass
class RunningFold:
    resources: Resources
    run: Run
    # On the job's clock.
    began: float = 0
    memory: int = 0
    is_preempted: bool = False


class Job(ABC):
    def __init__(self, identity: str, task_hash: str) -> None:
        self.identity, self.task_hash = identity, task_hash
        # Its class (filler -1, experiment 0, smoke run 1, replay 2), and then the priority that was asked for.
        self.urgency = 0, 0
        self.waiting: list[int] = []
        self.running: dict[int, RunningFold] = {}
        # The threads that a fold needs, and the most that it can use.
        self.least_threads = self.useful_threads = 1
        # The most memory that one of its folds has needed, and how many of them may run at once.
        self.peak_memory = 0
        self.concurrency = 1
        # Whether it is a filler that had to stop for other jobs, and waits for their end.
        self.has_yielded = False

    @property
    def is_filler(self) -> bool:
        return self.urgency[0] < 0

    @property
    @abstractmethod
    def wants_gpu(self) -> bool: ...

    @abstractmethod
    def start_fold(self, executor: Executor, resources: Resources, concurrency: int, ahead: int) -> None:
        """`concurrency` of its folds will run at once, and `ahead` folds of other jobs before its last."""

    @property
    def has_ended(self) -> bool:
        return not self.folds_left

    @property
    def folds_left(self) -> int:
        return len(self.waiting) + len(self.running)

    @property
    def memory(self) -> int:
        return sum(fold.memory for fold in self.running.values())

    @property
    def seconds(self) -> float:
        return 0

    @property
    def idle_threads(self) -> int:
        """The threads of folds that only wait for another to compute something that they share."""
        return 0

    @property
    def is_about_to_free_cores(self) -> bool:
        return False

    def measure(self) -> None:
        for fold in self.running.values():
            fold.memory = fold.run.memory()
            self.peak_memory = max(self.peak_memory, fold.memory)

    def evict(self) -> None:
        """Requeue the youngest fold, to free its memory."""
        youngest = list(self.running)[-1]
        self.running.pop(youngest).run.end()
        self.waiting.insert(0, youngest)
        self.concurrency = max(1, len(self.running))

    def stop(self) -> None:
        for fold in list(self.running):
            self.running.pop(fold).run.end()
            self.waiting.append(fold)
