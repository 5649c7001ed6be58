"""Renders cases and failures for a prompt, within a budget of characters. Stored text is never truncated."""

import json
import re
from collections.abc import Sequence

from cbr.cases import Case, Match
from cbr.failures import Group, headline
from cbr.text import clip, fitting, one_line, printable

_SCOPES = {"competition": "this competition", "similar": "a similar task", "general": "a general lesson"}


def summaries(matches: Sequence[Match], budget: int) -> str:
    blocks = [printable("\n".join([f"- {_title(match)}", *details(match.case)])) for match in matches]
    shares = _shares([len(block) + 1 for block in blocks], budget)
    return "\n".join(clip(block, share - 1) for block, share in zip(blocks, shares, strict=True) if share > 1)


def code(matches: Sequence[Match], budget: int) -> str:
    parts = []
    for match in matches:
        text = listing(match.case, match.code)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        opening = printable(f"{_title(match)}\n{fence}python\n")
        parts.append((opening, printable(text), f"\n{fence}\n"))
    blocks = []
    shares = _shares([len("".join(part)) for part in parts], budget)
    for (opening, source, closing), share in zip(parts, shares, strict=True):
        if (room := share - len(opening) - len(closing)) > 0:
            blocks.append(opening + clip(source, room) + closing)
    return "".join(blocks).rstrip()


def listing(case: Case, code: str, *, with_task_file: bool = False) -> str:
    """A case's code, followed by each of its modules under a comment that names it."""
    others = {f"module {path}": text for path, text in case.modules.items()}
    others |= {"its task file": case.task_file} if with_task_file and case.task_file else {}
    return "\n\n\n".join([code.rstrip(), *(f"# ---- {name} ----\n{text.rstrip()}" for name, text in others.items())])


def failures(groups: Sequence[Group], budget: int) -> str:
    blocks = []
    for group in groups:
        example = group.example
        times = "once" if group.count == 1 else f"{group.count} times"
        block = f"- {one_line(headline(example.error), 300)} ({times}, as in {one_line(example.name, 60)})"
        if example.fix:
            block += "\n  Fixed by:\n    " + clip(example.fix, min(800, budget // 3)).replace("\n", "\n    ")
        blocks.append(printable(block))
    return "\n".join(fitting(blocks, budget))


def _title(match: Match) -> str:
    case = match.case
    origin = f"{one_line(case.problem.competition, 60)} ({_SCOPES[match.scope]}, similarity {match.similarity:.2f})"
    return f"Case {case.id}: {one_line(case.solution.name, 60)} on {origin}"


def details(case: Case) -> list[str]:
    problem, figures = case.problem, case.figures
    columns = ", ".join(f"{count} {name}" for name, count in sorted(problem.column_types.items()))
    result = [case.outcome, f"{problem.metric} {figures.score:.5g} there"]
    if figures.gain is not None:
        result.append(f"gain {figures.gain:+.3g}" + ("" if figures.gain_se is None else f" ± {figures.gain_se:.2g}"))
    if figures.share:
        result.append(f"{figures.share:.0%} of the entry")
    if figures.seconds is not None:
        result.append(f"{figures.seconds:.0f} s")
    reuses = list(case.reuse.values())
    settings = [
        f"{part}({', '.join(f'{name}={json.dumps(value)}' for name, value in given.items())})"
        for part, given in case.solution.settings.items()
    ]
    lines = {
        "Task": f"{problem.kind}, {problem.rows:,} rows; columns: {columns}",
        "Data": ", ".join(case.traits),
        "Hypothesis": case.hypothesis,
        "Model": case.solution.model,
        "Techniques": ", ".join(case.solution.techniques),
        "Features": ", ".join(case.solution.features),
        "Libraries": ", ".join(case.solution.libraries),
        "Settings": one_line(", ".join(settings), 300),
        "Result": ", ".join(result),
        "Reuse": ", ".join(f"{reuses.count(outcome)} {outcome}" for outcome in sorted(set(reuses))),
        "Lesson": case.lesson,
    }
    return [f"  {label}: {' '.join(text.split())}" for label, text in lines.items() if text]


def _shares(sizes: Sequence[int], budget: int) -> list[int]:
    """Max-min fair shares of the budget: what short items do not need goes to the long ones."""
    shares = [0] * len(sizes)
    for done, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[at] = min(sizes[at], budget // (len(sizes) - done))
        budget -= shares[at]
    return shares
