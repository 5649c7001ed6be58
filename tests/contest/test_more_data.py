"""Outside rows and side tables, as a fold gets them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import labelled, people, understood, write

from autokg.base.errors import UserError
from autokg.contest import alignment, side_tables
from autokg.contest.external import added_rows, added_tables, matching
from autokg.contest.folds import Folds
from autokg.contest.reading import tables
from autokg.lifecycle import external_rows
from autokg.runtime import fold_inputs


def read(table, folder):
    table.to_csv(folder / "other.csv", index=False)
    return tables.read(folder / "other.csv")


def trains(data, matched):
    """Each fold's train rows, which of them are added, and its validation rows."""
    content = external_rows._packed(matched.cells)
    table = {"name": "other", "digest": added_tables.digest(content)}
    path = added_tables.path(data.files.folder.with_name("external"), table)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    folds = Folds.make(data)
    for fold in range(folds.count):
        validated = folds.rows(fold)[1]
        yield (*added_rows.joined(data, [table], fold_inputs.frames(data, folds, fold)[0], validated), validated)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    table = labelled()[0]
    table = table.assign(
        id=[f"{n:04d}_1" for n in table.index], y=table.y.map({0: "<=50K", 1: ">50K"}), vip=table.index % 2 == 0,
        smokes=table.index % 3 // 2, owner=np.where(table.index % 5, "No", "Yes"),
        shop=[f"{n % 9:03d}" for n in table.index], tags=[str(["a"] * (n % 3)) for n in table.index],
        born=pd.date_range("2001-01-01", periods=20).repeat(20).strftime("%d/%m/%Y"),
    )  # fmt: skip
    return table, understood(write(tmp_path_factory.mktemp("rich") / "download", table), stratified=True, folds=2)


def test_another_spelling_of_a_table_gives_the_same_rows(rich, tmp_path):
    table, data = rich
    ours = table[table.index % 4 == 3].head(50)
    theirs = ours.assign(
        y=ours.y.str.lower() + ".", vip=ours.vip.map({True: "yes", False: "no"}), town=ours.town.str.upper(),
        smokes=ours.smokes.map({1: "True", 0: "False"}), owner=(ours.owner == "Yes").astype(int),
        shop=ours.shop.astype(int), notes="x",
    ).rename(columns={"height": " HEIGHT", "weight": "mass"})  # fmt: skip
    matched = matching.match(data, read(theirs, tmp_path), "other.csv", ["Mass=weight"], [])
    assert (matched.missing, matched.unused, matched.warnings) == ([], ["notes"], [])
    train, mask, _ = next(trains(data, matched))
    inputs = list(data.competition.columns)
    pd.testing.assert_frame_equal(train[mask][inputs].reset_index(drop=True), data.test[inputs].head(50))
    assert list(train.y[mask]) == list(ours.y) and (train.dtypes == data.train.dtypes).all()
    ids = pd.concat([train.id, data.test.id])
    assert ids.is_unique and ids.str.fullmatch(r"\d+_1").all()


def test_rows_that_would_leak_or_have_no_label_are_left_out(rich, tmp_path):
    table, data = rich
    theirs = table.head(40).drop(columns=["id", "vip"]).astype({"height": "float32"}).astype({"height": float})
    theirs.loc[[3, 7], "y"] = ["NA", "unsure"]
    matched = matching.match(data, read(theirs, tmp_path), "other.csv", [], ["unsure="])
    assert (len(matched.cells), matched.duplicates, matched.unlabelled, matched.missing) == (8, 30, 2, ["vip"])


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda t: t.rename(columns={"y": "income"}), ([], []), "no column y, the target.*\n.*income"),
        (lambda t: t[["y"]].assign(other=1), ([], []), "none of the inputs"),
        (lambda t: t.assign(y="=50K"), ([], []), "no class of the competition: '=50K'"),
        (lambda t: t.assign(height="tall"), ([], []), "height has cells that are no number, among 'tall'"),
        (lambda t: t.assign(vip="maybe"), ([], []), "vip holds 'maybe'"),
        (lambda t: t.assign(born="soon"), ([], []), "born has cells that are no date"),
        (lambda t: t.head(3).drop(columns="born"), ([], []), "each row of other.csv"),
        (lambda t: t, (["size=height"], []), "names no column of other.csv"),
        (lambda t: t, (["height=size"], []), "size, which is no column"),
        (lambda t: t, (["height=town", "weight=town"], []), "two columns the same name"),
        (lambda t: t, ([], ["rich"]), "not of the form"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(rich, tmp_path, change, flags, words):
    with pytest.raises(UserError, match=words):
        matching.match(rich[1], read(change(rich[0].head(20).assign(born="2001-01-01")), tmp_path), "other.csv", *flags)


def test_labels_may_be_swapped_and_other_units_are_doubted(rich, tmp_path):
    theirs = rich[0].head(20).assign(height=180).drop(columns="born")
    matched = matching.match(rich[1], read(theirs, tmp_path), "other.csv", [], ["<=50K=>50K", ">50K=<=50K"])
    assert (matched.cells.y != theirs.y).all() and "height lies outside" in matched.warnings[0]


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["ordinal", "two_values", "multilabel"])
def test_each_kind_of_target_keeps_its_values_and_dtype(kind, tmp_path):
    table, targets = labelled(kind, 120)
    data = understood(write(tmp_path / "download", table, targets), folds=2)
    train, mask, _ = next(trains(data, matching.match(data, read(table, tmp_path), "other.csv", [], [])))
    assert train[mask][targets].to_numpy().tolist() == table[targets][3::4].to_numpy().tolist()
    assert (train.dtypes == data.train.dtypes).all() and (train.id[mask] < 0).all()


