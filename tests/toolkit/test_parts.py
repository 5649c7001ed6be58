"""What each of the toolkit's parts promises."""

import inspect
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from toolkit_tasks import TASKS, awkward, first_fold, random, sales, texts

from autokg import toolkit as tk
from autokg.toolkit import boosters, characters, early_stopping, parts, search, steps
from autokg.toolkit.registry import having
from autokg.views import catalogue

TRANSFORMERS = [
    tk.Clipped, tk.Codes, tk.Components, tk.Counts, tk.GroupStatistics, tk.Imputed, tk.Numbers, tk.Pairs, tk.Pruned,
    tk.Ratios, tk.RowTotals, tk.Scaled, tk.Seasons, tk.Selected, tk.TargetEncoding, tk.Trend,
]  # fmt: skip
MODELS = [tk.Booster, tk.Linear, tk.Neighbours]
MODELS += [pytest.param(slow, marks=pytest.mark.thorough) for slow in (tk.CatBoost, tk.Forest, tk.Kernel, tk.NeuralNet)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return TASKS["absolute"](tmp_path_factory.mktemp("parts") / "download")


@pytest.fixture
def task(data, tmp_path):
    return first_fold(data, tmp_path)[2]


def noisy_classes(rows, rare=0.5):
    y = (random.rand(rows) < rare).astype(int)
    return np.column_stack([y + random.normal(size=rows), random.normal(size=rows)]), y


def test_every_transformer_leaves_its_input_alone_and_treats_a_row_the_same_in_any_company(tmp_path):
    train, test, task, _ = first_fold(awkward(tmp_path / "download"), tmp_path)
    table = tk.TableFeatures(task, parts=True).fit_transform(train[test.columns])
    before, y = table.copy(), pd.factorize(train.y)[0]
    for kind in TRANSFORMERS:
        part = pickle.loads(pickle.dumps(clone(kind()).fit(table, y)))
        whole, few = (pd.DataFrame(part.transform(rows)).reset_index(drop=True) for rows in (table, table[5:9]))
        pd.testing.assert_frame_equal(few, whole[5:9].reset_index(drop=True), obj=kind.__name__)
        assert whole.columns.is_unique
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_takes_weights_and_sparse_rows(task, model):
    x, y = noisy_classes(400, rare=0.15)
    plain, balanced = clone(model(task)).fit(x, y), tk.Balanced(task, model(task)).fit(sparse.csr_matrix(x), y)
    assert balanced.predict(sparse.csr_matrix(x))[y == 1].mean() > plain.predict(x)[y == 1].mean()


def test_target_encoding_never_sees_a_rows_own_label():
    unique = pd.DataFrame({"key": pd.Categorical(range(500))})
    y = random.randint(2, size=500)
    encoder = tk.TargetEncoding()
    assert encoder.fit_transform(unique, y).nunique().item() == 1
    assert np.corrcoef(encoder.transform(unique).iloc[:, 0], y)[0, 1] > 0.99


def test_table_features_treat_new_rows_as_they_treated_the_old(tmp_path):
    _, test, task, _ = first_fold(awkward(tmp_path / "download"), tmp_path)
    features = tk.TableFeatures(task, parts=True)
    fitted = features.fit_transform(test)
    assert {"cabin: part 1", "id: group", "tags: has b", "vector: 0"} <= set(fitted) and "same" not in fitted
    pd.testing.assert_frame_equal(features.transform(test[5:9]), fitted[5:9])


def test_cleaning(task):
    size = np.append(np.arange(299.0), 1e9)
    prices = pd.Categorical(["$1,200", "3.5 L", "-2 °C", "A-7", None] * 60)
    table = pd.DataFrame(
        {"size": size, "copy": size, "same": 1.0, "key": pd.Categorical(range(300)), "price": prices,
         "renamed": prices.rename_categories(list("abcd")), "gaps": np.where(size % 3, size, np.nan)}
    )  # fmt: skip
    assert list(tk.Pruned().fit_transform(table)) == ["size", "price", "gaps"]
    assert tk.Clipped().fit_transform(table)["size"].max() < 300
    filled = tk.Imputed().fit_transform(table)
    assert filled.notna().all(axis=None) and filled["gaps: missing"].sum() == 100
    np.testing.assert_array_equal(tk.Numbers().fit_transform(table)["price: number"][:5], [1200, 3.5, -2, 7, np.nan])
    rows = pd.DataFrame({"id": range(4), "tags": [["a"], ["a"], ["a"], ["b"]], "y": [1, 1, 0, 1]})
    assert list(tk.without_duplicates(rows, task)["id"]) == [0, 2, 3]


def test_group_statistics():
    table = pd.DataFrame({"shop": pd.Categorical(list("aabbcc")), "price": [1.0, 3, 10, 20, 5, np.nan]})
    made = tk.GroupStatistics().fit_transform(table)
    assert list(made["price: mean by shop"]) == [2, 2, 15, 15, 5, 5]
    assert list(made["price: from mean by shop"][:4]) == [-1, 1, -5, 5]


def test_codes_pairs_and_counts():
    size, shop = np.arange(80) % 8 / 2, pd.Categorical(["a"] * 60 + ["b"] * 20)
    table = pd.DataFrame({"size": size, "rare": np.arange(80.0), "shop": shop, "item": pd.Categorical(["x", "y"] * 40)})
    coded = tk.Codes().fit_transform(table)
    assert list(coded["size: code"].cat.codes) == list(2 * size) and "rare: code" not in coded
    assert list(tk.Pairs().fit_transform(table)["shop & item"].value_counts()) == [30, 30, 10, 10]
    assert list(tk.Counts(fewest=2).fit_transform(table)["shop: count"]) == [60] * 60 + [20] * 20


def test_ratios_combine_the_most_important_columns():
    table = pd.DataFrame(random.uniform(1, 2, (400, 4)), columns=list("abcd"))
    made = tk.Ratios(top=2).fit_transform(table, 2 * table.b + table.d)
    b, d = table.b / table.b.std(), table.d / table.d.std()
    expected = pd.DataFrame({"b / d": b / d, "b * d": b * d, "b + d": b + d, "b - d": b - d})
    pd.testing.assert_frame_equal(made.iloc[:, 4:], expected)


def test_row_totals():
    flags = pd.DataFrame(random.randint(2, size=(100, 3)), columns=list("abc"))
    amounts = pd.DataFrame(random.normal(size=(100, 2)).clip(0), columns=list("de"))
    made = tk.RowTotals().fit_transform(flags.join(amounts).assign(gaps=[np.nan, 5] * 50))
    expected = [[1, 0] * 50, flags.sum(axis=1), amounts.sum(axis=1), (amounts > 0).sum(axis=1)]
    np.testing.assert_allclose(made[["row: missing", "row: flags", "row: total", "row: amounts"]].T, expected)


def test_the_first_component_is_the_common_factor():
    factor = random.normal(size=300)
    table = pd.DataFrame(factor[:, None] + 0.3 * random.normal(size=(300, 5))).add_prefix("x")
    assert abs(np.corrcoef(tk.Components(2).fit_transform(table)["component 0"], factor)[0, 1]) > 0.98
    assert tk.Components(2).fit_transform(table.to_numpy()).shape == (300, 2)


@pytest.mark.parametrize("curves", [{"knots": 5}, {"ramps": 8}])
def test_scaled_standardises_and_its_curves_let_a_linear_model_bend(curves):
    table = pd.DataFrame({"x": random.uniform(-50, 50, 300), "shop": pd.Categorical(list("abc") * 100)})
    plain, curved, y = tk.Scaled().fit_transform(table), tk.Scaled(**curves).fit_transform(table), table.x**2
    np.testing.assert_allclose(plain[:, 0], (table.x - table.x.mean()) / table.x.std(ddof=0))
    np.testing.assert_array_equal(plain[:, 1:], pd.get_dummies(table.shop))
    assert Ridge().fit(plain, y).score(plain, y) < 0.1 and Ridge().fit(curved, y).score(curved, y) > 0.9


def test_telling_weighs_a_term_by_how_well_it_separates_the_classes():
    y = np.arange(200) % 2
    terms = sparse.csr_matrix(np.column_stack([y, 1 - y, np.ones(200)]))
    separating, _, common = tk.Telling().fit_transform(terms, y).toarray()[1]
    assert separating > 0.99 and common < 0.01


def test_seasons_let_a_linear_model_follow_the_year_and_the_week():
    days = pd.DataFrame({"day: days": np.arange(1000.0)})
    y = np.sin(2 * np.pi * days["day: days"] / 365.25) + (days["day: days"] % 7 == 5)
    assert make_pipeline(tk.Seasons(), tk.Scaled(), Ridge()).fit(days, y).score(days, y) > 0.99


def test_residuals_add_a_step_to_an_extrapolated_line():
    x = np.column_stack([np.arange(300.0), np.arange(300) % 3])
    y = x[:, 0] + 10 * (x[:, 1] == 1)
    model = tk.Residuals(Ridge(), DecisionTreeRegressor(max_depth=2)).fit(x[:201], y[:201])
    assert model.predict(x[201:]) == pytest.approx(y[201:], abs=0.5)


def test_an_experiments_subclass_keeps_its_own_constructor(task):
    class Slow(tk.Booster):
        def __init__(self, task, patience=3):
            super().__init__(task, 0.01)
            self.patience = patience

    class Slower(Slow):
        note: str = "not an argument"

    assert clone(Slower(task, 5)).get_params() == {"task": task, "patience": 5}


def test_selection_keeps_what_tells():
    table = pd.DataFrame(random.normal(size=(500, 6))).add_prefix("x").assign(town=pd.Categorical(np.arange(500) % 9))
    y = (table.x4 + 2.0 * (table.town.cat.codes % 2)).to_numpy()
    assert list(tk.Selected(0.3).fit_transform(table, y)) == ["x4", "town"]
    assert tk.Weighed().fit_transform(table.iloc[:, :6].to_numpy(), y).std(axis=0).argmax() == 4


def test_text_and_table_are_joined(tmp_path):
    _, test, task, _ = first_fold(texts(tmp_path / "download"), tmp_path)
    joined = tk.Joined([tk.TableFeatures(task), tk.Topics(task, 3)])
    table = joined.fit_transform(test)
    assert {"size", "topic 2"} <= set(table)
    pd.testing.assert_frame_equal(joined.transform(test[:5]), table[:5], atol=1e-3, check_dtype=False)
    assert sparse.issparse(tk.Joined([tk.Tfidf(task), tk.Topics(task, 3)]).fit_transform(test))


def test_one_fold_finds_a_boosters_rounds_and_every_fold_trains_on_all_its_rows(tmp_path, monkeypatch):
    data, searches, found = TASKS["two values"](tmp_path / "download"), [], []
    real = tk.Booster._search
    monkeypatch.setattr(tk.Booster, "_search", lambda *given: searches.append(1) or real(*given))
    for number in (0, 1):
        train, _, task, _ = first_fold(data, tmp_path, number=number)
        for target in (train.y, pd.Series(random.rand(len(train)))):
            model = tk.Booster(task, params={"bagging_freq": 0}).fit(train[["height", "weight"]], target).model_
            assert model.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] == len(train)
            found.append(model.num_trees())
    assert len(searches) == 2 and found[:2] == found[2:] and found[0] > found[1]


