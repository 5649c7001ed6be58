"""Other shapes of task, with the toolkit among them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

from autokg import export
from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.export import check, contents, document


def exported(box, data, sources, *flags):
    box.run("init", "sample", "--data", data, *flags)
    for name, source in sources.items():
        box.run("experiment", "run", box.write(f"src/{name}.py", source))
    bundle = export.write(Workspace(box.workspace), name, box.base / "out")
    return bundle, check.run(Workspace(box.workspace), bundle, print)


def test_a_stacked_forecast_repeats_its_folds_and_ships_the_external_file_that_it_names(box):
    table = pd.DataFrame({"id": range(300), "day": pd.date_range("2020-01-01", periods=300)})
    table["y"] = 50 + table.index + 9 * (table.day.dt.day_of_week > 4)
    data = samples.write(box.base / "download", table, overview="RMSLE", held_out=table.index >= 270)
    table[["day"]][:270].assign(visits=1).to_csv(data / "visits.csv", index=False)
    box.write("data/external/weekend.csv", "weekday,more\n5,9\n6,9\n")
    box.write("data/external/unused.csv", "a,b\n1,2\n")
    level = """
def fit_predict(train, test, task):
    assert task.table("visits").day.max() == train.day.max()
    return train.y.tail(7).mean() + (test.day - train.day.max()).dt.days
"""
    source = """
def fit_predict(train, test, task):
    known, unknown = task.oof("level")
    assert known.level.notna().sum() == 30 * task.fold and unknown.level.notna().all()
    more = test.day.dt.day_of_week.map(task.table("weekend").set_index("weekday").more).fillna(0)
    return unknown.level + more + (train.y - known.level).fillna(0).mean()
"""
    bundle, outcome = exported(box, data, {"level": level, "last": source})
    assert box.read("competition.json")["validation"]["scheme"] == "time"
    assert outcome.reproduced and outcome.largest_difference == 0
    (shipped,) = bundle.models.iterdir()
    assert b"weekend.csv" in shipped.read_bytes() and b"unused.csv" not in shipped.read_bytes()


@pytest.mark.thorough
def test_the_toolkit_ranks_classes_from_other_images_and_text(box, alone, tmp_path):
    def album(folder, numbers):
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for n in numbers:
            pixels = np.random.RandomState(n).randint(60, size=(8, 8, 3)) + 150 * np.eye(3)[n % 3]
            Image.fromarray(pixels.astype("uint8")).save(folder / f"images/{n}.png")
        said = [f"a picture that was taken on day {n}" for n in numbers]
        colours = [["red", "green", "blue"][n % 3] for n in numbers]
        return pd.DataFrame({"id": [f"{n}.png" for n in numbers], "said": said, "y": colours})

    download = box.base / "download"
    source = """
from autokg import toolkit as tk

def fit_predict(train, test, task):
    return tk.fit_and_predict(tk.Booster(task, rounds=8), train, test, task)
"""
    data = samples.write(download, album(download, range(80)))
    bundle, outcome = exported(box, data, {"only": source}, "--metric", "map@2", "--folds", "2")
    assert outcome.reproduced and bundle.models is None and "lightgbm" in bundle.needs
    assert "torch" not in bundle.needs

    hidden = album(shutil.copytree(download, tmp_path / "input/sample"), range(500, 545))
    hidden.drop(columns="y").to_csv(tmp_path / "input/sample/test.csv", index=False)
    hidden[["id", "y"]][::-1].to_csv(tmp_path / "input/sample/sample_submission.csv", index=False)
    alone(bundle.code)
    answers = pd.read_csv(tmp_path / "working/submission.csv")[::-1]
    assert list(answers.id) == list(hidden.id) and set(answers.y.str.split().str.len()) == {2}
    assert (answers.y.str.split().str[0].to_numpy() == hidden.y.to_numpy()).mean() > 0.9


def test_nothing_is_exported_before_a_score(box):
    samples.init(box)
    with pytest.raises(UserError, match="no experiment has been scored"):
        export.write(Workspace(box.workspace), "best", box.base / "out")
    assert not (box.base / "out").exists()


@pytest.mark.thorough
def test_a_custom_metric_is_left_behind_and_large_folds_from_a_file_are_shipped(box, monkeypatch):
    metric = box.base / "hits.py"
    metric.write_text(
        "def score(solution, submission, row_id_column_name):\n"
        "    return float((solution.y.to_numpy() == submission.y.to_numpy()).mean())\n"
    )
    samples.init(box, "--metric", metric, "--direction", "maximize")
    ids = pd.read_csv(box.workspace / "data/raw/train.csv")[["id"]]
    ids.assign(fold=ids.id // 7 % 2).to_csv(box.base / "folds.csv", index=False)
    box.run("validation", "set", "--file", box.base / "folds.csv")
    source = "def fit_predict(train, test, task):\n    return test.height.map(lambda x: (train.height < x).mean())\n"
    box.run("experiment", "run", box.write("src/rank.py", source))
    monkeypatch.setattr(contents, "_MAX_FOLD_BYTES", 0)
    workspace, said = Workspace(box.workspace), []
    gathered = contents.gather(workspace, "rank", Kaggle(), is_code_only=False, is_whole=False, settle=True)
    assert "row_id_column_name" not in str(document._plan(gathered, None))
    bundle = export.write(workspace, "rank", box.base / "out")
    assert check.run(workspace, bundle, said.append).reproduced and bundle.models and "anew" not in "".join(said)
