"""Autopilot as the planner."""

from autokg.agents.autopilot import policy
from autokg.agents.autopilot.moves import Move
from autokg.agents.autopilot.position import Position
from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import figure, listing, one_line


def play(position: Position) -> None:
    moves = policy.choose(position)
    answers = [_answer(comment, moves) for comment in position.comments if not comment["read"]]
    lines = [f"# Plan for round {position.round}", ""]
    if best := position.entry:
        lines += [f"The entry to beat: {position.competition.metric} {figure(best['cv'], best['se'])}.", ""]
    if answers:
        lines += ["## Comments", "", *answers, ""]
    lines += ["## Hypotheses", ""]
    for place, move in enumerate(moves, 1):
        parent = position.scored.get(move.parent or "", {}).get("id")
        parent = parent or next((earlier.name for earlier in moves[: place - 1] if earlier.name == move.parent), None)
        lines += [f"{place}. **{move.name}** ({f'improve; parent: {parent}' if parent else 'new approach'})"]
        advice = position.advice.get(move.name)
        record = f" It did well on similar tasks (case {advice.cases[0]})." if advice and advice.score > 0 else ""
        lines += [f"   {move.hypothesis}{record}"]
    if not moves:
        lines.append("None: every move that suits this task has been tried.")
        statefile.write(position.workspace.answer, {"exhausted": True})
    statefile.write_text(position.folder / "plan.md", "\n".join(lines) + "\n")
    print(*answers, f"Plan: {listing(move.name for move in moves) or 'nothing is left'}", sep="\n")


def _answer(comment: Json, moves: list[Move]) -> str:
    wanted, unwanted = policy.wishes(comment["text"])
    planned = [move.name for move in moves if move.model in wanted]
    parts = [f"Leaving out {listing(sorted(unwanted))} from now on."] if unwanted else []
    if planned:
        parts.append(f"Trying {listing(planned)}.")
    elif wanted:
        parts.append(f"No untried move with {listing(sorted(wanted))} suits this task and the time that is left.")
    reply = " ".join(parts) or "Autopilot cannot follow this: it understands only the names of its own models."
    return f'- {comment["id"]}: "{one_line(comment["text"], 80)}" {reply}'
