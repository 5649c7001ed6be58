"""The five gates that decide what is kept: ran, scored, improved, new, generalises."""

import math
from collections import defaultdict
from collections.abc import Iterable

from cbr import files
from cbr.cases import Case, Decision, Experiment, Figures, Outcome, Problem, Solution, Verdict, case_id
from cbr.extraction import Code, remarks
from cbr.text import digest, one_line, storable

_NOISE = 2


class Peers:
    """The cases of one problem. Each one's code is read at most once, and its facts are kept as bits."""

    def __init__(self, cases: Iterable[tuple[Case, str]]) -> None:
        self._unread: dict[tuple[str, ...], list[tuple[Case, str]]] = defaultdict(list)
        self._read: dict[tuple[str, ...], list[tuple[Case, int, int]]] = defaultdict(list)
        self._bits: dict[str, int] = {}
        for case, source in cases:
            self.add(case, source)

    def add(self, case: Case, source: str) -> None:
        self._unread[case.solution.model, *case.solution.features].append((case, source))

    def alike(self, code: Code, solution: Solution) -> list[tuple[float, Case]]:
        """Those with its model and features, each with the cosine of the two sets of facts."""
        idea = (solution.model, *solution.features)
        self._read[idea] += [(case, *self._facts(Code(source))) for case, source in self._unread.pop(idea, [])]
        mine, count = self._facts(code)
        return [
            ((mine & bits).bit_count() / math.sqrt(count * size or 1), case) for case, bits, size in self._read[idea]
        ]

    def _facts(self, code: Code) -> tuple[int, int]:
        facts = code.facts()
        return sum(1 << self._bits.setdefault(fact, len(self._bits)) for fact in facts), len(facts)


def judge(
    problem: Problem, experiment: Experiment, notes: str, peers: Peers | Iterable[tuple[Case, str]], threshold: float
) -> tuple[Decision, Case | None]:
    """`peers` are the cases of this very problem, with their code. The case is None where nothing is to be stored."""
    identity, score = case_id(experiment.key), _finite(experiment.score)
    decision = Decision(experiment.id, problem.competition, identity, "failure", [], stored=False)
    if experiment.error is not None:
        decision.verdicts.append(Verdict("ran", False, f"it failed: {one_line(storable(experiment.error))}"))
        return decision, None
    decision.verdicts.append(Verdict("ran", True, "it ran to its end"))
    if score is None:
        decision.outcome = "untested"
        decision.verdicts.append(Verdict("scored", False, f"its score is {experiment.score}, not a finite number"))
        return decision, None

    code, said = Code(experiment.source), storable(remarks(notes, experiment.id))
    # The id is left out, or an experiment's name alone would count as a technique.
    solution = code.solution(experiment.name, said.replace(experiment.id, ""))
    figures = Figures(score, _finite(experiment.gain), _finite(experiment.gain_se), _finite(experiment.seconds))
    decision.outcome, improved = _improved(figures)
    # In a long file another model or one more feature is a small edit, and yet it is another idea.
    alike = (peers if isinstance(peers, Peers) else Peers(peers)).alike(code, solution)
    new = _new(problem, score, alike, threshold)
    general = _generalises(solution, said)
    decision.verdicts += [Verdict("scored", True, f"its {problem.metric} is {score:.6g}"), improved, new, general]
    decision.stored = new.passed and general.passed
    if not decision.stored:
        return decision, None
    lesson = said or f"{', '.join(solution.techniques) or solution.model}: {improved.reason}."
    return decision, Case(
        identity, experiment.id, files.now(), problem, solution, figures, decision.outcome,
        storable(experiment.hypothesis or code.docstring), lesson, decision.verdicts, digest(experiment.source),
        experiment.adapted_from,
    )  # fmt: skip


def _improved(figures: Figures) -> tuple[Outcome, Verdict]:
    gain, error = figures.gain, figures.gain_se
    if gain is None:
        return "untested", Verdict("improved", True, "there was nothing to compare it with")
    size = f"{abs(gain):.3g}" + (" (of unknown error)" if error is None else f" ± {error:.2g}")
    if gain < -_NOISE * (error or 0):
        return "failure", Verdict("improved", False, f"it lost {size}")
    if error is not None and gain > _NOISE * error:
        return "success", Verdict("improved", True, f"it gained {size}, beyond noise")
    return "partial", Verdict("improved", True, f"it {'lost' if gain < 0 else 'gained'} {size}, within noise")


def _new(problem: Problem, score: float, alike: list[tuple[float, Case]], threshold: float) -> Verdict:
    sign = 1 if problem.higher_is_better else -1
    twins = [(similarity, case) for similarity, case in alike if similarity >= threshold]
    if not alike:
        return Verdict("new", True, "no case of this task has its model and features")
    if not twins:
        return Verdict("new", True, f"the nearest case of this task is {max(one for one, _ in alike):.2f} similar")
    similarity, best = max(twins, key=lambda twin: sign * twin[1].figures.score)
    better = sign * score > sign * best.figures.score
    reason = f"it is {similarity:.2f} similar to {best.id} ({best.experiment}), and {'' if better else 'no '}better"
    return Verdict("new", better, reason)


def _generalises(solution: Solution, said: str) -> Verdict:
    if not solution.techniques and not solution.model:
        return Verdict("generalises", False, "neither the notes nor the code show a model or a technique")
    origin = "the reviewer's notes" if said else "the code"
    return Verdict("generalises", True, f"{', '.join(solution.techniques) or solution.model}; lesson from {origin}")


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
