"""Usage: autokg demo [DIR] [--time-limit 20s]

Makes a practice competition in DIR (default: autokg-demo) from a table that scikit-learn ships, and lets
autopilot work on it briefly. It needs no key and no network. Given the same DIR again, it goes on from there.
It takes the options of `autokg run`.

Examples:
  autokg demo
  autokg demo /tmp/trial --time-limit 1m
"""

import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

from autokg.base.workspace import Workspace, autokg_command
from autokg.cli import grammar, options, run
from autokg.contest.competition import Competition, Overrides
from autokg.views import task as task_view

_NAME = "demo"


def main(given: grammar.Arguments) -> None:
    flags = {"--agent": "autopilot", "--time-limit": "20s", **given.options}
    run.loop_arguments(flags)
    folder = given.words[-1] if given.words else "autokg-demo"
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    _create(Workspace(Path.cwd()))
    options.show("")
    # Ctrl-C reaches the run too, which then ends in good order.
    signal.signal(signal.SIGINT, lambda *_: None)
    code = subprocess.call(autokg_command("run", *(f"{flag}={value}" for flag, value in flags.items())))
    if code not in (0, 21, 22):
        raise SystemExit(code)
    options.show(f"\nThat was the demo. Its workspace, where those commands work: cd {shlex.quote(folder)}")


def _create(workspace: Workspace) -> None:
    if workspace.competition.exists() and Competition.load(workspace).name == _NAME:
        options.show("Going on with the demo that is here.")
        return
    from sklearn.datasets import load_diabetes

    from autokg.lifecycle.creation import Origin, create

    options.show("The demo predicts how diabetes progresses in a year (Efron et al. 2004, shipped by scikit-learn).\n")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "diabetes.csv"
        frame = load_diabetes(as_frame=True, scaled=False).frame
        frame.rename(columns={"target": "progression"}).to_csv(table, index=False)
        overrides = Overrides(targets=["progression"], metric="rmse")
        competition = create(workspace, _NAME, Origin(table=table), overrides, "autopilot")
    options.show(task_view.describe(competition))
