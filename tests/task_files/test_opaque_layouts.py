"""Masks, spans and tags: each variant is recognised, scored as its overview says, and learnt by autopilot's moves."""

import re
from dataclasses import replace

import made_up_layouts as made_up
import made_up_shapes
import numpy as np
import pandas as pd
import pytest
from samples import understood, write
from toolkit_tasks import first_fold

from autokg.agents.autopilot import moves, refinements, source
from autokg.agents.autopilot.recipe import TaskProfile
from autokg.base.errors import UserError
from autokg.contest.inference import from_task_file
from autokg.toolkit.registry import having

DICE = "Submissions are evaluated on the mean Dice coefficient."
THRESHOLDS = "## Evaluation\nThe mean average precision at different intersection over union (IoU) thresholds."
F2_OF_OBJECTS = "This is evaluated on the F2 Score at different intersection over union (IoU) thresholds."
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def without_a_second_process(monkeypatch):
    """That `prepare` repeats itself is tried where these tests run the real command."""
    monkeypatch.setattr(from_task_file, "_repeat", lambda *_: None)


def played(move, data, folder, **options):
    """A move's score on the first fold, and its submission."""
    train, test, task, truth = first_fold(data, folder, **options)
    if move.has("boosted"):
        move = replace(move, arguments={"learning_rate": 0.3, "rounds": 15})
    module = {}
    exec(source.written(move, TaskProfile(data.competition)), module)
    values, numbers = data.form.check(module["fit_predict"](train, test, task), len(test)), data.numbers(test)
    held = len(truth)
    settings = data.items.code.settings
    scores = [data.items.score(numbers[:held], values[:held], knobs) for knobs in settings]
    return max(scores), data.items.render(numbers[held:], values[held:], settings[np.argmax(scores)])


def baseline(data):
    return moves.suited(TaskProfile(data.competition))[0]


def pixels_of(table):
    """Each row's key with each of its pixels."""
    cells = ((tuple(row[:-1]), np.array(row[-1].replace("-1", "").split(), int)) for row in table.values)
    return {
        (key, at) for key, runs in cells for start, size in runs.reshape(-1, 2) for at in range(start, start + size)
    }


@thorough(after=2)
@pytest.mark.parametrize(
    ("variant", "metric"),
    [
        ({"overview": THRESHOLDS, "images": "images/{name}.png"}, "precision_over_iou"),
        ({"overview": DICE + " Pixels go top to bottom, then left to right.", "order": "C"}, "dice"),
        ({"overview": DICE, "form": "suffix", "classes": ("big_one", "small"), "names": "a_{}.png",
          "images": "{side}/{name}", "shapes": ((16, 30), (32, 24))}, "dice"),
        ({"overview": "The metric is the mean IoU. Pixels are zero-indexed.", "form": "column", "first": 0,
          "classes": ("1", "2"), "skips_empty": True, "order": "C", "shapes": ((16, 30),)}, "iou"),
        ({"overview": F2_OF_OBJECTS, "form": "instances", "empty": "-1", "images": "{side}/{name}/images/{name}.png"},
         "f2_over_iou"),
        ({"overview": "The metric is the global Dice.", "files": "train/{name}_mask.png"}, "global_dice"),
        ({"overview": DICE + " Pixels are in row-major order.", "files": "train/masks/{name}.png",
          "order": "C", "form": "suffix", "classes": ("1", "2")}, "dice"),
        ({"overview": DICE, "shapes": ((200, 420),)}, "dice"),
        ({"overview": DICE + "\nPredicted masks must be scaled down from 48 x 64 to 24 x 32.",
          "shapes": ((48, 64),), "submitted": 2}, "dice"),
    ],
)  # fmt: skip
def test_masks_are_submitted_as_the_host_numbers_them(tmp_path, variant, metric):
    answers = made_up.masks(tmp_path / "download", **variant)
    data = understood(tmp_path / "download")
    competition = data.competition
    assert (competition.task_file.layout, competition.metric, competition.train_rows) == ("masks", metric, 60)
    cv, given = played(baseline(data), data, tmp_path)
    assert cv > 0.8 and list(given) == list(answers)
    wanted, found = pixels_of(answers), pixels_of(given)
    assert len(wanted & found) > 0.88 * len(wanted | found)
    assert given.Id.tolist() == answers.Id.tolist()
    assert (given.Pixels == variant.get("empty", "")).tolist() == (answers.Pixels == variant.get("empty", "")).tolist()
    assert max(np.prod(data.items.blank(data.numbers(data.test)[:1]).item().shape[-2:]), 192**2) < 1.02 * 192**2


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("dice", (0.8 + 0 + 1) / 3), ("iou", (2 / 3 + 0 + 1) / 3), ("global_dice", 32 / 45),
     ("precision_over_iou", (0.6 * 1 / 2 + 0 + 1) / 3), ("f2_over_iou", (0.6 * 5 / 9 + 0 + 1) / 3)],
)  # fmt: skip
def test_each_mask_metric_gives_what_its_definition_does(tmp_path, metric, expected):
    made_up.masks(tmp_path / "download", DICE, form="instances")
    data = understood(tmp_path / "download", metric=metric)
    items = pd.DataFrame({"id": list("abc"), "objects": [[["", "1 10 21 10"], ["", "50 4"]], [], []]})
    given = pd.DataFrame({"Id": list("abc"), "Pixels": ["3 8 21 8", "7 5", ""]})
    assert data.items.score_submission(items, given) == pytest.approx(expected) and not data.competition.warnings


