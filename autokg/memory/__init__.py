"""Offers the referee's results to the case base, and opens that base and the workspace's knowledge for others."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial

import cbr
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import decode
from autokg.base.workspace import Workspace, home, shipped
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record, Summary, clone_of
from autokg.memory import context, reuse
from autokg.referee import entry

# Ends the key of a rejection, since the same experiment may have been offered with its score before.
_REJECTED = " rejected"
# Begins the name of an experiment that runs a case's code as it is.
RECALLED = "recalled_"
STARTER = shipped("templates") / "starter_cases"


def case_base(settings: cbr.Settings) -> cbr.Memory:
    return cbr.Memory(home(), settings, starter=STARTER)


def knowledge(workspace: Workspace, settings: cbr.Settings) -> cbr.Knowledge:
    return cbr.Knowledge(workspace.knowledge, settings)


def problem(competition: Competition) -> cbr.Problem:
    return cbr.Problem.of(competition.as_json())


def own_keys(workspace: Workspace) -> dict[str, str]:
    """The key under which each of this workspace's experiments was offered, by its id."""
    return _offered(workspace)["keys"]


def winners(workspace: Workspace, competition: Competition, settings: cbr.Settings) -> list[cbr.Winner]:
    """What won on similar tasks, and has not run here."""
    traits = context.traits(workspace, competition)
    return case_base(settings).winners(problem(competition), traits, own_keys(workspace).values())


def experiments(workspace: Workspace, competition: Competition) -> list[cbr.Experiment]:
    """All that the workspace has to offer a case base, whether or not it has been offered."""
    rows = _fit_rows(workspace, competition)
    return _new(workspace, competition, rows, {}, _placings(workspace, competition, rows))[0]


def retain(workspace: Workspace, settings: cbr.Settings, notes: str = "") -> list[cbr.Decision]:
    """Put each failure and audited result that is new through the gates, and retract the cases that no longer hold.

    `notes` is the review. It is safe to repeat after a crash.
    """
    with statefile.locked(workspace.lock("retained")):
        competition, memory, offered = Competition.load(workspace), case_base(settings), _offered(workspace)
        current, keys = competition.hash, dict(offered["keys"])
        rows = _fit_rows(workspace, competition)
        rejected = {row.id for row in rows if row.status == "rejected"}
        stale = [one for one, key in keys.items() if current not in key or (one in rejected) != key.endswith(_REJECTED)]
        memory.retract([keys.pop(identity) for identity in stale])

        # The first release stored an experiment's own file, and nothing else that it needs to run.
        if keys and not offered["are_whole"]:
            memory.complete(experiments(workspace, competition))
        memory.learn(keys, notes)

        placings = _placings(workspace, competition, rows)
        new, fixes = _new(workspace, competition, rows, keys, placings)
        keys |= {experiment.id: experiment.key for experiment in new}
        decisions = memory.retain_all(problem(competition), new, notes)
        _record_cut_short(workspace, memory)
        memory.failures.record_fixes({keys[failed]: source for failed, source in fixes.items() if failed in keys})
        reuse.record(workspace, memory, {one.id: one.adapted_from for one in new if one.adapted_from})
        placed = offered["placings"] | {one.id: placings.get(one.id) for one in new}
        memory.place(
            {keys[one]: cbr.Placing(*now) for one, now in placings.items() if one in keys and placed.get(one) != now}
        )
        if (kept := {"keys": keys, "placings": placings, "are_whole": True}) != offered:
            statefile.write(workspace.state / "retained.json", kept, compact=True)
    return decisions


def retract(workspace: Workspace, settings: cbr.Settings) -> int:
    """Take back the cases of other data, targets, metrics or folds, and return how many there were.

    They are found from the ledger too, since a crash may have come between storing a case and noting it.
    """
    with statefile.locked(workspace.lock("retained")):
        current, offered = Competition.load(workspace).hash, _offered(workspace)
        stale = {identity: key for identity, key in offered["keys"].items() if current not in key}
        for row in ledger.rows(workspace):
            if row.status == "scored" and row.hash != current and row.id not in stale:
                with suppress(UserError, OSError):
                    stale[row.id] = _key(ledger.record(workspace, row.id), _source(workspace, row.id))
        count = case_base(settings).retract(list(stale.values()))
        for name in ("keys", "placings"):
            offered[name] = {one: value for one, value in offered[name].items() if one not in stale}
        statefile.write(workspace.state / "retained.json", offered, compact=True)
    return count


