"""One-line descriptions of the entry and of a submission, and the summary that ends a run."""

from autokg.base import usage
from autokg.base.config import Kaggle
from autokg.base.statefile import Json
from autokg.base.text import counted, figure, listing
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.contest.hosts.kaggle import code_requirements
from autokg.contest.kinds import KINDS, Kind
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import client, entry
from autokg.views import entry_notes, layout, task


def entry_facts(workspace: Workspace, best: Json) -> Json:
    return {**{name: best[name] for name in ("id", "cv", "se", "weights")}, "file": workspace.best_name}


_CALIBRATIONS = {"temperature": "calibrated", "range": "clipped", "values": "rounded"}


def made_of(best: Json, kind: Kind) -> str:
    if kind == "unknown":
        return "the sample submission" if best["id"] == "sample" else "none, as there is no sample submission"
    if best["id"].startswith(entry.CARRIED):
        return f"{best['id'].removeprefix(entry.CARRIED)}, the entry from before the change of the task"
    if best["id"] == entry.UNKNOWN:
        return "a file that autokg has no record of"
    if not best["weights"] and KINDS[kind].form == "opaque":
        return "the task file's blank predictions"
    if not best["weights"]:
        is_left_out = best.get("excluded") or best.get("problems")
        return f"a constant, as no experiment {'can be used' if is_left_out else 'has been scored'}"
    if best.get("stack"):
        return f"a stack of {len(best['weights'])}"
    steps = "".join(f", {word}" for key, word in _CALIBRATIONS.items() if key in (best.get("calibration") or {}))
    return (f"a blend of {len(best['weights'])}" if len(best["weights"]) > 1 else next(iter(best["weights"]))) + steps


def entry_line(competition: Competition, best: Json) -> str:
    if not competition.traits.is_scored:
        return made_of(best, competition.kind)
    score = "not known" if best["cv"] is None else figure(best["cv"], best["se"])
    return f"{competition.metric} {score}, from {made_of(best, competition.kind)}"


def why_not_the_leader(sign: int, best: Json, ranked: list[Summary]) -> str:
    """Why the entry is not the experiment with the best CV. Empty if no experiment beats it.

    Where the user's controls or a problem are the reason, `entry_notes` gives it.
    """
    is_up_to_date = entry.has_considered(best, ranked)
    ranked = [] if best.get("pinned") else [row for row in ranked if row.id not in best.get("excluded", ())]
    if not ranked or (best["cv"] is not None and sign * (ranked[0].score - best["cv"]) <= 0):
        return ""
    if not ranked[0].audit:
        return f"{ranked[0].id} is provisional. `autokg blend` audits it, and takes it in if it passes."
    if not is_up_to_date:
        return f"{ranked[0].id} is newer than the entry. `autokg blend` takes it in."
    if best.get("postprocess") or best.get("problems"):
        return ""
    if best["id"] == ranked[0].id:
        return "The entry's CV allows for the luck of being the best of many."
    if ranked[0].stacked_on and ranked[0].id not in best["weights"]:
        return f"{ranked[0].id} stacks on others, and does not beat their blend beyond noise."
    return f"{ranked[0].id} leads only within noise, and the entry is the safer guess for new rows."


def submission_line(row: Json, is_new: bool = True) -> str:
    name, status, detail = row["id"], row["status"], row["detail"].rstrip(".")
    if status in leaderboard.ARRIVED:
        cv = "" if row["cv"] is None else f", against {figure(row['cv'], row['se'])} in CV"
        outcome = {
            "pending": "Kaggle is scoring it",
            "error": f"Kaggle could not score it: {detail}",
            "scored": "Kaggle shows no score for it"
            if row["board"] is None
            else f"{figure(row['board'])} on the public board{_rank(row)}{cv}",
        }[status]
        if row.get("recorded") and is_new:
            return f"Noted as submission {row['number']}, {name}: {outcome}."
        if row.get("found"):
            return f"Not sent again, since Kaggle had this very file already ({name}): {outcome}."
        if not is_new:
            return f"Not sent again, since this very file was submission {row['number']}: {outcome}."
        return f"Submitted {name}: {outcome}."
    return {
        "waiting": f"{name} waits to be sent{': ' if detail else ''}{detail}.",
        "building": f"Kaggle is running the notebook of {name}, which is submitted once it has finished.",
        "sending": f"It is not known yet whether {name} reached Kaggle. It is sent again only if it did not.",
        "refused": f"{name} was not submitted: {detail}.",
    }[status]


