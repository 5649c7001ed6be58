"""Exports of a task file's entry, at each level."""

import shutil
import tarfile

import made_up_shapes as shapes
import pandas as pd
import pytest
from made_up_shapes import run

from autokg.export import comparison


def start(box, shape, *flags):
    folder, task = shape.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task, *flags)
    return folder


@pytest.mark.thorough
def test_a_blend_of_masks_is_prepared_combined_and_rendered_for_other_items(box, alone, tmp_path):
    folder = start(box, shapes.MASKS, "--holdout")
    load = "masks = np.array([np.asarray(Image.open(task.path(name))) > 120 for name in test.image]) * 0.45\n"
    for side in (0, 1):
        run(box, "half", f"{load}masks[:, :, {side}::2] = 0\nreturn masks")
    exported = box.json("export", "--check")
    assert len(exported["members"]) == 2 and "pillow" in exported["needs"]
    assert (exported["check"]["reproduced"], exported["check"]["rows"]) == (True, 24)

    # The hidden test set is five of the train images under new names, inside a folder of its own.
    hidden = shutil.copytree(folder, tmp_path / "input" / "shape" / "files")
    wanted = pd.read_csv(hidden / "train.csv").head(5)
    for name in wanted.id:
        shutil.copyfile(hidden / f"images/{name}.png", hidden / f"images/new_{name}.png")
    wanted["id"] = "new_" + wanted.id
    wanted.assign(runs="1 1").to_csv(hidden / "sample_submission.csv", index=False)
    assert "note" not in alone(exported["code"])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "working/submission.csv"), wanted)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["EXTRA_COLUMNS", "SHARED_LOG", "IMAGE_LABELS"])
def test_forward_folds_cut_tables_and_label_files_are_exported(box, name):
    shape = getattr(shapes, name)
    start(box, shape, "--link", "--folds", 2)
    assert box.json("export", run(box, "honest", shape.experiment)["id"], "--check")["check"]["reproduced"]


@pytest.mark.thorough
def test_a_puzzles_export_runs_the_solvers_that_its_solution_started_from(box):
    start(box, shapes.TOUR)
    run(box, "turned", "return [task.best()[0][::-1]]")
    better = """
    cities, tour = task.table("cities"), task.best()[0]
    return [sorted(tour, key=lambda city: np.arctan2(cities.y[city], cities.x[city]))]
    """
    run(box, "sorted", better)
    exported = box.json("export", "--check")
    assert exported["members"] == ["0001-turned", "0002-sorted"] and exported["check"]["reproduced"]


@pytest.mark.thorough
def test_an_unscored_export_writes_the_archive_that_the_host_wants(box, alone, tmp_path):
    folder = start(box, shapes.GAME_AGENT)
    run(box, "middle", shapes.GAME_AGENT.experiment)
    exported = box.json("export", "--check")
    assert exported["check"]["reproduced"] and not exported["warnings"]
    (folder / "rules.json").write_text('{"columns": 11}')
    alone(exported["code"], folder)
    with tarfile.open(tmp_path / "working/submission.tar.gz") as archive:
        assert archive.extractfile("middle.txt").read() == b"5"


@pytest.mark.parametrize(
    ("given", "differing"),
    [("a.1,0.5000001 7\nb,1e-09", 0), ("a.1,0.51 7\nb,0.0", 1), ("a.2,0.5 7\nb,0.0", 1), ("a.1,0.5 8", 2)],
)
def test_only_the_last_digits_of_fractions_may_differ(tmp_path, given, differing):
    (tmp_path / "given").write_text(f"id,boxes\n{given}\n")
    (tmp_path / "scored").write_text("id,boxes\na.1,0.5 7\nb,0.0\n")
    assert comparison.compare(tmp_path / "given", tmp_path / "scored", "submission.csv", 1e-5)[:2] == (2, differing)
