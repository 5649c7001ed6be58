"""Autopilot's use of networks: what to download, which of their moves are open, and when one holdout is better."""

import math
import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial

from autokg.agents.autopilot import directives, network_moves, source, workload
from autokg.agents.autopilot.network_moves import Encoder, Means
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import duration, listing, one_line
from autokg.referee import prefetch, queue
from autokg.runtime import downloads, weights
from autokg.toolkit import needs
from autokg.toolkit.registry import having

# With less time or fewer rows, only a comment brings a network.
_LEAST_SECONDS, _FEWEST_FILES, _FEWEST_ROWS = 180, 200, 500
# Texts beside a table are worth a download from this many words, and a plain table in a run of this set length.
_PROSE_WORDS, _LONG_RUN = 12, 3600
# One experiment's share of the time that is left. In a long run it takes these seconds, or half that share.
_SHARE, _PLENTY = 0.85, 7200
# The first plan waits for downloads this long at most, since they decide the folds.
_WAITING_SHARE, _LONGEST_WAIT, _PROGRESS_SECONDS = 0.3, 180, 10


def open_moves(state: RunState) -> list[Move]:
    """Those that need no more downloads."""
    return [move for move, wanted in _candidates(state) if not _lacks(state, wanted)]


def awaited(state: RunState) -> set[str]:
    """The parts of the other moves."""
    return {part for _, wanted in _candidates(state) if _lacks(state, wanted) for part in wanted.parts}


def will_fine_tune(state: RunState) -> bool:
    """Whether a fine-tuning is open, or will be once its downloads are done."""
    tuned = ((move, wanted) for move, wanted in _candidates(state) if move.has("finetunes"))
    return any(not _lacks(state, wanted) or (_are_downloads_on(state) and _may_download(state, move))
               for move, wanted in tuned)  # fmt: skip


def fetch(state: RunState) -> None:
    """Asks the worker for what the moves lack, and says once if that cannot be had."""
    lacking = [one for move, one in _candidates(state) if _may_download(state, move) and _lacks(state, one)]
    errors = [f"{downloads.TURNED_OFF}."] if lacking else []
    if _are_downloads_on(state):
        asked = [prefetch.ask(state.workspace, [*one.packages], [*one.models]) for one in dict.fromkeys(lacking)]
        if len(errors := [one.error for one in asked if one.error]) < len(asked):
            queue.start_worker(state.workspace)
    if errors and not (said := state.workspace.state / "unavailable.json").exists():
        names = dict.fromkeys(name for one in lacking for name in one.models or one.parts)
        reason = one_line(errors[0].partition("\n")[0], 400).replace(downloads.UNAVAILABLE, "it could not get", 1)
        print(f"Autopilot would have used {listing(names)}, but {reason} It goes on without.")
        statefile.write(said, {"errors": errors})


def prepare(state: RunState) -> None:
    """Before a plan: gets the downloads under way, and requests a holdout if a fine-tuning needs one."""
    fetch(state)
    if state.round == 1 or directives.asked(state.comments) & having("downloads"):
        wait(state, min(_WAITING_SHARE * state.seconds_left, _LONGEST_WAIT))
    _request_holdout(state)


def wait(state: RunState, seconds: float) -> bool:
    """Waits until the downloads end, or one fails. Returns whether there were any."""
    workspace, began, shown = state.workspace, time.monotonic(), -math.inf
    if not (paths := list(prefetch.waiting(workspace))):
        return False
    for _ in queue.waiting(workspace):
        left = prefetch.waiting(workspace)
        has_failed = any(path.exists() and path not in left for path in paths)
        if not left or has_failed or time.monotonic() - began > seconds or workspace.kill.exists():
            break
        if time.monotonic() - shown > _PROGRESS_SECONDS and (progress := prefetch.progress(workspace)):
            shown = time.monotonic()
            print(f"For pretrained networks: {one_line(progress)}")
    _lacks.cache_clear()
    _candidates.cache_clear()
    fetch(state)
    return True


