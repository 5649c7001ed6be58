"""The clerk's steps for a round without experiments. `lib/pauses.sh` decides what to skip, and how long to wait."""

import re

from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.referee import entry
from autokg.views import files, reviews, summary

# At the start of a line, after any Markdown.
_NO_EXPERIMENT = re.compile(r"(?im)^[\W_\d]*(no new experiments?|nothing is left)[*_` ]*(?:[:.][*_` ]*(.*))?$")


def read_plan(workspace: Workspace, round: int) -> Json:
    """Whether the plan asks for no experiment, and why. A hypothesis, which the user may add, overrules that."""
    plan = files.read(workspace.round(round) / "plan.md")
    found = _NO_EXPERIMENT.search(plan)
    if not found or any(not _NO_EXPERIMENT.match(line) for line in summary.bullets(plan, "Hypotheses")):
        return {"is_empty": False}
    is_exhausted = found[1].lower().startswith("nothing")
    return {"is_empty": True, "is_exhausted": is_exhausted, "reason": one_line(found[2] or "", 300)}


def news(workspace: Workspace, round: int, known_comments: list[str]) -> Json:
    """What has happened that no agent has seen."""
    due = reviews.due(workspace, ledger.rows(workspace), round)
    best = entry.read(workspace, Competition.load(workspace))
    return {
        "has_results": bool(reviews.finished(due)),
        "has_comments": any(one["id"] not in known_comments for one in workspace.unread_comments()),
        "has_entry": bool(best and not reviews.has_seen(workspace, best)),
    }
