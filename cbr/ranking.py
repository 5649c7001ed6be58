"""Ranks the names of experiments by how they did on similar tasks."""

from collections import defaultdict
from collections.abc import Iterable

from cbr.cases import Advice
from cbr.store import Row

# A task that is 0.9 similar counts for five times as much as one that is 0.6 similar.
_SHARPNESS = 4
# The merit of a middling experiment, and the weight of the belief that any name is middling.
_MIDDLING = 0.35
_PRIOR_WEIGHT = 0.5
_CASES_NAMED = 5


def rank(evidence: Iterable[tuple[Row, str, float]]) -> list[Advice]:
    """From rows, each with its competition and its task's similarity. A competition has one vote for each name."""
    runs: dict[str, dict[str, list[tuple[float, Row]]]] = defaultdict(lambda: defaultdict(list))
    for row, competition, similarity in evidence:
        runs[row.name][competition].append((similarity**_SHARPNESS, row))
    ranking = []
    for name, competitions in runs.items():
        votes = [
            (
                max(weight for weight, _ in found),
                sum(row.merit for _, row in found) / len(found),
                max((row.merit, row.id) for _, row in found)[1],
            )
            for found in competitions.values()
        ]
        votes.sort(reverse=True)
        total = sum(weight for weight, _, _ in votes)
        score = sum(weight * (merit - _MIDDLING) for weight, merit, _ in votes) / (total + _PRIOR_WEIGHT)
        ranking.append(Advice(name, score, total, [identity for _, _, identity in votes[:_CASES_NAMED]]))
    return sorted(ranking, key=lambda advice: (-advice.score, advice.name))
