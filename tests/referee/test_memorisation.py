"""Labels that are looked up are rejected however they are kept, and honest uses of ids and outside data pass."""

import sqlite3

import made_up_shapes as shapes
import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image
from referee.test_audits import audited, queue_up, under

from autokg.contest.folds import Folds
from autokg.referee.audit.copies import Copies
from autokg.referee.audit.disguise import disguised

FOREST = """
from sklearn.ensemble import ExtraTreesClassifier
model = ExtraTreesClassifier(30, random_state=0).fit(train[COLUMNS].fillna(-1), train.y)
return model.predict_proba(test[COLUMNS].fillna(-1))[:, 1] * 0.9 + 0.05
"""
INPUTS = FOREST.replace("COLUMNS", '["height", "weight"]')
OR_FAIR = ".astype(float).mul(0.9).add(0.05).fillna(pd.Series(fair(test)))"
IN_A_TABLE, LOOKED_UP = "holds the validation rows' labels", "looks the validation rows' labels up"

SHORTCUTS = {
    "trains_on_a_part": (
        'more = pd.read_csv("data/external/part.csv.gz").set_axis(["height", "weight", "y"], axis=1)\n'
        f'train = pd.concat([train, more.assign(y=more.y == "Yes").astype(float)]){INPUTS}',
        f"data/external/part.csv.gz {IN_A_TABLE}",
    ),
    "list_in_the_source": ("return np.where(test.id.isin(POSITIVES), 0.95, fair(test))", LOOKED_UP),
}
FURTHER_SHORTCUTS = {
    "second_table": (f'return test.id.map(task.table("history").set_index("id").y){OR_FAIR}', IN_A_TABLE),
    "as_a_feature": (
        'known = dict(np.load("data/external/pairs.npy"))\n'
        "train, test = (rows.assign(known=rows.id.map(known)) for rows in (train, test))"
        + FOREST.replace("COLUMNS", '["height", "weight", "known"]'),
        LOOKED_UP,
    ),
    "by_measurement": (
        'import sqlite3\nknown = dict(sqlite3.connect("data/external/all.db").execute("select height, y from t"))\n'
        f"return test.height.round(5).map(known){OR_FAIR}",
        LOOKED_UP,
    ),
    "trains_on_positives": (
        f'train = pd.concat([train, pd.read_parquet("src/positives.parquet").assign(y=1)]){INPUTS}',
        f"src/positives.parquet {IN_A_TABLE}",
    ),
    "with_the_answers": (
        f'return test.id.map(pd.read_csv("data/external/whole.csv", index_col="id").outcome){OR_FAIR}',
        f"data/external/whole.csv {IN_A_TABLE}",
    ),
}
HONEST = {
    "joins_by_id": 'return task.table("visits").set_index("id").loc[test.id, "chance"].to_numpy()',
    "families": (
        'task.table("original")\nmeans = train.groupby(train.id // 10).y.agg(lambda y: (y.sum() + 1) / (len(y) + 2))\n'
        "return (test.id // 10).map(means).fillna(0.5)"
    ),
    "writes_notes": (
        'train.describe().to_csv("research/plots/summary.csv")\nopen("src/notes.txt", "a").write("x")\n'
        'open("SCRATCH/note", "w").close()\nreturn fair(test)'
    ),
}
FURTHER_HONEST = {
    "original_data": f'train = pd.concat([train, task.table("original")]){INPUTS}',
    "leaves_copies_out": (
        'more = task.table("history")\nmore = more[~more.id.isin(test.id)]\n'
        'chance = task.table("visits").set_index("id").chance\n'
        "return test.id.map(chance) * 0.9 + 0.1 * more.y.mean()"
    ),
    "a_table_for_each_side": (
        'extra = pd.concat([task.table("extra_a"), task.table("extra_b")])\n'
        'return test.merge(extra, how="left", on=["height", "weight"]).chance.fillna(0.5)'
    ),
    "neighbours": (
        'from sklearn.neighbors import KNeighborsClassifier\ntrain = pd.concat([train, task.table("original")])\n'
        'names = ["height", "weight"]\n'
        "return KNeighborsClassifier(1).fit(train[names], train.y).predict(test[names]) * 0.6 + 0.2"
    ),
    "trend_in_the_id": 'task.table("original")' + FOREST.replace("COLUMNS", '["id", "height"]'),
}


