"""One experiment in full, or many in a table."""

from autokg.base.text import duration, figure, listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.experiments.folder import LOG, ExperimentFolder
from autokg.experiments.record import Record, Summary, clone_of
from autokg.referee import client
from autokg.views import files, layout

_LOG_TAIL = 1200
_CAVEATS = {None: "provisional", "partial": "partly audited", "unverified": "unverified"}
_AUDITS = {
    None: "provisional: the next blend audits it first",
    "trusted": "audited: the score was recomputed, and autopilot's own code needs no replay",
    "replayed": "audited: the score was recomputed, and a fold replayed without its labels",
    "partial": "partly audited: the score was recomputed, but no whole fold was replayed, as for a long job",
    "unverified": "unverified: it was imported, or stacks on what was, so nobody has checked how it was made",
    "exact": "exact: the solution is feasible, and its score was recomputed",
}


def gain(row: Summary) -> str:
    """The gain over the parent experiment, signed so that higher is better."""
    return "" if row.gain is None else f"{row.gain:+.3g}, {noise.verdict(row.gain, row.gain_se)}"


def score(row: Summary) -> str:
    if row.status != "scored":
        return row.status
    caveat = "smoke" if row.smoke else _CAVEATS.get(row.audit)
    return figure(row.cv, row.se) + (f" ({caveat})" if caveat else "")


def score_header(rows: list[Summary]) -> str:
    """A puzzle's scores are exact, and an unscored task has none: neither is cross-validated."""
    return "score" if any(row.audit == "exact" or row.status == "unscored" for row in rows) else "cv"


def seconds(row: Summary) -> str:
    return "" if row.seconds is None else duration(row.seconds)


def table(rows: list[Summary], workspace: Workspace) -> str:
    running = {row.id for row in rows if row.status == "queued" and client.is_running(workspace, row.id)}
    return layout.table(
        ["experiment", "round", score_header(rows), "parent", "gain", "time", "hypothesis or error"],
        [
            [row.id, row.round, "running" if row.id in running else score(row),
             _short(row.parent or ""), gain(row), seconds(row), row.error or row.hypothesis]
            for row in rows
        ],
        widest=110,
    )  # fmt: skip


def details(workspace: Workspace, record: Record) -> str:
    identity, status = record.id, record.status
    if status == "queued" and record.on_kaggle:
        return (
            f"{identity} trains on Kaggle's GPUs, and is {client.progress(workspace, identity)}.\n"
            f"Other work can go on meanwhile. To wait: autokg experiment wait {identity}"
        )
    if status == "queued":
        return unfinished(workspace, identity, f". To wait: autokg experiment wait {identity}")
    if status == "unscored":
        return f"{identity}: a valid file, in {seconds(record)}. Only the host can score it."
    if status != "scored":
        return failure(workspace, record)
    competition = Competition.load(workspace)
    lines = [f"{identity}: {competition.metric} {figure(record.cv, record.se)}, in {seconds(record)}"]
    lines[0] += " on Kaggle" * record.on_kaggle
    if record.hypothesis:
        lines.append(f"  {record.hypothesis}")
    if competition.traits.is_validated:
        lines.append(f"  by fold: {' '.join(map(figure, record.fold_scores or []))}")
    if record.smoke:
        return "\n".join([*lines, "  This was a smoke run on a sample, and is not ranked."])
    if record.hash != competition.hash:
        return "\n".join([*lines, "  It was scored on other data, folds or metric, and is not ranked."])
    best_other = next((row for row in ledger.ranked(workspace, competition) if row.id != identity), None)
    if record.gain is not None:
        lines.append(f"  gain over its parent {record.parent}: {_with_error(record.gain, record.gain_se)}")
    if best_other and best_other.id != record.parent:
        error = noise.paired_error(record.left_out, ledger.record(workspace, best_other.id).left_out)
        difference = competition.scoring.sign * (record.score - best_other.score)
        lines.append(f"  gain over the best other, {best_other.id}: {_with_error(difference, error)}")
    if record.stacked_on:
        lines.append(f"  stacks on {listing(record.stacked_on)}")
    if record.test_predictions != "mean":
        lines.append(f"  its test predictions are a {record.test_predictions}")
    if record.audit or competition.traits.is_validated:
        lines.append(f"  {_AUDITS[record.audit]}")
    lines += [f"  Warning: {warning}" for warning in record.warnings]
    if output := _log_tail(workspace, identity):
        lines.append(f"  It printed {len(output.splitlines())} or more lines to models/{identity}/{LOG}.")
    return "\n".join(lines)


def unfinished(workspace: Workspace, identity: str, advice: str = "", most: int = _LOG_TAIL) -> str:
    """How far a queued experiment has come, and the last `most` bytes of its log."""
    state = "running, " * client.is_running(workspace, identity) + client.progress(workspace, identity)
    output = _log_tail(workspace, identity, most)
    return f"{identity}: {state}{advice}" + (f"\nThe end of its output:\n{output}" if output else "")


def failure(workspace: Workspace, record: Record) -> str:
    if record.status == "rejected":
        return f"{record.id} was rejected by the audit: {record.error}."
    where = f" at the stage '{record.stage}'" if record.stage else ""
    parts = [f"{record.id} {record.status}{where}: {record.error}", record.traceback]
    if output := _log_tail(workspace, record.id):
        parts.append(f"The end of its output:\n{output}")
    return "\n".join(part.rstrip().replace(f"{workspace.root}/", "") for part in parts if part)


def _short(identity: str) -> str:
    """Its number, with its clone's tag, since clones give out the same numbers."""
    return " ".join(filter(None, [identity.partition("-")[0], clone_of(identity)]))


def _with_error(difference: float, error: float | None) -> str:
    return f"{'+' if difference >= 0 else ''}{figure(difference, error)}, {noise.verdict(difference, error)}"


def _log_tail(workspace: Workspace, identity: str, most: int = _LOG_TAIL) -> str:
    return files.tail(ExperimentFolder.of(workspace, identity).log, most).strip()
