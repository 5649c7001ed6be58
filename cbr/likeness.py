"""The similarity of two problems, computed from their meta-features."""

import math

from cbr.cases import Problem, Scope

# One column of text or of images shapes a solution as much as several of numbers.
_WEIGHTS = {"text": 6.0, "file": 20.0, "date": 3.0}
# Experiments of these kinds return what their task file defines, so they suit no other kind.
_OWN_FORMS = {"opaque", "puzzle", "unscored"}
_ALIASES = {"code": "category"}


def similarity(first: Problem, second: Problem) -> float:
    """From 0 to 1. The competitions' names are ignored."""
    mine, theirs = _type_shares(first), _type_shares(second)
    data = sum(min(share, theirs.get(name, 0.0)) for name, share in mine.items())
    rows = _closeness(first.rows, second.rows, decades=2.5)
    width = _closeness(sum(first.column_types.values()), sum(second.column_types.values()), decades=1.5)
    kind = 1.0 if first.kind == second.kind else 0.2 if "regression" in (first.kind, second.kind) else 0.7
    scoring = ((first.metric == second.metric) + 2 * (first.validation == second.validation)) / 3
    total = 0.25 * kind + 0.35 * data + 0.15 * rows + 0.1 * width + 0.15 * scoring
    if first.kind != second.kind and _OWN_FORMS & {first.kind, second.kind}:
        total *= 0.4
    # Little transfers between tabular, text and image tasks.
    return round(total if _modality(mine) == _modality(theirs) else 0.6 * total, 6)


def scope(problem: Problem, other: Problem) -> Scope:
    # By the data, since people give different competitions the same name.
    if problem.data_hash == other.data_hash:
        return "competition"
    same_modality = _modality(_type_shares(problem)) == _modality(_type_shares(other))
    return "similar" if problem.kind == other.kind and same_modality else "general"


def _type_shares(problem: Problem) -> dict[str, float]:
    """The weighted share of each column type."""
    shares: dict[str, float] = {}
    for name, count in problem.column_types.items():
        if count > 0:
            alias = _ALIASES.get(name, name)
            shares[alias] = shares.get(alias, 0.0) + count * _WEIGHTS.get(name, 1.0)
    total = sum(shares.values())
    return {name: weight / total for name, weight in shares.items()} or {"none": 1.0}


def _modality(shares: dict[str, float]) -> str:
    return "file" if shares.get("file", 0) >= 0.5 else "text" if shares.get("text", 0) >= 0.6 else "table"


def _closeness(first: int, second: int, decades: float) -> float:
    return max(0.0, 1 - abs(math.log10(max(first, 1) / max(second, 1))) / decades)
