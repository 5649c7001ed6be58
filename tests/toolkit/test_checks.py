"""The checks on cleaning and features, from both sides: each fault is named, and honest work passes."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from samples import labelled, understood, write
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from toolkit_tasks import first_fold

from autokg import toolkit as tk
from autokg.toolkit.checks import CheckError


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = labelled(rows=1000)[0]
    table = table.assign(twin=table.height, gaps=table.weight.where(table.index % 9 > 0), **{'a: "b"': table.index % 7})
    return understood(write(tmp_path_factory.mktemp("checks") / "download", table, overview="AUC"))


@pytest.fixture
def fold(data, tmp_path):
    return first_fold(data, tmp_path)[:3]


def both(change):
    def step(train, test):
        return change(train), change(test)

    return step


def in_place(train, test):
    test.loc[len(test)] = test.iloc[0]
    return train, test


TOWNS = pd.DataFrame({"town": ["Ayr", "Ayr", "Bern", "Cádiz"], "size": [1, 2, 3, 4]})
FAULTS = {
    "rows into": both(pd.DataFrame.dropna),
    "rows into .* unique": both(lambda table: table.merge(TOWNS, how="left")),
    "in_place: it turned": in_place,
    "order of the rows, by their id": both(lambda table: table.sort_values("height").reset_index(drop=True)),
    "order of the rows, by their index": both(lambda table: table.drop(columns="id").sort_values("height")),
    "changed the ids in id": both(lambda table: table.assign(id=range(len(table)))),
    "repeated train rows, such as id": lambda train, test: (train.merge(TOWNS), test.assign(size=1)),
    "left train no rows": lambda train, test: (train[:0], test),
    "train has bmi, which test lacks": lambda train, test: (train.assign(bmi=1), test),
    "train has town, which test lacks": lambda train, test: (train, test.drop(columns="town")),
    "test has bmi, which train lacks": lambda train, test: (train, test.assign(bmi=1)),
    "town holds numbers in train and text in test": lambda train, test: (train.assign(town=1), test),
    "the target y is among the inputs": lambda train, test: (train, test.assign(y=0)),
    "odds is the target y": lambda train, test: (train.assign(odds=2 * train.y - 1), test.assign(odds=np.nan)),
    "more than one column is called town": both(lambda table: pd.concat([table, table[["town"]]], axis=1)),
    "weight_y repeats weight_x": both(lambda table: table.merge(table[["id", "weight"]], on="id")),
    "copy repeats height": both(lambda table: table.assign(copy=table.height)),
    r"7 columns into 1,\d+, and most, such as column \d+, .* Counts": both(
        lambda table: table.join(pd.get_dummies(pd.Categorical(table.id, range(1, 1001))))
    ),
    "did not return two tables": lambda train, test: train,
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_fault_in_ones_own_step_is_named(fold, said):
    with pytest.raises(CheckError, match=said) as caught:
        tk.checked(FAULTS[said], *fold)
    assert str(caught.value).startswith(f"{FAULTS[said].__name__}: ")


HONEST = {
    "nothing": lambda train, test: (train, test),
    "outliers dropped": lambda train, test: (train[train.height < 2].iloc[::-1], test),
    "renamed": both(lambda table: table.rename(columns={"height": "tall"})),
    "the same of equal columns": both(lambda table: table.assign(a=table.height**2, b=table.twin**2)),
    "equal flags": both(lambda table: table.assign(a=table.gaps.isna(), b=table.gaps.isna())),
    "only the inputs": both(lambda table: table[["height", "town"]].reset_index(drop=True)),
    "ids as text": both(lambda table: table.astype({"id": "str"})),
    "an embedding": both(lambda table: table.join(pd.DataFrame(np.random.RandomState(0).rand(len(table), 520)))),
    "a rule that finds the target": lambda train, test: (train.assign(a=train.y), test.assign(a=test.height > 0)),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_step_passes_and_its_tables_come_back(fold, name):
    train, test, task = fold
    for made, expected in zip(tk.checked(HONEST[name], train, test, task), HONEST[name](train, test), strict=True):
        pd.testing.assert_frame_equal(made, expected)


def test_gaps_are_a_fault_only_where_they_cannot_be_taken(fold):
    with pytest.raises(CheckError, match=r"gaps is missing in \d+ of train's rows.*Imputed"):
        tk.checked(HONEST["nothing"], *fold, finite=True)
    with pytest.raises(CheckError, match=r"gaps is infinite .* division by 0"):
        tk.checked(both(lambda table: table.assign(gaps=1 / table.gaps.fillna(0))), *fold, finite=True)
    assert tk.checked(both(lambda table: table.fillna(0)), *fold, finite=True)[1].gaps.notna().all()


def numbers(table):
    return table[["height", "gaps"]]


def complete(table):
    return table.dropna()


def shuffled(table):
    return table.sample(frac=1)


def dummies(table):
    return pd.get_dummies(table["height"].round(1))


def inverse(table):
    return 1 / table.fillna(0)


@pytest.mark.parametrize(
    ("features", "steps", "said"),
    [
        ([complete], [tk.Booster], r"FunctionTransformer\(complete\): it turned 1,000 rows into 888"),
        ([shuffled], [tk.Booster], r"FunctionTransformer\(shuffled\): it changed the order"),
        ([], [complete, tk.Booster], r"FunctionTransformer\(complete\): it turned 600 rows"),
        ([], [dummies, tk.Booster], r"FunctionTransformer\(dummies\): it gave .* to only one of train and test"),
        ([OneHotEncoder(sparse_output=False)], [tk.Booster], r"OneHotEncoder: it turned 7 columns into"),
        ([numbers], [tk.NeuralNet], "NeuralNet: gaps is missing"),
        ([numbers], [lambda task: tk.Seeds(task, tk.Linear(task))], "Linear: gaps is missing"),
        ([numbers], [StandardScaler(), LogisticRegression()], "LogisticRegression: gaps is missing"),
        ([numbers], [PCA(), tk.Booster], "PCA: gaps is missing"),
        ([numbers, inverse], [tk.Forest], "Forest: gaps is infinite"),
        ([numbers, inverse], [LogisticRegression()], "LogisticRegression: gaps is infinite"),
    ],
)
def test_fit_and_predict_names_the_step_at_fault(fold, features, steps, said):
    train, test, task = fold

    def made(step):
        if step in (numbers, complete, shuffled, dummies, inverse):
            return FunctionTransformer(step)
        return step(task) if callable(step) else step

    with pytest.raises(CheckError, match=said):
        tk.fit_and_predict(
            make_pipeline(*map(made, steps)), train, test, task, make_pipeline(*map(made, features), "passthrough")
        )


def test_fit_and_predict_checks_the_tables_that_it_is_given(fold, capsys):
    train, test, task = fold
    model = tk.Booster(task, rounds=2)
    for tables, said in (
        ((train[:400], train[400:]), "the target y is among the inputs"),
        ((train.assign(mean=train.y / 2), test.assign(mean=0.25)), "mean is the target y"),
        ((train, test.assign(bmi=1)), "test has bmi"),
        ((train.drop(columns="y"), test), "train lacks the target y"),
        ((train.assign(y=train.y.map({0: "no", 1: "yes"})), test), "none of task.classes"),
    ):
        with pytest.raises(CheckError, match=said):
            tk.fit_and_predict(model, *tables, task)
    capsys.readouterr()
    assert tk.fit_and_predict(model, train.assign(weights=1), test[:5], task).shape == (5, 2)
    assert "only train has weights" in capsys.readouterr().out


def test_other_libraries_models_take_gaps_and_any_names_where_they_can(fold):
    train, test, task = fold
    for model in (HistGradientBoostingClassifier(max_iter=3), LGBMClassifier(n_estimators=3, verbosity=-1, n_jobs=1)):
        assert np.corrcoef(tk.fit_and_predict(model, train, test, task)[:, 1], test.height)[0, 1] > 0.5


def test_another_failure_is_not_blamed_on_gaps(fold):
    with pytest.raises(ValueError, match="max_iter") as caught:
        tk.fit_and_predict(HistGradientBoostingClassifier(max_iter=-1), *fold)
    assert not isinstance(caught.value, CheckError)
