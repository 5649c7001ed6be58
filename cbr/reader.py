"""The reading half of the case base: retrieval for prompts, advice and winners for autopilot, and look-ups."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cbr import embedders, files, likeness, ranking, rendering
from cbr.cases import Advice, Case, Match, Origin, Problem, Scope, Winner, case_id
from cbr.errors import CbrError, Warn, to_stderr
from cbr.failures import Failures
from cbr.settings import Settings
from cbr.starter import Starter
from cbr.store import Row, Store
from cbr.text import storable, words

if TYPE_CHECKING:
    import numpy as np

# Holds the format version of the whole case base, so that an older release neither reads nor extends a newer one.
FORMAT = "format.json"
# A winner has at least this weight in its entry. No more than so many are read from the disk.
WINNING_SHARE, _MOST_WINNERS = 0.05, 400


class Reader:
    def __init__(
        self, home: Path, settings: Settings | None = None, warn: Warn = to_stderr, starter: Path | None = None
    ) -> None:
        """`warn` is called for damaged files and for an embedding service that is down. `starter` is a folder."""
        self.root = home / "memory"
        with suppress(OSError, ValueError):
            files.parse((self.root / FORMAT).read_bytes(), f"the case base in {self.root}")
        self.settings = settings or Settings()
        self.store = Store(self.root, warn)
        self.failures = Failures(self.root, warn)
        self.starter = Starter(starter if self.settings.uses_starter else None, warn)
        self._warn = warn
        self._embedder = embedders.named(self.settings.embedder)

    def retrieve(
        self, problem: Problem, query: str = "", exclude: Collection[str] = (), known: Collection[str] = ()
    ) -> list[Match]:
        """The best cases for a problem and a plan, except those of competitions in `exclude` and keys in `known`.

        Starter cases fill the slots that are left, with the best one of each competition.
        """
        skipped = set(map(case_id, known))
        while self.settings.injects:
            chosen = self._choose(problem, storable(query), exclude, skipped)
            with self.store.locked():
                found = self.store.readable(chosen)
            if len(found) == len(chosen):
                matches = [Match(case, code, *chosen[case.id]) for case, code in found]
                slots = self.settings.cases - len(matches)
                return matches + (ranking.best_of_each(self._starters(problem, exclude))[:slots] if slots > 0 else [])
            skipped |= chosen.keys() - {case.id for case, _ in found}
        return []

    def summaries(self, matches: Sequence[Match]) -> str:
        """The cases' summaries, for the planner's prompt."""
        return rendering.summaries(matches, self.settings.summary_budget)

    def code(self, matches: Sequence[Match]) -> str:
        """The cases' code, for the developer's prompt."""
        return rendering.code(matches, self.settings.code_budget)

    def pitfalls(self, problem: Problem, query: str = "", exclude: Collection[str] = ()) -> str:
        """The relevant failures with their fixes, for a prompt. The query is a plan or a current error."""
        if not self.settings.injects:
            return ""
        groups = self.failures.relevant(problem, query, self._left_out(exclude), self.settings.min_similarity)
        return rendering.failures(groups, self.settings.failure_budget)

    def advise(self, problem: Problem, exclude: Collection[str] = ()) -> list[Advice]:
        """Experiment names, ranked by their results on similar tasks. Needs no embeddings."""
        if not self.settings.injects:
            return []
        stored = [(row, self.store.problem(row).data_hash, near) for row, near in self._similar(problem, exclude)]
        starters = self._starters(problem, exclude)
        return ranking.rank(
            stored + [(Row.of(one.case), one.case.problem.data_hash, one.similarity) for one in starters]
        )

    def winners(self, problem: Problem, traits: Collection[str] = (), known: Collection[str] = ()) -> list[Winner]:
        """The cases that had weight in the entries of similar tasks, most promising first.

        `known` holds the keys of the asker's own experiments. Their programs are left out, wherever else they won.
        """
        if not self.settings.injects:
            return []
        skipped, similar = set(map(case_id, known)), self._similar(problem, ())
        tried = {row.program_digest for row, _ in similar if row.id in skipped}
        won = [(row, near) for row, near in similar if row.share >= WINNING_SHARE and row.program_digest not in tried]
        best = {row.id: near for row, near in sorted(won, key=lambda one: -one[0].quality * one[1])[:_MOST_WINNERS]}
        found = []
        with self.store.locked():
            for case, code in self.store.readable(best):
                is_runnable = self.settings.run_code and case.bound_to == [] and self.store.is_own(case, code)
                found.append(Winner(case, code, ranking.promise(case, best[case.id], traits), is_runnable))
        for one in self._starters(problem, ()):
            if (one.case.figures.share or 0) >= WINNING_SHARE:
                found.append(Winner(one.case, one.code, ranking.promise(one.case, one.similarity, traits), False))
        return sorted(found, key=lambda one: (-one.promise, one.case.id))

    def origin(self, case: Case, code: str) -> Origin:
        with self.store.locked():
            return "own" if self.store.is_own(case, code) else "other" if self.store.load(case.id) else "starter"

    def cases(self, competition: str | None = None, outcome: str | None = None, limit: int | None = None) -> list[Case]:
        """The latest first."""
        rows = [
            row
            for row in sorted(self._rows(), key=lambda row: row.created)[::-1]
            if competition in (None, self.store.problem(row).competition) and outcome in (None, row.outcome)
        ]
        return self._loaded(rows[:limit])

    def search(self, text: str, limit: int | None = None) -> list[Case]:
        """The cases that have any of these words, ranked by the number of hits and then by quality."""
        query_terms, found = set(words(text)), []
        with self.store.locked():
            rows, descriptions = self.store.rows(), self.store.descriptions()
        for row in rows:
            problem = self.store.problem(row)
            fields = f"{problem.competition} {problem.kind} {problem.metric} {descriptions.get(row.description_digest)}"
            if hits := sum(word in fields.casefold() for word in query_terms):
                found.append((hits, row.quality, row))
        return self._loaded([row for _, _, row in sorted(found, reverse=True)[:limit]])

    def find(self, ref: str) -> tuple[Case, str]:
        """A case and its code, from its id or the start of it."""
        with self.store.locked():
            if found := self.store.load(ref):
                return found
            known = [row.id for row in self.store.rows() if ref and row.id.startswith(ref)]
            if len(known) == 1 and (found := self.store.load(known[0])):
                return found
        starters = [] if known or not ref else [one for one in self.starter.cases() if one[0].id.startswith(ref)]
        if len(starters) == 1:
            return starters[0]
        if (count := len(known or starters)) > 1:
            raise CbrError(f"{count} cases begin with {ref}.", "Give more of the id.")
        raise CbrError(f"there is no case {ref}.", "The command `list` shows the ids.")

    def repair(self) -> None:
        """Bring the index and the vectors up to date now. Retrieval does so by itself."""
        self._vectors(self._rows(), "")

    def _choose(
        self, problem: Problem, query: str, exclude: Collection[str], skipped: set[str]
    ) -> dict[str, tuple[Scope, float]]:
        # Sorted by id, so that ties break the same way after the index is rebuilt.
        rows = sorted(self._rows())
        tasks = self._compared(problem, rows, exclude)
        indices = [at for at, row in enumerate(rows) if row.is_example and row.problem in tasks]
        indices = [at for at in indices if rows[at].id not in skipped]
        if not indices:
            return {}
        from cbr import retrieval

        vectors, embedded = self._vectors(rows, query)
        rows, vectors = [rows[at] for at in indices], vectors[indices]
        scopes = [tasks[row.problem][0] for row in rows]
        similarity = retrieval.similarities([tasks[row.problem][1] for row in rows], vectors, embedded)
        chosen = retrieval.choose(similarity, [row.quality for row in rows], scopes, vectors, self.settings)
        return {rows[at].id: (scopes[at], min(1.0, float(similarity[at]))) for at in chosen}

    def _compared(self, problem: Problem, rows: list[Row], exclude: Collection[str]) -> dict[str, tuple[Scope, float]]:
        others = {row.problem: self.store.problem(row) for row in rows}
        return {
            signature: (likeness.scope(problem, other), likeness.similarity(problem, other))
            for signature, other in others.items()
            if other.competition not in self._left_out(exclude)
        }

    def _similar(self, problem: Problem, exclude: Collection[str]) -> list[tuple[Row, float]]:
        rows = self._rows()
        tasks = self._compared(problem, rows, exclude)
        compared = ((row, tasks[row.problem][1]) for row in rows if row.problem in tasks)
        return [(row, similarity) for row, similarity in compared if similarity >= self.settings.min_similarity]

    def _starters(self, problem: Problem, exclude: Collection[str]) -> list[Match]:
        """A competition of which the user has cases is not counted twice."""
        if not self.settings.uses_starter:
            return []
        stored = {self.store.problem(row).data_hash for row in self._rows()}
        return self.starter.matches(problem, self.settings.min_similarity, self._left_out(exclude), stored)

    def _left_out(self, exclude: Collection[str]) -> set[str]:
        return {*exclude, *self.settings.leave_out}

    def _vectors(self, rows: list[Row], query: str) -> "tuple[np.ndarray, np.ndarray | None]":
        from cbr.vectors import Vectors

        def texts() -> dict[str, str]:
            with self.store.locked():
                return self.store.descriptions()

        digests = [row.description_digest for row in rows]
        return Vectors(self.root, self._embedder, self._warn).get(digests, texts, query)

    def _rows(self) -> list[Row]:
        with self.store.locked():
            return self.store.rows()

    def _loaded(self, rows: list[Row]) -> list[Case]:
        with self.store.locked():
            return [case for case, _ in self.store.readable(row.id for row in rows)]
