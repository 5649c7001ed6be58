"""The recommended final submissions, and what the user has to do about them."""

from autokg.base.statefile import Json
from autokg.base.text import counted, figure
from autokg.base.workspace import Workspace
from autokg.board import agreement, finals, leaderboard, standing
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.referee import entry
from autokg.views import entry_notes, layout, task


def gather(workspace: Workspace) -> Json:
    competition, rows = Competition.load(workspace), leaderboard.everything(workspace)
    best, slug = entry.read(workspace, competition), (competition.host or {}).get("slug")
    sent = best and leaderboard.row_of_entry(rows, competition, best)
    return {
        "finals": finals.choose(rows, competition),
        "has_host": competition.host is not None,
        "entry_file": f"submissions/{workspace.best.name}",
        "entry_notes": entry_notes.of(workspace, best),
        "unsent_entry": best["id"] if best and best["weights"] and (not sent or sent["status"] == "refused") else None,
        "unscored": sum(row["status"] in leaderboard.OPEN for row in rows),
        "warning": agreement.warning(rows, competition),
        "deadline": task.format_utc(standing.deadline(workspace, competition)),
        "url": slug and kaggle.link(slug, "submissions"),
    }


def render(facts: Json) -> str:
    if not facts["has_host"] and not facts["finals"]:
        return (
            f"This workspace has no host, so it knows of no submissions. Its best entry is {facts['entry_file']}.\n"
            + "".join(f"{note}\n" for note in facts["entry_notes"])
            + "After uploading that by hand, note its score: autokg submit --score X"
        )
    parts = (
        [layout.fields([(row["role"].capitalize(), _pick(row)) for row in facts["finals"]])] if facts["finals"] else []
    )
    notes = [facts["warning"], *facts["entry_notes"]]
    if not facts["finals"]:
        notes.append("No submission has been scored yet, and only those can be chosen.")
    if facts["unsent_entry"]:
        how = "To send it: autokg submit" if facts["has_host"] else "Upload it, and then: autokg submit --score X"
        notes.append(f"The current entry, {facts['unsent_entry']}, has not been sent. {how}")
    if facts["unscored"]:
        notes.append(f"Left out for having no score yet: {counted(facts['unscored'], 'submission')}.")
    parts.append("\n".join(filter(None, notes)))
    if facts["url"] and facts["finals"]:
        when = f" before {facts['deadline']}" if facts["deadline"] else ""
        parts.append(
            f"Tick {'them' if len(facts['finals']) > 1 else 'it'} on Kaggle{when}, since no program can:\n"
            f"{facts['url']}\nIf you tick none, Kaggle takes those with the best public scores."
        )
    return "\n\n".join(filter(None, parts))


def _pick(row: Json) -> str:
    label = f'\nOn Kaggle its description begins "[autokg {row["key"][:16]}]".' if row.get("ref") else ""
    label = f"\nYou uploaded it by hand. Its copy is {row['file']}." if row.get("recorded") else label
    scores = ("" if row["cv"] is None else f"CV {figure(row['cv'], row['se'])}, ") + f"board {figure(row['board'])}"
    return f"submission {row['number']}, {row['id']}: {scores}\n{row['why']}{label}"
