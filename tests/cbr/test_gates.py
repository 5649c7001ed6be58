import math
import random

import pytest

from autokg.agents.autopilot.moves import MOVES
from autokg.agents.autopilot.source import written
from cbr import Problem

directions = pytest.mark.parametrize("sign", [1, -1], ids=["maximised", "minimised"])


def refused(decision):
    return [verdict.gate for verdict in decision.verdicts if not verdict.passed]


@directions
def test_a_good_experiment_passes_all_five_and_is_stored_whole(bench, sign):
    source = bench.source() + "# padding é\r\n" * 5000
    decision = bench.retain(bench.problem(higher_is_better=sign > 0), source=source)
    assert [verdict.gate for verdict in decision.verdicts] == ["ran", "scored", "improved", "new", "generalises"]
    assert decision.kept and all(verdict.reason for verdict in decision.verdicts)
    case, code = bench.opened().find(decision.id)
    assert (code, case.hypothesis, case.solution.model) == (source, "It should help.", "Booster")


@directions
@pytest.mark.parametrize(
    ("changes", "gate"),
    [
        ({"error": "KeyError: 'x'"}, "ran"),
        ({"score": None}, "scored"),
        ({"score": math.nan}, "scored"),
        ({"score": -math.inf}, "scored"),
        ({"source": "def fit_predict(train, test, task):\n    return [0] * len(test)\n"}, "generalises"),
        ({"source": "def broken(:\0"}, "generalises"),
    ],
)
def test_a_rejection_stores_its_reason_and_no_case(bench, sign, changes, gate):
    decision = bench.retain(bench.problem(higher_is_better=sign > 0), **changes)
    assert refused(decision) == [gate]
    assert bench.memory.cases() == []
    assert bench.opened().decisions() == [decision]


@directions
@pytest.mark.parametrize(
    ("gain", "error", "outcome"),
    [(0.021, 0.01, "success"), (0.019, 0.01, "partial"), (-0.019, 0.01, "partial"), (-0.021, 0.01, "failure"),
     (0.5, None, "partial"), (-0.5, None, "failure"), (0, 0, "partial"), (None, None, "untested")],
)  # fmt: skip
def test_improvement_is_judged_against_noise(bench, sign, gain, error, outcome):
    problem = bench.problem(higher_is_better=sign > 0)
    decision = bench.retain(problem, gain=gain, gain_se=error)
    assert (decision.outcome, decision.kept, decision.stored) == (outcome, outcome != "failure", True)
    assert bench.retrieved(problem) == [decision.id] * decision.kept


@directions
def test_a_twin_must_beat_the_best_of_its_twins(bench, sign):
    problem = bench.problem(higher_is_better=sign > 0)
    duplicate = bench.source(hypothesis="Other words.").replace("model", "learner") + "# a comment\n"
    bench.retain(problem, score=0.5)
    for step, gates in [(-0.1, ["new"]), (0, ["new"]), (0.2, []), (0.1, ["new"])]:
        assert refused(bench.retain(problem, source=duplicate, score=0.5 + sign * step)) == gates


def test_in_a_long_file_a_new_seed_is_a_twin_and_a_new_model_or_feature_is_not(bench):
    long = bench.source(arguments="seed=1") + "".join(f"frame['c{n}'] = frame['d{n}'] * {n}\n" for n in range(60))
    bench.retain(source=long)
    assert refused(bench.retain(source=long.replace("seed=1", "seed=2"))) == ["new"]
    assert bench.retain(source=long.replace("Booster", "Forest")).kept
    assert bench.retain(source=long + "frame['extra'] = 1\n").kept


def test_no_two_moves_of_autopilot_are_twins(bench):
    shape = type("Shape", (), {"ordinal": False, "opaque": False, "refits": False})
    assert [move.name for move in MOVES if not bench.retain(source=written(move, shape)).kept] == []


def test_the_same_code_is_new_on_another_competition_or_metric(bench):
    bench.retain(score=0.99)
    assert bench.retain(bench.problem("houses"), score=0.6).kept
    assert bench.retain(bench.problem(metric="accuracy"), score=0.6).kept


def test_the_lesson_comes_from_the_lines_about_it_or_else_from_the_code(bench):
    notes = "- 0001-mean gains from target encoding.\n- 0009-other loses to 0001-mean.\n- 0001-mean_2 is slow."
    bench.retain(name="mean", notes=notes, source="def fit_predict(train, test, task):\n    return 0\n")
    bench.retain(name="trees", notes=notes)
    from_code, from_notes = sorted(bench.memory.cases(), key=lambda case: case.experiment, reverse=True)
    assert from_notes.lesson == "0001-mean gains from target encoding."
    assert from_notes.solution.techniques == ["target encoding"]
    assert from_code.lesson.startswith("gradient boosting: it gained")


@pytest.mark.parametrize("changes", [{}, {"error": "boom"}, {"gain": -1}])
def test_retaining_again_changes_nothing(bench, changes):
    parent = bench.retain(bench.problem("earlier")).id

    def state():
        bench.runs = 5
        decision = bench.retain(key="same", adapted_from=parent, **changes)
        return decision, bench.memory.cases(), bench.memory.failures.all(), bench.memory.decisions()

    assert state() == state()
    assert len(bench.memory.find(parent)[0].reuse) == 1


def test_verdicts_are_bounded(bench, monkeypatch):
    monkeypatch.setattr("cbr.memory.DECISIONS_KEPT", 3)
    decisions = [bench.retain(score=None) for _ in range(5)]
    assert bench.memory.decisions() == decisions[2:]


@pytest.mark.parametrize("seed", range(3))
def test_mirroring_the_metric_changes_no_verdict_and_no_quality(bench, seed):
    rng = random.Random(seed)
    for _ in range(10):
        score, gain, source = rng.random(), rng.gauss(0, 0.003), bench.source(rng.choice(["Booster", "Linear"]))
        up = bench.retain(bench.problem("up"), source=source, score=score, gain=gain)
        down = bench.retain(bench.problem("down", higher_is_better=False), source=source, score=-score, gain=gain)
        assert (refused(up), up.outcome) == (refused(down), down.outcome)
    up, down = (sorted(case.quality for case in bench.memory.cases(name)) for name in ("up", "down"))
    assert up == down != []


def test_no_secret_is_stored(bench, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-secret")
    bench.retain(source=bench.source(hypothesis="made-up-secret"), notes="0001-booster made-up-secret")
    bench.retain(error="401 for made-up-secret", source="made-up-secret")
    bench.memory.failures.record_fixes({"key 2": "key = 'made-up-secret'"})
    bench.retrieved(query="made-up-secret")
    stored = b"".join(path.read_bytes() for path in bench.home.rglob("*") if path.is_file())
    assert b"made-up-secret" not in stored and b"[SOME_API_KEY]" in stored


def test_a_metric_files_problem_is_the_same_as_the_first_release_made_it():
    task = {"name": "a", "data_hash": "h", "kind": "binary", "columns": {}, "train_rows": 9, "metric": "m.py"}
    task |= {"direction": "maximize", "validation": {"scheme": "stratified"}}
    first, unset, is_set = (
        Problem.of(task | {"metric_file": {"digest": "d", **more}})
        for more in ({}, {"has_train_names": False}, {"has_train_names": True})
    )
    assert first == unset != is_set
