"""A request for a submission. It freezes what is to be sent, and `sending.py` does the rest."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from autokg import export
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace, suffix_of
from autokg.board import leaderboard, standing
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.experiments import ledger
from autokg.experiments.controls import Controls
from autokg.referee import entry, kept_entries, queue

Asker = Literal["reviewer", "hand", "deadline"]


def preview(workspace: Workspace, what: str) -> tuple[Json, bool]:
    """The id and scores of what a request would send, and whether that is past needing an approval."""
    competition = _hosted(workspace)
    with leaderboard.changing(workspace) as rows, _drafted(workspace, competition, what) as (record, _):
        _require_allowed(workspace, record)
        row = _earlier(rows, record["key"])
        return record, row is not None and (row["status"] not in ("waiting", "building") or row.get("approved", False))


def request(
    workspace: Workspace, what: str | Path, reason: str, by: Asker, is_approved: bool = False
) -> tuple[Json, bool]:
    """Ask for the entry, an experiment or a file. Returns its row, and False if the host has that very file already."""
    competition = _hosted(workspace)
    if isinstance(what, Path) and kaggle.runs_code(competition):
        raise UserError("this competition takes notebooks, and no files.", "Submit the entry, or an experiment's ID.")
    # The last entry before the deadline waits for no replay.
    deadline = time.time() if by == "deadline" else None
    with leaderboard.changing(workspace) as rows, _drafted(workspace, competition, what, deadline) as (record, draft):
        if by == "reviewer":
            _require_allowed(workspace, record)
        row = _earlier(rows, record["key"])
        # Only the newest wish is worth a slot, but the reviewer never overrules the user.
        outdated = [
            other
            for other in rows
            if other["status"] == "waiting" and other["by"] in (by, "reviewer") and other is not row
        ]
        if row is None:
            row = {**_frozen(workspace, competition, record, draft, rows), "reason": reason, "by": by}
            row |= _exported(workspace, competition, record, row)
            rows.append(row)
        elif row["status"] in leaderboard.ARRIVED:
            if _note_twin(row, record):
                leaderboard.save(workspace, rows)
            return row, False
        elif by != "reviewer":
            row["by"] = by
        if is_approved:
            row["approved"] = True
        leaderboard.save(workspace, [other for other in rows if other not in outdated])
        for other in outdated:
            (workspace.root / other["file"]).unlink(missing_ok=True)
            shutil.rmtree(_export_folder(workspace, other), ignore_errors=True)
    return row, True


def record_score(workspace: Workspace, what: str | Path, score: float) -> Json:
    """Notes the board score of a file that the user uploaded by hand, or corrects one that was noted so."""
    competition = Competition.load(workspace)
    # The entry is not brought up to date, since it is the file as it lies that was uploaded.
    what = workspace.best if what in ("best", (entry.read(workspace, competition) or {}).get("id")) else what
    with leaderboard.changing(workspace) as rows, _drafted(workspace, competition, what) as (record, draft):
        row = _earlier(rows, record["key"])
        if row is None:
            rows.append(row := _frozen(workspace, competition, record, draft, rows))
        elif row["status"] != "waiting" and not row.get("recorded") and row["board"] != score:
            raise UserError(
                f"this very file is submission {row['number']}, whose score comes from the host.",
                "See `autokg scores`.",
            )
        _note_twin(row, record)
        if row["status"] == "waiting":
            row |= {"status": "scored", "detail": "", "reason": "uploaded by hand", "by": "hand", "recorded": True}
        row |= standing.placed(workspace, competition, score, row["cv"])
        leaderboard.save(workspace, rows)
    return row


def _hosted(workspace: Workspace) -> Competition:
    competition = Competition.load(workspace)
    if competition.host is None:
        exact = " A puzzle needs none: `autokg scores` has the exact score." * (competition.kind == "puzzle")
        raise UserError(
            f"this workspace has no host to score submissions.{exact}",
            f"Upload submissions/{workspace.best.name} by hand, and note its score with `autokg submit --score X`.",
        )
    return competition


def _require_allowed(workspace: Workspace, record: Json) -> None:
    """The reviewer may not get round the user's controls by naming an experiment."""
    controls = Controls.load(workspace)
    if record["id"] in controls.barred(workspace, ledger.rows(workspace)):
        raise UserError(f"the user has excluded {record['id']}, or what it is made of.", "Submit `best` instead.")
    if controls.pin and not record.get("is_entry") and controls.pinned != {record["id"]}:
        raise UserError("the user has pinned the entry.", "Submit `best` instead.")


def _earlier(rows: list[Json], key: str) -> Json | None:
    return next((row for row in rows if row["key"] == key and row["status"] != "refused"), None)


def _note_twin(row: Json, record: Json) -> bool:
    """An experiment that writes the very file of an earlier submission has its score too."""
    if is_new := bool(record["weights"]) and record["id"] not in (row["id"], *row.get("twins", [])):
        row["twins"] = [*row.get("twins", []), record["id"]]
    return is_new


