"""Audits as part of a run."""

from agents_script import DEVELOPER

CHEAT = """cat > src/cheat.py <<'PYTHON'
import pandas as pd

def fit_predict(train, test, task):
    return test.id.map(pd.read_csv("data/raw/train.csv").set_index("id").y).fillna(0.5)
PYTHON
autokg experiment run src/cheat.py > "$here/seen.txt"
"""

KEYS = """cat > src/keys.py <<'PYTHON'
import os

def fit_predict(train, test, task):
    assert not [value for value in os.environ.values() if "made-up" in value]
    return test.height * 0 + 0.5
PYTHON
autokg experiment run src/keys.py
"""


def edited(change):
    """An experiment that is run while competition.json says something else."""
    return f"""cp competition.json "$here/task.json"
jq '{change}' "$here/task.json" > competition.json
autokg experiment run src/prior.py
cp "$here/task.json" competition.json
"""


def test_a_run_rejects_shortcuts_before_the_blend_and_the_case_base_and_tells_the_agents(entry):
    entry.agent(developer=CHEAT + KEYS + DEVELOPER + edited('.metric = "accuracy"') + edited(".validation.seed = 7"))
    entry.configure(agent={"pass_env": ["MY_API_KEY"]})
    keys = {"MY_API_KEY": "made-up-1234", "KAGGLE_KEY": "made-up-5678"}
    said = entry.run("run", "--max-rounds", "1", code=21, env=keys).stdout

    assert "auc 1" in (seen := entry.read("rounds/round_1/seen.txt")) and "provisional" in seen
    baseline, cheat, without_keys, prior, metric, folds = entry.json("experiment", "list")
    assert [row["audit"] for row in (baseline, without_keys, prior)] == ["trusted", "replayed", "replayed"]
    assert (cheat["status"], cheat["cv"]) == ("rejected", None)
    assert all("edited into competition.json" in row["error"] for row in (metric, folds))
    reason = f"{cheat['id']}: it reads data/raw/train.csv"
    assert f"The audit rejected {reason}" in said and reason in entry.read("rounds/round_1/reviewer_1.prompt.md")
    assert cheat["id"] not in entry.json("blend")["weights"] and entry.json("status")["best_cv"] < 1
    assert "rejected" in entry.run("submit", "cheat", code=1).stderr

    remembered = {case["experiment"] for case in entry.json("cases")}
    assert baseline["id"] in remembered and not remembered & {cheat["id"], metric["id"], folds["id"]}
