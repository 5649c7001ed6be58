"""Greedy ensemble selection for opaque predictions, which have no smooth loss to fit weights to."""

import time
from collections import Counter

import numpy as np
from numpy import ndarray

from autokg.experiments.record import Score, Summary
from autokg.referee.blending.blend import Reader, Weights
from autokg.referee.item_scorer import ItemScorer

_LEADERS, _NEWEST, _STEPS = 4, 2, 4
# After this, no further blend is tried.
_SECONDS = 30


def blend(scorer: ItemScorer, oof: Reader, rows: list[Summary]) -> tuple[Weights, ndarray, Score] | None:
    """The best blend found, with its out-of-fold predictions and their score. None where the leader alone is best.

    `rows` are ranked. Each step adds one more share of some experiment, which may be in the blend already.
    """
    newest = sorted(rows, key=lambda row: row.number)[-_NEWEST:]
    names = list(dict.fromkeys(row.id for row in (*rows[:_LEADERS], *newest)))
    if len(names) < 2:
        return None

    def mixed(shares: Counter[str]) -> ndarray:
        return scorer.form.average([*map(oof, shares)], [share / shares.total() for share in shares.values()])

    ends, knobs = time.monotonic() + _SECONDS, scorer.rule(oof(names[0])).knobs
    tried, scores = [Counter(names[:1])], [scorer.block_scores(oof(names[0]), knobs)]
    current = tried[0]
    for _ in range(_STEPS):
        first = len(tried)
        for name in names:
            shares = current + Counter([name])
            if len(shares) > 1 and shares not in tried and (len(tried) == 1 or time.monotonic() < ends):
                tried.append(shares)
                scores.append(scorer.block_scores(mixed(shares), knobs))
        if len(tried) == first:
            break
        # The step is taken even where it loses, since a vote needs a third member before it can change anything.
        current = tried[first + scorer.best_of(np.array(scores[first:]))]
    best = tried[scorer.best_of(np.array(scores))]
    if len(best) == 1:
        return None
    predictions = mixed(best)
    # The other settings of the knobs are rivals too, so that the choice of one is paid for as an experiment's is.
    rivals = np.vstack([scorer.by_setting(predictions), scores])
    score = scorer.of_choice(predictions, scorer.rule(predictions).knobs, rivals)
    return {name: share / best.total() for name, share in best.items()}, predictions, score
