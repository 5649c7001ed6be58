"""Opaque: any number of boxes in each image. A prediction is a list of [confidence, x, y, width, height].

Suits: bounding, box, detect, confidence, predictionstring, intersection over union, iou, xmin, locat
"""

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC = "maximize", "box_f1"
KNOBS = {"least": [0.2, 0.4, 0.6]}


def prepare(raw, out):
    rows = pd.read_csv(raw / "boxes.csv").groupby("image_id")[["x", "y", "width", "height"]]
    boxes = {name: group.to_numpy(float).tolist() for name, group in rows}
    # From the folders, since an image without a box has no row in the table.
    train, test = (pd.DataFrame({"image": sorted(raw.glob(f"{side}/*.png"))}) for side in ("train", "test"))
    train["boxes"] = [boxes.get(path.stem, []) for path in train.image]
    return Items(train, test, labels=["boxes"])


def blank(item):
    return []


def perfect(item):
    return [[1.0, *box] for box in item.boxes]


def iou(a, b):
    width, height = (max(0, min(a[at] + a[at + 2], b[at] + b[at + 2]) - max(a[at], b[at])) for at in (0, 1))
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height or 1)


def combine(predictions, weights):
    """Non-maximum suppression, in which a box gains the confidence of those that it suppresses."""
    pooled = [[weight * box[0], *box[1:]] for boxes, weight in zip(predictions, weights, strict=True) for box in boxes]
    kept = []
    for box in sorted(pooled, reverse=True):
        if same := next((other for other in kept if iou(box[1:], other[1:]) > 0.5), None):
            same[0] += box[0]
        else:
            kept.append(box)
    return kept


def render(items, predictions, least):
    cells = [" ".join(f"{value:g}" for box in boxes if box[0] >= least for value in box) for boxes in predictions]
    return pd.DataFrame({"image_id": [path.stem for path in items.image], "PredictionString": cells})


def score(items, submission):
    """F1 over all the items' boxes, at an IoU of 0.5. The most confident boxes are matched first."""
    given, hits, total = submission.set_index("image_id").PredictionString, 0, 0
    for path, true in zip(items.image, items.boxes, strict=True):
        found, left = np.array(given[path.stem].split(), float).reshape(-1, 5).tolist(), list(true)
        total += len(found) + len(true)
        for _, *box in sorted(found, reverse=True):
            overlaps = [iou(box, other) for other in left]
            if max(overlaps, default=0) >= 0.5:
                hits += 1
                del left[np.argmax(overlaps)]
    return 2 * hits / total if total else 1.0