def test_forward_folds_share_no_setting(tmp_path):
    data = sales(tmp_path / "download")
    tasks = [first_fold(data, tmp_path, number=number)[2] for number in (1, 0)]
    assert [task.once("rows", lambda task=task: task.fold) for task in tasks] == [1, 0]


def test_a_models_own_holdouts_keep_groups_whole(task):
    task.groups = np.arange(300) // 10
    masks = list(parts.holdout_masks(task, random.rand(300)))
    assert len(masks) == 5 and not any(set(task.groups[mask]) & set(task.groups[~mask]) for mask in masks)


def test_added_rows_are_in_none_of_a_models_own_holdouts(data, tmp_path, monkeypatch):
    train, test, task, _ = first_fold(data, tmp_path)
    task.added = np.arange(len(train) + 300) >= len(train)
    # Only they have a negative target, so any model can tell whether it is checked on them.
    train = pd.concat([train, train.sample(300, replace=True, random_state=0).assign(y=-1.0)], ignore_index=True)
    checked, real = [], parts.Model._holdouts

    def checks(model, y, most=4):
        masks = real(model, y, most)
        checked.extend((type(model), y[mask].min()) for mask in masks)
        return masks

    monkeypatch.setattr(parts.Model, "_holdouts", checks)
    booster, scaled = tk.Booster(task, 0.5), make_pipeline(tk.TableFeatures(task), tk.Scaled(knots=5))
    predicted = tk.fit_and_predict(tk.Linear(task), train, test, task, scaled)
    assert predicted.mean() == pytest.approx(train.y[~task.added].mean(), rel=0.15)
    shuffled = train.sample(frac=0.9, random_state=0)
    tk.fit_and_predict(tk.Tuned(task, booster, {"learning_rate": [0.5]}, trials=1), shuffled, test, task)
    tk.fit_and_predict(tk.PseudoLabels(task, booster), tk.without_duplicates(train, task), test, task)
    assert {kind for kind, _ in checked} == {tk.Linear, tk.Tuned, tk.Booster} and min(low for _, low in checked) > 0


