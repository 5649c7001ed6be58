"""Opaque: what each user does next, where the labels are the future of a log that experiments read.

An item is a user in a week. A prediction is a dictionary of articles' scores.

Suits: recommend, purchase, transaction, session, click, customer, user, history, next, recall
"""

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC = "maximize", "recall@5"


def prepare(raw, out):
    log = pd.read_csv(raw / "log.csv")
    recent = log[log.week > log.week.max() - 5]
    train = recent.groupby(["user", "week"]).article.agg(list).reset_index(name="articles")
    test = pd.read_csv(raw / "sample_submission.csv")[["user"]].assign(week=log.week.max() + 1)
    # CV scores several weeks of a user together, so their rows need ids of their own.
    train["row"], test["row"] = train.user + " " + train.week.astype(str), test.user
    # Each fold gets the log up to its validation week.
    return Items(train, test, labels=["articles"], ids=["row"], time="week", shared={raw / "log.csv": "week"})


def blank(item):
    return {}


def perfect(item):
    return dict.fromkeys(item.articles, 1.0)


def render(items, predictions):
    best = [" ".join(sorted(scores, key=scores.get, reverse=True)[:5]) for scores in predictions]
    return pd.DataFrame({"user": items.row, "article": best})


def score(items, submission):
    given = submission.set_index("user").article.loc[items.row].str.split()
    pairs = zip(map(set, items.articles), given, strict=True)
    return np.mean([len(true.intersection(found[:5])) / min(len(true), 5) for true, found in pairs])