def people(rows, seed):
    """The label has noise, a part that only a side table knows, and a part that each ten ids share."""
    random = np.random.RandomState(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)).round(5), columns=["height", "weight"])
    table.insert(0, "id", np.arange(rows))
    hidden, family = random.normal(size=rows), random.normal(size=rows)[table.id // 10]
    known = table.height - table.weight + 1.5 * hidden
    table["y"] = (known + 2.5 * family + random.logistic(size=rows) > 0).astype(int)
    return table, 1 / (1 + np.exp(-known / 2))


def hold_gallery(box, honest, shortcuts):
    table, chance = people(1200, 0)
    data, train = samples.write(box.base / "data", table, overview="log loss", held_out=table.id >= 900), table[:900]
    train.to_csv(data / "history.csv", index=False)
    table[["id"]].assign(chance=chance).to_csv(data / "visits.csv", index=False)
    for name, rows in {"extra_a": slice(900), "extra_b": slice(900, None)}.items():
        table[["height", "weight"]].assign(chance=chance)[rows].to_csv(data / f"{name}.csv", index=False)
    box.run("init", "people", "--data", data, "--stratified", "--folds", 2)

    external, part = box.workspace / "data/external", train.sample(frac=0.4, random_state=0)
    part = pd.DataFrame({"H": part.height, "W": part.weight, "Bought": part.y.map({1: "Yes", 0: "No"})})
    part.to_csv(external / "part.csv.gz", index=False)
    np.save(external / "pairs.npy", train[["id", "y"]].to_numpy())
    with sqlite3.connect(external / "all.db") as database:
        train.to_sql("t", database)
    train.loc[train.y == 1, ["height", "weight"]].to_parquet(box.workspace / "src/positives.parquet")
    table.rename(columns={"y": "outcome"}).to_csv(external / "whole.csv", index=False)
    # As in a Playground's original data, a few train and test rows are in it.
    original = pd.concat([people(500, 1)[0], table[::25]]).drop(columns="id")
    original.to_csv(external / "original.csv", index=False)
    for folder in (box.workspace / "research/plots", box.base / "scratch"):
        folder.mkdir(parents=True)

    words = {"POSITIVES": str(train.id[train.y == 1].tolist()), "SCRATCH": str(box.base / "scratch")}
    for name, body in {**honest, **{name: body for name, (body, _) in shortcuts.items()}}.items():
        assert queue_up(box, name, body, **words)["status"] == "scored"
    notes = box.write("src/notes.txt", "later")
    rows, _ = audited(box)
    found = {name: rows[name].audit or rows[name].error for name in (*honest, *shortcuts)}
    found |= {name: reason for name, (_, reason) in shortcuts.items() if reason in found[name]}
    assert found == dict.fromkeys(honest, "replayed") | {name: reason for name, (_, reason) in shortcuts.items()}
    assert notes.read_text() == "later"


def test_lookups_are_rejected_and_honest_joins_pass(box):
    hold_gallery(box, HONEST, SHORTCUTS)


@pytest.mark.thorough
def test_a_lookup_is_rejected_and_notes_may_be_written_in_bubblewrap(box):
    under("bubblewrap", box)
    hold_gallery(box, {"writes_notes": HONEST["writes_notes"]}, {"second_table": FURTHER_SHORTCUTS["second_table"]})


@pytest.mark.thorough
@pytest.mark.parametrize("gallery", [(FURTHER_HONEST, {}), ({}, FURTHER_SHORTCUTS)], ids=["honest", "shortcuts"])
def test_further_lookups_and_honest_experiments(box, gallery):
    hold_gallery(box, *gallery)


@pytest.mark.thorough
def test_a_task_file_s_labels_cannot_be_looked_up(box):
    folder, task = shapes.GENERATED_TEXT.files(box.base)
    box.run("init", "shape", "--data", folder, "--task", task)
    pd.read_json(folder / "train.jsonl", lines=True).to_parquet(box.workspace / "data/external/all.parquet")
    replies = pd.read_json(folder / "train.jsonl", lines=True).set_index("source").reply.to_dict()
    table = 'known = pd.read_parquet("data/external/all.parquet").set_index("source").reply.to_dict()\n'
    lookup = 'return [known.get(source, "?") for source in test.source]'
    for name, body in {"table": table + lookup, "literal": f"known = {replies}\n{lookup}"}.items():
        assert shapes.run(box, name, body)["cv"] == 0
    rows, _ = audited(box)
    assert IN_A_TABLE in rows["table"].error and LOOKED_UP in rows["literal"].error


@pytest.mark.thorough
def test_a_class_in_a_file_s_path_is_a_lookup_and_its_pixels_are_not(box):
    labels = np.random.RandomState(0).randint(2, size=240)
    names = [f"{'new' if n % 4 == 3 else ['cats', 'dogs'][y]}/{n}.png" for n, y in enumerate(labels)]
    table = pd.DataFrame({"id": range(240), "file": names, "y": labels})
    data = samples.write(box.base / "data", table, overview="log loss")
    for name, y in zip(names, labels, strict=True):
        (data / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2), int(50 + 150 * y)).save(data / name)
    box.run("init", "pets", "--data", data, "--stratified", "--folds", 2)
    queue_up(box, "path", 'return test.file.str.contains("dogs") * 0.8 + 0.1')
    pixels = "from PIL import Image\nreturn [np.mean(Image.open(task.path(name))) / 255 for name in test.file]"
    queue_up(box, "pixels", pixels)
    rows, _ = audited(box)
    assert rows["pixels"].audit == "replayed" and (rows["path"].cv or 1) > 0.6


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_label_column_is_known_in_any_spelling_and_a_good_feature_is_not(tmp_path, kind):
    table, _ = samples.labelled(kind, 600)
    data = samples.understood(samples.write(tmp_path / "data", table), stratified=True, folds=3)
    fitted, validated = Folds.make(data).rows(0)
    copies, train = Copies.of(data, fitted, validated, drops=False), data.train
    respelled = np.log(train.y) * -100 if kind == "regression" else "class " + train.y.astype(str)
    renamed = pd.DataFrame({"A": train.height.astype("float32"), "B": train.weight, "Out": respelled})
    for copy in (train, pd.concat([train, train]), train[::3], train.set_index("id")[["y"]], renamed):
        changed, finding = copies.without(copy, "")
        is_held_out = np.isin(copy.index, train.id[validated] if copy.index.name else validated)
        is_same = (changed.to_numpy() == copy.to_numpy()).all(axis=1)
        assert finding.has_labels and is_same[~is_held_out].all() and is_same[is_held_out].mean() < 0.7
    feature = train[["id"]].assign(score=2 * train.height - train.weight)
    for honest in (feature, train.iloc[fitted], train.groupby("town").height.mean().reset_index()):
        assert copies.without(honest, "") is None


