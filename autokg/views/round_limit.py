"""The note at the start of a run whose round limit will come long before its time limit."""

import math
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from statistics import median

from autokg.base.config import Config
from autokg.base.statefile import Json
from autokg.base.text import counted, duration

# The seconds that a round is taken to last until a few have ended. These are short, since a needless note costs little.
_OF_AUTOPILOT, _OF_A_MODEL = 30, 240
_RECENT = 10


def note(settings: Config, progress: Json, seconds: float, max_rounds: int | None) -> str:
    """Empty unless the rounds that are left would fill less than half of the time."""
    limit = settings.round.max_rounds if max_rounds is None else max_rounds
    left, measured = limit - progress["round"] + (progress["phase"] != "done"), round_seconds(progress["history"])
    each = measured or (_OF_AUTOPILOT if settings.is_all_autopilot else _OF_A_MODEL)
    if left <= 0 or left * each >= seconds / 2:
        return ""
    pace = f"the last ones took {duration(each)}" if measured else f"one may take only {duration(each)}"
    enough = 10 ** math.ceil(math.log10(limit + 10 * seconds / each))
    return (
        f"The round limit ({limit}) will likely end this run long before its time limit ({duration(seconds)}): "
        f"it leaves {counted(left, 'round')}, and {pace}. To use the time, give --max-rounds {enough}."
    )


def round_seconds(history: list[Json]) -> float | None:
    """The median, which the pauses between runs do not move."""
    with suppress(LookupError, TypeError, ValueError):
        ends = [datetime.fromisoformat(line["finished"]).timestamp() for line in history[-_RECENT:]]
        return max(1.0, median(later - earlier for earlier, later in pairwise(ends))) if len(ends) > 3 else None
    return None
