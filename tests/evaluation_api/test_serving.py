"""Entries as inference servers, against the stand-in of `kaggle_evaluation`."""

import io

import numpy as np
import pandas as pd
import pytest
import served_samples
from sandbox import until
from standins import kaggle_machine
from standins.kaggle_server import SLUG, TOKEN, Kaggle, zipped

pytestmark = pytest.mark.thorough

TOOLKIT = '''"""A linear model, which must be fitted only once."""
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from autokg import toolkit as tk

def fit_predict(train, test, task):
    return tk.fit_and_predict(Ridge(), train, test, task, make_pipeline(tk.TableFeatures(task), tk.Scaled()))
'''
STACK = '''"""The follower, and the change of price since the row before."""
def fit(train, task):
    return 0.01

def predict(model, test, task):
    return task.oof("0001-follower")[1].iloc[:, 0].to_numpy() + model * test.price.diff().fillna(0).to_numpy()
'''
AHEAD = """def fit(train, task):
    return 2

def predict(model, test, task):
    return model * test.price - test.price[1]
"""
NEAREST = '''"""The nearest class mean."""
import numpy as np

TEST_PREDICTIONS = "vote"

def fit(train, task):
    return train.groupby("gesture")["mean"].mean()[task.classes].to_numpy()

def predict(model, test, task):
    return np.eye(3)[np.abs(test[["mean"]].to_numpy() - model).argmin(axis=1)]
'''


def score(box, name, source, **options):
    return box.run("experiment", "run", box.write(f"src/{name}.py", source), **options)


@pytest.fixture
def kaggle(box):
    download, (hidden, answers) = box.base / "files", served_samples.served_days(served_samples.shops(), 40, 51)
    answers.to_csv(box.base / "answers.csv", index=False)
    server = Kaggle(served_samples.panel(download), box.base / "kaggle")
    server.files = {one.relative_to(download).as_posix(): one.read_bytes() for one in download.rglob("*.*")}
    server.archive, server.output_name = zipped(server.files), "submission.parquet"
    server.hidden_files = {f".hidden/{name}": table.to_csv(index=False).encode() for name, table in hidden.items()}
    server.competition |= {"isKernelsSubmissionsOnly": True, "evaluationMetric": "Root Mean Squared Error"}
    server.pages = {"Evaluation": "Submissions are evaluated on root mean squared error."}

    def judge(content):
        both = answers.merge(pd.read_parquet(io.BytesIO(content)), on="row_id", validate="1:1")
        return round(float(np.sqrt(((both.sales_x - both.sales_y) ** 2).mean())), 5)

    server.judge = judge
    box.env |= {**server.env, "KAGGLE_API_TOKEN": TOKEN, "AUTOKG_BACK_OFF_MS": "300"}
    yield server
    server.close()


def test_kaggle_scores_an_entry_that_learns_from_the_lagged_labels(box, kaggle):
    kaggle.python = kaggle_machine.image()
    assert "labels arrive 1 step of date_id later" in box.run("init", SLUG, "--folds", "2").stdout
    score(box, "follower", served_samples.FOLLOWER)
    score(box, "toolkit", TOOLKIT)
    score(box, "stack", STACK)
    retrains = score(box, "retrains", "def fit_predict(train, test, task):\n    return test.price\n", code=1)
    assert "would train again for each" in retrains.stdout + retrains.stderr
    box.run("entry", "pin", "0003-stack=0.99", "0002-toolkit=0.01")
    follower, toolkit = (box.read(f"models/{name}/result.json") for name in ("0001-follower", "0002-toolkit"))
    assert follower["audit"] == "replayed" and follower["cv"] < 0.7 * toolkit["cv"]

    def is_settled():
        box.run("submit", code=None)
        return box.read("leaderboard.json")["submissions"][-1]["status"] in ("scored", "error", "refused")

    until(is_settled, 300)
    pushed, rerun = kaggle.sessions
    assert "The local gateway accepted all 6 replies" in pushed.log and "trained again" not in pushed.log + rerun.log
    # A day's step of the random walk is 1. Without the hidden days' labels, the error would be 4.2.
    (row,) = box.read("leaderboard.json")["submissions"]
    assert row["status"] == "scored" and len(pd.read_parquet(io.BytesIO(kaggle.submissions[0]["content"]))) == 96
    assert row["board"] < 1.4


def test_an_entry_that_the_gateway_refuses_fails_the_check(box):
    box.run("init", "daily", "--data", served_samples.daily(box.base / "files"), "--folds", "1")
    score(box, "ahead", AHEAD)
    refused = box.run("export", "0001-ahead", "--check", code=1).stderr
    assert "gateway stopped at batch 1. SERVER_RAISED_EXCEPTION" in refused and "KeyError" in refused


def test_a_task_files_batch_makes_items_of_what_the_gateway_sends(box):
    task = box.write("sequences.py", served_samples.SEQUENCES_TASK)
    box.run("init", "gestures", "--data", served_samples.sequences(box.base / "files"), "--task", task, "--folds", "1")
    score(box, "nearest", NEAREST)
    check = box.json("export", "0001-nearest", "--check")["check"]
    assert check["reproduced"] and check["rows"] == 6
