"""The five retention gates: ran, scored, improved, new, generalises."""

import math
from collections import defaultdict
from collections.abc import Iterable, Set

from cbr import extraction, files
from cbr.cases import Case, Context, Decision, Experiment, Figures, Outcome, Problem, Solution, Verdict, case_id
from cbr.program import Program
from cbr.text import digest, one_line, storable

_STANDARD_ERRORS = 2


class Peers:
    """The cases of one problem, for near-duplicate search. Each one's code is parsed at most once, into a bit set."""

    def __init__(self, cases: Iterable[tuple[Case, str]]) -> None:
        self._unparsed: dict[tuple[str, ...], list[tuple[Case, str]]] = defaultdict(list)
        self._parsed: dict[tuple[str, ...], list[tuple[Case, int, int, Set[object]]]] = defaultdict(list)
        self._bits: dict[str, int] = {}
        for case, source in cases:
            self.add(case, source)

    def add(self, case: Case, source: str) -> None:
        self._unparsed[case.solution.model, *case.solution.features].append((case, source))

    def similar(self, code: Program, solution: Solution) -> list[tuple[float, Case]]:
        """The cases with the same model, features and arguments, each with its code's cosine similarity to this."""
        key = (solution.model, *solution.features)
        for case, source in self._unparsed.pop(key, []):
            self._parsed[key].append((case, *self._facts(Program(source, case.modules))))
        mine, count, arguments = self._facts(code)
        return [
            ((mine & bits).bit_count() / math.sqrt(count * size or 1), case)
            for case, bits, size, given in self._parsed[key]
            if given == arguments
        ]

    def _facts(self, code: Program) -> tuple[int, int, Set[object]]:
        facts = code.facts()
        return sum(1 << self._bits.setdefault(fact, len(self._bits)) for fact in facts), len(facts), code.arguments()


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

    code, taught = Program(experiment.source, experiment.modules), storable(extraction.lesson(notes, experiment.id))
    review = taught or storable(extraction.remarks(notes, experiment.id))
    # The id is left out, or an experiment's name alone would count as a technique.
    solution = extraction.solution(code, experiment.name, review.replace(experiment.id, ""), experiment.tuned)
    figures = Figures(score, _finite(experiment.gain), _finite(experiment.gain_se), _finite(experiment.seconds))
    decision.outcome, improved = _improved(figures)
    # Only cases with the same model and features can be duplicates: in a long file, a new idea is a small edit.
    similar = (peers if isinstance(peers, Peers) else Peers(peers)).similar(code, solution)
    new = _new(problem, score, similar, threshold)
    general = _generalises(solution, review, bool(taught or (experiment.placing and experiment.placing.share)))
    decision.verdicts += [Verdict("scored", True, f"its {problem.metric} is {score:.6g}"), improved, new, general]
    decision.stored = new.passed and general.passed
    if not decision.stored:
        return decision, None
    lesson = review or f"{_method(solution)}: {improved.reason}."
    case = Case(
        identity, experiment.id, files.now(), problem, solution, figures, decision.outcome,
        storable(experiment.hypothesis or code.docstring), lesson, decision.verdicts, digest(experiment.source),
        experiment.adapted_from,
    )  # fmt: skip
    _add_context(case, experiment, code)
    return decision, case


def complete(case: Case, experiment: Experiment) -> None:
    """Add to a stored case what only its workspace knows: an earlier release kept none of it."""
    code = Program(experiment.source, experiment.modules)
    case.solution = extraction.solution(code, experiment.name, case.lesson.replace(experiment.id, ""), experiment.tuned)
    _add_context(case, experiment, code)


def _add_context(case: Case, experiment: Experiment, code: Program) -> None:
    context = experiment.context or Context()
    case.modules, case.author, case.traits = experiment.modules, experiment.author, context.traits
    case.task_file = context.task_file and storable(context.task_file)
    if experiment.context:
        case.bound_to = [*code.mentioned(context.columns, context.files), *experiment.builds_on]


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
        return Verdict("new", True, "no case of this task has its model, features and arguments")
    if not duplicates:
        return Verdict("new", True, f"the nearest case of this task is {max(one for one, _ in similar):.2f} similar")
    similarity, best = max(duplicates, key=lambda pair: sign * pair[1].figures.score)
    better = sign * score > sign * best.figures.score
    reason = f"it is {similarity:.2f} similar to {best.id} ({best.experiment}), and {'' if better else 'no '}better"
    return Verdict("new", better, reason)


def _generalises(solution: Solution, review: str, is_vouched_for: bool) -> Verdict:
    """A lesson, or weight in the entry, vouches for a technique that has no name yet."""
    if not solution.techniques and not solution.model and not is_vouched_for:
        return Verdict("generalises", False, "neither the notes nor the code show a model or a technique")
    origin = "the reviewer's notes" if review else "the code"
    return Verdict("generalises", True, f"{_method(solution)}; lesson from {origin}")


def _method(solution: Solution) -> str:
    return ", ".join([*solution.techniques, *solution.libraries]) or solution.model or "a method of its own"


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
