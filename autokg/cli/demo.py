"""The first half of `autokg demo`: makes the current folder a workspace."""

import tempfile
from pathlib import Path

from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition, Overrides
from autokg.views import task as task_view

_NAME = "demo"


def command() -> None:
    workspace = Workspace(Path.cwd())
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
        told = Overrides(targets=["progression"], metric="rmse")
        competition = create(workspace, _NAME, Origin(table=table), told, "autopilot")
    options.show(task_view.describe(competition))
