"""The five retention gates: ran, scored, improved, new, generalises."""

import math
from collections import defaultdict
from collections.abc import Iterable

from cbr import files
from cbr.cases import Case, Decision, Experiment, Figures, Outcome, Problem, Solution, Verdict, case_id
from cbr.extraction import Code, remarks
from cbr.text import digest, one_line, storable

_STANDARD_ERRORS = 2


class Peers:
    """The cases of one problem, for near-duplicate search. Each one's code is parsed at most once, into a bit set."""

    def __init__(self, cases: Iterable[tuple[Case, str]]) -> None:
        self._unparsed: dict[tuple[str, ...], list[tuple[Case, str]]] = defaultdict(list)
        self._parsed: dict[tuple[str, ...], list[tuple[Case, int, int, set[str]]]] = defaultdict(list)
        self._bits: dict[str, int] = {}
        for case, source in cases:
            self.add(case, source)

    def add(self, case: Case, source: str) -> None:
        self._unparsed[case.solution.model, *case.solution.features].append((case, source))

    def similar(self, code: Code, solution: Solution) -> list[tuple[float, Case]]:
        """The cases with the same model, features and options, each with the cosine similarity of its code to this."""
        key = (solution.model, *solution.features)
        self._parsed[key] += [(case, *self._facts(Code(source))) for case, source in self._unparsed.pop(key, [])]
        mine, count, options = self._facts(code)
        return [
            ((mine & bits).bit_count() / math.sqrt(count * size or 1), case)
            for case, bits, size, chosen in self._parsed[key]
            if chosen == options
        ]

    def _facts(self, code: Code) -> tuple[int, int, set[str]]:
        facts = code.facts()
        return sum(1 << self._bits.setdefault(fact, len(self._bits)) for fact in facts), len(facts), code.options()


def judge(
    problem: Problem, experiment: Experiment, notes: str, peers: Peers | Iterable[tuple[Case, str]], threshold: float
) -> tuple[Decision, Case | None]:
    """Apply the gates. `peers` are this problem's cases with their code. The case is None if nothing is stored."""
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

    code, review = Code(experiment.source), storable(remarks(notes, experiment.id))
    # The id is left out, or an experiment's name alone would count as a technique.
    solution = code.solution(experiment.name, review.replace(experiment.id, ""))
    figures = Figures(score, _finite(experiment.gain), _finite(experiment.gain_se), _finite(experiment.seconds))
    decision.outcome, improved = _improved(figures)
    # Only cases with the same model and features can be duplicates: in a long file, a new idea is a small edit.
    similar = (peers if isinstance(peers, Peers) else Peers(peers)).similar(code, solution)
    new = _new(problem, score, similar, threshold)
    general = _generalises(solution, review)
    decision.verdicts += [Verdict("scored", True, f"its {problem.metric} is {score:.6g}"), improved, new, general]
    decision.stored = new.passed and general.passed
    if not decision.stored:
        return decision, None
    lesson = review or f"{', '.join(solution.techniques) or solution.model}: {improved.reason}."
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
    if gain < -_STANDARD_ERRORS * (error or 0):
        return "failure", Verdict("improved", False, f"it lost {size}")
    if error is not None and gain > _STANDARD_ERRORS * error:
        return "success", Verdict("improved", True, f"it gained {size}, beyond noise")
    return "partial", Verdict("improved", True, f"it {'lost' if gain < 0 else 'gained'} {size}, within noise")


def _new(problem: Problem, score: float, similar: list[tuple[float, Case]], threshold: float) -> Verdict:
    sign = 1 if problem.higher_is_better else -1
    duplicates = [(similarity, case) for similarity, case in similar if similarity >= threshold]
    if not similar:
        return Verdict("new", True, "no case of this task has its model and features")
    if not duplicates:
        return Verdict("new", True, f"the nearest case of this task is {max(one for one, _ in similar):.2f} similar")
    similarity, best = max(duplicates, key=lambda pair: sign * pair[1].figures.score)
    better = sign * score > sign * best.figures.score
    reason = f"it is {similarity:.2f} similar to {best.id} ({best.experiment}), and {'' if better else 'no '}better"
    return Verdict("new", better, reason)


def _generalises(solution: Solution, review: str) -> Verdict:
    if not solution.techniques and not solution.model:
        return Verdict("generalises", False, "neither the notes nor the code show a model or a technique")
    origin = "the reviewer's notes" if review else "the code"
    return Verdict("generalises", True, f"{', '.join(solution.techniques) or solution.model}; lesson from {origin}")


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
