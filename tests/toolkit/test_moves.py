"""Every one of autopilot's moves, as the file that it writes, on every kind of task that it suits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import understood, write
from sklearn.linear_model import Ridge
from toolkit_tasks import TASKS, first_fold, phrases, random, sales

from autokg import toolkit as tk
from autokg.agents.autopilot import refinements, source
from autokg.agents.autopilot.moves import BASELINE, CENTROIDS, MOVES, ON_A_SAMPLE
from autokg.agents.autopilot.recipe import TaskProfile, uninstalled
from autokg.contest.folds import Folds
from autokg.contest.metrics import formulas
from autokg.toolkit.registry import PARTS

BY_NAME = {move.name: move for move in MOVES}
LEFT_OUT = uninstalled()


def played(move, data, folder, **options):
    train, test, task, truth = first_fold(data, folder, **options)
    module = {}
    exec(source.written(move, TaskProfile(data.competition)), module)
    return data.form.check(module["fit_predict"](train, test, task), len(test)), task, truth


def quick(move):
    """These tasks can be learnt so well that small steps would go on for long."""
    if move.has("boosted") and not move.is_final:
        return replace(move, arguments=move.arguments | {"learning_rate": 0.3})
    return move


def assert_each_beats_a_constant(moves, data, folder):
    competition = data.competition

    def score(values, truth):
        answers = data.form.answers(values[: len(truth)])
        return competition.scoring.sign * formulas.score(competition.scoring, truth, answers)

    moves = [move for move in moves if not move.parts & LEFT_OUT]
    assert moves
    for move in moves:
        values, _, truth = played(quick(move), data, folder / move.name)
        assert score(values, truth) > score(data.form.constant(data.truth, len(truth)), truth), move.name


def refined(profile, *, alone):
    leader = piled = replace(BY_NAME["booster_enriched"], arguments={"learning_rate": 0.2 if alone else 0.9})
    for addition in refinements.ADDITIONS:
        piled = replace(addition.to(piled, profile), name="piled")
    moves = [piled, *refinements.final_refinements(leader, profile)]
    if alone:
        moves += [addition.to(leader, profile) for addition in refinements.ADDITIONS]
        moves += refinements.final_refinements(BY_NAME["neural_net_deep"], profile)
    return moves


@pytest.mark.thorough
def test_every_move_beats_a_constant_on_the_first_task_that_it_suits(tmp_path):
    left = [move for move in MOVES if move not in (CENTROIDS, ON_A_SAMPLE)]
    for name in (
        "awkward",
        "texts",
        "sales",
        "codes",
        "pictures",
        "recurring",
        "sounds",
        "strands",
        "median",
    ):
        data = TASKS[name](tmp_path / name / "download")
        suited = [move for move in left if move.suits(TaskProfile(data.competition))]
        left = [move for move in left if move not in suited]
        assert_each_beats_a_constant(suited if BASELINE in suited else [BASELINE, *suited], data, tmp_path / name)
    # On these, only a comparison of the two texts can beat a constant.
    data = phrases(tmp_path / "phrases" / "download")
    assert all(move.suits(TaskProfile(data.competition)) for move in left)
    assert_each_beats_a_constant(left, data, tmp_path / "phrases")


@pytest.mark.parametrize("name", ["ordinal", "two values", "multilabel"])
def test_trees_and_a_net_learn_each_kind_of_target(tmp_path, name):
    assert_each_beats_a_constant([BASELINE, BY_NAME["neural_net"]], TASKS[name](tmp_path / "download"), tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name in TASKS if name not in ("sounds", "strands")])
def test_every_move_that_suits_a_task_beats_a_constant(tmp_path, name):
    data = TASKS[name](tmp_path / "download")
    moves = [move for move in MOVES if move.suits(TaskProfile(data.competition))]
    # The large one is there for the moves that need many rows.
    moves = [move for move in moves if move.cost <= 1.5] if name == "recurring" else moves
    assert_each_beats_a_constant(moves, data, tmp_path)


@pytest.mark.thorough
def test_the_additions_beat_a_constant_on_top_of_each_other_and_so_does_each_polish(tmp_path):
    data = TASKS["awkward"](tmp_path / "download")
    assert_each_beats_a_constant(refined(TaskProfile(data.competition), alone=False), data, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["awkward", "two values"])
def test_every_refinement_beats_a_constant_alone_and_on_top_of_the_others(tmp_path, name):
    data = TASKS[name](tmp_path / "download")
    assert_each_beats_a_constant(refined(TaskProfile(data.competition), alone=True), data, tmp_path)


def planted(folder, signal):
    """A regression whose signal trees struggle to find without one particular kind of feature."""
    rows = 1600
    table = pd.DataFrame({"id": range(rows), **{name: random.uniform(0.2, 2, rows) for name in "abcdef"}})
    shop, item = random.randint(12, size=(2, rows))
    if signal == "ratios":
        y = np.sin(6 * np.log(table.a / table.b)) + 2 * np.log(table.a / table.b)
    elif signal == "codes":
        code = random.randint(100, size=rows)
        table["a"], y = code / 7, random.normal(size=100)[code]
    elif signal == "groups":
        group = random.randint(200, size=rows)
        level = 3 * random.normal(size=200)[group]
        table["shop"], table["a"], y = [f"s{n}" for n in group], level + table.a, table.a
    elif signal == "repeats":
        twin = random.randint(200, size=rows)
        table[list("abcdef")], y = table[list("abcdef")].to_numpy()[twin], random.normal(size=200)[twin]
    elif signal == "pairs":
        table["shop"], table["item"] = [f"s{n}" for n in shop], [f"i{n}" for n in item]
        y = random.normal(size=(12, 12))[shop, item]
    else:
        y = random.normal(size=rows)
        table[list("abcdef")] = y[:, None] + 0.7 * random.normal(size=(rows, 6))
        y = table[list("abcdef")].mean(axis=1)
    return understood(write(folder, table.assign(y=y + 0.01 * random.normal(size=rows)), overview="RMSE"))


@pytest.mark.parametrize(
    ("name", "signal"),
    [
        *((name, name) for name in ("ratios", "codes", "groups", "pairs", "components", "repeats")),
        *(("searched", signal) for signal in ("ratios", "codes", "pairs")),
    ],
)
def test_an_addition_finds_the_signal_that_it_is_for(tmp_path, name, signal):
    data = planted(tmp_path / "download", signal)
    leader = replace(BY_NAME["booster_enriched"], arguments={"learning_rate": 0.3, "rounds": 25})
    addition = next(addition for addition in refinements.ADDITIONS if addition.name == name)
    errors = []
    for move in (leader, addition.to(leader, TaskProfile(data.competition))):
        values, _, truth = played(move, data, tmp_path / move.name)
        errors.append(np.mean((values[: len(truth)] - truth) ** 2))
    assert errors[1] < 0.6 * errors[0]


def test_every_refinement_changes_its_leaders_predictions(tmp_path):
    data = TASKS["awkward"](tmp_path / "download")
    profile = TaskProfile(data.competition)
    leader = replace(BY_NAME["booster_enriched"], arguments={"learning_rate": 0.3, "rounds": 10})
    # The search adds only what pays.
    moves = [addition.to(leader, profile) for addition in refinements.ADDITIONS if addition.name != "searched"]
    plain = played(leader, data, tmp_path / "leader")[0]
    for move in (*moves, *refinements.final_refinements(leader, profile)):
        assert np.abs(played(move, data, tmp_path / move.name)[0] - plain).max() > 0.01, move.name


def test_the_search_adds_nothing_to_noise(tmp_path):
    task, rng = first_fold(TASKS["absolute"](tmp_path / "download"), tmp_path)[2], np.random.RandomState(0)
    table = pd.DataFrame({name: rng.randint(40, size=2000) / 4 for name in "abcdef"})
    assert list(tk.FeatureSearch(task).fit_transform(table, rng.normal(size=2000))) == list("abcdef")


def test_shift_weights_fit_the_real_test_rows_and_the_validation_rows_each_in_their_own_place(tmp_path):
    task, rng = first_fold(TASKS["absolute"](tmp_path / "download"), tmp_path)[2], np.random.RandomState(0)
    x, new = rng.uniform(-2, 2, (2000, 1)), np.vstack([rng.uniform(-2, 2, (500, 1)), rng.uniform(1, 2, (500, 1))])
    task.real_test = real = np.arange(1000) >= 500
    plain, weighted = (
        (model.fit(x, x[:, 0] ** 2).predict(new) - new[:, 0] ** 2) ** 2
        for model in (Ridge(), tk.ShiftWeighted(task, Ridge(), power=1))
    )
    assert weighted[real].mean() < 0.5 * plain[real].mean()
    assert weighted[~real].mean() == pytest.approx(plain[~real].mean(), rel=0.05)


def test_a_model_on_a_sample_learns_from_that_many_rows(tmp_path):
    data = TASKS["recurring"](tmp_path / "download")
    errors = []
    for rows in (30, 1000):
        values, _, truth = played(replace(ON_A_SAMPLE, rows=rows), data, tmp_path / str(rows))
        errors.append(np.mean((values[: len(truth)] - truth) ** 2))
    assert errors[1] < 0.3 * errors[0]


def odd(folder, classes):
    """A class with one row, values that only test has, and names that libraries refuse or the toolkit gives out."""
    rows = np.arange(80)
    names = ['a "b": [c], <d>', "a b", "a_b", "row: missing", "kind: count", "名前", "0", "self"]
    table = pd.DataFrame({"id": rows, **{name: random.rand(80).round(2) for name in names}})
    for name in ("kind", "{sort}", "a,b"):
        table[name] = np.where(rows % 4 == 3, "only in test", [f"v{n}" for n in random.randint(12, size=80)])
    table["said"] = [" ".join(random.choice(["sea", "ship", "fox", "wood", "wind"], 8)) for _ in rows]
    table["y"] = np.where(rows == 0, "lonely", np.array(["a", "b"])[rows // 4 % (classes - 1)])
    return understood(write(folder, table, sample=False), metric="log_loss")


@pytest.mark.parametrize(
    ("classes", "has_it", "every"),
    [
        (2, True, False),
        *(pytest.param(*case, True, marks=pytest.mark.thorough) for case in [(2, True), (3, True), (3, False)]),
    ],
)
def test_odd_classes_categories_and_names_fail_no_move(tmp_path, classes, has_it, every):
    data = odd(tmp_path / "download", classes)
    folds = Folds.make(data)
    number = next(number for number in range(folds.count) if (0 in folds.rows(number)[0]) == has_it)
    moves = [BY_NAME[name] for name in ("booster_enriched", "linear", "words_bayes")]
    if every:
        moves = [move for move in MOVES if move.suits(TaskProfile(data.competition)) or "Pairs" in move.parts]
        moves += [
            *refined(TaskProfile(data.competition), alone=True),
            replace(BASELINE, name="plain_xgboost", model="XGBoost"),
        ]
    for move in (move for move in moves if not move.parts & LEFT_OUT):
        values, _, _ = played(quick(move), data, tmp_path / move.name, number=number)
        assert values[:, data.competition.classes.index("lonely")].mean() < 0.5, move.name


def test_a_trial_of_each_models_tuning_runs(tmp_path):
    moves = [move for move in MOVES if "Windows" not in move.parts]
    leaders = {move.model: move for move in reversed(moves) if PARTS[move.model].space and not move.setup}
    assert leaders.keys() == {name for name, part in PARTS.items() if part.space and not name.startswith("predict_")}
    trials = [refinements.suggested(refinements.next_trial(leader, 1), []) for leader in leaders.values()]
    assert all(trial.settings for trial in trials)
    tables = [
        trial for trial in trials if not trial.parts & {"Tfidf", "Seasons", "Topics", "Trend", "Series", "Centroids"}
    ]
    assert_each_beats_a_constant(tables, TASKS["ordinal"](tmp_path / "download"), tmp_path)


@pytest.mark.parametrize("name", ["trend_booster", "shares"])
def test_a_trend_is_carried_beyond_the_train_rows(tmp_path, name):
    values, _, truth = played(BY_NAME[name], sales(tmp_path / "download"), tmp_path, number=2)
    assert values[: len(truth)] == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "booster",
        "neural_net",
        *(pytest.param(name, marks=pytest.mark.thorough) for name in ("catboost", "xgboost", "extra_trees", "linear")),
    ],
)
def test_a_model_with_no_time_answers_and_its_choices_repeat_it_with_plenty(tmp_path, name):
    if BY_NAME[name].parts & LEFT_OUT:
        pytest.skip("its library is not installed")
    data = TASKS["awkward"](tmp_path / "download")
    rushed, task, _ = played(BY_NAME[name], data, tmp_path / "rushed", seconds=0)
    repeated, _, _ = played(BY_NAME[name], data, tmp_path / "repeated", earlier=task.choices)
    assert np.array_equal(rushed, repeated)
    assert not np.allclose(rushed, played(BY_NAME[name], data, tmp_path / "calm")[0])