def test_a_guessed_metric_is_called_one_and_relative_runs_are_refused(tmp_path):
    made_up.masks(folder := tmp_path / "download", "Entries are judged by the Hausdorff distance. Use RLE.")
    assert 'dice is a guess: none that is known fits "Entries are' in understood(folder).competition.warnings[0]
    train = pd.read_csv(folder / "train.csv")
    train.assign(Pixels=train.Pixels.str.replace(r" \d+ (\d+)$", r" 2 \1", regex=True)).to_csv(
        folder / "train.csv", index=False
    )
    with pytest.raises(UserError, match=r"run-length masks, but .*no rising starts"):
        understood(folder)


def test_masks_get_side_columns_and_groups_and_a_model_with_no_time_still_draws_them(tmp_path):
    made_up.masks(folder := tmp_path / "download", DICE, names="p{0:02d}", images="images/{name}.png")
    for path in (*folder.glob("images/*"), *folder.glob("*.csv")):
        if path.suffix == ".csv":
            path.write_text(re.sub(r"p(\d\d)", lambda name: f"g{int(name[1]) // 4}_{name[1]}", path.read_text()))
        else:
            path.rename(path.with_stem(f"g{int(path.stem[1:]) // 4}_{path.stem[1:]}"))
    names = [path.stem for path in folder.glob("images/*")]
    pd.DataFrame({"name": names, "depth": [int(name[-2:]) % 7 for name in names]}).to_csv(
        folder / "depths.csv", index=False
    )
    data = understood(folder)
    assert data.train.depth.tolist() == [number % 7 for number in range(60)]
    assert data.competition.validation.scheme == "grouped" and data.train.group.nunique() == 15
    assert played(baseline(data), data, tmp_path, seconds=0)[0] > 0.8


def test_images_with_a_box_each_are_no_masks(tmp_path):
    made_up.masks(folder := tmp_path / "download")
    train = pd.read_csv(folder / "train.csv")
    train.assign(Pixels=[f"1 2 {5 + n % 9} {5 + n // 9}" for n in range(60)]).to_csv(folder / "train.csv", index=False)
    with pytest.raises(UserError) as refusal:
        understood(folder)
    assert "masks" not in refusal.value.cause


@pytest.mark.parametrize(
    ("make", "options", "metric"),
    [
        (made_up.phrases, {"overview": "The metric is the word-level Jaccard score."}, "jaccard"),
        (made_up.questions, {"overview": "Answers are evaluated by token F1.", "unanswerable": 0.25}, "token_f1"),
        (made_up.questions, {"overview": "Submissions are scored by exact match."}, "exact_match"),
    ],
)
def test_spans_are_found_by_the_other_columns(tmp_path, make, options, metric):
    answers = make(tmp_path / "download", **options)
    data = understood(tmp_path / "download")
    assert (data.competition.task_file.layout, data.competition.metric) == ("spans", metric)
    assert "at" not in data.competition.columns
    for move in moves.suited(TaskProfile(data.competition))[:2]:
        cv, given = played(move, data, tmp_path / move.name)
        assert cv > 0.85 and list(given) == list(answers) and given.id.tolist() == answers.id.astype(str).tolist()
        assert (given.iloc[:, 1].values == answers.iloc[:, 1].values).mean() > 0.85


@thorough(after=2)
@pytest.mark.parametrize(
    ("variant", "kind", "metric"),
    [
        ({"overview": "Submissions are evaluated on the mean F2 score.", "inputs": "images"},
         "multilabel", "f2_samples"),
        ({"overview": "The metric is macro F1.", "inputs": "table", "spell": "|".join, "name": "a {} 'b'"},
         "multilabel", "f1_macro"),
        ({"overview": "The metric is the micro-averaged F1 score.", "count": 40, "rows": 600}, "opaque", "f1_micro"),
        ({"count": 40, "rows": 600, "inputs": "table", "spell": repr}, "opaque", "f1_samples"),
        ({"overview": "The metric is macro F1.", "inputs": "channels"}, "multilabel", "f1_macro"),
    ],
)  # fmt: skip
def test_tags_are_targets_where_they_are_few(tmp_path, variant, kind, metric):
    answers = made_up.tags(tmp_path / "download", **variant)
    data = understood(tmp_path / "download")
    competition = data.competition
    assert (competition.task_file.layout, competition.kind, competition.metric) == ("tags", kind, metric)
    assert any("is a guess" in line for line in competition.warnings) == ("overview" not in variant)
    cv, given = played(baseline(data), data, tmp_path)
    assert cv > 0.85 and given.id.tolist() == answers.id.tolist()
    assert (
        np.mean([sorted(one) == sorted(other) for one, other in zip(given.labels, answers.labels, strict=True)]) > 0.7
    )


