"""Imports, added rows, fold files, changes of the task and cleaning, for task files."""

import made_up_shapes as shapes
import numpy as np
import pandas as pd
import pytest
from made_up_shapes import run

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import validation
from autokg.contest import fold_files
from autokg.contest.competition import Overrides
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments.folder import ExperimentFolder
from autokg.lifecycle import cleanup, creation, external_rows
from autokg.referee import imported_predictions


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    (workspace := Workspace(tmp_path / "workspace")).root.mkdir()
    monkeypatch.chdir(workspace.root)

    def make(shape, *edits):
        folder, task = shape.files(tmp_path, *edits)
        told = Overrides(task_name=task.name, task_source=task.read_text())
        creation.create(workspace, "shape", creation.Origin(folder), told, "autopilot")
        return workspace

    return make


def imported(workspace, *tables):
    paths = [workspace.root / f"anna_{side}.csv" for side in ("oof", "test")]
    for table, path in zip(tables, paths, strict=True):
        table.to_csv(path, index=False)
    record, _ = imported_predictions.add(workspace, *paths, None)
    return record, ExperimentFolder.of(workspace, record.id).test()


def test_a_reshaped_task_takes_predictions_and_rows_by_its_own_columns(start):
    workspace = start(shapes.EXTRA_COLUMNS)
    train, answers = pd.read_csv(workspace.raw / "train.csv"), shapes.EXTRA_COLUMNS.answers
    oof = train[["shop", "day"]].assign(pred=train.sales + 1)[::-1]
    record, test = imported(workspace, oof, answers[::-1])
    assert record.cv == pytest.approx(1) and np.allclose(test[:, 0], answers.sales)
    with pytest.raises(UserError, match="does not name these items"):
        imported(workspace, oof, answers.assign(Id=range(240, 300)))
    train.assign(shop=train.shop + 10).head(30).to_csv(more := workspace.root / "more.csv", index=False)
    assert external_rows.add(workspace, more, None, [], [])["rows"] == 30


def test_opaque_predictions_are_imported_as_arrays_and_never_guessed_from_a_submission(start):
    workspace = start(shapes.MASKS)
    data, paths = Dataset.load(workspace), [workspace.root / name for name in ("oof.npy", "test.npy")]
    masks = np.stack(data.items.perfect(data.numbers(data.train))[:, 0])
    for path, values in zip(paths, (0.4 * masks, masks[:24].astype("uint8")), strict=True):
        np.save(path, values)
    record, _ = imported_predictions.add(workspace, *paths, "anna")
    assert (record.cv, record.audit) == (1, "unverified") and "nearly perfect" in record.warnings[0]
    folder = ExperimentFolder.of(workspace, record.id).path
    assert imported_predictions.add(workspace, folder / "oof.npy", folder / "test.npy", None) == (record, False)
    with pytest.raises(UserError, match=r"cannot be turned back|cannot be read"):
        imported(workspace, pd.read_csv(workspace.raw / "train.csv"), shapes.MASKS.answers)
    with pytest.raises(UserError, match="data/external"):
        external_rows.add(workspace, workspace.raw / "train.csv", None, [], [])

    (unused := workspace.raw.with_name("items-0123abcd")).mkdir()
    cleanup.remove(workspace, cleanup.find(workspace))
    assert not unused.exists() and data.files.folder.exists()


def test_fold_files_go_by_the_items_own_ids(start):
    workspace = start(shapes.BOXES)
    validation.export(path := workspace.root / "folds.csv")
    data, exported = Dataset.load(workspace), pd.read_csv(path)
    assert list(exported.columns) == ["item", "image", "fold"]
    assert exported.fold.tolist() == Folds.load(workspace, data).assignment[0].tolist()
    boxes = pd.read_csv(workspace.raw / "boxes.csv")
    boxes.assign(kfold=boxes.image.str.len() % 2).to_csv(path, index=False)
    given = fold_files.read(path, "item", data).astype(int).set_index("item").fold
    assert given.loc[exported.item].tolist() == (exported.image.str.len() % 2).tolist()


@pytest.mark.thorough
def test_a_puzzle_takes_a_solution_and_keeps_the_best_through_a_change_of_its_task_file(box):
    folder, task = shapes.TOUR.files(
        box.base, "*predictions[0], predictions[0][0]", "*predictions[0]", "Path[1:]", "Path", "submission.Path, [",
        "[*submission.Path, submission.Path[0]], [", "DIRECTION", "SAMPLE = 'start.csv'\nDIRECTION",
    )  # fmt: skip
    pd.DataFrame({"Path": range(30)}).to_csv(folder / "start.csv", index=False)
    box.run("init", "shape", "--data", folder, "--task", task)
    shapes.TOUR.answers[:30].to_csv(box.workspace / "theirs.csv", index=False)
    theirs = box.json("experiment", "import", "theirs.csv")
    assert (theirs["cv"], theirs["audit"]) == (pytest.approx(6.2717, abs=1e-3), "exact")
    assert box.json("blend")["id"] == theirs["id"]
    assert "has no folds" in box.run("validation", "set", "--holdout", code=1).stderr
    task.write_text(task.read_text().replace("axis=1).sum()", "axis=1).sum() * 2"))
    assert "now scores 12.543" in box.run("task", "--task", task).stdout
    assert pd.read_csv(box.workspace / "submissions/best.csv").Path.tolist() == shapes.TOUR.answers.Path[:30].tolist()


@pytest.mark.thorough
def test_an_unscored_tasks_experiments_run_again_after_a_change(box):
    folder, task = shapes.GAME_AGENT.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task)
    run(box, "first", shapes.GAME_AGENT.experiment)
    run(box, "second", shapes.GAME_AGENT.experiment.replace("middle", "other"))
    box.json("blend")
    task.write_text(task.read_text().replace("submission.tar.gz", "submission.zip"))
    assert "Queued to run again: 0003-first, 0004-second" in box.run("task", "--task", task).stdout
    box.run("experiment", "wait")
    assert box.json("blend")["id"] == "0004-second"
    box.run("validate", "submissions/best.zip")
