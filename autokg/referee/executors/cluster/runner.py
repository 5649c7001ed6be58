"""A worker for one fold, on a node. `node.Node` starts it in the mirror, and closes its stdin by ending."""

import pickle
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path

from threadpoolctl import ThreadpoolController

from autokg.base.errors import describe
from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.referee.executors import fold_process
from autokg.referee.executors.forks import Fork
from autokg.runtime.task import Task

_NEWS_EVERY = 1


def main() -> None:
    line, workspace = Connection(int(sys.argv[1])), Workspace(Path.cwd())
    order, competition = line.recv()
    try:
        data = Dataset.load(workspace, pickle.loads(competition))
        folds = Folds.load(workspace, data)
    except Exception as error:
        return line.send(("trouble", describe(error)))
    _agree_through(line)
    fork = Fork(lambda: fold_process.run(order, data, folds, ThreadpoolController()))
    try:
        while fork.exit_code is None:
            line.send(("news", fork.memory(), fork.core_seconds()))
            if 0 in wait([fork.sentinel, 0], _NEWS_EVERY):
                return None
        return line.send(("ended", fork.exit_code))
    finally:
        fork.end()


def _agree_through(line: Connection) -> None:
    """What folds agree on is a file where they share a disk. Here the relay keeps it."""
    turn = threading.RLock()

    def agreed(_task: Task, name: str, find: Callable[[], str]) -> str:
        with turn:
            line.send(("ask", name))
            if (text := line.recv()) is None:
                try:
                    text = find()
                finally:
                    line.send(("found", name, text))
            return text

    Task._agreed = agreed  # type: ignore[method-assign, assignment]


if __name__ == "__main__":
    main()
