"""Which experiments' files cleanup must keep."""

import re
from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.controls import Controls
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Summary, clone_of
from autokg.referee import entry
from autokg.referee.blending import shortlists

_BEST, _NEWEST = 40, 20


def of(workspace: Workspace, competition: Competition, rows: list[Summary]) -> tuple[set[str], set[str]]:
    """The experiments that keep all files, and those that keep their predictions for later blends."""
    ranked = ledger.contenders(workspace, rows, competition)
    newest = sorted(ranked, key=lambda row: row.finished or "")[-_NEWEST:]
    for_blending = {row.id for row in (*ranked[:_BEST], *newest)} | shortlists.listed(workspace, competition)
    keep_all = _in_progress(workspace, rows) | _submitted(workspace, rows) | {row.id for row in ranked[:1]}
    keep_all |= {row.id for row in rows if row.status == "scored" and not row.audit and not row.smoke}
    keep_all |= {row.id for row in rows if row.audit == "unverified" and not row.stacked_on}
    keep_all |= {parent for row in rows if row.status in ("scored", "unscored") for parent in row.stacked_on or ()}
    # Removing another clone's files would remove them there too, at the next merge.
    keep_all |= {row.id for row in rows if clone_of(row.id) != workspace.clone}
    # So that the user's decisions can be followed, and undone.
    controls = Controls.load(workspace)
    barred = controls.barred(workspace, rows)
    keep_all |= barred | controls.pinned
    for_blending |= {row.id for row in [row for row in ranked if row.id not in barred][:_BEST]}
    best = entry.read(workspace, competition)
    if not best or not entry.has_considered(best, ranked):
        # An experiment that the blender has not yet considered may still join the blend.
        keep_all |= {row.id for row in ranked} - shortlists.weighed(workspace, competition)
    return keep_all | _dependencies(workspace, rows, keep_all | for_blending), for_blending


def _in_progress(workspace: Workspace, rows: list[Summary]) -> set[str]:
    found = {name for row in rows if row.status == "queued" for name in (row.id, row.parent) if name}
    if workspace.is_running():
        now = workspace.progress()["round"]
        found |= {row.id for row in rows if row.round == now}
    return found


def _submitted(workspace: Workspace, rows: list[Summary]) -> set[str]:
    """The members of each submission, and of the entry, even if that is from before a change of the task."""
    entries, found = leaderboard.everything(workspace), set()
    with suppress(UserError):
        entries.append(statefile.read(workspace.state / "entry.json"))
    for sent in entries:
        name = sent.get("id") or ""
        found |= {name, *(sent.get("carried", sent).get("weights") or ())}
        # A blend that was recorded without its weights may hold any experiment up to its number.
        if not sent.get("weights") and (blend := re.fullmatch(r"(?:blend|stack)-(\d+)", name)):
            found |= {row.id for row in rows if row.status == "scored" and row.number <= int(blend[1])}
    return found


def _dependencies(workspace: Workspace, rows: list[Summary], readers: set[str]) -> set[str]:
    """The experiments whose files these may read, directly or not: those that their code names or may stack on."""
    scored = [row.id for row in rows if row.status == "scored"]
    # Only a queued experiment's base models are unknown: a finished one's are in its record.
    queued = {row.id for row in rows if row.status == "queued"}
    found: set[str] = set()
    unread = set(readers)
    while unread:
        reader = unread.pop()
        source = b"\n".join(ExperimentFolder.of(workspace, reader).sources()).decode(errors="replace")
        named = set(ledger.ids_in(source))
        if reader in queued and re.search(r"\.oof\s*\(", source):
            named |= set(scored)
        unread |= named - found - readers
        found |= named
    return found
