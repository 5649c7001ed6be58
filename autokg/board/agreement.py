"""Whether cross-validation and the public board tell the same story. A steady gap is no disagreement."""

import math
from itertools import combinations

from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle

_RECENT = 6
# Kaggle's API does not say how much of the test set is public. This is usual.
_PUBLIC_SHARE = 0.25
# A gap is gross beyond this share of the score and this many standard errors. A puzzle's may only be rounding.
_GROSS_SHARE, _GROSS_ERRORS, _ROUNDING = 0.2, 4, 1e-4


def public_rows(competition: Competition) -> float:
    """A code competition's test rows may be a mock-up. The hidden ones are taken to be as many as the train rows."""
    return _PUBLIC_SHARE * max(competition.test_rows, competition.train_rows * kaggle.runs_code(competition))


def comparable(rows: list[Json], competition: Competition) -> list[Json]:
    """The submissions with a board score, and a CV on today's folds and metric."""
    current = competition.hash
    return [row for row in rows if None not in (row["board"], row["cv"]) and row.get("hash", current) == current]


def warning(rows: list[Json], competition: Competition) -> str:
    """Empty while they agree."""
    judged = comparable(rows, competition)
    return " ".join(filter(None, [_mismatch(judged, competition), _drift(judged[-_RECENT:], competition.scoring.sign)]))


def _mismatch(judged: list[Json], competition: Competition) -> str:
    """The first board score tests the task itself. The doubt stands until some submission's two scores are close."""
    # A constant scores as expected even where the classes are swapped, so it clears nothing.
    judged = [row for row in judged if row.get("weights")] or judged
    if not judged or not all(_is_gross(row, competition) for row in judged):
        return ""
    first, frozen = judged[0], competition.task_file
    suspects = "the metric, the positive class and the folds in `autokg task`"
    if frozen:
        suspects = f"`score` and `render` in {frozen.name} against the overview"
    return (
        f"The board scores {first['id']} at {figure(first['board'])}, far from its CV of {figure(first['cv'])}. "
        f"That is a sign of a wrong task{' file' if frozen else ''}: check {suspects}."
        + " A leak, or a test set unlike the train set, can do it too."
        * competition.traits.is_validated
    )


def _is_gross(row: Json, competition: Competition) -> bool:
    gap, size = abs(row["board"] - row["cv"]), max(abs(row["board"]), abs(row["cv"]))
    if not competition.traits.is_validated:
        return gap > _ROUNDING * size
    error = row["se"] or 0
    # A backtest's standard error is already that of one more window.
    if competition.validation.scheme != "time":
        error *= math.sqrt(1 + competition.train_rows / public_rows(competition))
    return gap > max(_GROSS_SHARE * size, _GROSS_ERRORS * error)


def _drift(recent: list[Json], sign: int) -> str:
    if len(recent) < 2:
        return ""
    products = [(a["cv"] - b["cv"]) * (a["board"] - b["board"]) for a, b in combinations(recent, 2)]
    opposed = sum(product < 0 for product in products)
    before, last = recent[-2:]
    gain, fall = sign * (last["cv"] - before["cv"]), sign * (before["board"] - last["board"])
    if gain > 0 and fall > (last["se"] or 0):
        found = f"{last['id']} gained {figure(gain)} in CV on {before['id']}, and lost {figure(fall)} on the board"
    elif len(recent) > 2 and opposed > len(products) / 2:
        found = f"they order {opposed} of {len(products)} pairs of the last {len(recent)} submissions differently"
    else:
        return ""
    return (
        f"CV and the board have stopped agreeing: {found}. Look for a leak, or for folds that do not mirror the test "
        "set. A small public set is noisy too."
    )


def trend(row: Json, earlier: Json | None, sign: int) -> str | None:
    """How the board score compares with the one before it."""
    if earlier is None or row["board"] is None:
        return None
    gain = sign * (row["board"] - earlier["board"])
    return "better" if gain > 0 else "worse" if gain < 0 else "same"
