"""The case base's public interface. It holds no file open, so any number of processes can share one home."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cbr import files
from cbr.cases import Case, Decision, Experiment, Outcome, Placing, Problem, case_id
from cbr.reader import FORMAT, Reader
from cbr.text import digest, storable

DECISIONS_KEPT = 200


class Memory(Reader):
    """Stores, revises and forgets cases. `Reader` finds them."""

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
            if not (self.root / FORMAT).exists():
                files.write(self.root / FORMAT, files.encode({}))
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

    def _decisions(self) -> list[Decision]:
        return files.read_lists(self.root / "decisions.json", ["decisions"], Decision, self._warn)["decisions"]


def _storable(experiment: Experiment) -> Experiment:
    modules = {path: storable(text) for path, text in experiment.modules.items()}
    return replace(experiment, source=storable(experiment.source), modules=modules)


def _clipped(placing: Placing) -> tuple[float, float]:
    standing, share = (round(min(1.0, max(0.0, float(x))), 4) for x in (placing.standing, placing.share))
    return standing, share
