"""Every one of autopilot's moves, as the file that it writes, on every kind of task that it suits."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import labelled, understood, write
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from autokg import toolkit as tk
from autokg.agents.autopilot import policy, source
from autokg.agents.autopilot.moves import MOVES, Shape
from autokg.contest import decisions, formulas
from autokg.contest.task import Task
from autokg.referee import fold, predictions
from autokg.referee.folds import Folds
from autokg.views import catalogue

random = np.random.RandomState(0)


def awkward(folder):
    table, targets = labelled("multiclass")
    table = table.assign(
        id=[f"{n // 2:04d}_{n % 2}" for n in table.index],
        empty=np.nan,
        same=1,
        flag=random.choice([True, False, None], 400),
        cabin=[f"{'ABC'[n % 3]}/{n % 50}/P" if n % 7 else None for n in table.index],
        tags=[str(["a", "b", "c"][: n % 4] + ["tall"] * (table.height[n] > 0.5).item()) for n in table.index],
        vector=[str([n % 3, 0.5]) for n in table.index],
        huge=np.where(table.index % 50, random.rand(400), np.inf),
        town=np.where(table.index == 3, "only in test", table.town),
        y=np.where(table.index == 0, "lonely", table.y),
        **{'a "name": [that] LightGBM, refuses': random.rand(400)},
    )
    return understood(write(folder, table, targets), metric="accuracy")


def texts(folder):
    label = random.randint(2, size=300)
    words = [["sea", "ship", "the", "a", "of", "wind"], ["fox", "wood", "the", "a", "of", "wind"]]
    said = [" ".join(random.choice(words[one], 9)) for one in label]
    return understood(write(folder, pd.DataFrame({"id": range(300), "said": said, "y": label}), overview="log loss"))


def sales(folder):
    table = pd.DataFrame(
        {"id": range(1600), "day": pd.date_range("2020-01-01", periods=800).repeat(2), "shop": ["a", "b"] * 800}
    )
    y = np.exp(
        table.index / 2000 + (table.shop == "b") + 0.3 * (table.day.dt.day_of_week > 4) + 0.02 * random.rand(1600)
    )
    return understood(write(folder, table.assign(y=y), overview="SMAPE", held_out=table.index >= 1400))


def codes(folder):
    table = pd.DataFrame({"id": range(900), **{f"{name}_id": random.randint(4, size=900) for name in "abc"}})
    return understood(write(folder, table.assign(y=(table.a_id + table.b_id > 3).astype(int)), overview="AUC"))


def pictures(folder):
    (folder / "images").mkdir(parents=True)
    for n in range(120):
        stripes = np.tile(random.randint(255, size=(1, 20, 3)), (20, 1, 1)).astype("uint8")
        Image.fromarray(stripes if n % 3 else stripes.transpose(1, 0, 2)).save(folder / "images" / f"{n}.png")
    (folder / "images/1.png").write_text("damaged")
    table = pd.DataFrame({"id": [f"{n}.png" for n in range(120)], "y": [int(n % 3 > 0) for n in range(120)]})
    return understood(write(folder, table, overview="AUC"))


def plain(sort, metric):
    return lambda folder: understood(write(folder, *labelled(sort)), metric=metric)


TASKS = {
    "ordinal": plain("ordinal", "qwk"),
    "two values": plain("two_values", "rmsle"),
    "absolute": plain("regression", "mae"),
    "multilabel": plain("multilabel", "auc"),
    **{make.__name__: make for make in (awkward, texts, sales, codes, pictures)},
}


def first_fold(data, folder, seconds=60):
    folds = Folds.make(data)
    train, test = fold.frames(data, folds, 0)
    real = np.arange(len(test)) >= len(test) - len(data.test)
    task = Task(data, fold=0, real_test=real, threads=1, seconds=seconds, folder=folder, shared=folder / "cache")
    return train, test, task, data.truth[folds.rows(0)[1]]


@pytest.fixture(autouse=True)
def one_thread_and_the_same_dice():
    random.seed(0)
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("name", TASKS)
def test_every_move_that_suits_a_task_beats_a_constant(tmp_path, name):
    data = TASKS[name](tmp_path / "download")
    competition, shape = data.competition, Shape(data.competition)

    def score(values, truth):
        answers = decisions.apply(competition, decisions.Rule(), values[: len(truth)])
        return competition.scoring.sign * formulas.score(competition.scoring, truth, answers)

    moves = [move for move in MOVES if move.suits(shape)]
    assert len(moves) >= 4
    for move in moves:
        train, test, task, truth = first_fold(data, tmp_path)
        module = {}
        exec(source.written(move, shape), module)
        values = predictions.checked(module["fit_predict"](train, test, task), task)
        assert score(values, truth) > score(decisions.constant(competition, data.truth, len(truth)), truth), move.name


def test_every_move_suits_one_of_those_tasks(tmp_path):
    shapes = [Shape(make(tmp_path / name / "download").competition) for name, make in TASKS.items()]
    assert [move.name for move in MOVES if not any(map(move.suits, shapes))] == []


@pytest.mark.parametrize("model", [tk.Booster, tk.Forest, tk.Linear, tk.NeuralNet])
def test_a_model_with_no_time_left_still_answers(tmp_path, model):
    train, test, task, _ = first_fold(TASKS["absolute"](tmp_path / "download"), tmp_path, seconds=0)
    x = tk.Scaled().fit_transform(tk.TableFeatures(task).fit_transform(test))
    assert np.isfinite(clone(model(task)).fit(x[: len(test)], train.y[: len(test)]).predict(x)).all()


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


def test_a_trend_is_carried_beyond_the_train_rows(tmp_path):
    data = sales(tmp_path / "download")
    train, test, task, truth = first_fold(data, tmp_path)
    module = {}
    exec(
        source.written(next(move for move in MOVES if move.name == "seasons_booster"), Shape(data.competition)), module
    )
    assert module["fit_predict"](train, test, task)[: len(truth)] == pytest.approx(truth, rel=0.05)


def test_the_catalogue_has_every_part_that_the_task_can_use():
    assert all(f"- `{name}(" in catalogue.relevant({"text", "file", "date"}) for name in tk.__all__)
    assert "Tfidf(" not in catalogue.relevant({"number"})


@pytest.mark.parametrize(
    ("comment", "wanted", "unwanted"),
    [("Try an SVM, please", {"Kernel"}, set()), ("Don't use neural nets; more LightGBM", {"Booster"}, {"NeuralNet"}),
     ("ridge instead of forests", {"Linear"}, {"Forest"}), ("look at the cabins", set(), set())],
)  # fmt: skip
def test_comments_that_name_models(comment, wanted, unwanted):
    assert policy.wishes(comment) == (wanted, unwanted)
