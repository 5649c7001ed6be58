"""What is read from a competition's gateway, and how rows and lagged labels are fed."""

from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import served_samples
from samples import understood
from toolkit_tasks import first_fold

from autokg.agents.autopilot import moves, source
from autokg.agents.autopilot.recipe import TaskProfile
from autokg.contest import batches
from autokg.contest.folds import Folds
from autokg.export import comparison
from autokg.runtime import feeding


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    return understood(served_samples.panel(tmp_path_factory.mktemp("panel") / "files"))


def test_an_older_gateways_terms_are_read_and_the_folds_go_forward(panel):
    api, validation = panel.competition.evaluation_api, panel.competition.validation
    assert (api.server, api.data_paths, api.seconds) == ("OwnInferenceServer", ["test.csv", "lags.csv"], 60)
    assert api.wants_ids and api.batch_by == ["date_id", "time_id"]
    assert [(one.columns, one.lag, one.keys) for one in api.lags] == [
        ({"sales_lag_1": "sales"}, 1, ["time_id", "shop"])
    ]
    assert (validation.scheme, validation.column, validation.span) == ("time", "date_id", 8)
    assert panel.competition.warnings == []


def test_a_mock_up_of_zeros_costs_no_column_and_the_packages_imports_are_noted(tmp_path):
    table = served_samples.shops(40)
    test = served_samples.served_days(table, 37, 39)[0]["test.csv"].assign(price=0)
    folder = served_samples.write(tmp_path / "files", "daily", {"train.csv": table, "test.csv": test})
    (folder / "kaggle_evaluation" / "relay.py").write_text("import grpc\nimport polars as pl\n")
    competition = understood(folder).competition
    assert "price" in competition.columns and competition.output_name == "submission.parquet"
    api = competition.evaluation_api
    assert (api.value_column, api.seconds, api.lag, api.packages) == ("prediction", 300, 0, ["grpcio", "polars"])


def test_labels_in_the_test_tables_own_columns_arrive_with_the_next_row(tmp_path):
    data = understood(served_samples.daily(tmp_path / "files"))
    assert data.competition.lag_files == ["test.csv"] and data.competition.warnings == []
    revealed = pd.concat(labels for _, labels in feeding.published_batches(data, data.test, with_labels=True))
    assert revealed.sales.tolist() == data.train.sales[-6:-1].tolist()


def test_a_package_without_a_server_is_warned_of(tmp_path):
    folder = served_samples.daily(tmp_path / "files")
    (folder / "kaggle_evaluation" / "own_inference_server.py").unlink()
    competition = understood(folder).competition
    assert competition.evaluation_api is None and "no inference server" in competition.warnings[-1]


def test_validation_reveals_what_the_gateway_would_and_never_the_present(panel):
    validated = Folds.make(panel).rows(0)[1]
    rows = panel.train.iloc[validated][list(panel.test.columns)].reset_index(drop=True)
    sent = served_samples.served_days(served_samples.shops(), rows.date_id.min(), rows.date_id.max())[0]["lags.csv"]
    labels, fed = batches.LaggedLabels(panel), feeding.validation_batches(panel, rows, validated)
    assert len(fed) == 16 and sum(revealed is not None for _, revealed in fed) == 7
    for at, revealed in fed:
        batch = rows.iloc[at].reset_index(drop=True)
        served = labels.arrive(batch, [] if batch.time_id[0] else [sent[sent.date_id == batch.date_id[0]][::-1]])
        assert (served is None) == (revealed is None)
        if revealed is not None:
            assert (revealed.date_id == batch.date_id[0] - 1).all()
            pd.testing.assert_frame_equal(served, revealed)


def test_autopilots_online_move_follows_the_levels_that_it_is_fed(panel, tmp_path):
    profile, module = TaskProfile(panel.competition), ModuleType("online")
    assert moves.ONLINE in moves.suited(profile) and not profile.series
    exec(source.written(moves.ONLINE, profile), vars(module))
    train, test, task, truth = first_fold(panel, tmp_path, number=2)
    rows, model = test[: len(truth)], module.fit(train, task)
    unfed = module.predict(model, rows, task)
    feed = feeding.Feed(module, model, lambda batch, predict: predict(batch))
    fed = feed.predict_all(rows, feeding.validation_batches(panel, rows, Folds.make(panel).rows(2)[1]), task)
    fed_error, unfed_error = (np.sqrt(((one - truth) ** 2).mean()) for one in (fed, unfed))
    # A day's step of the random walk is 1, and no honest model can foresee it.
    assert 0.8 < fed_error < 0.9 * unfed_error


def test_labels_that_come_in_several_tables_wait_for_the_slowest(tmp_path):
    table = pd.DataFrame({"date_id": range(60), "price": np.sin(np.arange(60)).round(3)})
    table = table.assign(near=table.date_id + 0.5, far=-table.date_id - 0.25)
    tables = {"train.csv": table, "test.csv": table[50:][["date_id", "price"]]}
    for name, horizon in (("near", 1), ("far", 2)):
        lags = table[50:][[name]].assign(date_id=table.date_id + horizon + 1, label_date_id=table.date_id)
        tables[f"lagged/test_labels_lag_{horizon}.csv"] = lags
    data = understood(served_samples.write(tmp_path / "files", "daily", tables), targets=["near", "far"])
    assert [one.lag for one in data.competition.evaluation_api.lags] == [2, 3]
    revealed = [labels for _, labels in feeding.published_batches(data, data.test, with_labels=True)]
    assert revealed[:3] == [None] * 3
    pd.testing.assert_frame_equal(pd.concat(revealed, ignore_index=True), table[50:57].reset_index(drop=True))


def test_a_stray_or_empty_cell_in_a_batch_counts_as_missing(panel):
    assert batches.typed(panel, "price", pd.Series(["1.5", "oops"])).fillna(-1).tolist() == [1.5, -1]
    assert batches.typed(panel, "price", pd.Series([None], dtype=object)).dtype == float


def test_a_gateways_table_is_compared_by_id_under_its_own_names(tmp_path):
    (tmp_path / "scored").write_text("id,y\n1,0.5\n2,0.25\n3,1\n")
    pd.DataFrame({"id": [3, 1, 2], "prediction": [1.0, 0.5000001, 0.35]}).to_parquet(tmp_path / "served")
    compared = comparison.compare_served(tmp_path / "served", tmp_path / "scored", "submission.csv", 1e-5)
    assert compared == (3, 1, pytest.approx(0.1))
