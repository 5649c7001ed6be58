"""Aggregates, against the slow and plain way of getting the same figures."""

import numpy as np
import pandas as pd
import pytest
from samples import understood
from side_samples import shop
from sklearn.base import clone
from toolkit_tasks import first_fold

from autokg import toolkit as tk
from autokg.toolkit import summaries
from autokg.toolkit.checks import CheckError


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return understood(shop(tmp_path_factory.mktemp("shop") / "download"))


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    return understood(shop(tmp_path_factory.mktemp("dated") / "download", dated=True))


def with_table(data, folder, name, table):
    (external := data.files.folder.with_name("external")).mkdir(exist_ok=True)
    table.to_csv(external / f"{name}.csv", index=False)
    return first_fold(data, folder)[1:3]


@pytest.mark.parametrize("seed", range(4))
def test_each_figure_is_that_of_the_keys_earlier_rows(seed):
    dice, rows, is_timed = np.random.RandomState(seed), [0, 60, 60, 90][seed], seed != 1

    def days(count):
        return pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(dice.randint(20, size=count), "D")).mask(
            dice.rand(count) < 0.1
        )

    keys, asked, now = dice.randint(-1, 6, rows), dice.randint(-1, 8, 25), days(25)
    facts = pd.DataFrame({"at": days(rows), "size": 1e9 + dice.rand(rows), "kind": dice.choice(list("abc"), rows)})
    facts = facts.mask(dice.rand(rows, 3) < [0, 0.2, 0.2])
    made = summaries.of("t", facts, keys, facts["at"] if is_timed else None, asked, now)
    for at, row in made.iterrows():
        seen = facts[(keys == asked[at]) & (keys >= 0) & ((facts["at"] < now[at]) | (not is_timed))]
        assert row["t: rows"] == len(seen)
        if not rows:
            continue
        for how in ("mean", "sum", "min", "max", "std"):
            assert row[f"size in t: {how}"] == pytest.approx(seen["size"].agg(how), rel=1e-14, abs=1e-6, nan_ok=True)
        latest = seen.sort_values("at", kind="stable")["size"].dropna()
        assert row["size in t: last"] == pytest.approx(latest.iloc[-1] if len(latest) else np.nan, abs=0, nan_ok=True)
        assert row["kind in t: values"] == seen.kind.nunique()
        assert str(row["kind in t: mode"]) == next(iter(seen.kind.mode()), "nan")
        assert row["kind in t: share of b"] == pytest.approx((seen.kind == "b").mean(), nan_ok=True)
        since = (now[at] - seen["at"]).dt.days
        assert [row["at in t: since the last"], row["at in t: since the first"]] == pytest.approx(
            [since.min(), since.max()], nan_ok=True
        )
        assert not is_timed or row["t: rows in 7 days"] == (since <= 7).sum()


def test_a_table_with_a_row_for_each_key_is_joined(data, tmp_path):
    _, test, task, _ = first_fold(data, tmp_path)
    made = tk.Aggregates(task, "towns", on={"town_id": "id"}).fit_transform(test)
    towns = task.table("towns").set_index("id").loc[test.town_id]
    assert list(made["wealth in towns"]) == list(towns.wealth) and list(made["coast in towns"]) == list(towns.coast)
    assert list(made["country_code in towns"]) == list(towns.country_code)
    pd.testing.assert_frame_equal(made[test.columns], test)


def test_two_hops(data, tmp_path):
    _, test, task, _ = first_fold(data, tmp_path)
    made = tk.Aggregates(task, "items", on="customer", via=("orders", "order")).fit_transform(test)
    prices = task.table("items").merge(task.table("orders")).groupby("customer").price.sum()
    assert list(made["price in items: sum"]) == pytest.approx(list(test.customer.map(prices).fillna(0)))


def test_several_keys_several_files_and_never_the_target(data, tmp_path):
    visits = pd.concat([data.train, data.train, data.test.assign(y=0)])[["customer", "town_id", "y"]].assign(minutes=2)
    with_table(data, tmp_path, "visits_a", visits[:100])
    test, task = with_table(data, tmp_path, "visits_b", visits[100:].rename(columns={"town_id": "Town ID"}))
    made = tk.Aggregates(task, ["visits_a", "visits_b"], on=["customer", "town_id"]).fit_transform(test)
    counts = visits.value_counts(["customer", "town_id"]).loc[list(zip(test.customer, test.town_id, strict=True))]
    assert list(made["minutes in visits_a: sum"]) == list(2 * counts)
    assert not [name for name in made if name.startswith("y ")]


def test_a_rows_own_time_is_found_and_nothing_later_reaches_it(dated, tmp_path):
    train, _, task, _ = first_fold(dated, tmp_path)
    orders, rows = task.table("orders"), train.drop(columns="y")
    earlier = [((orders.customer == row.customer) & (orders.placed < row.day)).sum() for row in rows.itertuples()]
    part = tk.Aggregates(task, "orders", on="customer")
    made = part.fit_transform(rows)
    assert list(made["orders: rows"]) == earlier
    pd.testing.assert_frame_equal(part.transform(rows[5:9]), made[5:9])
    assert clone(part).set_params(time=False).fit_transform(rows)["orders: rows"].sum() > sum(earlier)
    through = tk.Aggregates(task, "items", on="customer", time=("day", "placed"), via=("orders", "order"))
    assert (through.fit_transform(rows)["placed in items: since the last"].dropna() > 0).all()


def test_a_date_that_comes_before_everything_is_not_the_rows_time(data, tmp_path):
    _, test, task, _ = first_fold(data, tmp_path)
    part = tk.Aggregates(task, "orders", on="customer")
    whole = part.fit_transform(test)["orders: rows"]
    assert part.fit_transform(test.assign(born=pd.Timestamp("1980-01-01")))["orders: rows"].equals(whole)
    assert 0 < part.fit_transform(test.assign(asked=pd.Timestamp("2021-02-01")))["orders: rows"].sum() < whole.sum()


def test_the_folds_share_the_work(data, tmp_path, monkeypatch):
    calls, real = [], summaries.of
    monkeypatch.setattr(summaries, "of", lambda *given: calls.append(1) or real(*given))
    for number in (0, 1):
        train, test, task, _ = first_fold(data, tmp_path, number=number)
        rows = pd.concat([train[test.columns], test], ignore_index=True)
        counts = tk.Aggregates(task, "orders", on="customer").fit_transform(rows)["orders: rows"]
        assert list(counts) == list(rows.customer.map(task.table("orders").customer.value_counts()).fillna(0))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [({"on": "client"}, "client is no column of the inputs. Name one of id, customer"),
     ({"on": "town_id"}, "town_id is no column of the table"),
     ({"on": {"customer": "paid by"}}, "no row matches on customer: the inputs have c"),
     ({"on": "customer", "time": ("noise", "placed")}, "not both dates"),
     ({"on": "customer", "via": ("orders", "customer")}, "customer repeats in both tables")],
)  # fmt: skip
def test_a_mistake_is_named(data, tmp_path, options, said):
    _, test, task, _ = first_fold(data, tmp_path)
    with pytest.raises(CheckError, match=f"Aggregates of orders: .*{said}"):
        tk.Aggregates(task, "orders", **options).fit(test)
