"""What autopilot plans, given a workspace whose results are written by the test."""

import json
import shutil
import time
from dataclasses import replace

import pytest
import records
import samples
import side_samples

import cbr
from autokg.agents.autopilot import (
    added_rows,
    countries,
    developer,
    directives,
    planner,
    policy,
    recipe,
    reviewer,
    source,
)
from autokg.agents.autopilot.moves import BASELINE, sized
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.toolkit.registry import PARTS, having


class Run:
    def __init__(self, folder, data):
        self.workspace = Workspace(folder / "workspace")
        shutil.copytree(data.files.folder, self.workspace.raw)
        data.competition.save(self.workspace)
        self.competition = Competition.load(self.workspace)
        self.round, self.comments, self.ids = 0, [], {}
        self.finish("booster", 0.8)

    def finish(self, name, cv, seconds=2.0, request=(), **result):
        self.ids[name] = records.add(self.workspace, name, round=self.round, **dict(request))
        done = {"status": "scored", "cv": cv, "seconds": seconds, "hash": self.competition.hash, **result}
        records.finish(self.workspace, self.ids[name], **done)

    def blend(self, **weights):
        entry = {"cv": 0.9, "se": 0.01, "weights": {self.ids[name]: share for name, share in weights.items()}}
        statefile.write(self.workspace.state / "entry.json", entry | {"hash": self.competition.hash})

    def comment(self, text, **state):
        self.comments.append({"id": f"C{len(self.comments) + 1}", "text": text, "read": False, **state})

    def plan(self):
        self.round += 1
        statefile.write(self.workspace.comments, {"comments": self.comments})
        planner.run(RunState(self.workspace, self.round))
        self.comments = [comment | {"read": True} for comment in self.comments]
        self.text = (self.workspace.round(self.round) / "plan.md").read_text()
        known = RunState(self.workspace, self.round).playbook.moves
        return [known[name] for name in self.text.split("**")[1::2]]

    def play(self, best, **options):
        """A round in which the move `best` wins, if it is planned, and all others are middling."""
        moves = self.plan()
        for move in moves:
            self.finish(move.name, 0.9 + self.round / 100 if move.name == best else 0.81, **options)
        return moves


@pytest.fixture
def run(tmp_path, data):
    return Run(tmp_path, data)


def test_diverse_models_come_first_and_then_features_and_tuning_build_on_the_leader(run):
    first = run.play("booster_shallow")
    assert len({move.model for move in first}) >= 4 and all(move.settings is None for move in first)
    run.blend(booster_shallow=1.0)
    second = {move.name: move for move in run.play("codes")}
    assert second["codes"].parent == "booster_shallow" and second["codes"].arguments["params"]["max_depth"] == 3
    run.blend(codes=1.0)
    later = [move for _ in range(3) for move in run.play("none")]
    trials = [move for move in later if move.settings and move.family == "booster"]
    assert len(trials) >= 3 and all(
        "Codes" in move.parts and "max_depth" not in move.arguments["params"] for move in trials
    )
    assert len({json.dumps(move.settings) for move in trials}) == len(trials)
    for move in later:
        compile(source.written(move, recipe.TaskProfile(run.competition)), move.name, "exec")


@pytest.mark.parametrize("winner", ["neural_net", "catboost"])
def test_effort_follows_the_blends_weights(run, winner):
    run.play(winner)
    run.blend(**{winner: 1.0})
    families = [move.family for _ in range(3) for move in run.play("none")]
    assert families.count(winner) > families.count("catboost" if winner == "neural_net" else "neural_net") + 1


def test_with_little_time_only_quick_moves_are_planned(run, monkeypatch):
    monkeypatch.setenv("AUTOKG_DEADLINE", str(time.time() + 1000))
    run.finish("booster", 0.8, seconds=700)
    assert 1 <= len(moves := run.plan()) <= 4 and all(move.cost < 2.4 for move in moves)


def test_the_case_base_moves_a_winner_up(run):
    state = RunState(run.workspace, 1)
    cold = [move.name for move in policy.choose(state)]
    state.advice = {"kernel": cbr.Advice("kernel", 0.45, 1, ["case"])}
    assert [move.name for move in policy.choose(state)].index("kernel") < [*cold, "kernel"].index("kernel")


