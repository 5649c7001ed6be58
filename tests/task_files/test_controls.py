"""Votes, refits and the entry's controls beyond plain tables."""

import tarfile

import made_up_shapes as shapes
import pytest
from made_up_shapes import run
from task_files.test_levels import start

pytestmark = pytest.mark.thorough


def step(box, source, code=0):
    return box.run("entry", "postprocess", box.write("step.py", source), code=code)


def test_opaque_predictions_are_refitted_and_post_processed_with_a_fit(box):
    start(box, shapes.GENERATED_TEXT, "--folds", "2")
    body = "def fit_predict(train, test, task): return [text[::-1] for text in test.source]"
    result = box.json("experiment", "run", box.write("src/turn.py", f'TEST_PREDICTIONS = "refit"\n{body}'))
    step(
        box, "def fit(p, train): return train.reply[0][9:]\ndef postprocess(p, test, end): return [t + end for t in p]"
    )
    best = box.json("entry")
    assert best["entry"]["cv"] == pytest.approx(0) and best["postprocess"]["cv_without"] == result["cv"] > 0
    assert box.read("submissions/best.csv") == shapes.GENERATED_TEXT.answers.to_csv(index=False)


def test_a_puzzle_takes_a_feasible_step_with_no_fit_and_starts_from_nothing_excluded(box):
    blank = start(box, shapes.TOUR)
    solved = run(box, "circle", shapes.TOUR.experiment)
    assert "infeasible" in step(box, "def postprocess(p, test): return [p[0][1:]]", 1).stderr
    assert "holds out no labels" in step(box, "def fit(p, train): 1\ndef postprocess(p, test, s): return p", 1).stderr
    step(box, "def postprocess(p, test): return [p[0][::-1]]")
    assert box.json("blend")["cv"] == pytest.approx(solved["cv"])
    assert box.json("entry", "exclude", "circle")["entry"]["cv"] == blank["cv"]
    assert run(box, "again", "return task.best()")["cv"] == blank["cv"]


def test_an_unscored_entry_can_be_pinned(box):
    start(box, shapes.GAME_AGENT)
    first = run(box, "first", shapes.GAME_AGENT.experiment)["id"]
    box.run("entry", "pin", first)
    run(box, "second", 'return [{"main.py": "pass"}]')
    assert box.json("blend")["id"] == first
    with tarfile.open(box.workspace / "submissions/best.tar.gz") as archive:
        assert "middle.txt" in archive.getnames()
    assert box.json("entry", "unpin")["entry"]["id"] == "0002-second"
