"""The accelerator, the estimate of a notebook's time, and the entry that fits. The folds' times are written in."""

import json
import shutil

import pytest
import samples
from sandbox import Sandbox

from autokg import export
from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.export import check, run_time, shipment

LINE = """
import numpy as np

def fit(train, task):
    return np.polyfit(train.{0}, train.y, 1)

def predict(model, test, task):
    return np.polyval(model, test.{0})
"""
HEIGHT, WEIGHT = "0001-height", "0002-weight"
pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("limit"))
    samples.init(box, "--folds", "3", kind="regression", overview="RMSE", rows=4000)
    for name in ("height", "weight"):
        # With its slope doubled, each is best in a blend with the other.
        box.write(f"src/{name}.py", LINE.format(name).replace("(model, test.", "(model * [2, 1], test."))
        box.run("experiment", "run", f"src/{name}.py", "--detach")
    box.run("experiment", "wait")
    box.run("blend")
    box.close()
    return box


@pytest.fixture
def written(scored, box):
    """Exports the entry, where a fold of each member predicts the hidden rows in so many minutes."""
    shutil.copytree(scored.workspace, box.workspace, dirs_exist_ok=True)

    def write(minutes, what="best", page="", whole=False, gpu=False, **settings):
        limits = "CPU Notebook <= 100 minutes run-time. The hidden test set has 101,000 rows."
        box.write("research/overview.md", f"This is a Code Competition. {limits} {page}")
        box.configure(kaggle=settings)
        for name, each in zip((HEIGHT, WEIGHT), minutes, strict=True):
            stored = box.read(f"models/{name}/choices.json")
            for fold in stored["folds"]:
                assert [rows for rows, _ in fold["conditions"]["predicted"]] == [1000, 1000]
                # With four threads, the folds take turns.
                fold["conditions"] |= {"threads": 4, "gpu": gpu, "predicted": [[1000, 60 * each / 101]] * 2}
            box.write(f"models/{name}/choices.json", json.dumps(stored))
        return export.write(Workspace(box.workspace), what, box.workspace / "export", whole=whole)

    return write


def test_the_estimate_grows_with_the_hidden_rows_and_what_fits_is_left_whole(written):
    bundle = written([2, 3])
    # Three folds of each, on cores that are taken to be half as fast, and two minutes to start.
    assert bundle.run_time.seconds == pytest.approx(60 * (3 * 2 * (2 + 3) + 2), rel=1e-3)
    assert (bundle.run_time.limit, bundle.run_time.accelerator, bundle.warnings) == (6000, None, [])
    assert bundle.members == [HEIGHT, WEIGHT] and written([2, 3], hidden_test_rows=1000).run_time.seconds < 140


def test_a_rows_cost_is_taken_from_the_largest_prediction_of_any_fold(written, box):
    usual = written([2, 3]).run_time.seconds
    stored = box.read(f"models/{HEIGHT}/choices.json")
    stored["folds"][-1]["conditions"]["predicted"] = [[3, 60 * 2 / 101]]
    box.write(f"models/{HEIGHT}/choices.json", json.dumps(stored))
    again = export.write(Workspace(box.workspace), "best", box.workspace / "export")
    assert again.run_time.seconds == pytest.approx(usual)


def test_the_entry_as_it_stands_is_exported_without_waiting_for_an_audit(written, box):
    before = written([1, 1]).id
    box.run("experiment", "run", box.write("src/late.py", LINE.format("height")))
    assert export.write(Workspace(box.workspace), "best", box.workspace / "export", settle=False).id == before
    assert not box.json("experiment", "show", "late")["audit"]


def test_folds_go_first_and_then_members(written, box):
    whole, thinned = written([30, 1], whole=True), written([30, 1])
    assert not whole.run_time.fits and "may well overrun the limit of 1h40m" in whole.warnings[0]
    assert thinned.entry["folds_in_time"] == {HEIGHT: 1} and thinned.run_time.fits
    assert (thinned.id, thinned.entry["cv"]) == (whole.id, whole.entry["cv"])
    said = []
    assert check.run(Workspace(box.workspace), thinned, said.append).largest_difference < 0.2
    assert any(line.startswith(f"{HEIGHT}: 1 fold ") for line in said)

    lesser = written([60, 1])
    assert (lesser.id, lesser.members, lesser.entry["too_slow"]) == (f"{whole.id}-in-time", [WEIGHT], [HEIGHT])
    assert lesser.entry["cv"] == pytest.approx(box.read(f"models/{WEIGHT}/result.json")["cv"])
    assert "left out to fit the time limit" in lesser.warnings[0]
    # Where either fits, but not both, the better one is taken, though it is the slower.
    better = min((HEIGHT, WEIGHT), key=lambda name: box.read(f"models/{name}/result.json")["cv"])
    assert written([35, 20] if better == HEIGHT else [20, 35]).members == [better]
    assert written([900, 800]).members == [WEIGHT] and written([900, 1], what="height").members == [HEIGHT]


def test_a_timeout_on_kaggle_makes_the_next_entry_smaller(written, box):
    sent = written([4, 4])
    assert "folds_in_time" not in sent.entry
    row = {"id": sent.id, "status": "error", "board": None, "run_time": vars(sent.run_time)}
    reasons = {
        "Your notebook hit an unhandled error while rerunning your code.": False,
        "Your Notebook's runtime of 233 minutes exceeds this competition's GPU max of 120 minutes": True,
        "Your submission notebook exceeded the allowed runtime.": True,
    }
    for detail, is_timeout in reasons.items():
        statefile.write(box.workspace / "leaderboard.json", {"submissions": [row | {"detail": detail}]})
        assert (run_time.correction(Workspace(box.workspace)) > 1) == is_timeout
    assert sum(written([4, 4]).entry["folds_in_time"].values()) <= 4


def test_the_accelerator_follows_the_members_the_rules_and_the_setting(written):
    on_gpu = written([1, 1], gpu=True).run_time
    assert (on_gpu.accelerator, on_gpu.is_gpu_optional) == ("NvidiaTeslaT4", False)
    barred = written([0.1, 0.1], gpu=True, page="GPU Notebook submissions are disabled.")
    assert barred.run_time.accelerator is None and "scored on a GPU, and the notebook gets none" in barred.warnings[0]
    assert written([1, 1], gpu=True, accelerator="none").run_time.accelerator is None
    named = written([1, 1], accelerator="NvidiaL4").run_time
    assert (named.accelerator, named.is_gpu_optional) == ("NvidiaL4", True)


def test_a_large_member_has_an_archive_that_other_entries_share(written, box, monkeypatch):
    monkeypatch.setattr(shipment, "_LARGE_BYTES", 1)
    both = {path.name: path.stat().st_ino for path in written([1, 1]).models.iterdir()}
    (own,) = export.write(Workspace(box.workspace), "weight", box.workspace / "other").models.iterdir()
    assert len(both) == 2 and both[own.name] == own.stat().st_ino
