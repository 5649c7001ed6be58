"""Runs the members' folds as the referee did: each in a process of its own, with the choices that it made then."""

import time
import zipfile
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, duration
from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime import assembly, saved_models
from autokg.runtime.choices import Conditions, FoldChoices
from autokg.runtime.fold import FoldRun, thread_pools
from autokg.runtime.forks import Fork
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import FoldSpec, Resources
from autokg.runtime.task import BEST, NothingYet, Task

_MEMORY_SHARE = 0.6


class Members:
    def __init__(self, work: Path, data: Dataset, folds: Folds, shipment: Path | None, members: Json) -> None:
        self._members = members
        self._work = Workspace(work)
        self._data = data
        self._folds = folds
        self._shipment = shipment
        thread_pools()

    def predictions(self, *, bases_only: bool = False) -> dict[str, np.ndarray]:
        """Each member's predictions for the test rows."""
        found = {}
        for member, plan in self._members.items():
            if bases_only and not plan["is_base"]:
                continue
            began, folder = time.monotonic(), ExperimentFolder.of(self._work, member)
            specs = self._specs(folder)
            self._run_all(specs)
            outputs = {spec.fold: spec.output for spec in specs}
            found[member] = assembly.test(self._data, self._folds, outputs, plan["test_predictions"])
            if plan["is_base"]:
                folder.save_predictions(assembly.out_of_fold(self._data, self._folds, outputs), found[member])
            print(f"{member}: {counted(len(specs), 'fold')} in {duration(time.monotonic() - began)}")
        return found

    def _specs(self, folder: ExperimentFolder) -> list[FoldSpec]:
        plan, last, scored = self._members[folder.id], self._folds.count - 1, self._data.competition
        numbers = {int(number): int(number) for number in plan["choices"]}
        if self._folds.forward:
            numbers = {**{fold: fold for fold in range(last if plan["is_base"] else 0)}, last: max(numbers)}
        growth = max(1.0, (len(self._data.train) + len(self._data.test)) / (scored.train_rows + scored.test_rows))
        specs = []
        for fold, number in sorted(numbers.items()):
            earlier = FoldChoices.from_json(plan["choices"].get(str(number)))
            original = earlier.conditions if earlier else Conditions()
            threads = min(original.threads, machine.cores())
            resources = Resources(threads, bool(original.gpu), int(growth * original.memory))
            spec = FoldSpec(
                folder.path, fold, resources, original.seconds, folder.folds / f"export-{fold}.npy", self._work.cache,
                plan["added"], earlier, scored_as=number, saves_model=False, validates=plan["is_base"],
            )  # fmt: skip
            specs.append(spec)
        return specs

    def _run_all(self, specs: list[FoldSpec]) -> None:
        concurrency, waiting = min(len(specs), *(concurrency_for(spec.resources) for spec in specs)), list(specs)
        running: dict[Fork, FoldSpec] = {}
        while waiting or running:
            while waiting and len(running) < concurrency:
                spec = waiting.pop(0)
                running[Fork(partial(self._run, spec))] = spec
            # A fold's own children may hold its sentinel open.
            wait([fork.sentinel for fork in running], 0.5)
            if not (ended := next((fork for fork in running if fork.exit_code is not None), None)):
                continue
            code, spec = ended.exit_code, running.pop(ended)
            ended.end()
            if spec.output.exists():
                continue
            fold = f"fold {spec.scored_as} of {spec.folder.name}"
            if concurrency == 1:
                raise UserError(f"{fold} {'failed, as shown above' if code == 1 else f'died (exit code {code})'}.")
            # Side by side they may have run out of memory, or of the GPU's.
            print(f"note: {fold} failed, and is tried again by itself.")
            for fork in running:
                fork.end()
            concurrency, waiting, running = 1, [spec, *running.values(), *waiting], {}

    def _run(self, spec: FoldSpec) -> None:
        predictions = FoldRun(spec, self._data, self._folds, self._hooks(spec)).run().predictions
        with statefile.replacing(spec.output) as draft:
            storage.save(draft, predictions)

    def _hooks(self, spec: FoldSpec) -> Hooks:
        plan = self._members[spec.folder.name]
        hooks = Hooks(partial(_find_base, plan), lambda base: ExperimentFolder.of(self._work, base).predictions())
        if self._shipment and spec.scored_as in plan["saved"]:
            hooks.restore_model = partial(_restore, self._shipment, spec)
        return hooks


def concurrency_for(resources: Resources) -> int:
    """Folds that had a GPU take turns, since all of them would pick the first device."""
    if resources.gpu and machine.gpus():
        return 1
    by_memory = int(_MEMORY_SHARE * machine.memory() // max(1, resources.memory))
    return max(1, min(machine.cores() // resources.threads, by_memory))


def _restore(shipment: Path, spec: FoldSpec, task: Task) -> Any:
    with zipfile.ZipFile(shipment) as shipped, shipped.open(f"saved/{spec.folder.name}/{spec.scored_as}.pkl") as file:
        return saved_models.restore(file, task, spec.root)


def _find_base(plan: Json, ref: str) -> str:
    """Resolves `task.oof`'s ref from any fold's record, since a fold that hit `task.cache` recorded none."""
    for recorded in plan["choices"].values():
        if identity := (recorded or {}).get("stacked", {}).get(ref):
            return identity
    if ref == BEST:
        raise NothingYet
    raise UserError(f"task.oof: {ref} was not asked for when this experiment was scored, and is not in the export.")
