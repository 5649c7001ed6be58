from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.referee import entry, queue
from autokg.views import entry_notes, results

_UNVERIFIED = (
    "Unverified members were imported, or stack on an import. The entry's CV is only as true as they are."
    "\nTo take an import out: autokg experiment import --remove ID"
)
_NO_BLEND = {
    "puzzle": "a puzzle's entry is its best solution",
    "unscored": "only the host can score this task",
    "unknown": "the task is not known yet (see autokg task)",
}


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
        options.show_json({**results.entry_facts(workspace, best), "unverified": unverified, "notes": notes})
        return
    competition = Competition.load(workspace)
    options.show(f"{workspace.best_name}: {results.entry_line(competition, best)}")
    if not competition.traits.is_validated:
        options.show("\n".join([f"Nothing is blended: {_NO_BLEND[competition.kind]}.", *notes]))
        return
    for name, weight in sorted(best["weights"].items(), key=lambda item: -item[1]):
        options.show(f"  {weight:4.0%}  {name}{'  (unverified)' if name in unverified else ''}")
    for note in notes:
        options.show(note)
    if unverified:
        options.show(_UNVERIFIED)
