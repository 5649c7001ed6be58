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
    def __init__(self, times: Iterable[float]) -> None:
        self._times = sorted(set(times))
        gaps = [later - earlier for earlier, later in pairwise(self._times)]
        typical = sorted(gaps)[max(0, len(gaps) * 4 // 5 - 1)] if gaps else 0
        is_pause = [gap > max(_SHORTEST_PAUSE, _PAUSE_OVER_USUAL * typical) for gap in gaps]
        offsets = [0.0, *accumulate(2 * typical if cut else gap for gap, cut in zip(gaps, is_pause, strict=True))]
        self._xs = [_MARGIN + (100 - 2 * _MARGIN) * offset / offsets[-1] for offset in offsets] if gaps else [50.0]
        self.pauses = [round(sum(self._xs[at : at + 2]) / 2, 2) for at, cut in enumerate(is_pause) if cut]

    def place(self, when: float) -> float:
        """The x coordinate, from 0 to 100, of one of the timeline's timestamps."""
        return round(self._xs[max(0, bisect_right(self._times, when) - 1)], 2)

    def ticks(self) -> list[Tick]:
        """Ticks at the timestamps nearest to even spacing, few enough to fit a phone."""
        first, last = self._times[0], self._times[-1]
        is_one_day = time.localtime(first)[:3] == time.localtime(last)[:3]
        form = "%d %b %H:%M" if not is_one_day else "%H:%M" if last - first > 600 else "%H:%M:%S"
        ticks: list[Tick] = []
        for wanted in (0, 33, 67, 100) if is_one_day else (0, 50, 100):
            x, when = min(zip(self._xs, self._times, strict=True), key=lambda one: abs(one[0] - wanted))
            if wanted in (0, 100) or abs(x - wanted) < 7:
                ticks.append((round(x, 2), time.strftime(form, time.localtime(when))))
        return list(dict.fromkeys(ticks))
