"""Every one of autopilot's moves, as the file that it writes, on every kind of task that it suits."""

from dataclasses import replace

import numpy as np
import pytest
from toolkit_tasks import TASKS, first_fold, sales

from autokg.agents.autopilot import refinements, source, tuning
from autokg.agents.autopilot.moves import MOVES
from autokg.agents.autopilot.recipe import Shape, uninstalled
from autokg.contest import decisions, formulas
from autokg.referee import predictions

BY_NAME = {move.name: move for move in MOVES}
# Their networks are downloaded, so test_pretrained.py covers them with tiny ones of its own.
LEFT_OUT = uninstalled() | {"ImageEmbeddings", "TextEmbeddings"}


def played(move, data, folder, **options):
    train, test, task, truth = first_fold(data, folder, **options)
    module = {}
    exec(source.written(move, Shape(data.competition)), module)
    return predictions.checked(module["fit_predict"](train, test, task), task), task, truth


def assert_each_beats_a_constant(moves, data, folder):
    competition = data.competition

    def score(values, truth):
        answers = decisions.apply(competition, decisions.Rule(), values[: len(truth)])
        return competition.scoring.sign * formulas.score(competition.scoring, truth, answers)

    moves = [move for move in moves if not move.parts & LEFT_OUT]
    assert len(moves) >= 4
    for move in moves:
        # These tasks can be learnt so well that small steps would go on for long.
        if move.model in ("Booster", "CatBoost", "XGBoost") and not move.is_final:
            move = replace(move, arguments=move.arguments | {"learning_rate": 0.3})
        values, _, truth = played(move, data, folder / move.name)
        assert score(values, truth) > score(decisions.constant(competition, data.truth, len(truth)), truth), move.name


@pytest.mark.parametrize("name", TASKS)
def test_every_move_that_suits_a_task_beats_a_constant(tmp_path, name):
    data = TASKS[name](tmp_path / "download")
    moves = [move for move in MOVES if move.suits(Shape(data.competition))]
    # The large one is there for the moves that need many rows.
    moves = [move for move in moves if move.cost <= 1.5] if name == "recurring" else moves
    assert_each_beats_a_constant(moves, data, tmp_path)


def test_every_move_suits_one_of_those_tasks(tmp_path):
    shapes = [Shape(make(tmp_path / name / "download").competition) for name, make in TASKS.items()]
    assert [move.name for move in MOVES if not any(map(move.suits, shapes))] == []


@pytest.mark.parametrize("name", ["awkward", "two values"])
def test_every_refinement_beats_a_constant_alone_and_on_top_of_the_others(tmp_path, name):
    data = TASKS[name](tmp_path / "download")
    shape, leader = Shape(data.competition), replace(BY_NAME["booster_enriched"], arguments={"learning_rate": 0.2})
    piled = leader
    for addition in refinements.ADDITIONS:
        piled = replace(addition.to(piled, shape), name="piled")
    moves = [addition.to(leader, shape) for addition in refinements.ADDITIONS]
    moves += [piled, *refinements.polishes(leader, shape), *refinements.polishes(BY_NAME["neural_net_deep"], shape)]
    assert_each_beats_a_constant(moves, data, tmp_path)


def test_a_trial_of_each_models_tuning_runs(tmp_path):
    leaders = {move.model: move for move in reversed(MOVES) if move.model in tuning.SPACES and not move.setup}
    assert leaders.keys() == tuning.SPACES.keys()
    trials = [tuning.suggested(tuning.next_trial(leader, 1), []) for leader in leaders.values()]
    assert all(trial.settings for trial in trials)
    tables = [trial for trial in trials if not trial.parts & {"Tfidf", "Seasons", "Topics", "Trend"}]
    assert_each_beats_a_constant(tables, TASKS["ordinal"](tmp_path / "download"), tmp_path)


@pytest.mark.parametrize("name", ["trend_booster", "shares"])
def test_a_trend_is_carried_beyond_the_train_rows(tmp_path, name):
    values, _, truth = played(BY_NAME[name], sales(tmp_path / "download"), tmp_path, number=2)
    assert values[: len(truth)] == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("name", ["booster", "catboost", "xgboost", "extra_trees", "linear", "neural_net"])
def test_a_model_with_no_time_answers_and_its_choices_repeat_it_with_plenty(tmp_path, name):
    if BY_NAME[name].parts & LEFT_OUT:
        pytest.skip("its library is not installed")
    data = TASKS["awkward"](tmp_path / "download")
    rushed, task, _ = played(BY_NAME[name], data, tmp_path / "rushed", seconds=0)
    repeated, _, _ = played(BY_NAME[name], data, tmp_path / "repeated", earlier=task.choices)
    assert np.array_equal(rushed, repeated)
    assert not np.allclose(rushed, played(BY_NAME[name], data, tmp_path / "calm")[0])
