"""Reshaped: the submission's id joins several columns, and the metric weights the rows.

Suits: forecast, weighted, weights, underscore, concatenating, store, sales, holiday, position
"""

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC = "minimize", "weighted_mae"


def prepare(raw, out):
    return Items(pd.read_csv(raw / "train.csv"), pd.read_csv(raw / "test.csv"), labels=["sales"], time="day")


def keys(items):
    return items.shop.astype(str) + "_" + items.day.astype(str)


def render(items, predictions):
    return pd.DataFrame({"Id": keys(items), "sales": predictions.sales})


def score(items, submission):
    errors = abs(submission.set_index("Id").sales.loc[keys(items)].to_numpy() - items.sales)
    return np.average(errors, weights=np.where(items.is_holiday, 5, 1))
