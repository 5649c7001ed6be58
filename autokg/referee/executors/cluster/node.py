"""The Ray actor that runs one fold on a node, in that node's mirror of the workspace."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import metadata
from multiprocessing.connection import Connection
from typing import Any

from autokg.base import statefile
from autokg.base.secrets import environment_without_secrets
from autokg.base.workspace import home, shipped
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import queue
from autokg.referee.executors import LOST, logs
from autokg.referee.executors.cluster import shipping
from autokg.referee.executors.cluster.shipping import Chunk, Manifest
from autokg.runtime.spec import FoldSpec

_LOG_BYTES_A_POLL = 1 << 20


def versions() -> dict[str, str]:
    """The versions that must match on all nodes, or scores and saved models could differ."""
    found = {name: metadata.version(name) for name in ("numpy", "pandas", "scikit-learn", "lightgbm")}
    return {"autokg": shipped("VERSION").read_text().strip(), **found}


class Node:
    def __init__(self, mirror: str, spec: FoldSpec) -> None:
        self._root = home() / "mirrors" / mirror
        self._spec = spec.moved(self._root)
        self._folder = ExperimentFolder(self._spec.folder)
        self._upload_lock = ExitStack()
        self._batches: Iterator[list[Chunk]] = iter(())

    def identify(self) -> tuple[str, dict[str, str]]:
        return socket.gethostname(), versions()

    def open(self, manifest: Manifest, known: list[str], queued: list[str]) -> list[str]:
        """The files that it lacks. Until `begin`, other folds wait here, and so each file comes to a node once."""
        root = self._root
        self._upload_lock.enter_context(statefile.locked(root / "upload.lock"))
        for name in shipping.listed(root, [root / "data"]).keys() - manifest.keys():
            (root / name).unlink()
        # A request that differs is that of another experiment under the same id.
        lacking = set(shipping.lacking(root, manifest))
        for folder in map(ExperimentFolder, (root / "models").glob("*")):
            if folder.id not in known or folder.request.relative_to(root).as_posix() in lacking:
                shutil.rmtree(folder.path, ignore_errors=True)
            elif folder.id not in queued:
                for path in (folder.folds, folder.artifacts):
                    shutil.rmtree(path, ignore_errors=True)
                for path in (folder.log, folder.log.with_suffix(".sent")):
                    path.unlink(missing_ok=True)
        return shipping.lacking(root, manifest)

    def put(self, batch: list[Chunk]) -> None:
        shipping.receive(self._root, batch)

    def begin(self, competition: bytes) -> None:
        """Ray's own process must not fork, and should not meet the experiment's libraries: the `runner` does."""
        self._upload_lock.close()
        spec = self._spec
        spec.output.unlink(missing_ok=True)
        spec.report.unlink(missing_ok=True)
        self._before = shipping.listed(self._root, [self._folder.artifacts])
        env = queue.FOR_FOLDS | environment_without_secrets()
        if not spec.resources.gpu:
            env["CUDA_VISIBLE_DEVICES"] = ""
        ours, theirs = socket.socketpair()
        with theirs:
            self._runner = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.runner", str(theirs.fileno())],
                stdin=subprocess.PIPE, cwd=self._root, env=env, pass_fds=[theirs.fileno()],
            )  # fmt: skip
        self._connection = Connection(ours.detach())
        self._connection.send((spec, competition))

    def poll(self, seconds: float) -> tuple[list[tuple[Any, ...]], bytes]:
        """The runner's messages, and what is new in the log."""
        messages: list[tuple[Any, ...]] = []
        try:
            while self._connection.poll(0 if messages else seconds):
                messages.append(self._connection.recv())
        except (EOFError, OSError):
            messages.append(("ended", LOST))
        return messages, self._new_in_log()

    def answer(self, text: str | None) -> None:
        self._connection.send(text)

    def results(self) -> Manifest:
        """The files to download. The predictions come last, since their presence marks the fold as done."""
        spec = self._spec
        made = shipping.listed(self._root, [self._folder.artifacts, spec.report, spec.output])
        return {name: stamp for name, stamp in made.items() if self._before.get(name) != stamp}

    def offer(self, names: list[str]) -> None:
        self._batches = shipping.batches(self._root, names)

    def take(self) -> list[Chunk] | None:
        return next(self._batches, None)

    def _new_in_log(self) -> bytes:
        """The folds on a node share one log, and so they share a note of how much of it has been sent."""
        path = self._folder.log
        with suppress(OSError), path.open("rb") as log, path.with_suffix(".sent").open("a+") as sent:
            fcntl.flock(sent, fcntl.LOCK_EX)
            sent.seek(0)
            log.seek(max(int(sent.read() or 0), log.seek(0, 2) - _LOG_BYTES_A_POLL))
            new = log.read(_LOG_BYTES_A_POLL)
            if log.tell() > logs.MAX_BYTES:
                os.truncate(path, log.seek(0))
            sent.truncate(0)
            sent.write(str(log.tell()))
            return new
        return b""
