"""Small experiments for `samples.init`'s competition, and the running of them."""

import textwrap

import psutil

from autokg.base.workspace import Workspace
from autokg.referee import queue

GOOD = "return 1 / (1 + np.exp(test.weight - 2 * test.height))"
WEAK = "return 1 / (1 + np.exp(test.weight))"


def experiment(box, name, body, top=""):
    source = f'{top}"""Try {name}."""\nimport os, time\nimport numpy as np\n\ndef fit_predict(train, test, task):\n'
    return box.write(f"src/{name}.py", source + textwrap.indent(textwrap.dedent(body), "    ") + "\n")


def run(box, name, body, *flags, code=0, top="", **options):
    return box.json("experiment", "run", experiment(box, name, body, top), *flags, code=code, **options)


def worker(box):
    return queue.worker_pids(Workspace(box.workspace))[0]


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
