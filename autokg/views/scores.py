"""The entry, the ranked experiments and the submissions."""

import time

from autokg.base.statefile import Json
from autokg.base.text import figure, one_line
from autokg.base.workspace import Workspace
from autokg.board import agreement, leaderboard, standing
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import entry
from autokg.views import entry_notes, experiment, layout, results, task


def gather(workspace: Workspace) -> Json:
    competition, rows, sent = Competition.load(workspace), ledger.rows(workspace), leaderboard.everything(workspace)
    best, ranked = entry.read(workspace, competition), ledger.rank(rows, competition)
    now, sign = standing.read(workspace), competition.scoring.sign
    top = max((row["board"] for row in leaderboard.scored(sent)), key=lambda score: sign * score, default=None)
    return {
        "kind": competition.kind,
        "metric": competition.metric,
        "direction": competition.direction,
        "entry": best and results.entry_facts(workspace, best),
        "made_of": best and results.made_of(best, competition.kind),
        "note": results.why_not_the_leader(sign, best, ranked) if best else "",
        "entry_notes": entry_notes.of(workspace, best),
        "experiments": [row.as_json() for row in ledger.contenders(workspace, rows, competition)],
        "failed": sum(row.status in ("failed", "rejected") for row in rows),
        "outdated": sum(row.status == "scored" and not row.smoke for row in rows) - len(ranked),
        "submissions": _with_ranks([row for row in sent if row["status"] != "waiting"], now, sign),
        "waiting": [row for row in sent if row["status"] == "waiting"],
        "standing": _standing(top, now, competition) if top is not None and now.scores else None,
        "warning": agreement.warning(sent, competition),
        "deadline": task.format_utc(standing.deadline(workspace, competition)),
    }


def _with_ranks(rows: list[Json], now: standing.Standing, sign: int) -> list[Json]:
    """Add each submission's trend and its rank on the latest leaderboard, since ranks fall as other teams improve."""
    ranked_rows, earlier = [], None
    for row in rows:
        place = now.place(row["board"], sign)
        ranked_rows.append(
            {**row, **place, "rank": place["rank"] or row["rank"], "trend": agreement.trend(row, earlier, sign)}
        )
        earlier = earlier if row["board"] is None else row
    return ranked_rows


def _standing(top: float, now: standing.Standing, competition: Competition) -> Json:
    place = now.place(top, competition.scoring.sign)
    zones = standing.medal_ranks(place["teams"])
    ahead = [(name, rank) for name, rank in zones.items() if 0 < rank < place["rank"]]
    return {
        "board": top,
        **place,
        "next_medal": {"medal": ahead[-1][0], "board": now.scores[ahead[-1][1] - 1]} if ahead else None,
        "awards_medals": (competition.host or {}).get("medals") == "yes",
        "at": task.format_utc(now.at),
    }


def render(facts: Json, most: int | None) -> str:
    best, ranked = facts["entry"], [Summary.from_json(row) for row in facts["experiments"]]
    if facts["kind"] == "unknown":
        return (
            f"No scores yet: the task is not known. See `autokg task`.\n\n{submissions(facts['submissions'])}".strip()
        )
    if not any((best, ranked, facts["outdated"], facts["failed"], facts["submissions"])):
        return "No scores yet. Begin with `autokg run`."
    parts = [f"{facts['metric']}, where {'higher' if facts['direction'] == 'maximize' else 'lower'} is better"]
    if facts["kind"] == "unscored":
        parts = [
            "There is no CV: only the host can score this task. The best on the board come first, then the newest."
        ]
    if best:
        private = f"; private score {figure(best['private'])}" if "private" in best else ""
        score = "" if facts["kind"] == "unscored" else f"{figure(best['cv'], best['se'])}, from "
        parts[0] += f"\nEntry: {score}{facts['made_of']}{private}"
        parts[0] = "\n".join(filter(None, [parts[0], facts["note"], *facts["entry_notes"]]))
    weights = best["weights"] if best else {}
    shown = [row for place, row in enumerate(ranked) if most is None or place < most or row.id in weights]
    parts.append(
        layout.table(
            ["experiment", experiment.score_header(shown), "against its parent", "blend", "round", "time"],
            [
                [row.id, experiment.score(row), experiment.gain(row),
                 f"{weights[row.id]:.0%}" if row.id in weights else "", row.round, experiment.seconds(row)]
                for row in shown
            ],
        )
    )  # fmt: skip
    others = {
        "more (--all)": len(ranked) - len(shown),
        "failed or rejected (autokg experiment list)": facts["failed"],
        "scored on other data, folds or metric": facts["outdated"],
    }
    if any(others.values()):
        parts.append("Not shown: " + "; ".join(f"{n} {what}" for what, n in others.items() if n) + ".")
    parts.append(submissions([*facts["submissions"][-(most or 0) :], *facts["waiting"]]))
    parts.append("\n".join(filter(None, [_standing_lines(facts["standing"]), _deadline(facts["deadline"])])))
    parts.append(facts["warning"] and f"Warning: {facts['warning']}")
    return "\n\n".join(filter(None, parts))


def submissions(rows: list[Json]) -> str:
    """A table of submissions without its empty columns, followed by their errors and pending details."""
    cells = [
        {
            "submission": f"{row['number']}. {row['id']}",
            "round": str(row["round"]),
            "cv": figure(row["cv"], row["se"]),
            "board": figure(row["board"]) if row["status"] == "scored" else row["status"],
            "gap": figure(row["gap"]),
            "private": figure(row["private"]) if "private" in row else "",
            "rank": f"{row['rank']:,}" if row["rank"] else "",
            "percentile": "" if row.get("percentile") is None else f"{row['percentile']:.1f}",
            "medal zone": row.get("medal") or "",
            "trend": row.get("trend") or "",
        }
        for row in rows
    ]
    header = [name for name in (cells[0] if cells else ()) if any(row[name] for row in cells)]
    details = [f"{row['number']}. {row['status']}: {one_line(row['detail'], 300)}" for row in rows if row["detail"]]
    return "\n".join([layout.table(header, [[row[name] for name in header] for row in cells]), *details])


def _standing_lines(now: Json | None) -> str:
    if now is None:
        return ""
    zone = f"in the {now['medal']} zone" if now["medal"] else "outside the medal zones"
    if goal := now["next_medal"]:
        zone += f"; {goal['medal']} needs {figure(goal['board'])}"
    return (
        f"Best on the board: {figure(now['board'])}, rank {now['rank']:,} of {now['teams']:,} at {now['at']}\n"
        f"That is {zone}{'' if now['awards_medals'] else ' (this competition awards none)'}."
    )


def _deadline(text: str | None) -> str:
    if text is None:
        return ""
    is_past = text < (task.format_utc(time.time()) or "")
    return f"The deadline was {text}: late submissions are scored, but not ranked." if is_past else f"Deadline: {text}"
