"""The files by which the worker hands an experiment over for training on Kaggle, and gets it back.

The worker runs agents' code, and so has no Kaggle login. `board/remote/` has one, and runs none of that code.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

from autokg.base import statefile
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime.failures import Failure
from autokg.runtime.spec import STATUS


@dataclass
class Request:
    # Each fold's file of predictions in folds/, by its number.
    outputs: list[str]
    # When it fails, and what its folds are to share between them, in seconds.
    limit: float
    budget: float
    # The `row_digest` that Kaggle's copy of the data must have.
    rows: str


@dataclass
class Outcome:
    seconds: float = 0
    failure: Failure | None = None

    @classmethod
    def from_json(cls, stored: statefile.Json) -> "Outcome":
        return cls(float(stored["seconds"]), stored["failure"] and Failure(**stored["failure"]))


class Handover:
    """A change of the task makes a new one."""

    def __init__(self, folder: ExperimentFolder, task_hash: str) -> None:
        self.folder, self.task_hash = folder, task_hash
        self.scratch = folder.folds / "kaggle"

    def ask(self, request: Request) -> None:
        if not self._path("request").exists():
            self.report("waiting for a run, or your own `autokg experiment wait`, to send it to Kaggle")
            statefile.write(self._path("request"), asdict(request))

    def request(self) -> Request | None:
        """None before the worker has asked, and once there is an outcome."""
        stored = None if self._path("outcome").exists() else statefile.read(self._path("request"), {})
        return Request(**stored) if stored else None

    def report(self, progress: str) -> None:
        if not self.folder.result.exists():
            statefile.write_text(self.scratch / f"notebook{STATUS}", progress)

    def end(self, outcome: Outcome) -> None:
        """The folds' files must be in place."""
        statefile.write(self._path("outcome"), asdict(outcome))

    def outcome(self) -> Outcome | None:
        stored = statefile.read(self._path("outcome"), {})
        return Outcome.from_json(stored) if stored else None

    def _path(self, kind: str) -> Path:
        return self.scratch / f"{self.task_hash}.{kind}.json"
