"""Runs each fold on the cluster from a thread: uploads what its node lacks, polls it, and downloads its files."""

import hashlib
import pickle
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from autokg.base import disk, statefile
from autokg.base.errors import UserError, describe
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments.folder import ExperimentFolder, ids
from autokg.referee import client
from autokg.referee.executors import LOST, RETURNED, Capacity
from autokg.referee.executors.cluster import shipping
from autokg.referee.executors.cluster.node import Node, versions
from autokg.runtime import forks
from autokg.runtime.spec import ARTIFACTS, FoldSpec

_NODE: Any = ray.remote(Node)


class Dispatch:
    def __init__(self, workspace: Workspace, send: Callable[..., None]) -> None:
        self._workspace = workspace
        self._send = send
        self._mirror = hashlib.sha256(f"{socket.gethostname()} {workspace.root!r}".encode()).hexdigest()[:16]
        self._nodes: dict[int, Any] = {}
        self._capacity: Capacity | None = None
        self._max_memory = 0
        # For each `task.once` value that is being computed, the fold that computes it.
        self._finders: dict[Path, int] = {}
        self._agreeing, self._downloading = threading.Lock(), threading.Lock()

    def survey(self) -> None:
        """No fold asks for more than the smallest node has, so that any node can take it over."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        cores = [int(node["CPU"]) for node in nodes]
        capacity = Capacity(sum(cores), min(cores, default=1), sum(int(node.get("GPU", 0)) for node in nodes))
        self._max_memory = int(min((node.get("memory", 0) for node in nodes), default=0))
        if capacity != self._capacity:
            self._capacity = capacity
            self._send("capacity", capacity)
        if not cores:
            self._send("trouble", "no node of the Ray cluster has a CPU.")

    def start(self, number: int, spec: FoldSpec, competition: Competition) -> None:
        wants, memory = spec.resources, min(spec.resources.memory, self._max_memory) or None
        actor = _NODE.options(num_cpus=wants.threads, num_gpus=int(wants.gpu), memory=memory)
        node = self._nodes[number] = actor.remote(self._mirror, spec)
        threading.Thread(target=self._run_fold, args=(number, node, spec, competition), daemon=True).start()

    def end(self, number: int) -> None:
        if (node := self._nodes.pop(number, None)) is not None:
            ray.kill(node)

    def _run_fold(self, number: int, node: Any, spec: FoldSpec, competition: Competition) -> None:
        code = RETURNED
        try:
            self._upload(node, spec, competition)
            ended = self._poll(number, node, spec)
            self._download(number, node)
            code = ended
        except Exception as error:
            # Errors from a fold that was killed on purpose are expected.
            if number in self._nodes and (trouble := _trouble(error)):
                self._send("trouble", *trouble)
            else:
                code = LOST if isinstance(error, RayError) else forks.DISK_FULL
        finally:
            with self._agreeing:
                self._finders = {path: finder for path, finder in self._finders.items() if finder != number}
            self._send("ended", number, code)

    def _upload(self, node: Any, spec: FoldSpec, competition: Competition) -> None:
        workspace, (host, theirs) = self._workspace, ray.get(node.identify.remote())
        for name, version in versions().items():
            if theirs.get(name) != version:
                raise UserError(
                    f"the node {host} has {name} {theirs.get(name)}, and this machine has {version}.",
                    "Install the same on every node.",
                )
        manifest = shipping.needed(workspace, ExperimentFolder(spec.folder), competition.hash)
        lacking = ray.get(node.open.remote(manifest, ids(workspace.models), client.pending(workspace)))
        for batch in shipping.batches(workspace.root, lacking):
            ray.get(node.put.remote(batch))
        ray.get(node.begin.remote(pickle.dumps(competition)))

    def _poll(self, number: int, node: Any, spec: FoldSpec) -> int:
        asked = None
        while True:
            messages, printed = ray.get(node.poll.remote(0.1 if asked else 1))
            if printed:
                with ExperimentFolder(spec.folder).log.open("ab") as log:
                    log.write(printed)
            for kind, *payload in messages:
                if kind == "ended":
                    return payload[0]
                if kind == "trouble":
                    raise UserError(f"a node could not load the data: {one_line(payload[0], 400)}")
                if kind == "news":
                    self._send("news", number, *payload)
                elif kind == "ask":
                    asked = _agreement(spec, payload[0])
                else:
                    self._found(_agreement(spec, payload[0]), payload[1])
            with self._agreeing:
                text = asked.read_text(encoding="utf-8") if asked and asked.exists() else None
                if asked and (text is not None or self._finders.setdefault(asked, number) == number):
                    node.answer.remote(text)
                    asked = None

    def _found(self, path: Path, text: str | None) -> None:
        with self._agreeing:
            if text is not None:
                statefile.write_text(path, text)
            self._finders.pop(path, None)

    def _download(self, number: int, node: Any) -> None:
        root = self._workspace.root
        with self._downloading:
            made = ray.get(node.results.remote())
            here = shipping.listed(root, [root / name for name in made])
            # A lost fold may have left an artifact on the node that is older than its rerun's.
            stale = {name for name in here if f"/{ARTIFACTS}/" in name and here[name][1] >= made[name][1]}
            ray.get(node.offer.remote([name for name in made if name not in stale]))
            while (batch := ray.get(node.take.remote())) and number in self._nodes:
                shipping.receive(root, batch)


def _agreement(spec: FoldSpec, name: str) -> Path:
    return spec.shared / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.agreed"


def _trouble(error: Exception) -> tuple[str, str] | None:
    """The cause and remedy, if a person has to act. None for a lost node, and for this machine's full disk."""
    if isinstance(error, UserError):
        return error.cause, error.remedy
    if isinstance(error, RayTaskError):
        return f"a node could not take a fold ({one_line(f'{type(error.cause).__name__}: {error.cause}', 400)}).", ""
    if isinstance(error, RayActorError) and error.actor_init_failed:
        last = one_line(str(error).strip().rpartition("\n")[2], 300)
        remedy = "Install autokg[ray] in the Python that runs Ray on every node."
        return f"a node could not start autokg ({last}).", remedy
    if isinstance(error, RayError) or getattr(error, "errno", None) in disk.NO_SPACE:
        return None
    return f"a fold could not be sent to the cluster: {describe(error).splitlines()[0]}", ""
