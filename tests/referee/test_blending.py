"""The choice of the entry among many experiments."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from referee.bench import Bench

from autokg.contest import metrics
from autokg.contest.metrics import formulas
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry
from autokg.referee.blending import climb, selection, shortlists
from autokg.referee.blending.oof_cache import OofCache


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def table_of(y):
    return pd.DataFrame({"id": range(len(y)), "x": np.random.RandomState(9).rand(len(y)).round(3), "y": y})


def expit(x):
    return 1 / (1 + np.exp(-x))


@pytest.fixture
def crowd(tmp_path):
    """A weak experiment with errors of its own, and then 45 that share theirs. `more(n)` adds to those."""
    random = np.random.RandomState(0)
    y, shared = random.normal(size=(2, 1200))
    bench = Bench(tmp_path, table_of(y), metric="rmse", folds=2)
    bench.different = bench.add("different", y + 2 * random.normal(size=1200))
    bench.more = lambda count: [bench.add("usual", y + shared + 0.1 * random.normal(size=1200)) for _ in range(count)]
    bench.more(45)
    bench.y = y
    return bench


@pytest.mark.parametrize(("metric", "rows"), [("auc", 600), *(slow(*one) for one in (("auc", 4000), ("f1", 600)))])
def test_hundreds_of_noise_members_show_no_gain(tmp_path, metric, rows):
    random = np.random.RandomState(0)
    bench = Bench(tmp_path, table_of(random.randint(2, size=2 * rows)), metric=metric, folds=2)
    for _ in range(200):
        bench.add("noise", expit(0.3 * random.normal(size=2 * rows)))
    best = bench.settle()
    assert abs(best["cv"] - bench.on_fresh_rows()) < 2.5 * best["se"]
    if metric == "auc":
        assert best["cv"] < 0.5 + 1.5 * best["se"] and bench.ranked()[0].cv > 0.5 + 2 * best["se"]


def test_a_part_s_own_labels_never_change_what_predicts_it(tmp_path):
    """In the first climb, or in the rounds that build on it."""
    random = np.random.RandomState(1)
    y = random.normal(size=1200)
    crowd = Bench(tmp_path, table_of(y), metric="mse", folds=2)

    def weights_without_the_first_part():
        (crowd.workspace.state / "shortlists.json").unlink(missing_ok=True)
        found, blender, rows = [], selection.Blender(crowd.scorer), ledger.audited(crowd.workspace, crowd.competition)
        for known in ([row for row in rows if row.id < "0047"], rows):
            stored = OofCache(crowd.workspace, crowd.scorer)
            drawn = shortlists.draw(crowd.workspace, crowd.scorer, blender, stored, known, afresh=False)
            shares = blender.fit(stored.oof, drawn.lists)
            shortlists.keep(crowd.workspace, crowd.competition, drawn, shares, known)
            found.append((set(drawn.lists[1]), shares[1], shares[0]))
        return found

    members = y + random.normal(size=1200) + random.normal(size=(50, 1200))
    [crowd.add("usual", member) for member in members]
    before = weights_without_the_first_part()

    # The part now agrees with an experiment that its view had no use for.
    part = next(crowd.scorer.parts())
    favoured = min({f"{n:04d}-usual" for n in range(1, 31)} - before[0][0])
    crowd.scorer.truth[part] = ExperimentFolder.of(crowd.workspace, favoured).oof()[0, part]
    shutil.rmtree(crowd.workspace.models)
    (crowd.workspace.state / "ledger.json").unlink()
    crowd.count = 0
    [crowd.add("usual", member) for member in members]
    for (names, shares, _), (names_now, shares_now, whole) in zip(
        before, weights_without_the_first_part(), strict=True
    ):
        assert favoured in whole and names_now == names
        assert all(abs(shares.get(name, 0) - shares_now.get(name, 0)) < 0.015 for name in names)


def test_a_weak_but_different_experiment_is_found_at_the_bottom(crowd):
    best = crowd.settle()
    assert crowd.ranked()[-1].id == crowd.different and best["weights"][crowd.different] == pytest.approx(0.2, abs=0.06)
    assert best["cv"] == pytest.approx(0.8**0.5, abs=0.05) == crowd.on_fresh_rows()


@pytest.mark.parametrize("metric", ["log_loss", *map(slow, ("mae", "mean_log_loss", "qwk"))])
def test_it_is_found_for_every_kind_of_task_on_a_sample_of_the_rows(tmp_path, monkeypatch, metric):
    monkeypatch.setattr(climb, "_MOST_CELLS", 40_000)
    random, width = np.random.RandomState(0), {"mae": 1, "mean_log_loss": 2}.get(metric, 3)
    signal, shared = 2 * random.normal(size=(2, 1600, width))

    def predicted(error):
        scores = np.exp(signal + error)
        return {1: signal + error, 2: scores / (1 + scores), 3: scores / scores.sum(axis=1, keepdims=True)}[width]

    y = {1: signal[:, 0], 2: (signal[:, 0] > 0) * 1, 3: signal.argmax(axis=1)}[width]
    table = table_of(y).assign(**({"z": (signal[:, 1] > 0) * 1} if width == 2 else {}))
    bench = Bench(tmp_path, table, list(table.columns[2:]), repeats=2, metric=metric, folds=2)
    different = bench.add("different", predicted(2.8 * random.normal(size=signal.shape)))
    for _ in range(33):
        bench.add("usual", predicted(shared + 0.1 * random.normal(size=signal.shape)))
    assert bench.ranked()[-1].id == different and bench.settle()["weights"][different] > 0.15


def test_a_round_reads_a_bounded_number_and_all_are_weighed_now_and_then(crowd, monkeypatch):
    crowd.more(60)
    assert crowd.settle()["weighed_all"]
    read, has = set(), OofCache.has
    monkeypatch.setattr(OofCache, "has", lambda stored, name: read.add(name) or has(stored, name))
    helpful = crowd.add("helpful", crowd.y + 2 * np.random.RandomState(5).normal(size=1200))
    crowd.more(14)
    best = crowd.settle()
    assert {helpful, crowd.different} <= best["weights"].keys() and not best["weighed_all"] and len(read) < 80
    crowd.more(15)
    assert crowd.settle()["weighed_all"] and len(read) == crowd.count


@pytest.mark.parametrize("fate", ["rejected", slow("folder removed"), slow("predictions damaged")])
def test_an_entry_is_rebuilt_without_a_lost_member(crowd, fate):
    before, folder = crowd.settle(), crowd.workspace.models / crowd.different
    if fate == "rejected":
        ledger.reject(crowd.workspace, crowd.different, "it read the labels")
        ledger.refresh(crowd.workspace, [crowd.different])
    elif fate == "folder removed":
        shutil.rmtree(folder)
    else:
        os.truncate(folder / "test.npy", 200)
        (crowd.workspace.state / "shortlists.json").write_text('{"leaders": 3}')
    after = crowd.settle()
    assert crowd.different not in after["weights"] and after["cv"] > before["cv"] + 0.05
    assert crowd.on_fresh_rows() == pytest.approx(after["cv"], abs=0.07)


def test_wherever_it_is_cut_short_no_record_describes_another_file(tmp_path, monkeypatch):
    random = np.random.RandomState(0)
    y = random.normal(size=200)
    bench = Bench(tmp_path, table_of(y), metric="rmse", folds=2)
    workspace, seen = bench.workspace, []

    def watched(act):
        def acting(*arguments, **options):
            act(*arguments, **options)
            record = entry.read(workspace, bench.competition)
            seen.append(record and (record["id"], record["file"] == entry.digest(workspace.best)))

        return acting

    # Files change only by these, so a kill leaves one of the states between them.
    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    bench.settle()
    first = bench.add("first", y + random.normal(size=200))
    bench.settle()
    shutil.rmtree(workspace.models / first)
    bench.settle()
    assert set(seen) == {None, ("constant", True), (first, True)} and seen[-1] == ("constant", True)


def test_a_stack_must_beat_the_blend_beyond_noise(tmp_path):
    random = np.random.RandomState(0)
    halves = random.normal(size=(2, 2400))
    bench = Bench(tmp_path, table_of((random.logistic(size=2400) < 2 * halves.sum(axis=0)) * 1), metric="log_loss")
    [bench.add("half", expit(half)) for half in halves]
    assert bench.settle()["id"] == "stack-0002"
    (bench.workspace.state / "entry.json").unlink()
    bench.add("true", expit(2 * halves.sum(axis=0)))
    assert not bench.settle()["id"].startswith("stack")


def test_a_metric_that_the_smooth_loss_does_not_follow_decides_for_itself(tmp_path, monkeypatch):
    """Too low a guess costs 19 times as much as too high a one, which a squared error knows nothing of."""
    random = np.random.RandomState(0)
    signal, unknown = random.normal(size=(2, 1200))
    bench = Bench(tmp_path, table_of(signal + unknown), metric="rmse", folds=2)
    bench.scorer.metric = replace(bench.scorer.metric, name="pinball", is_custom=True)
    monkeypatch.setattr(
        formulas, "score", lambda _, y, guess: np.maximum(0.95 * (y - guess), 0.05 * (guess - y)).mean()
    )
    high = {bench.add("high", signal + 1.8 + 0.7 * random.normal(size=1200)) for _ in range(3)}
    [bench.add("central", signal + 0.1 * random.normal(size=1200)) for _ in range(2)]
    best = bench.settle()
    assert best["weights"].keys() == high and best["cv"] < bench.ranked()[0].cv


@pytest.mark.parametrize(("like", "has_stack"), [("log_loss", True), ("qwk", False)])
def test_a_metric_file_has_a_stack_only_if_the_metric_that_it_is_like_has_one(tmp_path, monkeypatch, like, has_stack):
    random = np.random.RandomState(0)
    halves = random.normal(size=(2, 2400))
    bench = Bench(tmp_path, table_of((random.logistic(size=2400) < 2 * halves.sum(axis=0)) * 1), metric="log_loss")
    [bench.add("half", expit(half)) for half in halves]
    bench.scorer.metric = metrics.custom("mine", "binary", "probabilities", False, 0, like)
    monkeypatch.setattr(formulas, "score", lambda _, y, guess: -np.log(guess[np.arange(len(y)), y]).mean())
    assert bench.settle()["id"].startswith("stack") is has_stack


@pytest.mark.parametrize(("metric", "rows"), [("log_loss", 700), ("auc", 1500), slow("log_loss", 1500)])
def test_a_stacking_experiment_joins_only_with_more_than_the_referee_finds(tmp_path, metric, rows):
    random = np.random.RandomState(0)
    signal, hidden = random.normal(size=(2, 2 * rows))
    y = (signal + hidden + random.logistic(size=2 * rows) > 0).astype(int)
    bench = Bench(tmp_path, table_of(y), metric=metric, folds=2)
    made = [expit(signal + random.normal(size=2 * rows)) for _ in range(8)]
    bases = {bench.add("base", one): one for one in made}

    def repeated(record):
        if stack := record.get("stack"):
            logits = sum(slope * np.log(bases[name] / (1 - bases[name])) for name, slope in stack["slopes"].items())
            return expit(logits + stack["bias"][-1] - stack["bias"][0] * (len(stack["bias"]) > 1))
        return sum(weight * bases[name] for name, weight in record["weights"].items())

    before = bench.settle()
    half = dict(list(before["weights"].items())[:4])
    wrapped = repeated(before)
    for copy in (wrapped, wrapped + 1e-6 * hidden, repeated({"weights": half}) / sum(half.values())):
        bench.add("wrap", copy, stacked_on=list(bases))
    after = bench.settle(afresh=True)
    assert (after["cv"], after["weights"]) == (pytest.approx(before["cv"], abs=1e-9), before["weights"])

    better = expit(np.log(wrapped / (1 - wrapped)) + hidden)
    bases[gains := bench.add("gains", better, stacked_on=list(bases))] = better
    before = bench.settle()
    assert before["weights"][gains] > 0.5
    bench.add("wrap", repeated(before), stacked_on=list(before["weights"]))
    assert bench.settle()["cv"] == pytest.approx(before["cv"], abs=1e-9)
