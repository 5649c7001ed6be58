"""Stacks, cutting short and shared settings, with the real queue and worker."""

import shutil
import textwrap

import numpy as np
import pandas as pd
import pytest
import samples
from sandbox import Sandbox, until

TOP = """import time
import numpy as np

def expit(x):
    return 1 / (1 + np.exp(-x))

def fit_predict(train, test, task):
"""


def run(box, name, body, *flags, code=0):
    path = box.write(f"src/{name}.py", TOP + textwrap.indent(textwrap.dedent(body), "    ") + "\n")
    return box.json("experiment", "run", path, *flags, code=code)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The target's log-odds are twice the height less twice the weight."""
    box = Sandbox(tmp_path_factory.mktemp("odds"))
    table, _ = samples.people(2400)
    happens = np.random.RandomState(1).logistic(size=2400) < 2 * table.height - 2 * table.weight
    download = samples.write(box.base / "data", table.assign(y=happens * 1), overview="log loss")
    box.run("init", "odds", "--data", download, "--folds", 4)
    return box


@pytest.fixture
def chances(box, made):
    shutil.copytree(made.workspace, box.workspace, dirs_exist_ok=True)
    box.configure(experiment={"cores": 2})
    return box


@pytest.mark.thorough
def test_a_stack_is_chosen_where_it_beats_the_blend_and_is_exported(chances):
    run(chances, "tall", "return expit(test.height)")
    run(chances, "light", "return expit(-test.weight)")
    entry = chances.json("blend")
    assert entry["id"] == "stack-0002" and "a stack of 2" in chances.run("blend").stdout
    test, written = (pd.read_csv(chances.workspace / name) for name in ("data/raw/test.csv", "submissions/best.csv"))
    assert np.abs(written.y - 1 / (1 + np.exp(2 * test.weight - 2 * test.height))).max() < 0.1
    chances.run("export", "--check")


def test_a_hopeless_experiment_is_cut_short_and_a_weak_one_that_helps_is_not(chances):
    run(chances, "tall", "return expit(1.3 * test.height)")
    chances.run("blend")
    noise = "return np.where(test.height > 0, 0.01, 0.99)"
    chances.configure(experiment={"cores": 1})
    cut = run(chances, "wrong", noise, "--cut-short", code=1)
    assert cut["status"] == "cancelled" and cut["error"].startswith("cut short after 2 of") and cut["core_seconds"] > 0
    assert run(chances, "light", "return expit(-0.8 * test.weight)", "--cut-short")["status"] == "scored"
    assert run(chances, "wrong", noise)["status"] == "scored"


def test_a_fold_that_waits_for_a_shared_setting_lends_its_core(chances):
    gate = chances.base / "gate"
    finder = f"""
        def find():
            print("finding")
            while not __import__("os").path.exists({str(gate)!r}):
                time.sleep(0.02)
            return 2
        return expit(task.once("slope", find) * test.height)
    """
    first = run(chances, "finder", finder, "--detach")
    assert run(chances, "other", "return expit(-test.weight)")["status"] == "scored"
    assert chances.json("experiment", "show", first["id"])["status"] == "queued"
    gate.touch()
    until(lambda: chances.json("experiment", "show", first["id"])["status"] == "scored")
    assert chances.read(f"models/{first['id']}/log.txt").count("finding") == 1
