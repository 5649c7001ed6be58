"""autokg experiment import"""

import numpy as np
import pandas as pd
import pytest
import samples
from referee.bench import Bench

from autokg.base.errors import UserError
from autokg.experiments import ledger
from autokg.referee import imported_predictions, prediction_files


def chance(table, error=1.0):
    noise = np.random.RandomState(0).normal(size=len(table))
    return 1 / (1 + np.exp(table.weight - 2 * table.height + error * noise))


def test_a_teammate_s_predictions_join_the_entry_marked_and_can_be_taken_out(box):
    samples.init(box, "--folds", "2")
    train, test = (pd.read_csv(box.workspace / f"data/raw/{name}.csv") for name in ("train", "test"))
    train[["id", "y"]].assign(pred=chance(train))[::-1].to_csv(box.workspace / "anna_oof.csv", index=False)
    test[["id"]].assign(y=chance(test))[::-1].to_parquet(box.workspace / "anna_test.parquet")
    files = ("experiment", "import", "anna_oof.csv", "anna_test.parquet")
    assert "only the user" in box.run(*files, env={"AUTOKG_ROLE": "developer"}, code=1).stderr

    record = box.json(*files)
    assert (record["id"], record["audit"], record["warnings"]) == ("0001-anna", "unverified", [])
    ranks, positives = chance(train).rank()[train.y == 1].sum(), train.y.sum()
    assert record["cv"] == pytest.approx((ranks - positives * (positives + 1) / 2) / positives / (300 - positives))
    assert "100%  0001-anna  (unverified)" in box.run("blend").stdout
    assert box.json("blend")["unverified"] == ["0001-anna"]
    written = pd.read_csv(box.workspace / "submissions/best.csv")
    np.testing.assert_allclose(written.y, chance(test), atol=1e-6)

    assert "from a constant" in box.run("experiment", "import", "--remove", "anna").stdout
    assert pd.read_csv(box.workspace / "submissions/best.csv").y.nunique() == 1


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """The classes low, mid and top, with `good` predictions for the train rows."""
    bench = Bench(
        tmp_path_factory.mktemp("three"), samples.labelled("multiclass", 120)[0], repeats=3, metric="log_loss", folds=2
    )
    values = np.random.RandomState(0).dirichlet([1, 1, 1], 60)
    bench.good = pd.DataFrame(values, columns=["low", "mid", "top"]).assign(id=bench.data.train.id)
    return bench


def saved(folder, content, name="oof"):
    path = folder / (f"{name}.csv" if isinstance(content, pd.DataFrame) else f"{name}.npy")
    content.to_csv(path, index=False) if isinstance(content, pd.DataFrame) else np.save(path, content)
    return path