@contextmanager
def _drafted(
    workspace: Workspace, competition: Competition, what: str | Path, deadline: float | None = None
) -> Iterator[tuple[Json, Path]]:
    """The referee validates each file that it writes, and the digest shows that this is still such a file."""
    draft = workspace.submissions / ".sending"
    try:
        if isinstance(what, Path):
            record = _draft_file(workspace, competition, what, draft)
        elif what == "best" or _is_entry(workspace, competition, what):
            record = {**_draft_entry(workspace, draft, deadline), "what": what, "is_entry": True}
        else:
            record = _draft_experiment(workspace, competition, ledger.find(workspace, what), draft)
        first = leaderboard.key_of(competition, record["weights"], record["file"])
        key = leaderboard.after_timeouts(leaderboard.everything(workspace), first)
        yield {**record, "key": key, "has_overrun": key != first}, draft
    finally:
        draft.unlink(missing_ok=True)


def _is_entry(workspace: Workspace, competition: Competition, what: str) -> bool:
    """An unscored task's entry is one of its experiments, and may give way to a newer one when it is settled."""
    return competition.kind != "unscored" and what == (entry.read(workspace, competition) or {}).get("id")


def _draft_entry(workspace: Workspace, draft: Path, deadline: float | None) -> Json:
    record = entry.settle(workspace, deadline)
    if not workspace.best.exists():
        raise UserError("there is no entry: the task is not known yet, and has no sample.", "See `autokg task`.")
    shutil.copyfile(workspace.best, draft)
    if entry.digest(draft) != record["file"]:
        raise UserError(f"submissions/{workspace.best.name} changed while it was being read.", "Try again.")
    return record


def _draft_experiment(workspace: Workspace, competition: Competition, identity: str, draft: Path) -> Json:
    entry.settle(workspace)
    chosen = ledger.record(workspace, identity)
    if chosen.status == "rejected":
        raise UserError(f"the audit rejected {identity}: {chosen.error}.", "Submit `best` instead.")
    if not chosen.has_predictions_for(competition.hash):
        lack = "score on today's folds and metric" if competition.traits.is_scored else "file for today's task"
        raise UserError(f"{identity} has no {lack}.", "Run it again, or submit `best`.")
    if chosen.status == "scored" and not chosen.audit:
        raise UserError(f"{identity} has not passed its audit.", "`autokg blend` tries it again.")
    queue.ask(workspace, "write_submission", identity=identity, path=str(draft))
    return {**chosen.as_json(), "what": identity, "weights": {identity: 1.0}, "file": entry.digest(draft)}


def _draft_file(workspace: Workspace, competition: Competition, path: Path, draft: Path) -> Json:
    """The file of the entry, or of an earlier one, keeps its id and CV. Any other is validated, and has no CV."""
    from autokg.contest import submission

    digest, known = entry.digest(path), entry.read(workspace, competition)
    if not (digest and known and known["file"] == digest):
        known = kept_entries.find(workspace, digest)
    if not known or known["hash"] != competition.hash:
        submission.check_in(workspace, competition, path)
        name = re.sub(r"[^\w-]+", "_", path.name.removesuffix(suffix_of(path.name)))[:60]
        known = {"id": f"file-{name}", "file": digest, **entry.UNSCORED}
    draft.parent.mkdir(exist_ok=True)
    shutil.copyfile(path, draft)
    if entry.digest(draft) != digest:
        raise UserError(f"{path} changed while it was being read.", "Try again.")
    return known


def _exported(workspace: Workspace, competition: Competition, record: Json, row: Json) -> Json:
    """The fields of a row that is sent as a notebook."""
    if not kaggle.runs_code(competition):
        return {}
    shutil.rmtree(folder := _export_folder(workspace, row), ignore_errors=True)
    try:
        bundle = export.write(workspace, record["what"], folder, notebook=True, settle=False)
        if bundle.id.removesuffix(export.IN_TIME) != record["id"]:
            raise UserError("the entry changed while it was being exported.", "Try again.")
        if record["has_overrun"] and bundle.run_time and not bundle.run_time.fits:
            cause = f"the notebook of {record['id']} ran out of time on Kaggle, and cannot be cut down enough."
            raise UserError(cause, "Score a quicker experiment, such as one with `fit` and `predict`.")
    except UserError:
        (workspace.root / row["file"]).unlink()
        raise
    code, models = (path and path.relative_to(workspace.root).as_posix() for path in (bundle.code, bundle.models))
    fields: Json = {"notebook": code, "models": models, "warnings": bundle.warnings}
    fields |= {"run_time": asdict(bundle.run_time)} if bundle.run_time else {}
    # The board's score is to be set against the CV of what was sent.
    return fields | {name: bundle.entry[name] for name in ("cv", "se", "weights") if bundle.id != record["id"]}


def _export_folder(workspace: Workspace, row: Json) -> Path:
    return workspace.root / row["file"].removesuffix(suffix_of(row["file"]))


def _frozen(workspace: Workspace, competition: Competition, record: Json, draft: Path, rows: list[Json]) -> Json:
    # Numbers are not used twice, so that a crash here leaves every row with its own file.
    number = 1 + max((other["number"] for other in rows), default=0)
    name = workspace.tagged(f"{number:03d}-{record['id']}")
    kept = workspace.submissions / f"{name}{suffix_of(competition.submission_name)}"
    draft.replace(kept)
    return {
        "number": number,
        "id": record["id"],
        "status": "waiting",
        "detail": "",
        "round": workspace.progress()["round"],
        "at": leaderboard.now(),
        "cv": record["cv"],
        "se": record["se"],
        "board": None,
        "gap": None,
        "rank": None,
        "ref": None,
        "file": kept.relative_to(workspace.root).as_posix(),
        "sha256": record["file"],
        "key": record["key"],
        "hash": competition.hash,
        "weights": record["weights"],
    }
