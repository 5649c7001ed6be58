"""Autopilot on the cores that a model leaves idle."""

import os

import pandas as pd
import psutil
import pytest
from sandbox import until

from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.controls import Controls

# Named as one of autopilot's moves is.
FOUND = '''"""The formula, blurred."""
from shared import formula

def fit_predict(train, test, task):
    return formula(test, gamma=1.5)
'''
SHARED = """import numpy as np

def formula(rows, gamma):
    return 1 / (1 + np.exp(-4 * (2 * rows.height - gamma * rows.weight + (rows.town == "Bern"))))
"""


@pytest.mark.thorough
def test_autopilot_works_and_tunes_while_the_model_thinks_and_no_round_depends_on_it(entry):
    def fillers(**like):
        return [row for row in ledger.rows(workspace) if row.filler and like.items() <= vars(row).items()]

    workspace, gate = Workspace(entry.workspace), entry.base / "gate"
    entry.write("src/linear.py", FOUND)
    entry.write("src/shared.py", SHARED)
    entry.run("experiment", "run", "src/linear.py")
    entry.run("blend")
    labels = pd.read_csv(workspace.raw / "train.csv")[["id", "y"]].rename(columns={"y": "hint"})
    unknown = pd.read_csv(workspace.raw / "test.csv")[["id"]].assign(hint=0)
    entry.write("data/external/hints.csv", pd.concat([labels, unknown]).to_csv(index=False))
    entry.run("comment", "No catboost, xgboost or neural nets")
    plan = "echo '- C1: Agreed.' > $here/plan.md"
    entry.agent(planner=f'until [[ -e "{gate}" ]]; do sleep 0.2; done; {plan}', developer="echo no > $here/dev_log.md")
    entry.configure(round={"development_max_loops": 2}, experiment={"cores": 1})
    own_files = sorted(os.listdir(workspace.src))
    run = entry.start("run", "--max-rounds", "1", env={"AUTOKG_FILL_IDLE_CORES": "", "AUTOKG_MIN_FREE_MB": "10"})

    trial = until(lambda: fillers(parent="0002-linear", status="scored"), 240)[0]
    until(lambda: [row for row in fillers(status="scored") if row.parent != "0002-linear"], 240)
    # A hung agent must still be noticed.
    heartbeat = workspace.heartbeat.stat().st_mtime if workspace.heartbeat.exists() else 0
    assert "-auto-linear_tuned_" in trial.id and trial.hypothesis.startswith("0002-linear with gamma=")
    assert trial.hypothesis.endswith(ledger.record(workspace, "0002-linear").hypothesis)
    assert "gamma=1.5)" not in entry.read(f"models/{trial.id}/experiment.py")
    assert heartbeat < entry.workspace.joinpath("rounds/round_1/planner_1.prompt.md").stat().st_mtime
    assert entry.json("experiment", "show", "linear")["id"] == "0002-linear"
    helpers = psutil.Process(run.pid).children(recursive=True)
    gate.touch()

    said = entry.finish(run, 21).stdout
    assert said.count("Autopilot uses the cores") == 1
    assert " ! " not in said and sorted(os.listdir(workspace.src)) == own_files
    assert entry.calls() == ["planner 1", "developer 1", "developer 1", "reviewer 1"]
    assert "Those named `auto-" in entry.read("rounds/round_1/developer_1.prompt.md")
    assert fillers(id=trial.id, audit="replayed") and fillers(audit="trusted")
    assert not fillers(status="queued") and not fillers(status="failed") and not fillers(name="catboost")
    assert not [path for path in workspace.models.glob("*/experiment.py") if "hints" in path.read_text()]
    until(lambda: not [one for one in helpers if one.is_running() and one.status() != psutil.STATUS_ZOMBIE])

    entry.run("entry", "exclude", "linear")
    assert trial.id in Controls.load(workspace).barred(workspace, ledger.rows(workspace))