def conclusion(workspace: Workspace, code: int, reason: str) -> str:
    competition = Competition.load(workspace)
    best, sent, spent = entry.read(workspace, competition), leaderboard.everything(workspace), usage.spend(workspace)
    assert best
    ranked, headline = ledger.ranked(workspace, competition), entry_line(competition, best)
    if competition.traits.is_scored:
        headline += f" ({counted(len(ranked), 'experiment')} scored)"
        rows = [("Best", f"{headline}\n{why_not_the_leader(competition.scoring.sign, best, ranked)}".rstrip())]
    else:
        rows = [("Entry", f"{headline} ({task.goal(competition.as_json())})")]
    if workspace.best.exists():
        rows.append(("File", "\n".join([str(workspace.best), *entry_notes.of(workspace, best)])))
    of_entry = leaderboard.row_of_entry(sent, competition, best)
    if lines := _board_lines(sent, of_entry):
        rows.append(("Board", "\n".join(lines)))
    if spent.calls:
        rows.append(("Spent", spent.text()))
    if provisional := [row.id for row in ranked if not row.audit]:
        rows.append(("Provisional", f"{listing(provisional, 3)}, which `autokg blend` audits and weighs"))
    if queued := client.pending(workspace):
        rows.append(("Queued", f"{counted(len(queued), 'experiment')}, which the next run goes on with"))

    steps = [["autokg scores", "see every experiment"]]
    takes_code = competition.evaluation_api or code_requirements.of(workspace, competition, Kaggle())
    if takes_code and not competition.host:
        what = "inference server" if competition.evaluation_api else "notebook"
        steps.insert(0, ["autokg export --notebook", f"write the {what} to submit on Kaggle"])
    if competition.host and (of_entry is None or of_entry["status"] == "refused"):
        steps.insert(0, ["autokg submit", "have the host score this file"])
    elif of_entry and of_entry["status"] in leaderboard.OPEN:
        steps.insert(0, ["autokg submit", "see this submission through"])
    if kaggle.is_host_of(competition) and leaderboard.scored(sent):
        steps.append(["autokg finals", "choose the two entries that count"])
    if "deadline" not in reason:
        steps.append(_resume_step(code, reason, workspace.progress()["round"]))
    upload = "" if competition.host or takes_code else "Upload that file to Kaggle, or:\n"
    rows.append(("Next", upload + layout.table(None, steps) if competition.is_known else task.ways_to_a_task()))
    return f"\nThe run has ended: {reason}.\n{layout.fields(rows)}"


def _board_lines(sent: list[Json], of_entry: Json | None) -> list[str]:
    lines = [
        submission_line(row) for row in sent if row["status"] in leaderboard.OPEN or (row is of_entry and row["detail"])
    ]
    for row in [of_entry] if of_entry and of_entry["board"] is not None else leaderboard.scored(sent)[-1:]:
        which = "this file" if row is of_entry else f"the earlier {row['id']}"
        lines.insert(0, f"{figure(row['board'])} for {which}{_rank(row)}")
    return lines


def _rank(row: Json) -> str:
    return f", rank {row['rank']:,}" if row["rank"] else ""


def _resume_step(code: int, reason: str, round_number: int) -> list[str]:
    if code == 21:
        return [f"autokg run --max-rounds {round_number + 10}", "go on for ten more rounds"]
    if "cost" in reason:
        return ["autokg run --max-cost USD", "go on under a higher limit"]
    if "nothing left" in reason:
        return ["autokg run --agent claude", "let a language model look for new ideas"]
    return ["autokg run --time-limit 30m", "go on from here"]
