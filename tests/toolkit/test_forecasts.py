"""The forecasters, on series whose future is known."""

import numpy as np
import pandas as pd
import pytest
from samples import understood, write
from sklearn.pipeline import make_pipeline
from toolkit_tasks import first_fold

from autokg import toolkit as tk
from autokg.contest.folds import Folds
from autokg.referee.blending.blend import Blender
from autokg.referee.scorer import Scorer


def panel(times, shops=6):
    table = pd.DataFrame({"when": np.repeat(times, shops), "shop": [f"s{n}" for n in range(shops)] * len(times)})
    return table.assign(step=table.index // shops, size=1 + table.index % shops)


def last_fold(folder, table, horizon, metric="rmse", **told):
    """A function from a model to its predictions for the last window, and that window's rows."""
    shown = table.drop(columns=["step", "size"]).rename_axis("id").reset_index()
    data = understood(
        write(folder / "download", shown, held_out=table.step > table.step.max() - horizon), metric=metric, **told
    )
    train, test, task, truth = first_fold(data, folder, number=Folds.make(data).per_repeat - 1)

    def predicted(part, *arguments, **options):
        features = make_pipeline(tk.TableFeatures(task), tk.Series(task), tk.Holidays())
        return tk.fit_and_predict(part(task, *arguments, **options), train, test, task, features)[: len(truth)]

    return predicted, truth


def error(values, truth):
    return np.abs(values / truth - 1).mean()


@pytest.mark.parametrize(
    ("times", "cycle", "horizon"),
    [
        (pd.date_range("2021-01-01", periods=24 * 8, freq="h"), 24, 24),
        (pd.date_range("2021-01-01", periods=140), 7, 14),
        (pd.date_range("2015-01-31", periods=84, freq="ME"), 12, 12),
        (pd.date_range("2001-01-01", periods=48, freq="QS"), 4, 4),
        (pd.date_range("2015-01-05", periods=91, freq="28D"), 13, 13),
        (np.arange(120), 12, 12),
    ],
    ids=["hours", "days", "months", "quarters", "four weeks", "a counter"],
)
def test_seasons_and_growth_carry_on(tmp_path, times, cycle, horizon):
    table, rng = panel(times), np.random.RandomState(0)
    season = rng.permutation(np.linspace(0.5, 1.5, cycle))[table.step % cycle]
    table["y"] = table["size"] * season * (1 + table.step / len(times)) * rng.normal(1, 0.01, len(table))
    predicted, truth = last_fold(tmp_path, table, horizon, time="when")
    assert error(predicted(tk.NaiveForecast), truth) > 0.15
    naive = error(predicted(tk.NaiveForecast, "season"), truth)
    assert naive < 0.12
    assert error(predicted(tk.Smoothing), truth) < 0.6 * naive
    assert error(predicted(tk.LagModel, rounds=0, adjusted=True), truth) < 0.8 * naive
    assert error(predicted(tk.LagModel, rounds=20, samples=5000), truth) < naive


def test_the_naive_forecasts_are_what_they_say(tmp_path):
    table = panel(pd.date_range("2021-01-01", periods=200), shops=2)
    table["y"] = 100 * table["size"] + table.step
    predicted, truth = last_fold(tmp_path, table, 7)
    ahead = np.repeat(np.arange(1, 8), 2)[:, None]
    assert predicted(tk.NaiveForecast, "last") == pytest.approx(truth - ahead)
    assert predicted(tk.NaiveForecast, "season") == pytest.approx(truth - 7)
    assert predicted(tk.NaiveForecast, "median", 3) == pytest.approx(truth - 14)
    assert predicted(tk.NaiveForecast, "drift") == pytest.approx(truth)


def test_a_year_before_is_the_same_weekday_and_hour(tmp_path):
    table = panel(pd.date_range("2021-01-01", periods=24 * 400, freq="h"), shops=1)
    table["y"] = 100 * table.when.dt.day_of_week + table.when.dt.hour
    predicted, truth = last_fold(tmp_path, table, 48)
    assert predicted(tk.NaiveForecast, "season") == pytest.approx(truth)


def test_an_undated_row_leaves_the_seasons_in_place(tmp_path):
    table = panel(pd.date_range("2021-01-01", periods=200), shops=1)
    table["y"] = 1 + table.when.dt.day_of_week
    whole = last_fold(tmp_path / "whole", table, 14)[0](tk.Smoothing)
    table.loc[0, "when"] = pd.NaT
    assert error(last_fold(tmp_path / "gap", table, 14)[0](tk.Smoothing), whole) < 0.02


def test_series_with_long_names_stay_apart(tmp_path):
    table = panel(pd.date_range("2021-01-01", periods=20), shops=1000).sort_values(["shop", "when"], ignore_index=True)
    table["shop"], table["y"] = "the big red item number " + table.shop, table["size"]
    predicted, truth = last_fold(tmp_path, table, 2)
    assert predicted(tk.NaiveForecast) == pytest.approx(truth)


def test_counts_that_die_out_or_never_begin_are_not_forecast_below_zero(tmp_path):
    table = panel(pd.date_range("2021-01-01", periods=60), shops=2)
    table["y"] = (40 - table.step).clip(0) * table["size"]
    predicted, _ = last_fold(tmp_path / "dying", table, 7, metric="smape")
    assert predicted(tk.NaiveForecast, "drift").min() == 0
    table["y"] = (table.step - 48).clip(0) * table["size"]
    predicted, _ = last_fold(tmp_path / "late", table, 7)
    assert predicted(tk.LagModel, rounds=0) == pytest.approx(0)


def test_a_rows_own_measurement_and_its_countrys_holidays_count(tmp_path):
    table, rng = panel(pd.date_range("2019-01-01", "2022-08-20"), shops=2), np.random.RandomState(0)
    table["shop"], table["rain"] = table.shop.map({"s0": "France", "s1": "United States"}), rng.rand(len(table))
    is_holiday = table.when.dt.strftime("%m-%d") == np.where(table.shop == "France", "07-14", "07-04")
    table["y"] = table["size"] * (10 + 4 * table.rain)
    predicted, truth = last_fold(tmp_path, table, 30)
    assert error(predicted(tk.LagModel, rounds=0), truth) < 0.2 * error(predicted(tk.Smoothing), truth)
    days = pd.DataFrame({"when: days": (table.when - pd.Timestamp(0)).dt.days, "land": table.shop.astype("category")})
    made = tk.Holidays().fit_transform(pd.concat([pd.DataFrame({"opened: days": table["size"]}), days], axis=1))
    assert (made["when: since holiday"][is_holiday] == 0).all() and made["when: holiday"][is_holiday].nunique() == 2
    assert (made["when: since holiday"][(table.when == "2021-07-14") & (table.shop != "France")] > 0).all()
    assert (made["when: from Easter"][table.when == "2021-04-05"] == 1).all()


def test_new_intermittent_and_cumulative_series(tmp_path):
    table, rng = panel(pd.date_range("2021-01-01", periods=100), shops=8), np.random.RandomState(0)
    table["town"] = np.where(table["size"] > 4, "large", "small")
    table["shop"] = "s" + (table["size"] % 4).astype(str)
    table["y"] = np.where(table.town == "large", 1000.0, rng.poisson(0.3, len(table)))
    table.loc[table["size"] == 1, "y"] = rng.poisson(5, 100).cumsum()
    table = table[(table["size"] != 8) | (table.step >= 80)].reset_index(drop=True)
    predicted, truth = last_fold(tmp_path, table, 10)
    for values in (predicted(tk.Smoothing), predicted(tk.LagModel, rounds=0)):
        by_shop = values.reshape(10, 8)
        assert values.min() >= 0 and by_shop[:, 1:4].mean() == pytest.approx(0.3, abs=0.25)
        assert by_shop[:, 0] == pytest.approx(truth[::8, 0], rel=0.05) and by_shop[:, 7].min() > 400


def test_one_odd_window_neither_hides_in_the_error_nor_chooses_the_blend(tmp_path):
    table, rng = panel(pd.date_range("2021-01-01", periods=240)), np.random.RandomState(0)
    table["y"] = rng.normal(size=len(table))
    shown = table.drop(columns=["step", "size"]).rename_axis("id").reset_index()
    data = understood(write(tmp_path / "download", shown, held_out=table.step >= 220), metric="mae")
    scorer = Scorer(data, Folds.make(data))
    is_odd = (scorer.folds.assignment[0, scorer.folds.validated] == 4)[:, None]
    biases = {
        "lucky": np.where(is_odd, 1, 1.1),
        "sound": np.where(is_odd, 3, 1),
        "other": np.where(is_odd, 3, 1),
        "poor": 9,
    }
    oof = {name: (scorer.truth + bias)[None] for name, bias in biases.items()}
    assert scorer.score(oof["sound"])["se"] > np.std([1, 1, 1, 1, 3], ddof=1)
    (weights,) = Blender(scorer).fit(oof.get, [list(oof)])
    assert weights["lucky"] < 0.75 and weights["sound"] > 0.1 and "poor" not in weights
