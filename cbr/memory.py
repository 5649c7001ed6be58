"""The case base's public interface. It holds no file open, so any number of processes can share one home."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cbr import embedders, files, likeness, ranking, rendering
from cbr.cases import (
    Advice,
    Case,
    Decision,
    Experiment,
    Match,
    Origin,
    Outcome,
    Placing,
    Problem,
    Scope,
    Winner,
    case_id,
)
from cbr.errors import CbrError, Warn, to_stderr
from cbr.failures import Failures
from cbr.settings import Settings
from cbr.starter import Starter
from cbr.store import Row, Store
from cbr.text import digest, storable, words

if TYPE_CHECKING:
    import numpy as np

DECISIONS_KEPT = 200
# Holds the format version of the whole case base, so that an older release neither reads nor extends a newer one.
_FORMAT = "format.json"
# A winner has at least this weight in its entry. No more than so many are read from the disk.
_WINNING_SHARE, _MOST_WINNERS = 0.05, 400


class Memory:
    def __init__(
        self, home: Path, settings: Settings | None = None, warn: Warn = to_stderr, starter: Path | None = None
    ) -> None:
        """`warn` is called for damaged files and for an embedding service that is down. `starter` is a folder."""
        self.root = home / "memory"
        with suppress(OSError, ValueError):
            files.parse((self.root / _FORMAT).read_bytes(), f"the case base in {self.root}")
        self.settings = settings or Settings()
        self.store = Store(self.root, warn)
        self.failures = Failures(self.root, warn)
        self.starter = Starter(starter if self.settings.uses_starter else None, warn)
        self._warn = warn
        self._embedder = embedders.named(self.settings.embedder)

    def retain(self, problem: Problem, experiment: Experiment, notes: str = "") -> Decision:
        """Apply the retention gates to an experiment. One with an error is recorded as a failure. Idempotent."""
        return self.retain_all(problem, [experiment], notes)[0]

    def retain_all(self, problem: Problem, experiments: Sequence[Experiment], notes: str = "") -> list[Decision]:
        """`retain` for many experiments, in order, reading the case base once. A retracted case is restored."""
        if not experiments:
            return []
        from cbr import gates

        experiments = list(map(_storable, experiments))
        with self.store.locked():
            earlier, signature, decisions = self._decisions(), problem.signature, []
            if not (self.root / _FORMAT).exists():
                files.write(self.root / _FORMAT, files.encode({}))
            self.store.restore(case_id(one.key) for one in experiments)
            peers = gates.Peers(self.store.readable(row.id for row in self.store.rows() if row.problem == signature))
            for experiment in experiments:
                if known := self.store.load(case_id(experiment.key)):
                    old = known[0]
                    decision = Decision(
                        old.experiment, old.problem.competition, old.id, old.outcome, old.verdicts, True
                    )
                    if experiment.is_own and not self.store.is_own(*known):
                        self._complete(*known, experiment)
                    self._place([(old, experiment.placing)] if experiment.placing else [])
                else:
                    decision, case = gates.judge(problem, experiment, notes, peers, self.settings.duplicate_similarity)
                    if case:
                        self._add(case, experiment, notes)
                        peers.add(case, experiment.source)
                decisions.append(decision)
            if any(one not in earlier for one in decisions):
                latest = {one.id: one for one in decisions}
                kept = [*(one for one in earlier if one.id not in latest), *latest.values()][-DECISIONS_KEPT:]
                files.write_lists(self.root / "decisions.json", {"decisions": kept})
        if failed := [one for one in experiments if one.error is not None]:
            self.failures.record_all(problem, failed)
        for experiment, decision in zip(experiments, decisions, strict=True):
            if experiment.adapted_from:
                self.record_reuse(experiment.adapted_from, experiment.key, decision.outcome)
        return decisions

    def complete(self, experiments: Sequence[Experiment]) -> None:
        """Bring these experiments' cases up to today's format. One with no case, or with other code, is skipped."""
        by_id = {case_id(one.key): one for one in map(_storable, experiments)}
        with self.store.locked():
            for case, code in self.store.readable(by_id):
                self._complete(case, code, by_id[case.id])

    def learn(self, keys: Mapping[str, str], notes: str) -> None:
        """Replace the lessons of stored cases by those of a later review. `keys` are by experiment id."""
        from cbr import extraction

        named = (one for one in keys if one.partition("-")[0] in notes)
        if lessons := {case_id(keys[one]): storable(text) for one in named if (text := extraction.lesson(notes, one))}:
            with self.store.locked():
                stale = [case for case, _ in self.store.readable(lessons) if case.lesson != lessons[case.id]]
                self.store.save([(replace(case, lesson=lessons[case.id]), None) for case in stale])

    def retract(self, keys: Collection[str]) -> int:
        """Set these experiments' cases aside, with their verdicts and reuse records, and return how many had a case.

        Retaining a key again undoes this.
        """
        if not keys:
            return 0
        identities, notes = set(map(case_id, keys)), set(map(digest, keys))
        with self.store.locked():
            others = self.store.readable(row.id for row in self.store.rows() if row.id not in identities)
            reused = [case for case, _ in others if case.reuse.keys() & notes]
            for case in reused:
                case.reuse = {note: outcome for note, outcome in case.reuse.items() if note not in notes}
            self.store.save([(case, None) for case in reused])
            count = self.store.retract(identities)
            kept = [one for one in self._decisions() if one.id not in identities]
            files.write_lists(self.root / "decisions.json", {"decisions": kept})
        if count and (self.root / "vectors.sqlite").exists():
            from cbr.vectors import Vectors

            Vectors(self.root, self._embedder, self._warn).prune({row.description_digest for row in self._rows()})
        return count

    def place(self, placings: Mapping[str, Placing]) -> None:
        """Update ranks and blend weights, by experiment key. Keys with no case are skipped."""
        if by_id := {case_id(key): placing for key, placing in placings.items()}:
            with self.store.locked():
                self._place([(case, by_id[case.id]) for case, _ in self.store.readable(by_id)])

    def record_reuse(self, case: str, key: str, outcome: Outcome) -> None:
        """Record the outcome of the experiment `key`, which reused `case`. A repeat replaces the earlier record."""
        with self.store.locked():
            for found, _ in self.store.readable([case]):
                if found.id != case_id(key) and found.reuse.get(digest(key)) != outcome:
                    found.reuse[digest(key)] = outcome
                    self.store.save([(found, None)])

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
        won = [(row, near) for row, near in similar if row.share >= _WINNING_SHARE and row.program_digest not in tried]
        best = {row.id: near for row, near in sorted(won, key=lambda one: -one[0].quality * one[1])[:_MOST_WINNERS]}
        found = []
        with self.store.locked():
            for case, code in self.store.readable(best):
                is_runnable = self.settings.run_code and case.bound_to == [] and self.store.is_own(case, code)
                found.append(Winner(case, code, ranking.promise(case, best[case.id], traits), is_runnable))
        for one in self._starters(problem, ()):
            if (one.case.figures.share or 0) >= _WINNING_SHARE:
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

    def forget(self, identities: Collection[str], competition: str | None = None) -> None:
        """With a competition, its retracted cases go too."""
        with self.store.locked():
            if competition is not None:
                self.store.remove_retracted(competition)
            for case, _ in self.store.readable(identities):
                self.store.remove(case.id)
        self.repair()

    def decisions(self) -> list[Decision]:
        """The gates' latest decisions, rejections included, oldest first."""
        with self.store.locked():
            return self._decisions()

    def repair(self) -> None:
        """Bring the index and the vectors up to date now. Retrieval does so by itself."""
        self._vectors(self._rows(), "")

    def _add(self, case: Case, experiment: Experiment, notes: str) -> None:
        from cbr import extraction

        if experiment.placing:
            case.figures.standing, case.figures.share = _clipped(experiment.placing)
        # The same program, run in another competition, keeps its lesson unless it is given a new one.
        for source, _ in self.store.readable(filter(None, [case.adapted_from])):
            if source.program_digest == case.program_digest:
                case.lesson = storable(extraction.lesson(notes, case.experiment)) or source.lesson
        if experiment.is_own:
            self.store.mark_own(case, experiment.source)
        self.store.save([(case, experiment.source)])

    def _complete(self, case: Case, code: str, experiment: Experiment) -> None:
        from cbr import gates

        if experiment.source == code:
            gates.complete(case, experiment)
            self.store.save([(case, None)])
            if experiment.is_own:
                self.store.mark_own(case, code)

    def _place(self, placed: list[tuple[Case, Placing]]) -> None:
        moved = [(case, now) for case, now in placed if (case.figures.standing, case.figures.share) != _clipped(now)]
        for case, now in moved:
            case.figures.standing, case.figures.share = _clipped(now)
        self.store.save([(case, None) for case, _ in moved])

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

    def _decisions(self) -> list[Decision]:
        return files.read_lists(self.root / "decisions.json", ["decisions"], Decision, self._warn)["decisions"]


def _storable(experiment: Experiment) -> Experiment:
    modules = {path: storable(text) for path, text in experiment.modules.items()}
    return replace(experiment, source=storable(experiment.source), modules=modules)


def _clipped(placing: Placing) -> tuple[float, float]:
    standing, share = (round(min(1.0, max(0.0, float(x))), 4) for x in (placing.standing, placing.share))
    return standing, share
