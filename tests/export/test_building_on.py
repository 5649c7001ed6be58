"""Frozen modules, added rows, side tables and stacking, from the command line to an export."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import samples
from sandbox import Sandbox

from autokg import export
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.external import added_tables
from autokg.experiments import stacking
from autokg.experiments.folder import ExperimentFolder
from autokg.export import check
from autokg.lifecycle import external_rows
from autokg.referee import imported_predictions, queue

BASE = """
import sys
sys.path.insert(0, "src")
import numpy as np
from kit.curves import squashed

def fit(train, task):
    assert (train.id[task.added] < 0).all() and train.rooms.hasnans == task.added.any()
    print("added:", task.added.sum())
    return train.groupby("town").y.mean() - 0.5, train.rooms.dtype == int

def predict(model, test, task):
    assert model[1] == (test.rooms.dtype == int) and (test.id > 0).all()
    hurry = 1 if task.has_time(10**9) else 2
    return squashed(hurry * test.height + test.town.map(model[0]).astype(float))
"""
STACKED = """
import numpy as np

def fit_predict(train, test, task):
    known, unknown = task.oof(["base", 2])
    assert list(known) == ["base", "2"] and (known.base.isna() == task.added).all()
    np.savez(task.artifacts / f"{task.fold}.npz", train=train.id, known=known.base, test=test.id, unknown=unknown.base)
    bonus = test.merge(task.table("towns"), on="town", how="left").bonus
    return 1 / (1 + np.exp(test.weight - 4 * (unknown.base - known.base.mean()) - bonus))
"""
CURVES = "import numpy as np\n\ndef squashed(x):\n    return 1 / (1 + np.exp({} * x))\n"


def score(box, name, source, *flags, code=0):
    return box.json("experiment", "run", box.write(f"src/{name}.py", source), *flags, code=code)


def stored(box, result, name):
    return np.load(box.workspace / "models" / result["id"] / name)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two experiments, a stack on them, and then changes to all that they were made from."""
    box = Sandbox(tmp_path_factory.mktemp("building"))
    table = samples.labelled(rows=1400)[0].assign(rooms=lambda table: table.index % 3)
    data = samples.write(box.base / "download", table, overview="log loss")
    (data / "towns.csv").write_text("town,bonus\nAYR,0\nBERN,0.3\nCÁDIZ,0\n")
    box.run("init", "sample", "--data", data, "--folds", "2")
    others, merit = samples.people(60, seed=5)
    original = pd.concat([others.assign(y=merit > 0), table.head(3).assign(y=True)]).drop(columns="rooms")
    with zipfile.ZipFile(box.base / "The Original.zip", "w") as archive:
        archive.writestr("all.csv", original.rename(columns={"y": "Outcome", "town": "Town"}).to_csv(index=False))
    box.said = box.run("data", "add", box.base / "The Original.zip", "--column", "outcome=y").stdout
    box.write("src/kit/curves.py", CURVES.format(-1))
    box.base_run = score(box, "base", BASE)
    box.plain = score(box, "plain", BASE, "--no-added-rows")
    box.stacked = score(box, "stacked", STACKED)
    box.listed = box.json("data")
    box.removed = box.run("data", "remove", "The_Original").stdout
    box.write("src/kit/curves.py", CURVES.format(1))
    box.namesake = score(box, "base", BASE)
    yield box
    box.close()


def test_added_rows_train_and_never_validate(built):
    assert "60 rows that train" in built.said and "3 rows with the inputs of a train row" in built.said
    assert "False as 0" in built.said and "Missing in its rows: rooms." in built.said
    runs = built.base_run, built.plain, built.namesake
    logs = [set(built.read(f"models/{run['id']}/log.txt").splitlines()) for run in runs]
    assert logs == [{"added: 60"}, {"added: 0"}, {"added: 0"}]
    assert [[table["name"] for table in run["added_tables"]] for run in runs] == [["The_Original"], [], []]
    assert built.base_run["hash"] == built.plain["hash"] and built.base_run["cv"] != built.plain["cv"]
    assert stored(built, built.base_run, "oof.npy").shape == (2, 1050, 2)
    assert built.listed[0]["experiments"] == ["0001-base", "0003-stacked"] and "2 experiments" in built.removed