def test_a_grouped_fold_gets_no_added_row_of_a_group_that_it_validates(tmp_path):
    table = labelled()[0].assign(clinic=lambda t: "c" + (t.index % 20).astype(str))
    data = understood(write(tmp_path / "download", table), group="clinic", folds=2)
    theirs = people(48, seed=1)[0].assign(y=1, clinic=lambda t: "C" + (t.index % 24).astype(str))
    for train, mask, validated in trains(data, matching.match(data, read(theirs, tmp_path), "other.csv", [], [])):
        held_out = set(data.train.clinic[validated])
        assert not held_out & set(train.clinic.str.lower()) and mask.sum() == 48 - 2 * len(held_out)


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    table = pd.DataFrame({"id": range(200), "day": pd.date_range("2020-01-01", periods=200), "shop": "a"})
    folder = tmp_path_factory.mktemp("forecast") / "download"
    return understood(write(folder, table.assign(y=np.sqrt(table.index)), held_out=table.index >= 180))


def test_a_forward_fold_gets_only_earlier_added_rows_in_their_order(forecast, tmp_path):
    theirs = pd.DataFrame({"Day": pd.date_range("2019-12-22", periods=230)[::-1], "shop": "b", "y": 1.5})
    matched = matching.match(forecast, read(theirs, tmp_path), "other.csv", [], [])
    for train, mask, validated in trains(forecast, matched):
        start = (forecast.train.day[validated] if len(validated) else forecast.test.day).min()
        assert train.day.is_monotonic_increasing and (mask == (train.shop == "b")).all()
        assert mask.sum() == (theirs.Day < start).sum()


@pytest.mark.parametrize(
    ("dates", "days", "kept"),
    [(["day"], 180, 150), (["sold_at"], 170, 150), (["day", "due"], 180, 150), (["day"], 200, None),
     (["day"], 100, None), (["from", "until"], 180, None), ([], 180, None)],
)  # fmt: skip
def test_a_side_table_is_cut_only_if_it_stops_with_the_train_rows(forecast, tmp_path, dates, days, kept):
    moments = pd.date_range("2020-01-01 09:30", periods=days).strftime("%d.%m.%Y %H:%M" if days == 170 else "%F %R")
    raw = read(pd.DataFrame({"sold": range(days), **dict.fromkeys(dates, moments)}), tmp_path)
    start = side_tables.window_start(forecast, np.arange(150, 170))
    for table, moment in ((raw, start), (side_tables.read(tmp_path / "other.csv", forecast), forecast.train.day[150])):
        shown = side_tables.visible(forecast, table, moment)
        assert shown is None if kept is None else shown.equals(table.head(kept))


def test_a_side_tables_keys_join(tmp_path):
    table = labelled(rows=80)[0]
    table = table.assign(
        id=2**60 + table.id, shop=[f"{n % 12:02d}" for n in table.index],
        opened=pd.date_range("2001-01-01", periods=20).repeat(4).strftime("%d/%m/%Y"),
    )  # fmt: skip
    data = understood(write(tmp_path / "download", table), stratified=True)
    both = pd.concat([data.train, data.test]).set_index("height", drop=False)
    side = table.head(40).assign(shop=lambda t: t.shop.astype(int), town=lambda t: t.town.str.upper())
    side = pd.concat([side.astype({"id": str}), pd.DataFrame({"height": [9]})]).assign(other_id=lambda t: t.id)
    read(side.drop(columns="y").assign(weight="heavy"), tmp_path)
    found = side_tables.read(tmp_path / "other.csv", data)
    assert len(found.merge(both.reset_index(drop=True), on=["id", "shop", "town", "opened"])) == 40
    assert found.other_id.nunique() == 40 and (found.weight == "heavy").all()


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(*[st.lists(st.text("aA01 _.+-", min_size=1, max_size=3), min_size=1, max_size=6)] * 2)
def test_respelling_changes_only_strays_and_only_into_known_values(cells, known):
    for respell in (alignment.loosely, alignment.with_zeros, alignment.as_answers):
        spelled = respell(pd.Series(cells, dtype="str"), pd.Series(known, dtype="str"))
        for before, after in zip(cells, spelled, strict=True):
            assert after == before or (after in known and before not in known and before.count("+") == after.count("+"))
