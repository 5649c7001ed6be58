"""Runs the members' folds as the referee did: each in a process of its own, with the choices that it made then."""

import time
import zipfile
from functools import partial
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
from autokg.runtime import assembly, fold_pool, saved_models
from autokg.runtime.choices import Conditions, FoldChoices
from autokg.runtime.fold import FoldRun, thread_pools
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import FoldSpec, Resources
from autokg.runtime.task import BEST, NothingYet, Task


class Members:
    def __init__(self, work: Path, data: Dataset, folds: Folds, shipments: list[Path], members: Json) -> None:
        self._members = members
        self._work = Workspace(work)
        self._data = data
        self._folds = folds
        self._saved = {name: path for path in shipments for name in _saved_models_in(path)}
        thread_pools()

    def predictions(self, *, bases_only: bool = False) -> dict[str, np.ndarray]:
        """Each member's predictions for the test rows."""
        found = {}
        for member, plan in self._members.items():
            if bases_only and not plan["is_base"]:
                continue
            began, folder = time.monotonic(), ExperimentFolder.of(self._work, member)
            specs = self._specs(folder)
            fold_pool.run(specs, self._run)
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
            gpu = bool(original.gpu or (plan["wants_gpu"] and machine.gpus()))
            resources = Resources(threads, gpu, int(growth * original.memory))
            spec = FoldSpec(
                folder.path, fold, resources, original.seconds, folder.folds / f"export-{fold}.npy", self._work.cache,
                plan["added"], earlier, scored_as=number, saves_model=False, validates=plan["is_base"],
            )  # fmt: skip
            specs.append(spec)
        return specs

    def _run(self, spec: FoldSpec) -> None:
        predictions = FoldRun(spec, self._data, self._folds, self._hooks(spec)).run().predictions
        with statefile.replacing(spec.output) as draft:
            storage.save(draft, predictions)

    def _hooks(self, spec: FoldSpec) -> Hooks:
        plan = self._members[spec.folder.name]
        hooks = Hooks(partial(_find_base, plan), lambda base: ExperimentFolder.of(self._work, base).predictions())
        name = f"saved/{spec.folder.name}/{spec.scored_as}.pkl"
        if spec.scored_as in plan["saved"] and name in self._saved:
            hooks.restore_model = partial(_restore, self._saved[name], name, spec)
        return hooks


def _saved_models_in(shipment: Path) -> list[str]:
    with zipfile.ZipFile(shipment) as shipped:
        return [name for name in shipped.namelist() if name.startswith("saved/")]


def _restore(shipment: Path, name: str, spec: FoldSpec, task: Task) -> Any:
    with zipfile.ZipFile(shipment) as shipped, shipped.open(name) as file:
        return saved_models.restore(file, task, spec.root)


def _find_base(plan: Json, ref: str) -> str:
    """Resolves `task.oof`'s ref from any fold's record, since a fold that hit `task.cache` recorded none."""
    for recorded in plan["choices"].values():
        if identity := (recorded or {}).get("stacked", {}).get(ref):
            return identity
    if ref == BEST:
        raise NothingYet
    raise UserError(f"task.oof: {ref} was not asked for when this experiment was scored, and is not in the export.")
