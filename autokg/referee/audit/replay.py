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

from autokg.base import processes
from autokg.base.workspace import Workspace, home
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.contest.reading.media import FileIndex
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee.audit import mirror, sandbox
from autokg.referee.audit.copies import FINDINGS, Finding
from autokg.referee.audit.disguise import Disguise
from autokg.referee.audit.file_guard import FileGuard
from autokg.referee.audit.source import Source
from autokg.referee.audit.verdicts import Postponed, Starved
from autokg.referee.executors.fold_process import Report
from autokg.runtime.choices import FoldChoices
from autokg.runtime.spec import FoldSpec, Resources

# `task.once` shares a setting. More numbers than this could be an encoding of another fold's labels.
_MAX_SHARED_NUMBERS = 24
_START_SECONDS = 120
# The guard creates this file, so it also shows that the replay has started up.
_ACCESS_LOG = "accessed"
# Errors with these words are the machine's fault. GPU errors count only for a fold that had a GPU.
_RESOURCE_ERRORS, _GPU_ERRORS = ("MemoryError", "out of memory", "No space left"), ("CUDA", "NVIDIA", "GPU")


@dataclass
class ReplayResult:
    # Predictions for the fold's validation rows. With neither these nor an error, the replay timed out.
    values: np.ndarray | None = None
    test: np.ndarray | None = None
    error: str = ""
    # Whether the machine is to blame for the error, as far as can be told.
    out_of_resources: bool = False
    # The files that it accessed, by their paths in the real workspace, and those of them that were withheld.
    accessed: list[Path] = field(default_factory=list)
    denied: list[Path] = field(default_factory=list)
    # Under a disguise, the tables that held copies of held-out rows.
    findings: list[Finding] = field(default_factory=list)

    @property
    def crashed(self) -> bool:
        """Whether it failed through the experiment's own fault."""
        return bool(self.error) and not self.out_of_resources


