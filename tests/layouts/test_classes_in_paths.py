"""Files whose paths hold their classes, and the task file that init leaves for them."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from reshaped_downloads import entry, media, recordings, save
from samples import understood
from toolkit_tasks import first_fold

from autokg import toolkit as tk

NAMES = ["cat", "dog", "sea lion"]


def pictures(tmp_path, path, sample=None, overview="", classes=NAMES, **tables):
    """Each picture's brightness is its class's place. Test pictures are numbered."""
    folder = tmp_path / "download"
    for number in range(48):
        place = number % len(classes)
        media(folder / path.format(name=classes[place], n=number, who=f"p{number // 6}x"), place)
    for number in range(24):
        media(folder / f"test/{number}.png", number % len(classes))
    if sample:
        tables["sample_submission"] = pd.DataFrame({"id": range(24), **sample})
    return save(folder, overview, **tables)


def places(data, rows):
    return [Image.open(data.files.folder / name).getpixel((0, 0)) // 25 for name in rows.iloc[:, 1]]


def assert_hidden(data, classes):
    label = data.competition.targets[0]
    assert data.train[label].tolist() == [classes[place] for place in places(data, data.train)]
    assert len(data.test.columns) == 2 and data.train.iloc[:, 1].str.fullmatch(r"inputs/\w{16}\.png").all()
    assert (data.train[label] != data.train[label].shift()).sum() > 10


@pytest.mark.parametrize(
    ("path", "group"),
    [
        ("train/{name}/{n}.png", None),
        ("train/{who}/{name}/{n}.png", "group"),
        pytest.param("photos/{name}/images/{who}_{n}.png", "group", marks=pytest.mark.thorough),
        pytest.param("train/{name}_{n}.png", None, marks=pytest.mark.thorough),
    ],
)
def test_classes_are_read_and_hidden(tmp_path, path, group):
    data = understood(pictures(tmp_path, path, {"animal": "dog"}))
    assert_hidden(data, NAMES)
    assert data.competition.validation.column == group
    assert entry(data, np.eye(3)[places(data, data.test)]).animal.tolist() == NAMES * 8


def test_a_column_for_each_class_and_groups_from_a_table(tmp_path):
    listed = pd.DataFrame({"subject": [f"p{n // 6}" for n in range(48)], "img": [f"{n}a.png" for n in range(48)]})
    sample = dict.fromkeys(["p_sea lion", "p_cat", "p_dog"], 0.3)
    data = understood(pictures(tmp_path, "train/{name}/{n}a.png", sample, drivers=listed))
    assert (data.competition.metric, data.train["group"].nunique()) == ("log_loss", 8)
    chances = [[float(name == NAMES[n % 3]) for name in data.competition.classes] for n in range(24)]
    assert entry(data, chances).iloc[:, 1:].astype(float).idxmax(axis=1).tolist() == [f"p_{one}" for one in NAMES] * 8


@pytest.mark.parametrize(
    ("path", "classes", "answer", "overview", "labels"),
    [
        ("train/{name}.{n}.png", ["cat", "dog"], 0, "Accuracy (1 = cat, 0 = dog).", [1, 0]),
        pytest.param("train/t{n}_{name}.png", ["0", "1"], 0.5, "", [0, 1], marks=pytest.mark.thorough),
        ("train/{name}/{n}.png", ["go", "no", "bed", "owl"], "go", "Say go, no, silence, or unknown.",
         ["go", "no", "unknown", "unknown"]),
    ],
)  # fmt: skip
def test_classes_are_named_as_the_overview_says(tmp_path, path, classes, answer, overview, labels):
    assert_hidden(understood(pictures(tmp_path, path, {"label": answer}, overview, classes)), labels)


def test_a_sample_that_names_classes_otherwise_is_said_and_none_is_needed(tmp_path):
    data = understood(pictures(tmp_path / "numbers", "train/{name}/{n}.png", {"label": 0}))
    assert "none of the classes" in data.competition.warnings[0]
    data = understood(pictures(tmp_path / "none", "train/{name}/{n}.png"))
    assert set(entry(data, np.eye(3)[places(data, data.test)]).file) == {f"{n}.png" for n in range(24)}


def test_a_table_of_files_loses_paths_that_hold_the_label_and_keeps_others(tmp_path):
    train = pd.DataFrame({"id": [f"{n}a" for n in range(48)], "animal": NAMES * 16})
    data = understood(pictures(tmp_path / "sorted", "train/{name}/{n}a.png", {"animal": "dog"}, train=train))
    assert_hidden(data, NAMES)
    assert entry(data, np.eye(3)[places(data, data.test)]).animal.tolist() == NAMES * 8
    folder = pictures(tmp_path / "mixed", "train/{who}/{n}a.png", {"animal": "dog"}, train=train)
    assert understood(folder).competition.task_file is None


@pytest.mark.parametrize("gap", ["/", "\\"])
def test_paths_may_begin_with_a_dot_and_have_backslashes(tmp_path, gap):
    named = [f"./train/{NAMES[n % 3]}/{n}a.png".replace("/", gap) for n in range(48)]
    train = pd.DataFrame({"id": named, "animal": NAMES * 16})
    sample = {"id": [f"./test/{n}.png".replace("/", gap) for n in range(24)], "animal": "dog"}
    assert_hidden(data := understood(pictures(tmp_path, "train/{name}/{n}a.png", sample, train=train)), NAMES)
    assert entry(data, np.eye(3)[places(data, data.test)]).to_dict("list") == sample | {"animal": NAMES * 8}


@pytest.mark.parametrize(
    "suffix", [".flac", ".npz", *(pytest.param(one, marks=pytest.mark.thorough) for one in (".mp3", ".npy"))]
)
def test_audio_and_arrays_are_described_even_with_a_damaged_file(tmp_path, suffix):
    folder = recordings(tmp_path / "download", suffix)
    (folder / f"test/clip0{suffix}").write_text("damaged")
    data = understood(folder)
    assert data.competition.media == {"clip": "array" if "np" in suffix else "audio"}
    train, test, task, _ = first_fold(data, tmp_path)
    chances = tk.fit_and_predict(tk.Forest(task, trees=20), train, test, task)
    assert (chances[task.real_test].argmax(axis=1) == np.arange(24) % 3)[1:].all()


def test_the_working_copy_follows_the_flags_until_it_is_edited(box):
    mine = box.write("task.py", "# mine\n")
    printed = box.run("init", "words", "--data", recordings(box.base / "download")).stdout
    assert "autokg task --task task_generated.py" in printed and mine.read_text() == "# mine\n"
    copy = box.workspace / "task_generated.py"
    copy.write_text(copy.read_text().replace(', group="group"', ""))
    found = box.json("task", "--metric", "f1_macro", "--folds", 3)
    assert (found["metric"], found["validation"]["column"], found["validation"]["folds"]) == ("f1_macro", "group", 3)
    assert box.json("task", "--task", copy)["validation"]["scheme"] == "stratified"
