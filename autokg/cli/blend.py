from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.referee import entry, queue
from autokg.views import entry_notes, results

_UNVERIFIED = (
    "Unverified members were imported, or stack on an import. The entry's CV is only as true as they are."
    "\nTo take an import out: autokg experiment import --remove ID"
)


def command(as_json: options.AsJson = False) -> None:
    """Find the best blend or stack of all scored experiments, and bring submissions/best.csv up to date.

    Its CV is from rows that neither the choice of members, the weights nor the thresholds saw. A run blends each round,
    but searches all experiments only now and then.

    \b
    autokg blend
    autokg blend --json
    """
    workspace = Workspace.find()
    with options.busy("Blending"):
        best = entry.settle(workspace)
        if best["weights"] and not best.get("weighed_all"):
            best = queue.ask(workspace, "settle", afresh=True)
    unverified, notes = best.get("unverified", []), entry_notes.of(workspace, best)
    if as_json:
        options.show_json({**results.entry_facts(best), "unverified": unverified, "notes": notes})
        return
    options.show(f"submissions/best.csv: {results.entry_line(Competition.load(workspace), best)}")
    for name, weight in sorted(best["weights"].items(), key=lambda item: -item[1]):
        options.show(f"  {weight:4.0%}  {name}{'  (unverified)' if name in unverified else ''}")
    for note in notes:
        options.show(note)
    if unverified:
        options.show(_UNVERIFIED)
