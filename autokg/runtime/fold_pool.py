"""Runs folds side by side where there is no worker, as in an export: each in a fork, and with a GPU to itself."""

import math
import os
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import wait

from autokg.base import machine
from autokg.base.errors import UserError
from autokg.runtime.forks import Fork
from autokg.runtime.spec import FoldSpec, Resources

_MEMORY_SHARE = 0.6


class FoldFailed(UserError):
    def __init__(self, spec: FoldSpec, code: int | None) -> None:
        """`code` is None where the time ran out."""
        how = (
            "ran out of time" if code is None else "failed, as shown above" if code == 1 else f"died (exit code {code})"
        )
        super().__init__(f"fold {spec.scored_as} of {spec.folder.name} {how}.")
        self.spec, self.code = spec, code


def concurrency(resources: Resources, cores: int, memory: int, gpus: int) -> int:
    """How many such folds a machine runs at once."""
    by_memory = int(_MEMORY_SHARE * memory // max(1, resources.memory))
    return max(1, min(gpus if resources.gpu and gpus else cores // resources.threads, by_memory))


def run(specs: list[FoldSpec], work: Callable[[FoldSpec], None], seconds: float = math.inf) -> None:
    """`work` writes a fold's output. Raises FoldFailed for a fold that writes none even when it runs by itself."""
    devices, ends = machine.gpus(), time.monotonic() + seconds
    most = min(
        len(specs), *(concurrency(one.resources, machine.cores(), machine.memory(), len(devices)) for one in specs)
    )
    waiting, running = list(specs), dict[Fork, tuple[FoldSpec, str | None]]()
    try:
        while waiting or running:
            while waiting and len(running) < most:
                spec, taken = waiting.pop(0), [device for _, device in running.values()]
                device = next((one for one in devices if one not in taken), None) if spec.resources.gpu else None
                running[Fork(partial(_on_device, device, work, spec))] = spec, device
            # A fold's own children may hold its sentinel open.
            wait([fork.sentinel for fork in running], 0.5)
            if not (ended := next((fork for fork in running if fork.exit_code is not None), None)):
                if time.monotonic() > ends:
                    raise FoldFailed(next(iter(running.values()))[0], None)
                continue
            code, (spec, _) = ended.exit_code, running.pop(ended)
            ended.end()
            if spec.output.exists():
                continue
            if most == 1:
                raise FoldFailed(spec, code)
            # Side by side they may have run out of memory.
            print(f"note: fold {spec.scored_as} of {spec.folder.name} failed, and is tried again by itself.")
            for fork in running:
                fork.end()
            most, waiting, running = 1, [spec, *(other for other, _ in running.values()), *waiting], {}
    finally:
        for fork in running:
            fork.end()


def _on_device(device: str | None, work: Callable[[FoldSpec], None], spec: FoldSpec) -> None:
    if device:
        os.environ["CUDA_VISIBLE_DEVICES"] = device
    work(spec)