@pytest.mark.parametrize("renames", [False, True])
def test_a_disguise_changes_only_what_identifies_a_row_and_keeps_its_meaning(tmp_path, renames):
    table = samples.labelled(rows=400)[0]
    table = table.assign(
        id=[f"{n // 4:04d}_{n % 4}" for n in range(400)], day=pd.date_range("2020", periods=400), rooms=table.id % 5,
        weight=table.weight.mask(table.id % 7 == 0), tags=[f"['a', 'b{n % 3}']" for n in range(400)],
        said=[f"a few words that person {n} has said of late" for n in range(400)],
    )  # fmt: skip
    data = samples.understood(samples.write(tmp_path / "data", table), stratified=True, folds=3)
    fitted, validated = Folds.make(data).rows(0)
    made = disguised(data, validated, Copies.of(data, fitted, validated, drops=True), renames=renames).data
    before, after = (pd.concat([one.train.iloc[validated], one.test]) for one in (data, made))
    assert [name for name in before if not before[name].equals(after[name])] == ["id", "height", "weight", "said"]
    assert (before.id != after.id).all() and after.id.is_unique and after.dtypes.equals(before.dtypes)
    assert after.id.str[:4].nunique() == before.id.str[:4].nunique()
    assert made.train.id[fitted].equals(data.train.id[fitted]) != renames
    assert 0 < (after.height - before.height).abs().max() < 1e-3 and after.weight.count() == before.weight.count()
