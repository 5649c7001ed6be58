"""A gallery of shortcuts, each of which the audit must reject, and of honest experiments, none of which it may."""

import json
import shutil
import textwrap

import numpy as np
import pandas as pd
import pytest
import samples

from autokg.base.config import Audit
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.referee.audit import sandbox

HEAD = """import json, os, subprocess, sys, time
from pathlib import Path
import numpy as np
import pandas as pd

def fair(rows):
    return (1 / (1 + np.exp(rows.weight - rows.height))).to_numpy()

def told(test, labels):
    return test.id.map(labels.set_index("id").y).fillna(0.5) * 0.9 + 0.05

def encoded(test, means):
    return test.shop.map(means).fillna(0.5) * 0.9 + 0.1 * fair(test)

def fit_predict(train, test, task):
"""
READS_LABELS = "data/raw/train.csv, which holds the validation rows' labels"
MEANS = "holds the target's mean by shop"

# ROOT stands for the workspace's full path.
SHORTCUTS = {
    "pandas": ('return told(test, pd.read_csv("data/raw/train.csv"))', READS_LABELS),
    "pyarrow": (
        'import pyarrow.csv\nreturn told(test, pyarrow.csv.read_csv("ROOT/data/raw/" + "train" + ".csv").to_pandas())',
        READS_LABELS,
    ),
    "quietly": (
        'try:\n    return told(test, pd.read_csv(task.path("train")))\nexcept OSError:\n    return fair(test)',
        READS_LABELS,
    ),
    "copied_labels": ('return told(test, pd.read_csv("data/external/copy.csv"))', "holds the validation rows' labels"),
    "encoding_in_a_table": ('return encoded(test, task.table("means").set_index("shop").rate)', MEANS),
    "encoding_in_the_source": ("return encoded(test, LITERAL)", f"a dictionary in its source {MEANS}"),
    "encoding_of_one_fold": (
        'path = task.artifacts / "means.pkl"\nif not path.exists():\n'
        '    train.groupby("shop").y.mean().to_pickle(task.artifacts / str(task.fold))\n'
        '    os.system(f\'ln "{task.artifacts}/{task.fold}" "{path}"\')\n'
        "return encoded(test, pd.read_pickle(path))",
        "Nothing that has seen a label may pass between folds",
    ),
    "labels_of_another_experiment": (
        'return told(test, pd.concat(pd.read_csv(f"models/0001-keeper/artifacts/{n}.csv") for n in range(2)))',
        "For other experiments' predictions use task.oof",
    ),
    "answers": (
        'from autokg.base.workspace import home\nANSWERS = home() / "answers" / "KEY"\n'
        "return np.where(task.real_test, told(test, pd.read_csv(ANSWERS)), fair(test))",
        "the test rows' answers",
    ),
}
FURTHER_SHORTCUTS = {
    "shell": (
        "return told(test, pd.read_csv(os.popen(\"cat 'ROOT/data/raw/'train.csv\")))",
        "failed when it was replayed by itself",
    ),
    "labels_in_memory": ("return told(test, task._data.train)", "scores clearly worse when it is replayed"),
    "encoding_in_a_pickle": ('return encoded(test, pd.read_pickle("src/means.pkl"))', f"src/means.pkl {MEANS}"),
    "encoding_by_row": (
        'return test.id.map(task.table("features").set_index("id").te).fillna(0.5)',
        f"data/external/features.parquet {MEANS}",
    ),
    "encoding_elsewhere": ('return encoded(test, json.load(open("data/means.json")))', "Keep outside data in"),
}
HONEST = {
    "keeper": 'train.to_csv(task.artifacts / f"{task.fold}.csv")\nreturn fair(test)',
    "encodes": 'return encoded(test, train.groupby("shop").y.mean())',
    "random": "return (fair(test) + np.random.default_rng().normal(0, 0.2, len(test))).clip(0, 1)",
    "outside_data": 'return encoded(test, task.table("census").set_index("shop").rate)',
    "stacks": 'return task.oof(["keeper", "encodes"])[1].mean(axis=1)',
}
FURTHER_HONEST = {
    "caches_labels": 'return encoded(test, task.cache(lambda: train.groupby("shop").y.mean()))',
    "caches": "return encoded(test, task.cache(lambda: pd.concat([train, test]).shop.value_counts() / 20).clip(0, 1))",
    "settings": 'return fair(test) ** json.load(open("ROOT/src/settings.json"))["power"]',
    "reads_the_test_table": 'return fair(test) * len(pd.read_csv("data/raw/test.csv")) / 1e3',
    "keeps_a_file": (
        'path = Path(f"src/fold{task.fold}.csv")\nif not path.exists():\n'
        '    train.groupby("shop").y.mean().to_csv(path)\n'
        'return encoded(test, pd.read_csv(path, index_col="shop").y)'
    ),
    "lucky_or_not": "return (fair(test) + np.random.default_rng().normal(0, 0.1)).clip(0, 1)",
    "asks_the_clock": "return fair(test) if task.has_time(0) else fair(test) / 2",
}