def test_a_frozen_file_runs_again_with_its_own_modules_and_rows(built):
    again = built.json("experiment", "run", "models/0001-base/experiment.py")
    assert again["cv"] == built.base_run["cv"] < built.namesake["cv"] and again["modules"] == ["kit/curves.py"]
    assert again["name"] == "base"


def test_oof_gives_each_row_its_own_prediction(built):
    assert built.stacked["stacked_on"] == ["0001-base", "0002-plain"] and built.stacked["cv"] < built.base_run["cv"]
    ids = [pd.read_csv(built.workspace / f"data/raw/{side}.csv").id for side in ("train", "test")]
    oof, test = (stored(built, built.base_run, name)[..., 1] for name in ("oof.npy", "test.npy"))
    for fold in range(4):
        expected = pd.Series(np.r_[oof[fold // 2], test], pd.concat(ids))
        given = stored(built, built.stacked, f"artifacts/{fold}.npz")
        np.testing.assert_array_equal(given["known"], expected.reindex(given["train"]))
        np.testing.assert_array_equal(given["unknown"], expected[given["test"]])


def test_an_export_runs_the_parents_first_as_they_were_scored(built, tmp_path):
    bundle = export.write(Workspace(built.workspace), "stacked", tmp_path)
    assert bundle.members == ["0001-base", "0002-plain", "0003-stacked"]
    assert bundle.code.read_text().count("def squashed") == 1
    # Without its saved models, a parent is trained again on the table that has been removed.
    (shipped,) = bundle.models.iterdir()
    with zipfile.ZipFile(shipped) as whole:
        kept = {name: whole.read(name) for name in whole.namelist() if name != "saved/0001-base/1.pkl"}
    with zipfile.ZipFile(shipped, "w") as archive:
        for name, content in kept.items():
            archive.writestr(name, content)
    said = []
    assert check.run(Workspace(built.workspace), bundle, said.append).reproduced and "added: 60" in said


@pytest.mark.thorough
def test_an_exported_stack_predicts_other_test_rows_from_other_train_rows(built, alone, tmp_path):
    data = shutil.copytree(built.workspace / "data/raw", tmp_path / "input/sample")
    hidden, merit = samples.people(500, seed=9)
    hidden.assign(id=hidden.id + 10**6, rooms=1).to_csv(data / "test.csv", index=False)
    pd.read_csv(data / "train.csv")[50:].to_csv(data / "train.csv", index=False)
    alone(export.write(Workspace(built.workspace), "stacked", tmp_path / "out").code)
    assert ((pd.read_csv(tmp_path / "working/submission.csv").y > 0.5) == (merit > 0)).mean() > 0.8


@pytest.mark.thorough
def test_they_pass_their_audits(built):
    built.run("blend")
    assert [row["audit"] for row in built.json("experiment", "list")[:3]] == ["replayed"] * 3


@pytest.mark.thorough
def test_a_smoke_run_gets_its_samples_predictions(box):
    samples.init(box, "--folds", "3", kind="regression", overview="RMSE", rows=7200)
    score(box, "height", "def fit_predict(train, test, task):\n    return test.height\n")
    source = """
def fit_predict(train, test, task):
    known, unknown = task.oof("height")
    assert len(train) < 3600 and (known.height == train.height).all()
    assert (unknown.height - test.height).abs().max() < 1e-9
    return unknown
"""
    result = score(box, "sampled", source, "--smoke", code=None)
    assert result["status"] == "scored", result


def changed(workspace, identity, **fields):
    path = workspace.models / identity / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture
def copy(built, tmp_path):
    return Workspace(shutil.copytree(built.workspace, tmp_path / "copy"))


@pytest.mark.parametrize(
    ("damage", "asked", "words"),
    [
        (lambda copy: None, "trees", "no other experiment trees"),
        (lambda copy: None, "3", "no other experiment 3"),
        (lambda copy: changed(copy, "0002-plain", status="rejected"), "plain", "0002-plain has ended as rejected"),
        (lambda copy: changed(copy, "0002-plain", hash="other"), "2", "other data, folds or metric"),
        (lambda copy: (copy.models / "0002-plain/result.json").unlink(), "plain", "no score yet"),
        (lambda copy: (copy.models / "0002-plain/oof.npy").unlink(), "0002-plain", "have been removed"),
        (lambda copy: np.save(copy.models / "0002-plain/oof.npy", [1]), "2", "have changed"),
    ],
)
def test_oof_says_why_it_cannot_build_on_an_experiment(built, copy, damage, asked, words):
    damage(copy)
    with pytest.raises(UserError, match=words):
        stacking.find(ExperimentFolder.of(copy, "0003-stacked"), built.plain["hash"], asked)


def test_after_a_change_of_the_folds_an_id_means_its_rerun(built, copy):
    shutil.copytree(copy.models / "0002-plain", copy.models / "0090-plain")
    changed(copy, "0002-plain", hash="other")
    assert stacking.find(ExperimentFolder.of(copy, "0091-stacked"), built.plain["hash"], "0002-plain") == "0090-plain"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda copy: changed(copy, "0002-plain", imported=True), "stacked on 0002-plain, which holds imported"),
        (lambda copy: changed(copy, "0002-plain", status="rejected"), "which is rejected"),
        (lambda copy: (copy.models / "0001-base/modules/kit/curves.py").write_text(""), "frozen code changed"),
        (lambda copy: shutil.rmtree(copy.external), "added table The_Original is missing"),
    ],
)
def test_export_refuses_what_it_cannot_run_as_it_was_scored(copy, tmp_path, damage, words):
    damage(copy)
    with pytest.raises(UserError, match=words):
        export.write(copy, "stacked", tmp_path / "out")


