"""Puzzle: assign each group to a slot, within the slots' capacities, at the least cost. An item is a group.

Suits: optimiz, optimis, constraint, penalty, cost, schedul, assign, feasible, shortest, puzzle, packing, moves
"""

import numpy as np
import pandas as pd

from autokg.items import Items

DIRECTION, METRIC = "minimize", "cost"
SLOTS, FEWEST, MOST = 10, 20, 40


def prepare(raw, out):
    # The sample's solution is feasible, and so can be the blank one.
    start = pd.read_csv(raw / "sample_submission.csv").rename(columns={"slot": "start"})
    return Items(test=pd.read_csv(raw / "groups.csv").merge(start))


def blank(item):
    return item.start


def render(items, predictions):
    return pd.DataFrame({"group_id": items.group_id, "slot": predictions})


def score(items, submission):
    slots = submission.set_index("group_id").slot.loc[items.group_id].to_numpy()
    if not np.isin(slots, range(SLOTS)).all():
        raise ValueError(f"a slot is no whole number from 0 to {SLOTS - 1}")
    loads = np.bincount(slots, items.people, SLOTS)
    if loads.min() < FEWEST or loads.max() > MOST:
        raise ValueError(f"slots hold {loads.min():g} to {loads.max():g} people, and must hold {FEWEST} to {MOST}")
    prices = np.select([slots == items.choice_0, slots == items.choice_1], [0, 10], 50)
    return (prices * items.people).sum() + (np.diff(loads) ** 2).sum()
