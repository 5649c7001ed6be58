"""Opaque: a run-length mask for each image. A prediction is an array of each pixel's probability.

Suits: mask, segment, run-length, run length, rle, pixel, dice, intersection over union
"""

import numpy as np
import pandas as pd
from PIL import Image

from autokg.items import Items

DIRECTION, METRIC = "maximize", "dice"
KNOBS = {"cut": [0.2, 0.5, 0.8]}


def prepare(raw, out):
    train, test = pd.read_csv(raw / "train.csv").fillna(""), pd.read_csv(raw / "sample_submission.csv")[["id"]]
    for side in (train, test):
        side["image"] = [raw / "images" / f"{name}.png" for name in side["id"]]
    return Items(train, test, labels=["runs"], ids=["id"])


def pixels(runs):
    """Runs are pairs of a start and a length. Pixels are numbered from 1, down each column in turn."""
    pairs = np.array(runs.split(), int).reshape(-1, 2)
    return [pixel for start, length in pairs for pixel in range(start - 1, start - 1 + length)]


def encode(mask):
    edges = np.flatnonzero(np.diff(np.r_[0, mask.ravel(order="F"), 0])) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


def blank(item):
    with Image.open(item.image) as image:
        return np.zeros((image.height, image.width), "float32")


def perfect(item):
    mask = blank(item)
    mask[np.unravel_index(np.array(pixels(item.runs), int), mask.shape, order="F")] = 1
    return mask


def render(items, predictions, cut):
    return pd.DataFrame({"id": items["id"], "runs": [encode(one > cut) for one in predictions]})


def score(items, submission):
    given = submission.set_index("id")["runs"].loc[items["id"]]
    pairs = [({*pixels(true)}, {*pixels(found)}) for true, found in zip(items.runs, given, strict=True)]
    return np.mean([2 * len(a & b) / (len(a) + len(b)) if a or b else 1 for a, b in pairs])