@pytest.mark.thorough
def test_code_only_leaves_out_an_import_and_scores_what_is_left(copy, tmp_path):
    train, test = (pd.read_csv(copy.raw / f"{side}.csv") for side in ("train", "test"))
    np.save(tmp_path / "oof.npy", 0.1 + 0.8 * train.y.to_numpy(float))
    np.save(tmp_path / "test.npy", np.full(len(test), 0.5))
    theirs, _ = imported_predictions.add(copy, tmp_path / "oof.npy", tmp_path / "test.npy", "anna")
    try:
        with pytest.raises(UserError, match="--code-only"):
            export.write(copy, "best", tmp_path / "out")
        bundle = export.write(copy, "best", tmp_path / "out", code_only=True)
    finally:
        queue.stop_worker(copy)
    assert theirs.id not in bundle.members and bundle.entry["cv"] != theirs.cv
    assert any(warning.startswith(f"{theirs.id}: left out") for warning in bundle.warnings)
    assert check.run(copy, bundle, print).reproduced


def test_a_table_is_added_once_and_only_for_its_task(built, copy):
    file, before = copy.external / "more.csv", set(copy.external.rglob("*.parquet"))
    samples.people(9, seed=3)[0].assign(y=1).to_csv(file, index=False)
    assert external_rows.add(copy, file, None, [], []) == external_rows.add(copy, file, None, [], [])
    with pytest.raises(UserError, match="added already, as more"):
        external_rows.add(copy, file, "twice", [], [])
    samples.people(9, seed=4)[0].assign(y=1).to_csv(file, index=False)
    with pytest.raises(UserError, match="another table has been added as more"):
        external_rows.add(copy, file, None, [], [])
    assert [table["in_use"] for table in external_rows.tables(copy)] == [True]
    copy.competition.write_text(json.dumps(json.loads(copy.competition.read_text()) | {"targets": ["rooms"]}))
    assert added_tables.fitting(copy, added_tables.listed(copy)) == []
    external_rows.remove(copy, "more")
    assert set(copy.external.rglob("*.parquet")) == before and external_rows.tables(copy) == []
