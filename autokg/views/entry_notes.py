"""What every view must say beside the entry's score: whether best.csv is its file, and what the user has decided."""

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import figure, listing, one_line
from autokg.base.workspace import Workspace
from autokg.experiments.controls import Controls
from autokg.referee import entry

_MOST_REASONS = 5


def of(workspace: Workspace, best: Json | None) -> list[str]:
    """Sentences, the most urgent first. Most entries have none."""
    best, lines = best or {}, []
    if best and not entry.is_intact(workspace, best):
        what = "has been changed or replaced" if workspace.best.exists() else "is missing"
        lines.append(f"{workspace.best_name} {what}, so this is not its score. `autokg blend` mends it.")
    try:
        controls = Controls.load(workspace)
    except UserError as error:
        return [*lines, one_line(str(error), 400)]
    if best and best.get("controls") != controls.digest:
        lines.append("The user's controls have changed since this entry was chosen. `autokg blend` applies them.")
    lines += best.get("problems", [])
    if best.get("pinned"):
        how = " Its CV takes the weights as given." if best.get("by_hand") and len(best["weights"]) > 1 else ""
        lines.append(f"The user has pinned the entry, so no new experiment joins it.{how}")
    if step := best.get("postprocess"):
        without = "" if step["cv_without"] is None else f" Without it, the CV is {figure(step['cv_without'])}."
        lines.append(f"The user's {step['name']} post-processes the entry.{without}")
    if excluded := controls.excluded:
        named = [f"{name} ({one_line(reason, 200)})" if reason else name for name, reason in excluded.items()]
        others = sorted({*best.get("excluded", [])} - excluded.keys())
        more = f", and with that {listing(others, 3)}" if others else ""
        lines.append(f"The user has excluded {listing(named[::-1], _MOST_REASONS)}{more}.")
    return lines + [f"Warning: {warning}" for warning in best.get("warnings", [])]
