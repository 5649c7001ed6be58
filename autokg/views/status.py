"""A workspace's status: the facts of `autokg status --json`, and their text."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from autokg.base import config, damage, disk, hourly_calls, machine, pending_settings, statefile, usage
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration, figure, one_line
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.contest.kinds import KINDS
from autokg.experiments import ledger
from autokg.referee import client, entry, prefetch
from autokg.views import entry_notes, layout, task

_MOST_QUEUED = 5
_MOST_DAMAGE = 3


def gather(workspace: Workspace) -> Json:
    # In this order, a run that ends between the two reads is not taken for one that was cut off.
    running = workspace.is_running()
    competition, progress = Competition.load(workspace), workspace.progress()
    statefile.refuse_newer(workspace.state / "entry.json")
    # A loop whose disk is quite full cannot write down why it waits.
    is_disk_full = machine.free_disk(workspace.root) < min(disk.MEGABYTE, disk.least_free())
    if running and is_disk_full and not progress.get("waiting"):
        progress["waiting"] = {"cause": disk.wait_cause("it is full"), "until": None}
    best, spent = entry.read(workspace, competition) or {}, usage.spend(workspace)
    sent = leaderboard.everything(workspace)
    scored, unfinished = leaderboard.scored(sent), [row for row in sent if row["status"] in leaderboard.OPEN]
    return {
        "competition": competition.name,
        "kind": competition.kind,
        "metric": competition.metric,
        "direction": competition.direction,
        "clone": workspace.clone or None,
        "missing_data": _missing_data(workspace),
        "running": running,
        "stopping": running and workspace.kill.exists(),
        "round": progress["round"],
        "phase": progress["phase"],
        "loop": progress["loop"],
        **{name: progress.get(name) if running else None for name in ("pid", "agent", "waiting", "ends")},
        "started": progress.get("started"),
        "ended": None if running else progress.get("ended"),
        "last_activity": last_activity(workspace, progress["round"]) if running else _changed(workspace.round_state),
        "best_id": best.get("id"),
        "best_cv": best.get("cv"),
        "best_se": best.get("se"),
        "best_file": workspace.best_name,
        "best_file_is_intact": entry.is_intact(workspace, best) if best else None,
        "entry_notes": entry_notes.of(workspace, best),
        "board": scored[-1]["board"] if scored else None,
        "open_submissions": [{name: row[name] for name in ("id", "status", "detail")} for row in unfinished],
        "experiments": dict(Counter(row.status for row in ledger.rows(workspace) if not row.smoke)),
        "queue": {identity: client.progress(workspace, identity) for identity in client.pending(workspace)},
        "download": prefetch.progress(workspace),
        "unread_comments": len(workspace.unread_comments()),
        "damage": damage.recent(workspace),
        "held_settings": pending_settings.read(workspace),
        "calls": spent.calls,
        "calls_this_hour": len(hourly_calls.recent(workspace)),
        "tokens": spent.tokens,
        "tokens_today": spent.tokens_today,
        "cost": None if spent.calls_of_unknown_cost else spent.known_cost,
        "known_cost": spent.known_cost,
        "calls_of_unknown_cost": spent.calls_of_unknown_cost,
        "max_cost": progress.get("max_cost"),
        **_limits(workspace, competition, progress.get("max_rounds") if running else None),
    }


def last_activity(workspace: Workspace, round_number: int) -> int | None:
    """When the loop, the agent or the worker last wrote something, in seconds since the epoch."""
    written = [workspace.round_state, workspace.heartbeat, workspace.ledger]
    with suppress(OSError):
        written += workspace.round(round_number).iterdir()
    return max(filter(None, map(_changed, written)), default=None)


def submission_text(row: Json) -> str:
    return f"{row['id']}, {row['status']}" + (f": {one_line(row['detail'])}" if row["detail"] else "")


def entry_name(facts: Json) -> str:
    """Empty where there is no entry."""
    names = {"none": "", "sample": "the sample submission"}
    names |= {"constant": "blank predictions"} if KINDS[facts["kind"]].form == "opaque" else {}
    return names.get(facts["best_id"], facts["best_id"] or "")


def render(facts: Json) -> str:
    rows = [("Competition", f"{facts['competition']} ({task.goal(facts)})"), ("Run", _run(facts))]
    if facts["clone"]:
        own = f"{facts['clone']}, whose rounds and comments are in clones/{facts['clone']}/"
        rows.append(("Clone", "\n".join(filter(None, [own, facts["missing_data"]]))))
    if waiting := facts["waiting"]:
        more = f" ({duration(max(0, waiting['until'] - time.time()))} more)" if waiting["until"] else ""
        rows.append(("Waiting", waiting["cause"] + more))
    place = f", in {facts['best_file']}" if facts["best_file_is_intact"] else ""
    best = f"{entry_name(facts)}{place}" if entry_name(facts) else ""
    if KINDS[facts["kind"]].is_scored:
        score = figure(facts["best_cv"], facts["best_se"])
        rows.append((f"Best {task.score_title(facts['kind'])}", f"{score}, {best}" if best else "none yet"))
    else:
        rows.append(("Entry", best or "none yet"))
    if facts["entry_notes"]:
        rows.append(("Notes", "\n".join(facts["entry_notes"])))
    if facts["submissions_left_today"] is not None:
        last = "no score yet" if facts["board"] is None else f"{figure(facts['board'])} for the last scored submission"
        rows.append(("Board", f"{last}; {facts['submissions_left_today']} left today"))
    if facts["open_submissions"]:
        rows.append(("Submitting", "\n".join(map(submission_text, facts["open_submissions"]))))
    rows.append(("Experiments", ", ".join(f"{n} {status}" for status, n in facts["experiments"].items()) or "none"))
    if facts["download"]:
        rows.append(("Download", one_line(facts["download"])))
    if queued := list(facts["queue"].items()):
        more = f"\nand {len(queued) - _MOST_QUEUED} more" if len(queued) > _MOST_QUEUED else ""
        rows.append(("Queue", layout.table(None, queued[:_MOST_QUEUED]) + more))
    if facts["calls"]:
        spent = usage.Spend(*(facts[name] for name in usage.Spend.__dataclass_fields__))
        limit = "" if facts["max_cost"] is None else f" (limit ${facts['max_cost']:.2f})"
        rows.append(("Spent", spent.text() + limit))
    rows.append(("Comments", f"{facts['unread_comments']} unread"))
    if found := facts["damage"][-_MOST_DAMAGE:]:
        ages = [duration(max(0, time.time() - one["at"])) for one in found]
        rows.append(("Damage", "\n".join(f"{age} ago: {one['text']}" for age, one in zip(ages, found, strict=True))))
    if facts["held_settings"]:
        rows.append(("Held", f"{pending_settings.words(facts['held_settings'])}\n{pending_settings.REMEDY}"))
    return layout.fields(rows)


def _run(facts: Json) -> str:
    place = (
        f"after round {facts['round']}" if facts["phase"] == "done" else f"in round {facts['round']}, {facts['phase']}"
    )
    if facts["running"]:
        now = time.time()
        who = f" ({facts['agent']}, attempt {max(1, facts['loop'])})" if facts["agent"] else ""
        left = f"; {duration(max(0, facts['ends'] - now))} left" if facts["ends"] else ""
        asked = "; it has been asked to stop" if facts["stopping"] else ""
        return f"going for {duration(now - (facts['started'] or now))}, {place}{who}{asked or left}"
    if not facts["started"]:
        return "not started; begin with `autokg run`"
    return f"ended {place}: {facts['ended'] or 'it was cut off'}; `autokg run` goes on from there"


def _limits(workspace: Workspace, competition: Competition, max_rounds: int | None) -> Json:
    """The configured limits, or None for each if the settings cannot be read."""
    try:
        settings = config.load(workspace)
    except UserError:
        return dict.fromkeys(("max_rounds", "max_calls_per_hour", "daily_token_budget", "submissions_left_today"))
    return {
        "max_rounds": settings.round.max_rounds if max_rounds is None else max_rounds,
        "max_calls_per_hour": settings.rate_limiting.max_calls_per_hour,
        "daily_token_budget": settings.rate_limiting.daily_token_budget,
        "submissions_left_today": leaderboard.slots_left(workspace, settings.kaggle) if competition.host else None,
    }


def _missing_data(workspace: Workspace) -> str | None:
    try:
        workspace.require_data()
    except UserError as error:
        return f"{error.cause.capitalize()}\n{error.remedy}"
    return None


def _changed(path: Path) -> int | None:
    with suppress(OSError):
        return int(path.stat().st_mtime)
    return None