@pytest.mark.parametrize(
    ("text", "part"),
    [("Try CatBoost", "CatBoost"), ("PCA might help", "Components"), ("use pseudo-labels", "PseudoLabels"),
     ("class weights, please", "Balanced"), ("tune it with Optuna", "Tuned"), ("group statistics", "GroupStatistics"),
     ("remove outliers", "Clipped"), ("calibrate", "Calibrated"), ("average over seeds", "Seeds")],
)  # fmt: skip
def test_what_a_comment_names_goes_first(run, text, part):
    run.comment(text)
    first = run.plan()[0]
    assert part in first.parts and f"Trying {first.name}" in run.text


def test_a_refusal_holds_until_it_is_withdrawn(run):
    run.comment("No target encoding, and no neural nets")
    moves = run.plan()
    assert "booster_enriched" in [move.name for move in moves]
    assert not any(move.parts & {"TargetEncoding", "NeuralNet"} for move in moves + run.plan())
    run.comments[0]["withdrawn"] = True
    assert any("NeuralNet" in move.parts for move in run.plan())


def test_a_missing_or_broken_library_removes_its_moves_and_says_so(run, monkeypatch):
    monkeypatch.setitem(PARTS, "XGBoost", replace(PARTS["XGBoost"], library="no_such_package"))
    run.finish("catboost", None, status="failed", error="ImportError")
    run.comment("Try XGBoost or TF-IDF, and then stack")
    moves = [move for _ in range(4) for move in run.play("none")]
    assert not any(move.model in ("XGBoost", "CatBoost") for move in moves)
    said = (run.workspace.round(1) / "plan.md").read_text()
    assert "needs the package no_such_package" in said and "No untried move with Tfidf" in said and "stacks" in said


def test_what_was_cut_short_stays_tried_and_what_was_rushed_or_cancelled_comes_again(run):
    run.finish("neural_net", None, status="cancelled", error="cut short after 2 of 5 folds")
    run.finish("catboost", None, status="cancelled", error="the run's time was up")
    run.finish("booster_enriched", 0.7, rushed=True, request={"budget": 2, "deadline": time.time() - 60})
    names = [move.name for move in run.plan()]
    assert "neural_net" not in names and {"catboost", "booster_enriched"} <= set(names)


def test_smoke_runs_and_imports_are_not_its_moves_and_a_rejected_one_comes_again_once(run):
    run.finish("neural_net", 0.99, smoke=True)
    run.finish("catboost", 0.99, seconds=None, audit="unverified")
    run.finish("booster_enriched", None, status="rejected", error="its predictions were changed")
    assert {"neural_net", "catboost", "booster_enriched"} <= {move.name for move in run.plan()}
    run.finish("booster_enriched", None, status="rejected", error="its predictions were changed")
    reviewer.run(RunState(run.workspace, run.round))
    assert "was rejected: its predictions" in (run.workspace.round(run.round) / "review.md").read_text()
    assert "booster_enriched" not in [move.name for move in run.plan()]


def test_after_a_change_of_the_folds_it_builds_on_what_was_requeued(run):
    run.play("booster_shallow")
    run.competition.validation.folds = 3
    run.competition.save(run.workspace)
    # As `experiments.again` leaves them outside a run: with their budgets, and no deadline.
    run.finish("booster_shallow", 0.7, rushed=True, request={"budget": 5, "deadline": None})
    run.finish("linear", 0.9)
    records.add(run.workspace, "neural_net", round=run.round)
    state = RunState(run.workspace, run.round + 1)
    assert [move.name for move in state.leaders] == ["linear", "booster_shallow"]
    names = {move.name for move in policy.open_moves(state, [])}
    assert {"booster", "catboost", "booster_shallow"} <= names and not names & {"linear", "neural_net"}
    assert run.plan()[0].name == "booster"


