"""How alike two problems are. A signature is a few numbers, which arithmetic compares better than an embedding."""

import math

from cbr.cases import Problem, Scope

# One column of text or of images shapes a solution as much as several of numbers.
_WEIGHTS = {"text": 6.0, "file": 20.0, "date": 3.0}
_ALIASES = {"code": "category"}


def similarity(first: Problem, second: Problem) -> float:
    """From 0 to 1. Names play no part."""
    mine, theirs = _mix(first), _mix(second)
    data = sum(min(share, theirs.get(name, 0.0)) for name, share in mine.items())
    rows = _closeness(first.rows, second.rows, decades=2.5)
    width = _closeness(sum(first.column_types.values()), sum(second.column_types.values()), decades=1.5)
    kind = 1.0 if first.kind == second.kind else 0.2 if "regression" in (first.kind, second.kind) else 0.7
    judged = ((first.metric == second.metric) + 2 * (first.validation == second.validation)) / 3
    total = 0.25 * kind + 0.35 * data + 0.15 * rows + 0.1 * width + 0.15 * judged
    # Little carries over between a table, a text and an image, however alike the rest is.
    return round(total if _medium(mine) == _medium(theirs) else 0.6 * total, 6)


def scope(problem: Problem, other: Problem) -> Scope:
    # By the data, since people give different competitions the same name.
    if problem.data_hash == other.data_hash:
        return "competition"
    return "similar" if problem.kind == other.kind and _medium(_mix(problem)) == _medium(_mix(other)) else "general"


def _mix(problem: Problem) -> dict[str, float]:
    """The share that each type of column has of the data."""
    mix: dict[str, float] = {}
    for name, count in problem.column_types.items():
        if count > 0:
            alias = _ALIASES.get(name, name)
            mix[alias] = mix.get(alias, 0.0) + count * _WEIGHTS.get(name, 1.0)
    total = sum(mix.values())
    return {name: weight / total for name, weight in mix.items()} or {"none": 1.0}


def _medium(mix: dict[str, float]) -> str:
    return "file" if mix.get("file", 0) >= 0.5 else "text" if mix.get("text", 0) >= 0.6 else "table"


def _closeness(first: int, second: int, decades: float) -> float:
    return max(0.0, 1 - abs(math.log10(max(first, 1) / max(second, 1))) / decades)