@pytest.mark.parametrize(
    ("overview", "expected"),
    [("The metric is the mean F-score.", (0.4 + 1) / 2), ("The metric is F0.5.", (1.25 / 3.5 + 1) / 2),
     ("The metric is micro F1.", 4 / 7), ("The metric is the macro F1 score.", (1 + 0 + 0 + 2 / 3) / 4),
     ("The metric is MAP@2.", (0.5 / 2 + 1) / 2)],
)  # fmt: skip
def test_each_tag_metric_gives_what_its_definition_does(tmp_path, overview, expected):
    made_up.tags(tmp_path / "download", overview, count=35)
    items = pd.DataFrame({"id": ["a", "b"], "tags": [["t0", "t1"], ["t3"]]})
    given = pd.DataFrame({"id": ["a", "b"], "labels": ["t2 t0 t3", "t3"]})
    assert understood(tmp_path / "download").items.score_submission(items, given) == pytest.approx(expected)


@pytest.mark.parametrize("overview", ["", "The metric is macro F1.", "Entries are scored by accuracy."])
def test_classes_of_several_words_are_no_tags_and_no_spans(tmp_path, overview):
    names = np.resize(["very low", "low", "middling", "high", "very high"], 200)
    table = pd.DataFrame({"id": range(200), "said": [f"number {n} is {one} today" for n, one in enumerate(names)]})
    competition = understood(write(tmp_path / "download", table.assign(y=names), overview=overview)).competition
    assert competition.kind == "multiclass" and competition.task_file is None


@thorough
@pytest.mark.parametrize(
    "make", [made_up.masks, made_up.phrases, lambda folder: made_up.tags(folder, count=40, rows=600)]
)
def test_every_move_of_a_layout_and_a_trial_of_its_tuning_beats_the_blank_entry(tmp_path, make):
    make(tmp_path / "download")
    data = understood(tmp_path / "download")
    numbers = data.numbers(data.train)
    suited = [move for move in moves.suited(TaskProfile(data.competition)) if not move.parts & having("downloads")]
    for move in (*suited[1:], refinements.suggested(refinements.next_trial(suited[0], 1), [])):
        assert played(move, data, tmp_path / move.name)[0] > data.items.score(numbers, data.items.blank(numbers)) + 0.2


def test_autopilot_enters_a_layout_with_no_flags(box):
    answers = made_up.phrases(box.base / "download", "The metric is Jaccard.")
    box.run("init", "shape", "--data", box.base / "download", "--folds", 2)
    box.run("run", "--agent", "autopilot", "--max-rounds", 0, code=21)
    best = box.json("blend")
    assert box.json("experiment", "show", best["id"])["audit"] == "trusted"
    assert (pd.read_csv(box.workspace / "submissions/best.csv").part.values == answers.part.values).mean() > 0.85


@pytest.mark.parametrize("name", ["GENERATED_TEXT", pytest.param("TOUR", marks=thorough)])
def test_autopilot_says_once_what_it_cannot_do_and_keeps_the_entry(box, name):
    folder, task = getattr(made_up_shapes, name).files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task)
    before = box.json("blend")
    said = box.run("run", "--agent", "autopilot").stdout
    assert said.count("autokg experiment run FILE.py") == 1 and "Round 2" not in said
    assert box.json("blend") == before and not list((box.workspace / "models").glob("0*"))


def test_a_train_column_of_small_numbers_does_not_name_the_test_images(tmp_path):
    folder = tmp_path / "download"
    made_up.masks(folder, DICE, files="train/{name}_mask.png")
    for number in range(60, 80):
        (folder / f"test/p{number}.png").rename(folder / f"test/{number - 59}.png")
    pd.DataFrame({"Id": range(1, 21), "Pixels": "1 1"}).to_csv(folder / "sample_submission.csv", index=False)
    table = pd.DataFrame({"subject": np.arange(60) % 20 + 1, "pixels": "30 9"})
    table.to_csv(folder / "train_masks.csv", index=False)
    assert len(understood(folder).train) == 60


def test_tags_follow_the_target_that_is_given_and_doubt_a_weighted_f1(tmp_path):
    made_up.tags(folder := tmp_path / "download", "Scored by the weighted F1.")
    train = pd.read_csv(folder / "train.csv").rename(columns={"labels": "genres"})
    train.assign(keywords=train.genres[::-1].to_numpy()).to_csv(folder / "train.csv", index=False)
    found = understood(folder, targets=["genres"]).competition
    assert found.layout == "tags" and any("each row's F1" in one for one in found.warnings)
