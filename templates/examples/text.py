"""Opaque: generated text, scored by its distance from a reference. Folds and blends vote on it.

Suits: translat, summar, generat, transcri, caption, normaliz, levenshtein, edit distance, bleu, rouge, error rate
"""

from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC = "minimize", "text_distance"


def prepare(raw, out):
    train, test = (pd.read_json(raw / f"{side}.jsonl", lines=True) for side in ("train", "test"))
    return Items(train, test, labels=["reply"], ids=["id"])


def blank(item):
    return item.source


def perfect(item):
    return item.reply


def render(items, predictions):
    return pd.DataFrame({"id": items["id"], "reply": predictions})


def score(items, submission):
    given = submission.set_index("id").reply.loc[items["id"]]
    return np.mean([1 - SequenceMatcher(None, a, b).ratio() for a, b in zip(items.reply, given, strict=True)])
