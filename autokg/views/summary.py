"""A round's summary.md. Each carries earlier rounds' findings forward, so a prompt needs only the latest."""

import re

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.referee import entry
from autokg.views import experiment, files, results, reviews, scores
from cbr import text

# This many rounds without a gain beyond noise are a plateau.
PLATEAU_ROUNDS = 3

_CARRIED = {"Insights": 15, "Failed approaches": 15, "Next": 5}
_MOST_EXPERIMENTS = 15
_ROUNDS_IN_FULL = 1000


def write(workspace: Workspace, number: int) -> Json:
    """Write summary.md, and return the round's history record."""
    competition, folder = Competition.load(workspace), workspace.round(number)
    best = entry.read(workspace, competition)
    everything = ledger.rows(workspace)
    rows = reviews.due(workspace, everything, number)
    if number == 0:
        # Round 0 has no review, and the first one need not go over the baseline.
        reviews.note(workspace, everything, number, best)
    sent = scores.submissions([row for row in leaderboard.submissions(workspace) if row["round"] == number])
    parts = [f"# Round {number}", f"Entry: {results.entry_line(competition, best)}." if best else ""]
    parts += [f"```\n{table}\n```" for table in (experiment.table(rows[-_MOST_EXPERIMENTS:], workspace), sent) if table]

    written = notes(workspace, number)
    earlier = files.read(workspace.round(number - 1) / "summary.md")
    for title, most in _CARRIED.items():
        carried = [] if title == "Next" else bullets(earlier, title)
        findings = {re.sub(r" \(round \d+\)$", "", line): line for line in carried}
        for line in bullets(written, title)[:most]:
            findings.pop(line, None)
            findings[line] = f"{line} (round {number})"
        if findings:
            parts.append(f"## {title}\n" + "\n".join(f"- {line}" for line in list(findings.values())[-most:]))
    statefile.write_text(folder / "summary.md", "\n\n".join(filter(None, parts)) + "\n")
    if best and best["cv"] is not None:
        # Small gains add up, so they are measured from the last significant one.
        milestone = statefile.read(workspace.state / "milestone.json", {})
        gain = (
            competition.scoring.sign * (best["cv"] - milestone["cv"]) if milestone.get("hash") == best["hash"] else None
        )
        if gain is None or noise.verdict(gain, noise.paired_error(best["left_out"], milestone["left_out"])) == "better":
            kept = {name: best[name] for name in ("cv", "left_out", "hash")}
            statefile.write(workspace.state / "milestone.json", {"round": number, **kept})
    count = sum(row.round == number for row in rows)
    return {"round": number, "finished": ledger.now(), "experiments": count, "best_cv": best and best["cv"]}


def history(past: list[Json], line: Json) -> list[Json]:
    """The history with `line` added once. Of old rounds, only those that changed the score are kept."""
    lines = [*(one for one in past if one["round"] < line["round"]), line]
    old = lines[:-_ROUNDS_IN_FULL]
    changes = [one for at, one in enumerate(old) if not at or one["best_cv"] != old[at - 1]["best_cv"]]
    return changes[-_ROUNDS_IN_FULL:] + lines[-_ROUNDS_IN_FULL:]


def rounds_without_gain(workspace: Workspace, number: int) -> int:
    """The number of rounds before this one since the last gain beyond noise."""
    return number - 1 - statefile.read(workspace.state / "milestone.json", {}).get("round", number - 1)


def notes(workspace: Workspace, number: int) -> str:
    """The text with a round's findings: review.md, or plan.md in round 0, which has no review."""
    return files.read(workspace.round(number) / ("review.md" if number else "plan.md"))


def findings(workspace: Workspace, number: int) -> str:
    """The findings in a round's summary, without its tables."""
    return "".join(files.read(workspace.round(number) / "summary.md").partition("\n## ")[1:]).strip()


def answer_text(comment: Json) -> str:
    """A plan's answer to a comment, without the comment id that it starts with."""
    return re.sub(rf"^\W*{re.escape(str(comment['id']))}\b[*:. ]*", "", str(comment["answer"]))


def bullets(page: str, title: str) -> list[str]:
    return [one_line(item, 320) for item in text.bullets(page, title)]
