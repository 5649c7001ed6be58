"""Which of a download's other tables autopilot joins, and by what."""

import numpy as np
import pandas as pd
import pytest
from samples import labelled, understood, write
from side_samples import shop

from autokg.agents.autopilot import side_tables
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

SHOP = {
    'Aggregates(task, "orders.csv", on="customer")',
    'Aggregates(task, "towns.csv", on={"town_id": "id"})',
    'Aggregates(task, "items.csv", on="customer", via=("orders.csv", "order"))',
}


def found(folder, **more):
    """The steps of the move, once `more` makes further tables from train and test."""
    train, test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
    for name, make in more.items():
        make(train, test).to_csv(folder / f"{name}.csv", index=False)
    data = understood(folder)
    move = side_tables.trial(Workspace(data.files.folder.parent.parent), data.competition, {})
    return set(move.features[:-1]) if move else None


def everyone(train, test):
    return pd.concat([train, test]).drop(columns="y")


@pytest.mark.parametrize("dated", [False, True])
def test_keys_are_found_and_a_tables_own_row_numbers_are_none(tmp_path, dated):
    assert found(shop(tmp_path / "download", dated=dated)) == SHOP


def test_labels_submissions_twins_and_strangers_are_left_alone(tmp_path):
    folder = shop(tmp_path / "download")
    (folder / "broken.json").write_text("{")
    steps = found(
        folder,
        original=lambda train, test: train.drop(columns="id"),
        graded=lambda train, test: train[["id", "customer", "y"]].rename(columns={"y": "grade"}),
        rated=lambda train, test: train.drop(columns="id").rename(columns={"y": "rating"}),
        guesses=lambda train, test: test[["id"]].assign(guess=1.5),
        unlabelled=everyone,
        glossary=lambda train, test: pd.DataFrame({"column": ["noise"], "meaning": ["none"]}),
        others=lambda train, test: pd.DataFrame({"customer": ["x1", "x2"], "age": [1, 2]}),
    )
    assert steps == SHOP


def test_halves_of_one_table_several_keys_and_keys_of_another_name(tmp_path):
    steps = found(
        shop(tmp_path / "download"),
        devices_a=lambda train, test: train[["id"]].assign(screen_size=np.arange(len(train)) / 2),
        devices_b=lambda train, test: test[["id"]].assign(**{"screen-size": 1.5}),
        prices=lambda *sides: everyone(*sides)[["customer", "town_id"]].drop_duplicates().assign(discount=0.5),
        calls=lambda *sides: pd.DataFrame({"caller": everyone(*sides).customer, "minutes": 0.5}),
    )
    assert steps - SHOP == {
        'Aggregates(task, ["devices_a.csv", "devices_b.csv"], on="id")',
        'Aggregates(task, "prices.csv", on=["customer", "town_id"])',
        'Aggregates(task, "calls.csv", on={"customer": "caller"})',
    }


def test_a_train_table_of_only_ids_and_targets_learns_from_the_others(tmp_path):
    table = labelled()[0]
    folder = write(tmp_path / "download", table[["id", "y"]])
    with pytest.raises(UserError, match="share no column"):
        understood(folder)
    assert found(folder, facts=lambda *_: table.drop(columns="y")) == {'Aggregates(task, "facts.csv", on="id")'}


def test_with_no_other_table_there_is_no_move(tmp_path):
    folder = shop(tmp_path / "download")
    for name in ("orders", "items", "towns"):
        (folder / f"{name}.csv").unlink()
    assert found(folder) is None
