"""Ranks experiment names, and single winners, by their results on similar tasks."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from cbr.cases import Advice, Case, Match
from cbr.store import Row

# A task that is 0.9 similar counts for five times as much as one that is 0.6 similar.
_SIMILARITY_POWER = 4
# The prior mean of an experiment's merit, and the prior's weight.
_PRIOR_MERIT = 0.35
_PRIOR_WEIGHT = 0.5
_CASES_NAMED = 5
# The share of a winner's promise that depends on the traits of the data.
_TRAITS_WEIGHT = 0.25


def promise(case: Case, similarity: float, traits: Collection[str]) -> float:
    either = {*case.traits, *traits}
    agreement = len(set(case.traits).intersection(traits)) / len(either) if either else 1.0
    return case.quality * similarity**2 * (1 - _TRAITS_WEIGHT * (1 - agreement))


def best_of_each(matches: Iterable[Match]) -> list[Match]:
    """Each competition's best case that has code, the most promising first."""
    best: dict[str, Match] = {}
    for match in sorted(matches, key=lambda one: -one.case.quality * one.similarity**_SIMILARITY_POWER):
        if match.code:
            best.setdefault(match.case.problem.data_hash, match)
    return list(best.values())


def rank(evidence: Iterable[tuple[Row, str, float]]) -> list[Advice]:
    """A similarity-weighted mean, shrunk to a prior, from (row, competition, task similarity) triples.

    A competition has one vote for each name.
    """
    runs: dict[str, dict[str, list[tuple[float, Row]]]] = defaultdict(lambda: defaultdict(list))
    for row, competition, similarity in evidence:
        runs[row.name][competition].append((similarity**_SIMILARITY_POWER, row))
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
        score = sum(weight * (merit - _PRIOR_MERIT) for weight, merit, _ in votes) / (total + _PRIOR_WEIGHT)
        ranking.append(Advice(name, score, total, [identity for _, _, identity in votes[:_CASES_NAMED]]))
    return sorted(ranking, key=lambda advice: (-advice.score, advice.name))
