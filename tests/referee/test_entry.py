"""The entry's file is never lost or misreported, and the user decides what goes into it."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import samples
from referee.bench import Bench

from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.board import requesting
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.experiments import ledger
from autokg.experiments.controls import PIN, POSTPROCESS, Controls
from autokg.lifecycle import retention, steering
from autokg.referee import entry, kept_entries, mismatch
from autokg.runtime import assembly
from autokg.views import brief, entry_notes, round_limit, scores, status

SCALING = """
def fit(predictions, train):
    return (predictions @ train.y) / (predictions @ predictions)

def postprocess(predictions, test, slope):
    assert "y" not in test
    return slope * predictions
"""
MEMORISING = """
known = {}

def fit(predictions, train):
    known.update(zip(train.id, train.y))
    return known

def postprocess(predictions, test, labels):
    return [labels.get(row, guess) for row, guess in zip(test.id, predictions)]
"""


@pytest.fixture
def bench(tmp_path):
    random = np.random.RandomState(0)
    y = random.normal(size=800)
    bench = Bench(tmp_path, pd.DataFrame({"id": range(800), "x": random.rand(800), "y": y}), metric="rmse", folds=2)
    bench.noisy = lambda name, noise, **fields: bench.add(name, y + noise * random.normal(size=800), **fields)
    bench.notes = lambda: "\n".join(entry_notes.of(bench.workspace, entry.read(bench.workspace, bench.competition)))
    return bench


def test_no_view_vouches_for_another_file_and_neither_file_is_lost(bench):
    workspace, best = bench.workspace, bench.workspace.best
    bench.noisy("weak", 2)
    bench.settle()
    old = best.read_bytes()
    bench.noisy("good", 0.3)
    record, good = bench.settle(), best.read_bytes()
    assert status.gather(workspace)["best_file_is_intact"] and not bench.notes()
    for other in (old, b"my own work"):
        best.write_bytes(other)
        prompt = brief.render(workspace, Config(), brief.Situation("reviewer", "review", 1, []))
        shown = [status.render(status.gather(workspace)), scores.render(scores.gather(workspace), 9), prompt]
        assert all("has been changed or replaced" in text for text in shown) and ", in submissions" not in shown[0]
        assert bench.settle()["cv"] == record["cv"] and best.read_bytes() == good
    assert [(workspace.root / name).read_bytes() for name in kept_entries.set_aside(workspace)] == [b"my own work"]
    assert [kept_entries.path_of(workspace, one).read_bytes() for one in kept_entries.listed(workspace)] == [good, old]


def test_a_constant_never_takes_the_place_of_a_file_whose_predictions_are_lost(bench):
    workspace = bench.workspace
    bench.noisy("good", 0.3)
    record, good = bench.settle(), workspace.best.read_bytes()
    for path in (*workspace.models.glob("*/*.npy"), workspace.state / "entry.json", workspace.best):
        path.unlink()
    assert bench.settle()["cv"] == record["cv"] and workspace.best.read_bytes() == good
    shutil.rmtree(workspace.submissions / "entries")
    (workspace.state / "entry.json").unlink()
    assert bench.settle()["cv"] is None and workspace.best.read_bytes() == good and "predictions" in bench.notes()
    gone = bench.noisy("gone", 0.3)
    file = bench.settle()["file"]
    shutil.rmtree(workspace.models)
    assert bench.settle()["id"] == "constant" and gone in bench.notes() and kept_entries.find(workspace, file)


def test_earlier_entries_are_bounded(bench, monkeypatch):
    monkeypatch.setattr(kept_entries, "_MOST", 3)
    made = [bench.noisy("better", 0.5**step) and bench.settle()["file"] for step in range(5)]
    assert [one["file"] for one in kept_entries.listed(bench.workspace)] == made[:1:-1]
    assert len(list((bench.workspace.submissions / "entries").iterdir())) == 6


def test_an_exclusion_covers_reruns_and_stacks_and_can_be_undone(bench):
    workspace, weak, good = bench.workspace, bench.noisy("weak", 1), bench.noisy("good", 0.3, source="abc")
    before = bench.settle()
    assert bench.settle(decided=steering.excluding(workspace, ["2"], "a leak"))["weights"] == {weak: 1}
    others = {bench.noisy("good", 0.3, source="abc"), bench.noisy("stack", 0.2, stacked_on=[good])}
    assert bench.settle()["weights"] == {weak: 1} and f"excluded {good} (a leak)" in bench.notes()
    assert retention.of(workspace, bench.competition, ledger.rows(workspace))[0] >= {good, *others}
    with pytest.raises(UserError, match="is excluded"):
        bench.settle(decided=steering.pinning(workspace, ["stack"]))
    with pytest.raises(UserError, match="user has excluded"):
        requesting._require_allowed(workspace, {"id": max(others)})
    after = bench.settle(decided=steering.including(workspace, [good]))
    assert after["weights"].keys() >= others and after["cv"] < before["cv"] and not bench.notes()


def test_a_pin_holds_until_it_is_undone(bench):
    workspace, first, second = bench.workspace, bench.noisy("a", 1), bench.noisy("b", 1)
    blend, file = bench.settle(), workspace.best.read_bytes()
    bench.settle(decided=steering.pinning(workspace, []))
    good = bench.noisy("good", 0.1)
    assert bench.settle()["cv"] == blend["cv"] and workspace.best.read_bytes() == file and "pinned" in bench.notes()
    with pytest.raises(UserError, match="pinned entry needs"):
        steering.excluding(workspace, ["a"], "")
    assert bench.settle(decided=steering.pinning(workspace, ["1=3", "b=1"]))["weights"] == {first: 0.75, second: 0.25}
    a, b = (np.load(workspace.models / name / "test.npy")[:, 0] for name in (first, second))
    assert pd.read_csv(workspace.best).y.to_numpy() == pytest.approx(0.75 * a + 0.25 * b, abs=1e-6)
    assert bench.settle(decided={PIN: None})["weights"][good] > 0.9
    assert bench.settle(decided=steering.pinning(workspace, [blend["id"]]))["cv"] == blend["cv"]
    assert workspace.best.read_bytes() == file
    # With its file gone, it is mixed again, and still has the nested CV.
    shutil.rmtree(workspace.submissions)
    assert bench.settle()["cv"] == pytest.approx(blend["cv"], abs=1e-9) and workspace.best.read_bytes() == file
    ledger.reject(workspace, first, "it read the labels")
    ledger.refresh(workspace, [first])
    assert first not in bench.settle()["weights"] and "pin is not in force" in bench.notes()
    for words in (["2=x"], ["2=-1"], ["2=0"], ["2=1", "3"], ["2", "b"], ["9"]):
        with pytest.raises(UserError):
            steering.pinning(workspace, words)


def test_a_step_gains_only_what_it_gains_on_fresh_rows_and_a_failing_one_changes_nothing(bench):
    bench.noisy("wide", 1)
    plain = bench.settle()["cv"]
    assert bench.settle(decided=steering.postprocessing("learn.py", MEMORISING))["cv"] == pytest.approx(plain)
    scaled = bench.settle(decided=steering.postprocessing("scale.py", SCALING))
    assert scaled["cv"] == pytest.approx(0.5**0.5, abs=0.05) == bench.on_fresh_rows()
    assert scaled["postprocess"]["cv_without"] == plain and "scale.py post-processes" in bench.notes()
    for source in ("def postprocess(p, test): return p[1:]", "def postprocess(p, test): 1 / 0", "x = 1", "def ("):
        with pytest.raises(UserError, match=r"bad\.py"):
            bench.settle(decided=steering.postprocessing("bad.py", source))
    assert Controls.load(bench.workspace).step["name"] == "scale.py"
    assert entry.current(bench.workspace, bench.competition)["file"] == scaled["file"]
    fussy = "def postprocess(p, test):\n    assert p.std() > 1.2\n    return p"
    kept = bench.settle(decided=steering.postprocessing("fussy.py", fussy))
    bench.noisy("narrow", 0.1)
    assert bench.settle()["file"] == kept["file"] and "fussy.py failed at line 2" in bench.notes()
    assert bench.settle(decided={POSTPROCESS: None})["cv"] < 0.2 and not bench.notes()


def test_a_vote_is_always_some_folds_prediction():
    numbers, classes = (SimpleNamespace(is_numeric=True, has_classes=has) for has in (False, True))
    folds = np.array([[[1, 1]], [[1, 2]], [[5, 3]], [[6, 4]], [[7, 90]]], float)
    assert assembly._vote(numbers, list(folds)).tolist() == [[1, 3]]
    chances = np.array([[[0.4, 0.6]], [[0.45, 0.55]], [[1, 0]]])
    assert assembly._vote(classes, list(chances)).tolist() == [[0.45, 0.55]]
    opaque = SimpleNamespace(is_numeric=False, is_close=lambda a, b: a[0] == b[0])
    texts = [storage.cells(one) for one in (["a", "x"], ["b", "y"], ["b", "z"])]
    assert assembly._vote(opaque, texts).tolist() == [["b"], ["x"]]


@pytest.mark.parametrize(
    ("shape", "said"),
    [(np.round, "whole numbers"), (lambda v: np.round(v * 2) / 2 + 0.1, "discrete values"),
     (lambda v: np.where(v < 0.5, 0, v), "1 discrete value,"), (lambda v: v, None), (lambda v: v.round(2), None)],
)  # fmt: skip
def test_a_mean_of_discrete_predictions_is_told_from_a_mean_of_smooth_ones(shape, said):
    random = np.random.RandomState(0)
    folds = Folds(np.arange(2000)[None] % 5, np.zeros(2000), forward=False)
    oof = shape(random.normal(size=(1, 2000, 1)) + 0.4 * random.normal(size=(1, 2000, 1)))
    each = shape(random.normal(size=(1000, 1)) + 0.4 * random.normal(size=(5, 1000, 1)))
    found = mismatch.find(folds, oof, each.mean(axis=0))
    assert said in found if said else found is None
    assert mismatch.find(folds, oof, each[0]) is None and mismatch.find(folds, oof, each[0] * 9.3 + 20.2)


def test_the_round_limit_is_named_only_where_it_comes_long_before_the_time_limit():
    def note(seconds, limit, minutes_a_round=None):
        history = [{"finished": f"2030-01-01T00:{minutes_a_round * n:02d}:00"} for n in range(5) if minutes_a_round]
        return round_limit.note(Config(), {"round": 4, "phase": "done", "history": history}, seconds, limit)

    assert "round limit (50)" in note(8 * 3600, None) and "6 rounds, and the last ones took 1m00s" in note(3600, 10, 1)
    assert not any([note(0, 5), note(1800, None), note(3600, 10, 12), note(3600, 4)])


@pytest.mark.thorough
def test_the_commands_from_a_vote_and_a_refit_to_the_export(box):
    samples.init(box, "--folds", "3", kind="regression", overview="MAE")
    body = "def fit_predict(train, test, task):\n    return 0 * test.height + {}\n"

    def run(name, method, value, code=0):
        path = box.write(f"src/{name}.py", f"TEST_PREDICTIONS = {method!r}\n" + body.format(value))
        return box.run("experiment", "run", path, code=code)

    def sent(identity):
        return np.load(box.workspace / "models" / identity / "test.npy")[:, 0]

    rounded = "(np.exp(test.height / 2) + task.fold / 5).round()".replace("np.", "__import__('numpy').")
    assert "all whole numbers" in run("mean", "mean", rounded).stdout and "whole" in box.run("blend").stdout
    assert "Warning" not in run("vote", "vote", rounded).stdout and (sent("0002-vote") % 1 == 0).all()
    run("refit", "refit", "len(train) / 300")
    assert (sent("0003-refit") == 1).all() and '"vote" or "refit"' in run("typo", "median", 1, code=1).stderr

    box.run("entry", "pin", "2", env={"AUTOKG_ROLE": "planner"}, code=1)
    assert box.json("entry", "exclude", "mean", "--reason", "averaged")["excluded"] == {"0001-mean": "averaged"}
    assert box.json("entry", "pin", "2=60%", "3=40%")["entry"]["weights"] == {"0002-vote": 0.6, "0003-refit": 0.4}
    assert "post-processes" in box.run("entry", "postprocess", box.write("scale.py", SCALING)).stdout
    ended = box.run("run", "--agent", "autopilot", "--max-rounds", "0", "--time-limit", "8h", code=21).stdout
    assert "round limit (0) will likely end this run" in ended and "has pinned the entry" in ended
    assert "has excluded 0001-mean" in box.read("report.html")
    assert "0003-refit: 1 fold" in (checked := box.run("export", "--check")).stdout + checked.stderr
    assert "0002-vote" in box.run("__complete", "entry", "pin", "").stdout
