"""One experiment in full, or many in a table."""

from contextlib import suppress

from autokg.base.text import duration, figure, listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.experiments.folder import LOG, ExperimentFolder
from autokg.experiments.record import Record, Summary
from autokg.referee import client
from autokg.views import layout

_LOG_TAIL = 1200
_AUDITS = {
    None: "provisional: the next blend audits it first",
    "trusted": "audited: the score was recomputed, and autopilot's own code needs no replay",
    "replayed": "audited: the score was recomputed, and a fold replayed without its labels",
    "partial": "partly audited: the score was recomputed, but no whole fold was replayed, as for a long job",
    "unverified": "unverified: it was imported, or stacks on what was, so nobody has checked how it was made",
}


def gain(row: Summary) -> str:
    """The gain over its parent, which is positive whichever way the metric runs."""
    return "" if row.gain is None else f"{row.gain:+.3g}, {noise.verdict(row.gain, row.gain_se)}"


def caveat(row: Summary) -> str:
    """A word for a score that is less sure than the others."""
    if row.status != "scored":
        return ""
    words = {None: "provisional", "partial": "partly audited", "unverified": "unverified"}
    return "smoke" if row.smoke else words.get(row.audit, "")


def score(row: Summary) -> str:
    if row.status != "scored":
        return row.status
    return figure(row.cv, row.se) + (f" ({word})" if (word := caveat(row)) else "")


def seconds(row: Summary) -> str:
    return "" if row.seconds is None else duration(row.seconds)


def table(rows: list[Summary]) -> str:
    return layout.table(
        ["experiment", "round", "cv", "parent", "gain", "time", "hypothesis or error"],
        [
            [row.id, row.round, score(row),
             (row.parent or "").partition("-")[0], gain(row), seconds(row), row.error or row.hypothesis]
            for row in rows
        ],
        widest=110,
    )  # fmt: skip


def details(workspace: Workspace, record: Record) -> str:
    identity, status = record.id, record.status
    if status == "queued":
        return f"{identity}: {client.progress(workspace, identity)}. To wait: autokg experiment wait {identity}"
    if status != "scored":
        return failure(workspace, record)
    competition = Competition.load(workspace)
    lines = [f"{identity}: {competition.metric} {figure(record.cv, record.se)}, in {seconds(record)}"]
    if record.hypothesis:
        lines.append(f"  {record.hypothesis}")
    lines.append(f"  by fold: {' '.join(map(figure, record.fold_scores or []))}")
    if record.smoke:
        return "\n".join([*lines, "  This was a smoke run on a sample, and is not ranked."])
    if record.hash != competition.hash:
        return "\n".join([*lines, "  It was scored on other data, folds or metric, and is not ranked."])
    rival = next((row for row in ledger.ranked(workspace, competition) if row.id != identity), None)
    if record.gain is not None:
        lines.append(f"  gain over its parent {record.parent}: {_with_error(record.gain, record.gain_se)}")
    if rival and rival.id != record.parent:
        error = noise.paired_error(record.left_out, ledger.record(workspace, rival.id).left_out)
        lead = competition.scoring.sign * (record.score - rival.score)
        lines.append(f"  gain over the best other, {rival.id}: {_with_error(lead, error)}")
    if record.stacked_on:
        lines.append(f"  stacks on {listing(record.stacked_on)}")
    lines.append(f"  {_AUDITS[record.audit]}")
    if output := _log_tail(workspace, identity):
        lines.append(f"  It printed {len(output.splitlines())} or more lines to models/{identity}/{LOG}.")
    return "\n".join(lines)


def failure(workspace: Workspace, record: Record) -> str:
    if record.status == "rejected":
        return f"{record.id} was rejected by the audit: {record.error}."
    where = f" at the stage '{record.stage}'" if record.stage else ""
    parts = [f"{record.id} {record.status}{where}: {record.error}", record.traceback]
    if output := _log_tail(workspace, record.id):
        parts.append(f"The end of its output:\n{output}")
    return "\n".join(part.rstrip().replace(f"{workspace.root}/", "") for part in parts if part)


def _with_error(lead: float, error: float | None) -> str:
    return f"{'+' if lead >= 0 else ''}{figure(lead, error)}, {noise.verdict(lead, error)}"


def _log_tail(workspace: Workspace, identity: str) -> str:
    with suppress(OSError), ExperimentFolder.of(workspace, identity).log.open("rb") as log:
        log.seek(max(0, log.seek(0, 2) - _LOG_TAIL))
        return log.read().decode(errors="replace").strip()
    return ""
