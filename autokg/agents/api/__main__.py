"""python -P -m autokg.agents.api: the prompt on stdin, the workspace as working directory, events on stdout."""

import argparse
import sys
from pathlib import Path

from autokg.agents.api.events import Events
from autokg.agents.api.loop import run
from autokg.base import config
from autokg.base.errors import reported
from autokg.base.text import decode
from autokg.base.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m autokg.agents.api", description=__doc__)
    parser.add_argument("--model", help="in place of agent.model")
    parser.add_argument("--config", type=Path, help="in place of .autokg/config.json")
    parser.add_argument("--cost-left", type=float, help="stop once this many US dollars are spent")
    arguments = parser.parse_args()
    with reported():
        workspace = Workspace(Path.cwd())
        workspace.config = arguments.config or workspace.config
        settings = config.load(workspace)
        settings.agent.model = arguments.model or settings.agent.model
        outcome = run(decode(sys.stdin.buffer.read()), workspace, settings, Events(sys.stdout), arguments.cost_left)
        sys.exit(0 if outcome.kind == "ok" else 1)


if __name__ == "__main__":
    main()
