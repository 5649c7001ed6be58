"""Where a workspace stands."""

import time
from collections import Counter
from contextlib import suppress

from autokg.base import config, usage
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration, figure
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import board, entry, experiments, ledger
from autokg.views import layout


def gather(workspace: Workspace) -> Json:
    competition, progress, running = Competition.load(workspace), workspace.progress(), workspace.is_running()
    best, sent, spent = entry.read(workspace, competition) or {}, board.submissions(workspace), usage.spend(workspace)
    slots = None
    with suppress(UserError):
        slots = board.slots_left(workspace, config.load(workspace).kaggle) if competition.host else None
    return {
        "competition": competition.name,
        "metric": competition.metric,
        "direction": competition.direction,
        "running": running,
        "round": progress["round"],
        "phase": progress["phase"],
        "loop": progress["loop"],
        **{name: progress.get(name) if running else None for name in ("pid", "agent", "waiting")},
        "started": progress.get("started"),
        "ended": None if running else progress.get("ended"),
        "best_id": best.get("id"),
        "best_cv": best.get("cv"),
        "best_se": best.get("se"),
        "board": sent[-1]["board"] if sent else None,
        "submissions_left_today": slots,
        "experiments": dict(Counter(row["status"] for row in ledger.rows(workspace))),
        "queue": {identity: experiments.progress(workspace, identity) for identity in experiments.pending(workspace)},
        "unread_comments": len(workspace.unread_comments()),
        "calls": spent.calls,
        "tokens": spent.tokens,
        "tokens_today": spent.tokens_today,
        "cost": None if spent.calls_of_unknown_cost else spent.known_cost,
        "known_cost": spent.known_cost,
        "calls_of_unknown_cost": spent.calls_of_unknown_cost,
        "max_cost": progress.get("max_cost"),
    }


def render(facts: Json) -> str:
    rows = [("Competition", f"{facts['competition']} ({facts['direction']} {facts['metric']})"), ("Run", _run(facts))]
    if waiting := facts["waiting"]:
        more = f" ({duration(max(0, waiting['until'] - time.time()))} more)" if waiting["until"] else ""
        rows.append(("Waiting", waiting["cause"] + more))
    best = f"{figure(facts['best_cv'], facts['best_se'])}, {facts['best_id']}, in submissions/best.csv"
    rows.append(("Best CV", best if facts["best_id"] else "none yet"))
    if facts["submissions_left_today"] is not None:
        last = "nothing sent yet" if facts["board"] is None else f"{figure(facts['board'])} for the last submission"
        rows.append(("Board", f"{last}; {facts['submissions_left_today']} left today"))
    rows.append(("Experiments", ", ".join(f"{n} {status}" for status, n in facts["experiments"].items()) or "none"))
    if facts["queue"]:
        rows.append(("Queue", layout.table(None, list(facts["queue"].items())[:5])))
    if facts["calls"]:
        spent = usage.Spend(*(facts[name] for name in usage.Spend.__dataclass_fields__))
        limit = "" if facts["max_cost"] is None else f" (limit ${facts['max_cost']:.2f})"
        rows.append(("Spent", spent.text() + limit))
    rows.append(("Comments", f"{facts['unread_comments']} unread"))
    return layout.fields(rows)


def _run(facts: Json) -> str:
    place = (
        f"after round {facts['round']}" if facts["phase"] == "done" else f"in round {facts['round']}, {facts['phase']}"
    )
    if facts["running"]:
        who = f" ({facts['agent']}, attempt {max(1, facts['loop'])})" if facts["agent"] else ""
        return f"going for {duration(time.time() - (facts['started'] or time.time()))}, {place}{who}"
    if not facts["started"]:
        return "not started; begin with `autokg run`"
    return f"ended {place}: {facts['ended'] or 'it was cut off'}; `autokg run` goes on from there"
