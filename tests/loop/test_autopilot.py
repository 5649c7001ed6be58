"""The main job, with no key: from files to a good entry."""

import numpy as np
import pandas as pd
import pytest
import samples
import side_samples


def test_autopilot_plays_all_three_roles_and_beats_its_baseline(entry):
    entry.run("comment", "Try a kernel model, and no forests")
    entry.run("comment", "Think about the towns")
    entry.write("src/linear.py", "# mine")
    entry.configure(rate_limiting={"max_calls_per_hour": 1})
    baseline = entry.json("status")["best_cv"]
    entry.run("run", "--max-rounds", "1", code=21)

    plan, scores = entry.read("rounds/round_1/plan.md"), entry.json("scores", "--private")
    assert "1. **kernel**" in plan and "**extra_trees**" not in plan and "cannot follow" in plan
    assert scores["failed"] == 0 and scores["entry"]["cv"] > baseline and scores["entry"]["private"] > 0.95
    assert "0002-kernel" in entry.read("rounds/round_1/dev_log.md")
    assert "Submission: asked for" in entry.read("rounds/round_1/review.md")
    assert "tk.Kernel(task)" in entry.read("src/kernel.py") and entry.read("src/linear.py") == "# mine"
    status = entry.json("status")
    assert (status["unread_comments"], status["calls"]) == (0, 0)


@pytest.mark.thorough
def test_side_tables_are_found_and_used_in_round_0(box):
    box.run("init", "shop", "--data", side_samples.shop(box.base / "download"), "--folds", "2")
    box.run("run", "--max-rounds", "0", code=21)
    baseline, tables = box.json("experiment", "list")
    assert tables["name"] == "side_tables" and tables["cv"] < 0.6 * baseline["cv"]
    assert 'tk.Aggregates(task, "orders.csv", on="customer")' in box.read("src/side_tables.py")


@pytest.mark.thorough
def test_the_best_model_is_tried_with_added_rows_and_later_moves_keep_the_side_tables(box):
    box.run("init", "shop", "--data", side_samples.shop(box.base / "download"), "--folds", "2")
    box.run("comment", "No CatBoost, XGBoost, forests, neural nets, kernels, neighbours, linear models or tuning")
    box.run("run", "--max-rounds", "0", code=21)
    more = pd.read_csv(box.workspace / "data/raw/train.csv").drop(columns="id")
    more.assign(noise=more.noise + 1).to_csv(box.base / "more.csv", index=False)
    box.run("data", "add", box.base / "more.csv")
    box.run("run", "--max-rounds", "1", code=21)
    rows = box.json("experiment", "list")
    assert rows[2]["name"].startswith("added_rows_") and rows[2]["parent"] == "0002-side_tables" and rows[2]["gain"] > 0
    assert all(row["status"] in ("scored", "cancelled") for row in rows)
    assert "tk.Aggregates" in box.read("src/booster_enriched.py")


@pytest.mark.parametrize("runs", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_it_stops_when_it_has_nothing_left_to_try(entry, runs):
    entry.run("comment", "No boosting, forests, neural nets, kernels, neighbours or pseudo-labels")
    for _ in range(runs):
        assert "nothing left to try" in entry.run("run").stdout
        assert [row["name"] for row in entry.json("experiment", "list")] == ["booster", "linear"]


@pytest.mark.thorough
def test_a_practice_competition_from_one_table(box):
    table, _ = samples.labelled("multiclass")
    table.drop(columns="id").sort_values("y").to_csv(box.base / "table.csv", index=False)
    assert "--target" in box.run("init", "mine", "--from-table", box.base / "table.csv", code=1).stderr
    box.run("init", "mine", "--from-table", box.base / "table.csv", "--target", "y", "--folds", "2")
    train, test = (pd.read_csv(box.workspace / f"data/raw/{name}.csv") for name in ("train", "test"))
    assert "y" not in test and len(train) + len(test) == 400 and 110 < len(test) < 130
    assert abs(np.corrcoef(train["id"], train.y == "low")[0, 1]) < 0.2
    box.run("run", "--max-rounds", "0", code=21)
    assert box.json("submit")["board"] > 0.7


def test_the_demo(box):
    shown = box.run("demo", "my démo", "--max-rounds", "0").stdout
    assert "Best" in shown and "cd 'my démo'" in shown
    box.run("validate", "submissions/best.csv", cwd=box.workspace / "my démo")
    assert "Going on" in box.run("demo", "my démo", "--max-rounds", "0").stdout
