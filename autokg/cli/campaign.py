from pathlib import Path
from typing import Annotated

import typer

from autokg.base import schema, statefile, usage
from autokg.base.config import Tool
from autokg.base.errors import UserError
from autokg.base.text import duration, figure
from autokg.cli import grammar, options
from autokg.loop.campaign import Campaign, Member
from autokg.views import layout, status


def command(
    sources: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR|ZIP]...", help="Each competition's files, or its workspace.")
    ] = None,
    time_limit: Annotated[str | None, typer.Option(metavar="8h", help="For all of them, over all restarts.")] = None,
    max_cost: Annotated[float | None, typer.Option(metavar="USD", min=0, help="For all of them.")] = None,
    max_rounds: Annotated[int | None, typer.Option(metavar="N", min=0, help="For each of them.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="TOOL", help="For every role.")] = None,
    model: Annotated[str | None, typer.Option(metavar="MODEL", help="For every role.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Only print where the campaign stands, as JSON.")] = False,
) -> None:
    """Work through several competitions under one budget and one memory, the easiest first.

    Their workspaces are made in the current folder. Ctrl-C stops, and the same command, or a bare
    `autokg campaign`, goes on from there.

    \b
    autokg campaign ~/Downloads/*.zip --time-limit 8h
    """
    folder = Path.cwd()
    if (folder / "competition.json").exists():
        raise UserError("this folder is one competition's workspace.", "Run a campaign in a folder of its own.")
    campaign = Campaign(folder, options.show)
    campaign.add(sources or [])
    state = campaign.state
    if not state.members:
        raise UserError(
            "there is no campaign here.", "Name the competitions: autokg campaign DIR|ZIP ... --time-limit 8h"
        )
    if as_json:
        options.show_json([_facts(campaign, member) for member in state.members])
        return
    schema.convert(Tool | None, agent, "--agent")
    state.time_limit = grammar.seconds(time_limit) if time_limit else state.time_limit
    state.max_cost = state.max_cost if max_cost is None else max_cost
    given = {"--max-rounds": max_rounds, "--agent": agent, "--model": model}
    state.options |= {flag: str(value) for flag, value in given.items() if value is not None}
    lock = folder / ".campaign.lock"
    if statefile.is_locked(lock):
        raise UserError("a campaign is already going in this folder.", "Wait for it, or stop it with Ctrl-C.")
    with statefile.locked(lock):
        finished = campaign.run()

    rows = [_facts(campaign, member) for member in sorted(state.members, key=lambda one: (one.turn is None, one.turn))]
    cells = [
        [row["name"], row["outcome"], row["metric"] or "", figure(row["best_cv"], row["best_se"]), row["scored"],
         duration(row["seconds"]), row["cost_text"]]
        for row in rows
    ]  # fmt: skip
    options.show("\n" + layout.table(["competition", "outcome", "metric", "cv", "experiments", "time", "cost"], cells))
    options.show("Each entry is submissions/best.* in the competition's workspace.")
    if any(row["outcome"] == "waiting" for row in rows):
        options.show("To go on: autokg campaign" + (", with a higher --time-limit or --max-cost" if finished else ""))
        raise typer.Exit(22 if finished else 0)
    if all(row["outcome"] == "failed" for row in rows):
        raise typer.Exit(1)


def _facts(campaign: Campaign, member: Member) -> statefile.Json:
    workspace = campaign.workspace(member)
    known = status.gather(workspace) if workspace.competition.exists() else {}
    return {
        **vars(member),
        "workspace": str(workspace.root),
        **{name: known.get(name) for name in ("metric", "best_cv", "best_se", "cost")},
        "scored": known.get("experiments", {}).get("scored", 0),
        "cost_text": usage.spend(workspace).cost_text(),
    }
