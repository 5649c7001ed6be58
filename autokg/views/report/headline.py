"""The top of the report: the verdict, the best scores and the cost."""

import time
from collections import Counter

from autokg.base.text import counted, duration, figure, one_line
from autokg.experiments import noise
from autokg.referee import entry
from autokg.views import layout, summary, task
from autokg.views.report import progress, spend
from autokg.views.report.facts import Facts
from autokg.views.report.markup import Html, command, joined, tag

_FAILURES_IN_A_ROW = 3


def section(facts: Facts) -> Html:
    competition = facts.competition
    css_class, word, detail = _verdict(facts)
    shape = f" · {competition.train_rows:,} train and {competition.test_rows:,} test rows"
    about = f"{competition.kind.capitalize()}, {task.goal(competition.as_json())}"
    return joined(
        tag("h1", competition.name),
        tag("p.about", about + shape * competition.traits.is_validated),
        tag(f"div.verdict.{css_class}", tag("p", tag("strong", word), " ", detail), tag("p.about", _run(facts))),
        tag("div.tiles", _best(facts), _board(facts), _work(facts), _cost(facts)),
    )


def notices(facts: Facts) -> Html:
    """Warnings. Render them last, since any section may find a damaged file."""
    lines = [f"Left out of this page: {problem}" for problem in dict.fromkeys(facts.problems)]
    lines += [facts.redact(line).replace("`", "") for line in facts.entry_notes]
    if unread := sum(not comment["read"] for comment in facts.comments):
        lines.append(f"No plan has answered {counted(unread, 'comment')} yet.")
    return tag("ul.notices", (tag("li", line) for line in lines)) if lines else Html()


def _verdict(facts: Facts) -> tuple[str, str, object]:
    if facts.is_running and (waiting := facts.progress.get("waiting")):
        ends = waiting.get("until")
        until = time.strftime(" It tries again on %d %b at %H:%M.", time.localtime(ends)) if ends else ""
        return "wary", "Waiting.", facts.redact(one_line(waiting["cause"], 300)).rstrip(".") + "." + until
    if not facts.is_running and str(facts.ended).startswith("an error"):
        return "bad", "Stopped by an error.", ("Mend its cause, and ", command("autokg run"), " goes on from there.")
    if not facts.competition.is_known:
        return "wary", "The task is not known.", ("It needs a model or a task file: see ", command("autokg task"), ".")
    ended = [row for row in facts.rows if row.status not in ("queued", "cancelled")]
    streak = next((at for at, row in enumerate(reversed(ended)) if row.status in ("scored", "unscored")), len(ended))
    if streak and streak >= min(_FAILURES_IN_A_ROW, len(ended)):
        which = f"The last {streak} experiments failed, the latest" if streak > 1 else "The first experiment failed"
        return "bad", "Failing.", f"{which} with: {one_line(ended[-1].error or '', 160)}"
    if not facts.competition.traits.is_scored:
        return "plain", "No CV.", "Only the host can score this task, so go by the board."
    if not facts.scored:
        hint = "The baseline comes first." if facts.is_running else (command("autokg run"), " builds a baseline.")
        return "plain", "No score yet.", hint
    if not facts.entry:
        if facts.competition.traits.form == "opaque" and entry.read(facts.workspace, facts.competition):
            return "wary", "No gain yet.", "The entry is still the task file's blank predictions."
        return "plain", "No entry yet.", (command("autokg blend"), " makes one of what has been scored.")
    baseline = facts.scored[0]
    if facts.entry["id"] == baseline.id and len(facts.scored) == 1:
        return "plain", "The baseline is in.", f"It scores {figure(baseline.cv)}, and has had no rival yet."
    gain, error = facts.gain_over(baseline)
    subject = "CV" if facts.competition.traits.is_validated else "The score"
    detail = f"{subject} went from {figure(baseline.cv)} at the baseline to {figure(facts.entry['cv'])}"
    if noise.verdict(gain, error) != "better":
        return "wary", "No clear gain yet.", f"{detail}{', which is within noise' if error is not None else ''}."
    finished = facts.progress["round"] + (facts.progress.get("phase") in ("retain", "done"))
    idle = facts.try_read("milestone.json", lambda: summary.rounds_without_gain(facts.workspace, finished), 0)
    if idle >= summary.PLATEAU_ROUNDS:
        return "wary", "Levelled off.", f"{detail}, but the last {idle} rounds brought no gain beyond noise."
    return "good", "Improving.", f"{detail}, a gain beyond noise."


