"""The entry on few rows, and the last step of a blend."""

import numpy as np
import pandas as pd
import pytest
from referee.bench import Bench
from scipy.special import expit

from autokg.experiments.controls import PIN
from autokg.experiments.folder import ExperimentFolder
from autokg.lifecycle import steering
from autokg.runtime import mixing


def bench_of(folder, y, metric):
    return Bench(folder, pd.DataFrame({"id": range(len(y)), "x": np.arange(len(y)) % 7 / 3, "y": y}), metric=metric)


def remade(bench, record):
    """The test predictions as an export makes them."""
    members = {name: ExperimentFolder.of(bench.workspace, name).test() for name in record["weights"]}
    return mixing.combine(bench.data.form, record, members)


def test_probabilities_are_no_surer_than_a_few_rows_can_show(tmp_path):
    rng = np.random.RandomState(0)
    y = (rng.rand(860) < 0.17).astype(int)
    bench = bench_of(tmp_path, y, "balanced_log_loss")
    # By luck, the models are wrong only in test rows.
    seeming = np.where(bench.held_out & (rng.rand(860) < 0.02), 1 - y, y)
    for name in "abc":
        bench.add(name, expit(20 * seeming - 10 + rng.normal(size=860)))
    record = bench.settle()
    assert remade(bench, record).min() > 2e-4
    assert bench.on_fresh_rows() < 0.6 * 0.02 * 10


def test_the_luckiest_of_like_models_is_not_the_entry_and_a_true_leader_is(tmp_path):
    rng = np.random.RandomState(1)
    signal = rng.normal(size=400)
    bench = bench_of(tmp_path, signal + rng.normal(size=400), "rmse")
    for number in range(12):
        bench.add(f"like{number}", signal + 0.05 * rng.normal(size=400))
    assert max(bench.settle()["weights"].values()) < 0.3
    whole = np.zeros(400)
    whole[~bench.held_out] = bench.data.truth[:, 0]
    leader = bench.add("leader", whole + 0.1 * rng.normal(size=400))
    assert bench.settle()["weights"][leader] > 0.9


@pytest.mark.parametrize(("metric", "step"), [("rmse", "range"), ("mae", "values")])
def test_a_blend_is_clipped_or_rounded_where_that_gains_and_a_pin_keeps_it(tmp_path, metric, step):
    rng = np.random.RandomState(2)
    signal = rng.normal(size=1200)
    y = signal.clip(-1, 1) if step == "range" else np.round(3 * signal) / 1.7
    bench = bench_of(tmp_path, y, metric)
    for name in "ab":
        bench.add(name, (signal if step == "range" else y) + 0.15 * rng.normal(size=1200))
    record = bench.settle()
    written = pd.read_csv(bench.workspace.best).y
    assert step in record["calibration"] and np.allclose(written, remade(bench, record)[:, 0])
    assert written.abs().max() <= 1 if step == "range" else written.nunique() < 40
    assert bench.on_fresh_rows() == pytest.approx(record["cv"], abs=2.5 * record["se"])
    pin = {**steering._of_entry(record)[PIN], "file": None}
    bench.workspace.best.unlink()
    (bench.workspace.state / "entry.json").unlink()
    assert bench.settle(decided={PIN: pin})["calibration"] == record["calibration"]
    assert np.allclose(pd.read_csv(bench.workspace.best).y, written)
