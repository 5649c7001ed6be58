"""autokg blend"""

from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.referee import entry
from autokg.views import results


def command(as_json: options.AsJson = False) -> None:
    """Blend the scored experiments, and bring submissions/best.csv up to date. A run does this each round.

    \b
    autokg blend
    """
    workspace = Workspace.find()
    best = entry.settle(workspace)
    if as_json:
        options.show_json(results.entry_facts(best))
    else:
        options.show(f"submissions/best.csv: {results.entry_line(Competition.load(workspace), best)}")
        for name, weight in sorted(best["weights"].items(), key=lambda item: -item[1]):
            options.show(f"  {weight:4.0%}  {name}")
