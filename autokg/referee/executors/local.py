"""Runs folds and replays on this machine, each in a fork of the worker."""

import os
import sys
from collections.abc import Callable
from functools import partial

from autokg.base import machine
from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.executors import Capacity, fold_process, fold_sandbox
from autokg.referee.gpus import are_wanted
from autokg.referee.scorer import Scorer
from autokg.runtime import spawning
from autokg.runtime.fold import thread_pools
from autokg.runtime.forks import Enter, Fork
from autokg.runtime.spec import FoldSpec, Resources
from autokg.sandbox import policy


class Local:
    can_preempt = True

    def __init__(self) -> None:
        # `experiment.cores` and `experiment.start_method`.
        self.cores: int | None = None
        self.start_method = "auto"
        self._machine_cores, self._memory = machine.cores(), machine.memory()
        # Each with the GPU that it has to itself.
        self._forks: dict[Fork, str] = {}
        thread_pools()

    def capacity(self) -> Capacity:
        cores = self.cores or self._machine_cores
        return Capacity(cores, cores, len(machine.gpus()), self._memory)

    def free_memory(self) -> float:
        return machine.available_memory()

    def start(self, spec: FoldSpec, scorer: Scorer) -> Fork:
        work = partial(fold_process.run, spec, scorer.data, scorer.folds)
        sandbox = policy.of(Workspace(spec.root))
        enter = partial(fold_sandbox.enter, sandbox, spec) if sandbox else None
        return self.fork(spec.resources, partial(spawning.call, work) if self._spawns(spec) else work, enter)

    def _spawns(self, spec: FoldSpec) -> bool:
        """Apple's GPU cannot be used after a fork, and neither can CUDA once any library has touched it."""
        if self.start_method == "auto" and (spec.resources.gpu or sys.platform == "darwin"):
            return are_wanted(ExperimentFolder(spec.folder).sources(), cells=0)
        return self.start_method == "spawn"

    def fork(self, resources: Resources, work: Callable[[], None], enter: Enter | None = None) -> Fork:
        """The fork, and whatever it starts, sees only the GPU that it is given."""
        self._forks = {fork: held for fork, held in self._forks.items() if not fork.is_closed}
        gpus = machine.gpus()
        device = next(one for one in gpus if one not in self._forks.values()) if resources.gpu else ""

        def on_its_device() -> None:
            if gpus:
                os.environ["CUDA_VISIBLE_DEVICES"] = device
            work()

        fork = Fork(on_its_device, enter)
        self._forks[fork] = device
        return fork

    def sentinels(self) -> list[int]:
        return [fork.sentinel for fork in self._forks if not fork.is_closed]

    def close(self) -> None:
        for fork in self._forks:
            fork.end()
