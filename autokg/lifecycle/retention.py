"""Which experiments' files must stay, whatever is cleaned away."""

import re
from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Summary
from autokg.referee import entry
from autokg.referee.blending import shortlists

_BEST, _NEWEST = 40, 20


def of(workspace: Workspace, competition: Competition, rows: list[Summary]) -> tuple[set[str], set[str]]:
    """Those that stay whole, and those that keep their predictions because the next blends will draw on them."""
    ranked = ledger.rank(rows, competition)
    newest = sorted(ranked, key=lambda row: row.finished or "")[-_NEWEST:]
    for_blending = {row.id for row in (*ranked[:_BEST], *newest)} | shortlists.listed(workspace, competition)
    whole = _in_hand(workspace, rows) | _entered(workspace) | {row.id for row in ranked[:1]}
    whole |= {row.id for row in rows if row.status == "scored" and not row.audit and not row.smoke}
    whole |= {row.id for row in rows if row.audit == "unverified" and not row.stacked_on}
    whole |= {parent for row in rows if row.status == "scored" for parent in row.stacked_on or ()}
    best = entry.read(workspace, competition)
    if not best or not entry.has_considered(best, ranked):
        # None has lost before the blend has weighed it.
        whole |= {row.id for row in ranked} - shortlists.weighed(workspace, competition)
    return whole | _read_by(workspace, rows, whole | for_blending), for_blending


def _in_hand(workspace: Workspace, rows: list[Summary]) -> set[str]:
    found = {name for row in rows if row.status == "queued" for name in (row.id, row.parent) if name}
    if workspace.is_running():
        now = workspace.progress()["round"]
        found |= {row.id for row in rows if row.round == now}
    return found


def _entered(workspace: Workspace) -> set[str]:
    """The members of each submission, and of the entry, even if that is from before a change of the task."""
    entries, found = leaderboard.everything(workspace), set()
    with suppress(UserError):
        entries.append(statefile.read(workspace.state / "entry.json"))
    for sent in entries:
        name = sent.get("id") or ""
        found |= {name, *(sent.get("carried", sent).get("weights") or ())}
    return found


def _read_by(workspace: Workspace, rows: list[Summary], readers: set[str]) -> set[str]:
    """The experiments whose files these may read, directly or not: those that their code names or may stack on."""
    scored = [row.id for row in rows if row.status == "scored"]
    # What a finished one has stacked on is on record.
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
