"""How much work a task's texts, images or sounds are for a network, and how fast this machine is at it."""

import time
import timeit
from contextlib import suppress
from dataclasses import asdict, dataclass

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

_SAMPLED_ROWS, _MOST_TOKENS = 500, 256
# The share of the speed of large matrix products that a network reaches, and a modest GPU's GFLOP a second.
_EFFICIENCY, _GPU_SPEED = 0.6, 3000
_ENGLISH = frozenset(
    "the of and to in is it that for with was on you this not are be at have my i me so but as by or from".split()  # noqa: SIM905
)
_FOREIGN = frozenset(
    "de la el que en los las del le les des et un une est der die das und ist nicht ein zu di che il per não uma com "  # noqa: SIM905
    "het een van yang dan ve bir się nie na och att ya wa".split()
)


@dataclass
class Workload:
    # Of a row's texts together.
    tokens: float = 0
    words: float = 0
    # How many columns hold texts or varied phrases.
    texts: int = 0
    is_english: bool = True
    # Of an image, in pixels, and of a clip, in seconds.
    side: float = 0
    seconds: float = 0


def of(workspace: Workspace, competition: Competition) -> Workload:
    """Measured once on a sample, since that takes loading the data."""
    path, key = workspace.cache / "workload.json", [competition.data_hash, competition.columns]
    with suppress(UserError, KeyError, TypeError):
        if (stored := statefile.read(path))["key"] == key:
            return Workload(**stored["workload"])
    found = Workload()
    # Damaged data is for the experiments to report.
    with suppress(UserError, OSError):
        statefile.write(path, {"key": key, "workload": asdict(found := _measured(workspace, competition))})
    return found


def speed(cores: int) -> float:
    """In GFLOP a second. CPU time is what is measured, since experiments may be running."""
    if machine.gpus():
        return _GPU_SPEED
    import numpy as np
    from threadpoolctl import threadpool_limits

    matrix = np.ones((512, 512), "float32")
    with threadpool_limits(1):
        # The quickest, since the first ones run cold.
        took = max(min(timeit.repeat(lambda: matrix @ matrix, timer=time.thread_time, repeat=10, number=2)), 1e-4)
    return _EFFICIENCY * cores**0.9 * 2 * 2 * matrix.size**1.5 / 1e9 / took


def _measured(workspace: Workspace, competition: Competition) -> Workload:
    from autokg.contest.dataset import Dataset
    from autokg.toolkit import media

    data, found = Dataset.load(workspace, competition), Workload()
    rows = data.train.sample(min(len(data.train), _SAMPLED_ROWS), random_state=0)
    texts = []
    for name, kind in competition.columns.items():
        cells = rows[name].astype("str").fillna("")
        is_phrases = kind == "category" and cells.nunique() > len(rows) / 4 and cells.str.contains(" ").mean() > 0.3
        if kind == "text" or is_phrases:
            texts.append(cells)
        elif kind == "file":
            paths = [str(data.files.folder / one[0]) for cell in cells if (one := data.files.find(cell))]
            if competition.media.get(name) == "audio":
                found.seconds = found.seconds or media.usual_samples(paths) / media.HERTZ
            elif name not in competition.media:
                found.side = found.side or media.usual_size(paths)[0]
    if texts:
        joined = [" ".join(cells).lower() for cells in zip(*texts, strict=True)]
        words, letters = " ".join(joined).split(), [one for one in "".join(joined) if one.isalpha()]
        is_latin = sum(map(str.isascii, letters)) >= 0.9 * len(letters)
        english, foreign = (sum(word in common for word in words) for common in (_ENGLISH, _FOREIGN))
        found.is_english = is_latin and foreign <= max(0.3 * english, 0.01 * len(words))
        found.tokens = sum(min(_MOST_TOKENS, 4 + len(text.encode()) / 4) for text in joined) / len(rows)
        # Some scripts have no spaces.
        found.texts, found.words = len(texts), len(words) / len(rows) if is_latin else found.tokens / 2
    return found