@pytest.mark.parametrize("were_there", [False, True], ids=["added since", "added before"])
@pytest.mark.parametrize("gain", [0.05, -0.05])
def test_the_best_model_is_tried_the_other_way_and_later_moves_follow_the_better(run, were_there, gain):
    tables = [{"name": "original", "digest": "abc", "rows": 9, "purpose": added_tables.purpose(run.competition)}]
    run.play("none")
    run.finish("catboost", 0.9, request={"added_tables": tables if were_there else []})
    added_tables.save(run.workspace, tables)
    trial, other, *_ = run.plan()
    state = RunState(run.workspace, run.round)
    assert (trial.parent, trial.model) == ("catboost", "CatBoost")
    assert added_rows.are_wanted(state, trial) != were_there and added_rows.are_wanted(state, other)
    run.finish(trial.name, 0.9 + gain, gain=gain, gain_se=0.01)
    assert added_rows.are_wanted(state, other) == ((gain > 0) != were_there)
    assert not any("_rows_" in move.name and not move.is_final for move in run.plan())


@pytest.mark.parametrize(("cv", "help_"), [(0.5, True), (0.9, False)])
def test_side_tables_go_into_other_moves_only_if_they_helped(run, tmp_path, cv, help_):
    run = Run(tmp_path / "shop", samples.understood(side_samples.shop(tmp_path / "shop/download", dated=True)))
    state = RunState(run.workspace, 0)
    assert {move.model for move in developer._moves(state)} == {"NaiveForecast", "Smoothing"}
    assert state.side_tables in policy.open_moves(state, [])
    state.playbook.add([state.side_tables])
    run.finish("side_tables", cv, gain=0.8 - cv)
    run.finish("trend_booster", 0.4)
    moves = {move.name: move for move in policy.open_moves(RunState(run.workspace, 1), [])}
    assert ("Aggregates" in moves["neural_net"].parts) == help_ and "Aggregates" not in moves["shares"].parts
    assert {"Aggregates", "Seasons"} <= moves["side_tables_forecast"].parts
    assert moves["neural_net"].steps == ("Trend(carry=0.0)", "Scaled(fewest_rows=10, ramps=16)")
    run.competition.validation.seed = 1
    run.competition.save(run.workspace)
    records.add(run.workspace, "side_tables", round=0)
    moves = {move.name: move for move in policy.open_moves(RunState(run.workspace, 1), [])}
    assert ("Aggregates" in moves["neural_net"].parts) == help_
    run.comment("No side tables")
    assert not any("Aggregates" in move.parts for move in run.plan())


def test_the_baseline_takes_longer_steps_on_a_large_table(run):
    assert sized(BASELINE, recipe.TaskProfile(run.competition)) == BASELINE
    run.competition.train_rows = 2_000_000
    assert sized(BASELINE, recipe.TaskProfile(run.competition)).arguments == {"learning_rate": 0.24}


@pytest.mark.parametrize("damage", ["{", '{"version": 1, "moves": [{"name": 3}]}', '{"version": 1, "moves": 4}'])
def test_a_damaged_playbook_costs_no_round(run, damage):
    run.play("linear")
    (run.workspace.state / "autopilot.json").write_text(damage)
    assert run.plan()


@pytest.mark.parametrize(
    ("comment", "wanted", "unwanted"),
    [("Try an SVM, please", {"Kernel"}, set()), ("Don't use neural nets; more LightGBM", {"Booster"}, {"NeuralNet"}),
     ("ridge instead of forests", {"Linear"}, {"Forest"}), ("look at the cabins", set(), set()),
     ("no boosting", set(), {"Booster", "CatBoost", "XGBoost"}), ("fine-tune BERT", having("finetunes"), set())],
)  # fmt: skip
def test_comments_that_name_parts(comment, wanted, unwanted):
    assert directives.of(comment) == (wanted, unwanted)


def test_a_forecast_gets_the_overviews_country_and_is_not_timed_by_a_naive_one(tmp_path):
    run = Run(tmp_path / "shop", samples.understood(side_samples.shop(tmp_path / "shop/download", dated=True)))
    for overview, holidays in (("Shops in South Africa.", 'Holidays("ZA")'), ("In Peru and Chile.", "Holidays()")):
        statefile.write_text(run.workspace.research / "overview.md", overview)
        (lags,) = (move for move in RunState(run.workspace, 1).suited if move.name == "lags")
        assert lags.features[-1] == holidays
    assert countries.named_in("Shops in Peru.", ["ship_country"]) is None
    run.finish("naive_last", 1.0, seconds=5.0)
    state = RunState(run.workspace, 1)
    state.scored_moves.sort(key=lambda move: move.cost)
    assert policy.seconds_for(state, lags) == pytest.approx(2.0 * lags.cost)
