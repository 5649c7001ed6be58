"""The status pane: whether the run is working, what it waits for, and what it has cost."""

import re
import time
from dataclasses import dataclass
from datetime import datetime

from rich.text import Text

from autokg.base.statefile import Json
from autokg.base.text import counted, duration, figure, one_line
from autokg.base.workspace import Workspace
from autokg.contest.kinds import KINDS
from autokg.views import layout, status, summary
from autokg.views.monitor.file_cache import FileCache
from autokg.views.monitor.lines import apart, heading, line, wrap

_NAME_WIDTH = 9
_QUIET_SECONDS = 600
_MOST_COMMENTS = 3
# The waits that need user action, as the loop words their causes.
_APPROVAL = "approval of "
_NEEDS_USER = re.compile(rf"{_APPROVAL}|low disk|damaged data|\S+: (logged out|out of credit|misconfigured)")


@dataclass
class _Field:
    name: str
    value: Text
    # 0 is the most important. In a short pane the highest values are left out first.
    priority: int


class StatusPane:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._facts = FileCache(self._gather)
        self._queued: list[str] = []
        self._best = workspace.best

    def draw(self, width: int, height: int) -> list[Text]:
        workspace = self._workspace
        files = [workspace.state, workspace.round_state, workspace.config, workspace.queue, workspace.comments]
        files += [workspace.competition, workspace.leaderboard, workspace.controls, self._best]
        files += [workspace.models / identity / "folds" / "progress.json" for identity in self._queued]
        facts = self._facts.get(files, workspace.is_running())
        self._best = workspace.root / facts["best_file"]
        if facts["running"]:
            facts["last_activity"] = status.last_activity(workspace, facts["round"])
        word, colour = _state(facts)
        lines = [line((f" {word} ", f"bold reverse {colour}"), " ", (facts["competition"], "bold"))]
        lines += _lay_out([*_run_fields(facts, colour), *_total_fields(facts)], width, height - 1)
        for title, rows in (("Comments", _comments(facts, width)), ("Rounds", _rounds(facts, width, height))):
            if rows and height - len(lines) >= 3:
                lines += [line(), heading(title, width), *rows]
        return lines[:height]

    def _gather(self) -> Json:
        facts = status.gather(self._workspace)
        self._queued = list(facts["queue"])[:3]
        kept = [comment for comment in self._workspace.all_comments() if not comment.get("withdrawn")]
        return {**facts, "comments": kept[-_MOST_COMMENTS:], "history": self._workspace.progress()["history"]}


def asks_approval(waiting: Json | None) -> bool:
    return waiting is not None and waiting["cause"].startswith(_APPROVAL)


def _state(facts: Json) -> tuple[str, str]:
    if facts["running"]:
        if facts["stopping"]:
            return "STOPPING", "yellow"
        if facts["waiting"] and _NEEDS_USER.match(facts["waiting"]["cause"]):
            return "NEEDS YOU", "magenta"
        return ("WAITING", "yellow") if facts["waiting"] else ("RUNNING", "green")
    if not facts["started"]:
        return "NOT STARTED", "default"
    if not facts["ended"]:
        return "CUT OFF", "red"
    return ("FAILED", "red") if facts["ended"].startswith("an error") else ("ENDED", "blue")


def _run_fields(facts: Json, colour: str) -> list[_Field]:
    now, last = time.time(), facts["last_activity"] or time.time()
    most = f" of {facts['max_rounds']}" if facts["running"] and facts["max_rounds"] is not None else ""
    place = _Field("Round", line((str(facts["round"]), "bold"), f"{most} · ", (facts["phase"], "bold")), 1)
    if not facts["running"]:
        if not facts["started"]:
            return [_Field("Begin", line("autokg --monitor run"), 0)]
        why = facts["ended"] or "the run was killed, or the machine went down; `autokg run` goes on from there"
        when = f"ran {_duration(last - facts['started'])} · ended {_duration(now - last)} ago"
        return [_Field("Why", line((why, colour)), 0), place, _Field("Time", line(when), 1)]
    left = f" · {_duration(facts['ends'] - now)} left" if facts["ends"] else ""
    fields = [place, _Field("Time", line(_duration(now - (facts["started"] or now)), left), 1)]
    if facts["waiting"]:
        until = facts["waiting"]["until"]
        more = f"{_duration(until - now)} more · " if until else ""
        return [_Field("Waiting", line((more, f"bold {colour}"), (facts["waiting"]["cause"], colour)), 0), *fields]
    attempt = f", attempt {facts['loop']}" if facts["loop"] > 1 else ""
    quiet = now - last
    activity = ("active", "green") if quiet < 10 else (f"quiet {_duration(quiet)}", "yellow" * (quiet > _QUIET_SECONDS))
    who = f"{facts['agent']}{attempt}" if facts["agent"] else "none at this step"
    return [*fields, _Field("Agent", line(who, " · ", activity), 1)]


