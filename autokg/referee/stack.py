"""Fits a stack: a linear model over the members' log-odds or values, with a bias for each class or target.

Unlike a blend it can be surer than any of its members, and can correct a bias that they share.
"""

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest import mixing
from autokg.referee.blend import Blender
from autokg.referee.scorer import Scorer

_MOST_MEMBERS = 14
_FEWEST_ROWS = 1000
_MOST_CELLS = 30_000_000
_LEAST_SLOPE = 0.01
# Pulls it towards the blend, and matters less the more rows there are.
_SHRINKAGE = 3.0


def fit(
    scorer: Scorer, blender: Blender, members: dict[str, ndarray], shares: dict[str, float], blended: ndarray
) -> tuple[Json, ndarray] | None:
    """An entry's `weights` and `stack`, and out-of-fold predictions from fits that never saw their own rows.

    `shares` and `blended` are the blend's. There is no stack where it has no chance against that.
    """
    competition = scorer.competition
    most = min(_MOST_MEMBERS, _MOST_CELLS // blended.size)
    # The blender judges ordered classes by their expected number, which log-odds do not keep. And the bias of a few
    # past periods says little about the next.
    if len(scorer.truth) < _FEWEST_ROWS or competition.metric == "qwk" or scorer.folds.forward or most < 2:
        return None
    from scipy.optimize import minimize

    names = sorted(members, key=lambda name: -shares.get(name, 0))[:most]
    scores = np.stack([mixing.to_scores(competition, members[name]) for name in names], axis=-1)
    # On one scale and about 0, slopes and biases are equally easy to find.
    centres = scores.mean(axis=(0, 1))
    scores -= centres
    spread = scores.std(axis=(0, 1, 3)) + 1e-12
    blend = np.array([shares.get(name, 0) for name in names])
    blend /= blend.sum()
    level, count = centres @ blend, len(names)

    def solve(rows: ndarray | slice, start: ndarray) -> ndarray:
        cells = scores[:, rows]
        matrix, pull = cells.reshape(-1, count), _SHRINKAGE / cells.shape[1]

        def loss(found: ndarray) -> tuple[float, ndarray]:
            mixed = (matrix @ found[:count]).reshape(cells.shape[:-1]) + level + spread * found[count:]
            value, slopes = blender.slopes(mixed, rows)
            return value, np.append(slopes.ravel() @ matrix, spread * slopes.sum(axis=(0, 1)))

        scale = max(loss(start)[0], 1e-12)

        def objective(found: ndarray) -> tuple[float, ndarray]:
            (value, slopes), away = loss(found), found - origin
            return 100 * (value / scale + pull * away @ away), 100 * (slopes / scale + 2 * pull * away)

        bounds = [(0, None)] * count + [(None, None)] * len(level)
        found = minimize(objective, start, jac=True, method="SLSQP", bounds=bounds, options={"ftol": 1e-3}).x
        found[:count] *= found[:count] >= _LEAST_SLOPE
        return found

    def predicted(found: ndarray, rows: ndarray | slice) -> ndarray:
        return mixing.from_scores(competition, scores[:, rows] @ found[:count] + level + spread * found[count:])

    origin = np.append(blend, np.zeros(len(level)))
    found = solve(slice(None), origin)
    slopes = found[:count]
    if (
        not slopes.any()
        or blender.row_losses(predicted(found, slice(None))).mean() >= blender.row_losses(blended).mean()
    ):
        return None
    held_out = np.zeros(blended.shape)
    for part in scorer.parts():
        held_out[:, part] = predicted(solve(~part, found), part)
    used = {name: float(slope) for name, slope in zip(names, slopes, strict=True) if slope}
    stack = {"slopes": used, "bias": (level + spread * found[count:] - centres @ slopes).tolist()}
    return {"weights": {name: slope / sum(used.values()) for name, slope in used.items()}, "stack": stack}, held_out
