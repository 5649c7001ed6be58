"""Submissions whose ids are put together from columns, and series that come with a column for each period."""

import numpy as np
import pandas as pd
import pytest
from reshaped_downloads import entry, save
from samples import understood

from autokg.agents.autopilot import side_tables
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest import layouts
from autokg.contest.folds import Folds
from autokg.contest.hosts.item_answers import ItemAnswers
from autokg.contest.understanding import NotUnderstood
from autokg.referee.item_scorer import scorer_for
from autokg.referee.scorer import Scorer

DAYS = pd.date_range("2024-01-01", periods=30)
RMSE = "Scored by RMSE."


def sales():
    """A full grid of shops and goods with the same numbers, so that only the ids' order tells them apart."""
    grid = pd.MultiIndex.from_product([range(1, 5), range(1, 5), DAYS], names=["shop", "good", "day"])
    table = grid.to_frame(index=False)
    table["town"] = table.shop.map({1: "New_York", 2: "NA", 3: "St. Ives", 4: "Ayr"})
    return table.assign(sold=sold(table) + np.random.RandomState(0).rand(len(table)))


def sold(rows):
    return 1000 * rows.shop + 100 * rows.good + pd.to_datetime(rows.day).dt.day


def download(tmp_path, spelled, overview=RMSE, header="Id", shuffled=True, **more):
    table = sales()
    train, test = table[table.day < DAYS[24]], table[table.day >= DAYS[24]].drop(columns="sold")
    truth = pd.DataFrame({header: [spelled.format(**row) for row in test.to_dict("records")], "sold": sold(test)})
    truth = truth.sample(frac=1, random_state=0) if shuffled else truth
    tables = {"train": train, "test": test, "sample_submission": truth.assign(sold=0)} | more
    named = {name: table for name, table in tables.items() if table is not None}
    return save(tmp_path / "download", overview, **named), truth.astype(str).reset_index(drop=True)


def assert_right(data, truth):
    written = entry(data, sold(data.test))
    assert written.iloc[:, 0].tolist() == truth.iloc[:, 0].tolist()
    assert written.sold.astype(float).tolist() == truth.sold.astype(float).tolist()


@pytest.mark.parametrize(
    ("spelled", "header"),
    [
        ("{good}_{shop}_{day:%Y-%m-%d}", "good_shop_day"),
        ("row-{day:%Y%m%d}:{town}/g{good:03}", "Id"),
        pytest.param("{town}_{good}_{day:%Y-%m-%d}", "Id", marks=pytest.mark.thorough),
    ],
)
def test_each_test_row_is_submitted_under_its_own_id(tmp_path, spelled, header):
    shops = pd.DataFrame({"shop": range(1, 5), "area": [5, 9, 2, 7]})
    folder, truth = download(tmp_path, spelled, header=header, shops=shops, old_sales=sales())
    data = understood(folder, folds=2)
    found = data.competition
    assert (found.task_file.layout, found.validation.column, found.validation.folds) == ("compound_ids", "day", 2)
    assert "shops.csv" in data.files.paths and "old_sales.csv" not in data.files.paths
    assert not [warning for warning in found.warnings if "ids are read as" in warning]
    assert_right(data, truth)
    joined = side_tables.trial(Workspace(data.raw.parent.parent), found, {})
    assert joined.features[:-1] == ('Aggregates(task, "shops.csv", on="shop")',)


def test_ids_in_the_test_tables_order_stay_a_plain_table_and_a_doubtful_order_is_said(tmp_path):
    spelled = "{shop}_{good}_{day:%Y-%m-%d}"
    assert understood(download(tmp_path / "same", spelled, shuffled=False)[0]).competition.task_file is None
    warnings = understood(download(tmp_path / "other", spelled)[0]).competition.warnings
    assert "read as shop, good" in " ".join(warnings)


def test_with_no_test_table_the_ids_give_the_test_rows(tmp_path):
    past = sales().query("day < '2024-01-25'")
    folder, truth = download(tmp_path, "{town}_{good}_{day:%Y-%m-%d}", train=None, test=None, visits=past)
    data = understood(folder)
    assert data.competition.validation.scheme == "time" and set(data.test) == {"item", "town", "good", "day", "shop"}
    assert_right(data, truth)


def people():
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"id": [f"{n:03}" for n in range(80)], "x": rng.rand(80), "z": rng.rand(80)})
    return table.assign(age=table.x + table.z, age_max=table.x - table.z, kind=rng.choice(["a", "b", "c"], 80))


