"""A probe: code that the worker runs as it does an experiment, but that is never ranked, blended or remembered.

Its folder, models/.probe-<n>/, is laid out as an experiment's. The ledger does not list it, and git leaves it out.
"""

import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.frozen import Frozen
from autokg.experiments.record import Record
from autokg.runtime.spec import FoldSpec

_PREFIX, _ORDER = ".probe-", "probe.json"
# The latest stay, with their logs and artifacts.
_KEPT = 10

# What is called: the file as a script, or its function of that name.
Call = Literal["script", "probe", "fit_predict", "features"]


@dataclass
class Order:
    call: Call
    # With none, the call's default.
    folds: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, folder: ExperimentFolder) -> "Order":
        return cls(**statefile.read(folder.path / _ORDER))


def is_probe(identity: str) -> bool:
    return identity.startswith(_PREFIX)


def add(workspace: Workspace, request: Record, code: Frozen, order: Order) -> str:
    with statefile.locked(workspace.lock("ledger")):
        names = (path.name.removeprefix(_PREFIX) for path in workspace.models.glob(f"{_PREFIX}*"))
        numbers = sorted(int(name) for name in names if name.isdecimal())
        for old in (f"{_PREFIX}{number}" for number in numbers[: 1 - _KEPT]):
            if not ledger.queue_marker(workspace, old).exists():
                shutil.rmtree(workspace.models / old, ignore_errors=True)
        folder = ExperimentFolder.of(workspace, f"{_PREFIX}{max(numbers, default=0) + 1}")
        folder.path.mkdir(parents=True)
        code.write(folder)
        statefile.write(folder.path / _ORDER, asdict(order))
        statefile.write(folder.request, replace(request, id=folder.id, queued=ledger.now()).as_json())
        ledger.mark_queued(workspace, folder.id)
    return folder.id


def notes_of(spec: FoldSpec) -> Path:
    """What one fold of a probe returned, as JSON. Its arrays lie beside it, under other suffixes."""
    return spec.output.with_name(f"{spec.fold}.notes")


def finished_notes(folder: ExperimentFolder) -> dict[int, Path]:
    return dict(sorted((int(path.stem), path) for path in folder.folds.glob("[0-9]*.notes")))
