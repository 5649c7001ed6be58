"""The entry, the ranked experiments and the submissions."""

from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import board, entry, ledger
from autokg.views import experiment, layout, results


def gather(workspace: Workspace) -> Json:
    competition, rows = Competition.load(workspace), ledger.rows(workspace)
    best, ranked = entry.read(workspace, competition), ledger.ranked(workspace, competition)
    return {
        "metric": competition.metric,
        "direction": competition.direction,
        "entry": best and results.entry_facts(best),
        "note": results.why_not_the_leader(competition.scoring.sign, best, ranked) if best else "",
        "experiments": ranked,
        "failed": sum(row["status"] in ("failed", "rejected") for row in rows),
        "outdated": sum(row["status"] == "scored" for row in rows) - len(ranked),
        "submissions": board.submissions(workspace),
    }


def render(facts: Json, most: int | None) -> str:
    best, ranked = facts["entry"], facts["experiments"]
    if not best and not ranked and not facts["outdated"] and not facts["failed"]:
        return "No scores yet. Begin with `autokg run`."
    parts = [f"{facts['metric']}, where {'higher' if facts['direction'] == 'maximize' else 'lower'} is better"]
    if best:
        private = f"; private score {figure(best['private'])}" if "private" in best else ""
        parts[0] += f"\nEntry: {figure(best['cv'], best['se'])}, from {results.made_of(best)}{private}"
        parts[0] = f"{parts[0]}\n{facts['note']}".rstrip()
    weights = best["weights"] if best else {}
    shown = [row for place, row in enumerate(ranked) if most is None or place < most or row["id"] in weights]
    parts.append(
        layout.table(
            ["experiment", "cv", "against its parent", "blend", "round", "time"],
            [
                [row["id"], figure(row["cv"], row["se"]), experiment.gain(row),
                 f"{weights[row['id']]:.0%}" if row["id"] in weights else "", row["round"], experiment.seconds(row)]
                for row in shown
            ],
        )
    )  # fmt: skip
    others = {
        "more (--all)": len(ranked) - len(shown),
        "failed (autokg experiment list)": facts["failed"],
        "scored on other data, folds or metric": facts["outdated"],
    }
    if any(others.values()):
        parts.append("Not shown: " + "; ".join(f"{n} {what}" for what, n in others.items() if n) + ".")
    parts.append(submissions(facts["submissions"][-(most or 0) :]))
    return "\n\n".join(filter(None, parts))


def submissions(rows: list[Json]) -> str:
    extra = ["private"] if rows and "private" in rows[0] else []
    return layout.table(
        ["submission", "round", "cv", "board", "gap", *extra],
        [[f"{row['number']}. {row['id']}", row["round"], *(figure(row[n]) for n in ("cv", "board", "gap", *extra))]
         for row in rows],
    )  # fmt: skip
