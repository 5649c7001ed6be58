"""Runs folds on this machine, each in a fork of the worker."""

import os
from functools import cached_property

import joblib
from threadpoolctl import ThreadpoolController

from autokg.base import machine
from autokg.referee import gpus
from autokg.referee.executors import Room, fold_process
from autokg.referee.executors.forks import Fork
from autokg.referee.scorer import Scorer
from autokg.runtime.spec import Order


class Local:
    can_give_way = True

    def __init__(self) -> None:
        # `experiment.cores`.
        self.cores: int | None = None
        self._machine_cores = joblib.cpu_count()
        self._memory = machine.total()
        self._pools = ThreadpoolController()
        # Each with the GPU that it has to itself.
        self._forks: dict[Fork, str] = {}

    @cached_property
    def _gpus(self) -> list[str]:
        return gpus.devices()

    def room(self) -> Room:
        cores = self.cores or self._machine_cores
        return Room(cores, cores, len(self._gpus), self._memory)

    def free_memory(self) -> float:
        return machine.available()

    def start(self, order: Order, scorer: Scorer, memory: int) -> Fork:
        self._forks = {fork: held for fork, held in self._forks.items() if not fork.is_closed}
        device = next(one for one in self._gpus if one not in self._forks.values()) if order.gpu else ""

        def work() -> None:
            if self._gpus:
                os.environ["CUDA_VISIBLE_DEVICES"] = device
            fold_process.run(order, scorer.data, scorer.folds, self._pools)

        fork = Fork(work)
        self._forks[fork] = device
        return fork

    def sentinels(self) -> list[int]:
        return [fork.sentinel for fork in self._forks if not fork.is_closed]

    def close(self) -> None:
        for fork in self._forks:
            fork.end()
