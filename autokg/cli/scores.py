import os
from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.views import scores


def command(
    everything: Annotated[bool, typer.Option("--all", help="List every ranked experiment, not only the best.")] = False,
    private: Annotated[bool, typer.Option("--private", help="Reveal a local host's private scores.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show the entry, the experiments by cross-validation score, and the submissions with their rank.

    \b
    autokg scores
    autokg scores --all --json
    """
    workspace = Workspace.find()
    facts = scores.gather(workspace)
    if private:
        competition = Competition.load(workspace)
        if os.environ.get("AUTOKG_ROLE") or (competition.host or {}).get("kind") != "local":
            raise UserError("private scores are only for a person with a local host.", "Leave out --private.")
        from autokg.contest.hosts.local import open_host

        host = open_host(workspace, competition)
        for row in leaderboard.scored(facts["submissions"]):
            row["private"] = host.score(workspace.root / row["file"], "private")
        if facts["entry"]:
            facts["entry"]["private"] = host.score(workspace.best, "private")
    options.show_json(facts) if as_json else options.show(scores.render(facts, None if everything else 20))
