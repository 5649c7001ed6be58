"""What each command does. Each returns its answer twice: as data for --json, and as text."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from cbr import files, knowledge, rendering
from cbr.cases import Case, Problem, Verdict
from cbr.errors import CbrError
from cbr.memory import Memory
from cbr.text import one_line

Answer = tuple[object, str]

_WHOLE = 10**7
_ORIGINS = {
    "own": "a workspace of yours",
    "starter": "the starter cases. Its code is never run",
    "other": "an archive, someone's git clone or an earlier release. Its code is never run",
}


def list_cases(memory: Memory, given: Namespace) -> Answer:
    if not given.starter:
        return _table(memory.cases(given.competition, given.outcome, given.limit))
    if not (starters := [case for case, _ in memory.starter.cases()]):
        return [], "No starter cases are in use. They come with `autokg cases`, unless a setting turns them off."
    wanted = (case for case in starters if given.competition in (None, case.problem.competition))
    ranked = sorted((case for case in wanted if given.outcome in (None, case.outcome)), key=lambda case: -case.quality)
    return _table(ranked[: given.limit])


def search(memory: Memory, given: Namespace) -> Answer:
    return _table(memory.search(" ".join(given.words), given.limit))


def show(memory: Memory, given: Namespace) -> Answer:
    case, code = memory.find(given.id)
    title = f"Case {case.id}: {case.experiment} on {case.problem.competition}, {case.created}"
    origin = memory.origin(case, code)
    lines = [title, *rendering.details(case), f"  Origin: {_ORIGINS[origin]}"]
    lines += (
        [f"  Bound to: {', '.join(case.bound_to)}, so autopilot does not run it elsewhere"] if case.bound_to else []
    )
    lines += [f"  Adapted from: {case.adapted_from}"] if case.adapted_from else []
    lines += ["Gates", *map(_verdict, case.verdicts)] if case.verdicts else []
    lines += ["", rendering.listing(case, code, with_task_file=True)]
    return {**asdict(case), "quality": case.quality, "origin": origin, "code": code}, "\n".join(lines).rstrip()


def forget(memory: Memory, given: Namespace) -> Answer:
    if not given.ids and given.competition is None:
        raise CbrError("nothing to forget was named.", "Give the ids of cases, or --competition NAME.")
    named = [memory.find(ref) for ref in given.ids]
    for case, code in named:
        if memory.origin(case, code) == "starter":
            remedy = f'To do without it, add "{case.problem.competition}" to the setting memory.leave_out.'
            raise CbrError(f"{case.id} is a starter case, which cannot be deleted.", remedy)
    identities = {case.id for case, _ in named}
    if given.competition is not None:
        cases = memory.cases(given.competition)
        if not cases and all(one.problem.competition != given.competition for one in memory.failures.all()):
            raise CbrError(f"nothing is remembered of {given.competition}.", "The command `list` shows the names.")
        identities |= {case.id for case in cases}
        memory.failures.forget(given.competition)
    memory.forget(identities, given.competition)
    return {"forgotten": sorted(identities)}, f"Cases forgotten: {len(identities)}."


def export(memory: Memory, given: Namespace) -> Answer:
    from cbr import archive

    count = archive.export(memory, given.file, given.competition)
    return {"file": str(given.file), "cases": count}, f"Cases written to {given.file}: {count}."


def load(memory: Memory, given: Namespace) -> Answer:
    from cbr import archive

    result = archive.load(memory, given.file)
    line = f"Cases added: {result.cases}. Known already: {result.duplicates}. Failures added: {result.failures}."
    return result, "\n".join([line, *(f"Passed over {one}" for one in result.damaged)])


def retrieve(memory: Memory, given: Namespace) -> Answer:
    path = given.task or _in_workspace(given, "competition.json", "--task")
    try:
        problem = files.build(Problem, asdict(Problem.of(json.loads(path.read_bytes()))))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{path} does not describe a competition ({type(error).__name__}: {error})."
        raise CbrError(cause, "Give the competition.json of a workspace.") from None
    query = " ".join(given.query)
    matches, pitfalls = memory.retrieve(problem, query, given.exclude), memory.pitfalls(problem, query, given.exclude)
    nothing = "No case is similar enough." if memory.settings.injects else "Retrieval is switched off."
    text = (memory.code if given.code else memory.summaries)(matches) or nothing
    data = {"retrieval": memory.settings.injects, "matches": matches, "failures": pitfalls}
    return data, f"{text}\n\nFailures\n{pitfalls}" if pitfalls else text


def failures(memory: Memory, _: Namespace) -> Answer:
    groups = memory.failures.groups()
    return groups, rendering.failures(groups, _WHOLE) or "No failures."


def verdicts(memory: Memory, given: Namespace) -> Answer:
    decisions, lines = memory.decisions()[::-1][: given.limit], []
    for one in decisions:
        fate = f"kept as {one.id}" if one.kept else f"stored as evidence, {one.id}" if one.stored else "rejected"
        lines += [f"{one.experiment} on {one.competition}: {fate}", *map(_verdict, one.verdicts)]
    return [{**asdict(one), "kept": one.kept} for one in decisions], "\n".join(lines) or "No verdicts."


def list_findings(_: Memory, given: Namespace) -> Answer:
    return _findings(_knowledge(given).findings(getattr(given, "category", None)))


def search_findings(_: Memory, given: Namespace) -> Answer:
    return _findings(_knowledge(given).search(" ".join(given.words), getattr(given, "category", None)))


def add_finding(_: Memory, given: Namespace) -> Answer:
    added = _knowledge(given).add(getattr(given, "category", "insights"), given.text, given.round, given.evidence)
    return {"added": added}, "Added." if added else "That is known already."


def _knowledge(given: Namespace) -> knowledge.Knowledge:
    path = getattr(given, "file", None) or given.knowledge
    return knowledge.Knowledge(path or _in_workspace(given, "knowledge_base.json", "--file"))


def _in_workspace(given: Namespace, name: str, option: str) -> Path:
    if given.workspace:
        return given.workspace / name
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / name).exists() or (folder / ".autokg" / "config.json").exists():
            return folder / name
    raise CbrError(f"there is no {name} here or above.", f"Run this in a workspace, or give {option} FILE.")


def _findings(lists: dict[str, list[knowledge.Finding]]) -> Answer:
    sections = [
        "\n".join([name, *(f"- {knowledge.line(one, _WHOLE)}" for one in found)])
        for name, found in lists.items()
        if found
    ]
    return lists, "\n\n".join(sections) or "No findings."


def _verdict(verdict: Verdict) -> str:
    return f"  {verdict.gate}: {'yes' if verdict.passed else 'no'}, {verdict.reason}"


def _table(cases: list[Case]) -> Answer:
    rows = [["id", "competition", "experiment", "outcome", "score", "quality"]]
    for case in cases:
        names = [one_line(name, 32) for name in (case.problem.competition, case.experiment)]
        score = f"{case.problem.metric} {case.figures.score:.5g}"
        rows.append([case.id, *names, case.outcome, score, f"{case.quality:.2f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return cases, "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows) if cases else "No cases."
