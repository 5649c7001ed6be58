"""An experiment's folder, models/<id>/. Every path in it is spelled here, or in `runtime.spec` if a fold needs it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments.record import Record, number_of
from autokg.runtime.choices import FoldChoices
from autokg.runtime.spec import ARTIFACTS, MODULES, SOURCE, STATUS

if TYPE_CHECKING:
    from numpy import ndarray

# The request is written when it is queued, and the result last, when it has ended.
REQUEST, RESULT = "request.json", "result.json"
PREDICTIONS = OOF, TEST = "oof.npy", "test.npy"
CHOICES, LOG, FOLDS = "choices.json", "log.txt", "folds"
IMPORTANCE = "importance.json"
_ID = re.compile(r"\d{4,}-.*")


@dataclass(frozen=True)
class ExperimentFolder:
    path: Path

    @classmethod
    def of(cls, workspace: Workspace, identity: str) -> "ExperimentFolder":
        return cls(workspace.models / identity)

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def source(self) -> Path:
        return self.path / SOURCE

    @property
    def modules(self) -> Path:
        return self.path / MODULES

    @property
    def request(self) -> Path:
        return self.path / REQUEST

    @property
    def result(self) -> Path:
        return self.path / RESULT

    @property
    def log(self) -> Path:
        return self.path / LOG

    @property
    def artifacts(self) -> Path:
        return self.path / ARTIFACTS

    @property
    def folds(self) -> Path:
        """The finished folds' outputs and their shared cache, while the experiment runs."""
        return self.path / FOLDS

    @property
    def progress(self) -> Path:
        return self.folds / "progress.json"

    @property
    def download(self) -> Path:
        """What the worker is downloading for it, in a few words."""
        return self.folds / f"download{STATUS}"

    def statuses(self) -> list[str]:
        """What its download, or its running folds, last said of their progress."""
        found = []
        for path in [self.download, *sorted(self.folds.glob(f"*/*{STATUS}"))]:
            with suppress(OSError):
                found.append(path.read_text(encoding="utf-8", errors="replace"))
        return found

    @property
    def rerun_command(self) -> str:
        return f"autokg experiment run models/{self.id}/{SOURCE}"

    def record(self) -> Record:
        if not self.result.exists():
            return Record.from_json({"id": self.id, **statefile.read(self.request), "status": "queued"})
        stored = statefile.read(self.result)
        record = Record.from_json({**stored, "id": str(stored.get("id", self.id))})
        if record.status == "queued":
            raise UserError(f"{self.result} does not say how the experiment ended.", "Restore the file.")
        return record

    def source_files(self) -> list[Path]:
        return [self.source, *sorted(self.modules.rglob("*.py"))]

    def sources(self) -> list[bytes]:
        """The code of `source_files`, or none if one of them cannot be read."""
        with suppress(OSError):
            return [path.read_bytes() for path in self.source_files()]
        return []

    def oof(self) -> "ndarray":
        return self._load(OOF)

    def test(self) -> "ndarray":
        return self._load(TEST)

    def predictions(self) -> "tuple[ndarray, ndarray]":
        return self.oof(), self.test()

    def save_predictions(self, oof: "ndarray", test: "ndarray") -> None:
        from autokg.contest.forms import storage

        for name, values in zip(PREDICTIONS, (oof, test), strict=True):
            with statefile.replacing(self.path / name) as draft:
                storage.save(draft, values)

    def choices(self) -> dict[int, FoldChoices]:
        """What each fold chose, as far as that is on record."""
        with suppress(UserError, LookupError, TypeError, AttributeError):
            found = map(FoldChoices.from_json, statefile.read(self.path / CHOICES)["folds"])
            return {fold: choices for fold, choices in enumerate(found) if choices}
        return {}

    def save_choices(self, folds: list[FoldChoices | None]) -> None:
        statefile.write(self.path / CHOICES, {"folds": [one and asdict(one) for one in folds]}, compact=True)

    def importance(self) -> list[Json]:
        """For each model that told it, `shares` has its features' importance, the highest first."""
        with suppress(UserError, LookupError, TypeError, ValueError, AttributeError):
            return [
                {key: one[key] for key in ("model", "measure", "features", "unused")}
                | {"shares": {name: float(share) for name, share in one["shares"].items()}}
                for one in statefile.read(self.path / IMPORTANCE)["models"]
            ]
        return []

    def save_importance(self, folds: Iterable[list[Json]]) -> None:
        if models := next(filter(None, folds), None):
            statefile.write(self.path / IMPORTANCE, {"models": models}, compact=True)

    def _load(self, name: str) -> "ndarray":
        from autokg.contest.forms import storage

        try:
            return storage.load(self.path / name)
        except (OSError, ValueError, EOFError, TypeError):
            cause = f"the predictions of {self.id} have been removed or damaged."
            raise UserError(cause, f"To make them again: {self.rerun_command}") from None


def ids(models: Path) -> list[str]:
    """The experiments in a models/ folder, oldest first."""
    with suppress(FileNotFoundError):
        return sorted(filter(_ID.fullmatch, os.listdir(models)), key=lambda identity: (number_of(identity), identity))
    return []
