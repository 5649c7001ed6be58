"""Warnings of what gives the target away, and of shift. Each is raised where it was planted, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
import samples

from autokg.contest.exploring import profile, suspicions

ROWS = 1200
IS_TEST = np.arange(ROWS) % 4 == 3
NOISE = np.random.RandomState(7).rand(ROWS)


def found(folder, table, overview="", held_out=None, **told):
    data = samples.understood(samples.write(folder / "download", table, overview=overview, held_out=held_out), **told)
    seen = suspicions.examine(data)
    return {(leak.kind, leak.name) for leak in seen.leaks} | {("shift", shift.name) for shift in seen.shifts}, data


def test_init_warns_of_a_leak_and_of_shift(box):
    table = samples.labelled(rows=ROWS)[0]
    table = table.assign(refund=table.y * 20 + NOISE.round(2), age=(30 + 20 * NOISE + 15 * IS_TEST).round())
    said = " ".join(box.run("init", "x", "--data", samples.write(box.base / "d", table, overview="AUC")).stdout.split())
    assert "The target can be read from refund" in said and "differ from the train rows in age (mostly 32 to 48" in said
    assert len(box.read("competition.json")["warnings"]) == 2


def test_each_kind_of_leaking_column_is_named(tmp_path):
    table = samples.labelled(rows=ROWS)[0]
    table = table.assign(
        nearly=np.where(NOISE < 0.01, 1 - table.y, table.y) + NOISE / 2,
        folded=np.where(table.y == 1, NOISE, 2 * np.sign(NOISE - 0.5) + NOISE),
        status=np.where(table.y == 1, "closed", np.where(NOISE < 0.5, "open", "new")),
        left_on=np.where((table.y == 1) & (NOISE < 0.5), NOISE, np.nan),
        next_one=table.y.shift(-1),
        honest_gaps=table.height.mask(NOISE < 0.3),
        user=np.random.RandomState(0).randint(700, size=ROWS).astype(str),
    )
    kinds, data = found(tmp_path, table, "AUC")
    planted = {"nearly": "column", "folded": "column", "status": "column", "left_on": "gaps", "next_one": "neighbour"}
    assert kinds == {(kind, name) for name, kind in planted.items()}
    assert len(data.competition.warnings) == 3 and "rows where it is filled" in profile.page(data)


@pytest.mark.parametrize("kind", ["binary", pytest.param("multiclass", marks=pytest.mark.thorough), "regression"])
def test_the_order_and_the_id_are_suspects_too(tmp_path, kind):
    table = samples.labelled(kind, ROWS)[0]
    assert found(tmp_path / "plain", table)[0] == set()
    assert found(tmp_path / "sorted", table.sort_values("y"))[0] == {("order", "")}
    assert found(tmp_path / "numbered", table.assign(id=table.y.rank(method="first").astype(int)))[0] == {("id", "id")}


def test_a_file_s_folder_gives_its_class_away_unless_a_task_file_hides_it(tmp_path, monkeypatch):
    table = samples.labelled(rows=120)[0].assign(id=[f"{n * 37 % 120}.jpg" for n in range(120)])
    for at, row in table.iterrows():
        folder = tmp_path / "download/images" / ("unknown" if at % 4 == 3 else f"kind_{row.y}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / row.id).write_bytes(b"x")
    assert found(tmp_path, table, "AUC")[0] == set()
    monkeypatch.setattr("autokg.contest.layouts.LAYOUTS", [])
    assert found(tmp_path, table, "AUC")[0] == {("path", "id")}


def test_shift_is_named_by_column_and_ids_are_no_news(tmp_path):
    table = samples.labelled(rows=ROWS)[0].assign(
        moved=NOISE + 0.5 * IS_TEST,
        barely=NOISE + 0.05 * IS_TEST,
        gone=np.where(IS_TEST & (NOISE < 0.6), np.nan, NOISE[::-1]),
        shop=np.where(np.where(IS_TEST, 0.8, 0.2) > NOISE, "web", "town"),
        order_id=np.random.RandomState(0).permutation(ROWS) + ROWS * IS_TEST,
    )
    kinds, data = found(tmp_path, table, "AUC")
    assert kinds == {("shift", "moved"), ("shift", "gone"), ("shift", "shop")}
    assert "gone has a shift of 0." in profile.page(data) and "missing in 0% of the train rows" in profile.page(data)


def test_a_forecast_s_calendar_and_drift_are_expected_but_a_lag_and_a_break_are_not(tmp_path):
    days, step = pd.date_range("2020-01-01", periods=ROWS // 5).repeat(5), np.arange(ROWS) // 5
    is_later = step >= 200
    table = pd.DataFrame({"id": range(ROWS), "date": days.astype(str), "shop": np.resize(list("abcde"), ROWS)})
    table = table.assign(
        month=days.month, step=step, price=(step + 9 * NOISE).round(1) % 1000 * -1, y=(step + 60 * NOISE[::-1]).round(2)
    )
    kinds, data = found(tmp_path / "plain", table, "RMSE", is_later)
    assert data.competition.validation.scheme == "time" and kinds == set()
    table = table.assign(yesterday=table.y.shift(5), sensor=NOISE + is_later)
    assert found(tmp_path / "planted", table, "RMSE", is_later)[0] == {("neighbour", "yesterday"), ("shift", "sensor")}


def test_what_a_group_s_rows_share_is_neither_a_leak_nor_a_shift(tmp_path):
    random, patient = np.random.RandomState(0), np.arange(ROWS) // 12
    table = pd.DataFrame(
        {"id": range(ROWS), "patient": [f"p{n}" for n in patient], "y": random.randint(2, size=100)[patient]}
    )
    table = table.assign(**{f"trait_{n}": random.rand(100).round(4)[patient] for n in range(10)})
    kinds, data = found(tmp_path / "plain", table, "AUC", patient % 4 == 3, group="patient")
    assert data.competition.validation.scheme == "grouped" and kinds == set()
    leaky = table.assign(dose=table.y + NOISE / 2)
    assert found(tmp_path / "leaky", leaky, "AUC", patient % 4 == 3, group="patient")[0] == {("column", "dose")}


@pytest.mark.thorough
@pytest.mark.parametrize("rows", [20, 80, 400])
def test_wide_noise_raises_nothing(tmp_path, rows):
    random = np.random.RandomState(rows)
    cells = np.where(
        random.rand(rows, 60) < 0.2,
        np.nan,
        random.randint(2, size=(rows, 60)) + (np.arange(60) % 2) * random.rand(rows, 60),
    )
    table = pd.DataFrame(cells).add_prefix("x").assign(y=random.permutation(np.arange(rows) % 2))
    assert found(tmp_path, table.reset_index(names="id"), "AUC")[0] == set()