def _record_cut_short(workspace: Workspace, memory: cbr.Memory) -> None:
    """Recalled code that was too poor to finish has no score to offer, and still counts against its case."""
    for row in ledger.rows(workspace):
        if row.was_cut_short and row.name.startswith(RECALLED) and (record := ledger.record(workspace, row.id)).case:
            memory.record_reuse(record.case, f"{row.id} {record.queued}", "failure")


def _offered(workspace: Workspace) -> Json:
    stored = statefile.read(workspace.state / "retained.json", {})
    return {name: stored.get(name, {}) for name in ("keys", "placings")} | {"are_whole": stored.get("are_whole")}


def _fit_rows(workspace: Workspace, competition: Competition) -> list[Summary]:
    current = competition.hash
    return [row for row in ledger.rows(workspace) if row.hash == current and _is_fit(row)]


def _is_fit(row: Summary) -> bool:
    """A provisional score waits for its audit."""
    if row.smoke or row.audit == "unverified":
        return False
    return row.status in ("failed", "rejected") or (row.status == "scored" and bool(row.audit))


def _placings(workspace: Workspace, competition: Competition, rows: list[Summary]) -> dict[str, list[float]]:
    """Standings and shares. They are coarse, or each new experiment would have every case written again."""
    ranked, weights = ledger.rank(rows, competition), (entry.read(workspace, competition) or {}).get("weights", {})
    # An experiment that has had no rival has shown nothing yet.
    return {
        row.id: [round(1 - at / (len(ranked) - 1), 2), round(weights.get(row.id, 0), 4)]
        for at, row in enumerate(ranked if len(ranked) > 1 else [])
    }


def _new(
    workspace: Workspace,
    competition: Competition,
    rows: list[Summary],
    keys: dict[str, str],
    placings: dict[str, list[float]],
) -> tuple[list[cbr.Experiment], dict[str, str]]:
    """The experiments to offer and, by the id of each failed run, the source of the same file that then worked."""
    sign, record_of = competition.scoring.sign, cache(partial(ledger.record, workspace))
    scored = {row.id for row in rows if row.status == "scored"}
    shared = cache(partial(context.of, workspace, competition))
    new, fixes, leader, failing = [], dict[str, str](), None, defaultdict[str, list[str]](list)
    for row in rows:
        failed_before = failing.pop(row.name, []) if row.id in scored else []
        # One whose source has been removed has nothing to teach, and must not hold up the others.
        with suppress(UserError, OSError):
            if row.id not in keys:
                record, source = record_of(row.id), _source(workspace, row.id)
                gain, error = (record.gain, record.gain_se) if row.parent in scored else (None, None)
                # One with no audited parent is measured against the best before it.
                if gain is None and leader and row.id in scored:
                    rival = record_of(leader.id)
                    gain = sign * (record.score - rival.score)
                    error = noise.paired_error(record.left_out, rival.left_out)
                reason = None if row.id in scored else row.error or row.status
                folder = ExperimentFolder.of(workspace, row.id)
                experiment = cbr.Experiment(
                    _key(record, source), row.id, row.name, decode(source), reason, row.cv, gain, error,
                    row.seconds, adapted_from=record.case,
                    placing=cbr.Placing(*placings[row.id]) if row.id in placings else None,
                    modules=_modules(folder), tuned=_tuned(folder), author=record.author,
                    builds_on=row.stacked_on or [], is_own=clone_of(row.id) == workspace.clone, context=shared(),
                )  # fmt: skip
                new.append(experiment)
                fixes |= dict.fromkeys(failed_before, experiment.source)
        if row.id not in scored:
            failing[row.name].append(row.id)
        elif leader is None or sign * (row.score - leader.score) > 0:
            leader = row
    return new, fixes


def _source(workspace: Workspace, identity: str) -> bytes:
    return ExperimentFolder.of(workspace, identity).source.read_bytes()


def _modules(folder: ExperimentFolder) -> dict[str, str]:
    return {
        path.relative_to(folder.modules).as_posix(): decode(path.read_bytes()) for path in folder.source_files()[1:]
    }


def _tuned(folder: ExperimentFolder) -> Json:
    """What `Tuned` found. Forward folds each have their own, and the last has seen the most rows."""
    values = (
        value for fold in folder.choices().values() for name, value in fold.values.items() if name.startswith("Tuned ")
    )
    return [{}, *(value for value in values if isinstance(value, dict))][-1]


def _key(record: Record, source: bytes) -> str:
    """It does not name the workspace's path, so a workspace that is moved or copied adds nothing twice."""
    key = f"{record.id} {record.queued} {record.hash} {hashlib.sha256(source).hexdigest()[:16]}"
    return key + _REJECTED * (record.status == "rejected")