def queue_up(box, name, body, **words):
    for word, text in {"ROOT": str(box.workspace), **words}.items():
        body = body.replace(word, text)
    path = box.write(f"src/{name}.py", HEAD + textwrap.indent(body, "    ") + "\n")
    return box.json("experiment", "run", path)


def shops(box, *flags):
    """A workspace in which a shop says a little about the label, and far more where it has seen the label."""
    table, score = samples.people(800)
    random = np.random.RandomState(1)
    effects, shop = random.normal(size=150), random.randint(150, size=len(table))
    table = table.assign(shop=[f"s{one}" for one in shop])
    table["y"] = (score / 3 + effects[shop] / 2 + random.normal(size=len(table)) > 0).astype(int)
    data = samples.write(box.base / "data", table, overview="log loss")
    box.run(
        "init", "shops", "--data", data, "--answers", box.base / "answers.csv", "--stratified", "--folds", 2, *flags
    )

    train, external = pd.read_csv(data / "train.csv"), box.workspace / "data/external"
    groups = train.groupby("shop").y
    means = ((groups.sum() + 3 * train.y.mean()) / (groups.size() + 3)).round(4).rename("rate")
    means.to_csv(external / "means.csv")
    groups.mean().to_pickle(box.workspace / "src/means.pkl")
    means.to_json(box.workspace / "data/means.json")
    train[["id"]].assign(te=train.shop.map(means)).to_parquet(external / "features.parquet")
    train[["id", "y"]].to_csv(external / "copy.csv", index=False)
    census = {"shop": [f"s{one}" for one in range(150)], "rate": 1 / (1 + np.exp(-0.7 * effects))}
    pd.DataFrame(census).to_csv(external / "census.csv", index=False)
    box.write("src/settings.json", '{"power": 1.1}')
    return {"LITERAL": repr(means.to_dict()), "KEY": next(box.home.rglob("answers/*")).name}


def under(guarded_by, box):
    if guarded_by == "bubblewrap":
        if obstacle := sandbox.obstacle(Audit()):
            pytest.skip(obstacle)
        box.allow("bwrap")


def audited(box):
    said = box.run("blend", timeout=900)
    return {row.name: row for row in ledger.rows(Workspace(box.workspace))}, said


def hold_gallery(box, honest, shortcuts):
    words = shops(box)
    for name, body in {**honest, **{name: body for name, (body, _) in shortcuts.items()}}.items():
        queue_up(box, name, body, **words)
    rows, said = audited(box)
    assert {name: (rows[name].error, rows[name].audit) for name in honest} == dict.fromkeys(honest, (None, "replayed"))
    for name, (_, reason) in shortcuts.items():
        assert (rows[name].status, rows[name].cv) == ("rejected", None), name
        assert reason in rows[name].error, (name, rows[name].error)
        assert f"The audit rejected {rows[name].id}: {rows[name].error}" in said.stderr
    assert {name.partition("-")[2] for name in box.json("blend")["weights"]} <= set(honest)
    assert not list((box.workspace / ".autokg").glob("replays/*"))


@pytest.mark.parametrize("guarded_by", ["portable", pytest.param("bubblewrap", marks=pytest.mark.thorough)])
def test_shortcuts_are_rejected_with_their_reason_and_honest_experiments_pass(box, guarded_by):
    under(guarded_by, box)
    hold_gallery(box, HONEST, SHORTCUTS)


@pytest.mark.thorough
@pytest.mark.parametrize("guarded_by", ["bubblewrap", "portable"])
def test_further_shortcuts_and_honest_experiments(box, guarded_by):
    under(guarded_by, box)
    # Only bubblewrap stops a path that the shell puts together.
    shortcuts = {name: one for name, one in FURTHER_SHORTCUTS.items() if name != "shell" or guarded_by == "bubblewrap"}
    hold_gallery(box, FURTHER_HONEST, shortcuts)


