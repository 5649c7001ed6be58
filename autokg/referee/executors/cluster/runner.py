"""A worker for one fold, on a node. `node.Node` starts it in the mirror, and closes its stdin by ending."""

import pickle
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path

from autokg.base.errors import describe
from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.referee.executors import fold_process
from autokg.runtime.forks import Fork
from autokg.runtime.task import Agree

_REPORT_SECONDS = 1


def main() -> None:
    connection, workspace = Connection(int(sys.argv[1])), Workspace(Path.cwd())
    spec, competition = connection.recv()
    try:
        data = Dataset.load(workspace, pickle.loads(competition))
        folds = Folds.load(workspace, data)
    except Exception as error:
        return connection.send(("trouble", describe(error)))
    fork = Fork(lambda: fold_process.run(spec, data, folds, _agree_through(connection)))
    try:
        while fork.exit_code is None:
            connection.send(("news", fork.memory(), fork.core_seconds()))
            if 0 in wait([fork.sentinel, 0], _REPORT_SECONDS):
                return None
        return connection.send(("ended", fork.exit_code))
    finally:
        fork.end()


def _agree_through(connection: Connection) -> Agree:
    """Folds that share a disk agree through a file. On a cluster, the relay keeps that file."""
    lock = threading.RLock()

    def agree(name: str, find: Callable[[], str]) -> str:
        with lock:
            connection.send(("ask", name))
            if (text := connection.recv()) is None:
                try:
                    text = find()
                finally:
                    connection.send(("found", name, text))
            return text

    return agree


if __name__ == "__main__":
    main()
