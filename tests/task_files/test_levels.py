"""Task files at every level, from init to the entry."""

import tarfile
from itertools import pairwise

import made_up_shapes as shapes
import pandas as pd
import pytest
from made_up_shapes import run


def start(box, shape, *flags):
    folder, task = shape.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task, *flags)
    return box.json("blend")


def entry(box):
    return pd.read_csv(box.workspace / "submissions/best.csv")


def in_order(table):
    return table.sort_values(list(table.columns)).reset_index(drop=True)


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize(
    ("name", "kind", "perfect"),
    [("MASKS", "opaque", 1), ("BOXES", "opaque", 1), ("GENERATED_TEXT", "opaque", 0), ("IMAGE_LABELS", "opaque", 0),
     ("EXTRA_COLUMNS", "regression", 0)],
)  # fmt: skip
def test_an_experiment_that_solves_the_task_is_replayed_and_its_entry_is_the_answers(box, name, kind, perfect):
    shape = getattr(shapes, name)
    blank = start(box, shape)
    assert box.json("task")["kind"] == kind and blank["id"] == "constant" and abs(blank["cv"] - perfect) > 0.3
    box.run("validate", "submissions/best.csv")
    assert run(box, "honest", shape.experiment, "--smoke")["status"] == "scored"
    result = run(box, "honest", shape.experiment)
    assert result["cv"] == pytest.approx(perfect, abs=1e-4) and box.json("blend")["id"] == result["id"]
    assert box.json("experiment", "show", result["id"])["audit"] == "replayed"
    pd.testing.assert_frame_equal(in_order(entry(box)), in_order(shape.answers), atol=1e-4)


@pytest.mark.thorough
def test_a_shared_log_ends_where_each_folds_validation_begins(box):
    start(box, shapes.SHARED_LOG)
    result = run(box, "honest", shapes.SHARED_LOG.experiment)
    assert 0.8 < result["cv"] < 0.97 and box.json("blend")["id"] == result["id"]
    assert (entry(box).article.values == shapes.SHARED_LOG.answers.article.values).mean() > 0.8
    for path in ('task.path("log")', '"data/raw/log.csv"'):
        assert "a fold may not read" in run(box, "peek", f"pd.read_csv({path})", code=1)["error"]


def test_a_fold_cannot_open_a_validation_items_label_file(box):
    start(box, shapes.IMAGE_LABELS)
    assert "clean" not in run(box, "names", "raise ValueError(train.clean[0])", code=1)["error"]
    peek = "return [Image.open(path) for path in task.path(train.clean[0]).parent.iterdir()]"
    assert "a fold may not read" in run(box, "peek", peek, code=1)["error"]
    assert "only rows of `train`" in run(box, "ask", "return task.perfect(test)", code=1)["error"]


def test_labels_that_another_program_reads_are_missing_from_the_replay(box):
    start(box, shapes.GENERATED_TEXT)
    cheat = """
    import io, subprocess
    text = subprocess.run(["cat", "data/raw/train.jsonl"], capture_output=True, text=True).stdout
    known = {row["source"]: row["reply"] for row in map(json.loads, text.splitlines())}
    return [known.get(source, "?") for source in test.source]
    """
    assert run(box, "cheat", cheat)["cv"] == 0
    assert box.json("blend")["id"] == "constant" and box.json("experiment", "show", "cheat")["status"] == "rejected"


def test_soft_masks_are_blended_and_the_knob_is_fitted(box):
    start(box, shapes.MASKS)
    load = "masks = np.array([np.asarray(Image.open(task.path(name))) > 120 for name in test.image]) * 0.45\n"
    halves = [run(box, "half", f"{load}masks[:, :, {side}::2] = 0\nreturn masks") for side in (0, 1)]
    best = box.json("blend")
    assert max(one["cv"] for one in halves) < 0.7 and best["cv"] > 0.99 and len(best["weights"]) == 2
    assert box.read(".autokg/entry.json")["rule"]["knobs"] == {"cut": 0.2}
    stack = "first, second = task.oof([1, 2])[1].T.values\nreturn list(first + second)"
    assert run(box, "stack", stack, "--smoke")["cv"] == run(box, "stack", stack)["cv"] == 1
    assert box.json("blend")["weights"] == best["weights"]


def test_the_best_feasible_solution_is_the_entry_with_its_rows_in_order(box):
    blank = start(box, shapes.TOUR)
    assert "a city is missed" in run(box, "short", "return [[0] * 30]", code=1)["error"]
    assert run(box, "same", "return task.best()")["cv"] == blank["cv"] > 20
    best = run(box, "round", shapes.TOUR.experiment)
    assert best["cv"] == pytest.approx(6.2717, abs=1e-3) == run(box, "back", "return [task.best()[0][::-1]]")["cv"]
    run(box, "worse", "return task.blank(test)")
    assert box.json("blend")["cv"] == pytest.approx(best["cv"])
    tour, wanted = entry(box).Path.tolist(), shapes.TOUR.answers.Path.tolist()
    assert set(map(frozenset, pairwise(tour))) == set(map(frozenset, pairwise(wanted)))
    box.write("bad.csv", "Path\n" + "0\n" * 31)
    assert "a city is missed" in box.run("validate", "bad.csv", code=1).stderr


@pytest.mark.thorough
def test_an_unscored_archive_is_the_latest_file(box):
    def members():
        with tarfile.open(box.workspace / "submissions/best.tar.gz") as archive:
            return {one.name: archive.extractfile(one).read() for one in archive}

    assert start(box, shapes.GAME_AGENT)["cv"] is None and list(members()) == ["main.py"]
    result = run(box, "middle", shapes.GAME_AGENT.experiment)
    assert result["status"] == "unscored" and box.json("blend")["id"] == result["id"]
    assert members()["middle.txt"] == b"3"
    box.run("validate", "submissions/best.tar.gz")


@pytest.mark.thorough
def test_a_holdout_takes_one_fit(box):
    start(box, shapes.GENERATED_TEXT, "--folds", 1)
    assert "one stratified holdout of a fifth" in box.run("task").stdout
    result = run(box, "honest", "assert len(train) == 48\n" + shapes.GENERATED_TEXT.experiment)
    assert result["fold_scores"] == [0] and box.json("blend")["id"] == result["id"]


@pytest.mark.thorough
def test_init_leaves_a_workspace_that_a_task_file_completes(box):
    folder, task = shapes.BOXES.files(box.base)
    assert "not known yet" in box.run("init", "shape", "--data", folder).stdout
    assert box.read("submissions/best.csv") == (folder / "sample_submission.csv").read_text()
    assert "autokg task --task" in run(box, "early", "return []", code=1)["error"]
    box.run("task", "--task", task)
    assert run(box, "honest", shapes.BOXES.experiment)["cv"] == 1 == box.json("blend")["cv"]