@lru_cache(maxsize=1)
def _candidates(state: RunState) -> list[tuple[Move, needs.Needs]]:
    """The network moves for this task, each with what it needs. The fine-tuning is first, to be downloaded first."""
    if not (means := _means(state)):
        return []
    folds = 1 if _wants_holdout(state, means) else means.folds
    tuned = network_moves.fine_tuned(replace(means, folds=folds), state.done, partial(_is_usable, state))
    moves = [*tuned, *network_moves.frozen(means)]
    moves = [move for move in (*moves, *network_moves.for_tables(means)) if not move.parts & state.excluded]
    # With less time left, other features might be chosen than those that are cached by now.
    planned = {name: one.features for name, one in state.playbook.saved.items() if one.setup}
    moves = [replace(move, features=planned.get(move.parent or "", move.features)) for move in moves]
    return [(move, needs.of([source.written(move, state.profile)])) for move in moves if move.name not in state.done]


def _is_usable(state: RunState, encoder: Encoder) -> bool:
    can_be_fetched = _are_downloads_on(state) and encoder.model not in prefetch.failed_models(state.workspace)
    return not state.has_failed(encoder.move_name) and (can_be_fetched or bool(weights.cached(encoder.model)))


def _are_downloads_on(state: RunState) -> bool:
    return state.settings.experiment.downloads and downloads.are_allowed()


@lru_cache(maxsize=32)
def _lacks(_state: RunState, wanted: needs.Needs) -> bool:
    return bool(wanted.lacking)


def _means(state: RunState) -> Means | None:
    profile, left = state.profile, state.seconds_left
    has_files = profile.images or profile.signals
    is_ample = left >= _LEAST_SECONDS and profile.rows >= (_FEWEST_FILES if has_files else _FEWEST_ROWS)
    if not state.suited or not (is_ample or _requested(state)):
        return None
    seconds = min(_SHARE * left, max(_PLENTY, _SHARE / 2 * left if left < math.inf else 0))
    seconds = min(seconds, _SHARE * 60 * state.settings.experiment.timeout_minutes)
    if not (has_files or profile.free_text or profile.pairs_of_texts or profile.layout == "spans"):
        return Means(profile, workload.Workload(), state.competition.test_rows, state.folds, seconds, speed=1)
    load = workload.of(state.workspace, state.competition)
    return Means(profile, load, state.competition.test_rows, state.folds, seconds, _speed(state.cores))


_speed = cache(workload.speed)


def _requested(state: RunState) -> set[str]:
    """The parts that any comment has asked for. A download may outlast the round that answers it."""
    comments = (comment["text"] for comment in state.comments if not comment.get("withdrawn"))
    return {part for text in comments for part in directives.of(text)[0]} & having("downloads")


def _may_download(state: RunState, move: Move) -> bool:
    if move.parts & _requested(state) or _LONG_RUN <= state.seconds_left < math.inf:
        return True
    if not (means := _means(state)) or move.model in {one.model for one in network_moves.for_tables(means)}:
        return False
    is_text = bool(move.parts & {"TextEmbeddings", "PairEmbeddings", "FineTunedText"})
    # Names and titles are typed as text too.
    is_prose = means.workload.words >= _PROSE_WORDS or (means.is_mainly_text and means.workload.words >= 3)
    return is_prose or not is_text


def _wants_holdout(state: RunState, means: Means) -> bool:
    """Folds that anyone has chosen stay, and so do those of a plan that is not autopilot's."""
    overrides, plan = state.competition.overrides, network_moves.tuning(means)
    may_change = overrides.folds is None and state.competition.validation.scheme in ("stratified", "grouped")
    may_change &= not state.competition.validation.file and not any(move.has("finetunes") for move in state.finished)
    may_change &= not any(move.has("finetunes") for move in state.pending)
    may_change &= state.round == 0 or os.environ.get("AUTOKG_ROLE") == "planner"
    return bool(may_change and plan and plan.needs_holdout(means) and plan.is_worthwhile(means, 1))


def _request_holdout(state: RunState) -> None:
    means = _means(state)
    if means and _wants_holdout(state, means) and any(move.has("finetunes") for move in open_moves(state)):
        from autokg.lifecycle.task_changes import changes

        reason = (
            f"fine-tuning a network in each of {means.folds} folds would take more than the {duration(means.seconds)} "
            f"that there are for it. To undo this: autokg validation set --folds {state.competition.validation.folds}"
        )
        with suppress(UserError):
            changes.request(state.workspace, changes.Edit({"folds": 1}, "planner", reason))
