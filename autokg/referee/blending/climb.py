"""Hill climbing: each step mixes in whichever experiment lowers the smooth loss most, out of any number.

A step judges every candidate by the loss's gradient and curvature in its direction, which for all of them and for all
splits are two matrix products.
"""

import numpy as np
from numpy import ndarray

from autokg.referee.blending.blend import Blender, Reader

# Where all candidates' rows would come to more, the climb is on a sample of the rows.
_MOST_CELLS = 100_000_000
_MOST_CELLS_EACH = 300_000
_CELLS_AT_ONCE = 3_000_000
_MOST_STEPS = 20
# In rows' worth of loss. One more weight gains about half of this by chance.
_LEAST_GAIN = 2.0
# The curvature changes along the way, so these multiples of the step that it suggests are tried.
_STEP_FACTORS = (0.4, 1.0, 2.5)


def climb(blender: Blender, oof: Reader, candidates: list[list[str]], leaders: int) -> list[list[str]]:
    """What each of the blender's splits takes of its own candidates, starting from the first `leaders` of them."""
    names = list(dict.fromkeys(name for own in candidates for name in own))
    places = {name: place for place, name in enumerate(names)}
    rows = blender.sample(min(_MOST_CELLS // len(names), _MOST_CELLS_EACH))
    pool = _Candidates(blender, oof, names, rows)
    climbers = [
        _Climber(pool, split[rows], [places[name] for name in own], leaders)
        for split, own in zip(blender.splits, candidates, strict=True)
    ]
    going = climbers
    for _ in range(_MOST_STEPS):
        if going:
            derivatives = pool.derivatives(going)
            going = [climber for climber, ahead in zip(going, derivatives, strict=True) if climber.step(*ahead)]
    return [[names[place] for place in dict.fromkeys(climber.taken)] for climber in climbers]


class _Candidates:
    """Every candidate as its distance from the first, at a scale that single precision can square and sum."""

    def __init__(self, blender: Blender, oof: Reader, names: list[str], rows: ndarray) -> None:
        self._loss = blender.loss.on(rows)
        self._origin = blender.loss.reduce(oof(names[0]), rows)
        self._unit = float(np.sqrt(np.mean(self._loss.residuals(self._origin) ** 2))) or 1.0
        self.places = np.empty((len(names), self._origin.size), "float32")
        for place, name in zip(self.places, names, strict=True):
            place[:] = ((blender.loss.reduce(oof(name), rows) - self._origin) / self._unit).clip(-1e6, 1e6).ravel()

    def loss(self, place: ndarray, seen: ndarray) -> float:
        return float(self._loss.with_grad(self._mixed(place))[0].sum(axis=(0, 2)) @ seen)

    def derivatives(self, climbers: list["_Climber"]) -> list[tuple[ndarray, ndarray]]:
        """For each climber, its loss's first and second derivatives towards each candidate, relative to that loss."""
        here = np.array([climber.place for climber in climbers], "float32")
        grads, curvatures = np.empty_like(here), np.empty_like(here)
        for grad, curvature, climber in zip(grads, curvatures, climbers, strict=True):
            mixed, share = self._mixed(climber.place), climber.seen[:, None] / max(climber.loss, 1e-300)
            grad[:] = (self._loss.with_grad(mixed)[1] * share * self._unit).ravel()
            curvature[:] = (self._loss.curvature(mixed) * share * self._unit**2).ravel()
        towards, across = np.split(np.vstack([grads, curvatures * here]) @ self.places.T, 2)
        at_once = _CELLS_AT_ONCE // here.shape[1] + 1
        chunks = (self.places[first : first + at_once] for first in range(0, len(self.places), at_once))
        squares = np.hstack([curvatures @ np.square(chunk).T for chunk in chunks])
        grad_to = towards - (grads * here).sum(axis=1, keepdims=True)
        curvature_to = squares - 2 * across + (curvatures * here**2).sum(axis=1, keepdims=True)
        return list(zip(grad_to.astype(float), curvature_to.astype(float), strict=True))

    def _mixed(self, place: ndarray) -> ndarray:
        return self._origin + self._unit * place.reshape(self._origin.shape)


class _Climber:
    """A blend that sees only some of the rows."""

    def __init__(self, pool: _Candidates, seen: ndarray, candidates: list[int], leaders: int) -> None:
        self._pool = pool
        self._candidates = np.array(candidates)
        self.seen = seen.astype(float)
        self.taken: list[int] = []
        starts = [pool.places[candidates[:count]].mean(axis=0, dtype=float) for count in (1, leaders // 4, leaders)]
        self.loss, self.place = self._lowest(starts)

    def step(self, grads: ndarray, curvatures: ndarray) -> bool:
        """False once no candidate gains more than chance would."""
        grads, curvatures = grads[self._candidates], np.maximum(curvatures[self._candidates], 1e-12)
        shares = (-grads / curvatures).clip(0, 1)
        best = int(np.nan_to_num(shares * (grads + shares * curvatures / 2)).argmin())
        direction = self._pool.places[self._candidates[best]] - self.place
        loss, place = self._lowest([self.place + min(1, shares[best] * factor) * direction for factor in _STEP_FACTORS])
        if not (self.loss - loss) * self.seen.sum() > _LEAST_GAIN * abs(self.loss):
            return False
        self.loss, self.place = loss, place
        self.taken.append(int(self._candidates[best]))
        return True

    def _lowest(self, places: list[ndarray]) -> tuple[float, ndarray]:
        return min(((self._pool.loss(place, self.seen), place) for place in places), key=lambda tried: tried[0])
