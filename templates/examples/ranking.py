"""Opaque: a ranked list of a catalogue's entries for each query. A prediction is a dictionary of entries' scores.

A row of the download holds a question with several options, and each option is an item.

Suits: map@, average precision, ranked, retriev, catalog, mapping, space-delimited, space delimited, ndcg, reciprocal
"""

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC, K = "maximize", "map@25", 25


def items_of(table):
    parts = [
        pd.DataFrame({
            "id": table.question_id.astype(str) + f"_{option}", "question_id": table.question_id,
            "question": table.question, "option": table[f"option_{option}"], "entry_id": table.get(f"entry_{option}"),
        })
        for option in "ABC"
    ]  # fmt: skip
    return pd.concat(parts, ignore_index=True)


def prepare(raw, out):
    train = items_of(pd.read_csv(raw / "train.csv")).dropna(subset="entry_id").astype({"entry_id": int})
    # The sample says which options are asked for, and in what order.
    asked = pd.read_csv(raw / "sample_submission.csv")[["id"]]
    test = asked.merge(items_of(pd.read_csv(raw / "test.csv")).drop(columns="entry_id"))
    return Items(train, test, labels=["entry_id"], ids=["id"], group="question_id", shared=[raw / "catalogue.csv"])


def blank(item):
    return dict.fromkeys(range(K), 0.0)


def perfect(item):
    return {item.entry_id: 1.0}


def render(items, predictions):
    lists = [sorted(scores, key=scores.get, reverse=True)[:K] for scores in predictions]
    return pd.DataFrame({"id": items["id"], "entries": [" ".join(map(str, one)) for one in lists]})


def score(items, submission):
    given = submission.set_index("id").entries.loc[items["id"]].str.split()
    pairs = zip(items.entry_id.astype(str), given, strict=True)
    return np.mean([1 / (found.index(true) + 1) if true in found[:K] else 0 for true, found in pairs])
