"""The laboratory's part of a brief: the essence of the entry's errors, and the notebook that is to be ported."""

import time
from contextlib import suppress

from autokg.base.text import clip
from autokg.base.workspace import Workspace
from autokg.board import borrowed
from autokg.contest.competition import Competition
from autokg.experiments import notebooks
from autokg.experiments.record import Summary
from autokg.referee.lab import stored
from autokg.views import lab

_PATIENCE = 25
_SLICES, _FEATURES = 4, 12


def prepare(workspace: Workspace, deadline: float | None) -> None:
    """Brings the analysis up to date, unless the call would lose more than a tenth of its time."""
    stored.refresh(workspace, min(_PATIENCE, (deadline - time.time()) / 10) if deadline else _PATIENCE)


def values(
    workspace: Workspace, competition: Competition, rows: list[Summary], may_borrow: bool = True
) -> dict[str, str]:
    found = dict.fromkeys(("errors", "to_port", "port_credit", "port_needs"), "")
    # Agents can write any file, so the stored analysis has no trusted shape.
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        found["errors"] = clip(_essence(workspace, competition), 3000)
    waiting = (one for one in borrowed.listed(workspace, rows) if one.state == "waiting")
    if may_borrow and competition.is_known and (notebook := next(waiting, None)):
        with suppress(OSError):
            needs = notebooks.needs(workspace, notebooks.lines_of(workspace.root / notebook.path))
            found |= {"to_port": notebook.path, "port_credit": notebook.credit}
            found["port_needs"] = clip("\n".join(f"- {need}" for need in needs), 3000)
    return found


def _essence(workspace: Workspace, competition: Competition) -> str:
    lines = []
    if found := stored.read(workspace, competition):
        shares = found["loss_in_worst"]
        lines.append(f"Of {found['id']}: the worst 1% of the rows have {shares['1%']:.0%} of the {found['loss']}.")
        lines += [
            f"{lab.where(one)}: {one['share_of_rows']:.0%} of the rows, {one['share_of_loss']:.0%} of the loss."
            for one in found["slices"][:_SLICES]
        ]
        lines += [f"Biased where {lab.where(one)}: {lab.bias(one)}." for one in found["biases"][:_SLICES]]
        if mistakes := found.get("confusion", {}).get("commonest"):
            lines.append(f"Most often taken: {'; '.join(map(lab.mistake, mistakes[:3]))}.")
    if leaning := stored.importance_of_entry(workspace, competition):
        lines.append(f"{leaning[0]} leans on: {lab.leading_features(leaning[1][0], _FEATURES)}.")
    return "\n".join(lines)
