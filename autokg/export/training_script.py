"""Writes a queued experiment as a script that trains its folds offline. It is an export with another ending."""

from dataclasses import asdict, replace
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.folds import Folds
from autokg.experiments.record import Record
from autokg.experiments.remote import Request
from autokg.export import attachments, contents, document, membership, shipment


class TrainingScript:
    def __init__(
        self, workspace: Workspace, competition: Competition, record: Record, python: str, folder: Path
    ) -> None:
        """Packs its archives. It reads the experiment's code and the stored folds, and runs nothing."""
        if not (folds := Folds.stored(workspace, competition)):
            raise UserError("its folds are missing from .autokg/folds.", "Run it again.")
        member = membership.of_record(workspace, record, folds, is_base=True)
        entry = {"id": record.id, "weights": {record.id: 1.0}, "cv": None, "se": None}
        self._contents = contents.assemble(workspace, competition, entry, folds, [member])
        attached = attachments.gather(self._contents, python)
        self._shipments = shipment.write(self._contents, attached, folder / shipment.FOLDER)
        self._record, self._path = record, folder / "train.py"
        self.archives = [folder / shipment.FOLDER / name for name in self._shipments]
        self.warnings = attached.warnings

    def write(self, request: Request) -> Path:
        job = {**asdict(request), "id": self._record.id, "added": self._record.added_tables}
        statefile.write_text(self._path, document.script(replace(self._contents, training=job), self._shipments))
        return self._path
