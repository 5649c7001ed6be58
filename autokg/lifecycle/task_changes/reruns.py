"""After a change of the task, the best experiments run again and the old cases are retracted.

.autokg/changes/unfinished.json lists what is still to be queued. It is written before the task is, and removed last.
"""

import hashlib
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from autokg import memory
from autokg.base import config, statefile
from autokg.base.errors import UserError, describe
from autokg.base.text import counted, figure, listing, one_line
from autokg.base.workspace import TAG, Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import FILLER_PREFIX, Record, Summary, name_of
from autokg.referee import client, entry
from cbr import CbrError

if TYPE_CHECKING:
    from autokg.contest.dataset import Dataset

QUEUED = "Queued to run again"
_TOP = 5


def is_due(workspace: Workspace) -> bool:
    return _path(workspace).exists()


def only_waits(workspace: Workspace) -> bool:
    """Whether all that is left are stacks, which wait for their members."""
    with suppress(UserError):
        return bool(statefile.read(_path(workspace)).get("is_announced"))
    return False


def give_up(workspace: Workspace) -> None:
    _path(workspace).unlink(missing_ok=True)


def plan(workspace: Workspace, before: Competition, after: Competition) -> None:
    """Lists the reruns: the old task's best results and blend members, and earlier tasks' best that it never scored."""
    rows, wanted, later = ledger.rows(workspace), [], list[Summary]()
    known = entry.read(workspace, before) or {}
    members = known.get("carried", known).get("weights", {})
    for old in dict.fromkeys(change.hash for change in after.changes[::-1]):
        scored = [row for row in rows if row.has_predictions_for(old)]
        if old != after.hash:
            sign = before.scoring.sign if old == before.hash else _sign(workspace, old)
            # An unscored task's go by the board, and else from the newest.
            scores = ledger.board_scores(workspace) | {row.id: row.cv for row in scored if row.cv is not None}
            scored.sort(key=lambda row: (0, -sign * scores[row.id]) if row.id in scores else (1, -row.number))
            best = (row for at, row in enumerate(scored) if at < _TOP or row.id in members)
            wanted += [row.id for row in best if not _same_source(workspace, row.id, later)]
        later += scored
    if not after.traits.is_scored:
        # The newest is the entry until the board has spoken.
        wanted.reverse()
    progress = workspace.progress()
    if progress["round"] == 0 and progress["phase"] != "done":
        # Round 0 builds its baseline anew, to suit the new task.
        wanted = [one for one in wanted if not ledger.record(workspace, one).is_trusted]
    statefile.write(_path(workspace), {"hash": after.hash, "reruns": wanted})


def keep_best_solution(workspace: Workspace, before: Competition, data: "Dataset") -> list[str]:
    """A puzzle's best solution may be the work of many runs, so it is scored again as it is."""
    from autokg.contest.folds import Folds
    from autokg.referee import imported_predictions
    from autokg.referee.item_scorer import scorer_for

    if not before.kind == data.competition.kind == "puzzle" or not (ranked := ledger.ranked(workspace, before)):
        return []
    best, scorer = ranked[0], scorer_for(data, Folds.load(workspace, data))
    try:
        if len(solution := ExperimentFolder.of(workspace, best.id).test()) != len(data.test):
            raise UserError("there are other items now.")
        origin = f"The solution of {best.id}, from before the change of the task."
        kept, _ = imported_predictions.add_solution(workspace, scorer, solution, f"kept_{best.name}", origin)
    except UserError as error:
        return [f"The solution of {best.id} does not fit the new task: {error.cause}"]
    return [f"The solution of {best.id} now scores {figure(kept.cv)}, as {kept.id}."]


def follow_up(workspace: Workspace) -> list[str]:
    """Queues the reruns that are ready, and returns a report. The caller holds the task's lock."""
    competition, left = Competition.load(workspace), {}
    with suppress(UserError):
        left = statefile.read(_path(workspace))
    if left.get("hash") != competition.hash:
        # A crash came before the change itself.
        give_up(workspace)
        return []
    news = [] if left.get("is_announced") else _retire_old_results(workspace, competition)
    rerunner = _Rerunner(workspace, competition)
    waiting = [identity for identity in left["reruns"] if rerunner.state(identity) == "waiting"]
    if rerunner.queued:
        news.append(f"{QUEUED}: {listing(rerunner.queued, 8)}.")
    news += [f"{identity} is not run again: {why}." for identity, why in rerunner.skipped.items()]
    if waiting:
        if not left.get("is_announced"):
            news.append(f"Stacks follow in a run, once their members are scored: {listing(waiting)}.")
        statefile.write(_path(workspace), {**left, "reruns": waiting, "is_announced": True})
    else:
        give_up(workspace)
    return news


