"""An agent's prompt: the role's template, filled with the state of the workspace.

Every part but the user's comments has a size limit, so a prompt is no larger in round 200 than in round 10.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from autokg import memory
from autokg.base import prompts
from autokg.base.config import ROLES, Config, Role
from autokg.base.statefile import Json
from autokg.base.text import clip, duration, listing, one_line
from autokg.base.workspace import Workspace
from autokg.board import agreement, leaderboard, research, standing
from autokg.contest.competition import Competition
from autokg.contest.evaluation_api import server_files
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import entry
from autokg.sandbox import policy
from autokg.views import (
    catalogue,
    entry_notes,
    examples,
    experiment,
    files,
    lab_brief,
    notebook_limits,
    resources,
    results,
    reviews,
    scores,
    summary,
    task,
)
from cbr import CbrError

_REPEATED_FAILURES = 3
_COMMENTS_SIZE = 24_000
# How many experiments of each sort are shown, and the bytes of a running one's log.
_LEADERS, _FILLERS, _LATEST, _RUNNING, _LOG_TAIL = 8, 3, 20, 4, 600


@dataclass
class Situation:
    role: Role
    phase: str
    round: int
    comments: list[Json]
    feedback: str = ""
    deadline: float | None = None


def render(workspace: Workspace, settings: Config, now: Situation) -> str:
    name: str = now.role
    if now.round == 0 and now.role == "planner":
        name = "study" if Competition.load(workspace).is_known else "task_file"
    return prompts.render(workspace, name, _values(workspace, settings, now))


def check_templates(workspace: Workspace) -> None:
    """Raises UserError if a prompt that the workspace overrides cannot be rendered."""
    if (workspace.root / "prompts").is_dir():
        keys = _values(workspace, Config(), Situation("planner", "planning", 1, []))
        for name, value in product((*ROLES, "study", "task_file"), ("x", "")):
            prompts.render(workspace, name, dict.fromkeys(keys, value))


def _values(workspace: Workspace, settings: Config, now: Situation) -> dict[str, str]:
    competition, folder = Competition.load(workspace), workspace.round(now.round)
    rows, ranked = ledger.rows(workspace), ledger.ranked(workspace, competition)
    is_sandboxed = policy.decide(workspace, settings.sandbox) is not None
    this_round = [row for row in rows if row.round == now.round]
    best, idle = entry.read(workspace, competition), summary.rounds_without_gain(workspace, now.round)
    weights = sorted(best["weights"].items(), key=lambda item: -item[1]) if best else []
    why_not = results.why_not_the_leader(competition.scoring.sign, best, ranked) if best else ""
    ends = standing.deadline(workspace, competition)
    values = {
        "round": str(now.round),
        "folder": folder.relative_to(workspace.root).as_posix(),
        "sandbox": "yes" * is_sandboxed,
        "offline_experiments": "yes" * (is_sandboxed and not settings.sandbox.network),
        "clone_src": f"src/{workspace.clone}" if workspace.clone else "",
        "competition": one_line(competition.name),
        "closed_book": "yes" * settings.agent.closed_book,
        "comments": _comments(now.comments),
        "earlier_comments": _earlier_comments(workspace),
        "feedback": clip(now.feedback, 3000),
        # For a workspace's own templates.
        "time_left": duration(max(0, now.deadline - time.time())) if now.deadline else "",
        "task": clip(task.describe(competition, ends=ends, most=25, bare=now.round > 0), 5000),
        "returns": _prediction_shape(competition),
        "research": ", ".join(f"`research/{path.name}`" for path in sorted(workspace.research.glob("[!.]*"))[:20]),
        "profile": clip(files.read(workspace.profile), 8000 if competition.is_known else 14_000),
        "hardware": resources.hardware(settings.experiment),
        "budget": resources.budget(workspace, settings, now.round, now.deadline),
        "other_files": _other_files(workspace, competition),
        "modules": resources.modules(workspace),
        "entry": results.entry_line(competition, best) if best else "none yet",
        "why_this_entry": "\n".join(filter(None, [why_not, *entry_notes.of(workspace, best)])),
        "blend": ", ".join(f"{name} {weight:.0%}" for name, weight in weights[:10]) if len(weights) > 1 else "",
        "rejected": _rejected(rows),
        "findings": clip(summary.findings(workspace, now.round - 1), 12_000),
        "last_summary": clip(files.read(workspace.round(now.round - 1) / "summary.md"), 14_000).removeprefix("# "),
        "stagnation": str(idle) if idle >= summary.PLATEAU_ROUNDS else "",
        "plan": clip(files.read(folder / "plan.md"), 8000),
        "dev_log": clip(files.read(folder / "dev_log.md"), 5000),
        **_experiments(workspace, rows, ranked, now),
        **_level(workspace, competition),
        **lab_brief.values(workspace, competition, rows, may_borrow=not settings.agent.closed_book),
        **_failure(workspace, this_round),
        **_board(workspace, settings, competition, now),
    }
    return values | _from_memory(workspace, settings, competition, now, values)


def _level(workspace: Workspace, competition: Competition) -> dict[str, str]:
    """What the templates need to suit a task file's level, or to ask for a task file."""
    frozen, overview = competition.task_file, files.read(workspace.research / "overview.md")
    flags = {
        "numeric": competition.traits.form != "opaque",
        "validated": competition.traits.is_validated,
        "scored_task_file": bool(frozen and competition.traits.is_scored),
        "has_overview": bool(overview),
        "served": bool(server_files(workspace.raw)),
        "served_in_order": bool(competition.evaluation_api and competition.evaluation_api.batch_by),
        "lagged_labels": bool(competition.lag_files),
        **{kind: competition.kind == kind for kind in ("opaque", "puzzle", "unscored")},
    }
    values = dict.fromkeys(("toolkit", "task_format", "example"), "")
    values["task_file"] = clip(frozen.source.strip(), 7000) if frozen else ""
    if competition.traits.is_validated:
        inputs = {*competition.columns.values(), competition.layout, "lagged labels" * bool(competition.lag_files)}
        inputs |= {"date"} if competition.validation.scheme == "time" else set()
        values["toolkit"] = catalogue.relevant(inputs, is_opaque=competition.kind == "opaque")
    values["toolkit_outline"] = catalogue.outline(values["toolkit"])
    if not competition.is_known:
        nearest = examples.nearest(overview + files.read(workspace.profile))
        values |= {"task_format": examples.file_format(), "example": examples.source(nearest)}
    return values | {name: "yes" * is_so for name, is_so in flags.items()}