@pytest.mark.parametrize("has_test", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_an_id_may_name_a_target(tmp_path, has_test):
    table = people().drop(columns="kind")
    truth = {f"{row.id}_{name}": getattr(row, name) for row in table[60:].itertuples() for name in ("age_max", "age")}
    sample, inputs = pd.DataFrame({"id": list(truth), "Predicted": 0}), table[["id", "x", "z"]]
    tables = {"train": table[:60], "test": inputs[60:]}
    tables = tables if has_test else {"train": table[:60].drop(columns=["x", "z"]), "measures": inputs}
    data = understood(save(tmp_path / "download", RMSE, sample_submission=sample, **tables))
    assert data.competition.targets == ["age_max", "age"] and ("id" in data.test) != has_test
    written = entry(data, table[60:][["age_max", "age"]])
    assert dict(zip(written["id"], written.Predicted.astype(float), strict=True)) == pytest.approx(truth)


def test_an_id_may_name_a_class(tmp_path):
    table = people()[["id", "x", "kind"]]
    sample = pd.DataFrame({"row": [f"{name}-{key}" for name in "cab" for key in table.id[60:]], "chance": 0.3})
    folder = save(tmp_path / "download", train=table[:60], test=table[60:][["id", "x"]], sample_submission=sample)
    data = understood(folder)
    assert (data.competition.metric, data.competition.classes) == ("log_loss", ["c", "a", "b"])
    written = entry(data, [[0.5, 0.3, 0.2]] * 20)
    assert written.groupby(written.row.str[0]).chance.agg(set).to_dict() == {"c": {"0.5"}, "a": {"0.3"}, "b": {"0.2"}}


def test_a_wrong_flag_is_an_error_and_a_failed_layout_is_named(tmp_path):
    folder, _ = download(tmp_path, "{town}_{good}_{day:%Y-%m-%d}", test=None)
    with pytest.raises(UserError, match="--group names nothing") as raised:
        understood(folder, group="nothing")
    assert not isinstance(raised.value, NotUnderstood)
    sales().assign(sold=1)[:400].to_csv(folder / "train.csv", index=False)
    with pytest.raises(NotUnderstood, match=r"look like a table whose submission has compound ids.*fewer than two"):
        understood(folder)


@pytest.mark.parametrize("is_wide", [True, False])
@pytest.mark.parametrize("is_dated", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_series_with_a_column_for_each_period(tmp_path, is_wide, is_dated):
    periods = [f"{day:%Y-%m-%d}" if is_dated else f"d_{day.day}" for day in DAYS]
    wide = pd.DataFrame([[f"p_{n}", "ab"[n % 2], *(100.5 * n + DAYS.day)] for n in range(12)])
    wide = wide.set_axis(["page", "site", *periods], axis=1)
    if is_wide:
        truth = wide[["page", *periods[24:]]].set_axis(["id", *(f"F{n}" for n in range(1, 7))], axis=1)[::-1]
    else:
        long = wide.melt("page", periods[24:], "period", "visits")
        truth = pd.DataFrame({"id": long.page + "_" + long.period, "visits": long.visits})
    sample = truth.assign(**dict.fromkeys(truth.columns[1:], 0))
    histories = {"history": wide.drop(columns=periods[24:]), "shorter": wide.drop(columns=periods[20:])}
    data = understood(save(tmp_path / "download", RMSE, **histories, sample=sample), train="history.csv")
    assert not list(data.files.folder.rglob("shorter*"))
    time = data.competition.validation.column
    assert data.competition.validation.scheme == "time" and len(data.train) == 12 * 24 and "site" in data.test
    day = data.test[time].dt.day if is_dated else data.test[time]
    written = entry(data, 100.5 * data.test.page.str[2:].astype(int) + day).set_index("id").astype(float)
    pd.testing.assert_frame_equal(written, truth.set_index("id"))


def test_a_metric_file_scores_the_items_in_cv_and_at_the_local_host(tmp_path):
    folder, truth = download(tmp_path, "{town}_{good}_{day:%Y-%m-%d}")
    source = "def score(solution, submission, row_id_column_name):\n    return {}\n"
    worst = source.format("((solution.sold - submission.sold).abs() * solution.good).max()")
    data = understood(folder, metric="worst.py", metric_source=worst)
    assert (data.competition.layout, data.competition.direction) == ("compound_ids", "minimize")
    assert type(scorer_for(data, Folds.make(data))) is Scorer
    entry(data, sold(data.test) + 2)
    answers = ItemAnswers(data, truth, pd.Series("public", truth.index), tmp_path / "out")
    assert answers.score(data.raw.with_name("entry.csv"), "public") == 8


def test_a_layout_that_trips_over_the_files_shuts_no_door(tmp_path, monkeypatch):
    monkeypatch.setattr(layouts, "LAYOUTS", [layouts.Layout("odd things", lambda _: [][0]), *layouts.LAYOUTS])
    assert understood(download(tmp_path / "a", "{town}_{good}_{day:%Y-%m-%d}")[0]).competition.layout == "compound_ids"
    plain = understood(download(tmp_path / "b", "{town}_{good}_{day:%Y-%m-%d}", shuffled=False)[0]).competition
    assert "could not be checked for odd things (IndexError" in plain.warnings[-1]


@pytest.mark.thorough
def test_a_dropped_column_stays_out_when_the_task_file_is_edited(box):
    box.run("init", "sales", "--data", download(box.base, "{town}_{good}_{day:%Y-%m-%d}")[0], "--drop", "town")
    box.run("task", "--task", box.write("task.py", box.read("task.py") + "# Mine.\n"))
    assert "town" not in box.read("competition.json")["columns"] and "good" in box.read("competition.json")["columns"]