def _retire_old_results(workspace: Workspace, competition: Competition) -> list[str]:
    news, rows = [], ledger.rows(workspace)
    ranked = ledger.rank(rows, competition)
    if any(change.hash == competition.hash for change in competition.changes) and ranked:
        news.append(f"This task has been used before: {counted(len(ranked), 'result')} ranked again.")
        for row in rows:
            is_rerun = row.status == "queued" and row.parent and _same_source(workspace, row.parent, [row])
            if is_rerun and (known := _same_source(workspace, row.id, ranked)):
                client.cancel(workspace, row.id, f"{known.id} is its result on today's task")
    leaderboard.withdraw_outdated(workspace, competition)
    try:
        settings = config.load(workspace).memory
        if retracted := memory.retract(workspace, settings):
            news.append(f"Retracted from the case base: {counted(retracted, 'case')}.")
        if ranked:
            memory.retain(workspace, settings)
    except (UserError, CbrError, OSError) as error:
        news.append(f"The case base is left for the next run to bring up to date: {one_line(describe(error))}")
    return news


class _Rerunner:
    def __init__(self, workspace: Workspace, competition: Competition) -> None:
        self._workspace = workspace
        # Elsewhere an experiment only starts from another, and any will do.
        self._has_stacks = competition.traits.is_validated
        rows = [row for row in ledger.rows(workspace) if row.status != "cancelled"]
        self._current = [row for row in rows if row.hash == competition.hash or row.status == "queued"]
        self.queued: list[str] = []
        self.skipped: dict[str, str] = {}

    def state(self, identity: str) -> str:
        """Queues an experiment unless it has run on the current task. Returns its status, `waiting` or `skipped`."""
        if identity in self.skipped:
            return "skipped"
        if run := _same_source(self._workspace, identity, self._current):
            return run.status
        try:
            record = ledger.record(self._workspace, identity)
            if record.imported:
                raise UserError("it was imported, so import predictions for the new task")
            members = (record.stacked_on or []) if self._has_stacks else []
            states = {member: self.state(member) for member in members}
            if lost := [one for one, state in states.items() if state not in ("scored", "queued", "waiting")]:
                raise UserError(f"it is stacked on {listing(lost)}, which has no score on the new task")
            if set(states.values()) - {"scored"}:
                return "waiting"
            new = self._restacked(record) if members else client.again(self._workspace, identity)
        except (UserError, OSError) as error:
            self.skipped[identity] = describe(error).partition("\n")[0].rstrip(".")
            return "skipped"
        self.queued.append(new)
        self._current.append(Summary(id=new, name=record.name))
        return "queued"

    def _restacked(self, record: Record) -> str:
        """Queues a stack with its base models' new ids. A reference by name already resolves to the latest run."""
        folder = ExperimentFolder.of(self._workspace, record.id)
        files = {path.relative_to(folder.path): path.read_bytes() for path in folder.source_files()}
        for member in record.stacked_on or []:
            run = _same_source(self._workspace, member, self._current)
            assert run
            old, name = re.escape(member).encode(), re.escape(run.name).encode()
            if not any(re.search(rb"%b|['\"]%b['\"]" % (old, name), text) for text in files.values()):
                raise UserError(f"it calls {member} by its number, so put {run.id} in its place and run it")
            files = {path: text.replace(member.encode(), run.id.encode()) for path, text in files.items()}
        with tempfile.TemporaryDirectory() as copy:
            for path, text in {**files, Path(folder.request.name): folder.request.read_bytes()}.items():
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                (copy / path).write_bytes(text)
            return client.start(
                self._workspace, Path(copy, folder.source.name), name=record.name, parent=record.id,
                time_limit=record.time_limit,
            )  # fmt: skip


def _same_source(workspace: Workspace, identity: str, rows: list[Summary]) -> Summary | None:
    """The run of the same file among these rows: a scored one, if there is any."""
    is_filler = client.is_filler(workspace, identity)
    same_name = [row for row in rows if row.name == name_of(identity).removeprefix(FILLER_PREFIX * is_filler)]
    own = same_name and _fingerprint(workspace, identity)
    runs = [row for row in same_name if own and _fingerprint(workspace, row.id) == own]
    return max(runs[::-1], key=lambda row: (row.status == "scored", row.status == "queued"), default=None)


def _fingerprint(workspace: Workspace, identity: str) -> str | None:
    """A digest of the source and added tables, without the numbers in experiment ids, which a stack's rerun changes."""
    with suppress(OSError, UserError):
        folder = ExperimentFolder.of(workspace, identity)
        text = b"\0".join(path.read_bytes() for path in folder.source_files())
        text = (
            re.sub(rb"\b\d{4,}-(?=[^\W\d])|--%b\b" % TAG.encode(), b"", text)
            + repr(folder.record().added_tables).encode()
        )
        return hashlib.sha256(text).hexdigest()
    return None


def _sign(workspace: Workspace, old: str) -> int:
    """An earlier task's metric direction, or 0 if its record is lost, which keeps its results in run order."""
    with suppress(UserError, KeyError):
        return 1 if statefile.read(workspace.tasks / f"{old}.json")["direction"] == "maximize" else -1
    return 0


def _path(workspace: Workspace) -> Path:
    return workspace.state / "changes" / "unfinished.json"