@dataclass
class Replay:
    workspace: Workspace
    record: Record
    source: Source
    fold: int
    # What the fold chose when it was scored.
    choices: FoldChoices | None
    resources: Resources
    seconds: float
    bubblewrap: bool
    is_alone: bool
    # On a sample of the rows, the choices do not apply, and running out of time is expected.
    is_sample: bool = False

    def run(
        self,
        data: Dataset,
        folds: Folds,
        overrides: Mapping[Path, Callable[[Path], None]] | None = None,
        disguise: Disguise | None = None,
    ) -> ReplayResult:
        """`overrides` has, for some files of the workspace, a function that writes what the replay gets instead."""
        (parent := _mirrors(self.workspace) / self.record.id).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as name:
            copy = Workspace(Path(name).resolve())
            mirror.build(self.workspace, data, self.record, copy.root)
            mirror.add_fold_files(self.workspace, data, folds.rows(self.fold), copy.root)
            for path, write in (overrides or {}).items():
                (place := copy.root / path.relative_to(self.workspace.root)).unlink(missing_ok=True)
                write(place)
            mirror.move_files(self.workspace, disguise.moved if disguise else {}, copy.root)
            seen = self.workspace if self.bubblewrap else copy
            files = FileIndex(data.competition.data_folder(seen.raw))
            files.paths = data.files.paths
            given = replace(mirror.without_labels(data, folds, self.fold), files=files)
            given.precomputed = data.precomputed or mirror.precomputed(data, folds.rows(self.fold)[0], self.choices)
            if data.competition.lag_files and "update" in self.source.text:
                given.lagged_labels = data.train[data.competition.targets]
            spec = self._spec(seen)
            if disguise:
                # The real cache would give it undisguised tables, and keep its disguised ones.
                spec.cache_dir = seen.state / "disguised"
            elif not overrides and not self.is_sample:
                # Only what was computed without these very labels.
                spec.cache_scope = f"replays of fold {self.fold} of {data.competition.hash}"
            code = self._execute(copy, (self._guard(data, seen), disguise and disguise.copies, spec, given, folds))
            result = self._result(copy, code, len(folds.rows(self.fold)[1]))
            if not self.is_alone and (result.out_of_resources or (code is None and not self.is_sample)):
                raise Starved
            result.accessed = self._accessed(copy)
            result.denied = [path for path in result.accessed if self._is_denied(path, copy)]
            with suppress(FileNotFoundError):
                for found in map(json.loads, (copy.state / FINDINGS).read_text().splitlines()):
                    real = found["path"] and str(self._real(Path(found["path"]), copy))
                    result.findings.append(Finding(**found | {"path": real}))
            return result

    def _spec(self, seen: Workspace) -> FoldSpec:
        folder, earlier = ExperimentFolder.of(seen, self.record.id), None if self.is_sample else self.choices
        if earlier:
            values = {name: one for name, one in earlier.values.items() if _count_floats(one) <= _MAX_SHARED_NUMBERS}
            earlier = replace(earlier, values=values)
        return FoldSpec(
            folder.path, self.fold, self.resources, earlier.conditions.seconds if earlier else self.seconds / 2,
            folder.folds / f"replay-{self.fold}.npy", self.workspace.cache, self.record.added_tables, earlier,
        )  # fmt: skip

    def _guard(self, data: Dataset, seen: Workspace) -> FileGuard:
        real = self.workspace
        private = [real.models, real.state, *([real.raw, data.files.folder] if data.competition.task_file else [])]
        forbidden = [*mirror.labelled_files(data), home(), *([] if self.bubblewrap else private)]
        allowed = [home() / "packages", real.cache, _mirrors(real)]
        denials, exceptions = ([str(path.resolve()) for path in paths] for paths in (forbidden, allowed))
        return FileGuard(seen.state / _ACCESS_LOG, denials, exceptions, "arrow" in self.source.text, seen.root)

    def _execute(self, copy: Workspace, message: tuple[Any, ...]) -> int | None:
        """The replay's exit code, or None on a timeout."""
        command = [sys.executable, "-P", "-m", "autokg.referee.audit"]
        start: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen
        if self.bubblewrap:
            self.workspace.cache.mkdir(exist_ok=True)
            if view := sandbox.view(self.workspace, copy, self.record.id):
                start = view.start
            else:
                command = sandbox.wrapped(command, self.workspace.root, copy.root, self.source.strings)
        with (copy.state / "output").open("w") as output:
            process = start(command, cwd=copy.root, stdin=subprocess.PIPE, stdout=output, stderr=output)
        try:
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin as pipe:
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
            began = time.monotonic()
            deadline = began + self.seconds
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(0.1)
                # The timeout excludes start-up.
                if not (copy.state / _ACCESS_LOG).exists() and time.monotonic() < began + _START_SECONDS:
                    deadline = time.monotonic() + self.seconds
                elif time.monotonic() > deadline:
                    return None
        finally:
            processes.kill(process)

    def _result(self, copy: Workspace, code: int | None, rows: int) -> ReplayResult:
        spec = self._spec(copy)
        if spec.output.exists():
            predictions = storage.load(spec.output)
            return ReplayResult(predictions[:rows], predictions[rows:])
        if code is None:
            return ReplayResult()
        if not (copy.state / _ACCESS_LOG).exists():
            last = (copy.state / "output").read_text(errors="replace").strip().rpartition("\n")[2]
            raise Postponed(f"its replay could not be started: {last or f'exit code {code}'}")
        failure = Report.read(spec).failure
        error = failure.error if failure else f"its process ended with code {code}"
        signs = _RESOURCE_ERRORS + _GPU_ERRORS * self.resources.gpu
        return ReplayResult(error=error, out_of_resources=code in (-9, 137) or any(sign in error for sign in signs))

    def _accessed(self, copy: Workspace) -> list[Path]:
        with suppress(FileNotFoundError):
            lines = (copy.state / _ACCESS_LOG).read_text().splitlines()
            return [self._real(Path(json.loads(line)), copy) for line in lines]
        return []

    def _real(self, path: Path, copy: Workspace) -> Path:
        return self.workspace.root / path.relative_to(copy.root) if path.is_relative_to(copy.root) else path

    def _is_denied(self, path: Path, copy: Workspace) -> bool:
        real = self.workspace
        if path.is_relative_to(home().resolve() / "answers"):
            return True
        if not path.is_file() or path.is_relative_to(real.cache):
            return False
        if path.is_relative_to(real.root):
            return not (copy.root / path.relative_to(real.root)).exists()
        return self.bubblewrap and sandbox.hides(path)


def remove_mirrors(workspace: Workspace, identity: str = "") -> None:
    """Remove what killed replays have left: those of one experiment, or all."""
    shutil.rmtree(_mirrors(workspace) / identity, ignore_errors=True)


def _mirrors(workspace: Workspace) -> Path:
    """The mirrors' folder. It is on the workspace's file system, so that files can be hard-linked."""
    return workspace.state / "replays"


def _count_floats(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_floats, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float)
