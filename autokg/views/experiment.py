"""One experiment in full, or many in a table."""

from contextlib import suppress

from autokg.base.statefile import Json
from autokg.base.text import duration, figure
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import experiments, ledger, noise
from autokg.views import layout

_LOG_TAIL = 1200


def gain(row: Json) -> str:
    """Against its parent. A gain is positive whichever way the metric runs."""
    return "" if row.get("gain") is None else f"{row['gain']:+.3g}, {noise.verdict(row['gain'], row['gain_se'])}"


def seconds(row: Json) -> str:
    return "" if row["seconds"] is None else duration(row["seconds"])


def table(rows: list[Json]) -> str:
    return layout.table(
        ["experiment", "round", "cv", "parent", "gain", "time", "hypothesis or error"],
        [
            [row["id"], row["round"], figure(row["cv"], row["se"]) if row["status"] == "scored" else row["status"],
             (row["parent"] or "").partition("-")[0], gain(row), seconds(row), row["error"] or row["hypothesis"]]
            for row in rows
        ],
        widest=110,
    )  # fmt: skip


def details(workspace: Workspace, record: Json) -> str:
    identity, status = record["id"], record["status"]
    if status == "queued":
        return f"{identity}: {experiments.progress(workspace, identity)}. To wait: autokg experiment wait {identity}"
    if status != "scored":
        return failure(workspace, record)
    competition = Competition.load(workspace)
    lines = [f"{identity}: {competition.metric} {figure(record['cv'], record['se'])}, in {seconds(record)}"]
    if record["hypothesis"]:
        lines.append(f"  {record['hypothesis']}")
    lines.append(f"  by fold: {' '.join(map(figure, record['fold_scores']))}")
    if record["hash"] != competition.hash:
        return "\n".join([*lines, "  It was scored on other data, folds or metric, and is not ranked."])
    rival = next((row for row in ledger.ranked(workspace, competition) if row["id"] != identity), None)
    if record.get("gain") is not None:
        lines.append(f"  gain over its parent {record['parent']}: {_with_error(record['gain'], record['gain_se'])}")
    if rival and rival["id"] != record["parent"]:
        error = noise.paired_error(record["left_out"], ledger.record(workspace, rival["id"])["left_out"])
        lead = competition.scoring.sign * (record["cv"] - rival["cv"])
        lines.append(f"  gain over the best other, {rival['id']}: {_with_error(lead, error)}")
    if output := _log_tail(workspace, identity):
        lines.append(f"  It printed {len(output.splitlines())} or more lines to models/{identity}/log.txt.")
    return "\n".join(lines)


def failure(workspace: Workspace, record: Json) -> str:
    where = f" at the stage '{record['stage']}'" if record.get("stage") else ""
    parts = [f"{record['id']} {record['status']}{where}: {record['error']}", record.get("traceback")]
    if output := _log_tail(workspace, record["id"]):
        parts.append(f"The end of its output:\n{output}")
    return "\n".join(part.rstrip().replace(f"{workspace.root}/", "") for part in parts if part)


def _with_error(lead: float, error: float | None) -> str:
    return f"{'+' if lead >= 0 else ''}{figure(lead, error)}, {noise.verdict(lead, error)}"


def _log_tail(workspace: Workspace, identity: str) -> str:
    with suppress(OSError), (workspace.models / identity / "log.txt").open("rb") as log:
        log.seek(max(0, log.seek(0, 2) - _LOG_TAIL))
        return log.read().decode(errors="replace").strip()
    return ""
