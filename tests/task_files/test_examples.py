"""The worked examples, each on a made-up download. `made_up_shapes` runs the others."""

import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

from autokg.contest.forms import storage
from autokg.views import examples


def ranking(folder, rng):
    pd.DataFrame({"entry_id": range(40), "name": [f"fault{n} kind" for n in range(40)]}).to_csv(
        folder / "catalogue.csv", index=False
    )
    table = pd.DataFrame({"question_id": range(40), "question": [f"what is topic{n % 7}" for n in range(40)]})
    for option in "ABC":
        entries = rng.randint(40, size=40)
        table[f"option_{option}"] = [f"an answer with fault{n}" for n in entries]
        table[f"entry_{option}"] = np.where(rng.rand(40) < 0.2, np.nan, entries)
    table[:30].to_csv(folder / "train.csv", index=False)
    table[30:].filter(regex="question|option").to_csv(folder / "test.csv", index=False)
    ids = [f"{number}_{option}" for number in range(30, 40) for option in "AC"]
    pd.DataFrame({"id": ids, "entries": "1 2 3"}).to_csv(folder / "sample_submission.csv", index=False)


def pairs(folder, rng):
    seeds = {season: rng.permutation(8) + 1 for season in range(2010, 2019)}
    games = [(season, a, b) for season in seeds for a in range(8) for b in range(a + 1, 8)]
    played = [(s, *((a, b) if seeds[s][a] + rng.normal() < seeds[s][b] else (b, a))) for s, a, b in games if s < 2018]
    pd.DataFrame(played, columns=["season", "winner", "loser"]).to_csv(folder / "games.csv", index=False)
    rows = [(season, team, seed) for season in seeds for team, seed in enumerate(seeds[season])]
    pd.DataFrame(rows, columns=["season", "team", "seed"]).to_csv(folder / "seeds.csv", index=False)
    ids = [f"{season}_{a}_{b}" for season, a, b in games if season == 2018]
    pd.DataFrame({"ID": ids, "Pred": 0.5}).to_csv(folder / "sample_submission.csv", index=False)


def puzzle(folder, rng):
    """Everyone can have their first choice, at no cost."""
    first = np.arange(100) // 10
    groups = pd.DataFrame({"group_id": range(100), "people": 3, "choice_0": first, "choice_1": (first + 1) % 10})
    groups.to_csv(folder / "groups.csv", index=False)
    groups[["group_id"]].assign(slot=np.arange(100) % 10).to_csv(folder / "sample_submission.csv", index=False)


def boxes(folder, rng):
    for number in range(30):
        (side := folder / ("train" if number < 24 else "test")).mkdir(exist_ok=True)
        Image.new("L", (8, 8), number).save(side / f"i{number}.png")
    rows = [(f"i{number}", 20 * at + number, 5 * number, 10, 4) for number in range(24) for at in range(number % 3)]
    pd.DataFrame(rows, columns=["image_id", "x", "y", "width", "height"]).to_csv(folder / "boxes.csv", index=False)
    sample = pd.DataFrame({"image_id": [f"i{number}" for number in range(24, 30)], "PredictionString": "1 0 0 1 1"})
    sample.to_csv(folder / "sample_submission.csv", index=False)


def log(folder, rng):
    rows = [(f"u{user}", week, f"a{rng.randint(30)}") for user in range(12) for week in range(9) for _ in range(2)]
    pd.DataFrame(rows, columns=["user", "week", "article"]).to_csv(folder / "log.csv", index=False)
    sample = pd.DataFrame({"user": [f"u{user}" for user in range(12)], "article": "a1"})
    sample.to_csv(folder / "sample_submission.csv", index=False)


def download(base, write):
    (folder := base / "download").mkdir()
    write(folder, np.random.RandomState(0))
    return folder


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    ("write", "is_good"),
    [
        (ranking, lambda cv: cv > 0.9),
        (pairs, lambda cv: cv < 0.12),
        pytest.param(puzzle, lambda cv: cv == 0, marks=pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")),
    ],
)
def test_an_example_and_its_experiment_work_as_they_are_printed(box, write, is_good):
    name = write.__name__
    box.allow("cc", "as", "ld")
    task = box.base / "task.py"
    task.write_text(box.run("task", "--example", name).stdout)
    box.run("init", name, "--data", download(box.base, write), "--task", task, "--folds", 2)
    assert box.run("task", "--source").stdout == task.read_text()
    result = box.json("experiment", "run", box.write("src/example.py", examples.source(f"{name}_experiment")))
    assert is_good(result["cv"])
    if write is pairs:
        # The toolkit reads a cut table, and no fold sees the games of its own season.
        source = "from autokg import toolkit as tk\ndef fit_predict(train, test, task):\n"
        source += "    made = tk.Aggregates(task, 'games', on={'first': 'winner'}).fit_transform(test)\n"
        source += "    assert made.shape[1] > test.shape[1] and task.table('games').season.max() < test.season.min()\n"
        box.run("experiment", "run", box.write("src/joined.py", source + "    return [0.5] * len(test)\n"))


def test_the_boxes_example_merges_boxes_and_matches_each_once(tmp_path):
    data = samples.understood(download(tmp_path, boxes), task_source=examples.source("boxes"))
    first, second = (storage.cells([found]) for found in ([[0.8, 1, 5, 10, 4]], [[0.4, 2, 5, 10, 4], [1, 50, 0, 1, 1]]))
    merged = data.form.average([first, second], [0.5, 0.5])
    assert np.allclose(merged[0, 0], [[0.5, 50, 0, 1, 1], [0.6, 1, 5, 10, 4]])
    item = np.flatnonzero([path.stem == "i1" for path in data.items.train.image])
    twice = storage.cells([first[0, 0] * 2])
    assert [data.items.score(item, one) for one in (first, merged, twice)] == pytest.approx([1, 2 / 3, 2 / 3])


def test_a_table_of_the_past_is_cut_even_where_the_task_file_forgets_to(tmp_path):
    source = examples.source("log").replace('"log.csv": "week"', '"log.csv": None')
    competition = samples.understood(download(tmp_path, log), task_source=source).competition
    assert [(cut.name, cut.by) for cut in competition.task_file.cut] == [("log.csv", "time")]
    assert "perfect predictions score 1.00000, blank ones 0.00000" in competition.evidence["checks"]


@pytest.mark.parametrize(
    ("overview", "name"),
    [
        ("Outline each cell. Masks are run-length encoded, and scored by Dice.", "masks"),
        ("Detect each fish, and give its bounding box with a confidence.", "boxes"),
        ("Translate each sentence. The metric is BLEU.", "text"),
        ("Find the shortest route that meets every constraint.", "puzzle"),
        ("Your agent plays episodes against an opponent.", "archive"),
        ("", "compound"),
    ],
)
def test_the_nearest_example_goes_by_the_overviews_words(overview, name):
    assert examples.nearest(overview) == name