def _board(workspace: Workspace, settings: Config, competition: Competition, now: Situation) -> dict[str, str]:
    sent, ends = leaderboard.everything(workspace), standing.deadline(workspace, competition) or 0
    may_submit = competition.host is not None and settings.kaggle.submit != "never"
    # A reviewer that is called again to finish its review has had its submission.
    may_submit &= not any(row["round"] == now.round and row.get("by") == "reviewer" for row in sent)
    reserved = standing.reserved_slots(workspace, competition, settings.kaggle)
    slots = max(0, leaderboard.slots_given(competition, settings.kaggle, sent) - reserved) if may_submit else None
    # Round 0 only explores the data, so research fetched then still counts as new in round 1.
    news = list(research.new_since(workspace, now.round if now.round > 1 else 0).items())[:12]
    if settings.agent.closed_book:
        news = []
    return {
        "submissions": scores.submissions(sent[-6:]),
        "disagreement": agreement.warning(sent, competition),
        "slots": "" if slots is None else str(slots),
        "no_slot": "yes" if slots == 0 else "",
        "deadline": task.format_utc(ends) or "" if ends > time.time() else "",
        **notebook_limits.values(workspace, competition, settings.kaggle),
        "new_research": "\n".join(
            f"- `research/{path}`, {item['votes']} votes: {json.dumps(item['title'], ensure_ascii=False)}"
            for path, item in news
        ),
    }


def _from_memory(
    workspace: Workspace, settings: Config, competition: Competition, now: Situation, values: dict[str, str]
) -> dict[str, str]:
    """Retrieved cases (summaries for the planner, code for the developer), failures and findings. Empty on error."""
    found = dict.fromkeys(("cases", "pitfalls", "knowledge"), "")
    if now.role == "reviewer" or now.phase == "baseline" or not competition.is_known:
        return found
    with suppress(CbrError, OSError):
        base, problem = memory.case_base(settings.memory), memory.problem(competition)
        query = values["plan"] if now.role == "developer" else values["comments"]
        # This workspace's own experiments are in the prompt already.
        matches = base.retrieve(problem, query, known=memory.own_keys(workspace).values())
        found["cases"] = base.code(matches) if now.role == "developer" else base.summaries(matches)
        found["pitfalls"] = base.pitfalls(problem, values["failure"] or query)
        lines = memory.knowledge(workspace, settings.memory).render(query).splitlines()
        # The planner has the latest findings in the last round's summary already.
        shown = re.findall(
            r"(?m)^- (.{1,200}).* \(round \d+\)$", values["last_summary"] if now.role == "planner" else ""
        )
        found["knowledge"] = "\n".join(line for line in lines if not any(text in line for text in shown))
    return found


