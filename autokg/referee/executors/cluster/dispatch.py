"""Sees each fold through on the cluster, in a thread: ships what its node lacks, follows it, and fetches its files."""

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
    def __init__(self, workspace: Workspace, tell: Callable[..., None]) -> None:
        self._workspace = workspace
        self._tell = tell
        self._mirror = hashlib.sha256(f"{socket.gethostname()} {workspace.root!r}".encode()).hexdigest()[:16]
        self._nodes: dict[int, Any] = {}
        self._capacity: Capacity | None = None
        self._most_memory = 0
        # Which fold is finding each thing that its experiment's folds agree on.
        self._finders: dict[Path, int] = {}
        self._agreeing, self._fetching = threading.Lock(), threading.Lock()

    def survey(self) -> None:
        """No fold asks for more than the smallest node has, so that any node can take it over."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        cores = [int(node["CPU"]) for node in nodes]
        capacity = Capacity(sum(cores), min(cores, default=1), sum(int(node.get("GPU", 0)) for node in nodes))
        self._most_memory = int(min((node.get("memory", 0) for node in nodes), default=0))
        if capacity != self._capacity:
            self._capacity = capacity
            self._tell("capacity", capacity)
        if not cores:
            self._tell("trouble", "no node of the Ray cluster has a CPU.")

    def start(self, number: int, spec: FoldSpec, competition: Competition) -> None:
        wants = {
            "num_cpus": spec.resources.threads,
            "num_gpus": int(spec.resources.gpu),
            "memory": min(spec.resources.memory, self._most_memory) or None,
        }
        node = self._nodes[number] = _NODE.options(**wants).remote(self._mirror, spec)
        threading.Thread(target=self._see_through, args=(number, node, spec, competition), daemon=True).start()

    def end(self, number: int) -> None:
        if (node := self._nodes.pop(number, None)) is not None:
            ray.kill(node)

    def _see_through(self, number: int, node: Any, spec: FoldSpec, competition: Competition) -> None:
        code = RETURNED
        try:
            self._stock(node, spec, competition)
            ended = self._follow(number, node, spec)
            self._fetch(number, node)
            code = ended
        except Exception as error:
            # A fold that has been ended on purpose is no trouble, whatever that has done to its thread.
            if number in self._nodes and (trouble := _trouble(error)):
                self._tell("trouble", *trouble)
            else:
                code = LOST if isinstance(error, RayError) else forks.DISK_FULL
        finally:
            with self._agreeing:
                self._finders = {path: finder for path, finder in self._finders.items() if finder != number}
            self._tell("ended", number, code)

    def _stock(self, node: Any, spec: FoldSpec, competition: Competition) -> None:
        workspace, (host, theirs) = self._workspace, ray.get(node.greet.remote())
        for name, version in versions().items():
            if theirs.get(name) != version:
                raise UserError(
                    f"the node {host} has {name} {theirs.get(name)}, and this machine has {version}.",
                    "Install the same on every node.",
                )
        manifest = shipping.needed(workspace, ExperimentFolder(spec.folder), competition.hash)
        known = ids(workspace.models)
        lacking = ray.get(node.open.remote(manifest, known, client.pending(workspace)))
        for batch in shipping.batches(workspace.root, lacking):
            ray.get(node.put.remote(batch))
        ray.get(node.begin.remote(pickle.dumps(competition)))

    def _follow(self, number: int, node: Any, spec: FoldSpec) -> int:
        asked = None
        while True:
            said, printed = ray.get(node.poll.remote(0.1 if asked else 1))
            if printed:
                with ExperimentFolder(spec.folder).log.open("ab") as log:
                    log.write(printed)
            for kind, *facts in said:
                if kind == "ended":
                    return facts[0]
                if kind == "trouble":
                    raise UserError(f"a node could not load the data: {one_line(facts[0], 400)}")
                if kind == "news":
                    self._tell("news", number, *facts)
                elif kind == "ask":
                    asked = _agreement(spec, facts[0])
                else:
                    self._found(_agreement(spec, facts[0]), facts[1])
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

    def _fetch(self, number: int, node: Any) -> None:
        root = self._workspace.root
        with self._fetching:
            made = ray.get(node.results.remote())
            here = shipping.listed(root, [root / place for place in made])
            # A fold that was lost may have left an artifact there, which its rerun elsewhere has since bettered.
            stale = {place for place in here if f"/{ARTIFACTS}/" in place and here[place][1] >= made[place][1]}
            ray.get(node.offer.remote([place for place in made if place not in stale]))
            while (batch := ray.get(node.take.remote())) and number in self._nodes:
                shipping.receive(root, batch)


def _agreement(spec: FoldSpec, name: str) -> Path:
    return spec.shared / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.agreed"


def _trouble(error: Exception) -> tuple[str, str] | None:
    """What a person has to mend. None for a lost node, and for this machine's full disk."""
    if isinstance(error, UserError):
        return error.cause, error.remedy
    if isinstance(error, RayTaskError):
        return (
            f"a node could not take a fold ({one_line(f'{type(error.cause).__name__}: {error.cause}', 400)}).",
            "",
        )
    if isinstance(error, RayActorError) and error.actor_init_failed:
        last = one_line(str(error).strip().rpartition("\n")[2], 300)
        return (
            f"a node could not start autokg ({last}).",
            "Install autokg[ray] in the Python that runs Ray on every node.",
        )
    if isinstance(error, RayError) or getattr(error, "errno", None) in disk.NO_SPACE:
        return None
    return f"a fold could not be sent to the cluster: {describe(error).splitlines()[0]}", ""
