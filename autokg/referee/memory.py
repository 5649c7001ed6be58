"""Offers the referee's results to the case base, and opens that base and the workspace's knowledge for others."""

import hashlib

import cbr
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import decode
from autokg.base.workspace import Workspace, home
from autokg.contest.competition import Competition
from autokg.referee import entry, ledger, noise, reuse


def case_base(settings: cbr.Settings) -> cbr.Memory:
    return cbr.Memory(home(), settings)


def knowledge(workspace: Workspace, settings: cbr.Settings) -> cbr.Knowledge:
    return cbr.Knowledge(workspace.root / "knowledge_base.json", settings)


def problem(competition: Competition) -> cbr.Problem:
    return cbr.Problem.of(competition.as_json())


def own_keys(workspace: Workspace) -> dict[str, str]:
    """The key under which each of this workspace's experiments was offered, by its id."""
    return statefile.read(workspace.state / "retained.json", {}).get("keys", {})


def retain(workspace: Workspace, settings: cbr.Settings, notes: str = "") -> list[cbr.Decision]:
    """Put each result that is new through the gates. `notes` is the review. It is safe to repeat after a crash."""
    competition, keys = Competition.load(workspace), own_keys(workspace)
    current = competition.hash
    rows = [row for row in ledger.rows(workspace) if row["hash"] == current and row["status"] != "cancelled"]
    memory, task, sign = case_base(settings), problem(competition), competition.scoring.sign
    decisions, leader, adapted = [], None, {}
    for row in rows:
        if row["id"] not in keys:
            experiment = _experiment(workspace, row["id"], leader["id"] if leader else None, sign)
            decisions.append(memory.retain(task, experiment, notes))
            keys[row["id"]] = experiment.key
            if experiment.adapted_from:
                adapted[row["id"]] = experiment.adapted_from
            if row["status"] == "scored":
                for failed in _failed_before(row, rows):
                    memory.failures.record_fix(keys[failed], experiment.source)
        if row["status"] == "scored" and (leader is None or sign * (row["cv"] - leader["cv"]) > 0):
            leader = row
    reuse.record(workspace, memory, adapted)
    if decisions:
        ranked = [row["id"] for row in ledger.ranked(workspace, competition) if row["id"] in keys]
        weights = (entry.read(workspace, competition) or {}).get("weights", {})
        # An experiment that has had no rival has shown nothing yet.
        places = enumerate(ranked) if len(ranked) > 1 else []
        memory.place({keys[one]: cbr.Placing(1 - at / (len(ranked) - 1), weights.get(one, 0)) for at, one in places})
        statefile.write(workspace.state / "retained.json", {"keys": keys}, compact=True)
    return decisions


def _experiment(workspace: Workspace, identity: str, leader: str | None, sign: int) -> cbr.Experiment:
    """One with no scored parent is measured against the best before it."""
    record = ledger.record(workspace, identity)
    try:
        source = (workspace.models / identity / ledger.SOURCE).read_bytes()
    except OSError as cause:
        raise UserError(f"the source of {identity} cannot be read: {cause.strerror}.", "Remove its folder.") from None
    gain, error = record["gain"], record["gain_se"]
    if gain is None and leader and record["status"] == "scored":
        rival = ledger.record(workspace, leader)
        gain, error = sign * (record["cv"] - rival["cv"]), noise.paired_error(record["left_out"], rival["left_out"])
    # It does not name the workspace's path, so a workspace that is moved or copied adds nothing twice.
    key = f"{identity} {record['queued']} {record['hash']} {hashlib.sha256(source).hexdigest()[:16]}"
    return cbr.Experiment(
        key, identity, record["name"], decode(source), record["error"], record["cv"], gain, error, record["seconds"],
        adapted_from=record.get("case"),
    )  # fmt: skip


def _failed_before(row: Json, rows: list[Json]) -> list[str]:
    """The failed runs of the same file that led up to this one."""
    failed = []
    for earlier in reversed([other for other in rows[: rows.index(row)] if other["name"] == row["name"]]):
        if earlier["status"] not in ("failed", "rejected"):
            break
        failed.append(earlier["id"])
    return failed
