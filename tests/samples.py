"""Small made-up competitions."""

import numpy as np
import pandas as pd

from autokg.contest.competition import Overrides
from autokg.contest.reading import archives
from autokg.contest.understanding import understand


def people(rows=400, seed=0):
    """Inputs, and a `score` that they explain well."""
    random = np.random.RandomState(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "height": random.normal(size=rows).round(3),
            "weight": random.normal(size=rows).round(3),
            "town": random.choice(["Ayr", "Bern", "Cádiz"], rows),
        }
    )
    score = 2 * table.height - table.weight + (table.town == "Bern") + 0.3 * random.normal(size=rows)
    return table, score.round(3)


def labelled(kind="binary", rows=400):
    table, score = people(rows)
    targets = {
        "binary": {"y": (score > 0).astype(int)},
        "multiclass": {"y": pd.cut(score, [-99, -1, 1.5, 99], labels=["low", "mid", "top"]).astype(str)},
        "ordinal": {"y": (score / 1.5).round().clip(-2, 2).astype(int) + 5},
        "regression": {"y": np.exp(score / 4).round(4)},
        "two_values": {"y": np.exp(score / 4).round(4), "z": np.exp(table.weight / 3).round(4)},
        "multilabel": {"y": (score > 0).astype(int), "z": (table.weight > 0.5).astype(int)},
    }[kind]
    return table.assign(**targets), list(targets)


def write(folder, table=None, targets=("y",), overview="", sample=True, held_out=None):
    """Lay a labelled table out as a download, with answers.csv beside the folder. Returns the folder."""
    table = labelled()[0] if table is None else table
    targets, identity = list(targets), table.columns[0]
    held_out = np.arange(len(table)) % 4 == 3 if held_out is None else np.asarray(held_out)
    folder.mkdir(parents=True, exist_ok=True)
    table[~held_out].to_csv(folder / "train.csv", index=False)
    table[held_out].drop(columns=targets).to_csv(folder / "test.csv", index=False)
    answers = table.loc[held_out, [identity, *targets]]
    usage = np.where(np.arange(len(answers)) % 2, "Public", "Private")
    answers.assign(Usage=usage).to_csv(folder.parent / "answers.csv", index=False)
    if sample is True:
        sample = {name: table[name].iloc[0] for name in targets}
    if sample:
        answers[[identity]].assign(**sample).to_csv(folder / "sample_submission.csv", index=False)
    if overview:
        (folder / "overview.md").write_text(f"## Evaluation\n\nSubmissions are evaluated on {overview}.\n")
    return folder


def edit(path, change):
    change(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)


def understood(source, **told):
    """The Dataset that init would make of a download."""
    raw = source.parent / f"raw-{len(list(source.parent.iterdir()))}" / "data" / "raw"
    archives.gather(source, raw)
    text = "".join(path.read_text() for path in raw.rglob("overview.md"))
    return understand("sample", raw, text, Overrides(**told))


def init(box, *flags, kind="binary", overview="AUC", rows=400):
    table, targets = labelled(kind, rows)
    return box.run("init", "sample", "--data", write(box.base / "dätä dir", table, targets, overview), *flags)
