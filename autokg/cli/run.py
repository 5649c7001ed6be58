"""Usage: autokg run [--time-limit 90s|30m|8h] [--max-rounds N] [--max-cost USD] [--agent A] [--model M]
                  [--monitor] [--detach]

Improves the entry round after round, from wherever the last run stopped.

  --time-limit   for the whole run, start-up and the last blend included
  --max-rounds   end after round N (default: round.max_rounds)
  --max-cost     end once the workspace's agent calls have cost this much in all; it is remembered until
                 another figure, or `none`, is given
  --agent        claude, codex, gemini, cursor-agent, api, autopilot or command, for every role
  --model        the model, for every role
  --monitor      run it in the dashboard, which you can leave and come back to
  --detach       run it in the background, where it outlives this terminal

Examples:
  autokg run --time-limit 10m
  autokg --monitor run --agent claude --model opus --max-cost 25

Exits 0 after --kill or when autopilot has nothing left to try, 1 on an error, 21 at the round limit, and
22 at the time or cost limit, or just before the competition's deadline.
"""

import re

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import grammar


def main(given: grammar.Arguments) -> None:
    """Parse the options for lib/run.sh, which does the run."""
    grammar.to_bash(**variables(given.options), WORKSPACE=Workspace.find().root)


def variables(options: dict[str, str]) -> dict[str, object]:
    rounds, cost = options.get("--max-rounds"), options.get("--max-cost")
    if rounds is not None and not re.fullmatch(r"[0-9]{1,9}", rounds):
        raise UserError(f"--max-rounds {rounds} is no whole number.", "Give one such as 10.")
    if cost is not None and not re.fullmatch(r"\$?((0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?|none)", cost):
        raise UserError(f"--max-cost {cost} is no amount.", "Give US dollars, such as 25 or 0.50.")
    return {
        "RUN_AGENT": options.get("--agent", ""),
        "RUN_MODEL": options.get("--model", ""),
        "RUN_MAX_ROUNDS": int(rounds) if rounds else "",
        "RUN_MAX_COST": (cost or "").removeprefix("$"),
        "RUN_LENGTH": round(1000 * grammar.seconds(options["--time-limit"])) if "--time-limit" in options else 0,
        "RUN_MONITOR": "yes" if "--monitor" in options else "",
        "RUN_DETACH": "yes" if "--detach" in options else "",
        "RUN_OPTIONS": [f"{flag}={value}" for flag, value in options.items() if flag in grammar.RUN_OPTIONS],
    }
