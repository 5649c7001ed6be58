"""A change of the task, by the user and by an agent, through the real commands and loop."""

import pandas as pd
import pytest
from agents_script import PLANNER


def test_an_agent_requests_other_folds_and_the_user_changes_the_metric(entry):
    asking = "autokg validation set --group town --reason 'towns differ' > $here/said; cp competition.json $here/then"
    entry.agent(planner=f"{asking}; {PLANNER}")
    entry.program("tell", f'echo "$AUTOKG_EVENT $1" >> "{entry.base}/told"')
    entry.configure(notify={"command": ["tell"]})
    (old,) = entry.json("cases")
    said = entry.run("run", "--max-rounds", "1", code=21).stdout
    assert "Requested: the folds from 2 stratified to 2 grouped by town" in entry.read("rounds/round_1/said")
    assert '"grouped"' not in entry.read("rounds/round_1/then")
    assert "The planner has changed the folds" in said and "towns differ" in (entry.base / "told").read_text()
    assert "by the planner: the folds" in entry.read("rounds/round_1/developer_1.prompt.md")
    scores = entry.json("scores")
    assert (scores["outdated"], scores["experiments"][0]["id"]) == (1, "0002-booster")
    cases = entry.json("cases")
    assert old["id"] not in [case["id"] for case in cases]
    assert {case["problem"]["validation"] for case in cases} == {"grouped"}

    chances = pd.read_csv(entry.workspace / "submissions/best.csv").y
    assert "Queued to run again: 0004-booster" in entry.run("task", "--metric", "accuracy").stdout
    assert pd.read_csv(entry.workspace / "submissions/best.csv").y.tolist() == (chances > 0.5).astype(int).tolist()
    assert entry.json("cases") == []

    assert "2 results ranked again" in entry.run("task", "--metric", "auc").stdout
    assert sorted(case["id"] for case in entry.json("cases")) == sorted(case["id"] for case in cases)
    assert entry.json("status")["best_cv"] == scores["entry"]["cv"]


@pytest.mark.thorough
def test_the_old_entry_stands_while_nothing_scores_on_the_new_folds(entry):
    before = entry.read("submissions/best.csv")
    entry.configure(experiment={"timeout_minutes": 1e-6}, round={"development_max_loops": 1})
    entry.agent(developer="true")
    entry.run("validation", "set", "--folds", "3")
    said = entry.run("run", "--max-rounds", "1", code=21).stdout
    assert "auc not known, from 0001-booster, the entry from before the change" in said
    assert "the entry from before" in entry.run("blend").stdout and entry.json("status")["best_cv"] is None
    assert entry.read("submissions/best.csv") == before