FORMS = {
    "shuffled rows and columns": lambda good: good.sample(frac=1, random_state=0).iloc[:, ::-1],
    "prefixed and in capitals": lambda good: good.rename(columns=lambda name: f"P_{name}" if name != "id" else "ID"),
    "ids as floats, and extra rows": lambda good: pd.concat([good, good[:1].assign(id=0.5)]),
    "no ids": lambda good: good.drop(columns="id"),
    "an array": lambda good: good.to_numpy()[:, :3],
    "an array with repeats": lambda good: np.stack([good.to_numpy()[:, :3]] * 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_same_predictions(three, tmp_path, form):
    read = prediction_files.out_of_fold(saved(tmp_path, FORMS[form](three.good)), three.scorer)
    np.testing.assert_allclose(read.values, [three.good.to_numpy()[:, :3]] * 3, atol=1e-6)


FAULTS = {
    "lacks 2 of the 60 train ids: '1', '3'": lambda good: good[2:],
    "repeats the ids '1'": lambda good: pd.concat([good, good[:1]]),
    "has 59 rows, and there are 60 train rows": lambda good: good.to_numpy()[1:, :3],
    "Name them low, mid, top": lambda good: good.set_axis(["p0", "p1", "p2", "id"], axis=1),
    "has '' for mid in row 4": lambda good: good.assign(mid=good.mid.mask(good.index == 3)),
    "between 0 and 1": lambda good: good.assign(top=good.top * 9),
    "have 2 columns": lambda good: good.to_numpy()[:, :2],
    "no array of numbers": lambda good: good.to_numpy().astype(object),
    "holds 2 repeats": lambda good: np.stack([good.to_numpy()[:, :3]] * 2),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_refused_with_its_cause(three, tmp_path, cause):
    with pytest.raises(UserError, match=cause):
        prediction_files.out_of_fold(saved(tmp_path, FAULTS[cause](three.good)), three.scorer)


def test_the_true_labels_are_never_taken_for_predictions(three, tmp_path):
    with pytest.raises(UserError, match="holds the true y"):
        prediction_files.out_of_fold(saved(tmp_path, three.data.train[["id", "y"]]), three.scorer)


def test_doubts_are_voiced_only_where_there_is_cause(tmp_path):
    table = samples.labelled()[0]
    bench = Bench(tmp_path, table, repeats=3, metric="log_loss", folds=2)
    bench.add("own", chance(table))
    train, test = bench.data.train, bench.data.test

    def warnings(oof, for_test=None, **columns):
        files = (
            saved(tmp_path, pd.DataFrame({"oof": oof, **columns})),
            saved(tmp_path, chance(test) if for_test is None else for_test, "test"),
        )
        return " ".join(imported_predictions.add(bench.workspace, *files, None)[0].warnings)

    assert warnings(chance(train), fold=5 - bench.scorer.folds.assignment[1]) == ""
    assert "other folds" in warnings(chance(train, 1.1), kfold=np.arange(200) % 2)
    assert "too good to be true" in warnings(0.02 + 0.96 * train.y)
    assert "no better than a constant" in warnings(chance(train)[::-1].to_numpy())
    assert "all 0 or 1" in warnings(chance(train), chance(test).round())
    assert "one scale" in warnings(chance(train), chance(test) / 100)
    warnings(chance(train), chance(test) / 100)
    assert len(bench.ranked()) == 7


def test_shuffled_folds_are_noticed_in_a_forecast(tmp_path):
    days = pd.date_range("2020-01-01", periods=200)
    table = pd.DataFrame({"day": days.astype(str), "x": np.arange(200) % 7, "y": np.sin(np.arange(200)).round(3)})
    bench = Bench(tmp_path, table, held_out=np.arange(200) >= 180, metric="rmse", id_column="day")
    oof = pd.DataFrame({"day": days[:180].strftime("%Y-%m-%dT%H:%M"), "y": table.y[:180] + np.cos(np.arange(180)) / 2})
    files = saved(tmp_path, oof), saved(tmp_path, table.y[180:].to_numpy(), "test")
    assert "did not go forward" in imported_predictions.add(bench.workspace, *files, None)[0].warnings[0]
    saved(tmp_path, oof.assign(y=oof.y * 0.9).iloc[bench.scorer.folds.validated])
    assert imported_predictions.add(bench.workspace, *files, None)[0].warnings == []


def test_what_stacks_on_an_import_goes_with_it_and_nothing_else_can_be_taken_out(tmp_path):
    table = samples.labelled()[0]
    bench = Bench(tmp_path, table, metric="auc", folds=2)
    imported, own = bench.add("theirs", chance(table), imported=True), bench.add("own", chance(table))
    above = bench.add("above", chance(table), stacked_on=[own, imported])
    top = bench.add("top", chance(table), stacked_on=[above])
    with pytest.raises(UserError, match="was not imported"):
        imported_predictions.remove(bench.workspace, "own")
    assert imported_predictions.remove(bench.workspace, "theirs") == [imported, above, top]
    assert [row.id for row in ledger.audited(bench.workspace, bench.competition)] == [own]
