"""Tunes the entry's members that a model or a person wrote. .autokg/tuning.json has each trial's settings."""

import shutil
import tempfile
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.agents.autopilot.hyperparameters import Tunable
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import decode
from autokg.base.workspace import Workspace
from autokg.experiments import controls, ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record, Summary
from autokg.referee import client
from autokg.toolkit import search

_TRIALS_A_SETTING, _MOST_TRIALS = 5, 30
_LEAST_WEIGHT = 0.2
# A trial's time limit, as a multiple of its parent's time.
_SLOWEST, _LEAST_SECONDS = 6, 120
# A trial starts only if this many times its parent's time is left, since it must be audited too.
_TIME_NEEDED = 2


@dataclass
class Trial:
    parent: Record
    number: int
    settings: search.Settings
    # The files that differ from the parent's, by their paths in its folder.
    files: dict[Path, str]


def next_trial(state: RunState, *, has_rivals: bool) -> Trial | None:
    """A trial of the member with the most weight. Beside autopilot's moves, trials get at most half of the time."""
    if "Tuned" in state.excluded:
        return None
    rows, noted = {row.id: row for row in ledger.rows(state.workspace)}, _noted(state.workspace)
    trials = [row for row in state.rows if row.id in noted and row.parent in rows]
    weights = _weights(state, [*rows.values()], {row.id: row.parent for row in trials})
    on_trials = sum(row.core_seconds or rows[row.parent or ""].core_seconds or 0 for row in trials)
    on_moves = sum(row.core_seconds or 0 for row in state.rows if row.filler and row.id not in noted)
    if has_rivals and on_trials > min(1, sum(weights.values())) * on_moves:
        return None
    for identity in sorted(weights, key=weights.__getitem__, reverse=True):
        earlier = [(noted[row.id], row) for row in trials if row.parent == identity]
        if trial := _suggested(state, ledger.record(state.workspace, identity), earlier):
            return trial
    return None


def start(workspace: Workspace, trial: Trial) -> str:
    """A trial is not trusted as autopilot's moves are: it is audited like the code that it comes from."""
    parent, folder = trial.parent, ExperimentFolder.of(workspace, trial.parent.id)
    with tempfile.TemporaryDirectory() as scratch:
        # With its request beside it, the file runs with the parent's frozen modules and added tables.
        for path in (folder.request, *folder.source_files()):
            copy = scratch / path.relative_to(folder.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        for path, text in trial.files.items():
            (scratch / path).write_bytes(text.encode())
        identity = client.start(
            workspace, Path(scratch, folder.source.name), name=f"{parent.name}_tuned_{trial.number}", parent=parent.id,
            time_limit=parent.time_limit or max(_LEAST_SECONDS, _SLOWEST * (parent.seconds or 0)), cut_short=True,
            gpu=parent.gpu,
        )  # fmt: skip
    statefile.write(workspace.state / "tuning.json", {"trials": _noted(workspace) | {identity: trial.settings}})
    return identity


def _weights(state: RunState, rows: list[Summary], parents: dict[str, str | None]) -> dict[str, float]:
    """Each tunable experiment's weight in the entry, with its trials'. The best has some, even if it is out."""
    allowed = controls.allowed(state.workspace, ledger.rank(rows, state.competition))
    tunable = [row.id for row in allowed if row.audit == "replayed" and not row.filler and not row.stacked_on]
    weights: dict[str, float] = defaultdict(float)
    for identity, weight in (state.entry or {}).get("weights", {}).items():
        if (parent := parents.get(identity) or identity) in tunable:
            weights[parent] += weight
    return weights | {best: max(weights[best], _LEAST_WEIGHT) for best in tunable[:1]}


def _suggested(state: RunState, parent: Record, earlier: list[tuple[search.Settings, Summary]]) -> Trial | None:
    folder = ExperimentFolder.of(state.workspace, parent.id)
    try:
        files = {path.relative_to(folder.path): Tunable(decode(path.read_bytes())) for path in folder.source_files()}
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    # The experiment's own file comes first.
    own, tuned = next(iter(files)), next((path for path, one in files.items() if one.space), None)
    if not tuned or _TIME_NEEDED * (parent.seconds or 0) > state.seconds_left:
        return None
    tunable, number = files[tuned], len(earlier) + 1
    if number > min(_MOST_TRIALS, _TRIALS_A_SETTING * len(tunable.space)):
        return None
    # A trial that gave no score counts as the worst.
    ended = [(tunable.values, parent), *((settings, row) for settings, row in earlier if row.status != "queued")]
    losses = {row.id: state.loss_of_row(row) for _, row in ended if row.status == "scored"}
    history = [(settings, losses.get(row.id, max(losses.values()))) for settings, row in ended]
    settings = search.suggest(tunable.space, history, zlib.crc32(f"{parent.id} {number}".encode()))
    hypothesis = f"{parent.id} with {', '.join(f'{name}={value}' for name, value in settings.items())}."
    # The parent's idea, and any credit in it, stay with the code.
    hypothesis = f"{hypothesis} {parent.hypothesis or ''}".strip()
    texts = {tuned: tunable.written(settings)} | {own: files[own].written(settings if own == tuned else {}, hypothesis)}
    return Trial(parent, number, settings, texts)


def _noted(workspace: Workspace) -> Json:
    """Without the file, the trials so far are forgotten."""
    with suppress(UserError, KeyError, TypeError, ValueError):
        return dict(statefile.read(workspace.state / "tuning.json")["trials"])
    return {}
