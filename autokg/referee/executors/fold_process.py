"""A fold's process in a workspace. It leaves a report, and then the predictions unless the fold failed."""

import io
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.experiments import probes, stacking
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.executors import importance, probe_run
from autokg.runtime import failures, packages
from autokg.runtime.choices import FoldChoices
from autokg.runtime.failures import Failure
from autokg.runtime.fold import FoldRun
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import FoldSpec
from autokg.runtime.task import Agree
from autokg.toolkit import needs


@dataclass
class Report:
    core_seconds: float = 0
    choices: FoldChoices | None = None
    stacked_on: list[str] = field(default_factory=list)
    failure: Failure | None = None
    importance: list[Json] = field(default_factory=list)

    @classmethod
    def read(cls, spec: FoldSpec) -> "Report":
        stored = statefile.read(spec.report, {})
        failure = stored.get("failure") and Failure(**stored["failure"])
        choices = FoldChoices.from_json(stored.get("choices"))
        return cls(
            stored.get("core_seconds", 0), choices, stored.get("stacked_on", []), failure, stored.get("importance", [])
        )


def run(
    spec: FoldSpec,
    data: Dataset,
    folds: Folds,
    agree: Agree | None = None,
    on_path: Callable[[Path], object] | None = None,
) -> None:
    folder, fold = ExperimentFolder(spec.folder), None
    log = os.open(folder.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    # So that the log can be read while the fold runs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    hooks = Hooks(
        partial(stacking.find, folder, data.competition.hash),
        lambda identity: ExperimentFolder(spec.folder.with_name(identity)).predictions(), agree, on_path,
    )  # fmt: skip
    try:
        packages.provide(needs.of(folder.sources()).packages)
        watcher = importance.watcher_for(spec, len(data.test), folds)
        fold = (probe_run.of if probes.is_probe(folder.id) else FoldRun)(spec, data, folds, hooks)
        result = fold.run()
    except BaseException as error:
        failure = failures.described(error, folder.source, spec.root / "src", loaded=fold is not None)
        statefile.write(spec.report, asdict(Report(failure=failure)))
        return
    report = Report(
        sum(os.times()[:4]), result.choices, result.stacked_on, importance=watcher.found() if watcher else []
    )
    statefile.write(spec.report, asdict(report))
    with statefile.replacing(spec.output) as draft:
        storage.save(draft, result.predictions)
