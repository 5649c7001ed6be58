import numpy as np
import pandas as pd
import pytest
from samples import labelled, understood, write

from autokg.contest.folds import Folds
from autokg.experiments import noise
from autokg.referee.blending.blend import Blender
from autokg.referee.scorer import Scorer
from autokg.runtime import fold_inputs


def test_small_data_gets_repeated_stratified_folds_that_never_change(tmp_path):
    data = understood(write(tmp_path / "d"))
    folds = Folds.make(data)
    assert folds.count == 15
    for repeat in range(3):
        validated = [folds.rows(5 * repeat + place)[1] for place in range(5)]
        assert sorted(np.concatenate(validated)) == list(range(300))
        assert np.ptp([data.truth[rows].sum() for rows in validated]) <= 2
    assert (folds.assignment[0] != folds.assignment[1]).any()
    np.testing.assert_array_equal(Folds.make(data).assignment, folds.assignment)


def test_a_group_is_never_on_both_sides(tmp_path):
    table = labelled()[0].assign(firm=np.random.RandomState(0).geometric(0.05, 400))
    data = understood(write(tmp_path / "d", table), group="firm")
    folds = Folds.make(data)
    for number in range(folds.count):
        fitted, validated = (set(data.train.firm[rows]) for rows in folds.rows(number))
        assert validated and not fitted & validated


def test_forward_folds_mirror_the_horizon_and_end_with_all_rows(tmp_path):
    table = labelled()[0].assign(day=pd.date_range("2020-01-01", periods=400))
    data = understood(write(tmp_path / "d", table, held_out=table.index >= 350))
    folds = Folds.make(data)
    assert [tuple(map(len, folds.rows(number))) for number in range(folds.count)] == [
        (100, 50), (150, 50), (200, 50), (250, 50), (300, 50), (350, 0),
    ]  # fmt: skip
    train, test = fold_inputs.frames(data, folds, 1)
    assert train.day.max() < test.day.min()


def test_an_experiment_sees_only_the_real_tests_columns(tmp_path):
    data = understood(write(tmp_path / "d", labelled()[0].assign(later=1.0), ["y", "later"], sample={"y": 0}))
    train, test = fold_inputs.frames(data, Folds.make(data), 0)
    assert {"y", "later"} <= set(train) and list(test) == ["id", "height", "weight", "town"]
    assert (len(train), len(test)) == (240, 160) and not set(train["id"]) & set(test["id"])


def blended(judge, members):
    """The weights from all rows, and predictions whose weights never saw their own rows."""
    blender, numbers = Blender(judge), list(range(len(members)))
    weights = blender.fit(members.__getitem__, [numbers] * len(blender.splits))
    return [weights[0].get(number, 0) for number in numbers], blender.held_out(members.__getitem__, weights)


def scorer(tmp_path, sort, metric, rows=4000):
    data = understood(write(tmp_path / "d", *labelled(sort, rows)), metric=metric)
    return Scorer(data, Folds.make(data))


def test_the_standard_error_is_the_textbook_one_and_pairing_shrinks_it(tmp_path):
    judge = scorer(tmp_path, "regression", "mae")
    misses = np.random.RandomState(0).exponential(size=judge.truth.shape)
    first, second = (judge.score((judge.truth + misses + more)[None]) for more in (0, 0.01))
    assert first["se"] == pytest.approx(misses.std() / len(misses) ** 0.5, rel=0.35)
    paired = noise.paired_error(first["left_out"], second["left_out"])
    assert noise.verdict(0.01, first["se"]) == "within noise" and noise.verdict(0.01, paired) == "better"


@pytest.mark.parametrize(("sort", "metric"), [("regression", "rmsle"), ("regression", "mae"), ("binary", "log_loss")])
def test_a_blend_averages_out_independent_errors_and_drops_junk(tmp_path, sort, metric):
    judge, random = scorer(tmp_path, sort, metric), np.random.RandomState(0)

    def model(error):
        if sort == "regression":
            return (judge.truth * np.exp(error * random.normal(size=judge.truth.shape)))[None]
        p = 1 / (1 + np.exp(1 - 2 * judge.truth - 10 * error * random.normal(size=len(judge.truth))))
        return np.column_stack([1 - p, p])[None]

    members = [model(0.1), model(0.1), model(0.1)[:, ::-1]]
    weights, held_out = blended(judge, members)
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.12)
    assert judge.score(held_out)["cv"] < min(judge.score(member)["cv"] for member in members)


def test_a_blend_of_noise_gains_nothing_from_its_own_weights(tmp_path):
    judge, random = scorer(tmp_path, "regression", "rmse", rows=80), np.random.RandomState(0)
    members = [judge.truth.mean() + 0.5 * random.normal(size=(1, *judge.truth.shape)).repeat(3, 0) for _ in range(40)]
    weights, held_out = blended(judge, members)
    assert judge.score(held_out)["cv"] > 1.1 * judge.score(judge.form.average(members, weights))["cv"]
