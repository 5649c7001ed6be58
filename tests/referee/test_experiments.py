"""The referee through its commands, with the real queue and worker."""

import json
import zipfile

import numpy as np
import pandas as pd
import psutil
import pytest
import samples
from sandbox import Sandbox, until
from sklearn.metrics import roc_auc_score
from trials import GOOD, WEAK, run, worker

from autokg.base.workspace import Workspace
from autokg.referee import queue


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("referee"))
    box.start_cold()
    samples.init(box, "--folds", 2)
    yield box
    box.close()


@pytest.fixture
def fresh(box):
    samples.init(box, "--folds", 2, "--answers", box.base / "answers.csv")
    return box


def test_the_score_is_the_referees_own_and_lineage_is_kept(fresh):
    weak, good = run(fresh, "weak", WEAK), run(fresh, "good", GOOD, "--parent", "1")
    train = pd.read_csv(fresh.workspace / "data/raw/train.csv")
    assert good["cv"] == pytest.approx(roc_auc_score(train.y, 2 * train.height - train.weight), abs=1e-4)
    assert (good["status"], good["parent"], good["hypothesis"]) == ("scored", weak["id"], "Try good.")
    assert good["gain"] == pytest.approx(good["cv"] - weak["cv"]) and 0 < good["gain_se"] < good["gain"]
    run(fresh, "good", "pass", code=1)
    assert run(fresh, "good", WEAK)["parent"] == good["id"]
    assert GOOD in fresh.read(f"models/{good['id']}/experiment.py")

    (fresh.workspace / ".autokg/ledger.json").write_text("{broken")
    assert fresh.json("scores")["experiments"][0]["id"] == good["id"]
    assert fresh.json("blend")["cv"] >= good["cv"]
    fresh.run("validate", "submissions/best.csv")


@pytest.mark.parametrize(
    ("body", "stage", "reason"),
    [
        ("return np.full(len(test), np.nan)", "format", "not finite"),
        ("return np.zeros(3)", "format", "shape (3,)"),
        pytest.param("return np.zeros((len(test), 3))", "format", "3 columns", marks=pytest.mark.thorough),
        pytest.param("return test.height", "format", "between 0 and 1", marks=pytest.mark.thorough),
        pytest.param("return test.town", "format", "must be numbers", marks=pytest.mark.thorough),
        pytest.param("pass", "format", "returned nothing", marks=pytest.mark.thorough),
        ("return test[task.targets[0]]", "data", "KeyError"),
        pytest.param("return task.table('train.csv')", "data", "validation rows' labels", marks=pytest.mark.thorough),
        pytest.param("return (", "set-up", "SyntaxError", marks=pytest.mark.thorough),
        ("__import__('no_such_package')", "set-up", "ModuleNotFoundError"),
        ("return 1 / 0", "features", "ZeroDivisionError"),
        pytest.param(
            "from sklearn.svm import SVC; SVC().fit(train[['town']], train.y)",
            "model",
            "could not convert",
            marks=pytest.mark.thorough,
        ),
        ("os.kill(os.getpid(), 11)", "model", "Segmentation fault"),
        pytest.param("os._exit(0)", "model", "before it returned", marks=pytest.mark.thorough),
    ],
)
def test_a_bad_experiment_fails_alone_with_the_reason(shared, body, stage, reason):
    result = run(shared, "bad", body, code=1)
    assert (result["status"], result["cv"], result["stage"]) == ("failed", None, stage)
    assert reason in result["error"]