def test_a_large_table_is_kept_in_single_precision_where_that_loses_nothing(tmp_path, monkeypatch):
    train, test, task, _ = first_fold(sales(tmp_path / "download"), tmp_path)
    for table in (train, test):
        table["size"], table["stamp"] = random.rand(len(table)), 1.7e9 + random.randint(2, size=len(table))
    train["y"] = np.exp(train["size"] + train.stamp % 2)
    features, model = tk.TableFeatures(task), tk.Booster(task, 0.3, rounds=30)
    usual = tk.fit_and_predict(model, train, test, task)
    for module in ("fitting", "table", "boosters"):
        monkeypatch.setattr(f"autokg.toolkit.{module}.MANY_ROWS", 100)
    monkeypatch.setattr("autokg.toolkit.boosters._PREDICTED_AT_ONCE", 70)
    assert tk.fit_and_predict(model, train, test, task, features) == pytest.approx(usual, rel=0.05)
    assert [features.dtypes_[name] for name in ("size", "stamp", "day: days")] == [np.float32, float, float]


def test_a_gpu_that_fails_leaves_the_work_to_the_cpu(task, monkeypatch, capsys):
    monkeypatch.setattr(early_stopping.machine, "gpus", lambda: ["0"])
    monkeypatch.setattr(early_stopping, "BOOSTER_GPU_CELLS", 0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    x, y = noisy_classes(200)
    assert (tk.CatBoost(task, rounds=20).fit(x, y).predict(x) == y).mean() > 0.6
    assert "The GPU failed" in capsys.readouterr().err


def test_on_a_gpu_catboost_gets_only_the_rounds_that_there_is_time_for(task, monkeypatch):
    import catboost

    def fit(model, *given, real=catboost.CatBoost.fit, **more):
        asked.append(model.get_params()["iterations"])
        return real(catboost.CatBoost(model.get_params() | {"task_type": "CPU", "iterations": 5}), *given, **more)

    asked, clock = [], iter([0, 100])
    monkeypatch.setattr(catboost.CatBoost, "fit", fit)
    monkeypatch.setattr(boosters, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(tk.CatBoost, "_on_gpu_or_cpu", lambda _, __, train: train(True))
    monkeypatch.setattr(tk.CatBoost, "_has_time", lambda _, seconds: seconds < 1000)
    tk.CatBoost(task, rounds=20_000).fit(*noisy_classes(200))
    assert asked[0] == 100 and 800 <= asked[1] < 1000


def test_seeds_differ_and_the_tasks_own_is_put_back(task):
    (x, y), seed = noisy_classes(200), task.seed
    model = tk.Seeds(task, tk.Forest(task, trees=4)).fit(x, y)
    each = [one.predict_proba(x) for one in model.models_]
    assert len(each) == 3 and not np.allclose(each[0], each[1]) and task.seed == seed
    assert model.predict_proba(x) == pytest.approx(np.mean(each, axis=0))


def test_calibration_mends_a_model_that_counts_its_evidence_five_times(task):
    (x, y), (new, truth) = noisy_classes(1500), noisy_classes(1500)
    x, new = x[:, [0] * 5], new[:, [0] * 5]
    models = GaussianNB(), tk.Calibrated(task, GaussianNB())
    bold, mended = (parts.loss_of(model.fit(x, y).predict_proba(new), truth, "") for model in models)
    assert mended < 0.62 < bold


def test_pseudo_labels_are_the_first_fits_own_surest(task):
    seen = []

    class Watched(LogisticRegression):
        def fit(self, x, y):
            seen.append((x, y))
            return super().fit(x, y)

    (x, y), (new, _) = noisy_classes(200), noisy_classes(100)
    model = tk.PseudoLabels(task, Watched(), share=0.2).fit(x, y)
    model.predict_proba(new)
    added, labels = seen[1][0][200:], seen[1][1][200:]
    assert 19 <= len(labels) <= 22 and np.array_equal(labels, model.model_.predict(added))
    assert model.model_.predict_proba(added).max(axis=1).min() > np.median(model.model_.predict_proba(new).max(axis=1))


def test_tuning_finds_a_better_setting_and_other_folds_take_it_over(data, tmp_path):
    found = []
    for number in (0, 1):
        train, _, task, _ = first_fold(data, tmp_path, number=number)
        model = make_pipeline(tk.Clipped(), Ridge(alpha=1e5))
        tuned = tk.Tuned(task, model, {"alpha": (0.1, 1e5), "clipped__share": [0.0, 0.4]}, trials=15)
        found.append(tuned.fit(train[["height", "weight"]], train.y).settings_)
    assert found[0] == found[1] and found[0]["alpha"] < 200 and found[0]["clipped__share"] == 0


def test_the_search_stays_in_its_space_and_learns_from_trials():
    space, trials = {"x": (0.01, 100.0), "n": (1, 9), "layers": [(1,), (2, 2)]}, [({"x": -5}, 0.0)]
    for seed in range(30):
        settings = search.suggest(space, trials, seed)
        assert 0.01 <= settings["x"] <= 100 and settings["n"] in range(1, 10) and settings["layers"] in space["layers"]
        trials.append((settings | {"layers": list(settings["layers"])}, abs(np.log(settings["x"] / 5))))
    assert np.median([loss for _, loss in trials[-12:]]) < 1.2


def test_shares_follow_a_series_that_has_grown(task):
    class Mean(BaseEstimator):
        def fit(self, x, y):
            self.mean_ = y.mean()
            return self

        def predict(self, x):
            return np.full(len(x), self.mean_)

    table = pd.DataFrame({"day: days": np.arange(400.0) // 2, "shop": pd.Categorical(["a", "b"] * 200)})
    y = np.where((table.shop == "a") == (table["day: days"] < 100), 30.0, 10.0)
    assert tk.Shares(task, Mean(), memory=10).fit(table, y).predict(table[-2:]) == pytest.approx([10, 30], rel=0.01)


def test_the_catalogue_has_every_part_that_the_task_can_use():
    inputs = {"text", "file", "date", "positions", "lagged labels"}
    tables, opaque = (catalogue.relevant(inputs, is_opaque=one) for one in (False, True))
    assert all((f"- `{name}(" in tables) != (f"- `{name}(" in opaque) for name in {*tk.__all__} - having("any_target"))
    assert "FineTunedImages(" in tables and "FineTunedImages(" in opaque
    plain = catalogue.relevant({"number"})
    assert "CatBoost(task, learning_rate=0.05" in plain and "Tfidf(" not in plain and "Embeddings(" not in plain
    assert "predict_tags(" not in plain


def test_the_catalogue_gives_each_parts_real_signature():
    page = catalogue.page()
    for name in tk.__all__:
        arguments = inspect.signature(getattr(tk, name)).parameters.values()
        signature = ", ".join(str(argument.replace(annotation=argument.empty)) for argument in arguments)
        assert re.search(rf"- `{name}\({re.escape(signature)}\)`: \w", page), name


def test_the_manual_has_todays_catalogue():
    manual = Path(__file__).parents[2] / "docs/toolkit.md"
    assert catalogue.page() in manual.read_text(), "replace it with what `python -m autokg.views.catalogue` prints"


def test_folds_share_their_features_only_while_their_inputs_are_the_same(data, tmp_path, monkeypatch):
    fits, real = [], tk.Counts.fit
    monkeypatch.setattr(tk.Counts, "fit", lambda *given: fits.append(1) or real(*given))
    for number, shift in enumerate((0, 0, 1)):
        train, test, task, _ = first_fold(data, tmp_path, number=number)
        inputs = pd.concat([train[test.columns], test.assign(height=test.height + shift)], ignore_index=True)
        made = steps.shared_features(make_pipeline(tk.TableFeatures(task), tk.Counts()), inputs, task)
        pd.testing.assert_frame_equal(made, tk.TableFeatures(task).fit_transform(inputs))
    assert len(fits) == 2


def test_runs_of_characters_are_counted_as_scikit_learn_counts_them():
    said = ["".join(random.choice(list("ab Cé字"), random.randint(30))) for _ in range(600)]
    ours = characters.CharacterRuns(2, 10_000).fit_transform(said)
    theirs = CountVectorizer(analyzer="char", ngram_range=(2, 5), lowercase=False, min_df=2).fit_transform(
        [f" {' '.join(text.split())} ".replace(" ", "_") for text in said]
    )
    assert ours.shape[1] == pytest.approx(theirs.shape[1], rel=0.01)
    assert np.corrcoef((ours @ ours.T).toarray().ravel(), (theirs @ theirs.T).toarray().ravel())[0, 1] > 0.999


def test_a_trend_is_slowed_past_the_train_rows_and_dropped_where_it_could_be_a_season():
    days = pd.DataFrame({"day: days": np.arange(1000.0), "shop": 1.0})
    table = tk.Seasons().fit_transform(days)
    assert list(tk.Trend(0.25).fit(table[:601]).transform(table)["day: days"][[10, 600, 700]]) == [10, 600, 625]
    dated = days.assign(**{"day: year": days["day: days"] // 365})
    assert list(tk.Trend(0.0).fit(dated[:601]).transform(dated).iloc[-1]) == [600, 1, 1]
    assert "day: days" not in tk.Trend().fit(table[:365]).transform(table)
    assert "day: days" in tk.Trend().fit(days[:365]).transform(days)
