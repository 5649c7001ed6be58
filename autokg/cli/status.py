from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.views import status


def command(as_json: options.AsJson = False) -> None:
    """Show what the run is doing or waiting for, the best score, and what it has cost.

    \b
    autokg status
    autokg status --json | jq .best_cv
    """
    facts = status.gather(Workspace.find())
    options.show_json(facts) if as_json else options.show(status.render(facts))
