"""The data's figures find what was planted, and nothing where nothing was."""

import json

import numpy as np
import pandas as pd
import pytest
import samples
import story

from autokg.base.workspace import Workspace
from autokg.contest.exploring import figures, importance
from autokg.referee import exploration
from autokg.views import report


def test_planted_signal_shift_and_gaps_are_found(tmp_path):
    random, rows = np.random.RandomState(0), 2400
    is_test = np.arange(rows) % 3 == 0
    table = pd.DataFrame({name: random.normal(size=rows).round(3) for name in ("alone", "left", "right", "noise")})
    table.insert(0, "id", range(rows))
    table["moved"] = random.normal(size=rows).round(3) + 2 * is_test
    table["gaps"] = table["noise"].mask(random.rand(rows) < np.where(is_test, 0.5, 0.1))
    table["town"] = random.choice(list("abcdefgh"), rows)
    table["y"] = (table["alone"] + 1.5 * np.sign(table["left"] * table["right"])).round(3)
    data = samples.understood(samples.write(tmp_path / "download", table, overview="RMSE", held_out=is_test))
    found = figures.gather(data, 100)
    columns = {column["name"]: column for column in found["columns"]}
    assert (
        columns["alone"]["signal"] > 0.2 and max(columns[name]["signal"] for name in ("left", "noise", "town")) < 0.02
    )
    # Two normal distributions that are two deviations apart differ by 0.68.
    assert columns["moved"]["shift"] == pytest.approx(0.68, abs=0.06)
    assert max(columns[name]["shift"] for name in ("alone", "noise", "town")) == 0
    assert (columns["gaps"]["missing"], columns["gaps"]["missing_in_test"]) == pytest.approx((0.1, 0.5), abs=0.05)
    assert columns["town"]["picture"]["levels"][-1] == "(others)" and sum(
        found["targets"][0]["train"]
    ) == pytest.approx(1, 1e-3)

    weighed = importance.gather(data, found["columns"])
    assert weighed["importance"]["left"] > 0.3 > 0.02 > weighed["importance"]["noise"]
    assert weighed["apart"] > 0.85
    assert importance.gather(data, [columns["alone"], columns["town"]])["apart"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("multiclass", "accuracy"),
        pytest.param("multilabel", "AUC", marks=pytest.mark.thorough),
        pytest.param("two_values", "RMSE", marks=pytest.mark.thorough),
    ],
)
def test_every_kind_of_task_and_column_is_drawn(tmp_path, kind, metric):
    table, targets = samples.labelled(kind, rows=120)
    odd = {
        "empty": np.nan, "constant": 1, "huge": np.resize([1e300, -1e300, np.inf, 0.5], 120),
        "day": pd.date_range("2020-01-01", periods=120).astype(str)[np.random.RandomState(0).permutation(120)],
        "words": [f"some few more words {'x' * n}" for n in range(120)],
        "tags": [json.dumps([1] * (n % 3)) for n in range(120)],
    }  # fmt: skip
    data = samples.understood(samples.write(tmp_path / "download", table.assign(**odd), targets, metric))
    assert {"date", "text", "list"} <= set(data.competition.columns.values())
    workspace = Workspace(next(tmp_path.glob("raw-*")))
    data.competition.save(workspace)
    exploration.study(workspace, data)
    assert report.write(workspace, workspace.report) == []
    page = workspace.report.read_text()
    assert all(f">{name}<" in page.partition("<h3>Target</h3>")[2].partition("<h3>")[0] for name in targets)


def test_figures_of_another_task_are_not_shown(workspace, built):
    assert "Feature importance" in built().text
    story.set_metric(workspace, "accuracy")
    assert "It has not been explored yet." in built().text
