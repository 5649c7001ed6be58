"""Selects cases by similarity and quality, with maximal marginal relevance, one scope after another."""

from collections.abc import Sequence

import numpy as np

from cbr.cases import Scope
from cbr.settings import Settings

# The weight of the query beside the task similarity, and of quality beside similarity.
_QUERY_WEIGHT = 0.3
_QUALITY_WEIGHT = 0.4


def similarities(of_tasks: Sequence[float], vectors: np.ndarray, query: np.ndarray | None) -> np.ndarray:
    """Each case's task similarity, plus its mean-centred cosine similarity to the query."""
    tasks = np.array(of_tasks)
    if query is None:
        return tasks
    # Embedders differ widely in the cosine of unrelated texts, and the threshold should mean the same for all.
    cosines = np.nan_to_num(vectors @ query)
    return tasks + _QUERY_WEIGHT * (cosines - cosines.mean())


def choose(
    similarity: np.ndarray, quality: Sequence[float], scopes: Sequence[Scope], vectors: np.ndarray, settings: Settings
) -> list[int]:
    relevance = (1 - _QUALITY_WEIGHT) * similarity + _QUALITY_WEIGHT * np.array(quality)
    available, scope_of = similarity >= settings.min_similarity, np.array(scopes)
    redundancy = np.zeros(len(similarity))
    chosen: list[int] = []
    # This competition's cases get only half of the slots at first, or they would crowd out all others.
    passes = [("competition", (settings.cases + 1) // 2)]
    passes += [(scope, settings.cases) for scope in ("similar", "competition", "general")]
    for scope, slots in passes:
        while len(chosen) < slots and (candidates := available & (scope_of == scope)).any():
            marginal = settings.mmr_lambda * relevance - (1 - settings.mmr_lambda) * redundancy
            best = int(np.where(candidates, marginal, -np.inf).argmax())
            chosen.append(best)
            available[best] = False
            redundancy = np.fmax(redundancy, vectors @ vectors[best])
    return chosen
