"""Hill climbing: each step mixes in whichever experiment lowers the smooth loss most, out of any number.

A step judges every candidate by the loss's slope and curvature in its direction, which for all of them and for all
views are two matrix products.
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
_STRIDES = (0.4, 1.0, 2.5)


def climb(blender: Blender, oof: Reader, candidates: list[list[str]], leaders: int) -> list[list[str]]:
    """What each of the blender's views takes of its own candidates, setting out from the first `leaders` of them."""
    names = list(dict.fromkeys(name for own in candidates for name in own))
    places = {name: place for place, name in enumerate(names)}
    rows = blender.sample(min(_MOST_CELLS // len(names), _MOST_CELLS_EACH))
    field = _Field(blender, oof, names, rows)
    climbers = [
        _Climber(field, view[rows], [places[name] for name in own], leaders)
        for view, own in zip(blender.views, candidates, strict=True)
    ]
    going = climbers
    for _ in range(_MOST_STEPS):
        if going:
            terrain = field.terrain(going)
            going = [climber for climber, ahead in zip(going, terrain, strict=True) if climber.step(*ahead)]
    return [[names[place] for place in dict.fromkeys(climber.taken)] for climber in climbers]


class _Field:
    """Every candidate as its distance from the first, at a scale that single precision can square and sum."""

    def __init__(self, blender: Blender, oof: Reader, names: list[str], rows: ndarray) -> None:
        self._blender, self._rows = blender, rows
        self._origin = blender.reduced(oof(names[0]), rows)
        self._unit = float(np.sqrt(np.mean(blender.misses(self._origin, rows) ** 2))) or 1.0
        self.places = np.empty((len(names), self._origin.size), "float32")
        for place, name in zip(self.places, names, strict=True):
            place[:] = ((blender.reduced(oof(name), rows) - self._origin) / self._unit).clip(-1e6, 1e6).ravel()

    def loss(self, place: ndarray, seen: ndarray) -> float:
        return float(self._blender.cell_losses(self._mixed(place), self._rows)[0].sum(axis=(0, 2)) @ seen)

    def terrain(self, climbers: list["_Climber"]) -> list[tuple[ndarray, ndarray]]:
        """For each climber, the slope and the curvature of its loss towards each candidate, as shares of that loss."""
        here = np.array([climber.place for climber in climbers], "float32")
        slopes, bends = np.empty_like(here), np.empty_like(here)
        for slope, bend, climber in zip(slopes, bends, climbers, strict=True):
            mixed, share = self._mixed(climber.place), climber.seen[:, None] / max(climber.loss, 1e-300)
            slope[:] = (self._blender.cell_losses(mixed, self._rows)[1] * share * self._unit).ravel()
            bend[:] = (self._blender.curvatures(mixed, self._rows) * share * self._unit**2).ravel()
        towards, across = np.split(np.vstack([slopes, bends * here]) @ self.places.T, 2)
        at_once = _CELLS_AT_ONCE // here.shape[1] + 1
        squares = np.hstack(
            [bends @ np.square(self.places[first : first + at_once]).T for first in range(0, len(self.places), at_once)]
        )
        slope_to = towards - (slopes * here).sum(axis=1, keepdims=True)
        bend_to = squares - 2 * across + (bends * here**2).sum(axis=1, keepdims=True)
        return list(zip(slope_to.astype(float), bend_to.astype(float), strict=True))

    def _mixed(self, place: ndarray) -> ndarray:
        return self._origin + self._unit * place.reshape(self._origin.shape)


class _Climber:
    """A blend that sees only some of the rows."""

    def __init__(self, field: _Field, seen: ndarray, candidates: list[int], leaders: int) -> None:
        self._field = field
        self._candidates = np.array(candidates)
        self.seen = seen.astype(float)
        self.taken: list[int] = []
        starts = [field.places[candidates[:count]].mean(axis=0, dtype=float) for count in (1, leaders // 4, leaders)]
        self.loss, self.place = self._lowest(starts)

    def step(self, slopes: ndarray, bends: ndarray) -> bool:
        """False once no candidate gains more than chance would."""
        slopes, bends = slopes[self._candidates], np.maximum(bends[self._candidates], 1e-12)
        shares = (-slopes / bends).clip(0, 1)
        best = int(np.nan_to_num(shares * (slopes + shares * bends / 2)).argmin())
        way = self._field.places[self._candidates[best]] - self.place
        loss, place = self._lowest([self.place + min(1, shares[best] * stride) * way for stride in _STRIDES])
        if not (self.loss - loss) * self.seen.sum() > _LEAST_GAIN * abs(self.loss):
            return False
        self.loss, self.place = loss, place
        self.taken.append(int(self._candidates[best]))
        return True

    def _lowest(self, places: list[ndarray]) -> tuple[float, ndarray]:
        return min(((self._field.loss(place, self.seen), place) for place in places), key=lambda tried: tried[0])