def _total_fields(facts: Json) -> list[_Field]:
    error = figure(facts["best_cv"], facts["best_se"]).removeprefix(figure(facts["best_cv"]))
    best = line((figure(facts["best_cv"]), "bold cyan"), (error, "dim")) if facts["best_id"] else line("none yet")
    if not (traits := KINDS[facts["kind"]]).is_scored:
        best = line(status.entry_name(facts) or "none yet")
    fields = [_Field("Entry CV" if traits.is_validated else "Entry", best, 2)]
    if facts["entry_notes"]:
        fields.append(_Field("Note", line((facts["entry_notes"][0], "yellow")), 3))
    slots = facts["submissions_left_today"]
    if slots is not None or facts["board"] is not None:
        score = "no score" if facts["board"] is None else (figure(facts["board"]), "bold yellow")
        fields.append(_Field("Board", line(score, "" if slots is None else f" · {slots} left today"), 5))
    if facts["open_submissions"]:
        fields.append(_Field("Sending", line(status.submission_text(facts["open_submissions"][-1])), 4))
    ended = [f"{n:,} {name}" for name, n in facts["experiments"].items() if name != "queued"]
    queued = [f"{name} ({progress})".replace(" done)", ")") for name, progress in list(facts["queue"].items())[:3]]
    count = f"{len(facts['queue'])}: " if len(queued) > 1 else ""
    unread = facts["unread_comments"]
    return [
        *fields,
        _Field("Tried", line(", ".join(ended) or "nothing yet"), 6),
        _Field("Queue", line(count, ", ".join(queued) or ("empty", "dim")), 3 if queued else 7),
        _Field("Limits", _limits(facts), 4),
        _Field("Spent", _spent(facts), 1),
        _Field("Comments", line((f"{unread} unread", "bold magenta" if unread else "dim")), 3),
    ]


def _limits(facts: Json) -> Text:
    if facts["max_calls_per_hour"] is None:
        return line(("unknown: .autokg/config.json has a fault, which `autokg check` names", "red"))
    calls = f"{facts['calls_this_hour']} of {facts['max_calls_per_hour']} calls this hour"
    budget = facts["daily_token_budget"]
    tokens = f" · {layout.abbreviated(facts['tokens_today'])} of {layout.abbreviated(budget or 0)} tokens today"
    return line(calls, tokens if budget else "")


def _spent(facts: Json) -> Text:
    limit = "" if facts["max_cost"] is None else f" of ${facts['max_cost']:.2f}".removesuffix(".00")
    if not facts["calls"]:
        return line(("$0.00", "bold"), limit, (" · no model calls", "dim"))
    tokens = f" · {layout.abbreviated(facts['tokens'])} tokens" if facts["tokens"] else ""
    cost, unknown = f"${facts['known_cost']:.2f}", facts["calls_of_unknown_cost"]
    if unknown:
        cost = f"over {cost}" if facts["known_cost"] else "unknown"
    calls = f" · {counted(facts['calls'], 'call')}" + (f", {unknown} of unknown cost" if cost[0] == "o" else "")
    return line((cost, "bold"), limit, tokens, calls)


def _lay_out(fields: list[_Field], width: int, height: int) -> list[Text]:
    """Fit the fields into the pane. Priority 0 may wrap; the others get one line, and then any spare lines."""
    width, by_priority = width - _NAME_WIDTH, sorted(fields, key=lambda field: field.priority)
    shown: dict[str, list[Text]] = {}
    for field in by_priority:
        if (spare := height - sum(map(len, shown.values()))) > 0:
            shown[field.name] = wrap(field.value, width, 1 if field.priority else min(spare, max(1, height * 2 // 5)))
    for field in by_priority:
        if field.priority and (spare := height - sum(map(len, shown.values()))) > 0:
            shown[field.name] = wrap(field.value, width, min(3, 1 + spare))
    return [
        line((("" if place else field.name).ljust(_NAME_WIDTH), "dim"), text)
        for field in fields
        for place, text in enumerate(shown.get(field.name, []))
    ]


def _comments(facts: Json, width: int) -> list[Text]:
    lines = []
    for comment in reversed(facts["comments"]):
        lines.append(line((f"{comment['id']} ", "magenta"), one_line(comment["text"], width)))
        if answer := comment.get("answer"):
            # An answer often quotes the comment, which is shown just above.
            reply = summary.answer_text(comment).removeprefix(f'"{comment["text"]}"').strip()
            lines.append(line((f"   ↳ {one_line(reply or answer, width)}", "dim")))
    return lines


def _rounds(facts: Json, width: int, most: int) -> list[Text]:
    """One line for each round, latest first."""
    lines = []
    for row in facts["history"][: -most - 1 : -1]:
        ended = datetime.fromisoformat(row["finished"]).astimezone().strftime("%a %H:%M")
        what = line(f"{row['round']:<4}", (f"{ended}  ", "dim"), counted(row["experiments"], "experiment"))
        lines.append(apart(what, line(figure(row["best_cv"])), width))
    return lines


def _duration(seconds: float) -> str:
    if seconds >= 2 * 86400:
        return f"{seconds // 86400:.0f}d{seconds % 86400 // 3600:02.0f}h"
    return f"{max(0, int(seconds))}s" if seconds < 10 else duration(seconds)