def _run(facts: Facts) -> str:
    state = facts.progress
    is_between = state.get("phase") in ("retain", "done")
    place = f"after round {state['round']}" if is_between else f"in round {state['round']} ({state.get('phase')})"
    if facts.is_running:
        return (
            f"The run is going, {place}, and began {duration(time.time() - (state.get('started') or time.time()))} ago."
        )
    if not state.get("started"):
        return "No run has been started."
    return f"The run ended {place}: {facts.redact(str(facts.ended or 'it was cut off')).rstrip('.')}."


def _tile(title: str, value: object, *lines: object, href: str) -> Html:
    return tag(
        "a.tile", tag("span", title), tag("strong", value), (tag("small", one) for one in lines if one), href=href
    )


def _best(facts: Facts) -> Html:
    best = facts.entry or next((row.as_json() for row in facts.ranked), None)
    title = f"Best {task.score_title(facts.competition.kind)}"
    if not best:
        return _tile(title, "–", "none yet" if facts.competition.traits.is_scored else "not scored", href="#scores")
    made_of = f"{len(facts.weights)} experiments combined" if len(facts.weights) > 1 else best["id"]
    error = best["se"] and "± " + figure(best["cv"], best["se"]).partition(" ± ")[2]
    return _tile(title, figure(best["cv"]), error, made_of, href="#scores")


def _board(facts: Facts) -> Html:
    scored = [row for row in facts.submissions if row["board"] is not None]
    if not scored:
        reason = "no score yet" if facts.submissions else "nothing sent yet" if facts.competition.host else "no host"
        return _tile("Public board", "–", reason, href="#scores")
    best = max(reversed(scored), key=lambda row: facts.sign * row["board"])
    gap = best["cv"] is not None and f"{progress.signed(best['board'] - best['cv'], best['cv'])} from its CV"
    count = f"best of {len(scored)} submissions" if len(scored) > 1 else "1 submission"
    rank = f", rank {best['rank']}" if best["rank"] else ""
    return _tile("Public board", figure(best["board"]), gap, count + rank, href="#scores")


def _work(facts: Facts) -> Html:
    statuses = Counter(row.status for row in facts.rows)
    outcomes = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()) or "none yet"
    seconds = sum(row.seconds or 0 for row in facts.rows)
    effort = facts.rows and f"{counted(facts.progress['round'], 'round')}, {duration(seconds)} of training"
    return _tile("Experiments", f"{len(facts.rows):,}", outcomes, effort, href="#experiments")


def _cost(facts: Facts) -> Html:
    spent = facts.spend
    if spent is None:
        return _tile("Cost", "Unknown", "its record cannot be read", href="#cost")
    if not spent.calls:
        return _tile("Cost", "$0", "no model was called", href="#cost")
    tokens = f"{layout.abbreviated(spent.tokens)} tokens" if spent.tokens else "tokens unknown"
    limit = facts.progress.get("max_cost")
    remark = f"limit ${limit:,.2f}" if isinstance(limit, int | float) else None
    if spent.calls_of_unknown_cost:
        remark = f"{counted(spent.calls_of_unknown_cost, 'call')} of unknown cost"
    return _tile("Cost", spend.cost(facts.usage), f"{counted(spent.calls, 'call')}, {tokens}", remark, href="#cost")
