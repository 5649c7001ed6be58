"""Whether cross-validation and the public board tell the same story. A steady gap is no disagreement."""

from itertools import combinations

from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.contest.competition import Competition

_RECENT = 6


def comparable(rows: list[Json], competition: Competition) -> list[Json]:
    """The submissions with a board score, and a CV on today's folds and metric."""
    current = competition.hash
    return [row for row in rows if None not in (row["board"], row["cv"]) and row.get("hash", current) == current]


def warning(rows: list[Json], competition: Competition) -> str:
    """Empty while they agree."""
    recent, sign = comparable(rows, competition)[-_RECENT:], competition.scoring.sign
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
