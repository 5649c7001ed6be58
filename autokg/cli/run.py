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

Exits 0 after --kill or when autopilot has nothing left to try, 1 on an error or when a model has written no
working task file, 21 at the round limit, and 22 at the time or cost limit, or just before the
competition's deadline.
"""

import re

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace, autokg_command
from autokg.cli import detach, grammar, launch, monitor, tmux


def main(given: grammar.Arguments) -> None:
    arguments, workspace = loop_arguments(given.options), Workspace.find()
    command = autokg_command("__run", workspace.root, *arguments)
    # With no terminal to show a dashboard on, and no tmux to keep one for later, the run prints its plain lines.
    wants_dashboard = "--monitor" in given.options
    wants_window = wants_dashboard and tmux.is_available()
    if wants_dashboard and monitor.has_terminal() and "--detach" not in given.options:
        detach.start(workspace, command, in_dashboard=True)
        monitor.open_dashboard(workspace)
    elif wants_window or "--detach" in given.options:
        detach.report(workspace, detach.start(workspace, command, in_dashboard=False))
        if wants_window:
            tmux.window(workspace)
    else:
        launch.exec_bash(command)


def loop_arguments(options: dict[str, str]) -> list[object]:
    """Check the options, and put them in the order that `run_main` in lib/run.sh takes."""
    rounds, cost = options.get("--max-rounds"), options.get("--max-cost")
    if rounds is not None and not re.fullmatch(r"[0-9]{1,9}", rounds):
        raise UserError(f"--max-rounds {rounds} is no whole number.", "Give one such as 10.")
    if cost is not None and not re.fullmatch(r"\$?((0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?|none)", cost):
        raise UserError(f"--max-cost {cost} is no amount.", "Give US dollars, such as 25 or 0.50.")
    length = round(1000 * grammar.seconds(options["--time-limit"])) if "--time-limit" in options else 0
    agent, model = options.get("--agent", ""), options.get("--model", "")
    return [length, int(rounds) if rounds else "", (cost or "").removeprefix("$"), agent, model]