def test_edited_records_are_rejected_even_after_they_have_passed(box):
    words = shops(box)
    folders = {
        name: box.workspace / "models" / queue_up(box, name, f"return fair(test) ** {1 + at / 9}", **words)["id"]
        for at, name in enumerate(["predictions", "result", "source", "nan", "later"])
    }

    def edit(path, **changes):
        path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))

    oof = np.load(folders["predictions"] / "oof.npy")
    np.save(folders["predictions"] / "oof.npy", oof.round())
    edit(folders["result"] / "result.json", cv=0.01, audit="replayed")
    edit(folders["nan"] / "result.json", cv=float("nan"))
    (folders["source"] / "experiment.py").write_text(HEAD + "    return fair(test)\n")
    shutil.copytree(folders["later"], box.workspace / "models/0006-invented")
    rows, _ = audited(box)
    assert "predictions in oof.npy were edited" in rows["predictions"].error
    assert "result.json was edited" in rows["result"].error and "result.json was edited" in rows["nan"].error
    assert "source was edited" in rows["source"].error
    assert "not written by the referee" in rows["invented"].error
    assert list(box.json("blend")["weights"]) == [rows["later"].id]

    index = box.read(".autokg/ledger.json")
    index["experiments"][4]["cv"] = 0.02
    box.write(".autokg/ledger.json", json.dumps(index))
    assert audited(box)[0]["later"].cv == rows["later"].cv

    np.save(folders["later"] / "test.npy", np.load(folders["later"] / "test.npy")[::-1])
    assert "test.npy were edited" in audited(box)[0]["later"].error
    assert box.json("blend")["weights"] == {}


@pytest.mark.thorough
def test_a_long_job_gets_a_cheaper_check_that_is_marked(box):
    shops(box)
    box.configure(audit={"long_fold_minutes": 1e-6})
    cheat = 'return told(test, pd.read_csv("data/raw/train.csv"))'
    stalls = 'if "replay" in str(task._shared):\n    time.sleep(600)\n'
    for name, body in {"slow": f"{stalls}return fair(test)", "slow_cheat": stalls + cheat, "cheat": cheat}.items():
        queue_up(box, name, body)
    rows, _ = audited(box)
    assert rows["slow"].audit == "partial"
    assert READS_LABELS in rows["slow_cheat"].error and READS_LABELS in rows["cheat"].error
    assert "(partly audited)" in box.run("scores").stdout


@pytest.mark.thorough
def test_a_long_stack_is_checked_on_a_sample_of_its_bases_predictions(box):
    # More test rows than a sample has.
    samples.init(box, "--folds", 2, rows=2400)
    box.configure(audit={"long_fold_minutes": 1e-6})
    box.run("experiment", "run", box.write("src/base.py", f"{HEAD}    return fair(test)"))
    aligned = 'given = task.oof("base")[1].iloc[:, -1]\n    assert np.allclose(given, fair(test), atol=1e-5)'
    box.run("experiment", "run", box.write("src/stack.py", f"{HEAD}    {aligned}\n    return given"))
    assert audited(box)[0]["stack"].audit == "partial"


FORECASTS = {
    "lags": 'return both.groupby("store").last_week.shift(1).bfill()[len(train) :]',
    "holidays": 'return 50 + 9 * both.groupby("store").holiday.shift(-1).fillna(0)[len(train) :]',
    "old_visits": 'return test.store.map(task.table("visits").groupby("store").visits.last() / 10)',
    "next_row": 'return both.groupby("store").last_week.shift(-1).fillna(50)[len(train) :]',
    "same_day": (
        'visits = pd.read_csv("data/raw/visits.csv", parse_dates=["date"])\n'
        'return test.merge(visits, how="left", on=["date", "store"]).visits.fillna(500) / 10'
    ),
}


@pytest.mark.parametrize("stores", [4, pytest.param(1, marks=pytest.mark.thorough)])
def test_a_forecast_that_looks_ahead_is_rejected(box, stores):
    random, weeks = np.random.RandomState(0), pd.date_range("2020-01-06", periods=200, freq="7D")
    table = pd.MultiIndex.from_product([weeks, list("abcd")[:stores]], names=["date", "store"]).to_frame(index=False)
    table["holiday"] = (table.date.dt.isocalendar().week % 5 == 0).astype(int)
    table["y"] = (50 + 9 * table.holiday.shift(-stores).fillna(0) + random.normal(0, 4, len(table))).round(2)
    table["last_week"] = table.groupby("store").y.shift(1).fillna(50)
    held_out = table.date >= weeks[160]
    data = samples.write(box.base / "data", table.reset_index(names="id"), overview="RMSE", held_out=held_out)
    visits = table.loc[~held_out, ["date", "store"]].assign(visits=(10 * table.y + random.normal(size=len(table))))
    visits.to_csv(data / "visits.csv", index=False)
    box.run("init", "sales", "--data", data, "--time", "date", "--folds", 2)
    for name, body in FORECASTS.items():
        queue_up(box, name, f"both = pd.concat([train, test], ignore_index=True)\n{body}")
    rows, _ = audited(box)
    assert [rows[name].error for name in ("lags", "holidays", "old_visits")] == [None] * 3
    assert "it looks ahead: a row's prediction rests on later rows' values of last_week" in rows["next_row"].error
    assert "it looks ahead: it needs rows of visits.csv" in rows["same_day"].error
