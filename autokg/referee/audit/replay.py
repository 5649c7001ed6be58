"""Runs one fold of a finished experiment again, in a fresh process, with the labels out of reach."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace, home
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.reading.media import FileIndex
from autokg.referee.audit import mirror, sandbox
from autokg.referee.audit.file_guard import Watch
from autokg.referee.audit.source import Source
from autokg.referee.audit.verdicts import Postponed
from autokg.runtime.choices import Choices
from autokg.runtime.spec import Order

# `task.once` shares a setting. More numbers than this could be an encoding of another fold's labels.
_MOST_SHARED_NUMBERS = 24
_START_SECONDS = 120


@dataclass
class Outcome:
    # For the fold's validation rows. With neither these nor an error, it ran out of time.
    values: np.ndarray | None = None
    error: str = ""
    # Whether the machine is to blame for the error, as far as can be told.
    lacked_room: bool = False
    # The files that it asked for, as they lie in the real workspace, and those of them that it was not given.
    asked: list[Path] = field(default_factory=list)
    denied: list[Path] = field(default_factory=list)


@dataclass
class Replay:
    workspace: Workspace
    record: Json
    source: Source
    fold: int
    seconds: float
    bubblewrap: bool
    may_go_on: Callable[[], bool]
    # On a sample of the rows, what the fold chose the first time does not apply.
    is_sample: bool = False

    def run(self, data: Dataset, folds: Folds, swapped: Mapping[Path, Callable[[Path], None]] | None = None) -> Outcome:
        """`swapped` has, for some files of the workspace, a function that writes what the replay gets instead."""
        with tempfile.TemporaryDirectory(dir=room(self.workspace), ignore_cleanup_errors=True) as name:
            copy = Workspace(Path(name).resolve())
            mirror.build(self.workspace, data, self.record, copy.root)
            for path, write in (swapped or {}).items():
                (place := copy.root / path.relative_to(self.workspace.root)).unlink(missing_ok=True)
                write(place)
            seen = self.workspace if self.bubblewrap else copy
            files = FileIndex(seen.raw)
            files.paths = data.files.paths
            given = replace(mirror.without_labels(data, folds, self.fold), files=files)
            code = self._execute(copy, (self._watch(data, seen), self._order(seen), given, folds))
            outcome = self._outcome(self._order(copy), code, len(folds.rows(self.fold)[1]))
            outcome.asked = self._asked(copy)
            outcome.denied = [path for path in outcome.asked if self._is_denied(path, copy)]
            return outcome

    @property
    def choices(self) -> Json:
        """What the fold decided the first time, and under which conditions."""
        with suppress(UserError, LookupError, TypeError, ValueError):
            return dict(statefile.read(self.workspace.models / self.record["id"] / "choices.json")["folds"][self.fold])
        return {}

    def _order(self, seen: Workspace) -> Order:
        folder, choices = seen.models / self.record["id"], {} if self.is_sample else self.choices
        conditions = choices.get("conditions", {})
        if earlier := Choices.of(choices):
            earlier.values = {
                name: one for name, one in earlier.values.items() if _numbers(one) <= _MOST_SHARED_NUMBERS
            }
        return Order(
            folder, self.fold, conditions.get("threads", 1), conditions.get("seconds", self.seconds / 2),
            folder / "folds" / f"replay-{self.fold}.npy", self.workspace.state / "cache", earlier=earlier,
        )  # fmt: skip

    def _watch(self, data: Dataset, seen: Workspace) -> Watch:
        real = self.workspace
        forbidden = [*mirror.labelled_files(data), home(), *([] if self.bubblewrap else [real.models, real.state])]
        allowed = [home() / "packages", real.state / "cache", room(real)]
        return Watch(seen.state / "asked", _resolved(forbidden), _resolved(allowed), "arrow" in self.source.text)

    def _execute(self, copy: Workspace, message: tuple[Any, ...]) -> int | None:
        """Its exit code, or None if it ran out of time."""
        command = [sys.executable, "-P", "-m", "autokg.referee.audit"]
        if self.bubblewrap:
            (self.workspace.state / "cache").mkdir(exist_ok=True)
            command = sandbox.wrapped(command, self.workspace.root, copy.root)
        with (copy.state / "output").open("w") as output:
            process = subprocess.Popen(command, cwd=copy.root, stdin=subprocess.PIPE, stdout=output, stderr=output)
        try:
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin as pipe:
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
            began = time.monotonic()
            give_up = began + self.seconds
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(0.1)
                if not self.may_go_on():
                    raise Postponed
                # Its time counts from when it has started up.
                if not (copy.state / "asked").exists() and time.monotonic() < began + _START_SECONDS:
                    give_up = time.monotonic() + self.seconds
                elif time.monotonic() > give_up:
                    return None
        finally:
            _end(process)

    def _outcome(self, order: Order, code: int | None, rows: int) -> Outcome:
        if order.output.exists():
            return Outcome(np.load(order.output)[:rows])
        if code is None:
            return Outcome()
        state = order.folder.parent.parent / ".autokg"
        if not (state / "asked").exists():
            said = (state / "output").read_text(errors="replace").strip().rpartition("\n")[2]
            raise Postponed(f"its replay could not be started: {said or f'exit code {code}'}")
        error = statefile.read(order.report, {}).get("error") or f"its process ended with code {code}"
        signs = ("MemoryError", "out of memory", "No space left", "CUDA", "NVIDIA", "GPU")
        return Outcome(error=error, lacked_room=code in (-9, 137) or any(sign in error for sign in signs))

    def _asked(self, copy: Workspace) -> list[Path]:
        with suppress(FileNotFoundError):
            paths = [Path(json.loads(line)) for line in (copy.state / "asked").read_text().splitlines()]
            root = self.workspace.root
            return [root / path.relative_to(copy.root) if path.is_relative_to(copy.root) else path for path in paths]
        return []

    def _is_denied(self, path: Path, copy: Workspace) -> bool:
        real = self.workspace
        if path.is_relative_to(home().resolve() / "answers"):
            return True
        if not path.is_file() or path.is_relative_to(real.state / "cache"):
            return False
        if path.is_relative_to(real.root):
            return not (copy.root / path.relative_to(real.root)).exists()
        return self.bubblewrap and sandbox.hides(path)


def room(workspace: Workspace) -> Path:
    """Where mirrors are made: on the workspace's own file system, so that files can be linked."""
    (workspace.state / "replays").mkdir(exist_ok=True)
    return workspace.state / "replays"


def clear(workspace: Workspace) -> None:
    """Remove what an audit that was killed has left."""
    shutil.rmtree(workspace.state / "replays", ignore_errors=True)


def _resolved(paths: list[Path]) -> list[str]:
    return [str(path.resolve()) for path in paths]


def _numbers(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_numbers, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float)


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()
