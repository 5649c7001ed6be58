"""Autopilot as the planner."""

from autokg.agents.autopilot import directives, networks, policy, recall
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import figure, listing, one_line
from autokg.toolkit.registry import PARTS, having


def run(state: RunState) -> None:
    if not state.suited:
        return _decline(state)
    networks.prepare(state)
    moves = policy.choose(state)
    if not moves and networks.wait(state, state.seconds_left):
        networks.prepare(state)
        moves = policy.choose(state)
    asked, playbook = directives.asked(state.comments), state.playbook
    playbook.round, playbook.requested = state.round, [move.name for move in moves if move.parts & asked]
    playbook.add(moves)
    answers = [_answer(state, comment, moves) for comment in state.comments if not comment["read"]]
    lines = [f"# Plan for round {state.round}", ""]
    if (best := state.entry) and best["cv"] is not None:
        lines += [f"The entry to beat: {state.competition.metric} {figure(best['cv'], best['se'])}.", ""]
    if answers:
        lines += ["## Comments", "", *answers, ""]
    lines += ["## Hypotheses", ""]
    for place, move in enumerate(moves, 1):
        parent = row.id if (row := state.scored.get(move.parent or "")) else None
        parent = parent or next((earlier.name for earlier in moves[: place - 1] if earlier.name == move.parent), None)
        lines += [f"{place}. **{move.name}** ({f'improve; parent: {parent}' if parent else 'new approach'})"]
        record = f" It did well on similar tasks (case {case})." if (case := recall.case_of(state, move)) else ""
        lines += [f"   {move.hypothesis}{record}"]
    if not moves:
        lines.append("None: every move that suits this task has been tried.")
        statefile.write(state.workspace.answer, {"exhausted": True})
    statefile.write_text(state.folder / "plan.md", "\n".join(lines) + "\n")
    print(*answers, f"Plan: {', '.join(move.name for move in moves) or 'nothing is left'}", sep="\n")
    return None


def _decline(state: RunState) -> None:
    """Ends the run on a task for which autopilot has no move, and says what can go on with it."""
    needs = {
        "opaque": "has no model for this task's predictions, which are not numbers or classes",
        "puzzle": "has no solver for a puzzle",
        "unscored": "cannot improve an entry that only the host can score",
    }
    ways = {
        "autokg run --agent claude": "have a language model write experiments",
        "autokg experiment run FILE.py": "run one of your own",
    }
    if not state.competition.is_known:
        ways = {
            "autokg run --agent claude": "have a language model write the task file",
            "autokg task --task FILE.py": "give your own; `autokg task --example` shows the format",
        }
    cause = needs.get(state.competition.kind, "needs a task file for these files")
    lines = [f"Autopilot {cause}. The entry stays as it is. Next, one of these:"]
    lines += [f"    {command:<31}{effect}" for command, effect in ways.items()]
    statefile.write(state.workspace.answer, {"exhausted": True})
    statefile.write_text(state.folder / "plan.md", f"# Plan for round {state.round}\n\n" + "\n\n".join(lines) + "\n")
    print(*lines, sep="\n")


def _answer(state: RunState, comment: Json, moves: list[Move]) -> str:
    wanted, unwanted = directives.of(comment["text"])
    planned = [move for move in moves if move.parts & wanted]
    said = [f"Leaving out {listing(sorted(unwanted))} from now on."] if unwanted else []
    said += [f"Trying {listing(move.name for move in planned)}."] if planned else []
    # One word, such as "pretrained", names the parts for every sort of input.
    if awaited := wanted & networks.awaited(state):
        said.append(f"{listing(sorted(awaited))} can follow once a download has succeeded.")
    if awaited or any(move.has("downloads") for move in planned):
        wanted -= having("downloads")
    for part in sorted(wanted.difference(*(move.parts for move in planned))):
        if part in state.unusable:
            said.append(f"{part} needs the package {PARTS[part].library}, which is missing here or has failed.")
        else:
            said.append(f"No untried move with {part} suits this task.")
    if directives.ENSEMBLES.search(comment["text"]):
        said.append("The referee blends after every round, and stacks where that is better beyond noise.")
    said = said or ["Autopilot cannot follow this: it understands only the names of its models and techniques."]
    return f'- {comment["id"]}: "{one_line(comment["text"], 80)}" {" ".join(said)}'
