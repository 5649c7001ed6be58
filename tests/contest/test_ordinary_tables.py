"""Times, empty columns, missing headers and samples by any name."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import edit, labelled, understood, write

from autokg.base.errors import UserError
from autokg.cli import options
from autokg.contest import checks, submission
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset, read_sources
from autokg.contest.reading import sources, tables
from autokg.contest.reading.media import FileIndex
from autokg.views import task as task_view

LATE = np.arange(400) >= 300
HOURS = pd.Series(pd.date_range("2024-01-01", periods=400, freq="h", unit="us"))
SECONDS = HOURS.astype("int64") // 10**6


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "download"


def entry_of(data, folder):
    submission.write(data, checks.constant_answers(data), folder.parent / "entry.csv")
    return (folder.parent / "entry.csv").read_text().splitlines()


def assert_loads_again(data):
    """As the worker loads it, from competition.json."""
    task: Competition = data.competition
    again = Dataset.build(task, read_sources(task, data.raw), data.files)
    pd.testing.assert_frame_equal(again.train, data.train, check_like=True)
    pd.testing.assert_frame_equal(again.test, data.test, check_like=True)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("timestamp", SECONDS),
        ("createdAt", SECONDS * 1000),
        ("ts", SECONDS * 10**9),
        ("tick", SECONDS + 0.0),
        ("time", SECONDS.mask(LATE, SECONDS * 1000)),
        ("seen", HOURS.astype(str).mask(LATE, SECONDS.astype(str))),
        ("seen", HOURS.astype(str).mask(~LATE, (45292 + np.arange(400) / 24).astype(str))),
    ],
)
def test_a_count_of_time_is_read_in_its_unit_in_either_table(folder, name, cells):
    data = understood(write(folder, labelled()[0].assign(**{name: cells}), held_out=LATE))
    assert [*data.train[name], *data.test[name]] == [*HOURS]
    assert data.competition.validation.scheme == "time" and f"{name} in " in task_view.describe(data.competition)


def test_large_numbers_are_no_times_and_a_flag_gives_the_unit(folder):
    table = labelled()[0].assign(revenue=SECONDS + np.arange(400) % 7, elapsed=np.arange(400) * 1000, day="01/02/2020")
    told = options.overrides({"time_units": ["elapsed=ms"], "types": ["day=dmy"]})
    data = understood(write(folder, table), **told)
    assert data.competition.columns["revenue"] == "number" and data.train.day[0].month == 2
    assert data.train.elapsed[2] == pd.Timestamp("1970-01-01 00:00:02")
    with pytest.raises(UserError, match="no time in seconds"):
        understood(folder, types={"town": "seconds", "day": "dmy"})


@pytest.mark.parametrize(
    "mark", ["9999-12-31 23:59:59.9999999", "0001-01-01", "0000-00-00", "1900-01-01", "1970-01-01", "2099-12-31"]
)
def test_a_date_that_stands_for_none_is_missing(folder, mark):
    days = pd.Series(pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d"))
    data = understood(write(folder, labelled()[0].assign(ends=days.mask(days.index % 3 == 0, mark))))
    assert data.train.ends.isna().sum() == 100 and data.test.ends.dt.year.dropna().between(2020, 2021).all()
    assert any(mark in warning for warning in data.competition.warnings)


@pytest.mark.parametrize("filler", ["", "NA", "-1", "unknown"])
def test_a_column_that_the_test_rows_do_not_have_is_left_out(folder, filler):
    table = labelled()[0].assign(note=lambda rows: rows.height.abs() + 1, rare=lambda rows: rows.town[:1])
    write(folder, table.assign(note=table.town) if filler == "unknown" else table)
    edit(folder / "test.csv", lambda rows: rows.assign(note=filler))
    data = understood(folder)
    assert list(data.competition.dropped) == ["note"] and "note" not in data.test
    assert "Left out" in task_view.describe(data.competition) and data.competition.validation.scheme == "stratified"
    assert_loads_again(data)
    assert "note" in understood(folder, types={"note": "kept"}).test


def test_a_dropped_column_is_gone_from_the_inputs_but_not_from_the_folds(folder):
    table = labelled()[0].assign(firm=[f"f{n // 8}" for n in range(400)])
    write(folder, table, held_out=table.index // 8 % 4 == 0)
    data = understood(folder, **options.overrides({"drop": ["Height,firm"]}))
    assert list(data.test) == ["id", "weight", "town"] and "height" not in data.train
    assert data.competition.validation.column == "firm" and data.competition.hash != understood(folder).competition.hash
    assert_loads_again(data)
    with pytest.raises(UserError, match="--drop y is the target"):
        understood(folder, types={"y": "dropped"})


def test_the_reason_for_the_folds_is_true_and_names_the_flag(tmp_path):
    table, rows = labelled()[0], np.arange(400)

    def found(name, held_out=LATE, **columns):
        task = understood(write(tmp_path / name / "d", table.assign(**columns), held_out=held_out)).competition
        return f"{task.validation.scheme} {task.validation.folds}: {task.evidence['validation']}"

    assert found("three", batch=[f"b{n // 100}" for n in rows]).startswith("grouped 3: batch recurs")
    assert found("two", batch=[f"b{n // 150}" for n in rows]).endswith("--group 'batch' holds out each in turn")
    assert found("half", (rows >= 350) | (rows % 6 == 0), firm=[f"f{n // 10}" for n in rows]).endswith("--group 'firm'")
    assert found("counter", serial=rows * 1.5).endswith("If it is a time: --time 'serial'")
    overlapping = HOURS.mask(LATE, HOURS - pd.Timedelta(hours=40))
    assert "time" in found("overlap", at=overlapping).split()[0]


@pytest.mark.parametrize(
    ("name", "mark", "has_sample"), [("data", "", True), ("train", "?", True), ("all", "-1", True), ("data", "", False)]
)
def test_one_table_holds_the_test_rows_too(folder, name, mark, has_sample):
    plain = understood(write(folder, overview="AUC. Predict y", sample=has_sample))
    table = labelled()[0].astype(str)
    (folder / "train.csv").unlink(), (folder / "test.csv").unlink()
    table.assign(y=table.y.mask(table.index % 4 == 3, mark)).to_csv(folder / f"{name}.csv", index=False)
    data = understood(folder)
    pd.testing.assert_frame_equal(data.train, plain.train)
    pd.testing.assert_frame_equal(data.test, plain.test)
    assert entry_of(data, folder) == entry_of(plain, folder)


@pytest.mark.parametrize(
    "header", [["y", "height", "weight", "town"], ["town", "height", "y"], ["id", "town", "y"], ["y", "id"]]
)
def test_a_sample_may_repeat_the_inputs_and_have_no_id(folder, header):
    table = labelled()[0]
    write(folder, table, overview="accuracy")
    sample = table[table.index % 4 == 3].assign(y=0)[header][::-1]
    sample.to_csv(folder / "sample_submission.csv", index=False)
    for name in () if "id" in header else ("train.csv", "test.csv"):
        edit(folder / name, lambda rows: rows.drop(columns="id"))
    data = understood(folder)
    assert list(data.competition.columns) == ["height", "weight", "town"] and data.competition.targets == ["y"]
    entry_of(data, folder)
    entry = pd.read_csv(folder.parent / "entry.csv")
    pd.testing.assert_frame_equal(entry.assign(y=0), sample.reset_index(drop=True))
    if "id" not in header:
        entry[::-1].to_csv(folder.parent / "entry.csv", index=False)
        with pytest.raises(UserError, match="is not the test table's"):
            submission.check(data, folder.parent / "entry.csv")


@pytest.mark.parametrize("labels", ["apart", "apart under a header", "first", "last", "last with spaces"])
def test_files_without_a_header_row(folder, labels):
    table = labelled()[0].drop(columns=["id", "town"]).assign(size=lambda rows: (rows.height * 9 + 50).round(2))
    train, test, y = table[:300].drop(columns="y"), table[300:].drop(columns="y"), table.y[:300]
    folder.mkdir()
    if labels.startswith("apart"):
        y.rename(0).to_csv(folder / "trainLabels.csv", index=False, header="header" in labels)
    else:
        train.insert(0 if labels == "first" else 3, "y", y)
    for name, rows in (("train", train), ("test", test)):
        rows.to_csv(folder / f"{name}.csv", index=False, header=False, sep=" " if "spaces" in labels else ",")
    (folder / "overview.md").write_text("Scored by accuracy. Send this:\n\n```\nId,Solution\n1,0\n2,1\n```\n")
    data = understood(folder)
    assert list(data.truth) == list(y) and list(data.test.column_3) == list(test["size"])
    assert list(data.train.column_1) == list(train.height) and "no header row" in data.competition.warnings[0]
    lines = entry_of(data, folder)
    assert (lines[0], lines[1][:2], lines[-1][:4]) == ("Id,Solution", "1,", "100,")


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "400.5,401.0,401.5", "7105,64102,8813", "a,1,2"])
def test_numbers_can_be_the_names_of_columns(tmp_path, header):
    np.savetxt(tmp_path / "t.csv", np.random.RandomState(0).rand(30, 3), "%.4f", ",", header=header, comments="")
    assert list(tables.read(tmp_path / "t.csv").columns) == header.split(",")


@pytest.mark.parametrize("name", ["solution_example.csv", "output.csv", "test_predictions.csv", "example_labels.csv"])
def test_a_sample_is_known_by_its_content(folder, name):
    write(folder, sample={"Guess": 0})
    (folder / "sample_submission.csv").rename(folder / name)
    table = labelled()[0]
    table[:100].to_csv(folder / "sample.csv", index=False)
    table[["id", "town"]][3::4].to_csv(folder / "places.csv", index=False)
    table[["id", "y"]][3::4].to_csv(folder / "answers.csv", index=False)
    assert entry_of(understood(folder), folder)[0] == "id,Guess"
    assert sources.find_sample(FileIndex(folder), None) == name


def test_files_that_yield_no_features_are_named(folder):
    table = labelled(rows=40)[0].assign(scan=[f"s{n}.dcm" for n in range(40)], photo=[f"p{n}.png" for n in range(40)])
    write(folder, table)
    for n in range(40):
        (folder / f"s{n}.dcm").write_bytes(b"DICM")
        Image.new("L", (4, 4)).save(folder / f"p{n}.png") if n % 4 != 3 else (folder / f"p{n}.png").write_text("404")
    warnings = "\n".join(understood(folder).competition.warnings)
    assert "s0.dcm is of no kind" in warnings and "10 test files of photo" in warnings


def test_a_wide_table_is_typed_as_a_narrow_one_is(tmp_path):
    table = labelled(rows=40)[0]
    odd = {"count": table.index % 5, "gaps": (table.index % 5).astype(str).where(table.index % 7 > 0, "NA"),
           "zip": "007", "late": [*range(38), "a", "b"], "big": 2**60 + table.index,
           "allele": ["AA", "AG"] * 20}  # fmt: skip
    narrow = understood(write(tmp_path / "a/d", table.assign(**odd)))
    filler = pd.DataFrame(np.random.RandomState(0).rand(40, 320).round(2)).add_prefix("x")
    wide = understood(write(tmp_path / "b/d", table.join(filler).assign(**odd)))
    pd.testing.assert_frame_equal(wide.train[narrow.train.columns], narrow.train)
    assert narrow.competition.columns.items() <= wide.competition.columns.items()