def test_limits_end_an_experiment_with_its_children_and_spare_the_worker(shared):
    assert run(shared, "good", GOOD)["status"] == "scored"
    before = worker(shared)
    body = """
        import subprocess
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        (task.artifacts / f"{child.pid}").touch()
        time.sleep(600)"""
    slow = run(shared, "slow", body, "--time-limit", "2s", code=1)
    assert "time limit" in slow["error"]
    children = [int(path.name) for path in (shared.workspace / "models" / slow["id"] / "artifacts").iterdir()]
    assert children
    until(lambda: not any(psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie" for pid in children))

    shared.configure(experiment={"memory_gb": 0.2})
    assert "out of memory" in run(shared, "greedy", "hog = np.ones(60_000_000); time.sleep(600)", code=1)["error"]
    shared.configure(experiment={"memory_gb": None})
    assert run(shared, "good", GOOD)["status"] == "scored" and worker(shared) == before


def test_what_the_task_offers(shared):
    shared.write("data/external/towns.csv", "town,size\nAyr,1\nBern,2\n")
    body = f"""
        def slow():
            with (task.artifacts / "computed").open("a") as file:
                file.write("x")
            return 7
        assert (task.cache(slow), task.cache(lambda: 1), task.cache(lambda: 2)) == (7, 1, 2)
        assert task.table("towns")["size"].sum() == 3 and task.path("test.csv").is_file()
        assert (task.classes, task.targets, task.id_column, task.metric) == ([0, 1], ["y"], "id", "auc")
        assert task.real_test.sum() == 100 and (test["id"][task.real_test] % 4 == 0).all()
        assert task.threads >= 1 and 0 < task.seconds_left < 60 and task.seed == task.fold
        assert not [name for name in os.environ if "KAGGLE" in name or "KEY" in name or name == "MY_LLM"]
        {GOOD}"""
    queue.stop_worker(Workspace(shared.workspace))
    keys = {"KAGGLE_USERNAME": "someone", "SOME_API_KEY": "made-up", "MY_LLM": "made-up"}
    shared.configure(api={"models": {"openai/own": {"key_env": "MY_LLM"}}})
    result = run(shared, "offers", body, "--time-limit", "60s", code=None, env=keys)
    assert result["status"] == "scored", result["traceback"]
    assert shared.read(f"models/{result['id']}/artifacts/computed") == "x"


def test_test_predictions_are_averaged_over_folds(shared):
    result = run(shared, "by_fold", "return np.full(len(test), task.fold / 100)")
    mean = (len(result["fold_scores"]) - 1) / 200
    assert mean and np.load(shared.workspace / "models" / result["id"] / "test.npy")[:, 1] == pytest.approx(mean)


def test_a_pep_723_header_brings_its_packages(shared):
    wheel = shared.base / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "HALF = 0.5\n")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    header = f"# /// script\n# dependencies = {json.dumps(['pandas', f'tiny @ {wheel.as_uri()}'])}\n# ///\n"
    assert run(shared, "extra", "return np.full(len(test), __import__('tiny').HALF)", top=header)["cv"] == 0.5
    assert "No module named 'tiny'" in run(shared, "without", "__import__('tiny')", code=1)["error"]


def test_cancel(shared):
    identity = run(shared, "endless", "time.sleep(600)", "--detach")["id"]
    until(lambda: psutil.Process(worker(shared)).children())
    shared.run("experiment", "cancel", identity)
    until(lambda: not psutil.Process(worker(shared)).children())
    assert shared.json("experiment", "show", identity)["status"] == "cancelled"
    assert "already ended" in shared.run("experiment", "cancel", identity, code=1).stderr


@pytest.mark.thorough
def test_only_results_on_the_same_data_folds_and_metric_are_ranked(fresh):
    old = run(fresh, "good", GOOD)["id"]
    assert "no longer ranked" in fresh.run("task", "--metric", "log_loss").stdout
    assert old not in [row["id"] for row in fresh.json("scores")["experiments"]]
    run(fresh, "weak", WEAK), fresh.run("experiment", "wait", "good")
    scores = fresh.json("scores")
    assert (scores["direction"], scores["outdated"]) == ("minimize", 1)
    assert [row["name"] for row in scores["experiments"]] == ["good", "weak"]

    queue.stop_worker(Workspace(fresh.workspace))
    fresh.write("data/raw/train.csv", fresh.read("data/raw/train.csv") + "999,0,0,Ayr,1\n")
    assert "have changed since init" in run(fresh, "good", GOOD, code=1)["error"]


def test_the_local_host_scores_public_rows_within_the_daily_limit(fresh):
    fresh.configure(kaggle={"daily_submission_limit": 2})
    run(fresh, "weak", WEAK), run(fresh, "good", GOOD), run(fresh, "other", "return test.height.rank(pct=True)")
    sent = fresh.json("submit", "good")
    answers = pd.read_csv(fresh.base / "answers.csv").merge(pd.read_csv(fresh.workspace / sent["file"]), on="id")
    public, private = (answers[answers.Usage == usage] for usage in ("Public", "Private"))
    assert sent["board"] == pytest.approx(roc_auc_score(public.y_x, public.y_y))
    assert fresh.json("submit", "good")["sent"] is False
    fresh.run("submit", "weak")
    assert "used up" in fresh.run("submit", "other", code=1).stderr
    assert len(fresh.read("leaderboard.json")["submissions"]) == 2

    revealed = fresh.json("scores", "--private")["submissions"][0]["private"]
    assert revealed == pytest.approx(roc_auc_score(private.y_x, private.y_y))
    for command in (["scores", "--private"], ["submit"]):
        fresh.run(*command, code=1, env={"AUTOKG_ROLE": "developer"})
    assert not [path for path in fresh.workspace.rglob("*.csv") if "Usage" in path.read_text()]
