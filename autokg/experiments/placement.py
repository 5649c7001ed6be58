"""Decides whether an experiment trains on this machine or on Kaggle's GPUs."""

import re
from contextlib import suppress

from autokg.base import config, machine
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.experiments.record import Record

_HERE = "Leave out --kaggle to run it on this machine."


def is_on_kaggle(
    workspace: Workspace, request: Record, sources: list[bytes], asked: bool | None, *, wants_gpu: bool
) -> bool:
    """Unless `asked` says, it goes there if it wants a GPU and there is none here."""
    if asked is not None:
        if asked:
            _require_possible(workspace, request, sources)
        return asked
    with suppress(UserError):
        _require_possible(workspace, request, sources)
        has_own = machine.gpus() or config.load(workspace).experiment.ray_address
        # Autopilot waits for each result within its round, and a filler is only there to use idle cores.
        return wants_gpu and not has_own and not request.is_trusted and not request.filler
    return False


def _require_possible(workspace: Workspace, request: Record, sources: list[bytes]) -> None:
    if not config.load(workspace).kaggle.gpu_hours:
        remedy = "Only the user can turn it on, by setting kaggle.gpu_hours in .autokg/config.json to the hours a week."
        raise UserError("training on Kaggle's GPUs is turned off.", remedy)
    if not kaggle.is_host_of(Competition.load(workspace)):
        raise UserError(
            "this workspace was not made from a Kaggle competition, whose data a notebook could read.", _HERE
        )
    if request.smoke:
        raise UserError("a smoke run is not worth a notebook.", _HERE)
    if any(re.search(rb"\btask\.(oof|best)\b", source) for source in sources):
        raise UserError("other experiments' predictions, which task.oof and task.best read, stay here.", _HERE)
