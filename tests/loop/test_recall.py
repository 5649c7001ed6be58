"""What a model invents in one competition, autopilot uses in the next."""

import numpy as np
import pandas as pd
import pytest
import samples
from agents_script import PLANNER
from sandbox import Sandbox

INVENTION = """
cat > src/waves.py <<'PYTHON'
import numpy as np

def strongest_period(values, target):
    periods = np.geomspace(3, 30, 3000)
    return periods[np.abs(np.exp(2j * np.pi * values / periods[:, None]) @ (target - target.mean())).argmax()]

def phases(values, period):
    return np.column_stack([values, np.sin(2 * np.pi * values / period), np.cos(2 * np.pi * values / period)])
PYTHON
cat > src/periodic.py <<'PYTHON'
"A number may act through a cycle, which a periodogram finds."
import numpy as np
from sklearn.linear_model import Ridge
from waves import phases, strongest_period

def fit_predict(train, test, task):
    target = train[task.targets[0]].to_numpy()
    numbers = [name for name, kind in task.columns.items() if kind == "number"]
    periods = {name: strongest_period(train[name].to_numpy(), target) for name in numbers}
    known, new = (np.hstack([phases(rows[name], periods[name]) for name in numbers]) for rows in (train, test))
    return Ridge().fit(known, target).predict(new)
PYTHON
autokg experiment run src/periodic.py > $here/dev_log.md
"""
REVIEW = """echo '{"submit": false}' > .autokg/status.json
printf '## Lessons\\n- 0002-periodic: Look for cycles where trees find nothing.\\n' > $here/review.md"""


def enter(box, name, columns, period, seed):
    rng = np.random.RandomState(seed)
    table = pd.DataFrame({"id": np.arange(400)} | {column: rng.uniform(0, 900, 400).round(2) for column in columns})
    table["y"] = np.sin(2 * np.pi * table[columns[0]] / period) + table[columns[1]] / 900 + 0.2 * rng.normal(size=400)
    box.run("init", name, "--data", samples.write(box.base / "data", table, overview="RMSE"), "--folds", "2")


def autopilots_error(box):
    """On the test rows of a competition with other columns and another period."""
    enter(box, "meters", ["reading", "load", "depth"], 13.7, seed=1)
    # These only make the test slower.
    box.run("comment", "No neural nets, CatBoost, XGBoost or forests")
    box.run("run", "--agent", "autopilot", "--max-rounds", "1", code=21)
    entry, answers = (pd.read_csv(path) for path in (box.workspace / "submissions/best.csv", box.base / "answers.csv"))
    return float(np.sqrt(((entry.y - answers.y) ** 2).mean()))


@pytest.fixture
def other(tmp_path):
    made = []
    yield lambda name: made.append(Sandbox(tmp_path / name)) or made[-1]
    for one in made:
        one.close()


@pytest.mark.thorough
def test_a_models_technique_lowers_autopilots_error_elsewhere_unless_it_was_imported(box, other):
    enter(box, "tides", ["hour", "wind"], 7, seed=0)
    roles = f"planner) {PLANNER};; developer) {INVENTION};; reviewer) {REVIEW};;"
    box.program("model", f"here=rounds/round_$AUTOKG_ROUND\ncat > /dev/null\ncase $AUTOKG_ROLE in {roles} esac")
    box.configure(agent={"cli_tool": "command", "command": ["model"]})
    box.run("run", "--max-rounds", "1", code=21)
    (case,) = box.json("cases", "search", "strongest_period")
    assert case["lesson"] == "Look for cycles where trees find nothing." and list(case["modules"]) == ["waves.py"]
    box.run("cases", "export", box.base / "all.zip")

    stranger = other("stranger")
    stranger.run("cases", "import", box.base / "all.zip")
    without = autopilots_error(stranger)
    assert case["id"] in [match["case"]["id"] for match in stranger.json("cases", "retrieve")["matches"]]
    assert not [path for path in stranger.workspace.rglob("*.py") if "period" in path.read_text()]

    owner = other("owner")
    owner.env["HOME"] = box.env["HOME"]
    assert autopilots_error(owner) < 0.5 * without
    (row,) = [row for row in owner.json("experiment", "list") if row["name"].startswith("recalled_periodic_")]
    assert row[
        "audit"
    ] == "replayed" and f"of the entry in tides. It did well on similar tasks (case {case['id']})" in (
        owner.read("rounds/round_1/plan.md")
    )
    found = {one["problem"]["competition"]: one for one in owner.json("cases", "search", "strongest_period")}
    assert list(found["tides"]["reuse"].values()) == ["success"] and found["meters"]["lesson"] == case["lesson"]