def _comments(comments: list[Json]) -> str:
    share = max(200, _COMMENTS_SIZE // max(1, len(comments)))
    return "\n".join(f"- {one['id']}: " + clip(one["text"], share).replace("\n", "\n  ") for one in comments)


def _earlier_comments(workspace: Workspace) -> str:
    """Every comment that holds, however old. Many long ones are each shortened, and none is left out."""
    answered = (one for one in workspace.all_comments() if one["read"] and not one.get("withdrawn"))
    texts = dict.fromkeys(one["text"] for one in answered)
    share = _COMMENTS_SIZE
    while share > 300 and sum(min(len(text), share) for text in texts) > _COMMENTS_SIZE:
        share = share * 9 // 10
    lines = ["- " + clip(text, share).replace("\n", "\n  ") for text in texts]
    return "\n".join(lines + ["`autokg comments` has them in full."] * any(len(text) > share for text in texts))


def _experiments(workspace: Workspace, rows: list[Summary], ranked: list[Summary], now: Situation) -> dict[str, str]:
    """One table of the best experiments and the latest, and those that have yet to end."""
    fillers = [row for row in ranked if row.filler]
    shown = {row.id for row in (*[row for row in ranked if not row.filler][:_LEADERS], *fillers[:_FILLERS])}
    due = reviews.due(workspace, rows, now.round - (now.role == "planner"))
    latest = [row for row in due if row.status != "queued" and row.id not in shown][-_LATEST:]
    queued = [row.id for row in rows if row.status == "queued" and not row.filler]
    running = [experiment.unfinished(workspace, identity, most=_LOG_TAIL) for identity in queued[:_RUNNING]]
    running += [f"Also queued: {listing(queued[_RUNNING:])}"] * (len(queued) > _RUNNING)
    late = " (from an earlier round)"
    return {
        "experiments": experiment.table([*(row for row in ranked if row.id in shown), *latest], workspace),
        "to_review": listing((row.id + late * (row.round != now.round) for row in reviews.finished(due)), _LATEST),
        "running": "\n\n".join(running),
        "fillers": str(len(fillers) or ""),
        # For a workspace's own templates.
        "queued": ", ".join(queued[:10]),
        "leaders": experiment.table(ranked[:_LEADERS], workspace),
        "this_round": experiment.table([row for row in rows if row.round == now.round][-_LATEST:], workspace),
    }


def _other_files(workspace: Workspace, competition: Competition) -> str:
    """A task file says itself what is shared, and an unknown task's profile lists every file."""
    if competition.task_file or not competition.is_known:
        return ""
    return resources.other_files(workspace, competition) or "none, whatever the overview may name"


def _rejected(rows: list[Summary]) -> str:
    recent = [row for row in rows[-40:] if row.status == "rejected"]
    return "\n".join(f"- {row.id}: {one_line(row.error or '', 500)}." for row in recent[-5:])


def _prediction_shape(competition: Competition) -> str:
    if competition.traits.form == "opaque":
        return "a list, with one for each row of test"
    return f"shape (len(test), {competition.width})" if competition.width > 1 else "shape (len(test),)"


def _failure(workspace: Workspace, this_round: list[Summary]) -> dict[str, str]:
    """The round's last experiment if it failed, and how often that error has recurred."""
    if not this_round or this_round[-1].status not in ("failed", "rejected"):
        return {"failure": "", "repeated_failure": ""}
    signatures = [re.sub(r"\d+", "", row.error or "") for row in this_round]
    times = signatures.count(signatures[-1])
    return {
        "failure": clip(experiment.failure(workspace, ledger.record(workspace, this_round[-1].id)), 5000),
        "repeated_failure": str(times) if times >= _REPEATED_FAILURES else "",
    }
