"""The time axis. Days can pass between two runs, so pauses are cut out of it."""

import time
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise

from autokg.views.report.plots import Tick

_SHORTEST_PAUSE = 60
_PAUSE_OVER_USUAL = 8
_MARGIN = 2.5


class Timeline:
    def __init__(self, moments: Iterable[float]) -> None:
        self._moments = sorted(set(moments))
        gaps = [later - earlier for earlier, later in pairwise(self._moments)]
        usual = sorted(gaps)[max(0, len(gaps) * 4 // 5 - 1)] if gaps else 0
        is_pause = [gap > max(_SHORTEST_PAUSE, _PAUSE_OVER_USUAL * usual) for gap in gaps]
        offsets = [0.0, *accumulate(2 * usual if cut else gap for gap, cut in zip(gaps, is_pause, strict=True))]
        self._places = [_MARGIN + (100 - 2 * _MARGIN) * offset / offsets[-1] for offset in offsets] if gaps else [50.0]
        self.pauses = [round(sum(self._places[at : at + 2]) / 2, 2) for at, cut in enumerate(is_pause) if cut]

    def place(self, moment: float) -> float:
        """From 0 to 100, for one of the moments that it was made of."""
        return round(self._places[max(0, bisect_right(self._moments, moment) - 1)], 2)

    def ticks(self) -> list[Tick]:
        """At the moments that lie nearest to even places, if that leaves room for their text on a phone."""
        first, last = self._moments[0], self._moments[-1]
        is_one_day = time.localtime(first)[:3] == time.localtime(last)[:3]
        form = "%d %b %H:%M" if not is_one_day else "%H:%M" if last - first > 600 else "%H:%M:%S"
        ticks: list[Tick] = []
        for wanted in (0, 33, 67, 100) if is_one_day else (0, 50, 100):
            place, moment = min(zip(self._places, self._moments, strict=True), key=lambda one: abs(one[0] - wanted))
            if wanted in (0, 100) or abs(place - wanted) < 7:
                ticks.append((round(place, 2), time.strftime(form, time.localtime(moment))))
        return list(dict.fromkeys(ticks))
